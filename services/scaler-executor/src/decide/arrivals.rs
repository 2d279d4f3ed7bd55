//! Follows each ordered machine until its pods are on it, or it is given up.

use std::{collections::BTreeMap, sync::Arc};

use loadline_state::{
    Candidate, DisruptionProposal, Event, Failure, FailureKind, Purchase, Purpose, Role, Stage, State,
};
use loadline_types::{MachineState, Node, PodRole, Pool, Resources, Size};

use super::Pass;

pub(super) fn follow(pass: &mut Pass<'_>) {
    let state = pass.state;
    let mut known = None;
    for purchase in state.purchases().values() {
        let id = purchase.buy.id;
        match purchase.stage {
            Stage::Placed => {
                let (nodes, sizes) = known
                    .get_or_insert_with(|| (state.nodes_by_machine(), state.inventory.corrected_sizes(&state.cluster)));
                let node = purchase.machine.as_deref().and_then(|machine| nodes.get(machine).copied());
                follow_machine(pass, purchase, node, sizes);
            }
            // The bindings keep failing, so the scheduler gets the node as it is.
            Stage::Steering { .. } if pass.dry_run || pass.has_timed_out(purchase) => {
                pass.push(purchase.seq, Event::Steered { purchase: id, bound: 0 });
            }
            Stage::Landing { .. }
                if purchase.buy.pods.is_empty() || pass.has_timed_out(purchase) && pass.is_fresh(Role::PodObserver) =>
            {
                pass.push(purchase.seq, Event::Delivered { purchase: id });
            }
            _ => {}
        }
    }
}

fn follow_machine(pass: &mut Pass<'_>, purchase: &Purchase, node: Option<&Node>, sizes: &BTreeMap<String, Size>) {
    let (state, buy) = (pass.state, &purchase.buy);
    let pool: Arc<Pool> = state.cluster.pools.get(&buy.pool).cloned().unwrap_or_default();
    let expected = sizes.get(&buy.size).map(|size| size.allocatable.clone()).unwrap_or_default();
    let lack = node.map_or_else(
        || Some("has not joined the cluster".to_owned()),
        |node| node.still_lacks(&pool.startup_taints, &expected),
    );
    let late = pass.has_timed_out(purchase) && pass.is_fresh(Role::NodeHealth);

    if let Some(node) = node {
        // A late node that runs pods is of use after all.
        if lack.is_none() || late && (runs_pods(state, node) || meets_minimum(purchase, &pool, node)) {
            let steer = lack.is_none() && pool.scale_up.steer && !buy.pods.is_empty() && !pass.dry_run;
            return pass.push(purchase.seq, Event::Arrived { purchase: buy.id, node: node.name.clone(), steer });
        }
        if state.cordon_times_out_at(purchase).is_some_and(|deadline| pass.is_due(deadline)) {
            pass.push(purchase.seq, Event::CordonLapsed { purchase: buy.id, node: node.name.clone() });
        }
    }

    let cloud = state.inventory.pools.get(&buy.node_pool);
    let machine = cloud.zip(purchase.machine.as_ref()).and_then(|(cloud, id)| cloud.machine(id));
    let builds_no_more = cloud.is_none_or(|cloud| cloud.count().unlisted == 0);
    let failure = match machine.map(|machine| &machine.state) {
        Some(MachineState::Failed(text)) if node.is_none() => {
            Failure::new(FailureKind::Size, format!("the cloud could not build it: {text}"))
        }
        None if builds_no_more && pass.is_due(state.missing_machine_times_out_at(purchase)) => {
            Failure::new(FailureKind::Void, "someone else has removed its machine, or lowered the count")
        }
        built if late => {
            let kind = match (node, built) {
                (Some(_), _) => FailureKind::NotUsable,
                (None, Some(MachineState::Running)) => FailureKind::NeverJoined,
                (None, Some(MachineState::Deleting)) => FailureKind::Void,
                (None, _) => FailureKind::Size,
            };
            let lack = lack.unwrap_or_default();
            Failure::new(kind, format!("after {} (scaleUp.timeout) its machine {lack}", pool.scale_up.timeout))
        }
        _ => return,
    };
    pass.push(purchase.seq, Event::Failed { purchase: buy.id, failure });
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
        pass.push(purchase.seq, Event::Remove(DisruptionProposal::never_started(buy.id, candidate)));
    }
}

/// A node for `minNodes` need not advertise its devices, and under a DRA driver it never will.
fn meets_minimum(purchase: &Purchase, pool: &Pool, node: &Node) -> bool {
    purchase.buy.purpose == Purpose::MinNodes && node.still_lacks(&pool.startup_taints, &Resources::default()).is_none()
}

fn runs_pods(state: &State, node: &Node) -> bool {
    let mut pods = state.cluster.pods().filter(|pod| pod.node() == Some(&node.name));
    pods.any(|pod| state.cluster.shape(pod.shape).is_some_and(|shape| shape.role == PodRole::Ordinary))
}
