//! Turns the repairs that node-health asks for into disruptions, within the same `atOnce` limit as scale-down.

use loadline_planner::NewNode;
use loadline_state::{Candidate, DisruptionProposal, Event, Purpose, State};
use loadline_types::{Host, NodeRequest, Phase, Policy, Readiness, RemoveReason, RepairStep, Snapshot};

use crate::{pass::SizerPass, scale_down, scale_down_pacing, scale_up, scale_up_pacing};

/// Returns true if it proposes a repair. One in each pass is enough, since each is followed by another pass.
pub(crate) fn propose(pass: &mut SizerPass<'_>) -> bool {
    let state = pass.state;
    let wanted = |node: &str| state.health_problem(node)?.wanted.filter(|_| !state.would_remove().contains_key(node));
    if !state.health().keys().any(|node| wanted(node).is_some()) || state.scale_down_blocker(pass.now).is_some() {
        return false;
    }
    let snapshot = state.projected_snapshot(pass.now);
    let (allowances, managed_by_others) =
        (scale_down_pacing::allowances(pass, &snapshot, |_| true), state.managed_by_others());
    for host in snapshot.hosts.iter().filter(|host| host.phase != Phase::Leaving) {
        let Some((step, candidate)) =
            wanted(&host.node.name).and_then(|step| Some((step, scale_down::candidate(&snapshot, host)?)))
        else {
            continue;
        };
        let has_other_autoscaler = managed_by_others(&candidate.machine.node_pool).is_some();
        let backoff_is_over =
            state.removal_backoff().get(&candidate.machine.id).is_none_or(|backoff| pass.is_due(backoff.until));
        let may_start = allowances.get(&candidate.pool).is_some_and(|allowed| *allowed > 0)
            && !state.circuit_breakers().contains_key(&candidate.pool);
        if !backoff_is_over || !may_start || has_other_autoscaler && step == RepairStep::Replace {
            continue;
        }
        let candidate = Candidate { was_not_ready: host.node.readiness != Readiness::Ready, ..candidate };
        let (reason, offer) = match step {
            RepairStep::Reboot => (RemoveReason::Reboot, None),
            RepairStep::Replace => match replacement(pass, &snapshot, host, &candidate) {
                Replacement::Buy(offer) => (RemoveReason::Sick, Some(offer)),
                Replacement::None => (RemoveReason::Sick, None),
                Replacement::NotNow => continue,
            },
        };
        let id = pass.next_op();
        let buy =
            |offer| scale_up::proposal(pass, &snapshot, &NewNode { offer, pods: Vec::new() }, Purpose::Replacement(id));
        let replacements = offer.map(buy).into_iter().collect();
        let removal = DisruptionProposal {
            id,
            reason,
            nodes: vec![candidate],
            replacements,
            at_once: 1,
            dry_run: state.is_dry_run(),
        };
        pass.decision.push(Event::Remove(removal));
        return true;
    }
    false
}

enum Replacement {
    Buy(usize),
    None,
    NotNow,
}

/// Chooses a replacement of the same size, which costs no more and so may exceed the limits.
fn replacement(pass: &mut SizerPass<'_>, snapshot: &Snapshot<'_>, host: &Host, candidate: &Candidate) -> Replacement {
    let state = pass.state;
    let Some(pool) = snapshot.pool_of(host) else { return Replacement::NotNow };
    let nodes =
        snapshot.hosts.iter().filter(|other| other.member.as_ref().is_some_and(|member| member.pool == pool.name));
    let shrinks_anyway =
        pool.scale_down.policy != Policy::Never && pool.scale_up.enabled && nodes.count() > pool.min_nodes as usize;
    let running = state.cluster.pods().any(|pod| {
        let ordinary =
            state.cluster.shape(pod.shape).is_some_and(|shape| shape.role == loadline_types::PodRole::Workload);
        pod.node() == Some(&host.node.name) && pod.terminating.is_none() && ordinary
    });

    let is_last = state.cloud().machines().len() <= 1;
    let replaced = state.health_problem(&host.node.name).is_some_and(|problem| problem.replaced);
    let is_unwanted = match host.node.requested_disruption {
        Some(request) => request == NodeRequest::Remove,
        None => !running && state.pending_reasons().is_empty() && shrinks_anyway,
    };
    // Its pods have found other nodes already, or new nodes have been provisioned for them.
    if !is_last
        && (replaced && !awaits_a_replacement(state, &pool.name)
            || is_unwanted && (candidate.was_not_ready || !running))
    {
        return Replacement::None;
    }
    let is_past_a_limit = || {
        state.disruptions().values().any(|disruption| disruption.has_replacements) && !state.is_within_limits(|_| true)
    };
    if awaits_a_replacement(state, &pool.name) || is_past_a_limit() {
        return Replacement::NotNow;
    }
    let alike = snapshot.offers.iter().enumerate().filter(|(_, offer)| {
        offer.pool == pool.name && offer.size == candidate.size && offer.price.is_some() && offer.unavailable.is_none()
    });
    let alike = alike.filter(|(_, offer)| {
        scale_down_pacing::may_replace(state, &pool.name) && scale_up_pacing::not_starting(pass, offer).is_none()
    });
    let offer = alike.min_by_key(|(_, offer)| offer.node_pool != candidate.machine.node_pool).map(|(index, _)| index);
    let failed_before =
        state.removal_backoff().contains_key(&candidate.machine.id) || state.quota_left(pass.now) == Some(0);
    // A dead machine runs nothing, so it may go first, and its pods get nodes as any pending pods do.
    match offer {
        _ if candidate.was_not_ready && !is_last && pool.scale_up.enabled && (failed_before || offer.is_none()) => {
            Replacement::None
        }
        Some(offer) => Replacement::Buy(offer),
        None => Replacement::NotNow,
    }
}

/// A replacement's purchase may outlast its disruption, if that is aborted.
fn awaits_a_replacement(state: &State, pool: &str) -> bool {
    state
        .purchases()
        .values()
        .any(|purchase| purchase.spec.pool == pool && matches!(purchase.spec.purpose, Purpose::Replacement(_)))
}
