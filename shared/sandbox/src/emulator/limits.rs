//! Rate limits over a sliding minute and a sliding hour.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use super::settings::Settings;

const MINUTE: Duration = Duration::from_secs(60);
const HOUR: Duration = Duration::from_secs(3600);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Window {
    Minute,
    Hour,
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct RateLimitStatus {
    pub hourly: u32,
    pub remaining: usize,
    /// Until the oldest counted call leaves the hour.
    pub reset: Duration,
    /// The limit that the call broke, and how long it stays broken.
    pub refused: Option<(Window, Duration)>,
}

#[derive(Default)]
pub(super) struct Limiter {
    calls: VecDeque<Instant>,
}

impl Limiter {
    /// Counts a call, unless it is over a limit or `forced` to be.
    pub(super) fn take(
        &mut self,
        settings: &Settings,
        forced: Option<(Window, Duration)>,
        now: Instant,
    ) -> RateLimitStatus {
        let within = |calls: &VecDeque<Instant>, window| calls.partition_point(|call| now - *call >= window);
        self.calls.drain(..within(&self.calls, HOUR));
        let first_of_minute = within(&self.calls, MINUTE);
        let left = |index, window: Duration| self.calls.get(index).map_or(window, |call| window - (now - *call));
        let mut reset = left(0, HOUR);
        let refused = forced.or_else(|| {
            if self.calls.len() >= settings.calls_per_hour as usize {
                return Some((Window::Hour, reset));
            }
            let full = self.calls.len() - first_of_minute >= settings.calls_per_minute as usize;
            full.then(|| (Window::Minute, left(first_of_minute, MINUTE)))
        });
        match refused {
            None => self.calls.push_back(now),
            Some((Window::Hour, wait)) => reset = wait,
            Some((Window::Minute, _)) => {}
        }
        let remaining = if refused.is_some() { 0 } else { settings.calls_per_hour as usize - self.calls.len() };
        RateLimitStatus { hourly: settings.calls_per_hour, remaining, reset, refused }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_windows_slide_and_refused_calls_do_not_count() {
        let settings = Settings { calls_per_minute: 2, calls_per_hour: 3, ..Settings::default() };
        let (mut limiter, start, seconds) = (Limiter::default(), Instant::now(), Duration::from_secs);
        let mut call = |at| limiter.take(&settings, None, start + seconds(at));
        assert_eq!(call(0).remaining, 2);
        assert_eq!(call(10).remaining, 1);
        let refused = Some((Window::Minute, seconds(40)));
        assert_eq!(call(20), RateLimitStatus { hourly: 3, remaining: 0, reset: seconds(3580), refused });
        assert_eq!(call(60).refused, None);
        assert_eq!(call(600).refused, Some((Window::Hour, seconds(3000))));
        assert_eq!(call(3600).refused, None);
        assert_eq!(call(3601).refused, Some((Window::Hour, seconds(9))));
    }
}
