//! Disruption's part of the state.

use std::collections::{BTreeMap, BTreeSet};

use loadline_types::{Keep, Key, Pod, Timestamp};
use serde::{Deserialize, Serialize};

use super::{Disruption, TerminationStep};
use crate::{Backoff, OpId};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
pub(crate) struct Disruptions {
    /// By pool.
    pub(super) last_removal: BTreeMap<String, Timestamp>,

    #[serde(rename = "moves")]
    pub(super) disruptions: BTreeMap<OpId, Disruption>,
    /// By node.
    pub(super) kept: BTreeMap<String, Keep>,
    pub(super) unneeded: BTreeMap<String, Timestamp>,
    /// Nodes that a dry run would have removed, with the move that said so.
    pub(super) would_remove: BTreeMap<String, OpId>,
    /// Machines whose removal was called off, by ID.
    #[serde(rename = "spared")]
    pub(super) removal_backoff: BTreeMap<String, Backoff>,
    /// Nodes whose marks are to be lifted, whether or not the facts show them.
    #[serde(rename = "lifting")]
    pub(super) pending_untaint: BTreeSet<String>,
    /// The pods that are out of their ReplicaSets, each with its node.
    pub(super) released: BTreeMap<Key, String>,
    pub(super) no_removal_until: Timestamp,
    /// Why machines that have no Node are not deleted now.
    pub(super) sweep_stopped: Option<String>,
}

impl Disruptions {
    /// With only the operations that are under way.
    pub(crate) fn subset(&self) -> Self {
        Self { disruptions: self.disruptions.clone(), pending_untaint: self.pending_untaint.clone(), ..Self::default() }
    }

    /// Has loadline's taints and cordon removed from the node.
    pub(crate) fn request_untaint(&mut self, node: String) {
        self.pending_untaint.insert(node);
    }

    pub(crate) fn untainted(&mut self, node: &str) {
        self.pending_untaint.remove(node);
    }

    pub(crate) fn set_sweep_stopped(&mut self, why: Option<String>) {
        self.sweep_stopped = why;
    }

    /// Its soft taint is then removed, and its wait begins anew.
    pub(crate) fn forget_unneeded_nodes(&mut self) {
        self.unneeded.clear();
    }

    /// Of one node, or with `None`, of all.
    pub(crate) fn forget_rehearsed_removals(&mut self, node: Option<&str>) {
        match node {
            Some(node) => drop(self.would_remove.remove(node)),
            None => self.would_remove.clear(),
        }
    }

    /// `None` for a pod that is gone.
    pub(crate) fn track_released(&mut self, key: &Key, pod: Option<&Pod>) {
        match pod.filter(|pod| pod.released && pod.terminating.is_none()).and_then(Pod::node) {
            Some(node) => self.released.insert(key.clone(), node.to_owned()),
            None => self.released.remove(key),
        };
    }

    /// The last leader may have sent any delete or reboot, and that call may still be on its way.
    pub(crate) fn doubt_calls(&mut self, until: Timestamp) {
        for termination in self.disruptions.values_mut().flat_map(|disruption| &mut disruption.terminations) {
            if matches!(termination.step, TerminationStep::Deleting | TerminationStep::Rebooting) {
                termination.doubt_until = Some(until);
            }
        }
    }

    pub(crate) fn forget_pool(&mut self, pool: &str) {
        self.last_removal.remove(pool);
    }
}
