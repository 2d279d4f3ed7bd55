//! Nodes that only Jobs hold. No Job is evicted, but such a node empties if new pods go elsewhere.

use std::collections::BTreeMap;

use loadline_types::{Keep, Phase};

use super::{
    Blockers, candidates,
    scheduler::{Scheduler, evict},
};
use crate::{
    Scope,
    layout::{Layout, NodeState},
    place::Allowance,
};

/// Pods tried on nodes.
const STEPS: u64 = 5_000_000;

/// Those of the kept nodes whose pods, Jobs' included, would fit on the rest. The layout has the moves applied.
pub(super) fn winding_down<'w>(
    layout: &mut Layout<'w>,
    blockers: &mut Blockers<'w>,
    scope: &Scope,
    kept: &BTreeMap<usize, Keep>,
) -> Vec<usize> {
    let world = layout.world;
    let is_job = |pod: usize| world.kind_of(pod).shape.owner.as_ref().is_some_and(|owner| owner.kind == "Job");
    let mut held: Vec<(usize, usize)> =
        kept.keys().filter_map(|spot| Some((*spot, world.sites[*spot].pool?))).collect();
    held.retain(|&(spot, pool)| {
        layout.movers(spot).any(is_job)
            && layout.spots[spot].node_state == NodeState::Open
            && !scope.blocked.contains_key(world.sites[spot].name)
            && layout.movers(spot).all(|pod| world.pods[pod].home == Some(spot) || world.pods[pod].home.is_none())
            && candidates::keep(layout, spot, world.pools[pool], blockers, |pod| !is_job(pod)).is_none()
    });
    if held.is_empty() {
        return Vec::new();
    }
    // Those that are winding down already stay first, or the emptiest would change with each Job.
    let place = |spot: usize| scope.first.iter().position(|name| name == world.sites[spot].name).unwrap_or(usize::MAX);
    held.sort_by_cached_key(|&(spot, _)| (place(spot), layout.movers(spot).count(), spot));

    let is_running = |spot: usize| world.snapshot.hosts.get(spot).is_some_and(|host| host.phase == Phase::Running);
    let (mut scheduler, mut short) = (Scheduler::new(layout, is_running), Allowance::new(layout, scope.limits).short);
    let mut spare = Vec::new();
    for (spot, pool) in held {
        if short[pool] >= 0 || scheduler.steps > STEPS {
            continue;
        }
        let mark = layout.mark();
        scheduler.taint(layout, &[spot]);
        let (pods, _) = evict(layout, &[spot]);
        if scheduler.spread(layout, &pods, false).is_empty() {
            short[pool] += 1;
            spare.push(spot);
        } else {
            scheduler.undo(layout, mark);
        }
    }
    spare
}
