//! How fast each namespace may change its demands.

use std::collections::BTreeMap;

const MINUTE_NANOS: i64 = 60_000_000_000;

/// It goes by the times at which NATS stored the messages, so that a backlog is not taken for a flood.
#[derive(Default)]
pub(crate) struct Rates {
    /// By namespace: when it will have its whole minute's allowance again.
    rested_at: BTreeMap<String, i64>,
}

impl Rates {
    pub(crate) fn admit(&mut self, namespace: &str, nanos: i64, per_minute: u32) -> bool {
        let cost = MINUTE_NANOS / i64::from(per_minute.max(1));
        let rested_at = self.rested_at.get(namespace).map_or(nanos, |at| nanos.max(*at)).saturating_add(cost);
        let admitted = rested_at - nanos <= MINUTE_NANOS;
        if admitted {
            self.rested_at.insert(namespace.to_owned(), rested_at);
        }
        admitted
    }

    pub(crate) fn forget_rested(&mut self, nanos: i64) {
        self.rested_at.retain(|_, at| *at > nanos);
    }
}
