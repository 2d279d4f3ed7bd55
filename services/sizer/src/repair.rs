//! Turns the repairs that node-health wants into moves, at the pace that scale-down keeps to.

use loadline_planner::NewNode;
use loadline_state::{Event, Leaving, Purpose, Removal, State};
use loadline_types::{Host, Phase, Policy, Readiness, RemoveReason, RepairStep, Snapshot};

use crate::{Pass, buy, give_back, pace, removal_pace};

/// True if it proposes one. One a pass is enough, since each is followed by another pass.
pub(crate) fn propose(pass: &mut Pass<'_>) -> bool {
    let state = pass.state;
    let wanted = |node: &str| state.sickness(node)?.wanted.filter(|_| !state.would_remove().contains_key(node));
    if !state.health().keys().any(|node| wanted(node).is_some()) || state.removal_bar(pass.now).is_some() {
        return false;
    }
    let (snapshot, _) = state.outlook(pass.now);
    let (allowances, left_to_others) = (removal_pace::allowances(pass, &snapshot, |_| true), state.left_to_others());
    for host in snapshot.hosts.iter().filter(|host| host.phase != Phase::Leaving) {
        let Some((step, leaving)) =
            wanted(&host.node.name).and_then(|step| Some((step, give_back::leaving(&snapshot, host)?)))
        else {
            continue;
        };
        let rival = left_to_others(&leaving.machine.cloud_pool).is_some();
        let rested = state.spared().get(&leaving.machine.id).is_none_or(|spared| pass.is_due(spared.until));
        let has_turn = allowances.get(&leaving.pool).is_some_and(|allowed| *allowed > 0)
            && !state.breakers().contains_key(&leaving.pool);
        if !rested || !has_turn || rival && step == RepairStep::Replace {
            continue;
        }
        let leaving = Leaving { dead: host.node.readiness != Readiness::Ready, ..leaving };
        let (reason, offer) = match step {
            RepairStep::Reboot => (RemoveReason::Reboot, None),
            RepairStep::Replace => match replacement(pass, &snapshot, host, &leaving) {
                Replacement::Buy(offer) => (RemoveReason::Sick, Some(offer)),
                Replacement::None => (RemoveReason::Sick, None),
                Replacement::NotNow => continue,
            },
        };
        let id = pass.next_op();
        let buy =
            |offer| buy::proposal(pass, &snapshot, &NewNode { offer, pods: Vec::new() }, Purpose::Replacement(id));
        let replacements = offer.map(buy).into_iter().collect();
        let removal =
            Removal { id, reason, nodes: vec![leaving], replacements, at_once: 1, dry_run: state.is_dry_run() };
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

/// The same size, which costs no more and so may pass the limits.
fn replacement(pass: &mut Pass<'_>, snapshot: &Snapshot<'_>, host: &Host, leaving: &Leaving) -> Replacement {
    let state = pass.state;
    let Some(pool) = snapshot.pool_of(host) else { return Replacement::NotNow };
    let nodes =
        snapshot.hosts.iter().filter(|other| other.member.as_ref().is_some_and(|member| member.pool == pool.name));
    let shrinks_anyway =
        pool.scale_down.policy != Policy::Never && pool.scale_up.enabled && nodes.count() > pool.min_nodes as usize;
    let running = state.cluster.pods().any(|pod| {
        let ordinary =
            state.cluster.shape(pod.shape).is_some_and(|shape| shape.role == loadline_types::PodRole::Ordinary);
        pod.node() == Some(&host.node.name) && pod.terminating.is_none() && ordinary
    });

    let is_last = state.cloud().machines().len() <= 1;
    let replaced = state.sickness(&host.node.name).is_some_and(|sickness| sickness.replaced);
    // Its pods have found other nodes already, or have had some bought for them.
    if !is_last
        && (replaced && !awaits_a_replacement(state, &pool.name)
            || !running && state.waits().is_empty() && shrinks_anyway)
    {
        return Replacement::None;
    }
    let is_past_a_limit = || state.moves().values().any(|one| one.replaces) && !state.is_within_limits(|_| true);
    if awaits_a_replacement(state, &pool.name) || is_past_a_limit() {
        return Replacement::NotNow;
    }
    let alike = snapshot.offers.iter().enumerate().filter(|(_, offer)| {
        offer.pool == pool.name && offer.size == leaving.size && offer.price.is_some() && offer.unavailable.is_none()
    });
    let alike = alike
        .filter(|(_, offer)| removal_pace::may_replace(state, &pool.name) && pace::not_starting(pass, offer).is_none());
    let offer = alike.min_by_key(|(_, offer)| offer.cloud_pool != leaving.machine.cloud_pool).map(|(index, _)| index);
    let failed_before = state.spared().contains_key(&leaving.machine.id) || state.quota_left(pass.now) == Some(0);
    // A dead machine runs nothing, so it may go first, and its pods get nodes as any waiting pods do.
    match offer {
        _ if leaving.dead && !is_last && pool.scale_up.enabled && (failed_before || offer.is_none()) => {
            Replacement::None
        }
        Some(offer) => Replacement::Buy(offer),
        None => Replacement::NotNow,
    }
}

/// One may outlast its move, if that is called off.
fn awaits_a_replacement(state: &State, pool: &str) -> bool {
    state.purchases().values().any(|one| one.buy.pool == pool && matches!(one.buy.purpose, Purpose::Replacement(_)))
}
