//! Summarises a cluster at one moment, for `status` and for the page.

use std::collections::BTreeMap;

use loadline_runtime::{ROLES, is_optional};
use loadline_state::{CostAllowance, Role, Stage, State};
use loadline_types::{Money, Phase, Timestamp};
use serde::Serialize;

use crate::{
    Journal,
    budgets::{self, DemandRow, TenantRow},
    in_progress::{OperationRow, in_progress},
    pending::{PendingRow, pending},
    text::tally,
    trouble, when,
};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Overview {
    pub(crate) cluster: String,
    pub(crate) time: String,
    pub(crate) now: Timestamp,
    seq: u64,
    pub(crate) dry_run: bool,
    /// Whatever blocks or slows scaling.
    pub(crate) warnings: Vec<String>,
    pub(crate) nodes: usize,
    pub(crate) pods: usize,
    #[serde(flatten)]
    pub(crate) cost: Cost,
    pub(crate) max_hourly_cost: Option<String>,
    pub(crate) hourly_left: Option<String>,
    pub(crate) pools: Vec<PoolRow>,
    #[serde(rename = "waiting")]
    pub(crate) pending: Vec<PendingRow>,
    pub(crate) tenants: Vec<TenantRow>,
    pub(crate) demands: Vec<DemandRow>,
    #[serde(rename = "underWay")]
    pub(crate) in_progress: Vec<OperationRow>,
    pub(crate) services: Vec<Service>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Cost {
    pub(crate) hourly_cost: String,
    pub(crate) monthly_cost: String,
}

impl Cost {
    pub(crate) fn of(hourly: Money, state: &State) -> Self {
        let monthly = hourly.times(state.inventory.capabilities.monthly_hours);
        Self { hourly_cost: hourly.to_string(), monthly_cost: monthly.to_cents_string() }
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct PoolRow {
    pub(crate) name: String,
    /// False for a node pool that no `CapacityPool` manages.
    pub(crate) managed: bool,
    pub(crate) nodes: usize,
    pub(crate) arriving: usize,
    pub(crate) leaving: usize,
    pub(crate) max_nodes: Option<u32>,
    pub(crate) sizes: String,
    #[serde(flatten)]
    pub(crate) cost: Cost,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Service {
    pub(crate) name: &'static str,
    /// `None` where the journal cannot tell: most services write only when something happens.
    pub(crate) alive: Option<bool>,
    pub(crate) last_wrote: Option<String>,
}

/// When each service's lease expires. A service whose lease could not be read is absent.
pub(crate) type Leases = BTreeMap<Role, Option<Timestamp>>;

pub(crate) async fn leases(journal: &Journal) -> Leases {
    let Some(log) = journal.live() else { return Leases::new() };
    let read = ROLES.map(|role| async move { Some((role, log.lease_ends(role).await.ok()?)) });
    futures::future::join_all(read).await.into_iter().flatten().collect()
}

/// What the cloud's machines cost an hour. A size with no price counts for nothing.
pub(crate) fn hourly(state: &State) -> Money {
    state.inventory.node_pools.values().map(|pool| price(state, &pool.size).times(pool.billable())).sum()
}

pub(crate) fn price(state: &State, size: &str) -> Money {
    state.inventory.price(&state.cluster, size).unwrap_or_default()
}

impl Overview {
    pub(crate) fn of(cluster: &str, state: &State, now: Timestamp, leases: &Leases) -> Self {
        Self {
            cluster: cluster.to_owned(),
            time: now.to_string(),
            now,
            seq: state.seq,
            dry_run: state.is_dry_run(),
            warnings: trouble::warnings(state, now),
            nodes: state.cluster.nodes.len(),
            pods: state.cluster.pods().len(),
            cost: Cost::of(hourly(state), state),
            max_hourly_cost: state.settings(Role::QuotaGate).max_hourly_cost.map(|limit| limit.to_string()),
            hourly_left: if let CostAllowance::Left { left, .. } = state.cost_allowance() {
                Some(left.to_string())
            } else {
                None
            },
            pools: pools(state, now),
            pending: pending(state, now),
            tenants: budgets::tenants(state),
            demands: budgets::demands(state, now),
            in_progress: in_progress(state, now),
            services: ROLES
                .into_iter()
                .filter(|role| !is_optional(*role) || state.leaders().contains_key(role))
                .map(|role| service(state, role, now, leases))
                .collect(),
        }
    }
}

fn pools(state: &State, now: Timestamp) -> Vec<PoolRow> {
    let snapshot = state.projected_snapshot(now);
    let row = |name: &str, sizes: Vec<&str>| PoolRow {
        name: name.to_owned(),
        managed: false,
        nodes: sizes.len(),
        arriving: 0,
        leaving: 0,
        max_nodes: None,
        cost: Cost::of(sizes.iter().map(|size| price(state, size)).sum(), state),
        sizes: tally(sizes),
    };
    let mut owned: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
    let mut others = Vec::new();
    for node_pool in state.inventory.node_pools.values() {
        let sizes = vec![node_pool.size.as_str(); (node_pool.billable() as usize).min(100_000)];
        match node_pool.owner(&state.cluster) {
            Some(pool) => owned.entry(&pool.name).or_default().extend(sizes),
            None if sizes.is_empty() => {}
            None => others.push(row(&node_pool.name, sizes)),
        }
    }
    let managed = state.cluster.pools.values().map(|pool| {
        let count = |phases: &[Phase]| {
            let of_pool =
                snapshot.hosts.iter().filter(|host| host.member.as_ref().is_some_and(|it| it.pool == pool.name));
            of_pool.filter(|host| phases.contains(&host.phase)).count()
        };
        let dry_run_purchases =
            state.purchases().values().filter(|it| it.stage == Stage::WouldDo && it.spec.pool == pool.name).count();
        let hostless = snapshot.hostless.get(&pool.name).copied().unwrap_or(0);
        PoolRow {
            managed: true,
            nodes: count(&[Phase::Running, Phase::Down, Phase::Leaving]) + hostless as usize,
            arriving: count(&[Phase::Coming, Phase::Starting]).saturating_sub(dry_run_purchases),
            leaving: count(&[Phase::Leaving]),
            max_nodes: Some(pool.max_nodes),
            ..row(&pool.name, owned.remove(pool.name.as_str()).unwrap_or_default())
        }
    });
    managed.chain(others).collect()
}

fn service(state: &State, role: Role, now: Timestamp, leases: &Leases) -> Service {
    let leader = state.leaders().get(&role);
    let observes = matches!(role, Role::PodObserver | Role::NodeHealth);
    let fresh = observes.then(|| state.fresh_until(role).is_some_and(|until| now < until));
    let leased = leases.get(&role).map(|ends| ends.is_some_and(|ends| now < ends));
    let alive =
        [leader.is_none().then_some(false), fresh, leased].into_iter().flatten().reduce(|all, each| all && each);
    Service { name: role.name(), alive, last_wrote: leader.map(|leader| when::roughly(now - leader.now)) }
}
