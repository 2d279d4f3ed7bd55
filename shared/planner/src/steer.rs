//! Checks one node as it is now: whether a pod fits it, and which pods loadline may bind to it.

use std::{cmp::Reverse, collections::BTreeSet};

use loadline_types::{Key, Placement, PodRole, Snapshot};

use crate::{
    Misfit, Rule,
    layout::Layout,
    world::{Mobility, NodeView, World, scalar_size},
};

/// Whether kube-scheduler's filters would pass the pod on this host now.
pub fn fits(snapshot: &Snapshot, pod: &Key, host: usize) -> Result<(), Misfit> {
    let world = World::new(snapshot, NodeView::Now, |other| match other.node() {
        None if other.key == *pod => Mobility::Movable,
        _ => Mobility::Fixed,
    });
    let unbound = world.pod(pod).filter(|index| world.pods[*index].pod.node().is_none() && host < world.hosts());
    let Some(pod) = unbound else {
        return Err(Misfit { rule: Rule::CannotTell, detail: "no such unbound pod, or no such node".to_owned() });
    };
    let mut layout = Layout::new(&world);
    let verdict = |layout: &Layout| {
        let gated = (world.pods[pod].pod.placement == Placement::Gated).then_some(Rule::Gated);
        let broken = gated.or_else(|| layout.broken_rule(pod, host));
        broken.map_or(Ok(()), |rule| Err(Misfit { rule, detail: layout.describe(rule, pod, host) }))
    };
    // The pod must fit both with and without the nominated pods of equal or higher priority.
    verdict(&layout)?;
    nominated_pods(&world, host).filter(|other| *other != pod && world.rank(*other) >= world.rank(pod)).for_each(
        |other| {
            layout.assign(other, host);
        },
    );
    verdict(&layout)
}

/// Returns those of the pending pods that may be bound to the host now, all together.
pub fn bindable_pods(snapshot: &Snapshot, host: usize, pods: &[Key]) -> Vec<Key> {
    if host >= snapshot.hosts.len() {
        return Vec::new();
    }
    let world =
        World::new(
            snapshot,
            NodeView::Started,
            |pod| if pod.node().is_none() { Mobility::Movable } else { Mobility::Fixed },
        );
    let mut layout = Layout::new(&world);
    layout.reserve_for_daemons(host);
    nominated_pods(&world, host).for_each(|pod| layout.assign(pod, host));

    let planned: BTreeSet<usize> = pods.iter().filter_map(|key| world.pod(key)).collect();
    let others = snapshot.hosts.iter().enumerate().filter(|(index, _)| *index != host);
    let elsewhere: BTreeSet<&Key> = others.flat_map(|(_, other)| &other.reserved).collect();
    let is_queued = |pod: &usize| {
        let details = world.pods[*pod].pod;
        matches!(details.placement, Placement::Waiting { .. } | Placement::Undecided)
            && world.needs_rescheduling(*pod)
            && layout.node_of(*pod).is_none()
            && (planned.contains(pod) || !elsewhere.contains(&details.key))
    };
    let mut queue: Vec<usize> = (0..world.pods.len()).filter(is_queued).collect();
    let here: BTreeSet<usize> = snapshot.hosts[host].reserved.iter().filter_map(|key| world.pod(key)).collect();
    let has_assignment = |pod: &usize| planned.contains(pod) || here.contains(pod);
    // Within a priority, pods with no assignment come last, so that they block only pods of lower priority.
    queue.sort_by_key(|pod| {
        (Reverse(world.rank(*pod)), !has_assignment(pod), Reverse(scalar_size(&world.class_of(*pod).demand)), *pod)
    });
    let mut bound = Vec::new();
    for pod in queue {
        let class = world.pods[pod].class;
        if !has_assignment(&pod) {
            if layout.can_schedule(pod, host) {
                break;
            }
        } else if planned.contains(&pod) && depends_on_node_alone(&world, pod) {
            bound.extend(layout.try_assign(pod, host).then(|| world.key(pod)));
        } else if layout.has_room(class, host) {
            // The scheduler will bind this one, in the room that is kept for it.
            layout.assign(pod, host);
        }
    }
    bound
}

fn nominated_pods(world: &World, host: usize) -> impl Iterator<Item = usize> {
    let name = world.node_infos[host].name;
    (0..world.pods.len()).filter(move |pod| {
        let pod = world.pods[*pod].pod;
        pod.node().is_none() && pod.nominated.as_deref() == Some(name)
    })
}

fn depends_on_node_alone(world: &World, pod: usize) -> bool {
    let (class, pod) = (world.class_of(pod), world.pods[pod].pod);
    // Only kube-scheduler binds a claim, allocates a device, or enforces ReadWriteOncePod.
    let is_plain = |name: &String| {
        let claim = world.snapshot.cluster.claims.get(&Key::new(pod.key.namespace(), name));
        claim.is_some_and(|claim| claim.volume.is_some() && !claim.single_pod)
    };
    class.shape.role == PodRole::Workload
        // The tenant scheduler checks the tenant's credits before it binds a pod.
        && !class.shape.tenant_scheduled
        && class.shape.scheduler.is_none()
        && class.checks.is_empty()
        && class.soft.is_empty()
        && pod.device_claims.is_empty()
        && pod.claims.iter().all(is_plain)
}
