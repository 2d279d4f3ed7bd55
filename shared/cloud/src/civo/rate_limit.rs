//! Civo publishes no rate limit, so loadline keeps to one of its own.
//!
//! tower's rate limiter makes a call wait. This one refuses it, says for how long, and keeps a reserve for writes.

use std::time::{Duration, Instant};

/// Five calls a second, in the long run.
const SPACING: Duration = Duration::from_millis(200);
const BURST: u32 = 100;
/// The end of a burst is reserved for writes, so that a read is never wasted on a write that must then wait.
const RESERVED_FOR_WRITES: u32 = 20;
/// The wait after a 429 that has no Retry-After.
const DEFAULT_RETRY_AFTER: Duration = Duration::from_secs(10);
const MAX_RETRY_AFTER: Duration = Duration::from_secs(3_600);

#[derive(Debug, Default)]
pub(super) struct CivoRateLimiter {
    /// When the calls so far would have been over, had they been evenly spaced.
    booked_until: Option<Instant>,
    blocked_until: Option<Instant>,
}

impl CivoRateLimiter {
    /// Counts a call, or says how long it must wait.
    pub(super) fn admit(&mut self, is_write: bool, now: Instant) -> Result<(), Duration> {
        let booked = self.booked_until.map_or(now, |until| until.max(now)) + SPACING;
        let burst = SPACING * if is_write { BURST } else { BURST - RESERVED_FOR_WRITES };
        let blocked = self.blocked_until.map_or(Duration::ZERO, |until| until.saturating_duration_since(now));
        let wait = (booked - now).saturating_sub(burst).max(blocked);
        if !wait.is_zero() {
            // Long enough for several calls, since one piece of work takes several.
            return Err(wait.max(Duration::from_secs(1)));
        }
        self.booked_until = Some(booked);
        Ok(())
    }

    /// Records a 429, and returns how long every call must wait.
    pub(super) fn record_429(&mut self, retry_after: Option<&str>, now: Instant) -> Duration {
        let seconds = retry_after.and_then(|text| text.trim().parse::<u64>().ok());
        let wait =
            seconds.map_or(DEFAULT_RETRY_AFTER, |seconds| Duration::from_secs(seconds.max(1)).min(MAX_RETRY_AFTER));
        self.blocked_until = self.blocked_until.max(Some(now + wait));
        wait
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_leave_a_reserve_for_writes_and_after_a_burst_five_calls_go_each_second() {
        let (mut limiter, start) = (CivoRateLimiter::default(), Instant::now());
        let mut admitted = |is_write, seconds| {
            (0..500).filter(|_| limiter.admit(is_write, start + Duration::from_secs(seconds)).is_ok()).count()
        };
        assert_eq!(
            [admitted(false, 0), admitted(true, 0), admitted(true, 2), admitted(true, 9_999)],
            [80, 20, 10, 100]
        );
    }

    #[test]
    fn a_429_blocks_calls_whatever_its_header_says() {
        for (header, seconds) in [(Some("7"), 7), (None, 10), (Some("soon"), 10), (Some("99999999999999"), 3_600)] {
            let (mut limiter, now, wait) = (CivoRateLimiter::default(), Instant::now(), Duration::from_secs(seconds));
            assert_eq!(limiter.record_429(header, now), wait);
            assert_eq!([limiter.admit(true, now), limiter.admit(true, now + wait)], [Err(wait), Ok(())]);
        }
    }
}
