//! The calls that the journal says are still to be made.

use std::collections::BTreeSet;

use loadline_state::{PendingEffect, Role, State, tenancy::Admission};
use loadline_types::{Period, tenant::TenantId};

use crate::{fallback, gate::checks_credits};

const BINDING_QUEUES: u64 = 4;
/// Time for pod-observer to report a change that leaves no other record.
const UNTIL_OBSERVED: Period = Period::secs(1);

/// Each covers whatever is due when it starts.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Effect {
    Ask(TenantId),
    Lift(TenantId),
    Bind(String),
    Mark,
    Report,
    /// Adds the tolerations that the webhook did not.
    Tolerate,
    /// Removes gates, if pod-observer is down.
    FailOpen,
    CheckWebhook,
}

pub(crate) fn pending_effects(state: &State) -> Vec<PendingEffect<Effect>> {
    let (admissions, settings) = (state.tenancy().admissions(), state.settings(Role::QuotaGate));
    let mut effects = BTreeSet::new();
    for (key, ticket) in &admissions.tickets {
        let tenant = || crate::effect_runner::tenant_of(state, key).cloned();
        effects.extend(match ticket {
            Admission::Asking if checks_credits(state) => tenant().map(Effect::Ask),
            Admission::Lifting => tenant().map(Effect::Lift),
            Admission::Binding(node) if !settings.dry_run => Some(Effect::Bind(node.clone())),
            _ => None,
        });
    }
    effects.extend((!settings.dry_run && !admissions.marks.is_empty()).then_some(Effect::Mark));
    effects.extend((!settings.dry_run && !state.cluster.tenants.is_empty()).then_some(Effect::Report));
    if !settings.dry_run {
        let credits_fail_open = settings.credits.is_none_or(|policy| !policy.fail_closed);
        let fails_open = settings.webhook.is_some_and(|policy| !policy.fail_closed) && credits_fail_open;
        effects.extend(fails_open.then_some(Effect::FailOpen));
        effects.extend(fallback::any_lacks_toleration(state).then_some(Effect::Tolerate));
        let shown = settings.webhook.is_some() && !state.cluster.tenants.is_empty();
        effects.extend(shown.then_some(Effect::CheckWebhook));
    }
    let pending_effect = |effect: Effect| {
        let key = format!("{effect:?}");
        // Each tenant has lanes of its own, so that a slow answer for one holds up no other.
        let queue = match &effect {
            Effect::Bind(node) => format!("bind-{}", loadline_types::digest(node) % BINDING_QUEUES),
            _ => key.clone(),
        };
        let pause = match effect {
            Effect::Report | Effect::FailOpen => settings.periods.review,
            Effect::CheckWebhook => settings.periods.alive,
            Effect::Tolerate => UNTIL_OBSERVED,
            _ => Period::ZERO,
        };
        PendingEffect { effect, key, queue, pause, cause: None }
    };
    effects.into_iter().map(pending_effect).collect()
}
