//! Takes each move through its steps: replace, taint, drain, settle, delete.

use std::{cell::LazyCell, collections::BTreeSet};

use loadline_planner::{Request, provision};
use loadline_state::{Departure, Event, Move, Purpose, Stage, State, Step};
use loadline_types::{MachineState, Object, Period, Placement, Pod, PodRole, Policy, RemoveReason, Timestamp};

use super::Pass;

/// The taint stands this much longer, in thirtieths, for each so many unbound pods: a busy scheduler binds late.
const UNBOUND_PER_STEP: usize = 50;

pub(super) fn advance(pass: &mut Pass<'_>) {
    let state = pass.state;
    if let Some(until) = state.all_fresh_until().filter(|_| !state.moves().is_empty()) {
        pass.is_due(until);
    }
    let left_to_others = LazyCell::new(|| state.left_to_others());
    for one in state.moves().values() {
        for departure in &one.departures {
            if let Some(event) = conclude(pass, departure) {
                pass.push(one.seq, event);
            }
        }
        if !one.is_reversible() {
            continue;
        }
        if !one.started && (one.dry_run || pass.dry_run) {
            pass.push(one.seq, Event::WouldDo { operations: vec![one.id] });
        } else if let Some((_, until)) = state.removal_bar(pass.now).filter(|_| waits_out_bars(one)) {
            until.map(|until| pass.is_due(until));
        } else if let Some(why) = reason_to_stop(pass, one, &*left_to_others) {
            pass.push(one.seq, Event::CalledOff { id: one.id, why });
        } else if one.started {
            drain_and_delete(pass, one);
        } else if !awaits_replacements(state, one) && !one.awaits_vetting() {
            pass.push(one.seq, Event::MoveStarted { id: one.id });
        }
    }
}

/// Ends each wait that follows the call to the cloud.
fn conclude(pass: &mut Pass<'_>, departure: &Departure) -> Option<Event> {
    let (state, periods, machine) = (pass.state, pass.periods, &departure.leaving.machine);
    let spared = |why: &str| Event::Spared { machine: machine.clone(), why: why.to_owned() };
    match departure.step {
        Step::Rebooted => {
            let cured = works_again(state, departure);
            (cured || pass.is_due(departure.since + periods.reboot))
                .then(|| Event::RebootOver { machine: machine.clone(), cured })
        }
        Step::Deleted => {
            let cloud = state.market.pools.get(&machine.cloud_pool).filter(|_| state.cloud().trouble().is_none())?;
            let untouched =
                cloud.machine(&machine.id)?.state == MachineState::Running && cloud.count().listed <= cloud.target;
            (untouched && pass.is_due(departure.since + periods.drain.times(3)))
                .then(|| spared("the cloud took the delete, and did not carry it out"))
        }
        Step::Gone => match state.removal_bar(pass.now) {
            Some((_, until)) => until.map(|until| pass.is_due(until)).and(None),
            None => pass.is_due(departure.since + periods.doubt).then(|| Event::Lingering(machine.clone())),
        },
        Step::Lingering => pass
            .is_due(departure.since + periods.drain)
            .then(|| spared("its machine is gone, and its Node cannot be deleted")),
        _ => None,
    }
}

/// A new boot ID is the proof that the reboot has happened.
fn works_again(state: &State, departure: &Departure) -> bool {
    let name = departure.leaving.name();
    state.cluster.nodes.get(name).zip(state.health().get(name)).is_some_and(|(node, health)| {
        health.sickness.is_none() && !state.has_declined(node) && node.boot_id != health.boot_before
    })
}

/// Nobody would propose the clean-up of a failed purchase again, so it is put off rather than called off.
fn waits_out_bars(one: &Move) -> bool {
    one.reason == RemoveReason::NeverStarted && one.departures.iter().all(|departure| departure.tainted_at.is_none())
}

fn awaits_replacements(state: &State, one: &Move) -> bool {
    state.purchases().values().any(|purchase| purchase.buy.purpose == Purpose::Replacement(one.id))
}

fn reason_to_stop(pass: &mut Pass<'_>, one: &Move, left_to_others: impl Fn(&str) -> Option<String>) -> Option<String> {
    let state = pass.state;
    if pass.dry_run {
        return Some("a dry run has begun".to_owned());
    }
    if let Some((why, _)) = state.removal_bar(pass.now) {
        return Some(why.to_owned());
    }
    for Departure { leaving, .. } in one.departures.iter().filter(|departure| departure.step < Step::Deleting) {
        if let Some(why) = left_to_others(&leaving.machine.cloud_pool).filter(|_| one.reason != RemoveReason::Reboot) {
            return Some(why);
        }
        let owner = state.market.pools.get(&leaving.machine.cloud_pool).and_then(|cloud| cloud.owner(&state.cluster));
        // A machine that never became usable is of no use to anyone, whatever has become of its pool.
        if one.reason != RemoveReason::NeverStarted && owner.is_none_or(|owner| owner.name != leaving.pool) {
            return Some(format!("{} is no longer in pool {}", leaving.name(), leaving.pool));
        }
        if one.reason.is_voluntary() && owner.is_some_and(|pool| pool.scale_down.policy == Policy::Never) {
            return Some(format!("pool {} now has scaleDown.policy: Never", leaving.pool));
        }
        if one.reason.is_repair() && state.sickness(leaving.name()).is_none() {
            return Some(format!("{} has recovered", leaving.name()));
        }
        if let Some(why) = state.breakers().get(&leaving.pool).filter(|_| one.reason.is_repair()) {
            return Some(why.clone());
        }
        if leaving.node.is_none() && state.nodes_by_machine().contains_key(leaving.machine.id.as_str()) {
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
fn pods_still_fit(state: &State, one: &Move, now: Timestamp) -> bool {
    let nodes: BTreeSet<&str> =
        one.departures.iter().filter_map(|departure| departure.leaving.node.as_deref()).collect();
    let moving = state.cluster.pods().filter(|pod| {
        let stays = |shape: &loadline_types::Shape| shape.role != PodRole::Ordinary || shape.is_expendable();
        pod.node().is_some_and(|node| nodes.contains(node))
            && !pod.is_ending()
            && !state.cluster.shape(pod.shape).is_some_and(stays)
    });
    let mut after = state.excerpt(|_, _| true);
    let mut request = Request::default();
    for pod in moving {
        after.cluster.insert(Object::Pod(Pod { placement: Placement::Waiting { since: now }, ..pod.clone() }.into()));
        request.pods.push(pod.key.clone());
    }
    provision(&after.outlook(now).0, &request).place.len() == request.pods.len()
}

fn drain_and_delete(pass: &mut Pass<'_>, one: &Move) {
    if one.departures.iter().any(|departure| departure.step == Step::Chosen) {
        if pass.is_due(one.since + pass.periods.drain) {
            pass.push(one.seq, Event::CalledOff { id: one.id, why: "its nodes could not be tainted".to_owned() });
        }
        return;
    }
    let disturbed = one.departures.iter().filter(|departure| matches!(departure.step, Step::Draining | Step::Emptied));
    let turns = (one.at_once as usize).saturating_sub(disturbed.count());
    for departure in one.departures.iter().filter(|departure| departure.step == Step::Tainted).take(turns) {
        pass.push(one.seq, Event::Draining(departure.leaving.machine.clone()));
    }
    for departure in one.departures.iter().filter(|departure| departure.step == Step::Drained) {
        let machine = &departure.leaving.machine;

        let settle = settling_time(pass);
        // The load balancers get time to notice too, unless the node is dead.
        let is_out = match departure.excluded_at {
            _ if departure.leaving.node.is_none() || departure.leaving.dead => true,
            excluded_at => excluded_at.is_some_and(|at| pass.is_due(at + pass.periods.taint_settle)),
        };
        let stood = departure.tainted_at.is_none_or(|at| pass.is_due(at + settle)) && is_out;
        if one.reason == RemoveReason::Reboot {
            if stood || departure.leaving.dead {
                pass.push(one.seq, Event::Rebooting(machine.clone()));
            }
        } else if stood && is_quiet(pass, &machine.cloud_pool) {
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
fn is_quiet(pass: &mut Pass<'_>, cloud_pool: &str) -> bool {
    let mut unordered = pass.state.purchases().values().filter(|purchase| purchase.stage == Stage::Approved);
    !unordered.any(|purchase| purchase.buy.cloud_pool == cloud_pool) && pass.is_settled(cloud_pool)
}

/// An empty cloud pool is kept for its pool's `scaleDown.after`, as growing it is quicker than making it again.
pub(super) fn retire_empty_pools(pass: &mut Pass<'_>) {
    let state = pass.state;
    for (name, since) in state.cloud().empty() {
        let Some(cloud) = state.market.pools.get(name).filter(|cloud| cloud.made_for().is_some() && !cloud.autoscaled)
        else {
            continue;
        };
        let owner = cloud.owner(&state.cluster);
        let wanted = owner.is_some_and(|pool| pool.adopt.contains(name))
            || state.purchases().values().any(|purchase| purchase.buy.cloud_pool == *name);
        if pass.dry_run || wanted || state.market.pools.len() < 2 || state.cloud().retiring().contains(name) {
            continue;
        }
        let after = owner.map(|pool| pool.scale_down.after).unwrap_or_default();
        if let Some((_, until)) = state.removal_bar(pass.now) {
            until.map(|until| pass.is_due(until));
        } else if pass.is_due(*since + after) && pass.is_settled(name) {
            pass.decision.push(Event::Retiring { cloud_pool: name.clone() });
        }
    }
}
