//! A pool's repair policy.

use serde::{Deserialize, Serialize};

use crate::{Period, Share};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
pub struct Repair {
    pub after: Period,
    /// `None` for the provider's default.
    pub steps: Option<Vec<RepairStep>>,
    /// How many GPUs each node must have; 0 turns the check off.
    pub gpus: Option<u32>,
    pub conditions: Vec<NodeCondition>,
    pub stop_above: Share,
}

impl Default for Repair {
    fn default() -> Self {
        Self {
            after: Period::mins(10),
            steps: None,
            gpus: None,
            conditions: Vec::new(),
            stop_above: Share::Percent(20),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub enum RepairStep {
    Reboot,
    Replace,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct NodeCondition {
    pub kind: String,
    pub status: String,
}
