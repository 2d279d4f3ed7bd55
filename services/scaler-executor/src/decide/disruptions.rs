//! Takes each move through its steps: replace, taint, drain, settle, delete.

use std::{cell::LazyCell, collections::BTreeSet};

use loadline_planner::{Request, provision};
use loadline_state::{Disruption, Event, NodeTermination, Purpose, Stage, State, TerminationStep};
use loadline_types::{MachineState, Object, Period, Placement, Pod, PodRole, Policy, RemoveReason, Timestamp};

use super::Pass;

/// The taint stands this much longer, in thirtieths, for each so many unbound pods: a busy scheduler binds late.
const UNBOUND_PER_STEP: usize = 50;

pub(super) fn advance(pass: &mut Pass<'_>) {
    let state = pass.state;
    if let Some(until) = state.all_fresh_until().filter(|_| !state.disruptions().is_empty()) {
        pass.is_due(until);
    }
    let managed_by_others = LazyCell::new(|| state.managed_by_others());
    for one in state.disruptions().values() {
        for termination in &one.terminations {
            if let Some(event) = conclude(pass, termination) {
                pass.push(one.seq, event);
            }
        }
        if !one.is_reversible() {
            continue;
        }
        if !one.started && (one.dry_run || pass.dry_run) {
            pass.push(one.seq, Event::DryRunEnded { operations: vec![one.id] });
        } else if let Some((_, until)) = state.scale_down_blocker(pass.now).filter(|_| waits_out_bars(one)) {
            until.map(|until| pass.is_due(until));
        } else if let Some(why) = reason_to_stop(pass, one, &*managed_by_others) {
            pass.push(one.seq, Event::Aborted { id: one.id, why });
        } else if one.started {
            drain_and_delete(pass, one);
        } else if !awaits_replacements(state, one) && !one.awaits_vetting() {
            pass.push(one.seq, Event::DisruptionStarted { id: one.id });
        }
    }
}

/// Ends each wait that follows the call to the cloud.
fn conclude(pass: &mut Pass<'_>, termination: &NodeTermination) -> Option<Event> {
    let (state, periods, machine) = (pass.state, pass.periods, &termination.candidate.machine);
    let removal_backoff = |why: &str| Event::TerminationAborted { machine: machine.clone(), why: why.to_owned() };
    match termination.step {
        TerminationStep::Rebooted => {
            let cured = works_again(state, termination);
            (cured || pass.is_due(termination.since + periods.reboot))
                .then(|| Event::RebootOver { machine: machine.clone(), cured })
        }
        TerminationStep::Deleted => {
            let cloud = state.inventory.pools.get(&machine.node_pool).filter(|_| state.cloud().trouble().is_none())?;
            let untouched =
                cloud.machine(&machine.id)?.state == MachineState::Running && cloud.count().listed <= cloud.target;
            (untouched && pass.is_due(termination.since + periods.drain.times(3)))
                .then(|| removal_backoff("the cloud took the delete, and did not carry it out"))
        }
        TerminationStep::Gone => match state.scale_down_blocker(pass.now) {
            Some((_, until)) => until.map(|until| pass.is_due(until)).and(None),
            None => pass.is_due(termination.since + periods.doubt).then(|| Event::Lingering(machine.clone())),
        },
        TerminationStep::Lingering => pass
            .is_due(termination.since + periods.drain)
            .then(|| removal_backoff("its machine is gone, and its Node cannot be deleted")),
        _ => None,
    }
}

/// A new boot ID is the proof that the reboot has happened.
fn works_again(state: &State, termination: &NodeTermination) -> bool {
    let name = termination.candidate.name();
    state.cluster.nodes.get(name).zip(state.health().get(name)).is_some_and(|(node, health)| {
        health.health_problem.is_none() && !state.has_degraded(node) && node.boot_id != health.boot_before
    })
}

/// Nobody would propose the clean-up of a failed purchase again, so it is put off rather than called off.
fn waits_out_bars(one: &Disruption) -> bool {
    one.reason == RemoveReason::NeverStarted
        && one.terminations.iter().all(|termination| termination.tainted_at.is_none())
}

fn awaits_replacements(state: &State, one: &Disruption) -> bool {
    state.purchases().values().any(|purchase| purchase.buy.purpose == Purpose::Replacement(one.id))
}

fn reason_to_stop(
    pass: &mut Pass<'_>,
    one: &Disruption,
    managed_by_others: impl Fn(&str) -> Option<String>,
) -> Option<String> {
    let state = pass.state;
    if pass.dry_run {
        return Some("a dry run has begun".to_owned());
    }
    if let Some((why, _)) = state.scale_down_blocker(pass.now) {
        return Some(why.to_owned());
    }
    for NodeTermination { candidate, .. } in
        one.terminations.iter().filter(|termination| termination.step < TerminationStep::Deleting)
    {
        if let Some(why) =
            managed_by_others(&candidate.machine.node_pool).filter(|_| one.reason != RemoveReason::Reboot)
        {
            return Some(why);
        }
        let owner =
            state.inventory.pools.get(&candidate.machine.node_pool).and_then(|cloud| cloud.owner(&state.cluster));
        // A machine that never became usable is of no use to anyone, whatever has become of its pool.
        if one.reason != RemoveReason::NeverStarted && owner.is_none_or(|owner| owner.name != candidate.pool) {
            return Some(format!("{} is no longer in pool {}", candidate.name(), candidate.pool));
        }
        if one.reason.is_voluntary() && owner.is_some_and(|pool| pool.scale_down.policy == Policy::Never) {
            return Some(format!("pool {} now has scaleDown.policy: Never", candidate.pool));
        }
        if one.reason.is_repair() && state.health_problem(candidate.name()).is_none() {
            return Some(format!("{} has recovered", candidate.name()));
        }
        if let Some(why) = state.circuit_breakers().get(&candidate.pool).filter(|_| one.reason.is_repair()) {
            return Some(why.clone());
        }
        if candidate.node.is_none() && state.nodes_by_machine().contains_key(candidate.machine.id.as_str()) {
            return Some("its machine has joined after all".to_owned());
        }
    }
    if one.started || awaits_replacements(state, one) {
        return None;
    }
    if !one.replaces && one.reason != RemoveReason::NeverStarted && pass.is_due(one.since + pass.periods.approval) {
        return Some(format!("it was not started within {}", pass.periods.approval));
    }
    (one.vetted && one.reason.is_voluntary() && !pods_still_fit(state, one, pass.now))
        .then(|| "its pods no longer fit elsewhere".to_owned())
}

/// The room that the move counted on may have gone since it was planned, above all while its replacements started.
fn pods_still_fit(state: &State, one: &Disruption, now: Timestamp) -> bool {
    let nodes: BTreeSet<&str> =
        one.terminations.iter().filter_map(|termination| termination.candidate.node.as_deref()).collect();
    let moving = state.cluster.pods().filter(|pod| {
        let stays = |shape: &loadline_types::Shape| shape.role != PodRole::Ordinary || shape.is_expendable();
        pod.node().is_some_and(|node| nodes.contains(node))
            && !pod.is_ending()
            && !state.cluster.shape(pod.shape).is_some_and(stays)
    });
    let mut after = state.subset(|_, _| true);
    let mut request = Request::default();
    for pod in moving {
        after.cluster.insert(Object::Pod(Pod { placement: Placement::Waiting { since: now }, ..pod.clone() }.into()));
        request.pods.push(pod.key.clone());
    }
    provision(&after.projected_snapshot(now).0, &request).place.len() == request.pods.len()
}

fn drain_and_delete(pass: &mut Pass<'_>, one: &Disruption) {
    if one.terminations.iter().any(|termination| termination.step == TerminationStep::Chosen) {
        if pass.is_due(one.since + pass.periods.drain) {
            pass.push(one.seq, Event::Aborted { id: one.id, why: "its nodes could not be tainted".to_owned() });
        }
        return;
    }
    let disturbed = one
        .terminations
        .iter()
        .filter(|termination| matches!(termination.step, TerminationStep::Draining | TerminationStep::Emptied));
    let turns = (one.at_once as usize).saturating_sub(disturbed.count());
    for termination in
        one.terminations.iter().filter(|termination| termination.step == TerminationStep::Tainted).take(turns)
    {
        pass.push(one.seq, Event::Draining(termination.candidate.machine.clone()));
    }
    for termination in one.terminations.iter().filter(|termination| termination.step == TerminationStep::Drained) {
        let machine = &termination.candidate.machine;

        let settle = settling_time(pass);
        // The load balancers get time to notice too, unless the node is dead.
        let is_out = match termination.excluded_at {
            _ if termination.candidate.node.is_none() || termination.candidate.dead => true,
            excluded_at => excluded_at.is_some_and(|at| pass.is_due(at + pass.periods.taint_settle)),
        };
        let stood = termination.tainted_at.is_none_or(|at| pass.is_due(at + settle)) && is_out;
        if one.reason == RemoveReason::Reboot {
            if stood || termination.candidate.dead {
                pass.push(one.seq, Event::Rebooting(machine.clone()));
            }
        } else if stood && is_quiet(pass, &machine.node_pool) {
            pass.push(one.seq, Event::Deleting(machine.clone()));
        }
    }
}

fn settling_time(pass: &Pass<'_>) -> Period {
    let steps = i64::try_from(pass.state.cluster.unbound_pods().count() / UNBOUND_PER_STEP).unwrap_or(i64::MAX);
    let settle = pass.periods.taint_settle;
    settle + Period::millis(settle.as_millis() / 30).times(steps)
}

/// Purchases go first, since a delete would hold up their order.
fn is_quiet(pass: &mut Pass<'_>, node_pool: &str) -> bool {
    let mut unordered = pass.state.purchases().values().filter(|purchase| purchase.stage == Stage::Approved);
    !unordered.any(|purchase| purchase.buy.node_pool == node_pool) && pass.is_settled(node_pool)
}

/// An empty cloud pool is kept for its pool's `scaleDown.after`, as growing it is quicker than making it again.
pub(super) fn retire_empty_pools(pass: &mut Pass<'_>) {
    let state = pass.state;
    for (name, since) in state.cloud().empty() {
        let Some(cloud) =
            state.inventory.pools.get(name).filter(|cloud| cloud.made_for().is_some() && !cloud.autoscaled)
        else {
            continue;
        };
        let owner = cloud.owner(&state.cluster);
        let wanted = owner.is_some_and(|pool| pool.adopt.contains(name))
            || state.purchases().values().any(|purchase| purchase.buy.node_pool == *name);
        if pass.dry_run || wanted || state.inventory.pools.len() < 2 || state.cloud().retiring().contains(name) {
            continue;
        }
        let after = owner.map(|pool| pool.scale_down.after).unwrap_or_default();
        if let Some((_, until)) = state.scale_down_blocker(pass.now) {
            until.map(|until| pass.is_due(until));
        } else if pass.is_due(*since + after) && pass.is_settled(name) {
            pass.decision.push(Event::Retiring { node_pool: name.clone() });
        }
    }
}
