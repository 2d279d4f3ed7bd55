//! What a cluster could save, in figures that do not hang on its present settings or on a quiet minute.

use std::{collections::BTreeSet, sync::Arc};

use loadline_planner::Plan;
use loadline_types::{
    CloudInventory, Cluster, Key, Load, Money, Offer, Period, Pod, PodRole, PodShape, Policy, Protection, RemoveReason,
    Resources, Snapshot, TaintEffect,
};

use super::{
    blockers::{self, Blocker},
    compute::Planned,
    totals::{host_price, hourly_costs},
};

/// An empty node that is younger was probably bought for work that comes and goes.
const SETTLED: Period = Period::mins(24 * 60);
/// What the chart's pods request with its default values, in thousandths of a CPU and in MiB.
const OWN_REQUESTS: (i64, i64) = (300, 1_104);
pub(super) const OWN_VOLUMES_GIB: u32 = 15;

/// Amounts are for an hour.
pub(super) struct Savings {
    pub(super) no_eviction: Money,
    pub(super) no_downtime: Money,
    /// The pods that `no_downtime` moves.
    pub(super) restarts: Vec<Key>,
    /// The nodes that may be empty only for a moment, with their prices. No figure here counts them.
    pub(super) empty_for_now: Vec<(String, Money)>,
    pub(super) blockers: Vec<Blocker>,
    /// loadline's share of a node. `None` if it is installed, and so in every figure already.
    pub(super) own_cost: Option<Money>,
}

pub(super) fn own_requests() -> Resources {
    Resources::from_iter([(Resources::CPU, OWN_REQUESTS.0), (Resources::MEMORY, OWN_REQUESTS.1 << 20)])
}

impl Savings {
    /// `None` for a cluster with no node in a pool.
    pub(super) fn of(planned: &Planned<'_>, inventory: &CloudInventory) -> Option<Self> {
        let Planned { snapshot, plan, .. } = planned;
        snapshot.hosts.iter().find(|host| host.member.is_some())?;
        let passing: Vec<usize> = (0..snapshot.hosts.len()).filter(|host| is_empty_for_now(snapshot, *host)).collect();
        let name = |host: &usize| snapshot.hosts[*host].node.name.as_str();
        let trial =
            Trial { snapshot, inventory, passing: passing.iter().map(name).collect(), lone: lone_pods_nodes(snapshot) };
        let with_policy = |policy: Policy| {
            trial.net_cost(&BTreeSet::new(), |cluster| {
                for pool in cluster.pools.values_mut().filter(|pool| pool.scale_down.policy != Policy::Never) {
                    Arc::make_mut(pool).scale_down.policy = policy;
                }
            })
        };
        // Pods that wait cost money in every case, so savings count from a plan that removes nothing.
        let (unchanged, _) = with_policy(Policy::Never);
        let (no_eviction, _) = with_policy(Policy::WhenEmpty);
        let is_spared =
            |(host, _): &(usize, RemoveReason)| trial.passing.contains(name(host)) || trial.lone.contains(name(host));
        let (no_downtime, safe) = if plan.remove.iter().any(is_spared) {
            trial.net_cost(&BTreeSet::new(), |_| {})
        } else {
            let (added, removed) = hourly_costs(snapshot, plan);
            (added - removed, plan.clone())
        };
        let moved =
            safe.on_existing_nodes.iter().map(|(pod, _)| pod).chain(safe.add.iter().flat_map(|node| &node.pods));
        let is_running = |key: &&Key| snapshot.cluster.pod(key).is_some_and(|pod| pod.node().is_some());
        let removed = plan.remove.iter().map(|(host, _)| host).filter(|host| passing.contains(host));
        Some(Self {
            no_eviction: (unchanged - no_eviction).max(Money::ZERO),
            no_downtime: (unchanged - no_downtime).max(Money::ZERO),
            restarts: moved.filter(is_running).cloned().collect::<BTreeSet<_>>().into_iter().collect(),
            empty_for_now: removed
                .map(|host| (name(host).to_owned(), host_price(snapshot, *host).unwrap_or_default()))
                .collect(),
            blockers: blockers::priced(&trial, plan, no_downtime),
            own_cost: own_cost(snapshot),
        })
    }
}

/// Plans the same cluster again with something changed.
pub(super) struct Trial<'a> {
    pub(super) snapshot: &'a Snapshot<'a>,
    pub(super) inventory: &'a CloudInventory,
    /// The nodes that may be empty only for a moment.
    passing: BTreeSet<&'a str>,
    /// The nodes that cannot be drained without downtime.
    lone: BTreeSet<&'a str>,
}

impl Trial<'_> {
    /// The price of the added nodes less that of the removed ones. Only the nodes in `freed` may have downtime.
    pub(super) fn net_cost(&self, freed: &BTreeSet<&str>, change: impl FnOnce(&mut Cluster)) -> (Money, Plan) {
        let mut cluster = self.snapshot.cluster.clone();
        change(&mut cluster);
        for name in self.lone.difference(freed).chain(&self.passing) {
            let Some(node) = cluster.nodes.get_mut(*name) else { continue };
            Arc::make_mut(node).protection = Some(Protection { annotation: String::new(), until: None });
        }
        let snapshot = Snapshot::new(&cluster, self.inventory, self.snapshot.now);
        let plan = loadline_planner::plan(&snapshot);
        let (added, removed) = hourly_costs(&snapshot, &plan);
        (added - removed, plan)
    }
}

/// An empty node that is young, or is set apart by a taint, as those for builds and batch jobs are.
fn is_empty_for_now(snapshot: &Snapshot<'_>, host: usize) -> bool {
    let (node, cluster) = (&snapshot.hosts[host].node, snapshot.cluster);
    let is_set_apart =
        node.taints.iter().any(|it| it.effect != TaintEffect::PreferNoSchedule && !it.key.contains("kubernetes.io/"));
    let is_young = node.created.is_some_and(|created| snapshot.now < created + SETTLED);
    (is_set_apart || is_young)
        && !cluster.pods().any(|pod| {
            pod.node() == Some(&node.name)
                && pod.terminating.is_none()
                && cluster.shape(pod.shape).is_some_and(|shape| shape.role == PodRole::Workload)
        })
}

/// An annotation or a PDB may allow such a pod's eviction, but it is downtime all the same.
fn lone_pods_nodes<'a>(snapshot: &Snapshot<'a>) -> BTreeSet<&'a str> {
    let cluster = snapshot.cluster;
    // A CSI controller is allowed downtime by default, as Kubernetes repeats each call that it misses.
    let is_missed = |shape: &&PodShape| {
        shape.role == PodRole::Workload
            && !(shape.is_expendable() || shape.allows_downtime && shape.namespace == "kube-system")
    };
    let goes_down = |pod: &Pod, shape: &PodShape| {
        let Some(owner) = shape.owner_key().filter(|owner| cluster.recreates_pods(&owner.kind)) else { return true };
        // Of the owners that the input leaves out, only a ReplicaSet's may start a successor first.
        let is_alone = owner.kind != "ReplicaSet" && cluster.workloads.get(&owner).is_some_and(|it| it.desired == 1);
        is_alone || cluster.goes_down_with(pod, shape).is_some()
    };
    let serving = cluster.pods().filter(|pod| !pod.not_started && pod.terminating.is_none());
    let lone = serving.filter(|pod| cluster.shape(pod.shape).filter(is_missed).is_some_and(|it| goes_down(pod, it)));
    lone.filter_map(Pod::node).collect()
}

/// The part of a node that its pods request, on the size where that costs least.
fn own_cost(snapshot: &Snapshot<'_>) -> Option<Money> {
    if snapshot.cluster.shapes().any(|(_, shape, _)| shape.needs_quorum()) {
        return None;
    }
    let own = Load::of(&own_requests());
    let share = |offer: &Offer| {
        let share = i128::from(own.share_of(Load::of(&offer.allocatable)));
        let millionths = i128::from(offer.price?.millionths()) * share / i128::from(Load::WHOLE);
        Some(Money::from_millionths(millionths.try_into().ok()?))
    };
    snapshot.offers.iter().filter_map(share).min()
}
