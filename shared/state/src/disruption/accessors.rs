//! Read-only access to the state of disruption.

use std::collections::{BTreeMap, BTreeSet};

use loadline_types::{Keep, Key, Timestamp};

use super::Move;
use crate::{OpId, SetAside, State};

impl State {
    pub fn last_removal(&self) -> &BTreeMap<String, Timestamp> {
        &self.disruption.last_removal
    }

    pub fn moves(&self) -> &BTreeMap<OpId, Move> {
        &self.disruption.moves
    }

    pub fn kept(&self) -> &BTreeMap<String, Keep> {
        &self.disruption.kept
    }

    pub fn unneeded(&self) -> &BTreeMap<String, Timestamp> {
        &self.disruption.unneeded
    }

    pub fn would_remove(&self) -> &BTreeMap<String, OpId> {
        &self.disruption.would_remove
    }

    pub fn spared(&self) -> &BTreeMap<String, SetAside> {
        &self.disruption.spared
    }

    pub fn lifting(&self) -> &BTreeSet<String> {
        &self.disruption.lifting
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
