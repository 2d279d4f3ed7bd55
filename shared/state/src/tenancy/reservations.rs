//! Budget that is reserved for a node, from its approval until it is billed or is known not to be built.

use loadline_types::{Money, tenant::TenantId};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct BudgetReservation {
    /// Each tenant's part of the hourly price.
    pub shares: Vec<(TenantId, Money)>,
    #[serde(rename = "cloud_pool")]
    pub(super) node_pool: String,
    /// The cloud may have taken its order.
    pub(super) ordered: bool,
    pub(super) machine: Option<String>,
}
