//! When room must be bought, to be ready in time.

use loadline_types::{Period, Timestamp, demand::CapacityRequest};

use crate::Pass;

/// What is wanted now or soon enough to plan for, and what is wanted later.
pub(super) fn wants<'a>(pass: &mut Pass<'a>) -> (Vec<CapacityRequest<'a>>, Vec<CapacityRequest<'a>>) {
    let (state, now) = (pass.state, pass.now);
    let demands = state.demands().open().values().map(|open| open.demand.as_ref()).filter(|demand| now < demand.until);
    let longest = lead(pass, None);
    demands.map(CapacityRequest::from).chain(CapacityRequest::headroom(&state.cluster, now)).partition(|want| {
        want.changes.map(|changes| pass.is_due(changes));
        pass.is_due(want.from + longest.times(-1))
    })
}

pub(super) fn is_time_to_buy(pass: &mut Pass<'_>, from: Timestamp, size: &str) -> bool {
    pass.is_due(from + lead(pass, Some(size)).times(-1))
}

/// A quarter more than the size has lately taken to start, and time for the sizer to come round to it.
/// A size that has not been seen to start is taken to be as slow as any.
fn lead(pass: &Pass<'_>, size: Option<&str>) -> Period {
    let book = pass.state.demands();
    let unknown = || book.slowest_start().unwrap_or_default().max(pass.periods.assumed_start);
    let start = size.and_then(|size| book.start_time(size)).unwrap_or_else(unknown);
    start + Period::millis(start.as_millis() / 4) + pass.periods.review.times(3)
}
