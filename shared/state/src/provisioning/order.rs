//! An order: the one call that sets a node pool's count for some purchases.

use loadline_types::{Labels, Taint, Timestamp};
use serde::{Deserialize, Serialize};

use super::Failure;
use crate::OpId;

/// The intent to set one node pool's count. A node pool has one open order at a time.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
pub struct Order {
    #[serde(rename = "cloud_pool")]
    pub node_pool: String,
    /// The count that the node pool must still have; `None` if it must not exist yet.
    pub from: Option<u32>,
    /// Lower than `from` only to withdraw a count that the cloud has not filled.
    pub to: u32,
    pub purchases: Vec<OpId>,
    /// The size, labels and taints to create the node pool with, if it does not exist.
    pub size: String,
    pub labels: Labels,
    pub taints: Vec<Taint>,
}

impl Order {
    pub fn is_withdrawal(&self) -> bool {
        self.from.is_some_and(|from| self.to < from)
    }

    /// Whether a node pool with this count shows the order as carried out.
    pub fn is_met_by(&self, target: u32) -> bool {
        if self.is_withdrawal() { target <= self.to } else { target >= self.to }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct OpenOrder {
    pub order: Order,
    pub since: Timestamp,
    pub seq: u64,
    /// Set once the order may have been sent: until when that call may still take effect.
    #[serde(rename = "doubt_until")]
    pub in_flight_until: Option<Timestamp>,
    /// How many calls got no clear answer.
    pub unclear: u32,
    /// A refusal that came while an earlier call could still take effect.
    pub refusal: Option<Failure>,
}
