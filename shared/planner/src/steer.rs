//! Questions about one node as it is now: does a pod fit it, and which pods may be bound to it.

use std::{cmp::Reverse, collections::BTreeSet};

use loadline_types::{Key, Placement, PodRole, Snapshot};

use crate::{
    Misfit, Rule,
    layout::Layout,
    world::{Moment, Part, World, bulk},
};

/// Whether kube-scheduler's filters would pass the pod on this host now.
pub fn fits(snapshot: &Snapshot, pod: &Key, host: usize) -> Result<(), Misfit> {
    let world = World::new(snapshot, Moment::Now, |other| match other.node() {
        None if other.key == *pod => Part::Moves,
        _ => Part::Stays,
    });
    let unbound = world.pod(pod).filter(|at| world.pods[*at].pod.node().is_none() && host < world.hosts());
    let Some(pod) = unbound else {
        return Err(Misfit { rule: Rule::CannotTell, detail: "no such unbound pod, or no such node".to_owned() });
    };
    let mut layout = Layout::new(&world);
    let verdict = |layout: &Layout| {
        let gated = (world.pods[pod].pod.placement == Placement::Gated).then_some(Rule::Gated);
        let broken = gated.or_else(|| layout.broken_rule(pod, host));
        broken.map_or(Ok(()), |rule| Err(Misfit { rule, detail: layout.describe(rule, pod, host) }))
    };
    // The pod must fit both without the nominees that it cannot outrank, and with them.
    verdict(&layout)?;
    nominees(&world, host).filter(|other| *other != pod && world.rank(*other) >= world.rank(pod)).for_each(|other| {
        layout.put(other, host);
    });
    verdict(&layout)
}

/// Of these waiting pods, those that may be bound to the host now, all together.
pub fn steerable(snapshot: &Snapshot, host: usize, pods: &[Key]) -> Vec<Key> {
    if host >= snapshot.hosts.len() {
        return Vec::new();
    }
    let world =
        World::new(snapshot, Moment::Started, |pod| if pod.node().is_none() { Part::Moves } else { Part::Stays });
    let mut layout = Layout::new(&world);
    layout.await_daemons(host);
    nominees(&world, host).for_each(|pod| layout.put(pod, host));

    let planned: BTreeSet<usize> = pods.iter().filter_map(|key| world.pod(key)).collect();
    let others = snapshot.hosts.iter().enumerate().filter(|(at, _)| *at != host);
    let elsewhere: BTreeSet<&Key> = others.flat_map(|(_, other)| &other.reserved).collect();
    let in_line = |pod: &usize| {
        let entry = world.pods[*pod].pod;
        matches!(entry.placement, Placement::Waiting { .. } | Placement::Undecided)
            && world.must_move(*pod)
            && layout.spot_of(*pod).is_none()
            && (planned.contains(pod) || !elsewhere.contains(&entry.key))
    };
    let mut line: Vec<usize> = (0..world.pods.len()).filter(in_line).collect();
    let here: BTreeSet<usize> = snapshot.hosts[host].reserved.iter().filter_map(|key| world.pod(key)).collect();
    let has_seat = |pod: &usize| planned.contains(pod) || here.contains(pod);
    // Within a priority, those without a seat come last: they stop only the pods that they outrank.
    line.sort_by_key(|pod| {
        (Reverse(world.rank(*pod)), !has_seat(pod), Reverse(bulk(&world.kind_of(*pod).demand)), *pod)
    });
    let mut bound = Vec::new();
    for pod in line {
        let kind = world.pods[pod].kind;
        if !has_seat(&pod) {
            if layout.takes(pod, host) {
                break;
            }
        } else if planned.contains(&pod) && depends_on_node_alone(&world, pod) {
            bound.extend(layout.try_put(pod, host).then(|| world.key(pod)));
        } else if layout.has_room(kind, host) {
            // The scheduler will bind this one, in the room that is kept for it.
            layout.put(pod, host);
        }
    }
    bound
}

fn nominees(world: &World, host: usize) -> impl Iterator<Item = usize> {
    let name = world.sites[host].name;
    (0..world.pods.len()).filter(move |pod| {
        let pod = world.pods[*pod].pod;
        pod.node().is_none() && pod.nominated.as_deref() == Some(name)
    })
}

fn depends_on_node_alone(world: &World, pod: usize) -> bool {
    let (kind, pod) = (world.kind_of(pod), world.pods[pod].pod);
    // Only the scheduler binds a claim, or sees to it that one pod alone has it.
    let is_plain = |name: &String| {
        let claim = world.snapshot.cluster.claims.get(&Key::new(pod.key.namespace(), name));
        claim.is_some_and(|claim| claim.volume.is_some() && !claim.single_pod)
    };
    kind.shape.role == PodRole::Ordinary
// Its own scheduler has its credits checked first.
 && !kind.shape.tenant_scheduled && kind.checks.is_empty()
        && kind.soft.is_empty()
        && pod.claims.iter().all(is_plain)
}
