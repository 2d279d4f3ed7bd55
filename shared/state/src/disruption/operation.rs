//! A disruption: the nodes that go together, and how far each has come.

use loadline_types::{MachineRef, Money, Period, RemoveReason, Timestamp, WorkloadKey};
use serde::{Deserialize, Serialize};

use crate::{Buy, OpId};

/// A proposal to give back some nodes together.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename = "Removal")]
pub struct DisruptionProposal {
    pub id: OpId,
    pub reason: RemoveReason,
    pub nodes: Vec<Candidate>,
    /// Bought first.
    #[serde(default)]
    pub replacements: Vec<Buy>,
    /// How many of its nodes may be drained at a time.
    pub at_once: u32,
    #[serde(default)]
    pub dry_run: bool,
}

impl DisruptionProposal {
    pub fn never_started(id: OpId, candidate: Candidate) -> Self {
        let reason = RemoveReason::NeverStarted;
        Self { id, reason, nodes: vec![candidate], replacements: Vec::new(), at_once: 1, dry_run: false }
    }
}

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
    /// How many pods must be evicted.
    pub pods: u32,
    /// It was not ready when it was chosen for repair, so its pods cannot be waited for.
    pub dead: bool,
    /// The workloads that go down while their only pod moves. Each such pod goes first and alone, so that it gets its room.
    pub lone: Vec<WorkloadKey>,
    /// The workloads that have all of their several replicas here, and so need not be kept apart.
    pub together: Vec<WorkloadKey>,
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
    pub id: OpId,
    pub reason: RemoveReason,
    pub at_once: u32,
    pub dry_run: bool,
    pub since: Timestamp,
    pub seq: u64,
    /// Its replacements are ready, so its nodes may be tainted.
    pub started: bool,
    pub replaces: bool,
    /// The API server has said that its pods may be evicted. It is asked again when a replacement has arrived.
    #[serde(default)]
    pub vetted: bool,
    #[serde(rename = "departures")]
    pub terminations: Vec<NodeTermination>,
}

impl Disruption {
    /// Whether nothing may be bought or tainted for it until the API server has been asked about its pods.
    pub fn awaits_vetting(&self) -> bool {
        !self.vetted
            && !self.started
            && self.reason.is_voluntary()
            && self.terminations.iter().any(|it| it.candidate.pods > 0)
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
    /// When it last made progress.
    pub since: Timestamp,
    pub tainted_at: Option<Timestamp>,
    /// When its node left the load balancers.
    #[serde(default)]
    pub excluded_at: Option<Timestamp>,
    pub evicted: u32,
    /// Until when a delete with no clear answer may still take effect.
    pub doubt_until: Option<Timestamp>,
    /// How many deletes got none.
    #[serde(default)]
    pub unclear: u32,
}

impl NodeTermination {
    /// When its drain has waited this long in vain. A StatefulSet makes no successor until the evicted pod has ended.
    pub fn stalls_at(&self, patience: Period) -> Timestamp {
        self.since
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
    Emptied,
    Drained,
    /// The delete may have been sent. From here only the call itself can turn back.
    Deleting,
    /// In the place of `Deleting`, for a reboot.
    Rebooting,
    /// The reboot is sent, and the node has yet to work.
    Rebooted,
    /// The cloud has accepted the delete.
    Deleted,
    /// The machine is gone, and its Node is not.
    Gone,
    /// The Node has outstayed its machine, and is to be deleted.
    Lingering,
}
