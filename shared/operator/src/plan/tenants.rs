//! Applies tenants to a plan: the tolerations that the webhook would add, and their budgets and limits.

use std::sync::Arc;

use loadline_planner::Request;
use loadline_state::{Event, Record, Role, State};
use loadline_types::{
    CloudInventory, Cluster, Key, Kind, Object, PendingCause, Pod, PodShape, Snapshot, TaintEffect, Timestamp,
    Toleration, WaitReason, keys,
};

/// Removes the pending pods that exceed their tenant's budget or limits, and returns each with its reason.
pub(super) fn remove_over_budget(
    cluster: &mut Cluster,
    inventory: &CloudInventory,
    now: Timestamp,
) -> Vec<(Key, PendingCause)> {
    if cluster.tenants.is_empty() {
        return Vec::new();
    }
    add_tenant_tolerations(cluster);
    let pods = cluster.unbound_pods().filter(|pod| pod.pending_since().is_some()).map(|pod| pod.key.clone()).collect();
    let snapshot = Snapshot::new(cluster, inventory, now);
    let (plan, _) = sizer::within_budgets(
        &initial_state(cluster, inventory, now),
        &snapshot,
        &Request { pods, ..Request::default() },
    );
    let mut over_budget = plan.unplaceable;
    over_budget.retain(|(_, wait)| matches!(wait.reason, WaitReason::OverBudget | WaitReason::OverLimit));
    over_budget.iter().for_each(|(pod, _)| cluster.remove(Kind::Pod, pod.as_str()));
    over_budget
}

/// A pod that is only a manifest has yet to pass the webhook. Its namespace is taken to opt in.
fn add_tenant_tolerations(cluster: &mut Cluster) {
    let admitted = |pod: &Pod| {
        let shape = cluster.shape(pod.shape)?;
        let (key, value) =
            (Some(keys::TENANT.to_owned()), Some(cluster.tenants.get(cluster.tenant_of(shape))?.name.clone()));
        let toleration = Toleration { key, value, effect: Some(TaintEffect::NoSchedule) };
        Some((pod.clone(), PodShape { tolerations: [&shape.tolerations[..], &[toleration]].concat(), ..shape.clone() }))
    };
    let new = cluster.unbound_pods().filter(|pod| pod.created == Timestamp::default());
    new.filter_map(admitted).collect::<Vec<_>>().into_iter().for_each(|(pod, shape)| cluster.insert_pod(pod, shape));
}

/// The state that the services would have, had they just seen this cluster.
fn initial_state(cluster: &Cluster, inventory: &CloudInventory, now: Timestamp) -> State {
    let seen = |kinds: &[Kind]| -> Vec<Event> {
        let objects =
            kinds.iter().flat_map(|kind| cluster.names(*kind).into_iter().filter_map(|name| cluster.get(*kind, name)));
        objects.filter(|object| !matches!(object, Object::Pod(pod) if pod.node().is_none())).map(Event::Seen).collect()
    };
    let sizes = Event::Sizes {
        capabilities: inventory.capabilities.clone(),
        sizes: inventory.sizes.values().cloned().collect(),
    };
    let shapes = cluster.shapes().map(|(id, shape, _)| Event::Shape(id, Arc::new(shape.clone())));
    let mut state = State::default();
    for (role, events) in [
        (
            Role::ScalerExecutor,
            [sizes].into_iter().chain(inventory.node_pools.values().cloned().map(Event::NodePoolSeen)).collect(),
        ),
        (Role::NodeHealth, seen(Kind::OF_NODES)),
        (Role::PodObserver, shapes.chain(seen(Kind::OF_PODS)).collect()),
    ] {
        state.apply(&Record { seq: state.seq + 1, role, now, basis: None, events });
    }
    state
}
