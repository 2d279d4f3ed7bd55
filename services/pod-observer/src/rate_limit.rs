//! Limits how fast each namespace may change its demands.

use std::collections::BTreeMap;

const MINUTE_NANOS: i64 = 60_000_000_000;

/// A token bucket for each namespace. It goes by the times at which NATS stored the messages, so that a
/// backlog is not taken for a flood.
#[derive(Default)]
pub(crate) struct RateLimiter {
    /// By namespace: when it will have its whole minute's allowance again.
    refilled_at: BTreeMap<String, i64>,
}

impl RateLimiter {
    pub(crate) fn admit(&mut self, namespace: &str, nanos: i64, per_minute: u32) -> bool {
        let cost = MINUTE_NANOS / i64::from(per_minute.max(1));
        let refilled_at = self.refilled_at.get(namespace).map_or(nanos, |at| nanos.max(*at)).saturating_add(cost);
        let admitted = refilled_at - nanos <= MINUTE_NANOS;
        if admitted {
            self.refilled_at.insert(namespace.to_owned(), refilled_at);
        }
        admitted
    }

    pub(crate) fn forget_refilled(&mut self, nanos: i64) {
        self.refilled_at.retain(|_, at| *at > nanos);
    }
}
