//! The arithmetic of scaling. Each rule is a function of its arguments alone.

pub mod choice;
mod cron;
pub mod divide;
pub mod federation;
pub(crate) mod forecast;
pub mod hpa;
pub(crate) mod pause;
pub mod pods;
#[cfg(test)]
mod properties;
mod schedule;
pub mod timeline;

/// A count from wider arithmetic, within what Kubernetes can hold.
pub(crate) fn clamp_count(number: impl Into<i128>) -> u32 {
    number.into().clamp(0, i32::MAX.into()) as u32
}
