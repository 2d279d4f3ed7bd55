//! One cron expression, and the instants at which it fires in a time zone.
//!
//! croner, which scale-down windows use, cannot keep the rules in `docs/reference/workloads.md`. Measured with 4.0.3:
//!
//! - In Europe/Berlin, `30 2,14 * * *` loses its 02:30 on 2026-03-29 and has it twice on 2026-10-25. Here it fires
//!   once on both days. `15,45 2 * * *`, `30 1-3 * * *` and `0 */2 * * *` differ on both days too.
//! - It accepts `0 0 30 feb *`, which never fires, and tells `31 * * * *` from `31 0-23 * * *`, which mean the same.
//! - It has `mon/2` fire on Sunday too, and `sun-sun` every day. Its "Number out of bounds." names no field.
//!
//! A wrapper would have to replace both its parser and its search, which is all that this file holds.

use std::cmp::Reverse;

use jiff::{
    civil::Date,
    tz::{AmbiguousOffset, Offset, TimeZone},
};

const MONTHS: [&str; 12] = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"];
const WEEKDAYS: [&str; 7] = ["sun", "mon", "tue", "wed", "thu", "fri", "sat"];
const MONTH_DAYS: [u32; 12] = [31, 29, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31];
/// Two 29ths of February can be eight years apart.
const LOOK_BACK_DAYS: usize = 9 * 366;
const ALL_HOURS: u64 = (1 << 24) - 1;

/// Two expressions that mean the same are equal.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Schedule {
    minutes: u64,
    hours: u64,
    /// For each month and weekday, the days of the month that match.
    days: [[u64; 7]; 12],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Firing {
    /// Unix seconds.
    pub(super) at: i64,
    /// The seconds by which a skipped local time was put off. It orders the firings that share the end of a gap.
    delay: Reverse<i64>,
}

impl Schedule {
    pub(super) fn parse(text: &str) -> Result<Self, String> {
        let text = text.trim().to_ascii_lowercase();
        let fields: Vec<&str> = match text.as_str() {
            "@hourly" => "0 * * * *",
            "@daily" => "0 0 * * *",
            "@weekly" => "0 0 * * 0",
            "@monthly" => "0 0 1 * *",
            "@yearly" => "0 0 1 1 *",
            other => other,
        }
        .split_whitespace()
        .collect();
        let [minute, hour, day, month, weekday] = fields[..] else {
            return Err(format!("it has {} fields, not five", fields.len()));
        };
        let (dates, months) = (field("day", day, 1, 31, &[])?, field("month", month, 1, 12, &MONTHS)?);
        let weekdays = field("weekday", weekday, 0, 7, &WEEKDAYS)?;
        let weekdays = weekdays | weekdays >> 7;
        let either = ![day, weekday].iter().any(|field| matches!(*field, "*" | "?"));
        let days = std::array::from_fn(|month| {
            let whole = if has(months, month + 1) { (2 << MONTH_DAYS[month]) - 2 } else { 0 };
            std::array::from_fn(|weekday| match (either, has(weekdays, weekday)) {
                (true, true) => whole,
                (false, false) => 0,
                _ => whole & dates,
            })
        });
        let (minutes, hours) = (field("minute", minute, 0, 59, &[])?, field("hour", hour, 0, 23, &[])?);
        if days == [[0; 7]; 12] { Err("it never fires".to_owned()) } else { Ok(Self { minutes, hours, days }) }
    }

    /// The firings on one date, in order.
    fn on(&self, date: Date, zone: &TimeZone) -> Vec<Firing> {
        let days = self.days[date.month() as usize - 1][date.weekday().to_sunday_zero_offset() as usize];
        if !has(days, date.day() as usize) {
            return Vec::new();
        }
        let mut firings = Vec::new();
        for (hour, minute) in members(self.hours).flat_map(|hour| members(self.minutes).map(move |m| (hour, m))) {
            let local = date.at(hour, minute, 0, 0);
            let instant = |offset: Offset| offset.to_timestamp(local).ok();
            let on_time = |offset| instant(offset).map(|at| Firing { at: at.as_second(), delay: Reverse(0) });
            match zone.to_ambiguous_timestamp(local).offset() {
                AmbiguousOffset::Unambiguous { offset } => firings.extend(on_time(offset)),
                AmbiguousOffset::Fold { before, after } => {
                    firings.extend(on_time(before));
                    firings.extend(on_time(after).filter(|_| self.hours == ALL_HOURS));
                }
                AmbiguousOffset::Gap { after, .. } => firings.extend(instant(after).and_then(|early| {
                    let at = zone.following(early).next()?.timestamp().as_second();
                    Some(Firing { at, delay: Reverse(at - early.as_second()) })
                })),
            }
        }
        firings.sort();
        firings
    }

    /// The last firing at or before `now`.
    pub(super) fn latest(&self, now: jiff::Timestamp, zone: &TimeZone) -> Option<Firing> {
        // Where clocks go back across midnight, tomorrow may have begun once already.
        let dates = std::iter::successors(zone.to_datetime(now).date().tomorrow().ok(), |date| date.yesterday().ok());
        dates.take(LOOK_BACK_DAYS).find_map(|date| self.on(date, zone).into_iter().rfind(|f| f.at <= now.as_second()))
    }

    /// The firings after `now`, in order, for at least so many days.
    pub(super) fn following(self, now: jiff::Timestamp, zone: TimeZone, days: usize) -> impl Iterator<Item = Firing> {
        let dates = std::iter::successors(zone.to_datetime(now).date().yesterday().ok(), |date| date.tomorrow().ok());
        dates.take(days + 3).flat_map(move |date| self.on(date, &zone)).filter(move |f| f.at > now.as_second())
    }
}

fn has(set: u64, member: usize) -> bool {
    set >> member & 1 == 1
}

fn members(set: u64) -> impl Iterator<Item = i8> {
    (0..60).filter(move |member| has(set, *member as usize))
}

fn field(name: &str, text: &str, min: usize, max: usize, names: &[&str]) -> Result<u64, String> {
    let digits = |text: &str| text.parse::<usize>().ok().filter(|_| !text.starts_with('+'));
    let value = |text: &str| {
        let named = names.iter().position(|name| *name == text).map(|index| index + min);
        named.or_else(|| digits(text)).filter(|value| (min..=max).contains(value))
    };
    let part = |text: &str| {
        let (range, step) = text.split_once('/').map_or((text, None), |(range, step)| (range, Some(step)));
        // 7 is only another name for Sunday, so the week ends on Saturday.
        let end = if name == "weekday" { 6 } else { max };
        let (first, last) = match range.split_once('-') {
            _ if matches!(range, "*" | "?") => (min, end),
            Some((first, "sun")) if name == "weekday" && value(first)? > 0 => (value(first)?, 7),
            Some((first, last)) => (value(first)?, value(last)?),
            None if step.is_some() => (value(range)?, end.max(value(range)?)),
            None => (value(range)?, value(range)?),
        };
        let step = step.map_or(Some(1), digits).filter(|step| *step > 0 && first <= last)?;
        Some((first..=last).step_by(step).fold(0, |set, member| set | 1_u64 << member))
    };
    text.split(',').try_fold(0, |set, text| {
        part(text).map(|members| set | members).ok_or_else(|| format!("{text:?} is no {name} from {min} to {max}"))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spellings_of_one_schedule_are_equal() {
        for (text, equivalent) in [
            ("@weekly", "0 0 ? * 7"),
            ("10/20 * * JAN-Mar mon-fri", "10,30,50 0-23 * 1,2,3 1-5"),
            ("0 0 * * fri-sun", "0 0 * * 0,5,6"),
            ("0 0 1-31 * mon", "@daily"),
        ] {
            assert_eq!(Schedule::parse(text).unwrap(), Schedule::parse(equivalent).unwrap(), "{text}");
        }
    }

    #[test]
    fn a_bad_expression_says_what_is_wrong() {
        for (text, cause) in [
            ("0 0 0 * * *", "6 fields"),
            ("60 * * * *", "\"60\" is no minute"),
            ("*/0 * * * *", "minute"),
            ("0 9-5 * * *", "hour"),
            ("0 0 1, * *", "day"),
            ("0 0 * * é", "weekday"),
            ("0 0 30 feb *", "never fires"),
        ] {
            assert!(Schedule::parse(text).unwrap_err().contains(cause), "{text}");
        }
    }

    #[test]
    fn the_last_leap_day_is_found_across_a_century_without_one() {
        let now = "2104-02-28T00:00:00Z".parse().unwrap();
        let firing = Schedule::parse("0 0 29 2 *").unwrap().latest(now, &TimeZone::UTC).unwrap();
        assert_eq!(jiff::Timestamp::from_second(firing.at).unwrap().to_string(), "2096-02-29T00:00:00Z");
    }
}
