//! The calls that the journal says are still to be made.

use std::collections::BTreeSet;

use loadline_state::{Cordon, Disruption, OpId, PendingEffect, Role, Stage, State, TerminationStep};
use loadline_types::{Condition, Machine, MachineRef, MachineState, Period, PoolStatus, digest};

use crate::status;

/// Every call to the cloud shares one lane, so each starts from what the one before it saw.
const CLOUD: &str = "cloud";
const NODE_QUEUES: u64 = 8;
/// Each round of a drain holds a copy of the cluster.
const DRAIN_QUEUES: u64 = 3;
const SOON: Period = Period::secs(1);

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Effect {
    ListNodePools,
    Order(String),
    Delete(MachineRef),
    Reboot(MachineRef),
    Retire(String),
    Hold(OpId, String),
    Steer(OpId, String),
    Vet(OpId),
    Taint(MachineRef, String),
    Exclude(MachineRef, String),
    SoftTaint(String),
    Drain(OpId),
    Untaint(String),
    DeleteNode(String),
    Tell,
    PoolStatus(String, PoolStatus),
    CatalogStatus(String, Condition),
}

fn pending_effect(effect: Effect, queue: &str, pause: Period, cause: Option<u64>) -> PendingEffect<Effect> {
    let key = match &effect {
        Effect::PoolStatus(name, _) => format!("PoolStatus({name})"),
        other => format!("{other:?}"),
    };
    PendingEffect { effect, key, queue: queue.to_owned(), pause, cause }
}

/// All writes to one node go through one lane, so a lift never overtakes a taint.
fn on_node(effect: Effect, node: &str, cause: Option<u64>) -> PendingEffect<Effect> {
    pending_effect(effect, &format!("node-{}", digest(&node) % NODE_QUEUES), SOON, cause)
}

pub(crate) fn pending_effects(state: &State) -> Vec<PendingEffect<Effect>> {
    let mut pending_effects = in_the_cloud(state);
    // What a live run left on nodes is taken off even in a dry run.
    pending_effects.extend(
        state
            .pending_untaint()
            .iter()
            .filter(|node| !may_be_dying(state, node))
            .map(|node| on_node(Effect::Untaint(node.clone()), node, None)),
    );
    if !state.settings(Role::ScalerExecutor).dry_run {
        pending_effects.extend(on_nodes(state));
        pending_effects.extend(reports(state));
    }
    pending_effects
}

fn in_the_cloud(state: &State) -> Vec<PendingEffect<Effect>> {
    let periods = state.settings(Role::ScalerExecutor).periods;
    let cloud = |effect, cause| pending_effect(effect, CLOUD, periods.cloud_busy, cause);
    let mut pending_effects: Vec<_> =
        state.orders().iter().map(|(name, open)| cloud(Effect::Order(name.clone()), Some(open.seq))).collect();
    for (one, termination) in
        state.terminations().filter(|(_, termination)| termination.step == TerminationStep::Deleting)
    {
        pending_effects.push(cloud(Effect::Delete(termination.candidate.machine.clone()), Some(one.seq)));
    }
    for (one, termination) in
        state.terminations().filter(|(_, termination)| termination.step == TerminationStep::Rebooting)
    {
        pending_effects.push(cloud(Effect::Reboot(termination.candidate.machine.clone()), Some(one.seq)));
    }
    pending_effects.extend(state.cloud().retiring().iter().map(|name| cloud(Effect::Retire(name.clone()), None)));

    let mut machines = state.inventory.pools.values().flat_map(|pool| &pool.machines);
    let busy = state.cloud().upgrading()
        || !state.cloud().known()
        || state.cloud().forgotten_calls().is_some()
        || state.purchases().values().any(|purchase| purchase.stage == Stage::Placed)
        || state.terminations().any(|(_, termination)| termination.step == TerminationStep::Deleted)
        || machines.any(|machine| machine.state == MachineState::Deleting);
    let pause = match () {
        () if state.cloud().unread() => Period::ZERO,
        () if busy => periods.cloud_busy,
        () => periods.cloud_idle,
    };
    pending_effects.push(pending_effect(Effect::ListNodePools, CLOUD, pause, None));
    pending_effects
}

fn on_nodes(state: &State) -> Vec<PendingEffect<Effect>> {
    let mut pending_effects = Vec::new();
    let mut nodes = None;
    // The nodes whose marks an operation still accounts for.
    let mut held = BTreeSet::new();
    for purchase in state.purchases().values() {
        let (buy, cause) = (&purchase.buy, Some(purchase.seq));
        if let Stage::Steering { node } = &purchase.stage {
            held.insert(node.as_str());
            if !may_be_dying(state, node) {
                pending_effects.push(on_node(Effect::Steer(buy.id, node.clone()), node, cause));
            }
        } else if let Some(machine) = purchase.machine.as_deref().filter(|_| purchase.stage == Stage::Placed)
            && let Some(node) =
                nodes.get_or_insert_with(|| state.nodes_by_machine()).get(machine).map(|node| &node.name)
            && purchase.cordon != Cordon::Over
        {
            held.insert(node.as_str());
            let steers =
                !buy.pods.is_empty() && state.cluster.pools.get(&buy.pool).is_some_and(|pool| pool.scale_up.steer);
            if steers && purchase.cordon == Cordon::NotYet {
                pending_effects.push(on_node(Effect::Hold(buy.id, node.clone()), node, cause));
            }
        }
    }

    let in_drain_queue = |effect, one: &Disruption| {
        pending_effect(effect, &format!("drain-{}", one.id.0 % DRAIN_QUEUES), SOON, Some(one.seq))
    };
    let unvetted = state.disruptions().values().filter(|one| one.awaits_vetting() && !one.dry_run);
    pending_effects.extend(unvetted.map(|one| in_drain_queue(Effect::Vet(one.id), one)));
    for one in state.disruptions().values().filter(|one| one.started) {
        for termination in &one.terminations {
            let Some(node) = &termination.candidate.node else { continue };
            held.insert(node);
            match termination.step {
                TerminationStep::Chosen if !state.pending_untaint().contains(node) => {
                    pending_effects.push(on_node(
                        Effect::Taint(termination.candidate.machine.clone(), node.clone()),
                        node,
                        Some(one.seq),
                    ));
                }
                // Not before: with `externalTrafficPolicy: Local` its pods would get no traffic, though they are ready.
                TerminationStep::Emptied | TerminationStep::Drained if termination.excluded_at.is_none() => {
                    pending_effects.push(on_node(
                        Effect::Exclude(termination.candidate.machine.clone(), node.clone()),
                        node,
                        Some(one.seq),
                    ));
                }
                TerminationStep::Lingering => {
                    pending_effects.push(on_node(Effect::DeleteNode(node.clone()), node, Some(one.seq)))
                }
                _ => {}
            }
        }
        if one
            .terminations
            .iter()
            .any(|termination| matches!(termination.step, TerminationStep::Draining | TerminationStep::Emptied))
        {
            pending_effects.push(in_drain_queue(Effect::Drain(one.id), one));
        }
    }

    // Without this, evicted pods land on the emptiest nodes, which are the next to go, and are evicted again.
    let unneeded = state.unneeded().keys().filter_map(|name| state.cluster.nodes.get(name));
    for node in unneeded.filter(|node| !node.has_unneeded_taint() && !held.contains(node.name.as_str())) {
        pending_effects.push(on_node(Effect::SoftTaint(node.name.clone()), &node.name, None));
    }

    // Marks whose cause has passed, or that a crash or a lost journal has left behind.
    let marked = state.cluster.nodes.values().filter(|node| {
        let needed_again = node.has_unneeded_taint() && !state.unneeded().contains_key(&node.name);
        needed_again || node.cordoned_until.is_some() || node.removing_until.is_some()
    });
    let marked: BTreeSet<&String> = marked.map(|node| &node.name).chain(state.released().values()).collect();
    for node in
        marked.into_iter().filter(|node| !held.contains(node.as_str()) && !state.pending_untaint().contains(*node))
    {
        if state.cloud().known() && !may_be_dying(state, node) {
            pending_effects.push(on_node(Effect::Untaint(node.clone()), node, None));
        }
    }
    pending_effects
}

/// Its taint is all that keeps pods off a machine whose delete the journal does not know of.
fn may_be_dying(state: &State, node: &str) -> bool {
    let Some(node) = state.cluster.nodes.get(node) else { return state.cloud().forgotten_calls().is_some() };
    let mut machines = state.inventory.pools.values().flat_map(|pool| &pool.machines);
    let is_its = |machine: &Machine| node.provider_id.is_some() && machine.provider_id == node.provider_id;
    // A restored journal may show it as it was when it was new.
    let is_new =
        state.fresh_until(Role::NodeHealth).is_some() && node.cordoned_until.is_some() && node.removing_until.is_none();
    state.cloud().forgotten_calls().is_some() && !is_new
        || machines.any(|machine| machine.state == MachineState::Deleting && is_its(machine))
}

fn reports(state: &State) -> Vec<PendingEffect<Effect>> {
    let mut pending_effects = Vec::new();
    if !state.pending_kube_events().is_empty() {
        pending_effects.push(pending_effect(Effect::Tell, "events", Period::ZERO, None));
    }
    if !state.cloud().known() && state.cloud().trouble().is_none() {
        return pending_effects;
    }
    // The written status comes back through pod-observer; without it the same write would be repeated.
    let pause = SOON.times(2);
    for pool in state.cluster.pools.values() {
        let status = status::of_pool(state, pool);
        if pool.status.as_ref() != Some(&status) {
            pending_effects.push(pending_effect(Effect::PoolStatus(pool.name.clone(), status), "status", pause, None));
        }
    }
    for catalog in state.cluster.catalogs.values() {
        let condition = status::of_catalog(state, catalog);
        if catalog.status.as_ref() != Some(&condition) {
            pending_effects.push(pending_effect(
                Effect::CatalogStatus(catalog.name.clone(), condition),
                "status",
                pause,
                None,
            ));
        }
    }
    pending_effects
}
