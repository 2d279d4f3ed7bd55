//! Releases reserved capacity when real pods are pending for the money, or the nodes under a limit, that it takes.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use loadline_planner::Request;
use loadline_state::{Event, Record, Role, State};
use loadline_types::{Host, Key, Kind, NodePool, PendingCause, Policy, Snapshot, WaitReason, demand::CapacityRequest};

use super::placement::set_placement;
use crate::{pass::SizerPass, scale_up, within_budgets};

/// How many namespaces are tried one by one, before all together.
const TRIES: usize = 8;

/// Takes out the assignments whose nodes are to be scaled down, and returns their pods with the reason.
pub(super) fn release_for_pending_pods(
    pass: &SizerPass<'_>,
    snapshot: &Snapshot<'_>,
    capacity_requests: &[CapacityRequest<'_>],
    used: &BTreeSet<&str>,
    assignments: &mut Vec<(Key, usize)>,
) -> Vec<(Key, PendingCause)> {
    let limited = |reason| matches!(reason, WaitReason::OverBudget | WaitReason::MaxNodes | WaitReason::CloudQuota);
    let mut blocked: Vec<Key> = pass
        .state
        .pending_reasons()
        .iter()
        .filter(|(_, known)| limited(known.wait.reason))
        .map(|(pod, _)| pod.clone())
        .collect();
    let queues = pass.state.tenancy().admissions().queues.values();
    let queues = queues.filter(|queue| queue.wait.as_ref().is_some_and(|wait| limited(wait.reason)));
    let gated: Vec<Key> = queues.filter_map(|queue| Some(queue.gated.first()?.1.clone())).collect();
    blocked.extend(gated.iter().cloned());
    if blocked.is_empty() {
        return Vec::new();
    }
    let may_go = |host: &Host| {
        !used.contains(host.node.name.as_str())
            && snapshot.pool_of(host).is_some_and(|pool| pool.scale_down.policy != Policy::Never)
    };
    let mut idle: BTreeMap<&str, BTreeSet<usize>> = BTreeMap::new();
    for (pod, host) in assignments.iter().filter(|(_, host)| may_go(&snapshot.hosts[*host])) {
        if let Some(index) = pod.placeholder_for() {
            idle.entry(capacity_requests[index].key.namespace()).or_default().insert(*host);
        }
    }
    let together = (idle.len() > 1).then(|| idle.values().flatten().copied().collect());
    for hosts in idle.into_values().take(TRIES).chain(together) {
        let mut freed = without(pass, hosts.iter().map(|host| &snapshot.hosts[*host]));
        gated.iter().for_each(|pod| set_placement(&mut freed.cluster, pod, None));
        let request =
            Request { pods: blocked.clone(), limits: scale_up::limits(&freed, pass.now, true), ..Request::default() };
        let plan = within_budgets(&freed, &freed.projected_snapshot(pass.now), &request).0;
        let Some(served) = plan.add.iter().flat_map(|node| &node.pods).next() else { continue };
        let reason = pass.state.pending_reasons().get(served).map_or(WaitReason::OverBudget, |known| known.wait.reason);
        let wait = PendingCause::new(reason, "existing pods are pending at the same limit, and come first");
        return assignments
            .extract_if(.., |(_, host)| hosts.contains(host))
            .map(|(pod, _)| (pod, wait.clone()))
            .collect();
    }
    Vec::new()
}

/// The state once these nodes have been removed. It is built by applying events, so that the cost ledger follows.
fn without<'a>(pass: &SizerPass<'_>, hosts: impl Iterator<Item = &'a Host>) -> State {
    let (mut nodes, mut pools) = (Vec::new(), BTreeMap::<&str, NodePool>::new());
    for host in hosts {
        let Some(machine) = host.member.as_ref().and_then(|member| member.machine.as_ref()) else { continue };
        let Some(node_pool) = pass.state.inventory.node_pools.get(&machine.node_pool) else { continue };
        let node_pool = pools.entry(&machine.node_pool).or_insert_with(|| NodePool::clone(node_pool));
        node_pool.machines.retain(|other| other.id != machine.id);
        node_pool.target = node_pool.target.saturating_sub(1);
        nodes.push(Event::ObjectDeleted(Kind::Node, host.node.name.clone()));
    }
    let pools = pools.into_values().map(|node_pool| Event::NodePoolSeen(Arc::new(node_pool))).collect();
    let mut state = pass.state.clone();
    for (role, events) in [(Role::ScalerExecutor, pools), (Role::NodeHealth, nodes)] {
        state.apply(&Record { seq: state.seq + 1, role, now: pass.now, basis: None, events });
    }
    state
}
