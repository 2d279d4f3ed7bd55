//! The entries of a chargeback report: what a cost is charged to, and the charges of a day.

use std::sync::Arc;

use loadline_types::{Money, Period, Timestamp, tenant::TenantId};
use serde::{Deserialize, Serialize};

/// What a cost is charged to.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Line {
    /// Empty for idle capacity that no pod caused.
    pub namespace: Arc<str>,
    /// `None` is the platform.
    pub tenant: Option<TenantId>,
    /// A `CapacityPool`, or a node pool that belongs to none.
    pub pool: Arc<str>,
}

/// An amount, or an hourly rate.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Charge {
    pub line: Line,
    /// The cost of what pods request.
    pub direct: Money,
    pub idle: Money,
}

/// One day in UTC. Its charges add up to `nodes` exactly.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Day {
    pub start: Timestamp,
    /// How much of the day the journal covers.
    pub recorded: Period,
    pub nodes: Money,
    pub charges: Vec<Charge>,
}
