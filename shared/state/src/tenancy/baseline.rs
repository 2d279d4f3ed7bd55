//! The most that a tenant has run lately, which bounds what its successors may add.
//!
//! A workload's own history is not enough: its pods can be orphaned, scaled down and up, or rescheduled on more
//! expensive nodes.

use loadline_types::Money;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
pub(super) struct Baseline {
    rate: Money,
    /// The weight of its pods' requests.
    pub(super) weight: i64,
    /// The price of the most expensive node that it has paid a part of.
    node_price: Money,
    /// The tenant has had a budget exception. From then on only what it runs within its budget and limits counts.
    pub(super) excused: bool,
}

impl Baseline {
    pub(super) fn raise(&mut self, rate: Money, weight: i64, node_price: Money) {
        self.rate = self.rate.max(rate);
        self.weight = self.weight.max(weight);
        self.node_price = self.node_price.max(node_price);
    }

    /// Runs at the start of a month, so that an old, larger budget is forgotten.
    pub(super) fn lower(&mut self, rate: Money, weight: i64) {
        self.rate = self.rate.min(rate);
        self.weight = self.weight.min(weight);
    }

    /// A rollout doubles a tenant's rate, and a tenant with a small share of a node needs a whole one if that node is
    /// lost.
    pub(super) fn max_rate(&self) -> Money {
        self.rate.times(2) + self.node_price
    }

    pub(super) fn max_weight(&self) -> i64 {
        self.weight.saturating_mul(2)
    }
}
