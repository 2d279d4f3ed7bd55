//! When the next checkpoint is due, and when one makes a reader begin again.

use loadline_state::{Event, Record, Role};
use loadline_types::{Period, Timestamp};

use super::{Opening, streams::Limits};

/// A checkpoint is due after this share of either limit, so that several are always held.
const SHARE: i64 = 10;

#[derive(Debug, Default)]
pub(super) struct Pace {
    /// The time of the last checkpoint, or of the first message, and the bytes read since.
    since: Option<Timestamp>,
    bytes: i64,
    /// The journal's last message when this reader began.
    began_at: u64,
    /// This reader began with messages missing.
    pub gap: bool,
    /// The newest checkpoint was of no use to it.
    wanting: bool,
    limits: Option<Limits>,
}

impl Pace {
    pub(super) fn new(opening: &Opening, began_at: u64, limits: Limits) -> Self {
        Self {
            since: opening.checkpoint.as_ref().map(|checkpoint| checkpoint.now),
            bytes: 0,
            began_at,
            gap: opening.gap,
            wanting: opening.gap || !opening.passed_over.is_empty(),
            limits: Some(limits),
        }
    }

    /// False if the reader must begin again from the checkpoint that this message records. Once one service has missed
    /// messages, that is how all come to hold the same state.
    pub(super) fn note(&mut self, record: &Record, bytes: usize) -> bool {
        self.bytes = self.bytes.saturating_add(bytes.try_into().unwrap_or(i64::MAX));
        self.since.get_or_insert(record.now);
        let ([Event::Checkpoint { after_gap, .. }], Role::QuotaGate) = (&record.events[..], record.role) else {
            return true;
        };
        (self.since, self.bytes) = (Some(record.now), 0);
        let is_new = record.seq > self.began_at;
        self.wanting &= !is_new;
        !(is_new && (*after_gap || self.gap))
    }

    pub(super) fn is_due(&self, period: Period, now: Timestamp) -> bool {
        let Some(limits) = self.limits else { return false };
        let period = period.min(Period::millis(limits.max_age_nanos / 1_000_000 / SHARE));
        self.wanting || self.bytes >= limits.max_bytes / SHARE || self.since.is_some_and(|since| since + period <= now)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::NatsConfig;

    #[test]
    fn one_is_due_after_the_period_or_a_tenth_of_either_limit() {
        let (hour, limits) = (Period::mins(60), Limits::new(&NatsConfig::default()).unwrap());
        let mut pace = Pace::new(&Opening::default(), 0, limits);
        let mut record = Record { seq: 1, role: Role::QuotaGate, now: Timestamp(0), basis: None, events: Vec::new() };
        let is_due = |pace: &Pace, period, hours| pace.is_due(hour.times(period), Timestamp(0) + hour.times(hours));
        pace.note(&record, 100 << 20);
        assert!(!is_due(&pace, 24, 23) && is_due(&pace, 24, 24));
        assert!(!is_due(&pace, 720, 215) && is_due(&pace, 720, 216));
        pace.note(&record, 3 << 20);
        assert!(is_due(&pace, 24, 0));
        record.events.push(Event::Checkpoint { seq: 1, sha256: String::new(), after_gap: false });
        assert!(pace.note(&record, 100) && !is_due(&pace, 24, 23));
    }
}
