//! What one message has changed for the ledger.

use std::collections::{BTreeMap, BTreeSet};

use loadline_types::tenant::TenantId;
use serde::{Deserialize, Serialize};

use super::activity::Activity;

/// What the message being folded has changed. Between messages, nothing.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
pub(super) struct Changes {
    /// Prices, pools, or who owns them.
    pub(super) terms: bool,
    pub(super) claims: bool,
    pub(super) namespaces: BTreeSet<String>,
    #[serde(skip)]
    pub(super) tenants: BTreeMap<TenantId, Activity>,
}

impl Changes {
    pub(super) fn of(&mut self, tenant: &TenantId) -> &mut Activity {
        self.tenants.entry(tenant.clone()).or_default()
    }
}
