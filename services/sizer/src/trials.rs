//! Records whether the nodes that were provisioned for pods are used, which is what a pool's circuit breaker counts. A
//! node's trial is the period after it starts in which that is judged.

use std::collections::BTreeSet;

use loadline_planner::ScaleUpPlan;
use loadline_state::{Event, State};
use loadline_types::{PodRole, Snapshot};

use crate::pass::SizerPass;

/// Finds the new nodes that are empty, with no pod planned for them, while the plan adds more just like them. Returns
/// true if there are any: then the plan is made again, since it may no longer be due.
pub(crate) fn find_unused(pass: &mut SizerPass<'_>, snapshot: &Snapshot<'_>, plan: &ScaleUpPlan) -> bool {
    let state = pass.state;
    let for_pods = plan.add.iter().filter(|node| !node.pods.is_empty());
    let growing: BTreeSet<&String> = for_pods.map(|node| &snapshot.offers[node.offer].node_pool).collect();
    let alike = state.trials().open.iter().filter(|(_, trial)| growing.contains(&trial.node_pool));
    let mut nodes: BTreeSet<&str> = alike.map(|(node, _)| node.as_str()).collect();
    let planned = plan.on_existing_nodes.iter().map(|(_, host)| snapshot.hosts[*host].node.name.as_str());
    for node in planned.chain(state.terminations().map(|(_, termination)| termination.candidate.name())) {
        nodes.remove(node);
    }
    let unused = empty_among(state, nodes);
    unused.iter().for_each(|node| pass.decision.push(Event::TrialOver { node: (*node).to_owned(), used: false }));
    !unused.is_empty()
}

pub(crate) fn end_those_due(pass: &mut SizerPass<'_>) {
    let (state, length) = (pass.state, pass.periods.trial());
    let due: Vec<_> = state.trials().open.iter().filter(|(_, trial)| pass.is_due(trial.since + length)).collect();
    let empty = empty_among(state, due.iter().map(|(node, _)| node.as_str()).collect());
    for (node, trial) in due {
        let used = !empty.contains(node.as_str()) || state.has_served(trial);
        pass.decision.push(Event::TrialOver { node: node.clone(), used });
    }
}

fn empty_among<'a>(state: &State, mut nodes: BTreeSet<&'a str>) -> BTreeSet<&'a str> {
    for pod in state.cluster.pods() {
        if nodes.is_empty() {
            break;
        }
        if let Some(node) = pod.node().filter(|node| nodes.contains(node))
            && state.cluster.shape(pod.shape).is_some_and(|shape| shape.role == PodRole::Workload)
        {
            nodes.remove(node);
        }
    }
    nodes
}
