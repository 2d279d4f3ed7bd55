//! Chooses a node for each pod that the tenant scheduler binds.

use std::collections::{BTreeMap, BTreeSet};

use loadline_types::{Key, Phase, Readiness, Snapshot, tenant::TenantId};

use crate::{
    layout::Layout,
    world::{Mobility, NodeView, World},
};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Unplaced {
    NoNodes,
    NoReadyNodes,
    /// The pod fits none of its tenant's ready nodes. The text lists the rules that fail.
    NoFit(String),
    /// No further node would help.
    Unsupported(String),
}

/// Gives each pod in turn the running node of its tenant that has the fewest of that tenant's pods, among those that it
/// fits now. A tie goes to the lowest name. `assigned` are pods with a node that the snapshot does not show yet.
pub fn spread<'a>(
    snapshot: &Snapshot,
    assigned: impl Iterator<Item = (&'a Key, &'a str)>,
    queue: &[&Key],
) -> Vec<Result<usize, Unplaced>> {
    let cluster = snapshot.cluster;
    let world =
        World::new(
            snapshot,
            NodeView::Now,
            |pod| if pod.node().is_none() { Mobility::Movable } else { Mobility::Fixed },
        );
    let mut layout = Layout::new(&world);
    for (pod, host) in assigned.filter_map(|(key, node)| world.pod(key).zip(world.host(node))) {
        if layout.node_of(pod).is_none() {
            layout.assign(pod, host);
        }
    }
    let tenant = |pod: usize| cluster.tenant_of(world.class_of(pod).shape);
    let asked = queue.iter().filter_map(|key| world.pod(key));
    let mut loads: BTreeMap<&TenantId, BTreeMap<usize, u32>> =
        asked.map(|pod| (tenant(pod), BTreeMap::new())).collect();
    for (pod, host) in (0..world.pods.len()).filter_map(|pod| Some((pod, layout.node_of(pod)?))) {
        if let Some(loads) = loads.get_mut(tenant(pod)).filter(|_| !world.class_of(pod).terminating) {
            *loads.entry(host).or_default() += 1;
        }
    }
    // Replicas are adjacent in the queue, and what stopped one stops the next.
    let mut stopped: Option<(usize, Unplaced)> = None;
    let mut choose_node = |key: &&Key| {
        let unbound = world.pod(key).filter(|pod| layout.node_of(*pod).is_none());
        let pod = unbound.ok_or_else(|| Unplaced::Unsupported("it is gone, or has a node".to_owned()))?;
        if let Some(cause) = why_unsupported(&world, pod) {
            return Err(Unplaced::Unsupported(cause));
        }
        let (class, loads) = (world.pods[pod].class, loads.entry(tenant(pod)).or_default());
        if let Some((_, why)) = stopped.as_ref().filter(|(last, _)| *last == class) {
            return Err(why.clone());
        }
        let fitting = (0..world.hosts())
            .filter(|host| snapshot.hosts[*host].phase == Phase::Running && layout.can_schedule(pod, *host));
        let Some(host) = fitting.min_by_key(|host| loads.get(host).copied().unwrap_or(0)) else {
            return Err(stopped.insert((class, why_unplaced(&layout, pod))).1.clone());
        };
        layout.assign(pod, host);
        *loads.entry(host).or_default() += 1;
        stopped = None;
        Ok(host)
    };
    queue.iter().map(&mut choose_node).collect()
}

/// Why the tenant scheduler cannot bind the pod. For example, only kube-scheduler triggers the binding of a claim.
fn why_unsupported(world: &World, pod: usize) -> Option<String> {
    let (class, pod) = (world.class_of(pod), world.pods[pod].pod);
    let claims = &world.snapshot.cluster.claims;
    let unbound = pod
        .claims
        .iter()
        .find(|name| claims.get(&Key::new(pod.key.namespace(), name)).is_some_and(|it| it.volume.is_none()));
    let unbound = unbound.map(|name| format!("its claim {name} has no volume yet"));
    let tied = (class.shape.role != loadline_types::PodRole::Workload)
        .then(|| "a DaemonSet's pods need kube-scheduler".to_owned());
    let devices = (!pod.device_claims.is_empty()).then(|| "only kube-scheduler allocates devices".to_owned());
    class.unsupported.clone().or_else(|| class.storage.problem.clone()).or(unbound).or(tied).or(devices)
}

fn why_unplaced(layout: &Layout, pod: usize) -> Unplaced {
    let world = layout.world;
    let nodes = &world.snapshot.cluster.nodes;
    let own = (0..world.hosts()).filter(|host| world.tenancy_allows(world.class_of(pod), &world.node_infos[*host]));
    let own: Vec<_> = own.filter_map(|host| Some((host, nodes.get(world.node_infos[host].name)?))).collect();
    let ready = own.iter().filter(|(_, node)| node.readiness == Readiness::Ready);
    let cause =
        |host: usize| layout.broken_rule(pod, host).map_or("StartingOrLeaving".to_owned(), |rule| format!("{rule:?}"));
    let causes: BTreeSet<String> = ready.map(|(host, _)| cause(*host)).collect();
    match (own.is_empty(), causes.is_empty()) {
        (true, _) => Unplaced::NoNodes,
        (_, true) => Unplaced::NoReadyNodes,
        _ => Unplaced::NoFit(causes.into_iter().collect::<Vec<_>>().join(", ")),
    }
}
