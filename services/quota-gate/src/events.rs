//! Splits a long list of pods over several events.

use loadline_state::{Decision, Event, tenancy::TenancyEvent};

/// Keeps one event well within a journal message, however long the names.
pub(crate) const PODS_PER_EVENT: usize = 500;

/// Pushes as many events as the pods need, and none if there are no pods.
pub(crate) fn push_chunked<T: Clone>(decision: &mut Decision, pods: &[T], event: impl Fn(Vec<T>) -> TenancyEvent) {
    decision.events.extend(pods.chunks(PODS_PER_EVENT).map(|pods| Event::Tenancy(event(pods.to_vec()))));
}
