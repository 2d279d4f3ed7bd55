//! Finds the nodes that can be removed or replaced, and where their pods go.

mod blocker;
mod candidates;
mod groups;
mod job_nodes;
mod limits;
mod pass;
mod recheck;
mod regroup;
mod replace;
mod scheduler;

use loadline_types::{KeepCause, KeepReason, Money, Period, Phase, Placement, Pod, Snapshot, Timestamp};

use self::scheduler::{Scheduler, largest_first};
use crate::{
    Consolidation, PlannedDisruption, Scope,
    layout::Layout,
    place,
    provision::UnboundPods,
    world::{Mobility, NodeView, World},
};

pub(crate) use self::{
    blocker::Blockers,
    candidates::{at_min_nodes, drift, find_candidates, has_drifted, needed},
    pass::{SimulatedDisruption, run},
    replace::least_saving,
};
pub use self::{
    blocker::{blocker_before_drain, blocker_during_drain},
    recheck::can_drain,
};

/// Returns disruptions that save money or end drift. Each stays valid if another is aborted.
pub fn consolidate(snapshot: &Snapshot, scope: &Scope) -> Consolidation {
    let world = World::new(snapshot, NodeView::Started, |_| Mobility::Movable);
    let mut layout = Layout::new(&world);
    let mut blockers = Blockers::new(snapshot);
    blockers.require_readiness(scope.at_once.is_none());
    if scope.at_once.is_none() {
        blockers.ignore_drains_in_progress();
    }
    let (mut candidates, mut kept) = {
        let unbound = UnboundPods::new(&mut layout, |pod| world.pods[pod].pod.placement != Placement::Gated);
        let found = find_candidates(&layout, &mut blockers);
        reschedule_from_leaving_nodes(&mut layout);
        place::fill_room(&mut layout, &unbound.pods);
        found
    };
    // Where a node must stay unneeded for long, a few seconds of overlap must not start that wait again.
    if scope.at_once.is_none() && !scope.least_saving.is_empty() {
        for (pod, pod_info) in world.pods.iter().enumerate() {
            if ends_soon(pod_info.pod, snapshot.now)
                && layout.node_of(pod).is_some_and(|it| pod_info.bound_host == Some(it))
            {
                layout.unassign(pod);
            }
        }
    }
    layout.assume_requests();
    layout.commit();

    let members = snapshot.hosts.iter().enumerate().filter(|(_, host)| host.member.is_some());
    kept.extend(members.filter_map(|(index, host)| Some((index, scope.blocked.get(&host.node.name)?.clone()))));
    for &node in &candidates {
        let keep = if layout.nodes[node].pods.iter().any(|pod| world.pods[*pod].bound_host != Some(node)) {
            KeepCause::new(KeepReason::Needed, "it has room for pods that are pending, or whose node is being removed")
        } else if scope.only.as_ref().is_some_and(|only| !only.contains(world.node_infos[node].name)) {
            KeepCause::new(KeepReason::Waiting, "it is not among the nodes that may go now")
        } else {
            continue;
        };
        kept.entry(node).or_insert(keep);
    }
    candidates.retain(|node| !kept.contains_key(node));

    let is_target = |node: usize| {
        snapshot.hosts[node].phase == Phase::Running && !scope.due_for_removal.contains(world.node_infos[node].name)
    };
    let (simulated, more) = run(&mut layout, &mut blockers, scope, candidates, is_target);
    kept.extend(more);
    let disruptions = simulated.iter().map(|disruption| to_planned_disruption(&layout, disruption)).collect();
    let winding_down = if scope.at_once.is_none() {
        job_nodes::winding_down(&mut layout, &mut blockers, scope, &kept)
    } else {
        Vec::new()
    };
    Consolidation { disruptions, winding_down, kept: kept.into_iter().collect() }
}

/// Whether the pod's grace period ends before a new node could have started. One that is overdue may be stuck.
pub fn ends_soon(pod: &Pod, now: Timestamp) -> bool {
    pod.terminating.is_some_and(|end| now <= end && end <= now + Period::mins(1))
}

/// Reschedules the pods of nodes that are being removed already, so that they get free capacity first.
pub(crate) fn reschedule_from_leaving_nodes(layout: &mut Layout) {
    let world = layout.world;
    let leaving: Vec<usize> =
        (0..world.hosts()).filter(|host| world.node_infos[*host].phase == Some(Phase::Leaving)).collect();
    // A StatefulSet creates the successor only once the old pod has ended, so capacity is reserved for it until then.
    let comes_later = |pod: usize| {
        let class = world.class_of(pod);
        class.terminating && class.shape.owner.as_ref().is_some_and(|owner| owner.kind == "StatefulSet")
    };
    let residents = leaving.into_iter().flat_map(|node| layout.nodes[node].pods.iter().copied());
    let mut pods: Vec<usize> = residents.filter(|pod| world.needs_rescheduling(*pod) || comes_later(*pod)).collect();
    if !pods.is_empty() {
        pods.iter().for_each(|pod| layout.unassign(*pod));
        largest_first(layout, &mut pods);
        // Empty nodes come last, so that none is kept for a drain that does not need it.
        let is_in_use = |node: usize| {
            layout.pods_to_reschedule(node).next().is_some() || layout.node_info(node).phase != Some(Phase::Running)
        };
        let rest = Scheduler::new(layout, is_in_use).spread(layout, &pods, true);
        Scheduler::new(layout, |_| true).spread(layout, &rest, true);
    }
}

fn to_planned_disruption(layout: &Layout, disruption: &SimulatedDisruption) -> PlannedDisruption {
    let world = layout.world;
    let price = |nodes: &[usize]| {
        nodes.iter().map(|node| Money::from_millionths(layout.node_info(*node).price.unwrap_or(0))).sum::<Money>()
    };
    let on_hosts = disruption.assignments.iter().filter(|(_, node)| *node < world.hosts());
    PlannedDisruption {
        reason: disruption.reason,
        remove: disruption.remove.clone(),
        add: place::new_nodes(layout, disruption.add.iter().copied()),
        on_existing_nodes: on_hosts.map(|(pod, node)| (world.key(*pod), *node)).collect(),
        saving: price(&disruption.remove) - price(&disruption.add),
    }
}
