//! What is decided for an autoscaler, and the work that follows from it.

use std::collections::{BTreeMap, BTreeSet};

use loadline_types::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Target, Template};

/// A decision, with its inputs.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename = "replicas.Ruling", default)]
pub struct ScalingDecision {
    pub target: Target,
    pub current: u32,
    pub min: u32,
    pub max: u32,
    #[serde(rename = "bids")]
    pub recommendations: Vec<Recommendation>,
    pub winner: Option<String>,
    /// With no winner, the count that the workload returns to because a window has ended.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub baseline: Option<u32>,
    pub desired: u32,
    /// The count for now. It is short of `desired` while a change is spread over time.
    pub replicas: u32,
    pub limited: Option<Limit>,
    /// Why the count is not written. `None` if it is.
    pub withheld: Option<String>,
    /// The replicas of a centralized workload, by cluster.
    pub shares: BTreeMap<String, u32>,
    pub unplaced: u32,
}

/// The replica count that one provider recommends.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename = "replicas.Bid", default)]
pub struct Recommendation {
    pub name: String,
    pub replicas: Option<u32>,
    pub until: Option<Timestamp>,
    pub error: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename = "replicas.Limit")]
pub enum Limit {
    TooFewReplicas,
    TooManyReplicas,
    ScaleUpLimit,
    ScaleDownLimit,
    ScaleUpDisabled,
    ScaleDownDisabled,
    ScaleDownPaused,
}

impl Limit {
    pub fn sentence(self) -> &'static str {
        match self {
            Self::TooFewReplicas => "raised to the minimum",
            Self::TooManyReplicas => "cut to the maximum",
            Self::ScaleUpLimit => "limited by the scale-up policy",
            Self::ScaleDownLimit => "limited by the scale-down policy",
            Self::ScaleUpDisabled => "rises are disabled",
            Self::ScaleDownDisabled => "falls are disabled",
            Self::ScaleDownPaused => "removals are paused",
        }
    }
}

/// A change of count that was ordered.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Change {
    pub from: u32,
    pub to: u32,
    pub at: Timestamp,
    pub seq: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename = "replicas.Plan", default)]
pub struct Plan {
    /// The last message that the plan took into account, so that a confirmed plan is never mistaken for a repeat.
    pub read: u64,
    /// The tasks in order, each with its cluster.
    pub tasks: Vec<(String, Task)>,
    /// When to decide again, if nothing changes before.
    pub wake: Option<Timestamp>,
    /// The autoscaler is placing its workload in member clusters.
    pub places: bool,
    pub memory: Memory,
}

/// What one decision leaves for the next.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename = "replicas.Memory", default)]
pub struct Memory {
    pub ramp: Option<Ramp>,
    /// The count from before a cron window, until the workload is back at it or another provider wins.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub baseline: Option<u32>,
    /// A centralized workload's last total, and the share of every cluster that is counted in it.
    pub total: Option<u32>,
    pub shares: BTreeMap<String, u32>,
    /// The members that replicas are moving to.
    pub receiving: BTreeSet<String>,
    /// The members that the workload was last placed in.
    pub chosen: BTreeSet<String>,
    /// How many replicas a member has room for, and until when that is believed.
    pub capacities: BTreeMap<String, (u32, Timestamp)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename = "replicas.Ramp")]
pub struct Ramp {
    pub from: u32,
    pub to: u32,
    pub since: Timestamp,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename = "replicas.Task")]
pub enum Task {
    /// Reads the workload in the cluster.
    #[serde(rename = "Look")]
    ReadWorkload,
    Measure,
    /// Scales only if the count is still `from`.
    Scale {
        from: u32,
        to: u32,
    },
    /// A copy that exists keeps its replicas.
    CopyWorkload {
        replicas: u32,
    },
    DeleteWorkload,
    CopyAutoscaler,
    DeleteAutoscaler,
    /// Creates or updates the `HorizontalPortrait` of this provider.
    KeepPortrait(String),
    /// Writes the built-in forecaster's counts to the `HorizontalPortrait` of this name.
    WriteForecast {
        portrait: String,
        points: Vec<(Timestamp, u32)>,
        expires: Timestamp,
    },
    /// Deletes the `HorizontalPortrait` of this name.
    DeletePortrait(String),
    /// Makes or updates the `WorkloadAutoscaler` that runs an HPA.
    RunCentrally,
    StopCentrally,
    /// Writes the status of a `WorkloadAutoscaler`.
    #[serde(rename = "Show")]
    WriteStatus(Box<Status>),
    /// Writes the output label and annotation of another kind of autoscaler.
    #[serde(rename = "Mark")]
    Annotate(HpaAnnotations),
    /// Publishes a demand for the increase, so that its nodes are provisioned in time.
    Announce(Box<UpcomingIncrease>),
}

impl Task {
    /// Whether the task changes an object, and does not merely read or report.
    pub fn is_write(&self) -> bool {
        !matches!(
            self,
            Self::ReadWorkload | Self::Measure | Self::WriteStatus(_) | Self::Annotate(_) | Self::Announce(_)
        )
    }
}

/// A `WorkloadAutoscaler`'s status.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename = "replicas.Status", default)]
pub struct Status {
    pub generation: i64,
    pub current: Option<u32>,
    /// Known only for a federated workload.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ready: Option<u32>,
    pub desired: Option<u32>,
    pub provider: Option<String>,
    #[serde(rename = "bids")]
    pub recommendations: Vec<Recommendation>,
    pub clusters: BTreeMap<String, u32>,
    pub unplaced: u32,
    pub conditions: Vec<StatusCondition>,
}

/// One condition of a status.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename = "replicas.Finding", default)]
pub struct StatusCondition {
    pub kind: String,
    pub holds: bool,
    pub reason: String,
    pub message: String,
}

/// The output label and annotation of an autoscaler that has no status of ours.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename = "replicas.Marks", default)]
pub struct HpaAnnotations {
    pub centralized: bool,
    /// Codes, joined by commas.
    pub reasons: String,
    /// The same as sentences, for the Event.
    pub message: String,
}

/// An increase in replicas that is known ahead. A count of 0 withdraws it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename = "replicas.Rise", default)]
pub struct UpcomingIncrease {
    pub count: u32,
    pub from: Timestamp,
    pub until: Timestamp,
    pub template: Template,
}
