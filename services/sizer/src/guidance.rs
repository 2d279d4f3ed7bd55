//! Lets scale-in do the draining. A ReplicaSet that shrinks would thin out every node and empty none, so the pods of
//! the nodes that should go first get the lowest deletion costs, and new pods are steered away from those nodes.

use std::collections::{BTreeMap, BTreeSet};

use loadline_state::{Event, State, forecast::Outlook};
use loadline_types::{
    DeletionCost, Host, KeepCause, KeepReason, Key, Phase, Pod, Policy, Pool, Shape, ShapeId, Snapshot, Timestamp,
};

use crate::pass::SizerPass;

/// A node's cost is minus its age in seconds from this time, 1 January 2020, so that it never has to change.
const FIRST_SECOND: i64 = 1_577_836_800;
/// The costs of nodes in use stay above minus this. Those of unneeded nodes are lower by as much.
const COST_RANGE: i32 = 1_000_000_000;
/// New pods are steered away from one in so many of a pool's nodes.
const EMPTY_NEXT: usize = 4;
/// The rest follow in later reviews.
const PODS_PER_EVENT: usize = 1_000;

/// A node's place in the order in which scale-in empties its pool.
#[derive(Clone, Copy)]
struct Rank {
    cost: i32,
    /// Scale-in reaches it soon. The pods of the other nodes are not written to before then.
    is_near: bool,
}

/// `unneeded` has the nodes that could go, and `kept` the reason why each of the others stays.
pub(crate) fn review(
    pass: &mut SizerPass<'_>,
    snapshot: &Snapshot<'_>,
    unneeded: &BTreeSet<String>,
    kept: &BTreeMap<&str, KeepCause>,
) {
    let state = pass.state;
    let (mut ranks, mut empty_next) = (BTreeMap::new(), BTreeSet::new());
    let is_guided = |pool: &Pool| pool.scale_down.guide_scale_in && pool.scale_down.policy != Policy::Never;
    for pool in state.cluster.pools.values().filter(|pool| is_guided(pool)) {
        let is_member = |host: &&Host| {
            matches!(host.phase, Phase::Running | Phase::Starting)
                && host.member.as_ref().is_some_and(|member| member.pool == pool.name)
        };
        let hosts: Vec<&Host> = snapshot.hosts.iter().filter(is_member).collect();
        let can_go = |host: &&Host| !kept.get(host.node.name.as_str()).is_some_and(stays_when_empty);
        let order = in_order(hosts.iter().copied().filter(can_go), unneeded);
        if *state.outlook(&pool.name) != Outlook::Calm {
            empty_next.extend(order.iter().take(hosts.len() / EMPTY_NEXT).map(|(_, node)| (*node).to_owned()));
        }
        for (index, (cost, node)) in order.into_iter().enumerate() {
            ranks.insert(node, Rank { cost, is_near: index < hosts.len().div_ceil(2) });
        }
    }
    if empty_next != *state.empty_next() {
        pass.decision.push(Event::EmptyNext { nodes: empty_next });
    }
    let leaving = snapshot.hosts.iter().filter(|host| host.phase == Phase::Leaving);
    let mut pods = changed_costs(state, &ranks, &leaving.map(|host| host.node.name.as_str()).collect());
    pods.truncate(PODS_PER_EVENT);
    if !pods.is_empty() {
        pass.decision.push(Event::DeletionCosts { pods });
    }
}

/// Whether the node would stay even if scale-in took every pod that it can.
fn stays_when_empty(keep: &KeepCause) -> bool {
    use KeepReason::{LocalStorage, OtherAutoscaler, Protected, SingleReplica, UnmanagedPod};
    matches!(keep.reason, Protected | UnmanagedPod | LocalStorage | SingleReplica | OtherAutoscaler)
}

/// The nodes with their costs, lowest first: the unneeded ones, and then the newest.
fn in_order<'a>(hosts: impl Iterator<Item = &'a Host>, unneeded: &BTreeSet<String>) -> Vec<(i32, &'a str)> {
    let mut by_age: Vec<(Timestamp, &str)> =
        hosts.map(|host| (host.node.created.unwrap_or_default(), host.node.name.as_str())).collect();
    by_age.sort_unstable();
    let mut last = 0;
    let cost = |(created, node): (Timestamp, &'a str)| {
        // Nodes of the same second must differ too, or scale-in would thin them all out.
        last = (created.0 / 1_000 - FIRST_SECOND).max(last + 1).min(COST_RANGE.into());
        (-(last as i32) - if unneeded.contains(node) { COST_RANGE } else { 0 }, node)
    };
    let mut order: Vec<(i32, &str)> = by_age.into_iter().map(cost).collect();
    order.sort_unstable();
    order
}

/// The pods whose deletion cost should change, each with its new one.
fn changed_costs(state: &State, ranks: &BTreeMap<&str, Rank>, leaving: &BTreeSet<&str>) -> Vec<(Key, Option<i32>)> {
    let cluster = &state.cluster;
    let mut by_shape: BTreeMap<ShapeId, Vec<&Pod>> = BTreeMap::new();
    for pod in cluster.pods().filter(|pod| !pod.is_ending() && pod.node().is_some()) {
        by_shape.entry(pod.shape).or_default().push(pod);
    }
    let mut by_owner: BTreeMap<_, (bool, Vec<&Pod>)> = BTreeMap::new();
    for (shape, pods) in by_shape.into_iter().filter_map(|(id, pods)| Some((cluster.shape(id)?, pods))) {
        let Some(owner) = shape.owner.as_ref().filter(|owner| owner.kind == "ReplicaSet") else { continue };
        let (is_guided, all) = by_owner.entry((&shape.namespace, &owner.name)).or_insert((true, Vec::new()));
        *is_guided &= may_guide(shape, &pods);
        all.extend(pods);
    }
    let mut changed = Vec::new();
    for (is_guided, pods) in by_owner.into_values() {
        let wanted = |pod: &Pod| {
            let rank = ranks.get(pod.node()?).filter(|_| is_guided)?;
            (rank.is_near || state.own_deletion_cost(pod).is_some()).then_some(rank.cost)
        };
        let staying = pods.into_iter().filter(|pod| !pod.node().is_some_and(|node| leaving.contains(node)));
        let mut costs: Vec<(&Pod, Option<i32>)> = staying.map(|pod| (pod, wanted(pod))).collect();
        keep_two_nodes(state, &mut costs);
        let differing = costs.into_iter().filter(|(pod, cost)| state.own_deletion_cost(pod) != *cost);
        changed.extend(differing.map(|(pod, cost)| (pod.key.clone(), cost)));
    }
    changed
}

/// A workload keeps Kubernetes' own order if its owner ranks any of its pods, or asks for them to be spread.
fn may_guide(shape: &Shape, pods: &[&Pod]) -> bool {
    shape.spread.is_empty() && !pods.iter().any(|pod| matches!(pod.deletion_cost, Some(DeletionCost::User(_))))
}

/// Leaves a pod with no cost on each of two nodes, so that the last replicas are not all on one.
fn keep_two_nodes(state: &State, costs: &mut [(&Pod, Option<i32>)]) {
    let mut spared: Option<&str> = None;
    for _ in 0..2 {
        let elsewhere = costs.iter_mut().filter(|(pod, _)| spared.is_none() || pod.node() != spared);
        // Of equals, the one that has no cost now, and then the oldest, so that the choice is stable.
        let rank = |pod: &Pod, cost: Option<i32>| (-cost.unwrap_or(0), state.own_deletion_cost(pod), pod.created);
        let Some((pod, cost)) = elsewhere.min_by_key(|(pod, cost)| rank(pod, *cost)) else { return };
        (*cost, spared) = (None, pod.node());
    }
}
