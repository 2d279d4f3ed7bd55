//! Whether the nodes that were provisioned for pods are used, and the backoffs that start when they are not.

use std::collections::BTreeMap;

use loadline_types::{Period, ShapeId, Timestamp};
use serde::{Deserialize, Serialize};

use super::BoughtFor;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
pub struct NodeUsageChecks {
    /// By node.
    pub open: BTreeMap<String, NodeUsageCheck>,
    /// The circuit breaker, by pool and then by the namespace that the unused nodes were for. So no namespace can stop
    /// a pool for the others.
    pub(super) unused: BTreeMap<String, BTreeMap<String, Streak>>,
    /// By the shape of the pods that were preempted from the nodes provisioned for them.
    pub(super) preempted: BTreeMap<ShapeId, Streak>,
}

/// A new node that is watched for [`crate::Periods::trial`] after it became usable, to see whether it is used.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
pub struct NodeUsageCheck {
    pub pool: String,
    #[serde(rename = "cloud_pool")]
    pub node_pool: String,
    pub since: Timestamp,
    pub(super) bought_for: BoughtFor,
    /// The node has run a pod, or a pod that it was provisioned for was bound elsewhere, as in a rollout.
    pub(super) had_pod: bool,
}

/// Consecutive rounds of scale-up that were wasted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
pub(super) struct Streak {
    rounds: u32,
    /// When the last round's nodes were proposed, and when that round was found to be wasted.
    pub(super) bought: Timestamp,
    pub(super) failed: Timestamp,
}

impl Streak {
    /// A node that was proposed before the last failure was known belongs to that same round.
    pub(super) fn extend(&mut self, bought: Timestamp, now: Timestamp) {
        if bought >= self.failed {
            *self = Self { rounds: self.rounds.saturating_add(1), bought, failed: now };
        }
    }

    /// The number of rounds, and until when scale-up is backed off. `None` for the first `free` rounds.
    pub(super) fn backoff(&self, free: u32, first: Period) -> Option<(u32, Timestamp)> {
        (self.rounds > free).then(|| (self.rounds, self.failed + first.escalated(self.rounds - free)))
    }
}
