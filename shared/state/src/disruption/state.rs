//! Disruption's part of the state.

use std::collections::{BTreeMap, BTreeSet};

use loadline_types::{KeepCause, Key, Pod, Timestamp};
use serde::{Deserialize, Serialize};

use super::{Disruption, TerminationStep, guidance::WantedCost, moves::Moves, replacements::ReplacementBackoff};
use crate::{Backoff, OperationId};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
pub(crate) struct Disruptions {
    /// By pool: when a node was last deleted.
    pub(super) last_removal: BTreeMap<String, Timestamp>,

    #[serde(rename = "moves")]
    pub(super) disruptions: BTreeMap<OperationId, Disruption>,
    /// By node: why it is not scaled down.
    pub(super) kept: BTreeMap<String, KeepCause>,
    pub(super) unneeded: BTreeMap<String, Timestamp>,
    /// Nodes that a dry run would have removed, each with the ID of its disruption.
    pub(super) would_remove: BTreeMap<String, OperationId>,
    /// Machines whose removal was aborted, by ID.
    #[serde(rename = "spared")]
    pub(super) removal_backoff: BTreeMap<String, Backoff>,
    /// Machines for which a cheaper replacement was provisioned, by ID.
    pub(super) replacement_backoff: BTreeMap<String, ReplacementBackoff>,
    /// Machines that must go, and whose replacement is bought. If their drain is aborted, the next one buys no other.
    #[serde(rename = "succeeded")]
    pub(super) already_replaced: BTreeSet<String>,
    /// Nodes whose taints and cordon are to be removed, whether or not the watch cache shows any.
    #[serde(rename = "lifting")]
    pub(super) pending_untaint: BTreeSet<String>,
    /// The pods that are detached from their ReplicaSets, each with its node.
    pub(super) released: BTreeMap<Key, String>,
    pub(super) no_removal_until: Timestamp,
    /// Why machines that have no Node are not deleted now.
    pub(super) sweep_stopped: Option<String>,

    /// The nodes that scale-in is to empty next, which new pods are kept away from.
    pub(super) empty_next: BTreeSet<String>,
    /// The deletion costs that the sizer has asked for, until the watch cache shows them.
    pub(super) deletion_costs: BTreeMap<Key, WantedCost>,
    /// By workload: its evictions in the last day.
    pub(super) moved: BTreeMap<Key, Moves>,
}

impl Disruptions {
    /// A copy with only the operations that are under way.
    pub(crate) fn subset(&self) -> Self {
        Self { disruptions: self.disruptions.clone(), pending_untaint: self.pending_untaint.clone(), ..Self::default() }
    }

    /// Asks scaler-executor to remove loadline's taints and cordon from the node.
    pub(crate) fn request_untaint(&mut self, node: String) {
        self.pending_untaint.insert(node);
    }

    pub(crate) fn on_untainted(&mut self, node: &str) {
        self.pending_untaint.remove(node);
    }

    pub(crate) fn on_sweep(&mut self, why: Option<String>) {
        self.sweep_stopped = why;
    }

    /// Each such node then loses its `PreferNoSchedule` taint, and its wait for `scaleDown.after` starts again.
    pub(crate) fn forget_unneeded_nodes(&mut self) {
        self.unneeded.clear();
    }

    /// Forgets the dry-run removal of one node, or with `None`, of every node.
    pub(crate) fn forget_dry_run_removals(&mut self, node: Option<&str>) {
        match node {
            Some(node) => drop(self.would_remove.remove(node)),
            None => self.would_remove.clear(),
        }
    }

    /// `pod` is `None` if it has been deleted.
    pub(crate) fn track_released(&mut self, key: &Key, pod: Option<&Pod>) {
        match pod.filter(|pod| pod.released && pod.terminating.is_none()).and_then(Pod::node) {
            Some(node) => self.released.insert(key.clone(), node.to_owned()),
            None => self.released.remove(key),
        };
    }

    /// The previous leader may have sent any delete or reboot, and that call may still take effect.
    pub(crate) fn assume_calls_in_flight(&mut self, until: Timestamp) {
        for termination in self.disruptions.values_mut().flat_map(|disruption| &mut disruption.terminations) {
            if matches!(termination.step, TerminationStep::Deleting | TerminationStep::Rebooting) {
                termination.in_flight_until = Some(until);
            }
        }
    }

    pub(crate) fn forget_pool(&mut self, pool: &str) {
        self.last_removal.remove(pool);
    }
}
