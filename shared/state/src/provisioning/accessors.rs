//! Read-only access to the state of provisioning.

use std::collections::BTreeMap;

use loadline_types::{Key, Timestamp, WorkloadKey};

use super::{NodeUsageChecks, PendingReason, Purchase, UnconfirmedOrder, UnplannedSince};
use crate::{Backoff, OperationId, State};

impl State {
    pub fn unplanned_pods(&self) -> &BTreeMap<Key, UnplannedSince> {
        &self.provisioning.unplanned_pods
    }

    pub fn pending_reasons(&self) -> &BTreeMap<Key, PendingReason> {
        &self.provisioning.pending_reasons
    }

    pub fn reserved(&self) -> &BTreeMap<Key, OperationId> {
        &self.provisioning.reserved
    }

    pub fn landing_backoff(&self) -> &BTreeMap<Key, Backoff> {
        &self.provisioning.landing_backoff
    }

    pub fn trials(&self) -> &NodeUsageChecks {
        &self.provisioning.trials
    }

    pub fn growing(&self) -> &BTreeMap<WorkloadKey, Timestamp> {
        &self.provisioning.growing
    }

    pub fn last_op(&self) -> OperationId {
        self.provisioning.last_op
    }

    pub fn purchases(&self) -> &BTreeMap<OperationId, Purchase> {
        &self.provisioning.purchases
    }

    pub fn orders(&self) -> &BTreeMap<String, UnconfirmedOrder> {
        &self.provisioning.orders
    }

    pub fn capped(&self) -> bool {
        self.provisioning.capped
    }

    pub fn last_purchase(&self) -> &BTreeMap<String, Timestamp> {
        &self.provisioning.last_purchase
    }
}
