//! Lists the calls to the cloud and the API server that the journal says are still to be made.

use std::{cell::LazyCell, collections::BTreeSet, sync::Arc};

use loadline_state::{Cordon, Disruption, OperationId, PendingEffect, Role, Stage, State, TerminationStep};
use loadline_types::{
    Condition, Machine, MachineIndex, MachineRef, MachineState, Node, Period, PoolStatus, Resources, digest,
};

use crate::status;

/// Every call to the cloud shares one queue, so each starts from what the one before it saw.
const CLOUD_QUEUE: &str = "cloud";
const NODE_QUEUES: u64 = 8;
/// These are few, since each round of a drain works on its own copy of the cluster.
const DRAIN_QUEUES: u64 = 3;
const RETRY_PAUSE: Period = Period::secs(1);

/// A variant's name is also its effect's key, and names its span in traces.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Effect {
    ListNodePools,
    /// Lists the node pools at once, since this new Node has no machine in the last list.
    FindMachine(String),
    /// Creates or resizes this node pool.
    Order(String),
    Delete(MachineRef),
    Reboot(MachineRef),
    /// Deletes this empty node pool.
    Retire(String),
    /// Cordons a purchase's new node until its pods can be bound.
    Hold(OperationId, String),
    /// Binds a purchase's pods to its node.
    Steer(OperationId, String),
    /// Tries a disruption's evictions as a server-side dry run.
    Vet(OperationId),
    Taint(MachineRef, String),
    /// Takes the node out of load balancers.
    Exclude(MachineRef, String),
    /// Taints an unneeded node `PreferNoSchedule`.
    SoftTaint(String),
    /// Writes some of the pod deletion costs that the sizer has asked for.
    WriteDeletionCosts,
    Drain(OperationId),
    Untaint(String),
    DeleteNode(String),
    /// Records the pending Kubernetes Events.
    WriteKubeEvents,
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

/// All writes to one node go through one queue, so the removal of a taint never overtakes the taint.
fn in_node_queue(effect: Effect, node: &str, cause: Option<u64>) -> PendingEffect<Effect> {
    pending_effect(effect, &format!("node-{}", digest(&node) % NODE_QUEUES), RETRY_PAUSE, cause)
}

pub(crate) fn pending_effects(state: &State) -> Vec<PendingEffect<Effect>> {
    let mut pending_effects = cloud_effects(state);
    // Taints and cordons that a live run has left are removed even in a dry run.
    pending_effects.extend(
        state
            .pending_untaint()
            .iter()
            .filter(|node| !may_be_deleting(state, node))
            .map(|node| in_node_queue(Effect::Untaint(node.clone()), node, None)),
    );
    if !state.settings(Role::ScalerExecutor).dry_run {
        pending_effects.extend(node_effects(state));
        pending_effects.extend(reporting_effects(state));
    }
    pending_effects
}

fn cloud_effects(state: &State) -> Vec<PendingEffect<Effect>> {
    let periods = state.settings(Role::ScalerExecutor).periods;
    let in_cloud_queue = |effect, cause| pending_effect(effect, CLOUD_QUEUE, periods.cloud_busy, cause);
    let mut pending_effects: Vec<_> =
        state.orders().iter().map(|(name, open)| in_cloud_queue(Effect::Order(name.clone()), Some(open.seq))).collect();
    for (disruption, termination) in
        state.terminations().filter(|(_, termination)| termination.step == TerminationStep::Deleting)
    {
        pending_effects
            .push(in_cloud_queue(Effect::Delete(termination.candidate.machine.clone()), Some(disruption.seq)));
    }
    for (disruption, termination) in
        state.terminations().filter(|(_, termination)| termination.step == TerminationStep::Rebooting)
    {
        pending_effects
            .push(in_cloud_queue(Effect::Reboot(termination.candidate.machine.clone()), Some(disruption.seq)));
    }
    pending_effects
        .extend(state.cloud().retiring().iter().map(|name| in_cloud_queue(Effect::Retire(name.clone()), None)));

    let mut machines = state.inventory.node_pools.values().flat_map(|pool| &pool.machines);
    let busy = state.cloud().upgrading()
        || !state.cloud().has_been_listed()
        || state.cloud().unknown_calls_until().is_some()
        || state.purchases().values().any(|purchase| purchase.stage == Stage::Placed)
        || state.terminations().any(|(_, termination)| termination.step == TerminationStep::Deleted)
        || machines.any(|machine| machine.state == MachineState::Deleting);
    let pause = match () {
        () if state.cloud().unread() => Period::ZERO,
        () if busy => periods.cloud_busy,
        () => periods.cloud_idle,
    };
    pending_effects.push(pending_effect(Effect::ListNodePools, CLOUD_QUEUE, pause, None));
    if let Some(node) = newest_unmatched_node(state).filter(|_| state.cloud().last_error().is_none()) {
        let effect = Effect::FindMachine(node.name.clone());
        pending_effects.push(pending_effect(effect, CLOUD_QUEUE, periods.cloud_idle, None));
    }
    pending_effects
}

/// A starting Node that may be a purchase's. It could become ready before the next list, and then too late to cordon.
fn newest_unmatched_node(state: &State) -> Option<&Node> {
    let to_cordon = state.purchases().values().filter(|purchase| {
        purchase.stage == Stage::Placed && purchase.cordon == Cordon::NotYet && !purchase.spec.pods.is_empty()
    });
    let earliest = to_cordon.map(|purchase| purchase.since).min()?;
    let machines = LazyCell::new(|| MachineIndex::new(&state.inventory));
    let starting = state.cluster.nodes.values().filter(|node| {
        node.is_new(earliest) && !node.cordoned && node.still_lacks(&[], &Resources::default()).is_some()
    });
    starting.filter(|node| machines.of(node).is_none()).max_by_key(|node| node.created).map(Arc::as_ref)
}

fn node_effects(state: &State) -> Vec<PendingEffect<Effect>> {
    let mut pending_effects = Vec::new();
    let mut nodes = None;
    // The nodes whose taint or cordon belongs to an open purchase or disruption.
    let mut in_use = BTreeSet::new();
    for purchase in state.purchases().values() {
        let (buy, cause) = (&purchase.spec, Some(purchase.seq));
        if let Stage::Steering { node } = &purchase.stage {
            in_use.insert(node.as_str());
            if !may_be_deleting(state, node) {
                pending_effects.push(in_node_queue(Effect::Steer(buy.id, node.clone()), node, cause));
            }
        } else if let Some(machine) = purchase.machine.as_deref().filter(|_| purchase.stage == Stage::Placed)
            && let Some(node) =
                nodes.get_or_insert_with(|| state.nodes_of_purchases()).get(machine).map(|node| &node.name)
            && purchase.cordon != Cordon::Over
        {
            in_use.insert(node.as_str());
            let steers =
                !buy.pods.is_empty() && state.cluster.pools.get(&buy.pool).is_some_and(|pool| pool.scale_up.steer);
            if steers && purchase.cordon == Cordon::NotYet {
                pending_effects.push(in_node_queue(Effect::Hold(buy.id, node.clone()), node, cause));
            }
        }
    }

    let in_drain_queue = |effect, disruption: &Disruption| {
        pending_effect(effect, &format!("drain-{}", disruption.id.0 % DRAIN_QUEUES), RETRY_PAUSE, Some(disruption.seq))
    };
    let awaiting_dry_run =
        state.disruptions().values().filter(|disruption| disruption.awaits_eviction_dry_run() && !disruption.dry_run);
    pending_effects.extend(awaiting_dry_run.map(|disruption| in_drain_queue(Effect::Vet(disruption.id), disruption)));
    let is_suspended = state.watch_cache_fresh_until().is_none();
    for disruption in state.disruptions().values().filter(|disruption| disruption.drain_started) {
        for termination in &disruption.terminations {
            let Some(node) = &termination.candidate.node else { continue };
            in_use.insert(node);
            match termination.step {
                step if is_suspended && step < TerminationStep::Deleting => {}
                TerminationStep::Chosen if !state.pending_untaint().contains(node) => {
                    pending_effects.push(in_node_queue(
                        Effect::Taint(termination.candidate.machine.clone(), node.clone()),
                        node,
                        Some(disruption.seq),
                    ));
                }
                // Only once it is empty: with `externalTrafficPolicy: Local` its ready pods would get no traffic.
                TerminationStep::DetachingVolumes | TerminationStep::Drained
                    if termination.left_load_balancers_at.is_none() =>
                {
                    pending_effects.push(in_node_queue(
                        Effect::Exclude(termination.candidate.machine.clone(), node.clone()),
                        node,
                        Some(disruption.seq),
                    ));
                }
                TerminationStep::DeletingOrphanedNode => {
                    pending_effects.push(in_node_queue(Effect::DeleteNode(node.clone()), node, Some(disruption.seq)))
                }
                _ => {}
            }
        }
        if !is_suspended
            && disruption.terminations.iter().any(|termination| {
                matches!(termination.step, TerminationStep::Draining | TerminationStep::DetachingVolumes)
            })
        {
            pending_effects.push(in_drain_queue(Effect::Drain(disruption.id), disruption));
        }
    }

    // Without this, evicted pods land on the emptiest nodes, which are the next to go, and are evicted again.
    let avoided = state.unneeded().keys().chain(state.empty_next()).collect::<BTreeSet<_>>();
    let unneeded = avoided.iter().filter_map(|name| state.cluster.nodes.get(*name));
    for node in unneeded.filter(|node| !node.has_unneeded_taint() && !in_use.contains(node.name.as_str())) {
        pending_effects.push(in_node_queue(Effect::SoftTaint(node.name.clone()), &node.name, None));
    }

    if state.unwritten_deletion_costs().next().is_some() {
        pending_effects.push(pending_effect(Effect::WriteDeletionCosts, "deletion-costs", RETRY_PAUSE, None));
    }

    // Taints, cordons and released pods whose cause has passed, or that a crash or a lost journal has left behind.
    let tainted = state.cluster.nodes.values().filter(|node| {
        let needed_again = node.has_unneeded_taint() && !avoided.contains(&node.name);
        needed_again || node.cordoned_until.is_some() || node.removal_taint_expires_at.is_some()
    });
    let tainted: BTreeSet<&String> = tainted.map(|node| &node.name).chain(state.released().values()).collect();
    for node in
        tainted.into_iter().filter(|node| !in_use.contains(node.as_str()) && !state.pending_untaint().contains(*node))
    {
        if state.cloud().has_been_listed() && !may_be_deleting(state, node) {
            pending_effects.push(in_node_queue(Effect::Untaint(node.clone()), node, None));
        }
    }
    pending_effects
}

/// Whether the cloud may be deleting the node's machine without the journal knowing. Its taint must then stay, as
/// nothing else keeps pods off it.
fn may_be_deleting(state: &State, node: &str) -> bool {
    let Some(node) = state.cluster.nodes.get(node) else { return state.cloud().unknown_calls_until().is_some() };
    let mut machines = state.inventory.node_pools.values().flat_map(|pool| &pool.machines);
    let is_its_machine = |machine: &Machine| node.provider_id.is_some() && machine.provider_id == node.provider_id;
    // A restored journal may show the node as it was when it was new, so only a fresh observation counts.
    let is_new = state.fresh_until(Role::NodeHealth).is_some()
        && node.cordoned_until.is_some()
        && node.removal_taint_expires_at.is_none();
    state.cloud().unknown_calls_until().is_some() && !is_new
        || machines.any(|machine| machine.state == MachineState::Deleting && is_its_machine(machine))
}

fn reporting_effects(state: &State) -> Vec<PendingEffect<Effect>> {
    let mut pending_effects = Vec::new();
    if !state.pending_kube_events().is_empty() {
        pending_effects.push(pending_effect(Effect::WriteKubeEvents, "events", Period::ZERO, None));
    }
    if !state.cloud().has_been_listed() && state.cloud().last_error().is_none() {
        return pending_effects;
    }
    // The written status comes back through pod-observer. Without a pause, the same write would be repeated.
    let pause = RETRY_PAUSE.times(2);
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
