//! Lets scale-in do the draining. A ReplicaSet that shrinks would thin out every node and empty none, so the pods of
//! the newest nodes get the lowest deletion costs, and new pods are steered away from those nodes.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
};

use loadline_state::{Event, State, forecast::Outlook};
use loadline_types::{
    Cluster, DeletionCost, Host, Key, Phase, Pod, PodRole, PodShape, Policy, Pool, ShapeId, Snapshot, Timestamp,
};

use crate::pass::SizerPass;

/// A node's cost is minus the seconds from this time, 1 January 2020, to its creation. So it is written only once.
const FIRST_SECOND: i64 = 1_577_836_800;
/// The cost of a pod that is to go last. One with no cost has 0.
const LAST: i32 = 1;
/// New pods are steered away from one in so many of a pool's nodes.
const EMPTY_NEXT: usize = 6;
/// The rest follow in later reviews.
const PODS_PER_EVENT: usize = 1_000;

/// A node's place in the order in which scale-in empties its pool.
#[derive(Clone, Copy)]
struct Rank {
    cost: i32,
    /// Scale-in reaches it soon. The pods of the other nodes are not written to before then.
    is_near: bool,
}

pub(crate) fn review(pass: &mut SizerPass<'_>, snapshot: &Snapshot<'_>) {
    let state = pass.state;
    let (pinned, mut ranks, mut empty_next) = (pinned_nodes(&state.cluster), BTreeMap::new(), BTreeSet::new());
    let is_guided = |pool: &Pool| pool.scale_down.guide_scale_in && pool.scale_down.policy != Policy::Never;
    for pool in state.cluster.pools.values().filter(|pool| is_guided(pool)) {
        let is_member = |host: &&Host| {
            matches!(host.phase, Phase::Running | Phase::Starting)
                && host.member.as_ref().is_some_and(|member| member.pool == pool.name)
        };
        let hosts: Vec<&Host> = snapshot.hosts.iter().filter(is_member).collect();
        let can_empty = |host: &&Host| !pinned.contains(host.node.name.as_str()) && host.node.protection.is_none();
        let order = newest_first(hosts.iter().copied().filter(can_empty));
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

/// The nodes that would stay even if scale-in took every pod that it can. A kept node's reason will not do for this,
/// as a passing cause can hide a lasting one.
fn pinned_nodes(cluster: &Cluster) -> BTreeSet<&str> {
    let pins = |shape: &PodShape| {
        let is_job = shape.owner.as_ref().is_some_and(|owner| owner.kind == "Job");
        let stays = cluster.controller_of(shape).map_or(!is_job, |it| it.desired == 1 && !it.surges || shape.host_path);
        shape.role == PodRole::Workload && !shape.accepts_downtime() && stays
    };
    let pinning: BTreeSet<ShapeId> = cluster.shapes().filter(|(_, shape, _)| pins(shape)).map(|(id, ..)| id).collect();
    let is_protected = |pod: &Pod| pod.protection.as_ref().is_some_and(|protection| protection.until.is_none());
    cluster.pods().filter(|pod| pinning.contains(&pod.shape) || is_protected(pod)).filter_map(Pod::node).collect()
}

/// The nodes, each with its cost.
fn newest_first<'a>(hosts: impl Iterator<Item = &'a Host>) -> Vec<(i32, &'a str)> {
    let mut by_age: Vec<(Timestamp, &str)> =
        hosts.map(|host| (host.node.created.unwrap_or_default(), host.node.name.as_str())).collect();
    by_age.sort_unstable();
    let mut last = 0;
    let cost = |(created, node): (Timestamp, &'a str)| {
        // Nodes of the same second must differ too, or scale-in would thin them all out.
        last = (created.0 / 1_000 - FIRST_SECOND).max(last + 1);
        (i32::try_from(-last).unwrap_or(i32::MIN), node)
    };
    let mut order: Vec<(i32, &str)> = by_age.into_iter().map(cost).collect();
    order.reverse();
    order
}

/// The pods whose deletion cost should change, each with its new one.
fn changed_costs(state: &State, ranks: &BTreeMap<&str, Rank>, leaving: &BTreeSet<&str>) -> Vec<(Key, Option<i32>)> {
    let cluster = &state.cluster;
    let mut by_shape: BTreeMap<ShapeId, Vec<&Pod>> = BTreeMap::new();
    for pod in cluster.pods().filter(|pod| !pod.is_terminating_or_released() && pod.node().is_some()) {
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
    // Two pods on two nodes should stay so, and one can only go with its workload.
    let is_left_over =
        |pod: &&Pod| state.own_deletion_cost(pod).is_some() && pod.node().is_some_and(|it| !ranks.contains_key(it));
    let may_change =
        |(is_guided, pods): &(bool, Vec<&Pod>)| !is_guided || pods.len() > 2 || pods.iter().any(is_left_over);
    for (is_guided, pods) in by_owner.into_values().filter(may_change) {
        let wanted = |pod: &Pod| {
            let rank = ranks.get(pod.node()?).filter(|_| is_guided)?;
            state.own_deletion_cost(pod).filter(|cost| *cost != LAST).or(rank.is_near.then_some(rank.cost))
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
fn may_guide(shape: &PodShape, pods: &[&Pod]) -> bool {
    shape.spread.is_empty() && !pods.iter().any(|pod| matches!(pod.deletion_cost, Some(DeletionCost::User(_))))
}

/// Where the costs would leave the last replicas on one node, gives a pod on the next best node the highest cost.
fn keep_two_nodes(state: &State, costs: &mut [(&Pod, Option<i32>)]) {
    // Of equals, the one that is chosen already, and then the oldest, so that the choice is stable.
    let rank = |(pod, cost): &(&Pod, Option<i32>)| {
        (Reverse(cost.unwrap_or(0)), state.own_deletion_cost(pod) != Some(LAST), pod.created)
    };
    let Some(best) = costs.iter().min_by_key(|it| (rank(it).0, it.0.node())).map(|(pod, _)| pod.node()) else { return };
    let elsewhere = costs.iter_mut().filter(|(pod, _)| pod.node() != best);
    if let Some((_, Some(cost))) = elsewhere.min_by_key(|it| rank(it)) {
        *cost = LAST;
    }
}
