//! Money that builds up over time, with nothing lost to rounding, and the calendar that it is counted by.

use jiff::{Timestamp as Instant, civil::Date, tz::TimeZone};
use loadline_types::{Money, Period, Timestamp};
use serde::{Deserialize, Serialize};

pub(super) const HOUR: Period = Period::mins(60);
pub const DAY: Period = Period::mins(24 * 60);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub(super) struct Accrued {
    pub(super) whole: Money,
    /// The remainder below one millionth, in units of 1/3,600,000 of a millionth.
    pub(super) rest: i64,
}

impl Accrued {
    pub(super) fn add(&mut self, hourly: Money, time: Period) {
        let exact =
            i128::from(hourly.millionths().max(0)) * i128::from(time.as_millis().max(0)) + i128::from(self.rest);
        let hour = i128::from(HOUR.as_millis());
        self.whole += Money::from_millionths((exact / hour).try_into().unwrap_or(i64::MAX));
        self.rest = (exact % hour) as i64;
    }

    pub(super) fn of(hourly: Money, time: Period) -> Money {
        let mut sum = Self::default();
        sum.add(hourly, time);
        sum.whole
    }
}

/// A sum that grows at an hourly rate. It is updated only when the rate changes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub(super) struct RunningTotal {
    pub(super) rate: Money,
    since: Timestamp,
    pub(super) sum: Accrued,
}

impl RunningTotal {
    pub(super) fn settle(&mut self, now: Timestamp) {
        if now > self.since {
            self.sum.add(self.rate, now - self.since);
            self.since = now;
        }
    }

    pub(super) fn change(&mut self, by: Money, now: Timestamp) {
        self.settle(now);
        self.rate += by;
    }

    /// Nothing builds up between these instants.
    pub(super) fn skip(&mut self, from: Timestamp, to: Timestamp) {
        self.settle(from);
        self.since = self.since.max(to);
    }

    pub(super) fn at(mut self, now: Timestamp) -> Money {
        self.settle(now);
        self.sum.whole
    }
}

pub fn start_of_day(at: Timestamp) -> Timestamp {
    Timestamp(at.0.saturating_sub(at.0.rem_euclid(DAY.as_millis())))
}

/// The start of the month, in UTC, that comes so many months after that of `at`.
pub fn start_of_month(at: Timestamp, later: i32) -> Timestamp {
    let start = || {
        let first: Date = Instant::from_millisecond(at.0).ok()?.to_zoned(TimeZone::UTC).date().first_of_month();
        let moved = first.checked_add(jiff::Span::new().try_months(later).ok()?).ok()?;
        Some(moved.to_zoned(TimeZone::UTC).ok()?.timestamp().into())
    };
    // Outside the calendar's range, each day counts as a month.
    start().unwrap_or_else(|| start_of_day(at) + DAY.times(later.into()))
}
