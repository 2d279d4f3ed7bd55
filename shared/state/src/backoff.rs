//! An exponential backoff, stored in the state.

use loadline_types::{Period, Timestamp};
use serde::{Deserialize, Serialize};

/// A wait that grows with each failure.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Backoff {
    pub until: Timestamp,
    #[serde(rename = "strikes")]
    pub failures: u32,
    pub why: String,
}

/// After this long with no failure, a backoff starts from `first` again.
pub(crate) fn reset_period(first: Period) -> Period {
    first.times(36)
}

impl Backoff {
    /// A failure during a backoff does not extend it. After [`reset_period`] with no failure, the count starts again.
    pub(crate) fn after_failure(earlier: Option<&Self>, first: Period, why: &str, now: Timestamp) -> Self {
        let failures = match earlier {
            Some(earlier) if now < earlier.until => return Self { why: why.to_owned(), ..earlier.clone() },
            Some(earlier) if now < earlier.until + reset_period(first) => earlier.failures.saturating_add(1),
            _ => 1,
        };
        Self { until: now + first.escalated(failures), failures, why: why.to_owned() }
    }
}
