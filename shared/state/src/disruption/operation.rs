//! A disruption: the nodes that are removed together, and the step that each has reached.

use loadline_types::{MachineRef, Money, Period, RemoveReason, Timestamp, WorkloadKey};
use serde::{Deserialize, Serialize};

use crate::{OperationId, PurchaseSpec};

/// A proposal to remove or reboot some nodes together.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename = "Removal")]
pub struct DisruptionProposal {
    pub id: OperationId,
    pub reason: RemoveReason,
    pub nodes: Vec<Candidate>,
    /// The nodes that are provisioned before any is drained.
    #[serde(default)]
    pub replacements: Vec<PurchaseSpec>,
    /// How many of its nodes may be drained at a time.
    pub at_once: u32,
    #[serde(default)]
    pub dry_run: bool,
}

impl DisruptionProposal {
    pub fn never_started(id: OperationId, candidate: Candidate) -> Self {
        let reason = RemoveReason::NeverStarted;
        Self { id, reason, nodes: vec![candidate], replacements: Vec::new(), at_once: 1, dry_run: false }
    }
}

/// A node, or a machine that never joined, that a disruption removes or reboots.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename = "Leaving", default)]
pub struct Candidate {
    pub machine: MachineRef,
    /// `None` for a machine that never joined.
    pub node: Option<String>,
    pub pool: String,
    pub size: String,
    pub price: Money,
    /// As counted when the node was chosen.
    #[serde(rename = "pods")]
    pub pods_to_evict: u32,
    /// The node was not ready when it was chosen for repair, so the drain cannot wait for its pods.
    #[serde(rename = "dead")]
    pub was_not_ready: bool,
    /// The workloads that go down while their only pod is rescheduled. Each such pod is evicted first and alone, so
    /// that no other takes its room.
    #[serde(rename = "lone")]
    pub workloads_down_during_drain: Vec<WorkloadKey>,
    /// The workloads that have all of their several replicas here, and so need not be kept apart.
    #[serde(rename = "together")]
    pub colocated_workloads: Vec<WorkloadKey>,
    /// The longest grace period of its pods.
    pub grace: Period,
}

impl Candidate {
    pub fn name(&self) -> &str {
        self.node.as_deref().unwrap_or(&self.machine.id)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Disruption {
    pub id: OperationId,
    pub reason: RemoveReason,
    pub at_once: u32,
    pub dry_run: bool,
    pub since: Timestamp,
    pub seq: u64,
    /// Any replacements are ready, so the nodes may be tainted.
    #[serde(rename = "started")]
    pub drain_started: bool,
    #[serde(rename = "replaces")]
    pub has_replacements: bool,
    /// A dry run of each eviction has passed. The dry run is repeated when a replacement has arrived.
    #[serde(rename = "vetted", default)]
    pub eviction_dry_run_passed: bool,
    #[serde(rename = "departures")]
    pub terminations: Vec<NodeTermination>,
}

impl Disruption {
    /// Whether provisioning and tainting must wait for a dry run of the evictions.
    pub fn awaits_eviction_dry_run(&self) -> bool {
        !self.eviction_dry_run_passed
            && !self.drain_started
            && self.reason.removes_healthy_node()
            && self.terminations.iter().any(|it| it.candidate.pods_to_evict > 0)
    }

    /// Whether any of its nodes can still be kept.
    pub fn is_reversible(&self) -> bool {
        self.terminations.iter().any(|termination| termination.step < TerminationStep::Deleting)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct NodeTermination {
    #[serde(rename = "leaving")]
    pub candidate: Candidate,
    pub step: TerminationStep,
    #[serde(rename = "since")]
    pub last_progress_at: Timestamp,
    pub tainted_at: Option<Timestamp>,
    /// When its node left the load balancers.
    #[serde(rename = "excluded_at", default)]
    pub left_load_balancers_at: Option<Timestamp>,
    pub evicted: u32,
    /// Until when a delete with no clear answer may still take effect.
    #[serde(rename = "doubt_until")]
    pub in_flight_until: Option<Timestamp>,
    /// How many delete calls got no clear answer.
    #[serde(rename = "unclear", default)]
    pub unanswered_deletes: u32,
}

impl NodeTermination {
    /// When the drain counts as stalled. The grace period is added, as a StatefulSet creates no successor until the
    /// evicted pod has ended.
    pub fn no_progress_deadline(&self, patience: Period) -> Timestamp {
        self.last_progress_at
            + patience
            + if self.evicted > 0 && self.step == TerminationStep::Draining {
                self.candidate.grace
            } else {
                Period::ZERO
            }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub enum TerminationStep {
    Chosen,
    Tainted,
    Draining,
    /// Its pods are gone, and their volumes may still be attached.
    #[serde(rename = "Emptied")]
    DetachingVolumes,
    Drained,
    /// The delete may have been sent. From here on `Aborted` has no effect, and only `TerminationAborted` keeps the
    /// node.
    Deleting,
    /// In the place of `Deleting`, for a reboot.
    Rebooting,
    /// The reboot is sent, and the node is not healthy again yet.
    Rebooted,
    /// The cloud has accepted the delete.
    Deleted,
    /// The cloud has deleted the machine, but its Node object still exists.
    Gone,
    /// The cloud has not removed the Node object in time, so loadline deletes it.
    #[serde(rename = "Lingering")]
    DeletingOrphanedNode,
}
