//! Read-only access to the state of provisioning.

use std::collections::BTreeMap;

use loadline_types::{Key, Timestamp, WorkloadKey};

use super::{Arrival, Explained, OpenOrder, Purchase, Trials};
use crate::{OpId, SetAside, State};

impl State {
    pub fn unanswered(&self) -> &BTreeMap<Key, Arrival> {
        &self.provisioning.unanswered
    }

    pub fn waits(&self) -> &BTreeMap<Key, Explained> {
        &self.provisioning.waits
    }

    pub fn reserved(&self) -> &BTreeMap<Key, OpId> {
        &self.provisioning.reserved
    }

    pub fn misses(&self) -> &BTreeMap<Key, SetAside> {
        &self.provisioning.misses
    }

    pub fn trials(&self) -> &Trials {
        &self.provisioning.trials
    }

    pub fn growing(&self) -> &BTreeMap<WorkloadKey, Timestamp> {
        &self.provisioning.growing
    }

    pub fn last_op(&self) -> OpId {
        self.provisioning.last_op
    }

    pub fn purchases(&self) -> &BTreeMap<OpId, Purchase> {
        &self.provisioning.purchases
    }

    pub fn orders(&self) -> &BTreeMap<String, OpenOrder> {
        &self.provisioning.orders
    }

    pub fn capped(&self) -> bool {
        self.provisioning.capped
    }

    pub fn last_purchase(&self) -> &BTreeMap<String, Timestamp> {
        &self.provisioning.last_purchase
    }
}
