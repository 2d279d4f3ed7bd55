//! Lists the calls to the API server and the credit service that the journal says are still to be made.

use std::collections::BTreeSet;

use loadline_state::{PendingEffect, Role, State, tenancy::Admission};
use loadline_types::{Key, Period, tenant::TenantId};

use crate::{fallback, gate::checks_credits};

const BINDING_QUEUES: u64 = 4;
/// Time for pod-observer to report a change that leaves no other record.
const UNTIL_OBSERVED: Period = Period::secs(1);

/// Each covers whatever is due when it starts. Its `Debug` form is the effect's key.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Effect {
    /// Asks the credit service about the tenant's pods.
    AskCredits(TenantId),
    /// Removes the scheduling gate from the tenant's admitted pods.
    GateRemoval(TenantId),
    /// Binds the pods that are assigned to this node.
    Bind(String),
    /// Writes in each pod's status why it is not scheduled.
    MarkUnschedulable,
    /// Writes the status of each `Tenant`.
    ReportStatus,
    /// Adds the tolerations that the webhook did not.
    Tolerate,
    /// Removes gates, if pod-observer is down.
    FailOpen,
    CheckWebhook,
}

pub(crate) fn pending_effects(state: &State) -> Vec<PendingEffect<Effect>> {
    let (admissions, settings) = (state.tenancy().admissions(), state.settings(Role::QuotaGate));
    let mut effects = BTreeSet::new();
    for (key, admission) in &admissions.by_pod {
        let tenant = || tenant_of(state, key).cloned();
        effects.extend(match admission {
            Admission::Asking if checks_credits(state) => tenant().map(Effect::AskCredits),
            Admission::Ungating => tenant().map(Effect::GateRemoval),
            Admission::Binding(node) if !settings.dry_run => Some(Effect::Bind(node.clone())),
            _ => None,
        });
    }
    effects.extend((!settings.dry_run && !admissions.marks.is_empty()).then_some(Effect::MarkUnschedulable));
    effects.extend((!settings.dry_run && !state.cluster.tenants.is_empty()).then_some(Effect::ReportStatus));
    if !settings.dry_run {
        let credits_fail_open = settings.credits.is_none_or(|policy| !policy.fail_closed);
        let fails_open = settings.webhook.is_some_and(|policy| !policy.fail_closed) && credits_fail_open;
        effects.extend(fails_open.then_some(Effect::FailOpen));
        effects.extend(fallback::any_lacks_toleration(state).then_some(Effect::Tolerate));
        let is_reported = settings.webhook.is_some() && !state.cluster.tenants.is_empty();
        effects.extend(is_reported.then_some(Effect::CheckWebhook));
    }
    let pending_effect = |effect: Effect| {
        let key = format!("{effect:?}");
        // Each tenant has queues of its own, so that a slow answer for one delays no other.
        let queue = match &effect {
            Effect::Bind(node) => format!("bind-{}", loadline_types::digest(node) % BINDING_QUEUES),
            _ => key.clone(),
        };
        let pause = match effect {
            Effect::ReportStatus | Effect::FailOpen => settings.periods.review,
            Effect::CheckWebhook => settings.periods.alive,
            Effect::Tolerate => UNTIL_OBSERVED,
            _ => Period::ZERO,
        };
        PendingEffect { effect, key, queue, pause, cause: None }
    };
    effects.into_iter().map(pending_effect).collect()
}

fn tenant_of<'a>(state: &'a State, pod: &Key) -> Option<&'a TenantId> {
    Some(state.cluster.tenant_of(state.cluster.shape(state.cluster.pod(pod)?.shape)?))
}
