//! The days that a report covers, in UTC.

use anyhow::{Result, ensure};
use loadline_state::tenancy::{DAY, start_of_day, start_of_month};
use loadline_types::Timestamp;

use crate::when;

/// Whole days. The end is not included.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Days {
    pub(super) start: Timestamp,
    pub(super) end: Timestamp,
}

/// A month, or the day that a time is in.
pub fn days(text: &str) -> Result<Days, String> {
    let start = start_of_day(when::time_in_utc(text)?);
    Ok(Days { start, end: if when::month(text.trim()).is_some() { start_of_month(start, 1) } else { start + DAY } })
}

impl Days {
    /// Today is not over, so beside whole days it would look like a fall. A range of one day stays.
    pub(super) fn without_last(self) -> Self {
        Self { end: (self.end + DAY.times(-1)).max(self.start + DAY), ..self }
    }

    /// What to compare these days with: a month, as many days from a given one, or else as many just before.
    pub(super) fn earlier(self, given: Option<Self>) -> Self {
        let length = self.end - self.start;
        match given {
            Some(month) if month.end - month.start > DAY => month,
            Some(Self { start, .. }) => Self { start, end: start + length },
            None => Self { start: self.start + length.times(-1), end: self.start },
        }
    }
}

/// By default it ends with today, and starts with the month in which it ends.
pub(super) fn range(from: Option<Days>, to: Option<Days>, now: Timestamp) -> Result<Days> {
    let end = to.map_or(start_of_day(now) + DAY, |to| to.end);
    let start = from.map_or(start_of_month(end + DAY.times(-1), 0), |from| from.start);
    ensure!(start <= now, "the range starts in the future, on {}", day(start));
    ensure!(start < end, "--from is after --to");
    Ok(Days { start, end })
}

pub(super) fn day(start: Timestamp) -> String {
    start.to_string().chars().take_while(|c| *c != 'T').collect()
}
