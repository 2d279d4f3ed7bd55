//! Which sick nodes get which repair, and when repair stops.

use std::collections::{BTreeMap, BTreeSet};

use loadline_state::{Decision, Event, HealthProblem, Role, State};
use loadline_types::{Host, Node, Phase, PodRole, Pool, Readiness, Repair, RepairStep, Shape, Share, Timestamp};

use crate::diagnosis::diagnose;

struct UnhealthyNode<'a> {
    node: &'a Node,
    repair: Repair,
    /// Completes the sentence "This node …".
    why: String,
    /// It is under repair, or being removed.
    candidate: bool,
}

#[derive(Default)]
struct PoolHealth<'a> {
    nodes: usize,
    patients: Vec<UnhealthyNode<'a>>,
}

pub(crate) fn review(state: &State, now: Timestamp) -> Decision {
    let mut decision = Decision::default();
    if !state.cloud().known() || state.fresh_until(Role::NodeHealth).is_none() {
        return decision;
    }
    let wards = rounds(state, now, &mut decision);
    let sick: BTreeSet<&str> =
        wards.values().flat_map(|ward| &ward.patients).map(|one| one.node.name.as_str()).collect();
    for (node, _) in
        state.health().iter().filter(|(node, health)| health.health_problem.is_some() && !sick.contains(node.as_str()))
    {
        decision.push(Event::Recovered { node: node.clone() });
    }
    for pool in state.cluster.pools.keys() {
        let ward = wards.get(pool.as_str());
        let breaker = ward.and_then(|ward| breaker(state, ward, now, &mut decision));
        if breaker.as_ref() != state.circuit_breakers().get(pool) {
            decision.push(Event::CircuitBreaker { pool: pool.clone(), why: breaker.clone() });
        }
        for patient in ward.iter().flat_map(|ward| &ward.patients) {
            treat(state, patient, breaker.as_deref(), now, &mut decision);
        }
    }
    decision
}

/// Looks at every node that is loadline's to repair, by pool.
fn rounds<'a>(state: &'a State, now: Timestamp, decision: &mut Decision) -> BTreeMap<&'a str, PoolHealth<'a>> {
    let (snapshot, purchases) = state.projected_snapshot(now);
    let mut wards: BTreeMap<&str, PoolHealth<'_>> = BTreeMap::new();
    for (index, host) in snapshot.hosts.iter().enumerate() {
        let Some((node, pool)) = state.cluster.nodes.get(&host.node.name).zip(snapshot.pool_of(host)) else { continue };
        let ward = wards.entry(&pool.name).or_default();
        ward.nodes += 1;
        if host.phase == Phase::Starting {
            node.created.map(|created| decision.is_due(created + pool.scale_up.timeout, now));
        }
        let candidate = host.phase == Phase::Leaving;
        // A node that falls sick as it is given back is not repaired; one that is under repair still counts as sick.
        let left_alone = host.phase == Phase::Starting
            || purchases.contains_key(&index)
            || candidate && state.health_problem(&node.name).is_none();
        let Some(repair) = repair_of(state, pool, host).filter(|_| !left_alone) else { continue };
        let size_gpus = host.member.as_ref().map_or(0, |member| member.expected.gpus());
        let most_gpus = state.health().get(&node.name).map_or(0, |health| health.most_gpus);
        if let Some(why) = diagnose(node, &repair, size_gpus, most_gpus) {
            ward.patients.push(UnhealthyNode { node, repair, why, candidate });
        }
    }
    wards
}

fn repair_of(state: &State, pool: &Pool, host: &Host) -> Option<Repair> {
    let cloud = state.inventory.pools.get(&host.member.as_ref()?.machine.as_ref()?.node_pool)?;
    let usual = || (cloud.made_for() == Some(&pool.name)).then(Repair::default);
    let repair = pool.repair.clone().or_else(usual).filter(|_| pool.invalid.is_none())?;
    repair.steps.as_ref().is_none_or(|steps| !steps.is_empty()).then_some(repair)
}

/// Many nodes at once are more likely a fault of the network or of the facts than of the machines.
fn breaker(state: &State, ward: &PoolHealth<'_>, now: Timestamp, decision: &mut Decision) -> Option<String> {
    let limit = ward.patients.first()?.repair.stop_above;
    if state.all_fresh_until().is_none_or(|until| decision.is_due(until, now)) {
        return Some("what is known of the pods or the nodes is stale".to_owned());
    }
    let sick = ward.patients.len();
    let too_many = match limit {
        Share::Nodes(most) => sick > most as usize,
        Share::Percent(most) => sick * 100 > ward.nodes * most as usize,
    };
    (sick > 1 && too_many).then(|| format!("more than {limit} of the pool's nodes are sick (repair.stopAbove)"))
}

fn treat(state: &State, patient: &UnhealthyNode<'_>, breaker: Option<&str>, now: Timestamp, decision: &mut Decision) {
    let node = patient.node.name.clone();
    let known = state.health_problem(&node);
    if known.is_none_or(|known| known.why != patient.why) {
        decision.push(Event::Unhealthy { node: node.clone(), why: patient.why.clone() });
    }
    let Some(health_problem) =
        known.filter(|known| !patient.candidate && decision.is_due(known.since + patient.repair.after, now))
    else {
        return;
    };
    let rebooted = state.health().get(&node).and_then(|health| health.rebooted).or(patient.node.rebooted);
    let periods = state.settings(Role::NodeHealth).periods;
    // The Node's own record gives it time to boot, even if the journal has forgotten the reboot.
    if rebooted.is_some_and(|at| !decision.is_due(at + periods.reboot, now)) {
        return;
    }
    let spent = rebooted.is_some_and(|at| health_problem.since < at + periods.relapse);
    match breaker.map_or_else(|| next_step(state, patient, spent, now, decision), |why| Err(why.to_owned())) {
        Ok(step) if health_problem.wanted != Some(step) => decision.push(Event::RepairWanted { node, step }),
        Err(why) if !is_withheld(health_problem, &why) => decision.push(Event::RepairWithheld { node, why }),
        _ => {}
    }
}

fn is_withheld(health_problem: &HealthProblem, why: &str) -> bool {
    health_problem.withheld.as_deref() == Some(why)
}

fn next_step(
    state: &State,
    patient: &UnhealthyNode<'_>,
    reboot_spent: bool,
    now: Timestamp,
    decision: &mut Decision,
) -> Result<RepairStep, String> {
    let node = patient.node;
    let pods = || state.cluster.pods().filter(|pod| pod.node() == Some(&node.name) && pod.terminating.is_none());
    let protections = pods().filter_map(|pod| Some((pod.key.as_str(), pod.protection.as_ref()?)));
    for (holder, protection) in node.protection.iter().map(|protection| ("it", protection)).chain(protections) {
        if protection.until.is_none_or(|until| !decision.is_due(until, now)) {
            return Err(format!("{holder} has the annotation {}", protection.annotation));
        }
    }
    if node.cordoned && node.cordoned_until.is_none() {
        return Err("someone has cordoned it".to_owned());
    }
    let usual = [RepairStep::Reboot, RepairStep::Replace];
    let usual = &usual[usize::from(!state.inventory.conventions.reboots_first)..];
    let mut steps = patient.repair.steps.as_deref().unwrap_or(usual).iter().copied();
    match (steps.find(|step| *step != RepairStep::Reboot || !reboot_spent), state.cluster.local_volume_on(node)) {
        (None, _) => Err("a reboot did not cure it, and repair.steps has no further step".to_owned()),
        (Some(RepairStep::Replace), Some(volume)) => Err(format!("the volume {} is on its own disk", volume.name)),
        (Some(RepairStep::Replace), None) if node.readiness == Readiness::Ready => {
            let is_bare =
                |shape: &Shape| shape.role == PodRole::Ordinary && shape.owner.is_none() && !shape.safe_to_evict;
            let bare = pods().find(|pod| state.cluster.shape(pod.shape).is_some_and(is_bare));
            bare.map_or(Ok(RepairStep::Replace), |pod| Err(format!("nothing would bring back {}", pod.key)))
        }
        (Some(step), _) => Ok(step),
    }
}
