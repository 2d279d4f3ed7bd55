//! Whether the nodes that were bought for pods are used, and the back-offs that start when they are not.

use std::collections::BTreeMap;

use loadline_types::{Period, ShapeId, Timestamp};
use serde::{Deserialize, Serialize};

use super::BoughtFor;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
pub struct Trials {
    /// By node.
    pub open: BTreeMap<String, Trial>,
    /// The circuit breaker, by pool and then by the namespace that the unused nodes were for. So no namespace can stop
    /// a pool for the others.
    pub(super) unused: BTreeMap<String, BTreeMap<String, Streak>>,
    /// By the shape of the pods that were preempted from the nodes bought for them.
    pub(super) preempted: BTreeMap<ShapeId, Streak>,
}

/// A new node, for [`crate::Periods::trial`] after it became usable.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
pub struct Trial {
    pub pool: String,
    #[serde(rename = "cloud_pool")]
    pub node_pool: String,
    pub since: Timestamp,
    pub(super) bought_for: BoughtFor,
    /// Or a pod that it was bought for has found room elsewhere, as in a rollout.
    pub(super) had_pod: bool,
}

/// Rounds of buying in vain, one after another.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
pub(super) struct Streak {
    rounds: u32,
    /// When the nodes of the last round were proposed, and when it was found to be in vain.
    pub(super) bought: Timestamp,
    pub(super) failed: Timestamp,
}

impl Streak {
    /// A node that was bought before the last failure was known belongs to that round.
    pub(super) fn extend(&mut self, bought: Timestamp, now: Timestamp) {
        if bought >= self.failed {
            *self = Self { rounds: self.rounds.saturating_add(1), bought, failed: now };
        }
    }

    /// How many rounds it has, and until when nothing more is bought.
    pub(super) fn backoff(&self, free: u32, first: Period) -> Option<(u32, Timestamp)> {
        (self.rounds > free).then(|| (self.rounds, self.failed + first.escalated(self.rounds - free)))
    }
}
