//! Everything that the journal can hold.
//!
//! It is one flat enum because that is the stored format. A new kind does not compile until it is declared in
//! `declaration.rs`, worded in `sentence.rs`, and folded in `crate::fold`.

use std::sync::Arc;

use loadline_types::{
    Conventions, Keep, Key, Kind, MachineRef, Money, NodePool, Object, RepairStep, Shape, ShapeId, Size, Wait,
    encoded_len,
};
use serde::{Deserialize, Serialize};

use crate::{
    Buy, DisruptionProposal, Failure, OpId, Order, Settings, demand::DemandEvent, replicas::ReplicaEvent,
    tenancy::TenancyEvent,
};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub enum Event {
    /// A replica has become its subject's writer.
    #[serde(rename = "TookOver")]
    BecameLeader {
        settings: Settings,
        /// It saw the journal wiped or restored.
        after_reset: bool,
    },

    // The watch cache.
    Shape(ShapeId, Arc<Shape>),
    Seen(Object),
    Gone(Kind, String),
    Listed(Kind),
    Alive,
    /// The API server cannot be reached. For a while after, the scheduler may bind pods by nodes as they were before.
    Outage,

    // Repair.
    #[serde(rename = "Sick")]
    Unhealthy {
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
    #[serde(rename = "Breaker")]
    CircuitBreaker {
        pool: String,
        why: Option<String>,
    },

    // Provisioning and disruption: the sizer's proposals.
    Buy(Buy),
    /// More pods fit on a node that is on its way.
    Reserved {
        purchase: OpId,
        pods: Vec<Key>,
    },
    #[serde(rename = "Waiting")]
    Pending {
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
    Remove(DisruptionProposal),
    Kept {
        node: String,
        keep: Keep,
    },
    Unneeded {
        node: String,
    },
    /// Keeps every node of a move that has not reached its delete. The executor writes it too.
    #[serde(rename = "CalledOff")]
    Aborted {
        id: OpId,
        why: String,
    },

    // Provisioning: quota-gate's verdicts.
    Approved {
        purchases: Vec<OpId>,
    },
    Refused {
        purchases: Vec<OpId>,
        /// What may still be spent an hour; `None` if money was not the cause.
        #[serde(rename = "headroom")]
        money_left: Option<Money>,
        why: String,
    },

    /// The state after message `seq` is in the object store, under this hash.
    Checkpoint {
        seq: u64,
        sha256: String,
        /// The gate had missed messages, so every reader is to begin again from it.
        after_gap: bool,
    },

    // The cloud.
    Sizes {
        conventions: Conventions,
        sizes: Vec<Size>,
    },
    #[serde(rename = "CloudPoolSeen")]
    NodePoolSeen(Arc<NodePool>),
    #[serde(rename = "CloudPoolGone")]
    NodePoolGone(String),
    /// Follows a complete read, when it is the first or something has changed.
    CloudAnswers {
        upgrading: bool,
    },
    CloudTrouble {
        detail: String,
    },

    // Provisioning: scaler-executor's steps.
    Ordered(Order),
    OrderPlaced {
        #[serde(rename = "cloud_pool")]
        node_pool: String,
    },
    OrderUnclear {
        #[serde(rename = "cloud_pool")]
        node_pool: String,
        detail: String,
    },
    /// The pool was not as the order expected, and nothing was sent. Its purchases are ordered anew.
    OrderDropped {
        #[serde(rename = "cloud_pool")]
        node_pool: String,
    },
    OrderFailed {
        #[serde(rename = "cloud_pool")]
        node_pool: String,
        failure: Failure,
    },
    #[serde(rename = "Held")]
    Cordoned {
        purchase: OpId,
    },
    #[serde(rename = "HoldLapsed")]
    CordonLapsed {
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
    #[serde(rename = "WouldDo")]
    DryRunEnded {
        operations: Vec<OpId>,
    },

    // Disruption: scaler-executor's steps.
    /// A dry run of each eviction has passed.
    Vetted {
        id: OpId,
    },
    #[serde(rename = "MoveStarted")]
    DisruptionStarted {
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
    #[serde(rename = "Spared")]
    TerminationAborted {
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
    #[serde(rename = "Lifted")]
    Untainted {
        node: String,
    },
    /// An empty cloud pool that loadline made is to be deleted.
    Retiring {
        #[serde(rename = "cloud_pool")]
        node_pool: String,
    },
    Retired {
        #[serde(rename = "cloud_pool")]
        node_pool: String,
    },

    /// Kubernetes Events have been written for the notices up to this one.
    #[serde(rename = "Told")]
    EventsRecorded {
        notice: u64,
    },

    Tenancy(TenancyEvent),
    Demand(DemandEvent),
    Replicas(ReplicaEvent),
}

impl Event {
    /// Not generic, so that no service compiles the encoder again.
    #[inline(never)]
    pub fn encoded_len(&self) -> usize {
        encoded_len(self)
    }
}

impl From<ReplicaEvent> for Event {
    fn from(event: ReplicaEvent) -> Self {
        Self::Replicas(event)
    }
}
