//! The part of a tenant's rate that it has caused itself.
//!
//! The rest comes from a repair, a cloud upgrade or a neighbour that has left. The tenant pays for it, and it does not
//! make the tenant `Overdrawn`.

use loadline_types::{Money, Timestamp};
use serde::{Deserialize, Serialize};

use super::{changes::Activity, workload_peaks::PEAK_RETENTION};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub(super) struct OwnRate {
    /// The upper bound of the tenant's own rate. It may be above the whole rate while lost pods are being replaced.
    #[serde(rename = "most")]
    pub(super) max: Money,
    /// The whole rate, as last seen.
    whole: Money,
    /// After the tenant has lost pods, `max` does not fall until then, so that their replacements raise nothing.
    kept_until: Timestamp,
}

impl OwnRate {
    pub(super) fn all_of(rate: Money) -> Self {
        Self { max: rate, whole: rate, kept_until: Timestamp::default() }
    }

    pub(super) fn updated(mut self, rate: Money, activity: &Activity, now: Timestamp) -> Self {
        let before = std::mem::replace(&mut self.whole, rate);
        if now >= self.kept_until {
            self.max = self.max.min(before);
        }
        if activity.lost_pods && self.max <= before {
            self.kept_until = now + PEAK_RETENTION;
        }
        if activity.grew {
            self.max = self.max.max(self.max.min(before) + rate - before);
        }
        self
    }
}
