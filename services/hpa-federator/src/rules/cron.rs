//! Evaluates a set of cron rules over time. It searches backward for the last firing, so it needs no stored state.

use std::iter::Peekable;

use jiff::tz::{TimeZone, TimeZoneDatabase};
use loadline_state::replicas::CronRule;
use loadline_types::Timestamp;

use super::schedule::{Firing, Schedule};

/// How many days ahead firings are computed.
pub(super) const HORIZON_DAYS: usize = 8;

/// One expression: its last firing, and those to come.
struct FiringCursor {
    last: Option<Firing>,
    coming: Peekable<Box<dyn Iterator<Item = Firing>>>,
}

struct Rule {
    start: FiringCursor,
    end: Option<FiringCursor>,
    replicas: u32,
}

/// The value at `now`, and then at each later firing.
pub(super) fn values(
    rules: &[CronRule],
    now: Timestamp,
) -> Result<impl Iterator<Item = (Timestamp, Option<u32>)> + use<>, String> {
    let instant = jiff::Timestamp::from_second(now.0.div_euclid(1_000)).map_err(|error| error.to_string())?;
    let read = |rule| Rule::at(rule, instant).map_err(|why| format!("rule {:?}: {why}", rule.name));
    let mut rules = rules.iter().map(read).collect::<Result<Vec<_>, _>>()?;
    let first = (now, value(&rules));
    let later = std::iter::from_fn(move || {
        let at = cursors(&mut rules).filter_map(|cursor| Some(cursor.coming.peek()?.at)).min()?;
        for cursor in cursors(&mut rules) {
            while let Some(firing) = cursor.coming.next_if(|firing| firing.at <= at) {
                cursor.last = Some(firing);
            }
        }
        Some((Timestamp(at * 1_000), value(&rules)))
    });
    Ok(std::iter::once(first).chain(later))
}

fn cursors(rules: &mut [Rule]) -> impl Iterator<Item = &mut FiringCursor> {
    rules.iter_mut().flat_map(|rule| std::iter::once(&mut rule.start).chain(&mut rule.end))
}

fn value(rules: &[Rule]) -> Option<u32> {
    let started = || rules.iter().filter(|rule| rule.start.last.is_some());
    let step = started().filter(|rule| rule.end.is_none()).max_by_key(|rule| (rule.start.last, rule.replicas));
    let windows = started().filter(|rule| rule.end.as_ref().is_some_and(|end| rule.start.last >= end.last));
    windows.chain(step).map(|rule| rule.replicas).max()
}

impl Rule {
    fn at(rule: &CronRule, now: jiff::Timestamp) -> Result<Self, String> {
        let zone = match rule.time_zone.as_deref().unwrap_or_default() {
            "" => TimeZone::UTC,
            // The rules built into the binary, not the host's, so that a replay elsewhere agrees.
            name => (TimeZoneDatabase::bundled().get(name).ok().filter(|zone| !zone.is_unknown()))
                .ok_or_else(|| format!("timeZone {name:?} is not a time zone such as \"Europe/Berlin\""))?,
        };
        let parse = |field: &str, text: &str| Schedule::parse(text).map_err(|why| format!("{field} {text:?}: {why}"));
        let start = parse("start", &rule.start)?;
        let end = rule.end.as_deref().map(|text| parse("end", text)).transpose()?;
        if end.as_ref() == Some(&start) {
            return Err("start and end mean the same".to_owned());
        }
        let cursor = |schedule: Schedule| {
            let last = schedule.latest(now, &zone);
            let coming: Box<dyn Iterator<Item = Firing>> =
                Box::new(schedule.following(now, zone.clone(), HORIZON_DAYS));
            FiringCursor { last, coming: coming.peekable() }
        };
        Ok(Self { start: cursor(start), end: end.map(cursor), replicas: rule.replicas })
    }
}
