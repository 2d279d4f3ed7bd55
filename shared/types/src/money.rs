//! Money, as whole millionths, so that every replay gives the same sums.

use std::{fmt, iter::Sum, ops, str::FromStr};

use serde::{Deserialize, Serialize};

const PLACES: usize = 6;
const UNIT: i64 = 1_000_000;

/// Millionths of the cloud's currency. Arithmetic saturates, so an absurd price is over any limit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[cfg_attr(feature = "schema", schemars(extend("unit" = "Millionths of the cloud's currency.")))]
#[serde(transparent)]
pub struct Money(i64);

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0:?} is not an amount of money: write a decimal such as \"0.07143\", with at most 12 digits and 6 places")]
pub struct BadMoney(String);

impl Money {
    pub const ZERO: Self = Self(0);

    pub const fn from_millionths(millionths: i64) -> Self {
        Self(millionths)
    }

    pub const fn millionths(self) -> i64 {
        self.0
    }

    pub fn times(self, count: impl Into<i64>) -> Self {
        Self(self.0.saturating_mul(count.into()))
    }

    /// Rounded to cents, for monthly figures.
    pub fn to_cents_string(self) -> String {
        let cents = (self.0.unsigned_abs() + 5_000) / 10_000;
        let sign = if self.0 < 0 && cents > 0 { "-" } else { "" };
        format!("{sign}{}.{:02}", cents / 100, cents % 100)
    }
}

impl FromStr for Money {
    type Err = BadMoney;

    fn from_str(text: &str) -> Result<Self, BadMoney> {
        let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
        let fraction = fraction.trim_end_matches('0');
        let digits = |part: &str| part.bytes().all(|byte| byte.is_ascii_digit());
        let valid = (1..=12).contains(&whole.len()) && fraction.len() <= PLACES && digits(whole) && digits(fraction);
        let millionths = valid.then(|| format!("{whole}{fraction:0<PLACES$}").parse().ok()).flatten();
        millionths.map(Self).ok_or_else(|| BadMoney(text.to_owned()))
    }
}

/// Exact, with at least two places: `4.80`, `0.07143`.
impl fmt::Display for Money {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let sign = if self.0 < 0 { "-" } else { "" };
        let (whole, fraction) = ((self.0 / UNIT).unsigned_abs(), (self.0 % UNIT).unsigned_abs());
        let fraction = format!("{fraction:06}");
        f.pad(&format!("{sign}{whole}.{:0<2}", fraction.trim_end_matches('0')))
    }
}

impl ops::Add for Money {
    type Output = Self;
    fn add(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }
}

impl ops::Sub for Money {
    type Output = Self;
    fn sub(self, other: Self) -> Self {
        Self(self.0.saturating_sub(other.0))
    }
}

impl ops::AddAssign for Money {
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl Sum for Money {
    fn sum<I: Iterator<Item = Self>>(amounts: I) -> Self {
        amounts.fold(Self::ZERO, ops::Add::add)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn amounts_read_and_print_exactly() {
        for (text, millionths, shown) in [
            ("0.07143", 71_430, "0.07143"),
            ("25", 25_000_000, "25.00"),
            ("4.8000000", 4_800_000, "4.80"),
            ("0.000001", 1, "0.000001"),
        ] {
            let money: Money = text.parse().unwrap();
            assert_eq!((money.millionths(), money.to_string().as_str()), (millionths, shown));
        }
        assert_eq!(Money(-500_000).to_string(), "-0.50");
        assert_eq!(Money(48_000_960).to_cents_string(), "48.00");
    }

    #[test]
    fn anything_else_is_refused() {
        for text in ["", ".", "-1", "+1", "1e3", "1,5", "$3", "0.0000001", "1.2.3", "9999999999999", "1.-5"] {
            assert!(text.parse::<Money>().is_err(), "{text}");
        }
    }

    #[test]
    fn sums_saturate() {
        assert_eq!(Money(i64::MAX).times(2) + Money(1), Money(i64::MAX));
    }
}
