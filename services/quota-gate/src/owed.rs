//! The calls that the journal says are still to be made.

use std::collections::BTreeSet;

use loadline_model::{
    Owed, Period, Role, State,
    tenancy::{TenantId, Ticket},
};

use crate::gate::checks_credits;

const BINDING_LANES: u64 = 4;

/// Each covers whatever is due when it starts.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Effect {
    Ask(TenantId),
    Lift(TenantId),
    Bind(String),
    Mark,
    Report,
}

pub(crate) fn owed(state: &State) -> Vec<Owed<Effect>> {
    let (admissions, settings) = (&state.tenancy.admissions, state.settings(Role::QuotaGate));
    let mut effects = BTreeSet::new();
    for (key, ticket) in &admissions.tickets {
        let tenant = || crate::edge::tenant_of(state, key).cloned();
        effects.extend(match ticket {
            Ticket::Asking if checks_credits(state) => tenant().map(Effect::Ask),
            Ticket::Lifting => tenant().map(Effect::Lift),
            Ticket::Binding(node) if !settings.dry_run => Some(Effect::Bind(node.clone())),
            _ => None,
        });
    }
    effects.extend((!settings.dry_run && !admissions.marks.is_empty()).then_some(Effect::Mark));
    effects.extend((!settings.dry_run && !state.cluster.tenants.is_empty()).then_some(Effect::Report));
    let owe = |effect: Effect| {
        let key = format!("{effect:?}");
        // Each tenant has lanes of its own, so that a slow answer for one holds up no other.
        let lane = match &effect {
            Effect::Bind(node) => format!("bind-{}", loadline_model::digest(node) % BINDING_LANES),
            _ => key.clone(),
        };
        let pause = if effect == Effect::Report { settings.periods.review } else { Period::ZERO };
        Owed { effect, key, lane, pause, cause: None }
    };
    effects.into_iter().map(owe).collect()
}
