//! Where waiting pods go, and what to buy for them.

use std::collections::{BTreeSet, HashSet};

use loadline_types::{Key, Placement, PodRole, Snapshot, Wait, WaitReason};

use crate::{
    Provision, Request,
    layout::{Assignment, Layout},
    pack::Effort,
    place::{self, Allowance, Placer},
    world::{Moment, Part, World},
};

/// Tens of milliseconds at the most, since pods are waiting.
const EXACT_STEPS: u64 = 200_000;

/// Seats the pods where an earlier plan put them, then in the room that there is, then on the cheapest new nodes.
/// Keys that name no unbound pod are ignored.
pub fn provision(snapshot: &Snapshot, request: &Request) -> Provision {
    // Only ever looked up, so its order cannot show.
    let asked: HashSet<&Key> = request.pods.iter().collect();
    let world = World::new(snapshot, Moment::Started, |pod| {
        if pod.node().is_some() || !asked.contains(&pod.key) {
            Part::Stays
        } else if request.not_on_running.contains(&pod.key) {
            Part::Refused
        } else {
            Part::Moves
        }
    });
    let mut layout = Layout::new(&world);
    let queue = Queue::new(&mut layout, |pod| asked.contains(&world.pods[pod].pod.key));
    let allowance = Allowance::new(&layout, request.limits);
    let waiting = place::unseated(&layout, &queue.pods);
    Placer::new(allowance.clone(), Effort::Full, EXACT_STEPS).place(&mut layout, &waiting);
    place::polish(&mut layout, world.hosts(), &allowance);
    let left = allowance.after(&layout, world.hosts());
    queue.answer(&mut layout, &[], &left)
}

/// The unbound pods of one question, sorted by what can be done for them.
pub(crate) struct Queue {
    /// Those that are worth a node.
    pub pods: Vec<usize>,
    /// Those that get only the room that is left.
    expendable: Vec<usize>,
    set_aside: Vec<(Key, Wait)>,
}

impl Queue {
    /// Also charges nominated pods to their nodes, and seats reserved pods that still fit.
    pub(crate) fn new(layout: &mut Layout, asked: impl Fn(usize) -> bool) -> Self {
        let world = layout.world;
        let mut queue = Self { pods: Vec::new(), expendable: Vec::new(), set_aside: Vec::new() };
        let mut sole_claims = BTreeSet::new();
        for (pod, entry) in world.pods.iter().enumerate() {
            if entry.home.is_some() || entry.pod.node().is_some() || entry.pod.terminating.is_some() {
                continue;
            }
            let nominated = entry.pod.nominated.as_deref().and_then(|name| world.host(name));
            let clearing = |host: &usize| layout.spots[*host].pods.iter().any(|it| world.kind_of(*it).terminating);
            let nominated = nominated.filter(clearing);
            if let Some(host) = nominated {
                layout.put(pod, host);
            }
            if !asked(pod) {
                continue;
            }
            match set_aside(world, pod, nominated, &mut sole_claims) {
                Some(wait) => queue.set_aside.push((world.key(pod), wait)),
                None if world.kind_of(pod).shape.is_expendable() => queue.expendable.push(pod),
                None => queue.pods.push(pod),
            }
        }
        let hosts = world.snapshot.hosts.iter().enumerate();
        let reserved =
            hosts.flat_map(|(at, host)| host.reserved.iter().filter_map(move |key| Some((world.pod(key)?, at))));
        let mut seats: Vec<Assignment> = reserved.filter(|(pod, _)| queue.pods.binary_search(pod).is_ok()).collect();
        seats.sort_unstable_by_key(|&(pod, host)| (std::cmp::Reverse(world.rank(pod)), pod, host));
        seats.dedup_by_key(|(pod, _)| *pod);
        layout.settle(seats);
        queue
    }

    /// Reads the answer off the layout, for these pods and for the `evicted`.
    pub(crate) fn answer(self, layout: &mut Layout, evicted: &[usize], left: &Allowance) -> Provision {
        let world = layout.world;
        let mut pods = [self.pods.as_slice(), &self.expendable, evicted].concat();
        pods.sort_unstable();
        let expendable: Vec<_> = pods.iter().copied().filter(|pod| world.kind_of(*pod).shape.is_expendable()).collect();
        place::fill_room(layout, &expendable);
        let on_hosts =
            pods.iter().filter_map(|pod| Some((*pod, layout.spot_of(*pod).filter(|at| *at < world.hosts())?)));
        let place = on_hosts.map(|(pod, host)| (world.key(pod), host)).collect();
        let mut unplaceable = place::explain(layout, &place::unseated(layout, &pods), left);
        unplaceable.extend(self.set_aside);
        unplaceable.sort();
        Provision { add: place::new_nodes(layout, world.hosts()..layout.spots.len()), place, unplaceable }
    }
}

/// Why no node can help the pod, if that is so.
fn set_aside(world: &World, pod: usize, nominated: Option<usize>, sole_claims: &mut BTreeSet<Key>) -> Option<Wait> {
    let (kind, pod) = (world.kind_of(pod), world.pods[pod].pod);
    let wait = |reason, detail: &str| Some(Wait::new(reason, detail));
    if kind.shape.role != PodRole::Ordinary {
        return wait(WaitReason::TiedToNode, "it belongs to one node, so another cannot help");
    }
    if pod.placement == Placement::Gated {
        return wait(WaitReason::Gated, "it has a scheduling gate, so the scheduler does not look at it yet");
    }
    if let Some(host) = nominated {
        return wait(WaitReason::Nominated, &format!("the scheduler is making room on {}", world.sites[host].name));
    }
    if let Some(cause) = &kind.shape.unsupported {
        return wait(WaitReason::Unsupported, cause);
    }
    if let Some(problem) = &kind.storage.problem {
        return wait(WaitReason::Volume, problem);
    }
    let claims = pod.claims.iter().map(|name| Key::new(pod.key.namespace(), name));
    let sole: Vec<Key> =
        claims.filter(|key| world.snapshot.cluster.claims.get(key).is_some_and(|it| it.single_pod)).collect();
    if let Some(key) = sole.iter().find(|key| sole_claims.contains(key)) {
        return wait(WaitReason::Volume, &format!("its claim {key} is ReadWriteOncePod, and another pod waits for it"));
    }
    sole_claims.extend(sole);
    None
}
