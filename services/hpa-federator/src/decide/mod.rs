//! Makes a new plan for each autoscaler whose inputs have changed, or whose wake-up time has come.

mod announce;
mod baseline;
mod centralized;
mod count;
mod distributed;
mod other_kinds;
mod pause;
mod placement;
mod reconciler;
#[cfg(test)]
mod tests;
mod workload_autoscaler;

use std::collections::BTreeSet;

use loadline_state::{
    Decision, State,
    replicas::{AutoscalerId, Task},
};
use loadline_types::Timestamp;

use self::reconciler::Reconciler;
use crate::rules::federation::FederationMode;

/// The remaining autoscalers are decided as soon as these plans are folded.
const MAX_PER_DECISION: usize = 250;

pub(crate) fn decide(state: &State, now: Timestamp) -> Decision {
    let (replicas, mut decision) = (state.replicas(), Decision::default());
    if !replicas.is_up(replicas.hub()) {
        return decision;
    }
    if let Some((next, _)) = replicas.wakes().iter().take(MAX_PER_DECISION).find(|(wake, _)| *wake > now) {
        decision.wake_at(*next, now);
    }
    let due = replicas.wakes().iter().take_while(|(wake, _)| *wake <= now).map(|(_, id)| id);
    let ids: BTreeSet<&AutoscalerId> = due.chain(replicas.touched()).take(MAX_PER_DECISION).collect();
    for id in ids {
        decision.events.extend(Reconciler::new(state, id, now).reconcile().into_iter().map(Into::into));
    }
    decision
}

/// Where an autoscaler's metrics are to be read.
pub(crate) struct MetricScope {
    pub(crate) current: u32,
    /// Each cluster's name, its share, and whether it can be read.
    pub(crate) clusters: Vec<(String, u32, bool)>,
}

/// `None` for an autoscaler that is not deciding a count.
pub(crate) fn metric_scope(state: &State, id: &AutoscalerId, now: Timestamp) -> Option<MetricScope> {
    let reconciler = Reconciler::new(state, id, now);
    let is_asked = reconciler.autoscaler.plan.tasks.iter().any(|(_, task)| *task == Task::Measure);
    if reconciler.autoscaler.scaling_decision.is_none() && !is_asked {
        return None;
    }
    if reconciler.federation.mode == Some(FederationMode::Centralized) {
        let current = reconciler.current_shares(&reconciler.placement()?);
        let clusters =
            current.shares.into_iter().map(|(name, share)| (reconciler.readable_in(&name).is_some(), name, share));
        let clusters = clusters.map(|(seen, name, share)| (name, share, seen)).collect();
        return Some(MetricScope { current: current.total, clusters });
    }
    let current = reconciler.readable_in(reconciler.hub)?.scale()?.replicas;
    Some(MetricScope { current, clusters: vec![(reconciler.hub.to_owned(), current, true)] })
}
