//! The part of a tenant's rate that it has brought about itself.
//!
//! The rest comes from a repair, a cloud upgrade or a neighbour that has left. The tenant pays for it, and it does not
//! make the tenant `Overdrawn`.

use loadline_types::{Money, Timestamp};
use serde::{Deserialize, Serialize};

use super::{activity::Activity, workload_peaks::MEMORY};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub(super) struct OwnRate {
    /// It may be above the whole rate, while lost pods are being replaced.
    pub(super) most: Money,
    /// The whole rate, as last seen.
    whole: Money,
    /// Until when `most` waits for those pods.
    kept_until: Timestamp,
}

impl OwnRate {
    pub(super) fn all_of(rate: Money) -> Self {
        Self { most: rate, whole: rate, kept_until: Timestamp::default() }
    }

    pub(super) fn follow(mut self, rate: Money, activity: &Activity, now: Timestamp) -> Self {
        let before = std::mem::replace(&mut self.whole, rate);
        if now >= self.kept_until {
            self.most = self.most.min(before);
        }
        if activity.lost_pods && self.most <= before {
            self.kept_until = now + MEMORY;
        }
        if activity.grew {
            self.most = self.most.max(self.most.min(before) + rate - before);
        }
        self
    }
}
