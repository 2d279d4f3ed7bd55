//! What the planner is asked, and what it answers. Hosts and offers are indices into the snapshot.

use std::collections::{BTreeMap, BTreeSet};

use loadline_types::{Keep, Key, Money, RemoveReason, Wait};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ProvisionLimits {
    /// Money left for new nodes.
    pub hourly: Option<Money>,
    /// Further nodes that the cloud allows.
    pub nodes: Option<u32>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Request {
    /// Unbound pods to place, those in `Host::reserved` included.
    pub pods: Vec<Key>,
    /// The scheduler has refused these the room that we see: they go only on nodes that are not running yet.
    pub not_on_running: BTreeSet<Key>,
    pub limits: ProvisionLimits,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NewNode {
    pub offer: usize,
    pub pods: Vec<Key>,
}

/// Each pod of the request is in exactly one of the lists.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Provision {
    pub add: Vec<NewNode>,
    pub place: Vec<(Key, usize)>,
    pub unplaceable: Vec<(Key, Wait)>,
}

/// Nodes that go together, and where their pods find room.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PlannedDisruption {
    pub reason: RemoveReason,
    pub remove: Vec<usize>,
    pub add: Vec<NewNode>,
    pub place: Vec<(Key, usize)>,
    /// An hour. It can be negative only for drift.
    pub saving: Money,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Scope {
    /// The nodes that may go; `None` is any.
    pub only: Option<BTreeSet<String>>,
    /// The most nodes to remove from each pool; a pool that is not named has no limit. Give it when the moves will
    /// start now: only then do they share disruption budgets, and are replacements tried against each other.
    pub at_once: Option<BTreeMap<String, usize>>,
    /// Nodes that the caller keeps for its own reasons.
    pub blocked: BTreeMap<String, Keep>,
    /// Nodes that are due to go, and so take no pods.
    pub doomed: BTreeSet<String>,
    /// Nodes to try first, so that the answer is stable from pass to pass.
    pub first: Vec<String>,
    pub limits: ProvisionLimits,
}

/// Each host of a pool is in one move or in `kept`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Consolidation {
    pub disruptions: Vec<PlannedDisruption>,
    /// Those of the kept that only Jobs hold, and that are not needed. Given only when no moves are to start now.
    pub winding_down: Vec<usize>,
    pub kept: Vec<(usize, Keep)>,
}

/// Where things would end.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Plan {
    pub add: Vec<NewNode>,
    pub place: Vec<(Key, usize)>,
    pub remove: Vec<(usize, RemoveReason)>,
    pub kept: Vec<(usize, Keep)>,
    pub unplaceable: Vec<(Key, Wait)>,
}
