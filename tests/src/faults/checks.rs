//! The invariants that must hold after the faults, checked against the emulator's own record.

use std::collections::BTreeSet;

use loadline_sandbox::{Machine, Removal};
use loadline_state::{Event, OperationId};
use loadline_types::{Money, keys};

use crate::{World, cloud::Call, kube::items};

pub(super) async fn is_at_rest(world: &World, apps: &[(&str, usize)]) -> bool {
    let (workers, busy) = (world.cloud.workers(), {
        let state = world.journal.state();
        !state.purchases().is_empty() || !state.disruptions().is_empty()
    });
    if busy || workers.iter().any(|machine| machine.pods.is_empty()) {
        return false;
    }
    for (app, pods) in apps {
        if world.kube.running(app).await != *pods {
            return false;
        }
    }
    if world.kube.list("Pod").await.iter().any(|pod| pod["metadata"]["labels"][keys::RELEASED].is_string()) {
        return false;
    }
    let nodes = world.kube.list("Node").await;
    let untainted = nodes.iter().filter(|node| items(&node["spec"]["taints"]).is_empty());
    untainted.count() == workers.len() && nodes.len() == workers.len() + 1
}

pub(super) fn check_invariants(world: &World, limit: Money) -> String {
    let (cloud, events) = (&world.cloud, world.journal.events_since(0));
    let check = |holds: bool, guarantee: String| assert!(holds, "{}\n{guarantee}", world.diagnostics());

    let mut ordered = BTreeSet::new();
    for event in &events {
        match event {
            Event::Ordered(order) => ordered.extend(order.purchases.iter().copied()),
            Event::Failed { purchase, .. } if !events.iter().any(|other| is_removal_of(other, *purchase)) => {
                ordered.retain(|other| other != purchase)
            }
            _ => {}
        }
    }
    let made = cloud.ever_made().len();
    check(made <= ordered.len(), format!("{made} machines were made for {} purchases", ordered.len()));
    let names: BTreeSet<_> = cloud.pools().into_iter().map(|pool| pool.spec.name).collect();
    check(names.len() == cloud.pools().len(), "a node pool was made twice".to_owned());

    let (deleted, deletes) = (cloud.deleted_machines(), cloud.calls(Call::DeleteNode));
    for Machine { id, name, removal, pods_at_deletion, deleted_at, .. } in &deleted {
        let times = deletes.iter().filter(|call| call.applied && call.status < 400 && call.path.contains(id)).count();
        check(times <= 1 && *removal == Some(Removal::ById), format!("{name} was deleted {times} times: {removal:?}"));
        let sentences = || world.journal.sentences_before(deleted_at.unwrap().into());
        assert!(pods_at_deletion.is_empty(), "{}\n{name} was deleted with {pods_at_deletion:?} on it", sentences());
    }

    let (all, state) = (cloud.all_machines(), world.journal.state().clone());
    let cost_beside = |new: &Machine| {
        let there = all.iter().filter(|machine| {
            machine.created_at <= new.created_at && machine.deleted_at.is_none_or(|at| at > new.created_at)
        });
        there.map(|machine| state.inventory.price(&state.cluster, &machine.size).unwrap()).sum::<Money>()
    };
    let last = all.iter().max_by_key(|machine| cost_beside(machine)).unwrap();
    let (peak, sentences) = (cost_beside(last), || world.journal.sentences_before(last.created_at.into()));
    assert!(peak <= limit, "{}\nwith {} the machines cost {peak} an hour", sentences(), last.name);

    let elections = events.iter().filter(|event| matches!(event, Event::BecameLeader { .. })).count();
    let evicted = events.iter().map(|event| if let Event::Evicted { pods, .. } = event { pods.len() } else { 0 });
    format!(
        "{made} machines bought and {} deleted; {} evictions; {elections} takeovers; at most {peak} an hour of {limit}; {} messages",
        deleted.len(),
        evicted.sum::<usize>(),
        state.seq
    )
}

/// The clean-up of a failed purchase's machine has the purchase's ID.
fn is_removal_of(event: &Event, purchase: OperationId) -> bool {
    matches!(event, Event::Remove(removal) if removal.id == purchase)
}
