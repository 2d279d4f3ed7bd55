//! DigitalOcean's two rate limits, which all users of a token share.
//!
//! What is left comes from the replies' headers, which a general rate limiter cannot follow.

use std::{
    collections::{BTreeMap, VecDeque},
    time::{Duration, Instant},
};

use jiff::{Timestamp, fmt::rfc2822::DateTimeParser};
use reqwest::header::HeaderMap;

const MINUTE: Duration = Duration::from_secs(60);
const HOUR: Duration = Duration::from_secs(3_600);
const USUAL_HOURLY: u64 = 5_000;
const USUAL_BURST: u64 = 250;
/// The last fifth of either allowance is the reserve.
const RESERVE_SHARE: u64 = 5;
/// How often one cluster may look while only the reserve is left.
const RESERVE_PACE: Duration = Duration::from_secs(10);
/// After a 429 that does not say for how long.
const BLIND_WAIT: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Call {
    /// The read that is repeated, and that also comes before each write.
    Look,
    Read,
    Write,
}

/// What a reply says of the limits.
#[derive(Debug, Default, PartialEq, Eq)]
pub(super) struct Allowance {
    hourly: Option<u64>,
    remaining: Option<u64>,
    /// Until the oldest counted call leaves the hour.
    reset: Option<Duration>,
    retry_after: Option<Duration>,
}

impl Allowance {
    pub(super) fn of(headers: &HeaderMap, now: Timestamp) -> Self {
        let text = |name: &str| headers.get(name)?.to_str().ok();
        let number = |name| text(name)?.trim().parse::<u64>().ok();
        let wait = |seconds: u64| Duration::from_secs(seconds.max(1)).min(HOUR);
        // The reset is by the server's clock, which ours may not match.
        let now = text("date").and_then(|date| DateTimeParser::new().parse_timestamp(date).ok()).unwrap_or(now);
        Self {
            hourly: number("ratelimit-limit"),
            remaining: number("ratelimit-remaining"),
            reset: number("ratelimit-reset").map(|at| wait(at.saturating_sub(now.as_second().unsigned_abs()))),
            retry_after: number("retry-after").map(wait),
        }
    }
}

#[derive(Debug, Default)]
pub(super) struct Limits {
    hourly: Option<u64>,
    /// The calls that are left of the hour, and when there will be more.
    left: Option<(u64, Instant)>,
    barred_until: Option<Instant>,
    /// No header tells of the minute until it is used up, so it is counted here.
    last_minute: VecDeque<Instant>,
    /// By cluster: its last look, unless it has written since.
    looked: BTreeMap<String, Instant>,
}

impl Limits {
    /// Counts a call, or says how long it must wait.
    ///
    /// In the reserve, looks are spaced out and each write earns the next look. So polling cannot use up what
    /// writes need, and a run of writes is not slowed.
    pub(super) fn admit(&mut self, cluster: &str, call: Call, now: Instant) -> Result<(), Duration> {
        while self.last_minute.front().is_some_and(|at| now - *at >= MINUTE) {
            self.last_minute.pop_front();
        }
        let hourly = self.hourly.unwrap_or(USUAL_HOURLY);
        // An account with a raised hourly limit is taken to have the other raised in step.
        let burst = USUAL_BURST.max(hourly / (USUAL_HOURLY / USUAL_BURST));
        let left_of_minute = burst.saturating_sub(self.last_minute.len() as u64);
        let minute = self.last_minute.front().map(|oldest| (left_of_minute, *oldest + MINUTE));
        let windows = [(minute, burst), (self.left, hourly)];

        // A read leaves the last call for the write that it may lead to.
        let needed = if call == Call::Write { 1 } else { 2 };
        let paced = self.looked.get(cluster).filter(|_| call == Call::Look).map(|at| *at + RESERVE_PACE);
        let waits = windows.into_iter().flat_map(|(window, whole)| match window {
            Some((left, more_at)) => {
                [(left < needed).then_some(more_at), paced.filter(|_| left <= whole / RESERVE_SHARE)]
            }
            None => [None, None],
        });
        if let Some(until) = waits.chain([self.barred_until]).flatten().max().filter(|until| *until > now) {
            return Err(until - now);
        }

        self.last_minute.push_back(now);
        self.left = self.left.map(|(left, more_at)| (left.saturating_sub(1), more_at));
        match call {
            Call::Look => drop(self.looked.insert(cluster.to_owned(), now)),
            Call::Write => drop(self.looked.remove(cluster)),
            Call::Read => {}
        }
        Ok(())
    }

    pub(super) fn answered(&mut self, allowance: &Allowance, now: Instant) {
        self.hourly = allowance.hourly.or(self.hourly);
        self.left = allowance.remaining.zip(allowance.reset.map(|reset| now + reset)).or(self.left);
    }

    /// After a 429: how long every call must wait.
    pub(super) fn refused(&mut self, allowance: &Allowance, now: Instant) -> Duration {
        let reset = allowance.reset.filter(|_| allowance.remaining.is_none_or(|left| left == 0));
        let wait = allowance.retry_after.or(reset).unwrap_or(BLIND_WAIT);
        // It reports nothing left of the hour even when only the minute is used up.
        self.left = None;
        self.barred_until = self.barred_until.max(Some(now + wait));
        wait
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const fn secs(count: u64) -> Duration {
        Duration::from_secs(count)
    }

    fn with_left(remaining: u64, now: Instant) -> Limits {
        let mut limits = Limits::default();
        let allowance = Allowance { remaining: Some(remaining), reset: Some(secs(600)), ..Allowance::default() };
        limits.answered(&allowance, now);
        limits
    }

    #[test]
    fn no_minute_holds_more_than_250_calls() {
        let (mut limits, start) = (Limits::default(), Instant::now());
        assert_eq!((0..300).filter(|_| limits.admit("a", Call::Write, start).is_ok()).count(), 250);
        assert_eq!(limits.admit("b", Call::Write, start + secs(45)), Err(secs(15)));
        assert_eq!(limits.admit("b", Call::Write, start + secs(60)), Ok(()));
    }

    #[test]
    fn polling_leaves_a_reserve_in_which_writes_and_their_looks_go_on() {
        let (mut limits, start) = (Limits::default(), Instant::now());
        assert_eq!((0..300).filter(|_| limits.admit("a", Call::Look, start).is_ok()).count(), 200);
        let later = start + RESERVE_PACE;
        let mut write = || limits.admit("a", Call::Look, later).and_then(|()| limits.admit("a", Call::Write, later));
        assert_eq!((0..100).filter(|_| write().is_ok()).count(), 25);
    }

    #[test]
    fn in_the_hours_reserve_each_cluster_gets_its_turn_to_look() {
        let now = Instant::now();
        let mut limits = with_left(900, now);
        assert_eq!(
            ["a", "a", "b"].map(|cluster| limits.admit(cluster, Call::Look, now)),
            [Ok(()), Err(secs(10)), Ok(())]
        );
    }

    #[test]
    fn the_last_call_is_kept_for_a_write() {
        let now = Instant::now();
        let mut limits = with_left(1, now);
        let answers = [Call::Read, Call::Write, Call::Write].map(|call| limits.admit("a", call, now));
        assert_eq!(answers, [Err(secs(600)), Ok(()), Err(secs(600))]);
        assert_eq!(limits.admit("a", Call::Look, now + secs(600)), Ok(()));
    }

    #[test]
    fn a_429_for_the_minute_does_not_bar_the_hour() {
        let (mut limits, now) = (Limits::default(), Instant::now());
        let said = Allowance { hourly: None, remaining: Some(0), reset: Some(secs(3_000)), retry_after: Some(secs(7)) };
        assert_eq!(limits.refused(&said, now), secs(7));
        assert_eq!(limits.admit("a", Call::Write, now + secs(3)), Err(secs(4)));
        assert_eq!(limits.admit("a", Call::Look, now + secs(7)), Ok(()));
    }

    #[test]
    fn the_reset_is_read_by_the_servers_clock_and_is_never_over_an_hour_away() {
        let reset = |at: &str| {
            let headers = [("date", "Thu, 01 Jan 1970 00:01:40 GMT"), ("ratelimit-reset", at)];
            let headers = headers.into_iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap()));
            Allowance::of(&headers.collect(), Timestamp::MAX).reset.map(|wait| wait.as_secs())
        };
        assert_eq!(["130", "5", "18446744073709551615", "soon"].map(reset), [Some(30), Some(1), Some(3_600), None]);
    }
}
