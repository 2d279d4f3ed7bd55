//! Which nodes their pool's settings and their own state allow to go.

use std::collections::BTreeMap;

use loadline_types::{Keep, KeepReason, Phase, Policy, Pool};

use super::Blockers;
use crate::{
    layout::{Layout, NodeState},
    world::{CPU, MEMORY},
};

/// The spots of pools that may go, and why each of the others stays.
pub(crate) fn sift<'w>(layout: &Layout<'w>, blockers: &mut Blockers<'w>) -> (Vec<usize>, BTreeMap<usize, Keep>) {
    let world = layout.world;
    let (mut candidates, mut kept) = (Vec::new(), BTreeMap::new());
    for spot in (0..layout.spots.len()).filter(|spot| layout.spots[*spot].node_state != NodeState::Gone) {
        let member = world.snapshot.hosts.get(spot).and_then(|host| host.member.as_ref());
        let keep = match (layout.site(spot).pool, member) {
            (Some(pool), _) => keep(layout, spot, world.pools[pool], blockers, |_| true),
            (None, Some(member)) => Some(Keep::new(KeepReason::Orphaned, format!("its pool {} is gone", member.pool))),
            (None, None) => continue,
        };
        match keep {
            Some(keep) => drop(kept.insert(spot, keep)),
            None => candidates.push(spot),
        }
    }
    (candidates, kept)
}

pub(crate) fn has_drifted(layout: &Layout, spot: usize) -> bool {
    let member = layout.world.snapshot.hosts.get(spot).and_then(|host| host.member.as_ref());
    member.is_some_and(|member| member.drift.is_some())
}

/// Pods that do not `count` are taken to end by themselves.
pub(super) fn keep<'w>(
    layout: &Layout<'w>,
    spot: usize,
    pool: &Pool,
    blockers: &mut Blockers<'w>,
    counts: impl Fn(usize) -> bool,
) -> Option<Keep> {
    let (world, settings, name) = (layout.world, &pool.scale_down, &pool.name);
    let keep = |reason, detail: &str| Some(Keep::new(reason, detail));
    let host = world.snapshot.hosts.get(spot);
    match host.map(|host| host.phase) {
        Some(Phase::Coming | Phase::Starting) => return keep(KeepReason::Starting, "it is still starting"),
        Some(Phase::Leaving) => return keep(KeepReason::Unavailable, "it is being removed already"),
        _ => {}
    }
    if let Some(fault) = &pool.invalid {
        return keep(KeepReason::Policy, &format!("pool {name} is not valid: {fault}"));
    }
    if settings.policy == Policy::Never {
        return keep(KeepReason::Policy, &format!("pool {name} has the scaleDown policy Never"));
    }
    if let Some(host) = host {
        let entries = || layout.spots[spot].pods.iter().filter(|pod| counts(**pod)).map(|pod| &world.pods[*pod]);
        let residents = entries().filter(|entry| entry.home == Some(spot)).map(|entry| entry.pod);
        if let Some(blocker) = blockers.of_node(host, settings, residents) {
            return Some(blocker);
        }
        if host.phase == Phase::Down {
            return keep(KeepReason::Unavailable, "it is not ready");
        }
        if host.node.cordoned {
            return keep(KeepReason::Unavailable, "someone has cordoned it");
        }
        if !host.reserved.is_empty() || entries().any(|it| it.pod.nominated.is_some() && it.pod.node().is_none()) {
            return keep(KeepReason::Needed, "waiting pods are on their way to it");
        }
    }
    layout.movers(spot).find(|pod| counts(*pod))?;
    if settings.policy == Policy::WhenEmpty {
        return keep(KeepReason::Policy, &format!("it has pods, and pool {name} has the scaleDown policy WhenEmpty"));
    }
    let limits = [(CPU, "CPU", settings.below_cpu), (MEMORY, "memory", settings.below_memory)];
    let (_, resource, percent) =
        limits.into_iter().filter(|_| !has_drifted(layout, spot)).find(|&(at, _, percent)| {
            let requested =
                layout.spots[spot].pods.iter().map(|pod| world.kinds[world.pods[*pod].kind_at_home].demand[at]);
            let whole = i128::from(layout.site(spot).capacity[at]);
            percent < 100 && requested.map(i128::from).sum::<i128>() * 100 > whole * i128::from(percent)
        })?;
    keep(
        KeepReason::Policy,
        &format!("over {percent}% of its {resource} is requested; see scaleDown.below of pool {name}"),
    )
}

pub(crate) fn at_min_nodes(layout: &Layout, spot: usize) -> Keep {
    let pool = layout.site(spot).pool.map(|pool| layout.world.pools[pool]);
    let detail = pool.map(|pool| format!("pool {} is at its minNodes of {}", pool.name, pool.min_nodes));
    Keep::new(KeepReason::MinNodes, detail.unwrap_or_default())
}

pub(crate) fn needed() -> Keep {
    Keep::new(KeepReason::Needed, "its pods do not fit on the other nodes, and no replacement saves enough")
}
