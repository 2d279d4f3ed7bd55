//! Prices each thing that keeps a node, by planning again without it.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use loadline_planner::Plan;
use loadline_types::{
    CloudInventory, Cluster, KeepCause, KeepReason, Money, Node, Pod, PodShape, Policy, Pool, ScaleDown, Snapshot,
    Volume,
};

use super::{inventory::relatives, savings::Trial, text::some_of, totals::host_price};

/// Each price takes a plan of its own, so a large cluster gets fewer. It is the most nodes to plan in all.
const NODES_TO_PLAN: usize = 2_000;
const MOST_PRICED: usize = 12;

/// Amounts are for an hour.
pub(super) struct Blocker {
    pub(super) cause: KeepCause,
    pub(super) nodes: Vec<String>,
    /// What those nodes cost.
    pub(super) held: Money,
    /// What lifting this one alone would add to the saving. `None` if it was not worked out.
    pub(super) adds: Option<Money>,
}

fn blocker(snapshot: &Snapshot<'_>, cause: KeepCause, hosts: &[usize]) -> Blocker {
    let nodes = hosts.iter().map(|host| snapshot.hosts[*host].node.name.clone()).collect();
    Blocker { cause, nodes, held: hosts.iter().filter_map(|host| host_price(snapshot, *host)).sum(), adds: None }
}

/// The dearest first. `net_cost` is that of the plan with every blocker in place.
pub(super) fn priced(trial: &Trial<'_>, plan: &Plan, net_cost: Money) -> Vec<Blocker> {
    let snapshot = trial.snapshot;
    let mut by_cause: BTreeMap<&KeepCause, Vec<usize>> = BTreeMap::new();
    for (host, cause) in plan.kept.iter().filter(|(_, cause)| cause.reason.is_blocker()) {
        by_cause.entry(cause).or_default().push(*host);
    }
    let mut blockers: Vec<Blocker> =
        by_cause.iter().map(|(cause, hosts)| blocker(snapshot, (*cause).clone(), hosts)).collect();
    blockers.sort_by_key(|blocker| Reverse(blocker.held));
    for blocker in blockers.iter_mut().take((NODES_TO_PLAN / snapshot.hosts.len()).min(MOST_PRICED)) {
        let nodes: BTreeSet<&str> = blocker.nodes.iter().map(String::as_str).collect();
        let (without, _) = trial.net_cost(&nodes, |cluster| lift(cluster, blocker.cause.reason, &nodes));
        blocker.adds = Some((net_cost - without).max(Money::ZERO));
    }
    blockers.extend(pool_settings(trial, plan, net_cost));
    blockers.sort_by_key(|blocker| (Reverse(blocker.adds), Reverse(blocker.held)));
    blockers
}

/// Removes every blocker of one kind from these nodes.
fn lift(cluster: &mut Cluster, reason: KeepReason, nodes: &BTreeSet<&str>) {
    let residents = cluster.pods().filter(|pod| pod.node().is_some_and(|node| nodes.contains(node)));
    let residents: Vec<(Pod, PodShape)> =
        residents.filter_map(|pod| Some((pod.clone(), cluster.shape(pod.shape)?.clone()))).collect();
    for (mut pod, mut shape) in residents {
        match reason {
            KeepReason::Protected => pod.protection = None,
            KeepReason::DisruptionBudget => {
                let budgets: Vec<_> = cluster.pdbs_of(&pod, &shape).into_iter().map(|pdb| pdb.key.clone()).collect();
                budgets.iter().for_each(|key| drop(cluster.pdbs.remove(key)));
                shape.allows_downtime |= !budgets.is_empty();
            }
            KeepReason::UnmanagedPod => {
                shape.safe_to_evict |= !shape.owner.as_ref().is_some_and(|owner| cluster.recreates_pods(&owner.kind));
            }
            KeepReason::LocalStorage => {
                shape.safe_to_evict |= shape.host_path || shape.empty_dir || !pod.claims.is_empty()
            }
            KeepReason::SingleReplica => shape.allows_downtime = true,
            _ => (shape.unsupported, shape.scheduler) = (None, None),
        }
        cluster.insert_pod(pod, shape);
    }
    for name in nodes {
        let Some(node) = cluster.nodes.get(*name).cloned() else { continue };
        if reason == KeepReason::Protected {
            cluster.nodes.insert(node.name.clone(), Arc::new(Node { protection: None, ..(*node).clone() }));
        }
        while let Some(local) = cluster.local_volume_on(&node).filter(|_| reason == KeepReason::LocalStorage).cloned() {
            cluster.volumes.insert(local.name.clone(), Volume { node_local: false, node_affinity: None, ..local });
        }
    }
}

/// The pool as `--all-nodes` would make it, with the names of the settings that differ.
fn unrestricted(pool: &Pool, snapshot: &Snapshot<'_>, inventory: &CloudInventory) -> (Pool, Vec<&'static str>) {
    let ScaleDown { policy, below_cpu, below_memory, keep_single_replicas, .. } = pool.scale_down;
    let (usual, mut free) = (Pool::default(), pool.clone());
    if pool.sizes.is_empty() {
        let adopted = pool.adopt.iter().filter_map(|name| inventory.node_pools.get(name));
        free.sizes = adopted.flat_map(|node_pool| relatives(&snapshot.sizes, node_pool)).collect();
    }
    (free.min_nodes, free.max_nodes) = (0, pool.max_nodes.max(usual.max_nodes));
    let (assumed_requests, evict_empty_dir) =
        (pool.scale_down.assumed_requests.clone(), pool.scale_down.evict_empty_dir);
    free.scale_down =
        ScaleDown { assumed_requests, evict_empty_dir, min_saving: pool.scale_down.min_saving, ..usual.scale_down };
    let differences = [
        (policy != Policy::Consolidate, "scaleDown.policy"),
        (below_cpu.min(below_memory) < 100, "scaleDown.below"),
        (keep_single_replicas, "scaleDown.keepSingleReplicas"),
        (pool.min_nodes > 0, "minNodes"),
        (free.sizes != pool.sizes, "sizes"),
    ];
    (free, differences.into_iter().filter(|(differs, _)| *differs).map(|(_, name)| name).collect())
}

/// The settings of all pools as one blocker, since pods may move between pools. `None` if they hold nothing back.
fn pool_settings(trial: &Trial<'_>, plan: &Plan, net_cost: Money) -> Option<Blocker> {
    let snapshot = trial.snapshot;
    let valid = snapshot.cluster.pools.values().filter(|pool| pool.invalid.is_none());
    let (pools, settings): (Vec<Pool>, Vec<Vec<&str>>) = valid
        .map(|pool| unrestricted(pool, snapshot, trial.inventory))
        .filter(|(_, settings)| !settings.is_empty())
        .unzip();
    pools.first()?;
    let (without, freed) = trial.net_cost(&BTreeSet::new(), |cluster| {
        cluster.pools.extend(pools.iter().map(|pool| (pool.name.clone(), Arc::new(pool.clone()))));
    });
    let adds = Some(net_cost - without).filter(|adds| *adds > Money::ZERO)?;
    let is_kept = |host: &usize| plan.kept.iter().any(|(kept, _)| kept == host);
    let hosts: Vec<usize> = freed.remove.iter().map(|(host, _)| *host).filter(is_kept).collect();
    let settings: Vec<&str> = settings.into_iter().flatten().collect::<BTreeSet<_>>().into_iter().collect();
    let names = some_of(pools.iter().map(|pool| &pool.name));
    let detail = format!("the CapacityPool {names}: loosen {}", settings.join(", "));
    Some(Blocker { adds: Some(adds), ..blocker(snapshot, KeepCause::new(KeepReason::Policy, detail), &hosts) })
}
