//! Everything that the journal can hold.

use std::{fmt, sync::Arc};

use serde::{Deserialize, Serialize};

use crate::{
    Buy, CloudPool, Conventions, Failure, Keep, Key, Kind, MachineRef, Money, Object, OpId, Order, Removal, RepairStep,
    Settings, Shape, ShapeId, Size, Timestamp, Wait, demand::DemandEvent, replicas::ReplicaEvent,
    tenancy::TenancyEvent,
};

/// A service, as the one writer of its subject.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Role {
    PodObserver,
    NodeHealth,
    Sizer,
    QuotaGate,
    ScalerExecutor,
    HpaFederator,
}

impl Role {
    pub const ALL: [Self; 6] =
        [Self::PodObserver, Self::NodeHealth, Self::Sizer, Self::QuotaGate, Self::ScalerExecutor, Self::HpaFederator];

    pub fn name(self) -> &'static str {
        match self {
            Self::PodObserver => "pod-observer",
            Self::NodeHealth => "node-health",
            Self::Sizer => "sizer",
            Self::QuotaGate => "quota-gate",
            Self::ScalerExecutor => "scaler-executor",
            Self::HpaFederator => "hpa-federator",
        }
    }

    /// The last token of its subject.
    pub fn subject(self) -> &'static str {
        match self {
            Self::PodObserver => "pods",
            Self::NodeHealth => "nodes",
            Self::Sizer => "plans",
            Self::QuotaGate => "verdicts",
            Self::ScalerExecutor => "actions",
            Self::HpaFederator => "replicas",
        }
    }
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// One message of the journal: a batch of facts, or one decision.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Record {
    pub seq: u64,
    /// Whose subject it is on.
    pub role: Role,
    pub now: Timestamp,
    /// `None` for facts.
    pub basis: Option<Basis>,
    pub events: Vec<Event>,
}

/// What it takes to make a decision again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Basis {
    /// The last sequence that had been folded.
    pub read: u64,
    pub logic: u32,
    pub pass: Pass,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Pass {
    Decide,
    Review,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Event {
    /// A replica has become its subject's writer.
    TookOver {
        settings: Settings,
        /// It saw the journal wiped or restored.
        after_reset: bool,
    },

    // The observers.
    Shape(ShapeId, Arc<Shape>),
    Seen(Object),
    Gone(Kind, String),
    Listed(Kind),
    Alive,
    /// The API server cannot be reached. For a while after, the scheduler may bind pods by nodes as they were before.
    Outage,

    // node-health.
    Sick {
        node: String,
        why: String,
    },
    /// It is well again, or no longer loadline's to repair.
    Recovered {
        node: String,
    },
    RepairWanted {
        node: String,
        step: RepairStep,
    },
    RepairWithheld {
        node: String,
        why: String,
    },
    /// Repair in this pool stops for this reason, or with none, goes on.
    Breaker {
        pool: String,
        why: Option<String>,
    },

    // The sizer.
    Buy(Buy),
    /// More pods fit on a node that is on its way.
    Reserved {
        purchase: OpId,
        pods: Vec<Key>,
    },
    Waiting {
        pods: Vec<Key>,
        wait: Wait,
    },
    /// Whether a node that was bought for pods has turned out to be of use.
    TrialOver {
        node: String,
        used: bool,
    },
    /// Machines that have no Node are not deleted for this reason, or with none, are again.
    Sweep {
        stopped: Option<String>,
    },
    Remove(Removal),
    Kept {
        node: String,
        keep: Keep,
    },
    Unneeded {
        node: String,
    },
    /// Keeps every node of a move that has not reached its delete. The executor writes it too.
    CalledOff {
        id: OpId,
        why: String,
    },

    // The quota gate.
    Approved {
        purchases: Vec<OpId>,
    },
    Refused {
        purchases: Vec<OpId>,
        /// What may still be spent an hour; `None` if money was not the cause.
        headroom: Option<Money>,
        why: String,
    },

    /// The state after message `seq` is in the object store, under this hash.
    Checkpoint {
        seq: u64,
        sha256: String,
        /// The gate had missed messages, so every reader is to begin again from it.
        after_gap: bool,
    },

    // The executor: the cloud.
    Sizes {
        conventions: Conventions,
        sizes: Vec<Size>,
    },
    CloudPoolSeen(Arc<CloudPool>),
    CloudPoolGone(String),
    /// Follows a complete read, when it is the first or something has changed.
    CloudAnswers {
        upgrading: bool,
    },
    CloudTrouble {
        detail: String,
    },

    // The executor: buying.
    Ordered(Order),
    OrderPlaced {
        cloud_pool: String,
    },
    OrderUnclear {
        cloud_pool: String,
        detail: String,
    },
    /// The pool was not as the order expected, and nothing was sent. Its purchases are ordered anew.
    OrderDropped {
        cloud_pool: String,
    },
    OrderFailed {
        cloud_pool: String,
        failure: Failure,
    },
    Held {
        purchase: OpId,
    },
    HoldLapsed {
        purchase: OpId,
        node: String,
    },
    Arrived {
        purchase: OpId,
        node: String,
        steer: bool,
    },
    Steered {
        purchase: OpId,
        bound: u32,
    },
    Delivered {
        purchase: OpId,
    },
    Failed {
        purchase: OpId,
        failure: Failure,
    },
    WouldDo {
        operations: Vec<OpId>,
    },

    // The executor: removing.
    /// A dry run of each eviction has passed.
    Vetted {
        id: OpId,
    },
    MoveStarted {
        id: OpId,
    },
    Tainted(MachineRef),
    Draining(MachineRef),
    /// These pods are out of their ReplicaSets, which start their successors.
    Released {
        machine: MachineRef,
        pods: Vec<Key>,
    },
    Evicted {
        machine: MachineRef,
        pods: Vec<Key>,
    },
    Emptied(MachineRef),
    /// Its node is out of the load balancers.
    Excluded(MachineRef),
    Drained(MachineRef),
    Deleting(MachineRef),
    DeleteUnclear {
        machine: MachineRef,
        detail: String,
    },
    /// The last check before the delete failed, or the cloud refused it.
    Spared {
        machine: MachineRef,
        why: String,
    },
    Deleted(MachineRef),
    Lingering(MachineRef),
    Rebooting(MachineRef),
    /// The reboot was sent, or may have been. Either way it is not sent again.
    Rebooted {
        machine: MachineRef,
        /// Why it is not known to have been taken.
        trouble: Option<String>,
    },
    RebootOver {
        machine: MachineRef,
        cured: bool,
    },
    /// loadline's cordon and taint are off this node.
    Lifted {
        node: String,
    },
    /// An empty cloud pool that loadline made is to be deleted.
    Retiring {
        cloud_pool: String,
    },
    Retired {
        cloud_pool: String,
    },

    /// Kubernetes Events have been written for the notices up to this one.
    Told {
        notice: u64,
    },

    Tenancy(TenancyEvent),
    Demand(DemandEvent),
    Replicas(ReplicaEvent),
}

/// A family of events that has a module of its own.
pub(crate) trait Topic {
    /// The one service on whose subject it counts.
    fn writer(&self) -> Role;

    fn sentence(&self) -> String;

    fn needs_basis(&self) -> bool {
        false
    }

    fn is_routine(&self) -> bool {
        false
    }

    fn is_warning(&self) -> bool {
        false
    }
}

impl Event {
    /// Not generic, so that no service compiles the encoder again.
    #[inline(never)]
    pub fn encoded_len(&self) -> usize {
        crate::encoded_len(self)
    }

    pub(crate) fn topic(&self) -> Option<&dyn Topic> {
        match self {
            Self::Tenancy(event) => Some(event),
            Self::Demand(event) => Some(event),
            Self::Replicas(event) => Some(event),
            _ => None,
        }
    }

    /// Whether it spends money or takes a node, and so can only come from a decision that a replay can check.
    pub fn needs_basis(&self, role: Role) -> bool {
        match self {
            Self::TookOver { .. } => false,
            Self::Approved { .. }
            | Self::Ordered(_)
            | Self::Remove(_)
            | Self::Deleting(_)
            | Self::Rebooting(_)
            | Self::RepairWanted { .. } => true,
            _ => role == Role::Sizer || self.topic().is_some_and(Topic::needs_basis),
        }
    }
}
