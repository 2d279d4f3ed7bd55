//! Builds the overview's rows for tenants' budgets and open demands.

use loadline_state::{State, demand::Progress, tenancy::Level};
use loadline_types::Timestamp;
use serde::Serialize;

use crate::when::roughly;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct TenantRow {
    pub(crate) name: String,
    pub(crate) hourly_cost: String,
    pub(crate) hourly_budget: Option<String>,
    pub(crate) month_cost: String,
    pub(crate) monthly_budget: Option<String>,
    /// Set if the tenant is invalid, near its limit or overdrawn.
    #[serde(rename = "standing")]
    pub(crate) status: Option<String>,
}

#[derive(Serialize)]
pub(crate) struct DemandRow {
    pub(crate) name: String,
    pub(crate) count: u32,
    pub(crate) requests: String,
    #[serde(rename = "standing")]
    pub(crate) status: String,
}

/// Empty if there is no `Tenant`, since all spending is then the default tenant's.
pub(crate) fn tenants(state: &State) -> Vec<TenantRow> {
    let budget_statuses = if state.cluster.tenants.is_empty() { Vec::new() } else { state.budget_statuses() };
    let rows = budget_statuses.into_iter().map(|status| {
        let invalid = state.cluster.tenants.get(&status.id).is_some_and(|tenant| tenant.invalid.is_some());
        let level = Some(status.level()).filter(|level| *level != Level::WithinBudget);
        TenantRow {
            hourly_cost: status.rate.to_string(),
            hourly_budget: status.budget.hourly.map(|budget| budget.to_string()),
            month_cost: status.spent.to_cents_string(),
            monthly_budget: status.budget.monthly.map(|budget| budget.to_cents_string()),
            status: if invalid { Some("Invalid".to_owned()) } else { level.map(|level| format!("{level:?}")) },
            name: status.name.unwrap_or_else(|| status.id.to_string()),
        }
    });
    rows.collect()
}

pub(crate) fn demands(state: &State, now: Timestamp) -> Vec<DemandRow> {
    let rows = state.demands().open().values().map(|open| {
        let demand = &open.demand;
        let (verb, at) = if now < demand.from { ("begins", demand.from) } else { ("ends", demand.until) };
        let progress = open.progress.as_ref().map_or("Accepted".to_owned(), Progress::to_string);
        DemandRow {
            name: demand.key.to_string(),
            count: demand.room.count,
            requests: demand.room.requests.to_string(),
            status: format!("{progress}; {verb} in {}", roughly(at - now)),
        }
    });
    rows.collect()
}
