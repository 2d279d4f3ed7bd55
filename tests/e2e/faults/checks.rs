//! What must hold after the faults, by the emulator's own record.

use std::collections::{BTreeMap, BTreeSet};

use loadline_model::{Event, Money, OpId};
use loadline_sandbox::{Machine, Removal};

use crate::harness::{World, cloud::Call, kube::items};

pub(super) async fn is_at_rest(world: &World, apps: &[(&str, usize)]) -> bool {
    let (workers, busy) = (world.cloud.workers(), {
        let state = world.journal.state();
        !state.purchases.is_empty() || !state.moves.is_empty()
    });
    if busy || workers.iter().any(|machine| machine.pods.is_empty()) {
        return false;
    }
    for (app, pods) in apps {
        if world.kube.running(app).await != *pods {
            return false;
        }
    }
    let nodes = world.kube.list("Node").await;
    let unmarked = nodes.iter().filter(|node| items(&node["spec"]["taints"]).is_empty());
    unmarked.count() == workers.len() && nodes.len() == workers.len() + 1
}

pub(super) fn against_the_cloud(world: &World, limit: Money) -> String {
    let (cloud, events) = (&world.cloud, world.journal.events_since(0));
    let check = |holds: bool, promise: String| assert!(holds, "{}\n{promise}", world.story());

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
    check(names.len() == cloud.pools().len(), "a cloud pool was made twice".to_owned());

    let (deleted, deletes) = (cloud.deleted_machines(), cloud.calls(Call::DeleteNode));
    for Machine { id, name, removal, pods_at_deletion, deleted_at, .. } in &deleted {
        let times = deletes.iter().filter(|call| call.applied && call.status < 400 && call.path.contains(id)).count();
        check(times <= 1 && *removal == Some(Removal::ById), format!("{name} was deleted {times} times: {removal:?}"));
        let story = || world.journal.story_before(deleted_at.unwrap().into());
        assert!(pods_at_deletion.is_empty(), "{}\n{name} was deleted with {pods_at_deletion:?} on it", story());
    }

    let (all, state) = (cloud.all_machines(), world.journal.state().clone());
    let cost_beside = |new: &Machine| {
        let there = all
            .iter()
            .filter(|one| one.created_at <= new.created_at && one.deleted_at.is_none_or(|at| at > new.created_at));
        there.map(|one| state.market.price(&state.cluster, &one.size).unwrap()).sum::<Money>()
    };
    let replacements: BTreeMap<OpId, Money> = (events.iter())
        .filter_map(|event| if let Event::Remove(removal) = event { Some(removal) } else { None })
        .filter(|removal| !removal.replacements.is_empty())
        .map(|removal| (removal.id, removal.replacements.iter().map(|buy| buy.price).sum()))
        .collect();
    for new in all.iter().filter(|machine| cost_beside(machine) > limit) {
        // One replacement may pass the limit, for as long as its move is under way.
        let (cost, then) = (cost_beside(new), new.created_at.into());
        let excused = world.journal.state_at(then).moves.keys().filter_map(|id| replacements.get(id).copied()).max();
        let (story, name) = (world.journal.story_before(then), &new.name);
        assert!(cost <= limit + excused.unwrap_or_default(), "{story}\nwith {name} the machines cost {cost} an hour");
    }
    let peak = all.iter().map(cost_beside).max().unwrap();

    let takeovers = events.iter().filter(|event| matches!(event, Event::TookOver { .. })).count();
    let evicted = events.iter().map(|event| if let Event::Evicted { pods, .. } = event { pods.len() } else { 0 });
    format!(
        "{made} machines bought and {} deleted; {} evictions; {} replacements; {takeovers} takeovers; at most {peak} an hour of {limit}; {} messages",
        deleted.len(),
        evicted.sum::<usize>(),
        replacements.len(),
        state.seq
    )
}

/// The clean-up of a failed purchase's machine has the purchase's ID.
fn is_removal_of(event: &Event, purchase: OpId) -> bool {
    matches!(event, Event::Remove(removal) if removal.id == purchase)
}
