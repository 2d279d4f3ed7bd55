//! The days that a report covers, in UTC.

use anyhow::{Result, ensure};
use jiff::{civil::Date, tz::TimeZone};
use loadline_state::tenancy::{DAY, start_of_day, start_of_month};
use loadline_types::Timestamp;

/// Whole days. The end is not included.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Days {
    pub(super) start: Timestamp,
    pub(super) end: Timestamp,
}

pub fn days(text: &str) -> Result<Days, String> {
    let start = |text: &str| Some(text.parse::<Date>().ok()?.to_zoned(TimeZone::UTC).ok()?.timestamp().into());
    let days = match text.len() {
        10 => start(text).map(|start| Days { start, end: start + DAY }),
        7 => start(&format!("{text}-01")).map(|start| Days { start, end: start_of_month(start, 1) }),
        _ => None,
    };
    days.ok_or_else(|| "write a day (2027-01-05) or a month (2027-01); costs are kept by the day, in UTC".to_owned())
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
