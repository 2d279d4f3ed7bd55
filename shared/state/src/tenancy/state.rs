//! The tenants' part of the state.

use std::collections::BTreeMap;

use loadline_types::{
    Cluster, Pod, PodRole, PodShape, Timestamp,
    tenant::{Payers, TenantId},
};
use serde::{Deserialize, Serialize};

use super::{
    Admissions, BudgetReservation,
    changes::Changes,
    ledger::CostLedger,
    loads::{Loads, shape_of},
    meters::Meters,
    workload_peaks::{PodState, WorkloadPeaks, workload_of},
};
use crate::OperationId;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
pub struct Tenancy {
    pub(super) admissions: Admissions,
    #[serde(rename = "holds")]
    pub(super) reservations: BTreeMap<OperationId, BudgetReservation>,
    /// The API server was last seen to have the webhook that adds the gate.
    pub(super) webhook_registered: bool,
    /// The cloud and the cluster have each been read in full, so a rate that changes has really changed.
    pub(super) has_seen_all: bool,
    #[serde(rename = "books")]
    pub(super) ledger: CostLedger,
    pub(super) loads: Loads,
    pub(super) meters: Meters,
    #[serde(rename = "families")]
    pub(super) workload_peaks: WorkloadPeaks,
    pub(super) changes: Changes,
}

impl Tenancy {
    pub fn admissions(&self) -> &Admissions {
        &self.admissions
    }

    pub fn reservations(&self) -> &BTreeMap<OperationId, BudgetReservation> {
        &self.reservations
    }

    pub fn webhook_registered(&self) -> bool {
        self.webhook_registered
    }

    /// The latest time of any message.
    pub fn now(&self) -> Timestamp {
        self.ledger.now
    }

    /// Who pays for each idle node that provides spare capacity for demands.
    pub fn room_payers(&self) -> &BTreeMap<String, Payers> {
        &self.meters.room_payers
    }

    pub(crate) fn set_room_payers(&mut self, nodes: &BTreeMap<String, Payers>) {
        let before = std::mem::replace(&mut self.meters.room_payers, nodes.clone());
        before.keys().chain(nodes.keys()).for_each(|node| self.meters.touch_node(node));
        nodes.values().flat_map(Payers::keys).for_each(|tenant| self.changes.touch(tenant).grew = true);
    }

    pub(super) fn count_pod(&mut self, cluster: &Cluster, pod: &Pod, sign: i64, completed: bool) {
        let shape = shape_of(cluster, pod);
        let pod_state = match pod.node() {
            Some(node) => {
                self.meters.touch_node(node);
                if pod.is_terminating_or_released() { PodState::Uncounted } else { PodState::Bound }
            }
            None if shape.role == PodRole::Workload || pod.budget_gated || shape.tenant_scheduled => {
                self.admissions.count(pod, shape, sign)
            }
            None => PodState::Uncounted,
        };
        let completed = completed && shape.owner.as_ref().is_some_and(|owner| owner.kind == "Job");
        self.workload_peaks.count(shape, pod_state, sign, completed, self.ledger.now);
        if pod.node().is_some() {
            let tenant = cluster.tenant_of(shape);
            self.changes.touch(tenant);
            self.raise_peak(tenant, shape);
        }
    }

    /// After a budget exception the peak waits for the end of the message, when it is known whether the tenant can pay.
    fn raise_peak(&mut self, tenant: &TenantId, shape: &PodShape) {
        let Some((workload, _)) = workload_of(shape) else { return };
        if self.ledger.accounts.get(tenant).is_some_and(|account| account.baseline.excused) {
            self.changes.touch(tenant).workload_peaks.insert(workload);
        } else {
            self.workload_peaks.raise_peak(&workload);
        }
    }
}
