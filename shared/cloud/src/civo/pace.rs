//! Civo publishes no rate limit, so loadline keeps to one of its own.
//!
//! tower's rate limiter makes a call wait. This one refuses it, says for how long, and keeps a reserve for writes.

use std::time::{Duration, Instant};

/// Five calls a second, in the long run.
const SPACING: Duration = Duration::from_millis(200);
const BURST: u32 = 100;
/// The end of a burst is kept for writes, so that a read is never wasted on a write that must then wait.
const KEPT_FOR_WRITES: u32 = 20;
/// After a 429 that does not say for how long.
const BLIND_WAIT: Duration = Duration::from_secs(10);
const LONGEST_WAIT: Duration = Duration::from_secs(3_600);

#[derive(Debug, Default)]
pub(super) struct Pace {
    /// When the calls so far would have been over, had they been evenly spaced.
    booked_until: Option<Instant>,
    barred_until: Option<Instant>,
}

impl Pace {
    /// Counts a call, or says how long it must wait.
    pub(super) fn admit(&mut self, is_write: bool, now: Instant) -> Result<(), Duration> {
        let booked = self.booked_until.map_or(now, |until| until.max(now)) + SPACING;
        let ahead = SPACING * if is_write { BURST } else { BURST - KEPT_FOR_WRITES };
        let barred = self.barred_until.map_or(Duration::ZERO, |until| until.saturating_duration_since(now));
        let wait = (booked - now).saturating_sub(ahead).max(barred);
        if !wait.is_zero() {
            // Long enough for several calls, since one piece of work takes several.
            return Err(wait.max(Duration::from_secs(1)));
        }
        self.booked_until = Some(booked);
        Ok(())
    }

    /// After a 429: how long every call must wait.
    pub(super) fn refused(&mut self, retry_after: Option<&str>, now: Instant) -> Duration {
        let seconds = retry_after.and_then(|text| text.trim().parse::<u64>().ok());
        let wait = seconds.map_or(BLIND_WAIT, |seconds| Duration::from_secs(seconds.max(1)).min(LONGEST_WAIT));
        self.barred_until = self.barred_until.max(Some(now + wait));
        wait
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_leave_room_for_writes_and_after_a_burst_five_calls_go_each_second() {
        let (mut pace, start) = (Pace::default(), Instant::now());
        let mut admitted = |is_write, seconds| {
            (0..500).filter(|_| pace.admit(is_write, start + Duration::from_secs(seconds)).is_ok()).count()
        };
        assert_eq!(
            [admitted(false, 0), admitted(true, 0), admitted(true, 2), admitted(true, 9_999)],
            [80, 20, 10, 100]
        );
    }

    #[test]
    fn a_429_bars_calls_whatever_its_header_says() {
        for (header, seconds) in [(Some("7"), 7), (None, 10), (Some("soon"), 10), (Some("99999999999999"), 3_600)] {
            let (mut pace, now, wait) = (Pace::default(), Instant::now(), Duration::from_secs(seconds));
            assert_eq!(pace.refused(header, now), wait);
            assert_eq!([pace.admit(true, now), pace.admit(true, now + wait)], [Err(wait), Ok(())]);
        }
    }
}
