//! What one message has changed for the ledger.

use std::collections::{BTreeMap, BTreeSet};

use loadline_types::{Money, WorkloadKey, tenant::TenantId};
use serde::{Deserialize, Serialize};

/// What the message being folded has changed. It is empty between messages.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
pub(super) struct Changes {
    /// Prices, pools, or the owners of pools have changed.
    #[serde(rename = "terms")]
    pub(super) pricing: bool,
    pub(super) claims: bool,
    pub(super) namespaces: BTreeSet<String>,
    #[serde(skip)]
    pub(super) tenants: BTreeMap<TenantId, Activity>,
}

impl Changes {
    /// Notes that the message affects this tenant.
    pub(super) fn touch(&mut self, tenant: &TenantId) -> &mut Activity {
        self.tenants.entry(tenant.clone()).or_default()
    }
}

/// What the message being folded has done to one tenant.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Activity {
    /// The tenant asked for more than it had.
    pub(super) grew: bool,
    pub(super) lost_pods: bool,
    /// The `Tenant` has a new spec, by which its whole rate is judged.
    pub(super) spec_changed: bool,
    /// The price of the most expensive node whose cost was split again.
    pub(super) node_price: Money,
    /// The workloads whose peaks are raised only if the tenant turns out to be within its budget.
    pub(super) workload_peaks: BTreeSet<WorkloadKey>,
}
