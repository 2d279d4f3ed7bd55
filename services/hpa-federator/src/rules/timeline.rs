//! A provider's recommendation now, and its known changes later.

use loadline_state::replicas::{CronRule, Forecast, Portrait};
use loadline_types::{Period, Timestamp};

use super::cron::{self, HORIZON_DAYS};

/// Changes beyond this are ignored.
pub const HORIZON: Period = Period::mins(HORIZON_DAYS as i64 * 24 * 60);

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Timeline {
    pub value: Option<u32>,
    /// Each change within the lead time, and the first one after it.
    pub changes: Vec<(Timestamp, Option<u32>)>,
}

impl Timeline {
    pub fn constant(value: Option<u32>) -> Self {
        Self { value, changes: Vec::new() }
    }

    pub fn of_cron(rules: &[CronRule], now: Timestamp, lead: Period) -> Result<Self, String> {
        Ok(Self::from_values(cron::values(rules, now)?, now, lead))
    }

    pub fn of_portrait(portrait: &Portrait, now: Timestamp, lead: Period) -> Result<Self, String> {
        let is_live = |at: Timestamp| portrait.expires.is_none_or(|expiry| at < expiry);
        let values: Box<dyn Iterator<Item = _>> = match portrait.forecast.as_ref().filter(|_| is_live(now)) {
            None => return Ok(Self::default()),
            Some(Forecast::Invalid(why)) => return Err(why.clone()),
            Some(Forecast::Static(count)) => Box::new([(now, Some(*count))].into_iter()),
            Some(Forecast::Cron(rules)) => Box::new(cron::values(rules, now)?),
            Some(Forecast::Series(points)) if points.is_empty() => return Err("the time series is empty".to_owned()),
            Some(Forecast::Series(points)) => {
                let points: std::collections::BTreeMap<Timestamp, u32> = points.iter().copied().collect();
                Box::new(points.into_iter().map(|(at, count)| (at, Some(count))))
            }
        };
        let live = values.take_while(|(at, _)| is_live(*at)).map(|(at, value)| (at, value.filter(|count| *count > 0)));
        Ok(Self::from_values(live.chain(portrait.expires.map(|expiry| (expiry, None))), now, lead))
    }

    fn from_values(values: impl Iterator<Item = (Timestamp, Option<u32>)>, now: Timestamp, lead: Period) -> Self {
        let mut timeline = Self::default();
        for (at, value) in values.take_while(|(at, _)| *at <= now + HORIZON) {
            if at <= now {
                timeline.value = value;
            } else if value != timeline.changes.last().map_or(timeline.value, |(_, last)| *last) {
                timeline.changes.push((at, value));
                if at > now + lead {
                    break;
                }
            }
        }
        timeline
    }

    pub fn until(&self) -> Option<Timestamp> {
        self.changes.first().map(|(at, _)| *at)
    }

    pub fn at(&self, instant: Timestamp) -> Option<u32> {
        let passed = self.changes.partition_point(|(at, _)| *at <= instant);
        self.changes[..passed].last().map_or(self.value, |(_, value)| *value)
    }
}
