//! The most that a tenant has run lately, which bounds what its successors may add.
//!
//! A workload's own history is not enough: its pods can be orphaned, scaled down and up, or moved to dearer nodes.

use loadline_types::Money;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
pub(super) struct Baseline {
    rate: Money,
    /// Of its pods' requests.
    pub(super) weight: i64,
    /// Of the dearest node that it has paid a part of.
    node_price: Money,
    /// It has had an exception. From then on only what it runs within its budget and limits counts.
    pub(super) excused: bool,
}

impl Baseline {
    pub(super) fn raise(&mut self, rate: Money, weight: i64, node_price: Money) {
        self.rate = self.rate.max(rate);
        self.weight = self.weight.max(weight);
        self.node_price = self.node_price.max(node_price);
    }

    /// At the start of a month, so that an old, larger budget is forgotten.
    pub(super) fn lower(&mut self, rate: Money, weight: i64) {
        self.rate = self.rate.min(rate);
        self.weight = self.weight.min(weight);
    }

    /// A rollout doubles a tenant, and one that had a sliver of a shared node needs a whole one when that is lost.
    pub(super) fn most_rate(&self) -> Money {
        self.rate.times(2) + self.node_price
    }

    pub(super) fn most_weight(&self) -> i64 {
        self.weight.saturating_mul(2)
    }
}
