//! What is known of the cloud, beside its node pools and sizes.

use std::collections::{BTreeMap, BTreeSet};

use loadline_types::Timestamp;
use serde::{Deserialize, Serialize};

use crate::Backoff;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
pub struct Cloud {
    /// The node pools have been listed in full at least once.
    #[serde(rename = "known")]
    pub(super) has_been_listed: bool,
    /// The node pools have not been listed since quota-gate or scaler-executor last got a new leader.
    pub(super) unread: bool,
    /// Why the last call failed.
    #[serde(rename = "trouble")]
    pub(super) last_error: Option<String>,
    pub(super) upgrading: bool,
    /// Since when each machine has been known, or has been without its Node. By ID.
    pub(super) machines: BTreeMap<String, Timestamp>,
    /// Since when each node pool has been empty. Once its delete is sent, a future time, which postpones a second delete.
    pub(super) empty: BTreeMap<String, Timestamp>,
    /// Node pools in which an earlier call may still take effect, and until when.
    #[serde(rename = "unsettled")]
    pub(super) calls_in_flight: BTreeMap<String, Timestamp>,
    /// The record of calls in flight was lost, so any may take effect until then. The next listing after that clears
    /// this.
    #[serde(rename = "forgotten_calls")]
    pub(super) unknown_calls_until: Option<Timestamp>,
    pub(super) retiring: BTreeSet<String>,
    /// By size: the backoff after a size was sold out, rejected or never built.
    #[serde(rename = "set_aside")]
    pub(super) size_backoff: BTreeMap<String, Backoff>,
    pub(super) denied: Option<Backoff>,
    pub(super) quota: Option<Quota>,
    /// By size, where the quota is on CPUs and memory: neither this size nor any larger one fits in it.
    pub(super) over_quota: BTreeMap<String, Backoff>,
    /// By node pool: its machines do not become usable nodes. Pods wait for it, and get no more expensive size.
    pub(super) not_starting: BTreeMap<String, Backoff>,
    /// By pool: the size that is blamed for machines that never joined, or `None` once a second size has done the same.
    pub(super) never_joined: BTreeMap<String, Option<String>>,
    /// The machines of failed purchases, until they have a Node.
    pub(super) abandoned: BTreeSet<String>,
    /// The node pools whose target count is above the number of machines that they list.
    pub(super) unfilled: BTreeMap<String, Unfilled>,
}

impl Cloud {
    pub fn has_been_listed(&self) -> bool {
        self.has_been_listed
    }

    pub fn unread(&self) -> bool {
        self.unread
    }

    pub fn last_error(&self) -> Option<&String> {
        self.last_error.as_ref()
    }

    pub fn upgrading(&self) -> bool {
        self.upgrading
    }

    pub fn machines(&self) -> &BTreeMap<String, Timestamp> {
        &self.machines
    }

    pub fn empty(&self) -> &BTreeMap<String, Timestamp> {
        &self.empty
    }

    pub fn calls_in_flight(&self) -> &BTreeMap<String, Timestamp> {
        &self.calls_in_flight
    }

    pub fn unknown_calls_until(&self) -> Option<Timestamp> {
        self.unknown_calls_until
    }

    pub fn retiring(&self) -> &BTreeSet<String> {
        &self.retiring
    }

    pub fn size_backoff(&self) -> &BTreeMap<String, Backoff> {
        &self.size_backoff
    }

    pub fn denied(&self) -> Option<&Backoff> {
        self.denied.as_ref()
    }

    pub fn quota(&self) -> Option<&Quota> {
        self.quota.as_ref()
    }

    pub fn over_quota(&self) -> &BTreeMap<String, Backoff> {
        &self.over_quota
    }

    pub fn not_starting(&self) -> &BTreeMap<String, Backoff> {
        &self.not_starting
    }

    pub fn abandoned(&self) -> &BTreeSet<String> {
        &self.abandoned
    }

    pub fn unfilled(&self) -> &BTreeMap<String, Unfilled> {
        &self.unfilled
    }
}

/// A gap between a node pool's target count and the machines that it lists.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Unfilled {
    /// When the gap last grew.
    pub since: Timestamp,
    /// A purchase has failed waiting for this count, so loadline may lower it again.
    pub abandoned: bool,
}

/// The most machines that the account's quota leaves this cluster.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Quota {
    pub ceiling: u32,
    #[serde(rename = "back_off")]
    pub backoff: Backoff,
}

impl Cloud {
    pub(crate) fn on_cloud_call_failed(&mut self, detail: &str) {
        self.last_error = Some(detail.to_owned());
    }

    pub(crate) fn clear_denied_backoff(&mut self) {
        self.denied = None;
    }

    pub(crate) fn on_retiring(&mut self, node_pool: &str) {
        self.retiring.insert(node_pool.to_owned());
    }

    pub(crate) fn abandon_machine(&mut self, id: String) {
        self.abandoned.insert(id);
    }

    pub(crate) fn abandon_count(&mut self, node_pool: &str) {
        self.unfilled.entry(node_pool.to_owned()).and_modify(|unfilled| unfilled.abandoned = true);
    }

    pub(crate) fn machine_joined(&mut self, id: &str) {
        self.abandoned.remove(id);
    }

    pub(crate) fn machine_lost_its_node(&mut self, id: &str, now: Timestamp) {
        self.machines.insert(id.to_owned(), now);
    }

    pub(crate) fn forget_never_joined(&mut self, pool: &str) {
        self.never_joined.remove(pool);
    }
}
