//! Computes the status of each `Tenant`, and whether it has changed enough to be written.

use std::collections::{BTreeMap, BTreeSet};

use loadline_state::{
    Role, State,
    tenancy::{BudgetStatus, Level, start_of_month},
};
use loadline_types::{
    Condition, Money, Period, Timestamp, keys,
    tenant::{Tenant, TenantStatus},
};

/// `spent` never stops changing, so it is written when it has moved by a hundredth of the budget, or after this.
const REFRESH: Period = Period::mins(60);
const WRITES_PER_ROUND: usize = 200;

pub(crate) struct StatusUpdate {
    pub(crate) tenant: String,
    pub(crate) status: TenantStatus,
    /// Set if it has just come near its budget, or exceeded it.
    pub(crate) warning: Option<BudgetStatus>,
}

/// Nothing is written while the state is incomplete or stale, as a lost journal is rebuilt from the status.
pub(crate) fn updates(state: &State) -> Vec<StatusUpdate> {
    let now = state.tenancy().now();
    if !state.cloud().has_been_listed() || state.watch_cache_fresh_until().is_none_or(|until| until <= now) {
        return Vec::new();
    }
    let index = TenantIndex::of(state);
    let update = |tenant: &Tenant| {
        let budget_status = state.budget_status(&tenant.id);
        let (status, written) = (index.status(tenant, &budget_status), tenant.status.clone().unwrap_or_default());
        let conditions_changed = [
            (&status.ready, &written.ready),
            (&status.enforced, &written.enforced),
            (&status.within_budget, &written.within_budget),
        ]
        .iter()
        .any(|(new, old)| new != old);
        let worse =
            status.within_budget.reason != written.within_budget.reason && budget_status.level() > Level::WithinBudget;
        let due = conditions_changed || figures_changed(&written, &status, tenant.budget.monthly);
        let update = StatusUpdate { tenant: tenant.name.clone(), status, warning: worse.then_some(budget_status) };
        due.then_some(((!conditions_changed, written.as_of), update))
    };
    let mut due: Vec<_> = state.cluster.tenants.all().filter_map(|tenant| update(tenant)).collect();
    due.sort_by_key(|(urgency, _)| *urgency);
    due.into_iter().take(WRITES_PER_ROUND).map(|(_, update)| update).collect()
}

fn figures_changed(written: &TenantStatus, new: &TenantStatus, monthly: Option<Money>) -> bool {
    let difference = (new.spent - written.spent).max(written.spent - new.spent);
    let stale = written.as_of + REFRESH <= new.as_of || written.as_of < start_of_month(new.as_of, 0);
    written.rate != new.rate
        || difference > Money::ZERO
            && (stale
                || monthly
                    .is_some_and(|monthly| difference.times(100) >= monthly.max(Money::from_millionths(1_000_000))))
}

/// What can only be found by going through all tenants. The keys are names of `Tenant`s, except in `orgs`.
struct TenantIndex<'a> {
    state: &'a State,
    /// A namespace that it claims, and the tenant that has it.
    contested: BTreeMap<&'a str, (&'a str, &'a str)>,
    /// One of its namespaces in which pods are not gated.
    ungated: BTreeMap<&'a str, &'a str>,
    /// Those that have a namespace which opts in to the webhook.
    opted_in: BTreeSet<&'a str>,
    pools: BTreeMap<&'a str, &'a str>,
    /// By project: the organisations that have one of that name.
    orgs: BTreeMap<&'a str, Vec<&'a str>>,
}

impl<'a> TenantIndex<'a> {
    fn of(state: &'a State) -> Self {
        let cluster = &state.cluster;
        let pools =
            cluster.pools.values().filter_map(|pool| Some((pool.tenant.as_deref()?, pool.name.as_str()))).collect();
        let (contested, ungated, opted_in, orgs) = Default::default();
        let mut index = Self { state, contested, ungated, opted_in, pools, orgs };
        for (name, mut tenants) in cluster.tenants.claims() {
            let Some(holder) = tenants.next() else { continue };
            index.contested.extend(tenants.map(|tenant| (tenant, (name, holder))));
            let mode = cluster.namespaces.get(name).and_then(|it| it.labels.get(keys::ADMISSION));
            index.opted_in.extend(mode.map(|_| holder));
            if mode.is_none_or(|mode| mode != "gate") {
                index.ungated.entry(holder).or_insert(name);
            }
        }
        for tenant in cluster.tenants.all() {
            index.orgs.entry(tenant.id.project()).or_default().push(tenant.id.org());
        }
        index
    }

    fn status(&self, tenant: &Tenant, budget_status: &BudgetStatus) -> TenantStatus {
        let condition = |(ready, reason, message): (bool, &str, String)| Condition {
            generation: tenant.generation,
            ready,
            reason: reason.to_owned(),
            message,
        };
        TenantStatus {
            spent: budget_status.spent,
            rate: budget_status.rate,
            left: budget_status.left(),
            hourly_left: budget_status.hourly_left(),
            // Kubernetes keeps whole seconds.
            as_of: Timestamp(self.state.tenancy().now().0 / 1_000 * 1_000),
            ready: condition(self.ready(tenant, budget_status)),
            enforced: condition(self.enforced(tenant)),
            within_budget: condition(within_budget(budget_status)),
        }
    }

    fn ready(&self, tenant: &Tenant, budget_status: &BudgetStatus) -> (bool, &'static str, String) {
        let (id, checks_credits) = (&tenant.id, self.state.settings(Role::QuotaGate).credits.is_some());
        let other_org = self.orgs.get(id.project()).into_iter().flatten().find(|org| **org != id.org());
        if let Some(invalid) = &tenant.invalid {
            (false, "Invalid", invalid.clone())
        } else if let Some(other) = budget_status.name.as_ref().filter(|name| **name != tenant.name) {
            (
                false,
                "Duplicate",
                format!("the older Tenant {other} is {id} too, and its budget and limits apply to both"),
            )
        } else if let Some((namespace, holder)) = self.contested.get(tenant.name.as_str()) {
            (
                false,
                "NamespaceClaimed",
                format!("Tenant {holder} claims the namespace {namespace} too, and pays for it"),
            )
        } else if let Some(org) = other_org.filter(|_| checks_credits) {
            let risk = "a credit service that goes by project alone cannot tell them apart";
            (true, "ProjectNameShared", format!("{org} has a project named {} too; {risk}", id.project()))
        } else {
            (true, "Ready", format!("its spending is counted as {id}"))
        }
    }

    fn enforced(&self, tenant: &Tenant) -> (bool, &'static str, String) {
        let name = tenant.name.as_str();
        let ungated = self.ungated.get(name).copied().or((tenant.id == Default::default()).then_some("kube-system"));
        let (settings, tenants) = (self.state.settings(Role::QuotaGate), &self.state.cluster.tenants);
        let owns = |namespace: &&str| tenant.id != Default::default() && *tenants.of_namespace(namespace) == tenant.id;
        let exempt = settings.exempt_namespaces.0.iter().map(String::as_str).chain(["kube-system"]).find(owns);
        let has_webhook = settings.webhook.is_some() && self.state.tenancy().webhook_registered();
        if !tenant.budget.has_cap() {
            (false, "NoBudget", "it has no budget".to_owned())
        } else if !tenant.budget.enforce {
            (false, "WarnOnly", "budget.enforce is false".to_owned())
        } else if let Some(namespace) = exempt {
            (false, "Exempt", format!("the pods of its namespace {namespace} pass every budget"))
        } else if !has_webhook && (self.opted_in.contains(name) || ungated.is_none() && !self.pools.contains_key(name))
        {
            let cause = if settings.webhook.is_some() { "is not registered" } else { "is turned off" };
            (false, "NoWebhook", format!("no node is bought past its budget, but no pod is gated: the webhook {cause}"))
        } else if let Some(pool) = self.pools.get(name) {
            (true, "OwnPool", format!("it has the pool {pool} to itself"))
        } else if let Some(namespace) = ungated {
            let fix = format!("label the namespace {namespace} with {}=gate, or give it a pool", keys::ADMISSION);
            (
                false,
                "SharedNodes",
                format!("no node is bought past its budget, but its pods may take spare room; {fix}"),
            )
        } else {
            (true, "Gated", "its new pods are gated until it can pay for them".to_owned())
        }
    }
}

/// The messages hold no figure that changes, or the status would be rewritten all the time.
fn within_budget(budget_status: &BudgetStatus) -> (bool, &'static str, String) {
    match budget_status.level() {
        _ if !budget_status.budget.has_cap() => (true, "NoBudget", "it has no budget".to_owned()),
        Level::Overdrawn => (false, "Overdrawn", format!("{}, and has passed it", budget_status.terms())),
        Level::NearLimit if budget_status.is_past_budget() => (
            true,
            "NearLimit",
            format!("{}, which only idle room that it did not ask for passes", budget_status.terms()),
        ),
        Level::NearLimit => (true, "NearLimit", format!("{}, and has reached 80% of it", budget_status.terms())),
        Level::WithinBudget => (true, "WithinBudget", budget_status.terms()),
    }
}
