//! Decides when the next checkpoint is due, and when a reader must restart from one.

use loadline_state::{Event, Record, Role};
use loadline_types::{Period, Timestamp};

use super::{StartingState, stream_config::StreamLimits};

/// A checkpoint is due after a tenth of the age or size limit, so that the journal always spans several.
const LIMIT_DIVISOR: i64 = 10;

#[derive(Debug, Default)]
pub(super) struct CheckpointSchedule {
    /// The time of the last checkpoint, or of the first message, and the bytes read since.
    since: Option<Timestamp>,
    bytes: i64,
    /// The journal's last message when this reader began.
    began_at: u64,
    /// This reader began with messages missing.
    pub gap: bool,
    /// This reader could not use the newest checkpoint.
    needs_replacement: bool,
    limits: Option<StreamLimits>,
}

impl CheckpointSchedule {
    pub(super) fn new(starting_state: &StartingState, began_at: u64, limits: StreamLimits) -> Self {
        Self {
            since: starting_state.checkpoint.as_ref().map(|checkpoint| checkpoint.now),
            bytes: 0,
            began_at,
            gap: starting_state.gap,
            needs_replacement: starting_state.gap || !starting_state.passed_over.is_empty(),
            limits: Some(limits),
        }
    }

    /// Counts a message. Returns false if the reader must restart from the checkpoint that the message records: after
    /// one service has missed messages, that brings all of them back to the same state.
    pub(super) fn observe(&mut self, record: &Record, bytes: usize) -> bool {
        self.bytes = self.bytes.saturating_add(bytes.try_into().unwrap_or(i64::MAX));
        self.since.get_or_insert(record.now);
        let ([Event::Checkpoint { after_gap, .. }], Role::QuotaGate) = (&record.events[..], record.role) else {
            return true;
        };
        (self.since, self.bytes) = (Some(record.now), 0);
        let is_new = record.seq > self.began_at;
        self.needs_replacement &= !is_new;
        !(is_new && (*after_gap || self.gap))
    }

    pub(super) fn is_due(&self, period: Period, now: Timestamp) -> bool {
        let Some(limits) = self.limits else { return false };
        let period = period.min(Period::millis(limits.max_age_nanos / 1_000_000 / LIMIT_DIVISOR));
        self.needs_replacement
            || self.bytes >= limits.max_bytes / LIMIT_DIVISOR
            || self.since.is_some_and(|since| since + period <= now)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::NatsConfig;

    #[test]
    fn one_is_due_after_the_period_or_a_tenth_of_either_limit() {
        let (hour, limits) = (Period::mins(60), StreamLimits::new(&NatsConfig::default()).unwrap());
        let mut checkpoint_schedule = CheckpointSchedule::new(&StartingState::default(), 0, limits);
        let mut record = Record { seq: 1, role: Role::QuotaGate, now: Timestamp(0), basis: None, events: Vec::new() };
        let is_due = |checkpoint_schedule: &CheckpointSchedule, period, hours| {
            checkpoint_schedule.is_due(hour.times(period), Timestamp(0) + hour.times(hours))
        };
        checkpoint_schedule.observe(&record, 100 << 20);
        assert!(!is_due(&checkpoint_schedule, 24, 23) && is_due(&checkpoint_schedule, 24, 24));
        assert!(!is_due(&checkpoint_schedule, 720, 215) && is_due(&checkpoint_schedule, 720, 216));
        checkpoint_schedule.observe(&record, 3 << 20);
        assert!(is_due(&checkpoint_schedule, 24, 0));
        record.events.push(Event::Checkpoint { seq: 1, sha256: String::new(), after_gap: false });
        assert!(checkpoint_schedule.observe(&record, 100) && !is_due(&checkpoint_schedule, 24, 23));
    }
}
