//! The planner's inputs and results. Hosts and offers are indices into the snapshot.

use std::collections::{BTreeMap, BTreeSet};

use loadline_types::{KeepCause, Key, Money, PendingCause, RemoveReason};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ScaleUpLimits {
    /// Money left for new nodes.
    pub hourly: Option<Money>,
    /// Further nodes that the cloud allows.
    pub nodes: Option<u32>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Request {
    /// Unbound pods to place, those in `Host::reserved` included.
    pub pods: Vec<Key>,
    /// Pods that kube-scheduler has not bound although they seem to fit. They go only on nodes that are not running
    /// yet.
    pub not_on_running: BTreeSet<Key>,
    pub limits: ScaleUpLimits,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NewNode {
    pub offer: usize,
    pub pods: Vec<Key>,
}

/// Each pod of the request is in exactly one of the lists.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ScaleUpPlan {
    pub add: Vec<NewNode>,
    /// Each pod with the index of its host in the snapshot.
    pub on_existing_nodes: Vec<(Key, usize)>,
    pub unplaceable: Vec<(Key, PendingCause)>,
}

/// Nodes that are removed together, their replacements, and where their pods are rescheduled.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PlannedDisruption {
    pub reason: RemoveReason,
    pub remove: Vec<usize>,
    pub add: Vec<NewNode>,
    pub on_existing_nodes: Vec<(Key, usize)>,
    /// The hourly saving. It can be negative only for drift.
    pub saving: Money,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Scope {
    /// The nodes that may be removed; `None` allows any.
    pub only: Option<BTreeSet<String>>,
    /// The most nodes to remove from each pool; a pool that is not named has no limit. Set it when the disruptions will
    /// start now: only then do they share PodDisruptionBudgets, and are replacements checked against each other.
    pub at_once: Option<BTreeMap<String, usize>>,
    /// Nodes that the caller keeps for its own reasons.
    pub blocked: BTreeMap<String, KeepCause>,
    /// Nodes that may be removed, but for which no cheaper node is provisioned now, each with the reason.
    pub not_replaced: BTreeMap<String, KeepCause>,
    /// Nodes that are due for removal, and so receive no evicted pods.
    pub due_for_removal: BTreeSet<String>,
    /// Nodes to try first, so that the answer is stable from pass to pass.
    pub first: Vec<String>,
    /// By node: the least that removing it must save an hour, to pay for its evictions.
    pub least_saving: BTreeMap<String, Money>,
    pub limits: ScaleUpLimits,
}

/// Each host of a pool is in one disruption or in `kept`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Consolidation {
    pub disruptions: Vec<PlannedDisruption>,
    /// Unneeded nodes that are in `kept` only because Jobs run on them. Empty when `Scope::at_once` is set.
    pub winding_down: Vec<usize>,
    pub kept: Vec<(usize, KeepCause)>,
}

/// The cluster's end state, once all scale-up and consolidation is done.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Plan {
    pub add: Vec<NewNode>,
    pub on_existing_nodes: Vec<(Key, usize)>,
    pub remove: Vec<(usize, RemoveReason)>,
    pub kept: Vec<(usize, KeepCause)>,
    pub unplaceable: Vec<(Key, PendingCause)>,
}
