//! Deletes the machines that no purchase accounts for, and that have long had no Node.

use std::collections::{BTreeMap, BTreeSet};

use loadline_state::{Candidate, DisruptionProposal, Event, TerminationStep};
use loadline_types::{Machine, MachineRef, MachineState, NodePool, Pool, RemoveReason};

use crate::pass::SizerPass;

/// If more running machines than this lack a Node, and more than this share of all, the watch cache of Nodes is more
/// likely at fault. Those machines may be running pods.
const FEW: usize = 2;
const SMALL_SHARE_PERCENT: usize = 20;

pub(crate) fn machines_without_nodes(pass: &mut SizerPass<'_>) {
    let (state, default_pool) = (pass.state, Pool::default());
    let joined = state.nodes_by_machine();
    let accounted: BTreeSet<&str> = (state.purchases().values().filter_map(|purchase| purchase.machine.as_deref()))
        .chain(state.terminations().map(|(_, termination)| termination.candidate.machine.id.as_str()))
        .collect();
    let lacks_node = |machine: &&Machine| {
        let id = machine.id.as_str();
        machine.state != MachineState::Deleting && !joined.contains_key(id) && !accounted.contains(id)
    };
    let unregistered: Vec<(&NodePool, &Machine)> = (state.inventory.node_pools.values())
        .flat_map(|node_pool| node_pool.machines.iter().filter(lacks_node).map(|machine| (node_pool.as_ref(), machine)))
        .collect();
    let may_run_pods =
        |machine: &Machine| machine.state == MachineState::Running && !state.cloud().abandoned().contains(&machine.id);
    let doubtful = unregistered.iter().filter(|(_, machine)| may_run_pods(machine)).count();
    let many =
        doubtful > FEW && doubtful * 100 > state.cloud().machines().len() * SMALL_SHARE_PERCENT || joined.is_empty();

    let (machines, managed_by_others) = (state.machines_by_pool(), state.managed_by_others());
    let mut deleting: BTreeMap<&str, usize> = BTreeMap::new();
    for (_, termination) in
        state.terminations().filter(|(disruption, _)| disruption.reason == RemoveReason::NeverStarted)
    {
        let hangs = termination.step == TerminationStep::Deleted
            && pass.is_due(termination.last_progress_at + pass.periods.drain.times(3));
        *deleting.entry(&termination.candidate.pool).or_default() += usize::from(!hangs);
    }
    let mut stopped = None;
    for (node_pool, machine) in unregistered {
        let (id, owner) = (&machine.id, node_pool.owner(&state.cluster));
        // In an adopted node pool, a machine is deleted only if loadline has provisioned it or has tried to remove it.
        // Where adoption is the only way, every machine of such a node pool counts as loadline's.
        let is_ours = node_pool.created_for_capacity_pool().is_some()
            || owner.is_some() && state.inventory.capabilities.adopts_only
            || state.cloud().abandoned().contains(id)
            || state.removal_backoff().contains_key(id);
        let (pool, name) = (
            owner.unwrap_or(&default_pool),
            owner.map(|pool| pool.name.as_str()).or(node_pool.created_for_capacity_pool()),
        );
        let since = state.cloud().machines().get(id).copied().unwrap_or(pass.now);
        let earliest = state.removal_backoff().get(id).map(|backoff| backoff.until).unwrap_or_default();
        if !is_ours
            || managed_by_others(&node_pool.name).is_some()
            || !pass.is_due(earliest.max(since + pool.scale_up.timeout))
        {
            continue;
        }
        if many && may_run_pods(machine) {
            stopped = Some("many running machines have no Node, so none of them is deleted".to_owned());
            continue;
        }
        let name = name.unwrap_or_default();
        let deleting = deleting.entry(name).or_default();
        if state.is_dry_run()
            || *deleting >= pool.scale_down.at_once.of(machines.get(name).map_or(0, |it| *it as usize))
        {
            continue;
        }
        *deleting += 1;
        let candidate = Candidate {
            machine: MachineRef { node_pool: node_pool.name.clone(), id: id.clone() },
            pool: name.to_owned(),
            size: node_pool.size.clone(),
            price: state.inventory.price(&state.cluster, &node_pool.size).unwrap_or_default(),
            ..Candidate::default()
        };
        let removal = DisruptionProposal::never_started(pass.next_op(), candidate);
        pass.decision.push(Event::Remove(removal));
    }
    if stopped.as_ref() != state.sweep_stopped() {
        pass.decision.push(Event::MachineGcPaused { stopped });
    }
}
