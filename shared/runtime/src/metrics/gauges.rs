//! Gauges, read from the folded state. Each comes from one service's leader, so that sums count nothing twice.

use std::collections::{BTreeMap, btree_map::Entry};

use loadline_state::{Role, Stage, State, tenancy::BudgetStatus};
use loadline_types::{Money, Period, Timestamp};
use prometheus::{GaugeVec, Opts, Registry, proto::MetricFamily};

use super::label::variant;
use crate::services::{ROLES, is_optional};

/// Pools past this many, in name order, are summed under `OTHER_POOLS`. No real pool can have either label below.
const MAX_POOLS: usize = 100;
const MAX_TENANTS: usize = 1_000;
const OTHER_POOLS: &str = "(other)";
const NO_POOL: &str = "(none)";

pub(super) struct Gauge {
    name: &'static str,
    /// The labels besides `cluster`.
    labels: &'static [&'static str],
    help: &'static str,
}

macro_rules! gauges {
    ($($vis:vis $id:ident = $name:literal $labels:tt $help:literal;)+) => {
        $($vis const $id: Gauge = Gauge { name: $name, labels: &$labels, help: $help };)+
    };
}

gauges! {
    pub(super) LEADER_STATUS = "loadline_standing" ["role", "standing"] "1 for how this replica stands.";
    LAST_MESSAGE = "loadline_last_message_timestamp_seconds" ["role"] "When a service last wrote; 0 if never.";
    PENDING_PODS = "loadline_waiting_pods" ["reason"] "Pods for which the scheduler has found no node.";
    DEMANDS = "loadline_demands" ["status"] "Open demands, and entries of headroom.";
    KEPT_NODES = "loadline_kept_nodes" ["reason"] "Nodes that are not scaled down.";
    SCALE_DOWN_REVIEW_AGE = "loadline_scale_down_pass_age_seconds" [] "How long the cluster has had changes that no pass over its nodes has seen.";
    WATCH_CACHE_AGE = "loadline_facts_age_seconds" ["observer"] "Time since the API server confirmed an observer's watches.";
    WATCH_CACHE_FRESH = "loadline_facts_fresh" ["observer"] "1 if an observer's watch cache is synced and fresh.";
    COMMITTED = "loadline_committed_hourly_cost" [] "The hourly price of all that is running or approved.";
    LIMIT = "loadline_hourly_cost_limit" [] "The cluster's maxHourlyCost.";
    TENANTS = "loadline_tenants" ["standing"] "Tenants that have a budget.";
    TENANT_RATE = "loadline_tenant_hourly_cost" ["tenant"] "What a tenant spends an hour, with its reservations.";
    TENANT_SPENT = "loadline_tenant_month_cost" ["tenant"] "What a tenant has spent this month.";
    TENANT_BUDGET = "loadline_tenant_budget" ["tenant", "per"] "A tenant's budget.";
    GATED_PODS = "loadline_held_pods" [] "Pods that wait at the gate for budget or limits.";
    NODES = "loadline_nodes" ["pool"] "Machines that the cloud has or is building.";
    COST = "loadline_hourly_cost" ["pool"] "The hourly price of the machines that have one.";
    SLOWED = "loadline_pool_slowed" ["pool"] "1 while a pool's scale-up is slowed, as its new nodes go unused.";
    UNPRICED = "loadline_unpriced_nodes" [] "Machines whose size has no price.";
    PURCHASES = "loadline_open_purchases" ["stage"] "Purchases under way.";
    TERMINATING_NODES = "loadline_leaving_nodes" [] "Nodes that are being removed.";
    TROUBLE = "loadline_cloud_trouble" ["kind"] "1 while the cloud is in the way.";
    UNHEALTHY = "loadline_unhealthy_nodes" [] "Nodes that are down or unhealthy, whether or not repair is on.";
    PAUSED = "loadline_paused" ["scope"] "1 while a pause is in force.";
    DRY_RUN = "loadline_dry_run" [] "1 if nothing is changed.";
    AUTOSCALERS = "loadline_autoscalers" ["state"] "WorkloadAutoscalers.";
    MEMBER_UP = "loadline_member_reachable" ["member"] "1 while a MemberCluster can be used.";
}

/// One loop's gauges at one moment.
#[derive(Default)]
pub(super) struct Readings(Vec<(&'static Gauge, Vec<String>, f64)>);

fn amount(money: Money) -> f64 {
    money.millionths() as f64 / 1e6
}

impl Readings {
    /// Visits pending pods, kept nodes and operations, but never running pods, which are too many.
    pub(super) fn of(role: Role, state: &State, review_age: Period, now: Timestamp) -> Self {
        let mut readings = Self::default();
        // Every service reports these for all, so that a dead service shows while any other still runs.
        for service in ROLES.into_iter().filter(|service| !is_optional(*service) || *service == role) {
            let at = state.leaders().get(&service).map_or(0, |leader| leader.now.0);
            readings.set(&LAST_MESSAGE, &[service.name()], at as f64 / 1e3);
        }
        match role {
            // pod-observer reports pending pods, so that they still show when the sizer is down.
            Role::PodObserver => {
                readings.pending_pods(state);
                let scope = state.pause(now).map(|pause| pause.removals_only);
                readings.flag(&PAUSED, &["removals"], scope == Some(true));
                readings.flag(&PAUSED, &["all"], scope == Some(false));
            }
            Role::NodeHealth => readings.set(&UNHEALTHY, &[], state.unhealthy_nodes(now).count() as f64),
            Role::Sizer => {
                readings.watch_caches(state, now);
                readings.set(&SCALE_DOWN_REVIEW_AGE, &[], review_age.as_millis().max(0) as f64 / 1e3);
                let demands = state.demands();
                let progress = demands
                    .open()
                    .values()
                    .filter_map(|open| open.progress.as_ref())
                    .chain(demands.headroom().values());
                readings.tally(&DEMANDS, &["Ready", "OverBudget", "Blocked"], progress.map(|progress| progress.status));
                readings.tally(&KEPT_NODES, &["Needed"], state.kept().values().map(|keep| keep.reason));
            }
            Role::QuotaGate => readings.budget(state),
            Role::ScalerExecutor => {
                readings.pools(state);
                readings.operations(state, now);
            }
            Role::HpaFederator => readings.workloads(state),
        }
        readings
    }

    fn set(&mut self, gauge: &'static Gauge, labels: &[&str], value: f64) {
        self.0.push((gauge, labels.iter().map(|label| (*label).to_owned()).collect(), value));
    }

    pub(super) fn flag(&mut self, gauge: &'static Gauge, labels: &[&str], value: bool) {
        self.set(gauge, labels, value.into());
    }

    /// Counts the values by variant. The labels in `always` are reported even at zero.
    fn tally<T: Ord + std::fmt::Debug>(
        &mut self,
        gauge: &'static Gauge,
        always: &[&str],
        all: impl Iterator<Item = T>,
    ) {
        let mut counts: BTreeMap<T, u32> = BTreeMap::new();
        all.for_each(|value| *counts.entry(value).or_default() += 1);
        let mut named: BTreeMap<String, u32> = always.iter().map(|label| ((*label).to_owned(), 0)).collect();
        named.extend(counts.iter().map(|(value, count)| (variant(value), *count)));
        named.into_iter().for_each(|(label, count)| self.set(gauge, &[&label], count.into()));
    }

    fn workloads(&mut self, state: &State) {
        #[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
        enum Activity {
            Scaling,
            Idle,
            Failing,
        }
        let replicas = state.replicas();
        let ours = replicas
            .autoscalers()
            .values()
            .filter(|autoscaler| autoscaler.spec.as_ref().is_some_and(|spec| spec.scaling.is_some()));
        let activities = ours.map(|autoscaler| match &autoscaler.scaling_decision {
            _ if !autoscaler.failures.is_empty() => Activity::Failing,
            Some(scaling_decision) if scaling_decision.recommendations.iter().any(|bid| bid.error.is_some()) => {
                Activity::Failing
            }
            Some(scaling_decision) if scaling_decision.withheld.is_none() => Activity::Scaling,
            _ => Activity::Idle,
        });
        self.tally(&AUTOSCALERS, &["Scaling", "Idle", "Failing"], activities);
        replicas.members().keys().for_each(|name| self.flag(&MEMBER_UP, &[name], replicas.is_up(name)));
    }

    fn pending_pods(&mut self, state: &State) {
        self.tally(&PENDING_PODS, &[], state.pending_reasons().values().map(|explained| explained.wait.reason));
        let dry_run_purchases = state.purchases().values().filter(|purchase| purchase.stage == Stage::WouldDo);
        let dry_run_pods: usize = dry_run_purchases.map(|purchase| purchase.spec.pods.len()).sum();
        self.set(&PENDING_PODS, &["Unanswered"], state.unplanned_pods().len() as f64);
        self.set(&PENDING_PODS, &["NodeComing"], state.reserved().len().saturating_sub(dry_run_pods) as f64);
        self.set(&PENDING_PODS, &["DryRun"], dry_run_pods as f64);
    }

    fn watch_caches(&mut self, state: &State, now: Timestamp) {
        for observer in [Role::PodObserver, Role::NodeHealth] {
            self.flag(
                &WATCH_CACHE_FRESH,
                &[observer.name()],
                state.fresh_until(observer).is_some_and(|until| now < until),
            );
            if let Some(alive) = state.leaders().get(&observer).and_then(|leader| leader.alive) {
                self.set(&WATCH_CACHE_AGE, &[observer.name()], (now - alive).as_millis().max(0) as f64 / 1e3);
            }
        }
    }

    fn tenants(&mut self, state: &State) {
        let budget_statuses = state.budget_statuses();
        for status in budget_statuses.iter().take(MAX_TENANTS) {
            let (tenant, budget) = (status.id.as_str(), status.budget);
            self.set(&TENANT_RATE, &[tenant], amount(status.rate));
            self.set(&TENANT_SPENT, &[tenant], amount(status.spent));
            for (per, cap) in [("hour", budget.hourly), ("month", budget.monthly)] {
                cap.into_iter().for_each(|cap| self.set(&TENANT_BUDGET, &[tenant, per], amount(cap)));
            }
        }
        let levels = budget_statuses.iter().filter(|status| status.budget.has_cap()).map(BudgetStatus::level);
        self.tally(&TENANTS, &["WithinBudget", "NearLimit", "Overdrawn"], levels);
        self.set(
            &GATED_PODS,
            &[],
            state.tenancy().admissions().queues.values().map(|queue| queue.gated.len() as f64).sum(),
        );
    }

    fn budget(&mut self, state: &State) {
        self.tenants(state);
        if let Some(cost) = state.hourly_cost().ok().filter(|_| state.cloud().has_been_listed()) {
            self.set(&COMMITTED, &[], amount(cost));
        }
        if let Some(limit) = state.settings(Role::QuotaGate).max_hourly_cost {
            self.set(&LIMIT, &[], amount(limit));
        }
    }

    fn pools(&mut self, state: &State) {
        if !state.cloud().has_been_listed() {
            return;
        }
        let named = state.cluster.pools.keys().take(MAX_POOLS).map(String::as_str);
        let mut pools: BTreeMap<&str, (f64, Money)> = named.map(|name| (name, (0.0, Money::ZERO))).collect();
        let mut unpriced = 0.0;
        for node_pool in state.inventory.node_pools.values() {
            let label = match node_pool.owner(&state.cluster) {
                Some(pool) if pools.contains_key(pool.name.as_str()) => &pool.name,
                Some(_) => OTHER_POOLS,
                None => NO_POOL,
            };
            let (nodes, cost) = pools.entry(label).or_insert((0.0, Money::ZERO));
            *nodes += f64::from(node_pool.billable());
            match state.inventory.price(&state.cluster, &node_pool.size) {
                Some(price) => *cost += price.times(node_pool.billable()),
                None => unpriced += f64::from(node_pool.billable()),
            }
        }
        for (pool, (nodes, cost)) in pools {
            self.set(&NODES, &[pool], nodes);
            self.set(&COST, &[pool], amount(cost));
        }
        self.set(&UNPRICED, &[], unpriced);
    }

    fn operations(&mut self, state: &State, now: Timestamp) {
        let usual = ["Proposed", "Approved", "Ordering", "Placed", "Steering", "Landing", "WouldDo"];
        let mut stages: BTreeMap<String, u32> = usual.map(|stage| (stage.to_owned(), 0)).into();
        state.purchases().values().for_each(|purchase| *stages.entry(variant(&purchase.stage)).or_default() += 1);
        stages.into_iter().for_each(|(stage, count)| self.set(&PURCHASES, &[&stage], count.into()));
        self.set(&TERMINATING_NODES, &[], state.terminations().count() as f64);

        let cloud = state.cloud();
        self.flag(&TROUBLE, &["Unreadable"], cloud.last_error().is_some());
        self.flag(&TROUBLE, &["Denied"], cloud.denied().is_some_and(|denied| now < denied.until));
        let mut quotas = cloud.quota().into_iter().map(|quota| &quota.backoff).chain(cloud.over_quota().values());
        self.flag(&TROUBLE, &["Quota"], quotas.any(|quota| now < quota.until));
        self.flag(&TROUBLE, &["NotStarting"], cloud.not_starting().values().any(|pool| now < pool.until));
        self.flag(&TROUBLE, &["MissingNodes"], state.sweep_stopped().is_some());
        self.flag(&TROUBLE, &["Size"], cloud.size_backoff().values().any(|size| now < size.until));
        for pool in state.cluster.pools.keys().take(MAX_POOLS) {
            self.flag(&SLOWED, &[pool], state.slowed_pools(now).any(|(slowed, _)| slowed == pool));
        }
        self.flag(&DRY_RUN, &[], state.is_dry_run());
    }
}

/// The gauges of one scrape. They are rebuilt each time, so that no series outlives its object.
#[derive(Default)]
pub(super) struct Scrape {
    registry: Registry,
    gauges: BTreeMap<&'static str, GaugeVec>,
}

impl Scrape {
    pub(super) fn add(&mut self, cluster: &str, readings: &Readings) -> prometheus::Result<()> {
        for (gauge, labels, value) in &readings.0 {
            let family = match self.gauges.entry(gauge.name) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(place) => {
                    let names = [&["cluster"], gauge.labels].concat();
                    let family = GaugeVec::new(Opts::new(gauge.name, gauge.help), &names)?;
                    self.registry.register(Box::new(family.clone()))?;
                    place.insert(family)
                }
            };
            let values: Vec<&str> = [cluster].into_iter().chain(labels.iter().map(String::as_str)).collect();
            let series = family.get_metric_with_label_values(&values)?;
            // Several services in one process each report the last messages.
            series.set(series.get().max(*value));
        }
        Ok(())
    }

    pub(super) fn gather(&self) -> Vec<MetricFamily> {
        self.registry.gather()
    }
}
