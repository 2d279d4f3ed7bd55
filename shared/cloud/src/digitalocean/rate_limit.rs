//! Keeps within DigitalOcean's limits per minute and per hour, which all users of a token share.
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
const DEFAULT_HOURLY: u64 = 5_000;
const DEFAULT_BURST: u64 = 250;
/// The last fifth of either allowance is the reserve.
const RESERVE_SHARE: u64 = 5;
/// How often one cluster may list its node pools while only the reserve is left.
const RESERVE_INTERVAL: Duration = Duration::from_secs(10);
/// The wait after a 429 that does not say how long to wait.
const DEFAULT_RETRY_AFTER: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum CallKind {
    /// The read that is polled, and that also comes before each write.
    ListNodePools,
    Read,
    Write,
}

/// The rate limit headers of one reply.
#[derive(Debug, Default, PartialEq, Eq)]
pub(super) struct RateLimitHeaders {
    hourly: Option<u64>,
    remaining: Option<u64>,
    /// Until the oldest counted call leaves the hour.
    reset: Option<Duration>,
    retry_after: Option<Duration>,
}

impl RateLimitHeaders {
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
pub(super) struct DigitalOceanRateLimiter {
    hourly: Option<u64>,
    /// The calls that are left of the hour, and when there will be more.
    left: Option<(u64, Instant)>,
    blocked_until: Option<Instant>,
    /// No header reports the limit per minute until it is used up, so the calls are counted here.
    last_minute: VecDeque<Instant>,
    /// When each cluster last listed its node pools, unless it has written since.
    last_listed: BTreeMap<String, Instant>,
}

impl DigitalOceanRateLimiter {
    /// Counts a call, or says how long it must wait.
    ///
    /// In the reserve, listings are spaced out, and each write allows the next listing at once. So polling cannot use
    /// up what writes need, and a run of writes is not slowed.
    pub(super) fn admit(&mut self, cluster: &str, call: CallKind, now: Instant) -> Result<(), Duration> {
        while self.last_minute.front().is_some_and(|at| now - *at >= MINUTE) {
            self.last_minute.pop_front();
        }
        let hourly = self.hourly.unwrap_or(DEFAULT_HOURLY);
        // An account with a raised hourly limit is taken to have the other raised in step.
        let burst = DEFAULT_BURST.max(hourly / (DEFAULT_HOURLY / DEFAULT_BURST));
        let left_of_minute = burst.saturating_sub(self.last_minute.len() as u64);
        let minute = self.last_minute.front().map(|oldest| (left_of_minute, *oldest + MINUTE));
        let windows = [(minute, burst), (self.left, hourly)];

        // A read leaves the last call for the write that it may lead to.
        let needed = if call == CallKind::Write { 1 } else { 2 };
        let next_listing =
            self.last_listed.get(cluster).filter(|_| call == CallKind::ListNodePools).map(|at| *at + RESERVE_INTERVAL);
        let waits = windows.into_iter().flat_map(|(window, whole)| match window {
            Some((left, more_at)) => {
                [(left < needed).then_some(more_at), next_listing.filter(|_| left <= whole / RESERVE_SHARE)]
            }
            None => [None, None],
        });
        if let Some(until) = waits.chain([self.blocked_until]).flatten().max().filter(|until| *until > now) {
            return Err(until - now);
        }

        self.last_minute.push_back(now);
        self.left = self.left.map(|(left, more_at)| (left.saturating_sub(1), more_at));
        match call {
            CallKind::ListNodePools => drop(self.last_listed.insert(cluster.to_owned(), now)),
            CallKind::Write => drop(self.last_listed.remove(cluster)),
            CallKind::Read => {}
        }
        Ok(())
    }

    pub(super) fn record_reply(&mut self, headers: &RateLimitHeaders, now: Instant) {
        self.hourly = headers.hourly.or(self.hourly);
        self.left = headers.remaining.zip(headers.reset.map(|reset| now + reset)).or(self.left);
    }

    /// Records a 429, and returns how long every call must wait.
    pub(super) fn record_429(&mut self, headers: &RateLimitHeaders, now: Instant) -> Duration {
        let reset = headers.reset.filter(|_| headers.remaining.is_none_or(|left| left == 0));
        let wait = headers.retry_after.or(reset).unwrap_or(DEFAULT_RETRY_AFTER);
        // DigitalOcean reports nothing left of the hour even when only the minute is used up.
        self.left = None;
        self.blocked_until = self.blocked_until.max(Some(now + wait));
        wait
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const fn secs(count: u64) -> Duration {
        Duration::from_secs(count)
    }

    fn with_left(remaining: u64, now: Instant) -> DigitalOceanRateLimiter {
        let mut limiter = DigitalOceanRateLimiter::default();
        let headers =
            RateLimitHeaders { remaining: Some(remaining), reset: Some(secs(600)), ..RateLimitHeaders::default() };
        limiter.record_reply(&headers, now);
        limiter
    }

    #[test]
    fn no_minute_holds_more_than_250_calls() {
        let (mut limiter, start) = (DigitalOceanRateLimiter::default(), Instant::now());
        assert_eq!((0..300).filter(|_| limiter.admit("a", CallKind::Write, start).is_ok()).count(), 250);
        assert_eq!(limiter.admit("b", CallKind::Write, start + secs(45)), Err(secs(15)));
        assert_eq!(limiter.admit("b", CallKind::Write, start + secs(60)), Ok(()));
    }

    #[test]
    fn polling_leaves_a_reserve_in_which_writes_and_their_listings_go_on() {
        let (mut limiter, start) = (DigitalOceanRateLimiter::default(), Instant::now());
        assert_eq!((0..300).filter(|_| limiter.admit("a", CallKind::ListNodePools, start).is_ok()).count(), 200);
        let later = start + RESERVE_INTERVAL;
        let mut write = || {
            limiter.admit("a", CallKind::ListNodePools, later).and_then(|()| limiter.admit("a", CallKind::Write, later))
        };
        assert_eq!((0..100).filter(|_| write().is_ok()).count(), 25);
    }

    #[test]
    fn in_the_hours_reserve_each_cluster_gets_its_turn_to_list() {
        let now = Instant::now();
        let mut limiter = with_left(900, now);
        assert_eq!(
            ["a", "a", "b"].map(|cluster| limiter.admit(cluster, CallKind::ListNodePools, now)),
            [Ok(()), Err(secs(10)), Ok(())]
        );
    }

    #[test]
    fn the_last_call_is_kept_for_a_write() {
        let now = Instant::now();
        let mut limiter = with_left(1, now);
        let answers = [CallKind::Read, CallKind::Write, CallKind::Write].map(|call| limiter.admit("a", call, now));
        assert_eq!(answers, [Err(secs(600)), Ok(()), Err(secs(600))]);
        assert_eq!(limiter.admit("a", CallKind::ListNodePools, now + secs(600)), Ok(()));
    }

    #[test]
    fn a_429_for_the_minute_does_not_block_the_hour() {
        let (mut limiter, now) = (DigitalOceanRateLimiter::default(), Instant::now());
        let headers =
            RateLimitHeaders { hourly: None, remaining: Some(0), reset: Some(secs(3_000)), retry_after: Some(secs(7)) };
        assert_eq!(limiter.record_429(&headers, now), secs(7));
        assert_eq!(limiter.admit("a", CallKind::Write, now + secs(3)), Err(secs(4)));
        assert_eq!(limiter.admit("a", CallKind::ListNodePools, now + secs(7)), Ok(()));
    }

    #[test]
    fn the_reset_is_read_by_the_servers_clock_and_is_never_over_an_hour_away() {
        let reset = |at: &str| {
            let headers = [("date", "Thu, 01 Jan 1970 00:01:40 GMT"), ("ratelimit-reset", at)];
            let headers = headers.into_iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap()));
            RateLimitHeaders::of(&headers.collect(), Timestamp::MAX).reset.map(|wait| wait.as_secs())
        };
        assert_eq!(["130", "5", "18446744073709551615", "soon"].map(reset), [Some(30), Some(1), Some(3_600), None]);
    }
}
