//! Deletes the machines that no purchase accounts for, and that have long had no Node.

use std::collections::{BTreeMap, BTreeSet};

use loadline_state::{Candidate, DisruptionProposal, Event, TerminationStep};
use loadline_types::{Machine, MachineRef, MachineState, NodePool, Pool, RemoveReason};

use crate::Pass;

/// With more running machines than this that lack a Node, and more than this share of all, the fault is more likely in
/// what is known of the Nodes. Those machines may be at work.
const FEW: usize = 2;
const SMALL_SHARE_PERCENT: usize = 20;

pub(crate) fn machines_without_nodes(pass: &mut Pass<'_>) {
    let (state, usual) = (pass.state, Pool::default());
    let joined = state.nodes_by_machine();
    let accounted: BTreeSet<&str> = (state.purchases().values().filter_map(|purchase| purchase.machine.as_deref()))
        .chain(state.terminations().map(|(_, termination)| termination.candidate.machine.id.as_str()))
        .collect();
    let lacks_node = |machine: &&Machine| {
        let id = machine.id.as_str();
        machine.state != MachineState::Deleting && !joined.contains_key(id) && !accounted.contains(id)
    };
    let strays: Vec<(&NodePool, &Machine)> = (state.inventory.pools.values())
        .flat_map(|cloud| cloud.machines.iter().filter(lacks_node).map(|machine| (cloud.as_ref(), machine)))
        .collect();
    let may_be_at_work =
        |machine: &Machine| machine.state == MachineState::Running && !state.cloud().abandoned().contains(&machine.id);
    let doubtful = strays.iter().filter(|(_, machine)| may_be_at_work(machine)).count();
    let many =
        doubtful > FEW && doubtful * 100 > state.cloud().machines().len() * SMALL_SHARE_PERCENT || joined.is_empty();

    let (machines, managed_by_others) = (state.machines_by_pool(), state.managed_by_others());
    let mut going: BTreeMap<&str, usize> = BTreeMap::new();
    for (_, termination) in state.terminations().filter(|(one, _)| one.reason == RemoveReason::NeverStarted) {
        let hangs = termination.step == TerminationStep::Deleted
            && pass.is_due(termination.since + pass.periods.drain.times(3));
        *going.entry(&termination.candidate.pool).or_default() += usize::from(!hangs);
    }
    let mut stopped = None;
    for (cloud, machine) in strays {
        let (id, owner) = (&machine.id, cloud.owner(&state.cluster));
        // In an adopted pool, only one that loadline has bought or has tried to remove.
        let is_ours = cloud.made_for().is_some()
            || state.cloud().abandoned().contains(id)
            || state.removal_backoff().contains_key(id);
        let (pool, name) = (owner.unwrap_or(&usual), owner.map(|pool| pool.name.as_str()).or(cloud.made_for()));
        let since = state.cloud().machines().get(id).copied().unwrap_or(pass.now);
        let earliest = state.removal_backoff().get(id).map(|removal_backoff| removal_backoff.until).unwrap_or_default();
        if !is_ours
            || managed_by_others(&cloud.name).is_some()
            || !pass.is_due(earliest.max(since + pool.scale_up.timeout))
        {
            continue;
        }
        if many && may_be_at_work(machine) {
            stopped = Some("many running machines have no Node, so none of them is deleted".to_owned());
            continue;
        }
        let name = name.unwrap_or_default();
        let going = going.entry(name).or_default();
        if state.is_dry_run() || *going >= pool.scale_down.at_once.of(machines.get(name).map_or(0, |it| *it as usize)) {
            continue;
        }
        *going += 1;
        let candidate = Candidate {
            machine: MachineRef { node_pool: cloud.name.clone(), id: id.clone() },
            pool: name.to_owned(),
            size: cloud.size.clone(),
            price: state.inventory.price(&state.cluster, &cloud.size).unwrap_or_default(),
            ..Candidate::default()
        };
        let removal = DisruptionProposal::never_started(pass.next_op(), candidate);
        pass.decision.push(Event::Remove(removal));
    }
    if stopped.as_ref() != state.sweep_stopped() {
        pass.decision.push(Event::Sweep { stopped });
    }
}
