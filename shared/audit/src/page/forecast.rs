//! The CPU that pods have requested over time, beside what was expected of them.

use loadline_state::{Role, State};
use loadline_types::Timestamp;
use serde::Serialize;

const MAX_POINTS: i64 = 300;

/// A time, and the requested and the expected millicores of all pools.
#[derive(Serialize)]
pub(super) struct LoadPoint(Timestamp, Option<u64>, Option<u64>);

pub(super) fn load_points(state: &State, start: Timestamp, end: Timestamp) -> Vec<LoadPoint> {
    let periods = state.settings(Role::Sizer).periods;
    let (first, last) = (periods.slot_of(start) + 1, periods.slot_of(end));
    let add = |sum: Option<u64>, part: Option<u32>| part.map(|part| sum.unwrap_or(0) + u64::from(part)).or(sum);
    let point = |slot: i64| {
        let pools = state.cluster.pools.keys().filter_map(|pool| state.history(pool));
        let (requested, expected) = pools
            .map(|history| history.requested_and_expected(slot))
            .fold((None, None), |sums, pool| (add(sums.0, pool.0), add(sums.1, pool.1)));
        LoadPoint(periods.start_of_slot(slot), requested, expected)
    };
    let step = usize::try_from((last - first) / MAX_POINTS).unwrap_or(0) + 1;
    (first..=last).step_by(step).map(point).collect()
}
