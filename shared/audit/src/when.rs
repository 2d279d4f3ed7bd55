//! Times as people type and read them, in this machine's time zone.

use std::ops::RangeInclusive;

use anyhow::{Result, ensure};
use jiff::{Zoned, civil, tz::TimeZone};
use loadline_journal::Start;
use loadline_types::{Period, Timestamp};

const WEEKDAYS: [&str; 7] = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];

#[derive(Clone, Copy)]
pub struct Range {
    pub since: Option<Timestamp>,
    pub until: Option<Timestamp>,
}

impl Range {
    pub(crate) fn times(self) -> Result<RangeInclusive<Timestamp>> {
        let (since, until) = (self.since.unwrap_or(Timestamp(i64::MIN)), self.until.unwrap_or(Timestamp(i64::MAX)));
        ensure!(since <= until, "--since ({}) is after --until ({})", shown(since), shown(until));
        Ok(since..=until)
    }

    pub(crate) fn start(self) -> Start {
        self.since.map_or(Start::Oldest, Start::Before)
    }
}

const SPELLINGS: &str = "write a length (90m, 2h, 7d), a day (today, yesterday, tuesday, 2027-01-05), a month (2027-01), \
                         a time of today (14:30), a day and a time (\"2027-01-05 14:30\"), or RFC 3339 (2027-01-05T14:30:00Z)";

/// Reads a flag's value. A length or a weekday counts back from now.
pub fn time(text: &str) -> Result<Timestamp, String> {
    parse(text, &Zoned::now(), -1).map(Timestamp::from).ok_or_else(|| SPELLINGS.to_owned())
}

/// The same, but a length or a weekday counts forward.
pub fn coming_time(text: &str) -> Result<Timestamp, String> {
    parse(text, &Zoned::now(), 1).map(Timestamp::from).ok_or_else(|| SPELLINGS.to_owned())
}

/// As [`time`], for what is kept by the day in UTC.
pub(crate) fn time_in_utc(text: &str) -> Result<Timestamp, String> {
    parse(text, &Zoned::now().with_time_zone(TimeZone::UTC), -1)
        .map(Timestamp::from)
        .ok_or_else(|| SPELLINGS.to_owned())
}

pub(crate) fn month(text: &str) -> Option<civil::Date> {
    format!("{text}-01").parse().ok().filter(|_| text.len() == "2027-01".len())
}

/// `direction` is -1 for the past and 1 for the future.
fn parse(text: &str, now: &Zoned, direction: i32) -> Option<jiff::Timestamp> {
    let text = text.trim();
    let words = text.to_ascii_lowercase();
    if words == "now" {
        return Some(now.timestamp());
    }
    if let Ok(length) = words.trim_end_matches("ago").replace(' ', "").parse::<Period>() {
        let (now, length) = (now.timestamp(), std::time::Duration::from(length));
        return if direction < 0 || words.ends_with("ago") { now.checked_sub(length) } else { now.checked_add(length) }
            .ok();
    }
    if let Ok(instant) = text.parse::<jiff::Timestamp>() {
        return Some(instant);
    }
    let words = words.trim_start_matches("last ");
    let (day, clock) = words.split_once(' ').unwrap_or((words, "00:00"));
    let local = match named_day(day, now.date(), direction).or_else(|| month(words)) {
        Some(day) => day.to_datetime(clock_time(clock)?),
        None => text.parse::<civil::DateTime>().ok().or_else(|| Some(now.date().to_datetime(clock_time(text)?)))?,
    };
    Some(local.to_zoned(now.time_zone().clone()).ok()?.timestamp())
}

/// A bare number is too easily a length of time with its unit forgotten.
fn clock_time(text: &str) -> Option<civil::Time> {
    let (hour, rest) = text.trim().split_once(':')?;
    format!("{hour:0>2}:{rest}").parse().ok()
}

/// A weekday is never today.
fn named_day(name: &str, today: civil::Date, direction: i32) -> Option<civil::Date> {
    match name {
        "today" => Some(today),
        "yesterday" => today.yesterday().ok(),
        "tomorrow" => today.tomorrow().ok(),
        _ => {
            let index = WEEKDAYS.iter().position(|day| *day == name)?;
            today.nth_weekday(direction, civil::Weekday::from_monday_zero_offset(index.try_into().ok()?).ok()?).ok()
        }
    }
}

fn formatted(time: Timestamp, format: &str) -> String {
    let zoned = jiff::Timestamp::from_millisecond(time.0).map(|instant| instant.to_zoned(TimeZone::system()));
    zoned.map_or_else(|_| time.to_string(), |zoned| zoned.strftime(format).to_string())
}

/// The date and time, with the time zone.
pub(crate) fn shown(time: Timestamp) -> String {
    formatted(time, "%Y-%m-%d %H:%M:%S %Z")
}

pub(crate) fn day(time: Timestamp) -> String {
    formatted(time, "%A %Y-%m-%d, %Z")
}

pub(crate) fn clock(time: Timestamp) -> String {
    formatted(time, "%H:%M:%S")
}

pub fn before(time: Timestamp, period: Period) -> Timestamp {
    time + period.times(-1)
}

/// To the second under an hour, to the minute under a day, and then to the hour.
pub(crate) fn roughly(period: Period) -> String {
    let unit = match period.as_millis() {
        ..3_600_000 => 1_000,
        3_600_000..86_400_000 => 60_000,
        _ => 3_600_000,
    };
    Period::millis(period.as_millis() / unit * unit).to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str) -> Option<String> {
        let thursday = "2027-01-07T12:00:00+01:00[Europe/Berlin]".parse().unwrap();
        parse(text, &thursday, -1).map(|instant| instant.to_string())
    }

    #[test]
    fn times_are_read_as_people_type_them_in_the_local_zone() {
        for (text, meant) in [
            ("now", "2027-01-07T11:00:00Z"),
            ("2h", "2027-01-07T09:00:00Z"),
            ("1d 30m ago", "2027-01-06T10:30:00Z"),
            ("yesterday", "2027-01-05T23:00:00Z"),
            ("Last Tuesday 9:15", "2027-01-05T08:15:00Z"),
            ("thursday", "2026-12-30T23:00:00Z"),
            ("14:30", "2027-01-07T13:30:00Z"),
            ("2027-07", "2027-06-30T22:00:00Z"),
            ("2027-07-01", "2027-06-30T22:00:00Z"),
            ("2027-01-05 14:30", "2027-01-05T13:30:00Z"),
            ("2027-01-05T14:30:00-05:00", "2027-01-05T19:30:00Z"),
        ] {
            assert_eq!(read(text).as_deref(), Some(meant), "{text}");
        }
    }

    #[test]
    fn for_what_is_to_come_a_length_and_a_weekday_count_forward() {
        let thursday = "2027-01-07T12:00:00Z[UTC]".parse().unwrap();
        let read = |text| parse(text, &thursday, 1).unwrap().to_string();
        assert_eq!(["2h", "friday 2:00"].map(read), ["2027-01-07T14:00:00Z", "2027-01-08T02:00:00Z"]);
    }

    #[test]
    fn anything_else_is_refused() {
        for text in ["", "ago", "12", "2w", "2027-02-30", "tuesday noon", "25:00", "9999999999d", "é"] {
            assert_eq!(read(text), None, "{text}");
        }
    }
}
