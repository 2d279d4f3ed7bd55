//! The value of a set of cron rules over time. It looks backward, so nothing need be remembered.

use std::iter::Peekable;

use jiff::tz::{TimeZone, TimeZoneDatabase};
use loadline_state::replicas::CronRule;
use loadline_types::Timestamp;

use super::{
    course::SIGHT_DAYS,
    schedule::{Firing, Schedule},
};

/// One expression: its last firing, and those to come.
struct Hand {
    last: Option<Firing>,
    coming: Peekable<Box<dyn Iterator<Item = Firing>>>,
}

struct Rule {
    start: Hand,
    end: Option<Hand>,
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
        let at = hands(&mut rules).filter_map(|hand| Some(hand.coming.peek()?.at)).min()?;
        for hand in hands(&mut rules) {
            while let Some(firing) = hand.coming.next_if(|firing| firing.at <= at) {
                hand.last = Some(firing);
            }
        }
        Some((Timestamp(at * 1_000), value(&rules)))
    });
    Ok(std::iter::once(first).chain(later))
}

fn hands(rules: &mut [Rule]) -> impl Iterator<Item = &mut Hand> {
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
        let hand = |schedule: Schedule| {
            let last = schedule.latest(now, &zone);
            let coming: Box<dyn Iterator<Item = Firing>> = Box::new(schedule.following(now, zone.clone(), SIGHT_DAYS));
            Hand { last, coming: coming.peekable() }
        };
        Ok(Self { start: hand(start), end: end.map(hand), replicas: rule.replicas })
    }
}
