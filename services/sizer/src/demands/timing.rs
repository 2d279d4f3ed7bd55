//! Decides when capacity must be provisioned, to be ready in time.

use loadline_state::forecast::Outlook;
use loadline_types::{Period, Timestamp, WaitReason, demand::CapacityRequest};

use crate::pass::SizerPass;

/// Returns the capacity requests that are due now or soon enough to plan for, and those that are due later.
pub(super) fn capacity_requests<'a>(pass: &mut SizerPass<'a>) -> (Vec<CapacityRequest<'a>>, Vec<CapacityRequest<'a>>) {
    let (state, now) = (pass.state, pass.now);
    let demands = state.demands().open().values().map(|open| open.demand.as_ref()).filter(|demand| now < demand.until);
    let longest = lead_time(pass, None);
    let capacity_requests: Vec<_> =
        demands.map(CapacityRequest::from).chain(CapacityRequest::headroom(&state.cluster, now)).collect();
    for changes in capacity_requests.iter().filter_map(|capacity_request| capacity_request.changes) {
        pass.wake_at(changes);
    }
    capacity_requests.into_iter().partition(|capacity_request| pass.is_due(capacity_request.from + longest.times(-1)))
}

/// The room that the pools' forecasts ask for now. It is left out while a limit holds back real pods, or nodes
/// are being bought for them in vain.
pub(super) fn forecasts<'a>(pass: &SizerPass<'a>) -> impl Iterator<Item = CapacityRequest<'a>> + use<'a> {
    let state = pass.state;
    let is_trouble = |reason| {
        use WaitReason::{CloudQuota, MaxNodes, NotLanding, NotStarting, OverBudget, UnusedNodes};
        matches!(reason, OverBudget | MaxNodes | CloudQuota | NotLanding | NotStarting | UnusedNodes)
    };
    let yields = state.pending_reasons().values().any(|known| is_trouble(known.wait.reason));
    let pools = state.cluster.pools.values().filter(move |pool| pool.scale_up.forecast && !yields);
    pools.filter_map(move |pool| match state.outlook(&pool.name) {
        Outlook::Room(room) => Some(CapacityRequest::forecast(&state.cluster, pool, room)),
        Outlook::Calm | Outlook::Unused | Outlook::OverShare => None,
    })
}

pub(super) fn is_time_to_buy(pass: &mut SizerPass<'_>, from: Timestamp, size: &str) -> bool {
    pass.is_due(from + lead_time(pass, Some(size)).times(-1))
}

/// The lead time is a quarter more than the size has lately taken to start, plus time for the sizer's next reviews. A
/// size that has not been seen to start is taken to be as slow as any.
fn lead_time(pass: &SizerPass<'_>, size: Option<&str>) -> Period {
    let demand_state = pass.state.demands();
    let unknown = || demand_state.slowest_start().unwrap_or_default().max(pass.periods.assumed_start);
    let start = size.and_then(|size| demand_state.start_time(size)).unwrap_or_else(unknown);
    start + Period::millis(start.as_millis() / 4) + pass.periods.review.times(3)
}
