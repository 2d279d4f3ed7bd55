//! One tenant's account in the ledger: its spending, its reserved budget and its pods' requests.

use std::collections::{BTreeMap, BTreeSet};

use loadline_types::{Money, Timestamp, tenant::weight};
use serde::{Deserialize, Serialize};

use super::{accrual::RunningTotal, baseline::Baseline, own_rate::OwnRate};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
pub(super) struct Account {
    /// This month's spending. Unlike the lines it keeps growing through a gap in the journal, as the nodes keep
    /// running.
    pub(super) spending: RunningTotal,
    #[serde(rename = "held")]
    pub(super) reserved: Money,
    /// The requests of its pods that have a node and are not terminating.
    pub(super) requested: BTreeMap<String, i64>,
    /// The machines whose idle capacity it alone pays for.
    pub(super) machines: BTreeSet<String>,
    pub(super) baseline: Baseline,
    pub(super) own_rate: Option<OwnRate>,
    /// The part of `spending` that is beyond its own rate.
    #[serde(rename = "unasked")]
    pub(super) involuntary_spending: RunningTotal,
    pub(super) daemons_change_until: Timestamp,
}

impl Account {
    pub(super) fn weight(&self) -> i64 {
        weight(&self.requested.iter().map(|(name, amount)| (name.as_str(), *amount)).collect())
    }
}
