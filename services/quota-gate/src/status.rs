//! What each `Tenant` should show, and when that is worth a write.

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

pub(crate) struct Update {
    pub(crate) tenant: String,
    pub(crate) status: TenantStatus,
    /// Set if it has just come near its budget, or passed it.
    pub(crate) warning: Option<BudgetStatus>,
}

/// Nothing is written from facts that are incomplete, as the status is what a lost journal is mended from.
pub(crate) fn updates(state: &State) -> Vec<Update> {
    let now = state.tenancy().now();
    if !state.cloud().known() || state.all_fresh_until().is_none_or(|until| until <= now) {
        return Vec::new();
    }
    let survey = Survey::of(state);
    let update = |tenant: &Tenant| {
        let standing = state.budget_status(&tenant.id);
        let (status, shown) = (survey.status(tenant, &standing), tenant.status.clone().unwrap_or_default());
        let news = [
            (&status.ready, &shown.ready),
            (&status.enforced, &shown.enforced),
            (&status.within_budget, &shown.within_budget),
        ]
        .iter()
        .any(|(new, old)| new != old);
        let worse = status.within_budget.reason != shown.within_budget.reason && standing.level() > Level::WithinBudget;
        let due = news || has_moved(&shown, &status, tenant.budget.monthly);
        let update = Update { tenant: tenant.name.clone(), status, warning: worse.then_some(standing) };
        due.then_some(((!news, shown.as_of), update))
    };
    let mut due: Vec<_> = state.cluster.tenants.all().filter_map(|tenant| update(tenant)).collect();
    due.sort_by_key(|(urgency, _)| *urgency);
    due.into_iter().take(WRITES_PER_ROUND).map(|(_, update)| update).collect()
}

fn has_moved(shown: &TenantStatus, new: &TenantStatus, monthly: Option<Money>) -> bool {
    let moved = (new.spent - shown.spent).max(shown.spent - new.spent);
    let stale = shown.as_of + REFRESH <= new.as_of || shown.as_of < start_of_month(new.as_of, 0);
    shown.rate != new.rate
        || moved > Money::ZERO
            && (stale
                || monthly.is_some_and(|monthly| moved.times(100) >= monthly.max(Money::from_millionths(1_000_000))))
}

/// What takes a look at all tenants, by each one's name.
struct Survey<'a> {
    state: &'a State,
    /// A namespace that it claims, and the tenant that has it.
    lost: BTreeMap<&'a str, (&'a str, &'a str)>,
    /// One of its namespaces in which pods are not held.
    ungated: BTreeMap<&'a str, &'a str>,
    /// Those that have a namespace which opts in to the webhook.
    opted_in: BTreeSet<&'a str>,
    pools: BTreeMap<&'a str, &'a str>,
    /// By project: the organisations that have one of that name.
    orgs: BTreeMap<&'a str, Vec<&'a str>>,
}

impl<'a> Survey<'a> {
    fn of(state: &'a State) -> Self {
        let cluster = &state.cluster;
        let pools =
            cluster.pools.values().filter_map(|pool| Some((pool.tenant.as_deref()?, pool.name.as_str()))).collect();
        let (lost, ungated, opted_in, orgs) = Default::default();
        let mut survey = Self { state, lost, ungated, opted_in, pools, orgs };
        for (name, mut tenants) in cluster.tenants.claims() {
            let Some(holder) = tenants.next() else { continue };
            survey.lost.extend(tenants.map(|tenant| (tenant, (name, holder))));
            let mode = cluster.namespaces.get(name).and_then(|it| it.labels.get(keys::ADMISSION));
            survey.opted_in.extend(mode.map(|_| holder));
            if mode.is_none_or(|mode| mode != "gate") {
                survey.ungated.entry(holder).or_insert(name);
            }
        }
        for tenant in cluster.tenants.all() {
            survey.orgs.entry(tenant.id.project()).or_default().push(tenant.id.org());
        }
        survey
    }

    fn status(&self, tenant: &Tenant, standing: &BudgetStatus) -> TenantStatus {
        let condition = |(ready, reason, message): (bool, &str, String)| Condition {
            generation: tenant.generation,
            ready,
            reason: reason.to_owned(),
            message,
        };
        TenantStatus {
            spent: standing.spent,
            rate: standing.rate,
            left: standing.left(),
            hourly_left: standing.hourly_left(),
            // Kubernetes keeps whole seconds.
            as_of: Timestamp(self.state.tenancy().now().0 / 1_000 * 1_000),
            ready: condition(self.ready(tenant, standing)),
            enforced: condition(self.enforced(tenant)),
            within_budget: condition(within_budget(standing)),
        }
    }

    fn ready(&self, tenant: &Tenant, standing: &BudgetStatus) -> (bool, &'static str, String) {
        let (id, checks_credits) = (&tenant.id, self.state.settings(Role::QuotaGate).credits.is_some());
        let namesake = self.orgs.get(id.project()).into_iter().flatten().find(|org| **org != id.org());
        if let Some(invalid) = &tenant.invalid {
            (false, "Invalid", invalid.clone())
        } else if let Some(other) = standing.name.as_ref().filter(|name| **name != tenant.name) {
            (
                false,
                "Duplicate",
                format!("the older Tenant {other} is {id} too, and its budget and limits hold for both"),
            )
        } else if let Some((namespace, holder)) = self.lost.get(tenant.name.as_str()) {
            (
                false,
                "NamespaceClaimed",
                format!("Tenant {holder} claims the namespace {namespace} too, and pays for it"),
            )
        } else if let Some(org) = namesake.filter(|_| checks_credits) {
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
        let holds = |namespace: &&str| tenant.id != Default::default() && *tenants.of_namespace(namespace) == tenant.id;
        let exempt = settings.exempt_namespaces.0.iter().map(String::as_str).chain(["kube-system"]).find(holds);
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
            (false, "NoWebhook", format!("no node is bought past its budget, but no pod is held: the webhook {cause}"))
        } else if let Some(pool) = self.pools.get(name) {
            (true, "OwnPool", format!("it has the pool {pool} to itself"))
        } else if let Some(namespace) = ungated {
            let mend = format!("label the namespace {namespace} with {}=gate, or give it a pool", keys::ADMISSION);
            (
                false,
                "SharedNodes",
                format!("no node is bought past its budget, but its pods may take spare room; {mend}"),
            )
        } else {
            (true, "Gated", "its new pods are held until it can pay for them".to_owned())
        }
    }
}

/// The messages hold no figure that changes, or the status would never rest.
fn within_budget(standing: &BudgetStatus) -> (bool, &'static str, String) {
    match standing.level() {
        _ if !standing.budget.has_cap() => (true, "NoBudget", "it has no budget".to_owned()),
        Level::Overdrawn => (false, "Overdrawn", format!("{}, and has passed it", standing.terms())),
        Level::NearLimit if standing.is_past_budget() => {
            (true, "NearLimit", format!("{}, which only idle room that it did not ask for passes", standing.terms()))
        }
        Level::NearLimit => (true, "NearLimit", format!("{}, and has reached 80% of it", standing.terms())),
        Level::WithinBudget => (true, "WithinBudget", standing.terms()),
    }
}
