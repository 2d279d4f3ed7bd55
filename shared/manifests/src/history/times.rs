//! Reads a time as programs and spreadsheets write it. One without a zone is in UTC.

use jiff::{civil::DateTime, tz::TimeZone};
use loadline_types::Timestamp;

use super::cut;

const CLOCKS: [&str; 5] = [" %H:%M:%S%.f", " %H:%M", " %I:%M:%S %p", " %I:%M %p", ""];
/// A year of two digits is tried first, since `%Y` would take it as it stands.
const PLAIN_DATES: [&str; 9] =
    ["%d.%m.%y", "%d.%m.%Y", "%d-%b-%y", "%d-%b-%Y", "%d %b %Y", "%d %B %Y", "%b %d, %Y", "%B %d, %Y", "%Y/%m/%d"];
const DAY_FIRST: [&str; 3] = ["%d/%m/%y", "%d/%m/%Y", "%d-%m-%Y"];
const MONTH_FIRST: [&str; 3] = ["%m/%d/%y", "%m/%d/%Y", "%m-%d-%Y"];
/// A spreadsheet counts days from 30 December 1899.
const DAYS_BEFORE_1970: f64 = 25_569.0;

/// How one file orders the day and the month in a date such as `1/2/2027`.
#[derive(Clone, Copy)]
pub(super) enum DateOrder {
    DayFirst,
    MonthFirst,
    Unknown,
}

pub(super) fn not_a_time(text: &str) -> String {
    format!("{:?} is not a time: write it as 2027-02-01T09:30:00Z", cut(text))
}

/// Unix seconds or milliseconds, or a spreadsheet's days. Their ranges do not overlap in this century.
pub(super) fn of_number(text: &str) -> Option<Timestamp> {
    let millis = match text.replace(',', ".").parse::<f64>().ok()? {
        days @ 36_526.0..73_051.0 => ((days - DAYS_BEFORE_1970) * 86_400.0).round() * 1_000.0,
        seconds @ 9e8..5e9 => seconds * 1_000.0,
        millis @ 9e11..5e12 => millis,
        _ => return None,
    };
    Some(Timestamp(millis.round() as i64))
}

fn in_utc(time: DateTime) -> Option<Timestamp> {
    TimeZone::UTC.to_timestamp(time).ok().filter(|_| time.year() >= 1970).map(Timestamp::from)
}

fn by_formats(text: &str, dates: &[&str]) -> Option<Timestamp> {
    let formats = dates.iter().flat_map(|date| CLOCKS.iter().map(move |clock| format!("{date}{clock}")));
    formats.into_iter().find_map(|format| in_utc(DateTime::strptime(format, text).ok()?))
}

fn unambiguous(text: &str) -> Option<Timestamp> {
    let text = text.strip_suffix("UTC").map_or(text, str::trim_end);
    if text.contains('[') {
        return text.parse::<jiff::Zoned>().ok().map(|time| time.timestamp().into());
    }
    let exact = text.replace(" +", "+").replace(" -", "-").parse::<jiff::Timestamp>().ok().map(Timestamp::from);
    (exact.or_else(|| of_number(text)).or_else(|| in_utc(text.parse().ok()?)))
        .or_else(|| by_formats(text, &PLAIN_DATES))
        .or_else(|| by_formats(text, &["%Y-%m-%d"]))
}

impl DateOrder {
    /// The first date that can be read in one order only settles it.
    pub(super) fn of(times: impl Iterator<Item = String>) -> Self {
        let starts_with_day_or_month = |text: &String| text.find(['/', '-']).is_some_and(|at| at <= 2);
        let order = |text: String| match (by_formats(&text, &DAY_FIRST), by_formats(&text, &MONTH_FIRST)) {
            (Some(_), None) => Some(Self::DayFirst),
            (None, Some(_)) => Some(Self::MonthFirst),
            _ => None,
        };
        times.filter(starts_with_day_or_month).find_map(order).unwrap_or(Self::Unknown)
    }

    pub(super) fn read(self, text: &str) -> Result<Timestamp, String> {
        let found = unambiguous(text).or_else(|| match self {
            Self::DayFirst => by_formats(text, &DAY_FIRST),
            Self::MonthFirst => by_formats(text, &MONTH_FIRST),
            Self::Unknown => by_formats(text, &DAY_FIRST).filter(|at| Some(*at) == by_formats(text, &MONTH_FIRST)),
        });
        found.ok_or_else(|| match self {
            Self::Unknown if by_formats(text, &DAY_FIRST).is_some() => format!(
                "{text:?} is ambiguous, as no date in the file shows whether the day or the month comes first: write \
                 the dates as 2027-02-01"
            ),
            _ => not_a_time(text),
        })
    }
}
