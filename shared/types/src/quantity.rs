//! Kubernetes quantities, read as the API server reads them.

use std::{error::Error, fmt, ops, str::FromStr};

/// A quantity in thousandths, to which the API server rounds every request up. It saturates at `i64::MAX` units.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Quantity(i128);

#[derive(Debug, PartialEq, Eq)]
pub struct BadQuantity(String);

const MAX_MILLIS: i128 = i64::MAX as i128 * 1_000;

impl Quantity {
    pub const ZERO: Self = Self(0);

    /// Thousandths, as the scheduler counts CPU.
    pub fn millis(self) -> i64 {
        saturated(self.0)
    }

    /// Whole units, rounded away from zero, as the scheduler counts all but CPU.
    pub fn units(self) -> i64 {
        saturated((self.0 + 999 * self.0.signum()) / 1_000)
    }
}

fn saturated(amount: i128) -> i64 {
    amount.clamp(-i128::from(i64::MAX), i64::MAX.into()) as i64
}

impl ops::Add for Quantity {
    type Output = Self;
    fn add(self, other: Self) -> Self {
        Self((self.0 + other.0).clamp(-MAX_MILLIS, MAX_MILLIS))
    }
}

impl FromStr for Quantity {
    type Err = BadQuantity;

    fn from_str(text: &str) -> Result<Self, BadQuantity> {
        parse(text.trim()).map(Self).ok_or_else(|| BadQuantity(text.chars().take(40).collect()))
    }
}

fn parse(text: &str) -> Option<i128> {
    let sign = if text.bytes().next()? == b'-' { -1 } else { 1 };
    let (whole, rest) = split_digits(text.strip_prefix(['+', '-']).unwrap_or(text));
    let (fraction, suffix) = rest.strip_prefix('.').map_or(("", rest), split_digits);
    let (twos, tens) = powers(suffix)?;
    // The API server reads a missing number as zero, but only on its fast path, which these scales do not take.
    if whole.is_empty() && fraction.is_empty() && (twos >= 50 || tens < -9) {
        return None;
    }
    let digits = whole.bytes().chain(fraction.bytes()).map(|digit| digit - b'0');
    Some(sign * scaled(digits, twos, i64::from(tens) + 3 - i64::try_from(fraction.len()).ok()?))
}

fn split_digits(text: &str) -> (&str, &str) {
    text.split_at(text.bytes().take_while(u8::is_ascii_digit).count())
}

/// The powers of two and of ten that a suffix stands for.
fn powers(suffix: &str) -> Option<(u32, i32)> {
    let binary = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"].into_iter().zip(1..).map(|(name, step)| (name, (10 * step, 0)));
    let decimal = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"].into_iter().zip(-3..);
    let mut named = binary.chain(decimal.map(|(name, step)| (name, (0, 3 * step))));
    match named.find(|(name, _)| *name == suffix) {
        Some((_, powers)) => Some(powers),
        // The API server, too, keeps only the low 32 bits of an exponent.
        None => Some((0, suffix.strip_prefix(['e', 'E'])?.parse::<i64>().ok()? as i32)),
    }
}

/// `digits` × 2^`twos` × 10^`tens`, rounded up. Long multiplication keeps it exact for any number of digits.
fn scaled(digits: impl DoubleEndedIterator<Item = u8>, twos: u32, tens: i64) -> i128 {
    let (mut total, mut inexact, mut carry, mut place) = (0_i128, false, 0_i128, tens);
    let mut digits = digits.rev().peekable();
    while digits.peek().is_some() || carry > 0 {
        carry += i128::from(digits.next().unwrap_or(0)) << twos;
        match (carry % 10, place) {
            (0, _) => {}
            (_, ..0) => inexact = true,
            (digit, 0..=22) => total += digit * 10_i128.pow(place as u32),
            _ => return MAX_MILLIS,
        }
        carry /= 10;
        place += 1;
    }
    (total + i128::from(inexact)).min(MAX_MILLIS)
}

impl fmt::Display for BadQuantity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} is not a quantity: write a number with an optional unit, such as 500m, 1.5 or 2Gi", self.0)
    }
}

impl Error for BadQuantity {}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str) -> (i64, i64) {
        let quantity: Quantity = text.parse().unwrap();
        (quantity.millis(), quantity.units())
    }

    #[test]
    fn every_spelling_is_exact() {
        assert_eq!(read("100m"), (100, 1));
        assert_eq!(read("1.5Gi").1, 1_610_612_736);
        assert_eq!(read("1e3"), (1_000_000, 1_000));
        assert_eq!(read("1E").1, 1_000_000_000_000_000_000);
        assert_eq!(read("+.5k"), (500_000, 500));
        assert_eq!(read("-1500m"), (-1_500, -2));
        assert_eq!(read("9007199254740993").1, 9_007_199_254_740_993);
    }

    #[test]
    fn what_is_finer_than_a_thousandth_rounds_up() {
        assert_eq!(read("1n"), (1, 1));
        assert_eq!(read("1001u"), (2, 1));
        assert_eq!(read("1e-2000000000"), (1, 1));
        assert_eq!(read(&format!("1.{}1", "0".repeat(500))), (1_001, 2));
    }

    #[test]
    fn huge_amounts_saturate() {
        for text in ["1e30", "8Ei", "1e2000000000", &"9".repeat(500)] {
            assert_eq!(read(text), (i64::MAX, i64::MAX), "{text}");
        }
        assert_eq!(read("0e99"), (0, 0));
        assert_eq!((Quantity(MAX_MILLIS) + Quantity(MAX_MILLIS)).units(), i64::MAX);
    }

    #[test]
    fn anything_else_is_refused() {
        for text in ["", " ", "1K", "1gi", "1GB", "1 Gi", "1,5", "1e", "1e1.5", "1.2.3", "--1", "1Mi5", "0x10", "１"] {
            assert!(text.parse::<Quantity>().is_err(), "{text}");
        }
    }
}
