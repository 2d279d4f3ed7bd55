//! Finds unneeded nodes that are kept only for their Jobs. No Job is evicted, but such a node empties if new pods go
//! elsewhere.

use std::collections::BTreeMap;

use loadline_types::{KeepCause, Phase};

use super::{
    Blockers, candidates,
    scheduler::{Scheduler, evict},
};
use crate::{
    Scope,
    layout::{Layout, NodeState},
    place::Allowance,
};

/// The most times that a pod is tried on a node.
const STEPS: u64 = 5_000_000;

/// Returns the kept nodes whose pods, Jobs' included, would fit on the rest. The layout has the disruptions applied.
pub(super) fn winding_down<'w>(
    layout: &mut Layout<'w>,
    blockers: &mut Blockers<'w>,
    scope: &Scope,
    kept: &BTreeMap<usize, KeepCause>,
) -> Vec<usize> {
    let world = layout.world;
    let is_job = |pod: usize| world.class_of(pod).shape.owner.as_ref().is_some_and(|owner| owner.kind == "Job");
    let mut job_nodes: Vec<(usize, usize)> =
        kept.keys().filter_map(|node| Some((*node, world.node_infos[*node].pool?))).collect();
    job_nodes.retain(|&(node, pool)| {
        layout.pods_to_reschedule(node).any(is_job)
            && layout.nodes[node].state == NodeState::Schedulable
            && !scope.blocked.contains_key(world.node_infos[node].name)
            && layout
                .pods_to_reschedule(node)
                .all(|pod| world.pods[pod].bound_host == Some(node) || world.pods[pod].bound_host.is_none())
            && candidates::keep_reason(layout, node, world.pools[pool], blockers, |pod| !is_job(pod)).is_none()
    });
    if job_nodes.is_empty() {
        return Vec::new();
    }
    // Nodes that are winding down already stay first, or the choice would change with each new Job.
    let position =
        |node: usize| scope.first.iter().position(|name| name == world.node_infos[node].name).unwrap_or(usize::MAX);
    job_nodes.sort_by_cached_key(|&(node, _)| (position(node), layout.pods_to_reschedule(node).count(), node));

    let is_running = |node: usize| world.snapshot.hosts.get(node).is_some_and(|host| host.phase == Phase::Running);
    let (mut scheduler, mut below_min) =
        (Scheduler::new(layout, is_running), Allowance::new(layout, scope.limits).below_min);
    let mut unneeded = Vec::new();
    for (node, pool) in job_nodes {
        if below_min[pool] >= 0 || scheduler.steps > STEPS {
            continue;
        }
        let savepoint = layout.savepoint();
        scheduler.taint(layout, &[node]);
        let (pods, _) = evict(layout, &[node]);
        if scheduler.spread(layout, &pods, false).is_empty() {
            below_min[pool] += 1;
            unneeded.push(node);
        } else {
            scheduler.undo(layout, savepoint);
        }
    }
    unneeded
}
