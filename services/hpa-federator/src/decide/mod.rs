//! Gives each autoscaler whose facts have changed, or whose moment has come, a new plan.

mod announce;
mod baseline;
mod case;
mod centralized;
mod count;
mod distributed;
mod foreign;
mod ours;
mod pause;
mod placement;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;

use loadline_state::{
    Decision, State,
    replicas::{AutoscalerId, Task},
};
use loadline_types::Timestamp;

use self::case::Case;
use crate::rules::gate::Federation;

/// The rest are decided as soon as these are folded.
const MOST_AT_ONCE: usize = 250;

pub(crate) fn decide(state: &State, now: Timestamp) -> Decision {
    let (replicas, mut decision) = (state.replicas(), Decision::default());
    if !replicas.is_up(replicas.hub()) {
        return decision;
    }
    let due = replicas.wakes().iter().take_while(|(wake, _)| decision.is_due(*wake, now)).map(|(_, id)| id);
    let ids: BTreeSet<&AutoscalerId> = due.chain(replicas.touched()).take(MOST_AT_ONCE).collect();
    for id in ids {
        decision.events.extend(Case::open(state, id, now).run().into_iter().map(Into::into));
    }
    decision
}

/// Where an autoscaler's metrics are to be read.
pub(crate) struct Survey {
    pub(crate) current: u32,
    /// Each with its share, and whether it can be read.
    pub(crate) clusters: Vec<(String, u32, bool)>,
}

/// `None` for an autoscaler that is not deciding a count.
pub(crate) fn survey(state: &State, id: &AutoscalerId, now: Timestamp) -> Option<Survey> {
    let case = Case::open(state, id, now);
    let is_asked = case.scaler.plan.tasks.iter().any(|(_, task)| *task == Task::Measure);
    if case.scaler.ruling.is_none() && !is_asked {
        return None;
    }
    if case.gate.mode == Some(Federation::Centralized) {
        let ledger = case.ledger(&case.placement()?);
        let clusters = ledger.shares.into_iter().map(|(name, share)| (case.site(&name).is_some(), name, share));
        let clusters = clusters.map(|(seen, name, share)| (name, share, seen)).collect();
        return Some(Survey { current: ledger.total, clusters });
    }
    let current = case.site(case.hub)?.scale()?.replicas;
    Some(Survey { current, clusters: vec![(case.hub.to_owned(), current, true)] })
}
