//! Tenants in a plan: what the webhook would add to their pods, and what their budgets and limits leave waiting.

use std::sync::Arc;

use loadline_planner::Request;
use loadline_state::{Event, Record, Role, State};
use loadline_types::{
    CloudInventory, Cluster, Key, Kind, Object, Pod, Shape, Snapshot, TaintEffect, Timestamp, Toleration, Wait,
    WaitReason, keys,
};

/// Takes out the waiting pods that their tenant cannot have, and gives each with its reason.
pub(super) fn hold_back(cluster: &mut Cluster, inventory: &CloudInventory, now: Timestamp) -> Vec<(Key, Wait)> {
    if cluster.tenants.is_empty() {
        return Vec::new();
    }
    let_onto_own_nodes(cluster);
    let pods = cluster.unbound_pods().filter(|pod| pod.waiting_since().is_some()).map(|pod| pod.key.clone()).collect();
    let snapshot = Snapshot::new(cluster, inventory, now);
    let (plan, _) =
        sizer::within_budgets(&ledger(cluster, inventory, now), &snapshot, &Request { pods, ..Request::default() });
    let mut held = plan.unplaceable;
    held.retain(|(_, wait)| matches!(wait.reason, WaitReason::OverBudget | WaitReason::OverLimit));
    held.iter().for_each(|(pod, _)| cluster.remove(Kind::Pod, pod.as_str()));
    held
}

/// A pod that is only a manifest has yet to pass the webhook. Its namespace is taken to opt in.
fn let_onto_own_nodes(cluster: &mut Cluster) {
    let admitted = |pod: &Pod| {
        let shape = cluster.shape(pod.shape)?;
        let (key, value) =
            (Some(keys::TENANT.to_owned()), Some(cluster.tenants.get(cluster.tenant_of(shape))?.name.clone()));
        let toleration = Toleration { key, value, effect: Some(TaintEffect::NoSchedule) };
        Some((pod.clone(), Shape { tolerations: [&shape.tolerations[..], &[toleration]].concat(), ..shape.clone() }))
    };
    let new = cluster.unbound_pods().filter(|pod| pod.created == Timestamp::default());
    new.filter_map(admitted).collect::<Vec<_>>().into_iter().for_each(|(pod, shape)| cluster.insert_pod(pod, shape));
}

/// The state that the services would have, had they just seen this cluster.
fn ledger(cluster: &Cluster, inventory: &CloudInventory, now: Timestamp) -> State {
    let seen = |kinds: &[Kind]| -> Vec<Event> {
        let objects =
            kinds.iter().flat_map(|kind| cluster.names(*kind).into_iter().filter_map(|name| cluster.get(*kind, name)));
        objects.filter(|object| !matches!(object, Object::Pod(pod) if pod.node().is_none())).map(Event::Seen).collect()
    };
    let sizes =
        Event::Sizes { conventions: inventory.conventions.clone(), sizes: inventory.sizes.values().cloned().collect() };
    let shapes = cluster.shapes().map(|(id, shape, _)| Event::Shape(id, Arc::new(shape.clone())));
    let mut state = State::default();
    for (role, events) in [
        (
            Role::ScalerExecutor,
            [sizes].into_iter().chain(inventory.pools.values().cloned().map(Event::NodePoolSeen)).collect(),
        ),
        (Role::NodeHealth, seen(Kind::OF_NODES)),
        (Role::PodObserver, shapes.chain(seen(Kind::OF_PODS)).collect()),
    ] {
        state.apply(&Record { seq: state.seq + 1, role, now, basis: None, events });
    }
    state
}
