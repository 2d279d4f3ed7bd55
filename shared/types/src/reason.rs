//! Why a pod is pending, why a node is kept, and why a node is removed. Each code is printed by its name.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub enum WaitReason {
    TooLarge,
    NoMatchingPool,
    Topology,
    MaxNodes,
    OverBudget,
    NoPrice,
    Gated,
    Unsupported,
    /// The pod's volume claims are missing, unbound or in use, which no new node can fix.
    Volume,
    /// A DaemonSet or mirror pod, which is tied to one node.
    TiedToNode,
    /// The pod's priority is below -10.
    LowPriority,
    /// The scheduler is preempting other pods for this one.
    Nominated,
    /// An existing node has room for the pod.
    HasRoom,
    /// The pool's `scaleUp` settings do not allow a scale-up now.
    Policy,
    /// The sizes that fit the pod are in backoff after a failure.
    SizeUnavailable,
    /// The cloud account can have no more machines.
    CloudQuota,
    /// The cloud refuses the token, or does not answer.
    CloudUnavailable,
    /// Another autoscaler manages the node pool that fits the pod.
    OtherAutoscaler,
    /// Nodes were provisioned for the pod, and it was not scheduled on them.
    NotLanding,
    /// An operator has paused loadline.
    Paused,
    /// The tenant's pods already request as much as its limits allow.
    OverLimit,
    /// The machines that fit the pod are built, but do not become usable nodes.
    NotStarting,
    /// The pool's new nodes keep going unused, so its scale-up is in backoff.
    UnusedNodes,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename = "Wait")]
pub struct PendingCause {
    pub reason: WaitReason,
    pub detail: String,
}

impl PendingCause {
    pub fn new(reason: WaitReason, detail: impl Into<String>) -> Self {
        Self { reason, detail: detail.into() }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub enum KeepReason {
    Needed,
    MinNodes,
    Policy,
    Protected,
    DisruptionBudget,
    UnmanagedPod,
    LocalStorage,
    Starting,
    /// The node runs a pod whose fit on other nodes cannot be modelled.
    Unsupported,
    /// The node is not ready, or someone else has cordoned it or is removing it.
    Unavailable,
    /// The node could be removed, and is waiting for `after`, a cooldown, a window or its turn.
    Waiting,
    /// A drain of the node was aborted recently.
    DrainFailed,
    /// Another autoscaler manages its node pool.
    OtherAutoscaler,
    /// Its `CapacityPool` is gone.
    Orphaned,
    /// The node provides spare capacity for a demand, or for headroom.
    Reserved,
    /// A cheaper node could replace this one, but would exceed `maxNodes` or `maxHourlyCost` while both run.
    AtLimit,
    /// The node runs a workload's only pod, whose successor cannot start first.
    SingleReplica,
    /// The node could go, but the saving is not likely to pay for its evictions, or for a lost monthly cap.
    EvictionCost,
    /// The node could go, but its pool expects pods that need the room.
    Forecast,
}

impl KeepReason {
    /// Whether a user could remove what keeps the node, apart from its pool's settings.
    pub fn is_blocker(self) -> bool {
        use KeepReason::{DisruptionBudget, LocalStorage, Protected, SingleReplica, UnmanagedPod, Unsupported};
        matches!(self, Protected | DisruptionBudget | UnmanagedPod | LocalStorage | Unsupported | SingleReplica)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename = "Keep")]
pub struct KeepCause {
    pub reason: KeepReason,
    pub detail: String,
}

impl KeepCause {
    pub fn new(reason: KeepReason, detail: impl Into<String>) -> Self {
        Self { reason, detail: detail.into() }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub enum RemoveReason {
    Empty,
    /// Its pods fit on other nodes.
    Consolidated,
    /// Cheaper new nodes take its pods.
    Replaced,
    /// Its pool's sizes, labels or taints have changed.
    Drifted,
    /// The machine was provisioned, and never became a usable node.
    NeverStarted,
    /// The node is unhealthy, and is replaced.
    Sick,
    /// The node is unhealthy, and is out of service only for as long as a reboot takes.
    Reboot,
    /// An operator has asked for it.
    Requested,
    /// The node is older than its pool's `maxNodeAge`.
    Expired,
}

impl RemoveReason {
    /// Whether saving money is the only purpose of the removal.
    pub fn saves_money(self) -> bool {
        matches!(self, Self::Empty | Self::Consolidated | Self::Replaced)
    }

    /// Whether the node goes whatever its pool's `scaleDown.policy` says.
    pub fn overrides_policy(self) -> bool {
        matches!(self, Self::Requested | Self::Expired)
    }

    pub fn is_repair(self) -> bool {
        matches!(self, Self::Sick | Self::Reboot)
    }

    /// Whether the replacement may exceed the limits, by one node. A disruption that only saves money may not.
    pub fn may_exceed_limits(self) -> bool {
        matches!(self, Self::Sick | Self::Drifted | Self::Requested | Self::Expired)
    }

    /// Whether the node works, and is removed by choice.
    pub fn removes_healthy_node(self) -> bool {
        !self.is_repair() && self != Self::NeverStarted
    }

    pub fn sentence(self) -> &'static str {
        match self {
            Self::Empty => "it is empty",
            Self::Consolidated => "its pods fit on other nodes",
            Self::Replaced => "cheaper nodes take its pods",
            Self::Drifted => "its pool has changed",
            Self::Requested => "an operator has asked for that",
            Self::Expired => "it is older than its pool's maxNodeAge",
            Self::NeverStarted => "it never became usable",
            Self::Sick | Self::Reboot => "it is unhealthy",
        }
    }
}
