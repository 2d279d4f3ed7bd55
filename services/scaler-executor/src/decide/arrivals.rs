//! Follows each ordered machine until its pods are bound to its node, or the purchase fails.
//!
//! [`State::purchase_times_out_at`] has the time limit of each stage, and says what happens when it runs out.
//! A failure of the kind `Size` backs that size off. A `Void` one blames nothing, and its pods are planned again.

use std::sync::Arc;

use loadline_state::{
    Candidate, DisruptionProposal, Event, Failure, FailureKind, Purchase, Purpose, Role, Stage, State,
};
use loadline_types::{Devices, MachineState, Node, PodRole, Pool, Resources};

use super::context::ExecutorContext;

pub(super) fn follow(context: &mut ExecutorContext<'_>) {
    let state = context.state;
    let mut indexes = None;
    for purchase in state.purchases().values() {
        let id = purchase.spec.id;
        match purchase.stage {
            Stage::Placed => {
                let (nodes, sizes, devices) = indexes.get_or_insert_with(|| {
                    let devices = Devices::learn(&state.cluster, &state.inventory, context.now);
                    (state.nodes_of_purchases(), state.inventory.corrected_sizes(&state.cluster), devices)
                });
                let node = purchase.machine.as_deref().and_then(|machine| nodes.get(machine).copied());
                let buy = &purchase.spec;
                let mut expected = sizes.get(&buy.size).map(|size| size.allocatable.clone()).unwrap_or_default();
                devices.add_to(&mut expected, &buy.pool, &buy.size, &buy.node_pool);
                follow_machine(context, purchase, node, &expected);
            }
            // The bindings keep failing, so the pods are left to the scheduler.
            Stage::Steering { .. } if context.dry_run || context.has_timed_out(purchase) => {
                context.push(purchase.seq, Event::Steered { purchase: id, bound: 0 });
            }
            Stage::Landing { .. }
                if purchase.spec.pods.is_empty()
                    || context.has_timed_out(purchase) && context.watch_cache_is_fresh(Role::PodObserver) =>
            {
                context.push(purchase.seq, Event::Delivered { purchase: id });
            }
            _ => {}
        }
    }
}

fn follow_machine(context: &mut ExecutorContext<'_>, purchase: &Purchase, node: Option<&Node>, expected: &Resources) {
    let (state, buy) = (context.state, &purchase.spec);
    let pool: Arc<Pool> = state.cluster.pools.get(&buy.pool).cloned().unwrap_or_default();
    let not_ready = node.map_or_else(
        || Some("has not joined the cluster".to_owned()),
        |node| node.still_lacks(&pool.startup_taints, expected),
    );
    let timed_out = context.has_timed_out(purchase) && context.watch_cache_is_fresh(Role::NodeHealth);

    if let Some(node) = node {
        // A node that has timed out is kept if it is of use anyway.
        if not_ready.is_none() || timed_out && (runs_pods(state, node) || meets_minimum(purchase, &pool, node)) {
            let steer = not_ready.is_none() && pool.scale_up.steer && !buy.pods.is_empty() && !context.dry_run;
            return context.push(purchase.seq, Event::Arrived { purchase: buy.id, node: node.name.clone(), steer });
        }
        if state.cordon_times_out_at(purchase).is_some_and(|deadline| context.is_due(deadline)) {
            context.push(purchase.seq, Event::CordonLapsed { purchase: buy.id, node: node.name.clone() });
        }
    }

    let node_pool = state.inventory.node_pools.get(&buy.node_pool);
    let machine = node_pool.zip(purchase.machine.as_ref()).and_then(|(node_pool, id)| node_pool.machine(id));
    let all_machines_listed = node_pool.is_none_or(|node_pool| node_pool.count().not_yet_listed == 0);
    let failure = match machine.map(|machine| &machine.state) {
        Some(MachineState::Failed(text)) if node.is_none() => {
            Failure::new(FailureKind::Size, format!("the cloud could not build it: {text}"))
        }
        None if all_machines_listed && context.is_due(state.missing_machine_times_out_at(purchase)) => {
            Failure::new(FailureKind::Void, "someone else has removed its machine, or lowered the count")
        }
        machine_state if timed_out => {
            let kind = match (node, machine_state) {
                (Some(_), _) => FailureKind::NotUsable,
                (None, Some(MachineState::Running)) => FailureKind::NeverJoined,
                (None, Some(MachineState::Deleting)) => FailureKind::Void,
                (None, _) => FailureKind::Size,
            };
            let delay = machine.and_then(|machine| machine.delay.as_ref()).map(|why| format!(": {why}"));
            let not_ready = not_ready.unwrap_or_default() + &delay.unwrap_or_default();
            Failure::new(kind, format!("after {} (scaleUp.timeout) its machine {not_ready}", pool.scale_up.timeout))
        }
        _ => return,
    };
    context.push(purchase.seq, Event::Failed { purchase: buy.id, failure });
    if let Some(machine) = purchase.machine_ref() {
        let node = node.map(|node| node.name.clone());
        let candidate = Candidate {
            machine,
            node,
            pool: buy.pool.clone(),
            size: buy.size.clone(),
            price: buy.price,
            ..Candidate::default()
        };
        context.push(purchase.seq, Event::Remove(DisruptionProposal::never_started(buy.id, candidate)));
    }
}

/// A node for `minNodes` need not advertise its devices.
fn meets_minimum(purchase: &Purchase, pool: &Pool, node: &Node) -> bool {
    purchase.spec.purpose == Purpose::MinNodes
        && node.still_lacks(&pool.startup_taints, &Resources::default()).is_none()
}

fn runs_pods(state: &State, node: &Node) -> bool {
    let mut pods = state.cluster.pods().filter(|pod| pod.node() == Some(&node.name));
    pods.any(|pod| state.cluster.shape(pod.shape).is_some_and(|shape| shape.role == PodRole::Workload))
}
