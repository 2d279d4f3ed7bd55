//! Aborts a drain when pending pods need its node back.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use loadline_planner::{Request, ScaleUpPlan, plan_scale_up};
use loadline_state::{Event, OperationId, State, TerminationStep};
use loadline_types::{Key, Phase, Snapshot};

use crate::pass::SizerPass;

/// Returns true if it aborts any. `plan` is the result for `request` with the drains still in progress.
pub(crate) fn abort_drains_needed_by_pending_pods(
    pass: &mut SizerPass<'_>,
    snapshot: &Snapshot<'_>,
    request: &Request,
    plan: &ScaleUpPlan,
) -> bool {
    if plan.add.is_empty() && plan.unplaceable.is_empty() {
        return false;
    }
    let needed = disruptions_with_needed_nodes(pass.state, snapshot, request, plan);
    for id in &needed {
        pass.decision.push(Event::Aborted { id: *id, why: "pending pods need its nodes".to_owned() });
    }
    !needed.is_empty()
}

/// The disruptions whose nodes would take pods that must otherwise get a new node, or stay pending.
fn disruptions_with_needed_nodes(
    state: &State,
    snapshot: &Snapshot<'_>,
    request: &Request,
    plan: &ScaleUpPlan,
) -> BTreeSet<OperationId> {
    let abortable: BTreeMap<&str, OperationId> = (state.terminations())
        .filter(|(disruption, termination)| {
            termination.step < TerminationStep::Deleting && disruption.reason.removes_healthy_node()
        })
        // A workload that has gone down for this drain would go down again for the next, so the drain continues.
        .filter(|(_, termination)| {
            termination.evicted == 0 || termination.candidate.workloads_down_during_drain.is_empty()
        })
        .filter_map(|(disruption, termination)| Some((termination.candidate.node.as_deref()?, disruption.id)))
        .collect();
    if abortable.is_empty() {
        return BTreeSet::new();
    }
    let mut if_aborted = snapshot.clone();
    for host in if_aborted.hosts.iter_mut().filter(|host| abortable.contains_key(host.node.name.as_str())) {
        (host.node, host.phase) = (Arc::new(host.node.without_own_taints()), Phase::Running);
    }
    let without_node: BTreeSet<&Key> =
        plan.add.iter().flat_map(|node| &node.pods).chain(plan.unplaceable.iter().map(|(pod, _)| pod)).collect();
    (plan_scale_up(&if_aborted, request).on_existing_nodes.iter())
        .filter(|(pod, _)| without_node.contains(pod))
        .filter_map(|(_, host)| abortable.get(if_aborted.hosts[*host].node.name.as_str()).copied())
        .collect()
}
