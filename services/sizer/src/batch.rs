//! Decides when a batch of pending pods is complete enough to plan.

use std::collections::{BTreeMap, BTreeSet};

use loadline_state::State;
use loadline_types::{Placement, Timestamp, WorkloadKey};

use crate::pass::SizerPass;

pub(crate) fn is_closed(pass: &mut SizerPass<'_>) -> bool {
    let arrivals = || pass.state.unplanned_pods().values().map(|arrival| arrival.at);
    let (Some(first), Some(last)) = (arrivals().min(), arrivals().max()) else { return false };
    let periods = pass.periods;
    let longest = first + periods.batch_max;
    pass.is_due(longest.min(last + periods.batch_quiet))
        && (!more_are_coming(pass.state, pass.now) || pass.is_due(longest.min(last + periods.batch_creating)))
}

/// Whether an owner that has lately asked for more pods, or has one in this batch, has some that the scheduler has
/// yet to see. A large rollout takes many batches.
fn more_are_coming(state: &State, now: Timestamp) -> bool {
    let lately = state.settings(loadline_state::Role::Sizer).periods.batch_max;
    let grown = state.growing().iter().filter(|(_, since)| now < **since + lately).map(|(owner, _)| owner.clone());
    let shapes: BTreeSet<_> =
        state.unplanned_pods().keys().filter_map(|pod| Some(state.cluster.pod(pod)?.shape)).collect();
    let in_batch = shapes.into_iter().filter_map(|shape| state.cluster.shape(shape)?.owner_key());
    let mut missing: BTreeMap<&WorkloadKey, i64> = (grown.chain(in_batch))
        .filter_map(|owner| state.cluster.workloads.get(&owner).filter(|workload| !workload.one_by_one))
        .map(|workload| (&workload.id, workload.desired.into()))
        .collect();
    if missing.is_empty() {
        return false;
    }
    let undecided = state.cluster.unbound_pods().filter(|pod| pod.placement == Placement::Undecided);
    let made = state.cluster.shapes().map(|(_, shape, pods)| (shape, -i64::from(pods)));
    for (shape, change) in made.chain(undecided.filter_map(|pod| Some((state.cluster.shape(pod.shape)?, 1)))) {
        if let Some(count) = shape.owner_key().and_then(|owner| missing.get_mut(&owner)) {
            *count += change;
        }
    }
    missing.values().any(|count| *count > 0)
}
