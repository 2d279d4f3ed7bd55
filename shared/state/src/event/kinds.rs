//! Everything that the journal can hold.
//!
//! It is one flat enum because that is the stored format. A new kind does not compile until it is declared in
//! `declaration.rs`, worded in `sentence.rs`, and folded in `crate::fold`.

use std::{collections::BTreeSet, sync::Arc};

use loadline_types::{
    KeepCause, Key, Kind, MachineRef, Money, NodePool, Object, PendingCause, PodShape, ProviderCapabilities,
    RepairStep, ShapeId, Size, encoded_len,
};
use serde::{Deserialize, Serialize};

use crate::{
    DisruptionProposal, Failure, OperationId, PurchaseSpec, ResizeOrder, Settings, demand::DemandEvent,
    replicas::ReplicaEvent, tenancy::TenancyEvent,
};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub enum Event {
    /// A replica has won its service's leader election.
    #[serde(rename = "TookOver")]
    BecameLeader {
        settings: Settings,
        /// The replica found the journal wiped or restored.
        after_reset: bool,
    },

    // The watch cache.
    // What the replicas of a workload share, stored once for all of them.
    Shape(ShapeId, Arc<PodShape>),
    // An object was added or updated.
    Seen(Object),
    #[serde(rename = "Gone")]
    ObjectDeleted(Kind, String),
    // Every object of this kind has been journalled.
    Listed(Kind),
    /// A heartbeat. From an observer, it says that its watches are up to date.
    Alive,
    /// The API server cannot be reached. For a while afterwards, the scheduler may bind pods by a stale view of the
    /// nodes.
    Outage,

    // Repair.
    #[serde(rename = "Sick")]
    Unhealthy {
        node: String,
        why: String,
    },
    /// The node is healthy again, or loadline is no longer responsible for its repair.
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
    /// With a reason, repair stops in this pool. With `None`, it resumes.
    #[serde(rename = "Breaker")]
    CircuitBreaker {
        pool: String,
        why: Option<String>,
    },

    // Provisioning and disruption: the sizer's proposals.
    Buy(PurchaseSpec),
    /// More pods fit on a node that is being provisioned.
    Reserved {
        purchase: OperationId,
        pods: Vec<Key>,
    },
    #[serde(rename = "Waiting")]
    Pending {
        pods: Vec<Key>,
        wait: PendingCause,
    },
    /// Says whether a node that was provisioned for pods has been used.
    TrialOver {
        node: String,
        used: bool,
    },
    /// With a reason, the clean-up of machines that have no Node stops. With `None`, it resumes.
    #[serde(rename = "Sweep")]
    MachineGcPaused {
        stopped: Option<String>,
    },
    Remove(DisruptionProposal),
    // Why this node is not scaled down.
    Kept {
        node: String,
        keep: KeepCause,
    },
    Unneeded {
        node: String,
    },
    /// The nodes that scale-in is to empty next. It replaces the previous set.
    EmptyNext {
        nodes: BTreeSet<String>,
    },
    /// The deletion costs that these pods are to have. `None` removes loadline's.
    DeletionCosts {
        pods: Vec<(Key, Option<i32>)>,
    },
    /// Keeps every node of the disruption that has not reached `Deleting`. scaler-executor writes this too.
    #[serde(rename = "CalledOff")]
    Aborted {
        id: OperationId,
        why: String,
    },

    // Provisioning: quota-gate's verdicts.
    Approved {
        purchases: Vec<OperationId>,
    },
    Refused {
        purchases: Vec<OperationId>,
        /// What may still be spent an hour; `None` if money was not the cause.
        #[serde(rename = "headroom")]
        money_left: Option<Money>,
        why: String,
    },

    /// The state after message `seq` is in the object store, under this hash.
    Checkpoint {
        seq: u64,
        sha256: String,
        /// quota-gate had missed messages, so every reader must restart from this checkpoint.
        after_gap: bool,
    },

    // The cloud.
    Sizes {
        #[serde(rename = "conventions")]
        capabilities: ProviderCapabilities,
        sizes: Vec<Size>,
    },
    #[serde(rename = "CloudPoolSeen")]
    NodePoolSeen(Arc<NodePool>),
    #[serde(rename = "CloudPoolGone")]
    NodePoolGone(String),
    /// Follows a complete listing of the cloud, if it is the first or something has changed.
    #[serde(rename = "CloudAnswers")]
    CloudListed {
        upgrading: bool,
    },
    #[serde(rename = "CloudTrouble")]
    CloudCallFailed {
        detail: String,
    },

    // Provisioning: scaler-executor's steps.
    Ordered(ResizeOrder),
    OrderPlaced {
        #[serde(rename = "cloud_pool")]
        node_pool: String,
    },
    // The call got no clear answer, so it may still take effect.
    OrderUnclear {
        #[serde(rename = "cloud_pool")]
        node_pool: String,
        detail: String,
    },
    /// The node pool was not as the order expected, so nothing was sent. The purchases are ordered again.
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
        purchase: OperationId,
    },
    #[serde(rename = "HoldLapsed")]
    CordonLapsed {
        purchase: OperationId,
        node: String,
    },
    /// The purchase's node is usable. With `steer`, scaler-executor binds the planned pods to it.
    Arrived {
        purchase: OperationId,
        node: String,
        steer: bool,
    },
    /// The purchase's pods have been bound to its node, or left to the scheduler.
    Steered {
        purchase: OperationId,
        bound: u32,
    },
    /// The purchase is complete.
    Delivered {
        purchase: OperationId,
    },
    Failed {
        purchase: OperationId,
        failure: Failure,
    },
    #[serde(rename = "WouldDo")]
    DryRunEnded {
        operations: Vec<OperationId>,
    },

    // Disruption: scaler-executor's steps.
    DeletionCostsWritten {
        pods: Vec<(Key, Option<i32>)>,
        /// Why the cluster refused one of the writes.
        refused: Option<String>,
    },
    /// A dry run of each eviction has passed.
    #[serde(rename = "Vetted")]
    EvictionDryRunPassed {
        id: OperationId,
    },
    #[serde(rename = "MoveStarted")]
    DisruptionStarted {
        id: OperationId,
    },
    Tainted(MachineRef),
    Draining(MachineRef),
    /// These pods are detached from their ReplicaSets, which start their successors.
    #[serde(rename = "Released")]
    DetachedFromReplicaSet {
        machine: MachineRef,
        pods: Vec<Key>,
    },
    Evicted {
        machine: MachineRef,
        pods: Vec<Key>,
    },
    // Its pods are gone, and their volumes may still be attached.
    Emptied(MachineRef),
    /// The machine's node is excluded from the load balancers.
    #[serde(rename = "Excluded")]
    LeftLoadBalancers(MachineRef),
    // Its volumes are detached too.
    Drained(MachineRef),
    Deleting(MachineRef),
    // The call got no clear answer, so it may still take effect.
    DeleteUnclear {
        machine: MachineRef,
        detail: String,
    },
    /// One node is kept after all: the last check before its delete or reboot failed, or the cloud did not carry it out.
    #[serde(rename = "Spared")]
    TerminationAborted {
        machine: MachineRef,
        why: String,
    },
    Deleted(MachineRef),
    // The machine is gone and its Node object is not, so loadline deletes that.
    #[serde(rename = "Lingering")]
    NodeOrphaned(MachineRef),
    Rebooting(MachineRef),
    /// The reboot was sent, or may have been. Either way it is not sent again.
    Rebooted {
        machine: MachineRef,
        /// Why the cloud is not known to have accepted the reboot.
        #[serde(rename = "trouble")]
        last_error: Option<String>,
    },
    RebootOver {
        machine: MachineRef,
        cured: bool,
    },
    /// loadline's cordon and taints have been removed from this node.
    #[serde(rename = "Lifted")]
    Untainted {
        node: String,
    },
    /// An empty node pool that loadline made is to be deleted.
    Retiring {
        #[serde(rename = "cloud_pool")]
        node_pool: String,
    },
    Retired {
        #[serde(rename = "cloud_pool")]
        node_pool: String,
    },

    /// The queued Kubernetes Events up to this ID have been recorded.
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
