//! Everything that the journal can hold.
//!
//! It is one flat enum because that is the stored format. A new kind does not compile until it is declared in
//! `declaration.rs`, worded in `sentence.rs`, and folded in `crate::fold`.

use std::sync::Arc;

use loadline_types::{
    CloudPool, Conventions, Keep, Key, Kind, MachineRef, Money, Object, RepairStep, Shape, ShapeId, Size, Wait,
    encoded_len,
};
use serde::{Deserialize, Serialize};

use crate::{
    Buy, Failure, OpId, Order, Removal, Settings, demand::DemandEvent, replicas::ReplicaEvent, tenancy::TenancyEvent,
};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub enum Event {
    /// A replica has become its subject's writer.
    TookOver {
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

    // Provisioning and disruption: the sizer's proposals.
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

    // Provisioning: quota-gate's verdicts.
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

    // The cloud.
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

    // Provisioning: scaler-executor's steps.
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

    // Disruption: scaler-executor's steps.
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
