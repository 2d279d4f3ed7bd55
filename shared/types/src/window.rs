//! Recurring stretches of time, opened and closed by cron expressions.

use croner::{
    Cron,
    parser::{CronParser, Seconds, Year},
};
use jiff::{Zoned, tz::TimeZone};
use serde::{Deserialize, Serialize};

use crate::Timestamp;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Window {
    start: String,
    end: String,
    time_zone: String,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum BadWindow {
    #[error("{field}: {text:?} is not a cron expression of five fields: {cause}")]
    Cron { field: &'static str, text: String, cause: String },
    #[error("timeZone: {0:?} is not a time zone such as \"Europe/Berlin\"")]
    Zone(String),
}

impl Window {
    pub fn new(start: &str, end: &str, time_zone: &str) -> Result<Self, BadWindow> {
        let window = Self { start: start.to_owned(), end: end.to_owned(), time_zone: time_zone.to_owned() };
        window.parsed().map(|_| window)
    }

    fn parsed(&self) -> Result<(Cron, Cron, TimeZone), BadWindow> {
        let parser = CronParser::builder().seconds(Seconds::Disallowed).year(Year::Disallowed).build();
        let cron = |field: &'static str, text: &str| {
            let refuse = |cause: String| BadWindow::Cron { field, text: text.to_owned(), cause };
            parser.parse(text).map_err(|cause| refuse(cause.to_string()))
        };
        // The rules built into the binary, not the host's, so that a replay elsewhere agrees.
        let zones = jiff::tz::TimeZoneDatabase::bundled();
        let zone = zones.get(&self.time_zone).map_err(|_| BadWindow::Zone(self.time_zone.clone()))?;
        Ok((cron("start", &self.start)?, cron("end", &self.end)?, zone))
    }

    fn at(&self, now: Timestamp) -> Option<(Cron, Cron, Zoned)> {
        let (start, end, zone) = self.parsed().ok()?;
        Some((start, end, jiff::Timestamp::from_second(now.0.div_euclid(1_000)).ok()?.to_zoned(zone)))
    }

    /// Whether the window has opened since it last closed.
    pub fn is_open(&self, now: Timestamp) -> bool {
        self.at(now).is_some_and(|(start, end, now)| {
            start.find_previous_occurrence(&now, true).ok() > end.find_previous_occurrence(&now, true).ok()
        })
    }

    pub fn next_end(&self, now: Timestamp) -> Option<Timestamp> {
        let (_, end, now) = self.at(now)?;
        Some(end.find_next_occurrence(&now, false).ok()?.timestamp().into())
    }

    pub fn next_start(&self, now: Timestamp) -> Option<Timestamp> {
        let (start, _, now) = self.at(now)?;
        Some(start.find_next_occurrence(&now, false).ok()?.timestamp().into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(text: &str) -> Timestamp {
        text.parse::<jiff::Timestamp>().unwrap().into()
    }

    #[test]
    fn a_night_window_follows_its_time_zone_through_daylight_saving() {
        let night = Window::new("0 22 * * *", "0 6 * * *", "Europe/Berlin").unwrap();
        assert!(!night.is_open(at("2027-03-27T20:59:59Z")));
        assert!(night.is_open(at("2027-03-27T21:00:00Z")));
        assert!(night.is_open(at("2027-03-28T03:59:59Z")));
        assert!(!night.is_open(at("2027-03-28T04:00:00Z")));
        assert_eq!(night.next_start(at("2027-03-28T04:00:00Z")), Some(at("2027-03-28T20:00:00Z")));
    }

    #[test]
    fn a_bad_window_names_its_field() {
        assert!(Window::new("0 0 22 * * *", "0 6 * * *", "UTC").unwrap_err().to_string().starts_with("start: "));
        assert!(Window::new("0 22 * * *", "0 6 * * *", "Mars").unwrap_err().to_string().starts_with("timeZone: "));
    }
}
