//! Why a pod waits, why a node stays, and why one goes. Each code is printed by its name.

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
    /// Its claims are missing, unbound or in use, which no node can help.
    Volume,
    /// A DaemonSet's or mirror pod, tied to one node.
    TiedToNode,
    /// Its priority is below -10.
    LowPriority,
    /// The scheduler is making room for it by preemption.
    Nominated,
    /// A node that exists has room for it.
    HasRoom,
    /// The pool's `scaleUp` settings say not now.
    Policy,
    /// The sizes that fit it are set aside after a failure.
    SizeUnavailable,
    /// The cloud account can have no more machines.
    CloudQuota,
    /// The cloud refuses the token, or does not answer.
    CloudUnavailable,
    /// Another autoscaler manages the cloud pool that fits it.
    OtherAutoscaler,
    /// Nodes were bought for it, and it did not land on them.
    NotLanding,
    /// An operator has paused loadline.
    Paused,
    /// Its tenant's pods request as much as its limits allow.
    OverLimit,
    /// The machines that suit it are built, and do not become usable nodes.
    NotStarting,
    /// Its pool's new nodes keep going unused, so the pool has slowed down.
    UnusedNodes,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Wait {
    pub reason: WaitReason,
    pub detail: String,
}

impl Wait {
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
    /// It runs a pod whose fit elsewhere cannot be told.
    Unsupported,
    /// It is not ready, or someone else has cordoned it or is removing it.
    Unavailable,
    /// It could go, and is waiting for `after`, a cooldown, a window or its turn.
    Waiting,
    /// A drain of it was called off not long ago.
    DrainFailed,
    /// Another autoscaler manages its cloud pool.
    OtherAutoscaler,
    /// Its `CapacityPool` is gone.
    Orphaned,
    /// It holds room for a demand, or for headroom.
    Reserved,
    /// A cheaper node could replace it, but would pass `maxNodes` or `maxHourlyCost` while both run.
    AtLimit,
    /// It runs a workload's only pod, whose successor cannot start first.
    SingleReplica,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Keep {
    pub reason: KeepReason,
    pub detail: String,
}

impl Keep {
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
    /// It was bought, and never became usable.
    NeverStarted,
    /// It is sick, and is replaced.
    Sick,
    /// It is sick, and leaves only for as long as a reboot takes.
    Reboot,
}

impl RemoveReason {
    /// Whether that is all that it is for.
    pub fn saves_money(self) -> bool {
        matches!(self, Self::Empty | Self::Consolidated | Self::Replaced)
    }

    pub fn is_repair(self) -> bool {
        matches!(self, Self::Sick | Self::Reboot)
    }

    /// Whether its replacement may pass the limits, by one node. A move that only saves money may not.
    pub fn may_pass_limits(self) -> bool {
        matches!(self, Self::Sick | Self::Drifted)
    }

    /// Whether the node would be as good to keep, and goes only to save money or to follow its pool.
    pub fn is_voluntary(self) -> bool {
        !self.is_repair() && self != Self::NeverStarted
    }
}

impl RemoveReason {
    pub fn sentence(self) -> &'static str {
        match self {
            Self::Empty => "it is empty",
            Self::Consolidated => "its pods fit on other nodes",
            Self::Replaced => "cheaper nodes take its pods",
            Self::Drifted => "its pool has changed",
            Self::NeverStarted => "it never became usable",
            Self::Sick | Self::Reboot => "it is sick",
        }
    }
}
