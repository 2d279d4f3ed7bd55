//! Which nodes can be given back, and how.

mod attrition;
mod blocker;
mod candidates;
mod groups;
mod ledger;
mod pass;
mod regroup;
mod replace;
mod scheduler;

use loadline_types::{Keep, KeepReason, Money, Phase, Placement, Snapshot};

use self::scheduler::{Scheduler, largest_first};
use crate::{
    Consolidation, PlannedDisruption, Scope,
    layout::Layout,
    place,
    provision::Queue,
    world::{Moment, Part, World},
};

pub use self::blocker::{blocker, lasting_blocker};
pub(crate) use self::{
    blocker::Blockers,
    candidates::{at_min_nodes, has_drifted, needed, sift},
    pass::{Step, run},
    replace::least_saving,
};

/// Moves that save money or end drift. Each still holds if another is called off.
pub fn consolidate(snapshot: &Snapshot, scope: &Scope) -> Consolidation {
    let world = World::new(snapshot, Moment::Started, |_| Part::Moves);
    let mut layout = Layout::new(&world);
    let mut blockers = Blockers::new(snapshot);
    blockers.mind_readiness(scope.at_once.is_none());
    if scope.at_once.is_none() {
        blockers.overlook_drains();
    }
    let (mut candidates, mut kept) = {
        let queue = Queue::new(&mut layout, |pod| world.pods[pod].pod.placement != Placement::Gated);
        let sifted = sift(&layout, &mut blockers);
        rehouse_leavers(&mut layout);
        place::fill_room(&mut layout, &queue.pods);
        sifted
    };
    layout.assume_requests();
    layout.commit();

    let members = snapshot.hosts.iter().enumerate().filter(|(_, host)| host.member.is_some());
    kept.extend(members.filter_map(|(at, host)| Some((at, scope.blocked.get(&host.node.name)?.clone()))));
    for &spot in &candidates {
        let keep = if layout.spots[spot].pods.iter().any(|pod| world.pods[*pod].home != Some(spot)) {
            Keep::new(KeepReason::Needed, "it has room for pods that wait, or whose node is being removed")
        } else if scope.only.as_ref().is_some_and(|only| !only.contains(world.sites[spot].name)) {
            Keep::new(KeepReason::Waiting, "it is not among the nodes that may go now")
        } else {
            continue;
        };
        kept.entry(spot).or_insert(keep);
    }
    candidates.retain(|spot| !kept.contains_key(spot));

    let is_target =
        |spot: usize| snapshot.hosts[spot].phase == Phase::Running && !scope.doomed.contains(world.sites[spot].name);
    let (steps, more) = run(&mut layout, &mut blockers, scope, candidates, is_target);
    kept.extend(more);
    let disruptions = steps.iter().map(|step| to_move(&layout, step)).collect();
    let winding_down = if scope.at_once.is_none() {
        attrition::winding_down(&mut layout, &mut blockers, scope, &kept)
    } else {
        Vec::new()
    };
    Consolidation { disruptions, winding_down, kept: kept.into_iter().collect() }
}

/// Gives the pods of nodes that are being removed already the first call on the room that there is.
pub(crate) fn rehouse_leavers(layout: &mut Layout) {
    let world = layout.world;
    let leaving: Vec<usize> = (0..world.hosts()).filter(|at| world.sites[*at].phase == Some(Phase::Leaving)).collect();
    // A StatefulSet makes the successor only once the old pod has ended, so its room is held until then.
    let comes_later = |pod: usize| {
        let kind = world.kind_of(pod);
        kind.terminating && kind.shape.owner.as_ref().is_some_and(|owner| owner.kind == "StatefulSet")
    };
    let residents = leaving.into_iter().flat_map(|spot| layout.spots[spot].pods.iter().copied());
    let mut pods: Vec<usize> = residents.filter(|pod| world.must_move(*pod) || comes_later(*pod)).collect();
    if !pods.is_empty() {
        pods.iter().for_each(|pod| layout.lift(*pod));
        largest_first(layout, &mut pods);
        // Empty nodes come last, so that none is kept for a drain that does not need it.
        let is_in_use =
            |spot: usize| layout.movers(spot).next().is_some() || layout.site(spot).phase != Some(Phase::Running);
        let rest = Scheduler::new(layout, is_in_use).spread(layout, &pods, true);
        Scheduler::new(layout, |_| true).spread(layout, &rest, true);
    }
}

fn to_move(layout: &Layout, step: &Step) -> PlannedDisruption {
    let world = layout.world;
    let price = |spots: &[usize]| {
        spots.iter().map(|at| Money::from_millionths(layout.site(*at).price.unwrap_or(0))).sum::<Money>()
    };
    let on_hosts = step.seats.iter().filter(|(_, spot)| *spot < world.hosts());
    PlannedDisruption {
        reason: step.reason,
        remove: step.remove.clone(),
        add: place::new_nodes(layout, step.add.iter().copied()),
        place: on_hosts.map(|(pod, spot)| (world.key(*pod), *spot)).collect(),
        saving: price(&step.remove) - price(&step.add),
    }
}
