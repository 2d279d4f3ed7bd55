//! Provisioning's part of the state.

use std::collections::BTreeMap;

use loadline_types::{Key, PendingCause, Timestamp, WorkloadKey};
use serde::{Deserialize, Serialize};

use super::{Failure, FailureKind, NodeUsageChecks, Purchase, Stage, UnconfirmedOrder};
use crate::{Backoff, OperationId};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
pub(crate) struct Provisioning {
    /// Pending pods that have neither a purchase nor a reason yet.
    #[serde(rename = "unanswered")]
    pub(super) unplanned_pods: BTreeMap<Key, UnplannedSince>,
    #[serde(rename = "waits")]
    pub(super) pending_reasons: BTreeMap<Key, PendingReason>,
    /// The purchase whose node each pending pod is planned onto.
    pub(super) reserved: BTreeMap<Key, OperationId>,
    /// Pending pods that were not scheduled on a node that was provisioned for them.
    #[serde(rename = "misses")]
    pub(super) landing_backoff: BTreeMap<Key, Backoff>,
    pub(super) trials: NodeUsageChecks,
    /// Owners that last asked for more pods, and when.
    pub(super) growing: BTreeMap<WorkloadKey, Timestamp>,

    pub(super) last_op: OperationId,
    pub(super) purchases: BTreeMap<OperationId, Purchase>,
    /// By node pool.
    pub(super) orders: BTreeMap<String, UnconfirmedOrder>,
    /// quota-gate has refused for lack of money, so plans keep within what is left.
    pub(super) capped: bool,
    /// By pool: when a purchase was last approved.
    pub(super) last_purchase: BTreeMap<String, Timestamp>,
}

/// When, and in which message, a pod came to need a plan.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct UnplannedSince {
    pub at: Timestamp,
    pub seq: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct PendingReason {
    pub wait: PendingCause,
    /// Since when the pod has had this reason code.
    pub since: Timestamp,
}

impl Provisioning {
    pub(crate) fn purchases(&self) -> &BTreeMap<OperationId, Purchase> {
        &self.purchases
    }

    /// A copy with only the operations that are under way.
    pub(crate) fn subset(&self) -> Self {
        Self { purchases: self.purchases.clone(), orders: self.orders.clone(), ..Self::default() }
    }

    /// Purchases and disruptions draw their IDs from one sequence.
    pub(crate) fn advance_last_op(&mut self, id: OperationId) {
        self.last_op = self.last_op.max(id);
    }

    /// Gives a node pool's new machines to its open purchases, oldest first. Returns the machines that are left over,
    /// and how many purchases still have none.
    pub(crate) fn assign_machines(&mut self, node_pool: &str, machines: Vec<String>) -> (Vec<String>, usize) {
        // Before an order may have been sent, a new machine is someone else's.
        let sent = self.orders.get(node_pool).is_some_and(|order| order.in_flight_until.is_some());
        let mut open = self.purchases.values_mut().filter(|purchase| {
            purchase.spec.node_pool == node_pool
                && purchase.machine.is_none()
                && (purchase.stage == Stage::Placed || purchase.stage == Stage::Ordering && sent)
        });
        let mut unexpected = Vec::new();
        for machine in machines {
            match open.next() {
                Some(purchase) => purchase.machine = Some(machine),
                None => unexpected.push(machine),
            }
        }
        (unexpected, open.count())
    }

    pub(crate) fn unassign_machine(&mut self, id: &str) {
        for purchase in self.purchases.values_mut().filter(|purchase| purchase.machine.as_deref() == Some(id)) {
            purchase.machine = None;
        }
    }

    /// The previous leader may have sent any open order, and that call may still take effect.
    pub(crate) fn assume_orders_in_flight(&mut self, until: Timestamp) {
        for order in self.orders.values_mut() {
            order.in_flight_until = Some(until);
            // The journal may be a backup, and the order long out of date. Unless it took effect, its pods are planned
            // again.
            order.refusal.get_or_insert(Failure::new(FailureKind::Void, "it was ordered before a takeover"));
        }
    }

    pub(crate) fn drop_dry_run_purchases(&mut self, ids: &[OperationId]) {
        self.purchases.retain(|id, purchase| {
            !(ids.contains(id) && purchase.stage == Stage::WouldDo && purchase.spec.pods.is_empty())
        });
    }

    pub(crate) fn forget_pool(&mut self, pool: &str) {
        self.last_purchase.remove(pool);
    }
}
