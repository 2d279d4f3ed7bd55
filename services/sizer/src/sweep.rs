//! Deletes the machines that no purchase accounts for, and that have long had no Node.

use std::collections::{BTreeMap, BTreeSet};

use loadline_state::{Event, Leaving, Removal, Step};
use loadline_types::{CloudPool, Machine, MachineRef, MachineState, Pool, RemoveReason};

use crate::Pass;

/// With more running machines than this that lack a Node, and more than this share of all, the fault is more likely in
/// what is known of the Nodes. Those machines may be at work.
const FEW: usize = 2;
const SMALL_SHARE_PERCENT: usize = 20;

pub(crate) fn machines_without_nodes(pass: &mut Pass<'_>) {
    let (state, usual) = (pass.state, Pool::default());
    let joined = state.nodes_by_machine();
    let accounted: BTreeSet<&str> = (state.purchases().values().filter_map(|purchase| purchase.machine.as_deref()))
        .chain(state.departures().map(|(_, departure)| departure.leaving.machine.id.as_str()))
        .collect();
    let lacks_node = |machine: &&Machine| {
        let id = machine.id.as_str();
        machine.state != MachineState::Deleting && !joined.contains_key(id) && !accounted.contains(id)
    };
    let strays: Vec<(&CloudPool, &Machine)> = (state.market.pools.values())
        .flat_map(|cloud| cloud.machines.iter().filter(lacks_node).map(|machine| (cloud.as_ref(), machine)))
        .collect();
    let may_be_at_work =
        |machine: &Machine| machine.state == MachineState::Running && !state.cloud().abandoned().contains(&machine.id);
    let doubtful = strays.iter().filter(|(_, machine)| may_be_at_work(machine)).count();
    let many =
        doubtful > FEW && doubtful * 100 > state.cloud().machines().len() * SMALL_SHARE_PERCENT || joined.is_empty();

    let (machines, left_to_others) = (state.machines_by_pool(), state.left_to_others());
    let mut going: BTreeMap<&str, usize> = BTreeMap::new();
    for (_, departure) in state.departures().filter(|(one, _)| one.reason == RemoveReason::NeverStarted) {
        let hangs = departure.step == Step::Deleted && pass.is_due(departure.since + pass.periods.drain.times(3));
        *going.entry(&departure.leaving.pool).or_default() += usize::from(!hangs);
    }
    let mut stopped = None;
    for (cloud, machine) in strays {
        let (id, owner) = (&machine.id, cloud.owner(&state.cluster));
        // In an adopted pool, only one that loadline has bought or has tried to remove.
        let is_ours =
            cloud.made_for().is_some() || state.cloud().abandoned().contains(id) || state.spared().contains_key(id);
        let (pool, name) = (owner.unwrap_or(&usual), owner.map(|pool| pool.name.as_str()).or(cloud.made_for()));
        let since = state.cloud().machines().get(id).copied().unwrap_or(pass.now);
        let earliest = state.spared().get(id).map(|spared| spared.until).unwrap_or_default();
        if !is_ours
            || left_to_others(&cloud.name).is_some()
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
        let leaving = Leaving {
            machine: MachineRef { cloud_pool: cloud.name.clone(), id: id.clone() },
            pool: name.to_owned(),
            size: cloud.size.clone(),
            price: state.market.price(&state.cluster, &cloud.size).unwrap_or_default(),
            ..Leaving::default()
        };
        let removal = Removal::never_started(pass.next_op(), leaving);
        pass.decision.push(Event::Remove(removal));
    }
    if stopped.as_ref() != state.sweep_stopped() {
        pass.decision.push(Event::Sweep { stopped });
    }
}
