//! An order: the one call that sets a node pool's count for some purchases.

use loadline_types::{Labels, Taint, Timestamp};
use serde::{Deserialize, Serialize};

use super::Failure;
use crate::OperationId;

/// The intent to set one node pool's count. A node pool has one open order at a time.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename = "Order", default)]
pub struct ResizeOrder {
    #[serde(rename = "cloud_pool")]
    pub node_pool: String,
    /// The count that the node pool must still have; `None` if it must not exist yet.
    #[serde(rename = "from")]
    pub expected_count: Option<u32>,
    /// Lower than `expected_count` only to withdraw a count that the cloud has not filled.
    #[serde(rename = "to")]
    pub target_count: u32,
    pub purchases: Vec<OperationId>,
    /// The size, labels and taints to create the node pool with, if it does not exist.
    pub size: String,
    pub labels: Labels,
    pub taints: Vec<Taint>,
}

impl ResizeOrder {
    /// Whether it takes back machines that the cloud was asked for and has not built.
    pub fn lowers_target(&self) -> bool {
        self.expected_count.is_some_and(|from| self.target_count < from)
    }

    /// Whether a node pool with this count shows the order as carried out.
    pub fn is_met_by(&self, target: u32) -> bool {
        if self.lowers_target() { target <= self.target_count } else { target >= self.target_count }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct UnconfirmedOrder {
    pub order: ResizeOrder,
    pub since: Timestamp,
    pub seq: u64,
    /// Set once the order may have been sent: until when that call may still take effect.
    #[serde(rename = "doubt_until")]
    pub in_flight_until: Option<Timestamp>,
    /// How many calls got no clear answer.
    #[serde(rename = "unclear")]
    pub unclear_replies: u32,
    /// A refusal that came while an earlier call could still take effect.
    pub refusal: Option<Failure>,
}
