//! Purchases and removals: what is proposed, and how far each has come.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
};

use serde::{Deserialize, Serialize};

use crate::{
    Key, Labels, MachineRef, Money, Period, RemoveReason, ShapeId, Taint, Timestamp, WorkloadKey, tenancy::Payers,
};

/// Names one purchase or one move within a cluster's journal.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(transparent)]
pub struct OpId(pub u64);

impl fmt::Display for OpId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "#{}", self.0)
    }
}

/// A proposal to buy one node.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Buy {
    pub id: OpId,
    pub pool: String,
    pub size: String,
    pub cloud_pool: String,
    pub adopted: bool,
    pub price: Money,
    pub purpose: Purpose,
    /// The waiting pods that it is for.
    pub pods: BTreeSet<Key>,
    pub payers: Payers,
    /// It is only for pods that no budget may refuse: successors, and those of exempt namespaces.
    pub excused: bool,
    /// Proposed in a dry run, and so never to be carried out.
    pub dry_run: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Purpose {
    #[default]
    Pods,
    MinNodes,
    /// Ahead of its pods, for a demand or for headroom.
    Room,
    /// To take the pods of this move.
    Replacement(OpId),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Purchase {
    pub buy: Buy,
    pub stage: Stage,
    /// When it reached this stage, and in which message.
    pub since: Timestamp,
    pub seq: u64,
    pub machine: Option<String>,
    pub hold: Hold,
    #[serde(default)]
    pub bought_for: BoughtFor,
}

/// What a purchase was proposed for. Unlike its list of pods, it stays when they stop waiting.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct BoughtFor {
    pub at: Timestamp,
    /// Each with its namespace.
    pub shapes: BTreeMap<ShapeId, String>,
    pub one_is_bound: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Stage {
    Proposed,
    Approved,
    /// Part of an [`Order`] that the cloud has not confirmed.
    Ordering,
    /// The cloud is building it.
    Placed,
    /// Its node is usable, and its pods are being bound.
    Steering {
        node: String,
    },
    /// Its room stays reserved until the observers show the pods on it.
    Landing {
        node: String,
    },
    /// Ended by a dry run. It stays, as imagined room, so that it is not proposed again.
    WouldDo,
}

/// The cordon that keeps a new node empty until its pods can be bound.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Hold {
    NotYet,
    Since(Timestamp),
    Over,
}

impl Purchase {
    pub fn machine_ref(&self) -> Option<MachineRef> {
        Some(MachineRef { cloud_pool: self.buy.cloud_pool.clone(), id: self.machine.clone()? })
    }
}

/// The intent to set one cloud pool's count. A pool has one at a time.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Order {
    pub cloud_pool: String,
    /// The count that the pool must still have; `None` if it must not exist.
    pub from: Option<u32>,
    /// Lower than `from` only to withdraw a count that the cloud has not filled.
    pub to: u32,
    pub purchases: Vec<OpId>,
    /// What the pool is made with, if it must be.
    pub size: String,
    pub labels: Labels,
    pub taints: Vec<Taint>,
}

impl Order {
    pub fn is_withdrawal(&self) -> bool {
        self.from.is_some_and(|from| self.to < from)
    }

    /// Whether a pool with this count shows the order as carried out.
    pub fn is_met_by(&self, target: u32) -> bool {
        if self.is_withdrawal() { target <= self.to } else { target >= self.to }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct OpenOrder {
    pub order: Order,
    pub since: Timestamp,
    pub seq: u64,
    /// Set once it may have been sent: until when that call may still take effect.
    pub doubt_until: Option<Timestamp>,
    /// How many calls got no clear answer.
    pub unclear: u32,
    /// A refusal that came while an earlier call could still land.
    pub refusal: Option<Failure>,
}

/// Why a purchase did not end in a node.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Failure {
    pub kind: FailureKind,
    pub detail: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum FailureKind {
    /// Nothing is wrong with the size: the approval lapsed, or things changed. Plan again.
    Void,
    /// Sold out, rejected or never built. The size is set aside.
    Size,
    /// The account has room for only so many more machines.
    Quota { left: u32 },
    /// The token may not do this. Nothing is bought for a while.
    Denied,
    /// Its machine runs, and has no Node. That is taken for the size's fault until a second size does the same.
    NeverJoined,
    /// Its Node did not become usable, which a dearer size would not change.
    NotUsable,
}

impl Failure {
    pub fn new(kind: FailureKind, detail: impl Into<String>) -> Self {
        Self { kind, detail: detail.into() }
    }
}

/// A proposal to give back some nodes together.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Removal {
    pub id: OpId,
    pub reason: RemoveReason,
    pub nodes: Vec<Leaving>,
    /// Bought first.
    #[serde(default)]
    pub replacements: Vec<Buy>,
    /// How many of its nodes may be drained at a time.
    pub at_once: u32,
    #[serde(default)]
    pub dry_run: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Leaving {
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

impl Removal {
    pub fn never_started(id: OpId, leaving: Leaving) -> Self {
        let reason = RemoveReason::NeverStarted;
        Self { id, reason, nodes: vec![leaving], replacements: Vec::new(), at_once: 1, dry_run: false }
    }
}

impl Departure {
    /// When its drain has waited this long in vain. A StatefulSet makes no successor until the evicted pod has ended.
    pub fn stalls_at(&self, patience: Period) -> Timestamp {
        self.since
            + patience
            + if self.evicted > 0 && self.step == Step::Draining { self.leaving.grace } else { Period::ZERO }
    }
}

impl Leaving {
    pub fn name(&self) -> &str {
        self.node.as_deref().unwrap_or(&self.machine.id)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Move {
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
    pub departures: Vec<Departure>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Departure {
    pub leaving: Leaving,
    pub step: Step,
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

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Step {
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

impl Move {
    /// Whether nothing may be bought or tainted for it until the API server has been asked about its pods.
    pub fn awaits_vetting(&self) -> bool {
        !self.vetted
            && !self.started
            && self.reason.is_voluntary()
            && self.departures.iter().any(|it| it.leaving.pods > 0)
    }

    /// Whether any of its nodes can still be kept.
    pub fn is_reversible(&self) -> bool {
        self.departures.iter().any(|departure| departure.step < Step::Deleting)
    }
}

/// A back-off that grows with each failure.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SetAside {
    pub until: Timestamp,
    pub strikes: u32,
    pub why: String,
}
