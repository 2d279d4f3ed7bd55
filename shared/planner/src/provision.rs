//! Decides where pending pods go, and which nodes to provision for them.

use std::collections::{BTreeSet, HashSet};

use loadline_types::{Key, PendingCause, Placement, PodRole, Snapshot, WaitReason};

use crate::{
    Request, ScaleUpPlan,
    layout::{Assignment, Layout},
    pack::Effort,
    place::{self, Allowance, Placer},
    world::{Mobility, World},
};

/// The exact search's step limit: tens of milliseconds at the most, since pods are pending.
const EXACT_STEPS: u64 = 200_000;

/// Assigns the pods to the nodes that an earlier plan chose, then to free capacity, then to the cheapest new nodes.
/// Keys that name no unbound pod are ignored.
pub fn plan_scale_up(snapshot: &Snapshot, request: &Request) -> ScaleUpPlan {
    // This set is never iterated, so hash order cannot affect the result.
    let asked: HashSet<&Key> = request.pods.iter().collect();
    let world = World::for_unbound(snapshot, &request.pods, |pod| {
        if pod.node().is_some() || !asked.contains(&pod.key) {
            Mobility::Fixed
        } else if request.not_on_running.contains(&pod.key) {
            Mobility::NotOnRunning
        } else {
            Mobility::Movable
        }
    });
    let mut layout = Layout::new(&world);
    let unbound = UnboundPods::new(&mut layout, |pod| asked.contains(&world.pods[pod].pod.key));
    let allowance = Allowance::new(&layout, request.limits);
    let pending = place::unassigned(&layout, &unbound.pods);
    Placer::new(allowance.clone(), Effort::Full, EXACT_STEPS).place(&mut layout, &pending);
    place::polish(&mut layout, world.hosts(), &allowance);
    let left = allowance.after(&layout, world.hosts());
    unbound.answer(&mut layout, &[], &left)
}

/// The unbound pods of one call, grouped by what can be done for them.
pub(crate) struct UnboundPods {
    /// The pods that may trigger a scale-up.
    pub pods: Vec<usize>,
    /// Low-priority pods, which get only the capacity that is left over.
    expendable: Vec<usize>,
    unplaceable: Vec<(Key, PendingCause)>,
}

impl UnboundPods {
    /// Also assigns nominated pods to their nodes, and reserved pods to theirs if they still fit.
    pub(crate) fn new(layout: &mut Layout, asked: impl Fn(usize) -> bool) -> Self {
        let world = layout.world;
        let mut grouped = Self { pods: Vec::new(), expendable: Vec::new(), unplaceable: Vec::new() };
        let mut sole_claims = BTreeSet::new();
        for (pod, pod_info) in world.pods.iter().enumerate() {
            if pod_info.bound_host.is_some() || pod_info.pod.node().is_some() || pod_info.pod.terminating.is_some() {
                continue;
            }
            let nominated = pod_info.pod.nominated.as_deref().and_then(|name| world.host(name));
            let has_victims =
                |host: &usize| layout.nodes[*host].pods.iter().any(|other| world.class_of(*other).terminating);
            let nominated = nominated.filter(has_victims);
            if let Some(host) = nominated {
                layout.assign(pod, host);
            }
            if !asked(pod) {
                continue;
            }
            match why_unplaceable(world, pod, nominated, &mut sole_claims) {
                Some(wait) => grouped.unplaceable.push((world.key(pod), wait)),
                None if world.class_of(pod).shape.is_expendable() => grouped.expendable.push(pod),
                None => grouped.pods.push(pod),
            }
        }
        let hosts = world.snapshot.hosts.iter().enumerate();
        let reserved =
            hosts.flat_map(|(index, host)| host.reserved.iter().filter_map(move |key| Some((world.pod(key)?, index))));
        let mut assignments: Vec<Assignment> =
            reserved.filter(|(pod, _)| grouped.pods.binary_search(pod).is_ok()).collect();
        assignments.sort_unstable_by_key(|&(pod, host)| (std::cmp::Reverse(world.rank(pod)), pod, host));
        assignments.dedup_by_key(|(pod, _)| *pod);
        layout.assign_in_valid_order(assignments);
        grouped
    }

    /// Builds the result from the layout, for these pods and for the `evicted`.
    pub(crate) fn answer(self, layout: &mut Layout, evicted: &[usize], left: &Allowance) -> ScaleUpPlan {
        let world = layout.world;
        let mut pods = [self.pods.as_slice(), &self.expendable, evicted].concat();
        pods.sort_unstable();
        let expendable: Vec<_> =
            pods.iter().copied().filter(|pod| world.class_of(*pod).shape.is_expendable()).collect();
        place::fill_room(layout, &expendable);
        let on_hosts =
            pods.iter().filter_map(|pod| Some((*pod, layout.node_of(*pod).filter(|host| *host < world.hosts())?)));
        let place = on_hosts.map(|(pod, host)| (world.key(pod), host)).collect();
        let mut unplaceable = place::explain(layout, &place::unassigned(layout, &pods), left);
        unplaceable.extend(self.unplaceable);
        unplaceable.sort();
        ScaleUpPlan {
            add: place::new_nodes(layout, world.hosts()..layout.nodes.len()),
            on_existing_nodes: place,
            unplaceable,
        }
    }
}

/// Why no node can help the pod, if that is so.
fn why_unplaceable(
    world: &World,
    pod: usize,
    nominated: Option<usize>,
    sole_claims: &mut BTreeSet<Key>,
) -> Option<PendingCause> {
    let (class, pod) = (world.class_of(pod), world.pods[pod].pod);
    let wait = |reason, detail: &str| Some(PendingCause::new(reason, detail));
    if class.shape.role != PodRole::Workload {
        return wait(WaitReason::TiedToNode, "it belongs to one node, so another cannot help");
    }
    if pod.placement == Placement::Gated {
        return wait(WaitReason::Gated, "it has a scheduling gate, so the scheduler does not look at it yet");
    }
    if let Some(host) = nominated {
        return wait(
            WaitReason::Nominated,
            &format!("the scheduler is making room on {}", world.node_infos[host].name),
        );
    }
    if let Some(cause) = &class.unsupported {
        return wait(WaitReason::Unsupported, cause);
    }
    if let Some(problem) = &class.storage.problem {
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
