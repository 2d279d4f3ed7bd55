//! Finds the nodes that their pool's settings and their own state allow to be removed.

use std::collections::BTreeMap;

use loadline_types::{KeepCause, KeepReason, NodeRequest, Phase, Policy, Pool, RemoveReason};

use super::Blockers;
use crate::{
    layout::{Layout, NodeState},
    world::{CPU, MEMORY},
};

/// Returns the pools' nodes that may be removed, and why each of the others is kept.
pub(crate) fn find_candidates<'w>(
    layout: &Layout<'w>,
    blockers: &mut Blockers<'w>,
) -> (Vec<usize>, BTreeMap<usize, KeepCause>) {
    let world = layout.world;
    let (mut candidates, mut kept) = (Vec::new(), BTreeMap::new());
    for node in (0..layout.nodes.len()).filter(|node| layout.nodes[*node].state != NodeState::Gone) {
        let member = world.snapshot.hosts.get(node).and_then(|host| host.member.as_ref());
        let keep = match (layout.node_info(node).pool, member) {
            (Some(pool), _) => keep_reason(layout, node, world.pools[pool], blockers, |_| true),
            (None, Some(member)) => {
                Some(KeepCause::new(KeepReason::Orphaned, format!("its pool {} is gone", member.pool)))
            }
            (None, None) => continue,
        };
        match keep {
            Some(keep) => drop(kept.insert(node, keep)),
            None => candidates.push(node),
        }
    }
    (candidates, kept)
}

/// Why the node must go, even if that saves nothing.
pub(crate) fn drift(layout: &Layout, node: usize) -> Option<RemoveReason> {
    layout.world.snapshot.hosts.get(node)?.member.as_ref()?.drift
}

pub(crate) fn has_drifted(layout: &Layout, node: usize) -> bool {
    drift(layout, node).is_some()
}

/// Whether the node may go only for a new one: an operator has asked for that, or its pool does not shrink so.
pub(super) fn needs_successor(layout: &Layout, node: usize) -> bool {
    let policy = layout.world.scale_down(layout.nodes[node].node_info).map(|settings| settings.policy);
    let is_empty = || layout.pods_to_reschedule(node).next().is_none();
    match drift(layout, node) {
        Some(_) if layout.world.snapshot.hosts[node].member.as_ref().is_some_and(|it| it.is_already_replaced) => false,
        Some(RemoveReason::Requested) => {
            layout.world.snapshot.hosts[node].node.requested_disruption == Some(NodeRequest::Replace)
        }
        Some(RemoveReason::Expired) => {
            policy == Some(Policy::Never) || policy == Some(Policy::WhenEmpty) && !is_empty()
        }
        _ => false,
    }
}

/// Why the node is kept, if it is. Pods for which `counts` is false are assumed to finish by themselves.
pub(super) fn keep_reason<'w>(
    layout: &Layout<'w>,
    node: usize,
    pool: &Pool,
    blockers: &mut Blockers<'w>,
    counts: impl Fn(usize) -> bool,
) -> Option<KeepCause> {
    let (world, settings, name) = (layout.world, &pool.scale_down, &pool.name);
    let keep = |reason, detail: &str| Some(KeepCause::new(reason, detail));
    let host = world.snapshot.hosts.get(node);
    match host.map(|host| host.phase) {
        Some(Phase::Coming | Phase::Starting) => return keep(KeepReason::Starting, "it is still starting"),
        Some(Phase::Leaving) => return keep(KeepReason::Unavailable, "it is being removed already"),
        _ => {}
    }
    if let Some(fault) = &pool.invalid {
        return keep(KeepReason::Policy, &format!("pool {name} is not valid: {fault}"));
    }
    let must_go = drift(layout, node).is_some_and(RemoveReason::overrides_policy);
    if settings.policy == Policy::Never && !must_go {
        return keep(KeepReason::Policy, &format!("pool {name} has the scaleDown policy Never"));
    }
    if let Some(host) = host {
        let pod_infos = || layout.nodes[node].pods.iter().filter(|pod| counts(**pod)).map(|pod| &world.pods[*pod]);
        let residents = pod_infos().filter(|pod_info| pod_info.bound_host == Some(node)).map(|pod_info| pod_info.pod);
        if let Some(blocker) = blockers.of_node(host, settings, residents) {
            return Some(blocker);
        }
        if host.phase == Phase::Down {
            return keep(KeepReason::Unavailable, "it is not ready");
        }
        if host.node.cordoned && host.node.requested_disruption.is_none() {
            return keep(KeepReason::Unavailable, "someone has cordoned it");
        }
        if !host.reserved.is_empty()
            || pod_infos().any(|pod_info| pod_info.pod.nominated.is_some() && pod_info.pod.node().is_none())
        {
            return keep(KeepReason::Needed, "pending pods are on their way to it");
        }
    }
    layout.pods_to_reschedule(node).find(|pod| counts(*pod))?;
    if settings.policy == Policy::WhenEmpty && !must_go {
        return keep(KeepReason::Policy, &format!("it has pods, and pool {name} has the scaleDown policy WhenEmpty"));
    }
    let limits = [(CPU, "CPU", settings.below_cpu), (MEMORY, "memory", settings.below_memory)];
    let (_, resource, percent) =
        limits.into_iter().filter(|_| !has_drifted(layout, node)).find(|&(index, _, percent)| {
            let requested =
                layout.nodes[node].pods.iter().map(|pod| world.classes[world.pods[*pod].bound_class].demand[index]);
            let whole = i128::from(layout.node_info(node).capacity[index]);
            percent < 100 && requested.map(i128::from).sum::<i128>() * 100 > whole * i128::from(percent)
        })?;
    keep(
        KeepReason::Policy,
        &format!("over {percent}% of its {resource} is requested; see scaleDown.below of pool {name}"),
    )
}

pub(crate) fn at_min_nodes(layout: &Layout, node: usize) -> KeepCause {
    let pool = layout.node_info(node).pool.map(|pool| layout.world.pools[pool]);
    let detail = pool.map(|pool| format!("pool {} is at its minNodes of {}", pool.name, pool.min_nodes));
    KeepCause::new(KeepReason::MinNodes, detail.unwrap_or_default())
}

pub(crate) fn needed() -> KeepCause {
    KeepCause::new(KeepReason::Needed, "its pods do not fit on the other nodes, and no replacement saves enough")
}
