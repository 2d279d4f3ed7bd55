//! Read-only access to the state of disruption.

use std::collections::{BTreeMap, BTreeSet};

use loadline_types::{KeepCause, Key, Timestamp};

use super::Disruption;
use crate::{Backoff, OperationId, State};

impl State {
    pub fn last_removal(&self) -> &BTreeMap<String, Timestamp> {
        &self.disruption.last_removal
    }

    pub fn disruptions(&self) -> &BTreeMap<OperationId, Disruption> {
        &self.disruption.disruptions
    }

    pub fn kept(&self) -> &BTreeMap<String, KeepCause> {
        &self.disruption.kept
    }

    pub fn unneeded(&self) -> &BTreeMap<String, Timestamp> {
        &self.disruption.unneeded
    }

    pub fn would_remove(&self) -> &BTreeMap<String, OperationId> {
        &self.disruption.would_remove
    }

    pub fn removal_backoff(&self) -> &BTreeMap<String, Backoff> {
        &self.disruption.removal_backoff
    }

    pub fn pending_untaint(&self) -> &BTreeSet<String> {
        &self.disruption.pending_untaint
    }

    pub fn released(&self) -> &BTreeMap<Key, String> {
        &self.disruption.released
    }

    pub fn no_removal_until(&self) -> Timestamp {
        self.disruption.no_removal_until
    }

    pub fn sweep_stopped(&self) -> Option<&String> {
        self.disruption.sweep_stopped.as_ref()
    }
}
