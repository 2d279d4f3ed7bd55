//! Takes each disruption through its steps: replace, taint, drain, settle, delete. [`crate::abort`] says when it stops.

use std::cell::LazyCell;

use loadline_state::{Disruption, Event, NodeTermination, Purpose, Role, Stage, State, TerminationStep};
use loadline_types::{Period, RemoveReason};

use super::context::ExecutorContext;
use crate::abort;

/// A busy scheduler binds late, so `periods.taintSettle` grows by a thirtieth for each this many unbound pods.
const UNBOUND_PER_STEP: usize = 50;

pub(super) fn advance(context: &mut ExecutorContext<'_>) {
    let state = context.state;
    context.wake_at(state.watch_cache_fresh_until().filter(|_| !state.disruptions().is_empty()));
    let managed_by_others = LazyCell::new(|| state.managed_by_others());
    for disruption in state.disruptions().values() {
        for termination in &disruption.terminations {
            if let Some(event) = after_cloud_call(context, termination) {
                context.push(disruption.seq, event);
            }
        }
        if !disruption.is_reversible() {
            continue;
        }
        if !disruption.drain_started && (disruption.dry_run || context.dry_run) {
            context.push(disruption.seq, Event::DryRunEnded { operations: vec![disruption.id] });
            continue;
        }
        if let Some((_, until)) = state.scale_down_blocker(context.now).filter(|_| waits_while_blocked(disruption)) {
            context.wake_at(until);
            continue;
        }
        if let Some(until) = abort::suspended_until(state, disruption, context.now) {
            context.wake_at(Some(until));
            continue;
        }
        let awaits_replacements = !disruption.drain_started && has_open_replacements(state, disruption);
        let check = abort::check_disruption(state, disruption, awaits_replacements, &*managed_by_others, context.now);
        context.wake_at(check.deadline);
        if let Some(why) = check.why {
            context.push(disruption.seq, Event::Aborted { id: disruption.id, why });
        } else if disruption.drain_started {
            drain_and_delete(context, disruption);
        } else if !awaits_replacements && !disruption.awaits_eviction_dry_run() {
            context.push(disruption.seq, Event::DisruptionStarted { id: disruption.id });
        }
    }
}

/// Ends the wait that follows a reboot or a delete.
fn after_cloud_call(context: &mut ExecutorContext<'_>, termination: &NodeTermination) -> Option<Event> {
    let (state, periods, machine) = (context.state, context.periods, &termination.candidate.machine);
    match termination.step {
        TerminationStep::Rebooted => {
            let cured = has_recovered(state, termination);
            let timeout = state.reboot_timeout(Role::ScalerExecutor, termination.candidate.name());
            (cured || context.is_due(termination.last_progress_at + timeout))
                .then(|| Event::RebootOver { machine: machine.clone(), cured })
        }
        TerminationStep::Deleted | TerminationStep::DeletingOrphanedNode => {
            let check = abort::check_deleted(state, termination, context.now);
            context.wake_at(check.deadline);
            check.why.map(|why| Event::TerminationAborted { machine: machine.clone(), why })
        }
        TerminationStep::Gone => {
            if let Some((_, until)) = state.scale_down_blocker(context.now) {
                context.wake_at(until);
                return None;
            }
            context
                .is_due(termination.last_progress_at + periods.max_cloud_call_delay)
                .then(|| Event::NodeOrphaned(machine.clone()))
        }
        _ => None,
    }
}

/// A new boot ID is the proof that the reboot has happened.
fn has_recovered(state: &State, termination: &NodeTermination) -> bool {
    let name = termination.candidate.name();
    state.cluster.nodes.get(name).zip(state.health().get(name)).is_some_and(|(node, health)| {
        health.health_problem.is_none() && !state.has_degraded(node) && node.boot_id != health.boot_before
    })
}

/// Nobody would propose the clean-up of a failed purchase again, so it is postponed, not aborted.
fn waits_while_blocked(disruption: &Disruption) -> bool {
    disruption.reason == RemoveReason::NeverStarted
        && disruption.terminations.iter().all(|termination| termination.tainted_at.is_none())
}

fn has_open_replacements(state: &State, disruption: &Disruption) -> bool {
    state.purchases().values().any(|purchase| purchase.spec.purpose == Purpose::Replacement(disruption.id))
}

fn drain_and_delete(context: &mut ExecutorContext<'_>, disruption: &Disruption) {
    if disruption.terminations.iter().any(|termination| termination.step == TerminationStep::Chosen) {
        return;
    }
    let draining = disruption.terminations.iter().filter(|termination| {
        matches!(termination.step, TerminationStep::Draining | TerminationStep::DetachingVolumes)
    });
    let free_slots = (disruption.at_once as usize).saturating_sub(draining.count());
    for termination in disruption
        .terminations
        .iter()
        .filter(|termination| termination.step == TerminationStep::Tainted)
        .take(free_slots)
    {
        context.push(disruption.seq, Event::Draining(termination.candidate.machine.clone()));
    }
    for termination in disruption.terminations.iter().filter(|termination| termination.step == TerminationStep::Drained)
    {
        let machine = &termination.candidate.machine;
        let settle = taint_settle_time(context);
        // The load balancers get time to drop the node too, unless the node is dead.
        let out_of_load_balancers = match termination.left_load_balancers_at {
            _ if termination.candidate.node.is_none() || termination.candidate.was_not_ready => true,
            left_load_balancers_at => {
                left_load_balancers_at.is_some_and(|at| context.is_due(at + context.periods.taint_settle))
            }
        };
        let settled = termination.tainted_at.is_none_or(|at| context.is_due(at + settle)) && out_of_load_balancers;
        if disruption.reason == RemoveReason::Reboot {
            if settled || termination.candidate.was_not_ready {
                context.push(disruption.seq, Event::Rebooting(machine.clone()));
            }
        } else if settled && may_shrink(context, &machine.node_pool) {
            context.push(disruption.seq, Event::Deleting(machine.clone()));
        }
    }
}

fn taint_settle_time(context: &ExecutorContext<'_>) -> Period {
    let steps = i64::try_from(context.state.cluster.unbound_pods().count() / UNBOUND_PER_STEP).unwrap_or(i64::MAX);
    let settle = context.periods.taint_settle;
    settle + Period::millis(settle.as_millis() / 30).times(steps)
}

/// A scale-up of the node pool goes first, since a delete would delay it.
fn may_shrink(context: &mut ExecutorContext<'_>, node_pool: &str) -> bool {
    let mut unordered = context.state.purchases().values().filter(|purchase| purchase.stage == Stage::Approved);
    !unordered.any(|purchase| purchase.spec.node_pool == node_pool) && context.has_no_resize_in_flight(node_pool)
}

/// An empty node pool is kept for `scaleDown.after`, as growing it is quicker than creating it again.
pub(super) fn delete_empty_node_pools(context: &mut ExecutorContext<'_>) {
    let state = context.state;
    for (name, since) in state.cloud().empty() {
        let Some(node_pool) = state
            .inventory
            .node_pools
            .get(name)
            .filter(|node_pool| node_pool.created_for_capacity_pool().is_some() && !node_pool.autoscaled)
        else {
            continue;
        };
        let owner = node_pool.owner(&state.cluster);
        let wanted = owner.is_some_and(|pool| pool.adopt.contains(name))
            || state.purchases().values().any(|purchase| purchase.spec.node_pool == *name);
        if context.dry_run || wanted || state.inventory.node_pools.len() < 2 || state.cloud().retiring().contains(name)
        {
            continue;
        }
        let after = owner.map(|pool| pool.scale_down.after).unwrap_or_default();
        if let Some((_, until)) = state.scale_down_blocker(context.now) {
            context.wake_at(until);
        } else if context.is_due(*since + after) && context.has_no_resize_in_flight(name) {
            context.decision.push(Event::Retiring { node_pool: name.clone() });
        }
    }
}
