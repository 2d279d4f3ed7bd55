//! Tenants against their budgets, and the demands that stand.

use loadline_model::{State, Timestamp, demand::Progress};
use serde::Serialize;

use super::when::roughly;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct TenantRow {
    pub(super) name: String,
    pub(super) hourly_cost: String,
    pub(super) hourly_budget: Option<String>,
    pub(super) month_cost: String,
    pub(super) monthly_budget: Option<String>,
    /// What is amiss, in a word or two.
    pub(super) standing: Option<String>,
}

#[derive(Serialize)]
pub(super) struct DemandRow {
    pub(super) name: String,
    pub(super) count: u32,
    pub(super) requests: String,
    pub(super) standing: String,
}

pub(super) fn tenants(state: &State, _now: Timestamp) -> Vec<TenantRow> {
    let rows = state.cluster.tenants.all().map(|tenant| {
        let status = tenant.status.clone().unwrap_or_default();
        TenantRow {
            name: tenant.name.clone(),
            hourly_cost: status.rate.to_string(),
            hourly_budget: tenant.budget.hourly.map(|budget| budget.to_string()),
            month_cost: status.spent.to_cents_string(),
            monthly_budget: tenant.budget.monthly.map(|budget| budget.to_cents_string()),
            standing: tenant.invalid.as_ref().map(|_| "Invalid".to_owned()),
        }
    });
    rows.collect()
}

pub(super) fn demands(state: &State, now: Timestamp) -> Vec<DemandRow> {
    let rows = state.demands.open.values().map(|open| {
        let demand = &open.demand;
        let (verb, at) = if now < demand.from { ("begins", demand.from) } else { ("ends", demand.until) };
        let progress = open.progress.as_ref().map_or("Accepted".to_owned(), Progress::to_string);
        DemandRow {
            name: demand.key.to_string(),
            count: demand.room.count,
            requests: demand.room.requests.to_string(),
            standing: format!("{progress}; {verb} in {}", roughly(at - now)),
        }
    });
    rows.collect()
}
