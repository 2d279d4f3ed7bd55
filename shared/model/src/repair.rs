//! What counts as a sick node, and what is known of each node's health.

use serde::{Deserialize, Serialize};

use crate::{Period, Share, Timestamp};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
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
pub enum RepairStep {
    Reboot,
    Replace,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct NodeCondition {
    pub kind: String,
    pub status: String,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Health {
    pub was_ready: bool,
    /// The most GPUs that it has shown.
    pub most_gpus: i64,
    pub sickness: Option<Sickness>,
    /// When its last reboot was sent, and the boot that it ended.
    pub rebooted: Option<Timestamp>,
    pub boot_before: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Sickness {
    pub since: Timestamp,
    pub why: String,
    /// The step that is due.
    pub wanted: Option<RepairStep>,
    /// Why none is, though it has been sick for long enough.
    pub withheld: Option<String>,
    /// A node has been bought to take its place, and another try buys no second.
    #[serde(default)]
    pub replaced: bool,
}
