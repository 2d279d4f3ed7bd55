//! Instants and periods in whole milliseconds. Nothing here reads a clock.

use std::{fmt, ops, str::FromStr, time::Duration};

use serde::{Deserialize, Serialize};

/// Milliseconds since the Unix epoch.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[cfg_attr(feature = "schema", schemars(extend("unit" = "Milliseconds since the Unix epoch.")))]
#[serde(transparent)]
pub struct Timestamp(pub i64);

/// A length of time, in milliseconds. Written as in Go, with days added: `250ms`, `1h30m`, `90d`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[cfg_attr(feature = "schema", schemars(extend("unit" = "Milliseconds.")))]
#[serde(transparent)]
pub struct Period(i64);

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0:?} is not a length of time: write a number and a unit (ms, s, m, h, d), such as \"90s\" or \"1h30m\"")]
pub struct BadPeriod(String);

const UNITS: [(&str, i64); 5] = [("d", 86_400_000), ("h", 3_600_000), ("m", 60_000), ("s", 1_000), ("ms", 1)];

impl Period {
    pub const ZERO: Self = Self(0);

    pub const fn millis(count: i64) -> Self {
        Self(count)
    }

    pub const fn secs(count: i64) -> Self {
        Self(count.saturating_mul(1_000))
    }

    pub const fn mins(count: i64) -> Self {
        Self(count.saturating_mul(60_000))
    }

    pub const fn as_millis(self) -> i64 {
        self.0
    }

    pub fn times(self, count: i64) -> Self {
        Self(self.0.saturating_mul(count))
    }

    /// This period doubled for each failure after the first, up to six times itself.
    pub fn escalated(self, failures: u32) -> Self {
        self.times((1 << failures.saturating_sub(1).min(3)).min(6))
    }
}

impl From<Period> for Duration {
    fn from(period: Period) -> Self {
        Self::from_millis(period.0.max(0).unsigned_abs())
    }
}

impl From<Duration> for Period {
    fn from(duration: Duration) -> Self {
        Self(duration.as_millis().try_into().unwrap_or(i64::MAX))
    }
}

impl From<jiff::Timestamp> for Timestamp {
    fn from(instant: jiff::Timestamp) -> Self {
        Self(instant.as_millisecond())
    }
}

impl FromStr for Period {
    type Err = BadPeriod;

    fn from_str(text: &str) -> Result<Self, BadPeriod> {
        parse_millis(text).map(Self).ok_or_else(|| BadPeriod(text.to_owned()))
    }
}

fn parse_millis(mut text: &str) -> Option<i64> {
    if text == "0" {
        return Some(0);
    }
    let mut total: Option<i64> = None;
    while !text.is_empty() {
        let (number, rest) = text.split_at(text.find(|c: char| !c.is_ascii_digit() && c != '.')?);
        let (unit, rest) = rest.split_at(rest.find(|c: char| !c.is_ascii_alphabetic()).unwrap_or(rest.len()));
        let (_, scale) = UNITS.iter().find(|(name, _)| *name == unit)?;
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        let scaled = format!("{whole}{fraction}").parse::<i64>().ok()?.checked_mul(*scale)?;
        let part = scaled / 10_i64.checked_pow(fraction.len().try_into().ok()?)?;
        total = Some(total.unwrap_or(0).checked_add(part)?);
        text = rest;
    }
    total
}

impl fmt::Display for Period {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.0 <= 0 {
            return f.write_str("0s");
        }
        let mut left = self.0;
        for (unit, scale) in UNITS {
            if left >= scale {
                write!(f, "{}{unit}", left / scale)?;
                left %= scale;
            }
        }
        Ok(())
    }
}

/// RFC 3339, in UTC, to the second.
impl fmt::Display for Timestamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match jiff::Timestamp::from_second(self.0.div_euclid(1_000)) {
            Ok(instant) => instant.fmt(f),
            Err(_) => f.write_str("the end of time"),
        }
    }
}

impl ops::Add<Period> for Timestamp {
    type Output = Self;
    fn add(self, period: Period) -> Self {
        Self(self.0.saturating_add(period.0))
    }
}

impl ops::Add for Period {
    type Output = Self;
    fn add(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }
}

impl ops::Sub for Timestamp {
    type Output = Period;
    fn sub(self, earlier: Self) -> Period {
        Period(self.0.saturating_sub(earlier.0))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn periods_read_and_print() {
        for (text, millis, shown) in
            [("0", 0, "0s"), ("250ms", 250, "250ms"), ("1.5h", 5_400_000, "1h30m"), ("1d2m", 86_520_000, "1d2m")]
        {
            let period: Period = text.parse().unwrap();
            assert_eq!((period.as_millis(), period.to_string().as_str()), (millis, shown));
        }
    }

    #[test]
    fn anything_else_is_refused() {
        for text in ["", "5", "m", "-1s", "1 s", "1w", "1.2.3s", "99999999999999999999d", "1s2", "1é"] {
            assert!(text.parse::<Period>().is_err(), "{text}");
        }
    }

    #[test]
    fn a_backoff_doubles_up_to_a_ceiling() {
        let waits = [1, 2, 3, 4, 99].map(|failures| Period::mins(5).escalated(failures).to_string());
        assert_eq!(waits, ["5m", "10m", "20m", "30m", "30m"]);
    }
}
