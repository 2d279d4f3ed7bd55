//! Gives every waiting pod an answer: room on a node that is on its way, a new node, or a reason.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use loadline_planner::{NewNode, Provision, ProvisionLimits, Request, provision};
use loadline_state::{Buy, CostAllowance, Event, OpId, Purpose, State};
use loadline_types::{Key, Phase, RemoveReason, ScaleUp, Snapshot, Timestamp, Wait, WaitReason, counted};

use crate::{Pass, pace, trials};

/// Keeps one event well within a message, however long the names.
const PODS_PER_EVENT: usize = 1_000;

/// True if it buys a node, calls off a move to get one back, or has found something that calls for a new plan.
pub(crate) fn for_waiting_pods(pass: &mut Pass<'_>) -> bool {
    let state = pass.state;
    let mut request = Request { limits: limits(state, pass.now, state.capped()), ..Request::default() };
    request.pods =
        state.cluster.unbound_pods().filter(|pod| pod.waiting_since().is_some()).map(|pod| pod.key.clone()).collect();
    if request.pods.is_empty() && state.cluster.pools.values().all(|pool| pool.min_nodes == 0) {
        return false;
    }
    state.unplanned_pods().values().for_each(|arrival| pass.decision.caused_by(arrival.seq));
    wake_when_backoffs_end(pass);

    let (snapshot, purchases) = state.projected_snapshot(pass.now);
    request.not_on_running = mismatched(pass);
    let mut waits = left_to_rivals(state, &snapshot, &mut request);
    let (mut plan, held_back) = pace::plan_what_is_due(pass, &snapshot, &mut request);
    waits.extend(held_back);
    plan.add.retain(|node| !node.pods.is_empty() || !is_rebooting(state, &snapshot.offers[node.offer].pool));
    if !plan.add.is_empty() || !plan.unplaceable.is_empty() {
        let recalled = moves_in_the_way(state, &snapshot, &request, &plan);
        for id in &recalled {
            pass.decision.push(Event::Aborted { id: *id, why: "waiting pods need its nodes".to_owned() });
        }
        if !recalled.is_empty() {
            return true;
        }
    }
    if trials::find_unused(pass, &snapshot, &plan) {
        return true;
    }

    for node in &plan.add {
        let purpose = if node.pods.is_empty() { Purpose::MinNodes } else { Purpose::Pods };
        let buy = proposal(pass, &snapshot, node, purpose);
        pass.decision.push(Event::Buy(Buy { pods: node.pods.iter().cloned().collect(), ..buy }));
    }
    let mut reservations: BTreeMap<OpId, Vec<Key>> = BTreeMap::new();
    for (pod, host) in plan.place {
        match purchases.get(&host) {
            Some(id) if state.reserved().get(&pod) == Some(id) => {}
            Some(id) => reservations.entry(*id).or_default().push(pod),
            None => waits.push((pod, room_on(snapshot.hosts[host].phase))),
        }
    }
    for (purchase, pods) in reservations {
        pass.decision.push(Event::Reserved { purchase, pods });
    }
    waits.extend(plan.unplaceable.into_iter().map(|(pod, wait)| (pod, with_cause(state, wait))));
    record_reasons(pass, waits);
    !plan.add.is_empty()
}

/// A node that is being rebooted is missing from `minNodes` for a few minutes only.
fn is_rebooting(state: &State, pool: &str) -> bool {
    state
        .terminations()
        .any(|(one, termination)| one.reason == RemoveReason::Reboot && termination.candidate.pool == pool)
}

pub(crate) fn proposal(pass: &mut Pass<'_>, snapshot: &Snapshot<'_>, node: &NewNode, purpose: Purpose) -> Buy {
    let offer = &snapshot.offers[node.offer];
    Buy {
        id: pass.next_op(),
        pool: offer.pool.clone(),
        size: offer.size.clone(),
        node_pool: offer.node_pool.clone(),
        adopted: offer.adopted,
        price: offer.price.unwrap_or_default(),
        purpose,
        pods: BTreeSet::new(),
        payers: snapshot
            .cluster
            .payers(&offer.pool, if matches!(purpose, Purpose::Pods | Purpose::Room) { &node.pods[..] } else { &[] }),
        excused: node.pods.iter().any(|pod| pass.excused.contains(pod)),
        dry_run: pass.state.is_dry_run(),
    }
}

/// Money limits a plan only once the gate has refused one: the verdict is the gate's to give.
pub(crate) fn limits(state: &State, now: Timestamp, capped: bool) -> ProvisionLimits {
    let hourly = match state.cost_allowance() {
        CostAllowance::Left { left, .. } if capped => Some((left - state.proposed_cost()).max(Default::default())),
        CostAllowance::Unknown { .. } if capped => Some(Default::default()),
        _ => None,
    };
    ProvisionLimits { hourly, nodes: state.quota_left(now) }
}

/// Takes out the pods that another autoscaler will buy for, or both would. A dry run shows what loadline would do alone.
fn left_to_rivals(state: &State, snapshot: &Snapshot<'_>, request: &mut Request) -> Vec<(Key, Wait)> {
    let rivals = if state.is_dry_run() { Vec::new() } else { state.other_autoscalers_offers(snapshot.now) };
    if rivals.is_empty() {
        return Vec::new();
    }
    let mut theirs = snapshot.clone();
    theirs
        .hosts
        .extend(rivals.iter().map(|offer| loadline_types::Host::coming(&format!("rival-{}", offer.node_pool), offer)));
    let (mut by_shape, managed_by_others) = (BTreeMap::new(), state.managed_by_others());
    let mut waits = Vec::new();
    request.pods.retain(|key| {
        let Some(pod) = state.cluster.pod(key).filter(|_| !state.reserved().contains_key(key)) else { return true };
        let taker = by_shape.entry((pod.shape, &pod.claims)).or_insert_with(|| {
            let mut hosts = (snapshot.hosts.len()..).zip(&rivals);
            hosts
                .find(|(host, _)| loadline_planner::fits(&theirs, key, *host).is_ok())
                .map(|(_, offer)| &offer.node_pool)
        });
        let detail = taker.and_then(|pool| managed_by_others(pool));
        waits.extend(detail.map(|detail| (key.clone(), Wait::new(WaitReason::OtherAutoscaler, detail))));
        taker.is_none()
    });
    waits
}

pub(crate) fn wake_when_backoffs_end(pass: &mut Pass<'_>) {
    if let Some(until) = pass.state.pause(pass.now).and_then(|pause| pause.until) {
        pass.is_due(until);
    }
    let (state, cloud) = (pass.state, pass.state.cloud());
    // A machine that someone else ordered counts as room until its timeout.
    for pool in state.inventory.pools.values() {
        state.unfilled_is_overdue_at(pool).map(|overdue| pass.is_due(overdue));
        let timeout =
            pool.owner(&state.cluster).map_or_else(|| ScaleUp::default().timeout, |owner| owner.scale_up.timeout);
        for machine in
            pool.machines.iter().filter(|_| pool.autoscaled || cloud.machines().len() > state.cluster.nodes.len())
        {
            cloud.machines().get(&machine.id).map(|since| pass.is_due(*since + timeout));
        }
    }
    let by_size = cloud.size_backoff().values().chain(cloud.over_quota().values());
    for backoff in by_size.chain(cloud.denied()).chain(cloud.quota().map(|quota| &quota.backoff)) {
        pass.is_due(backoff.until);
    }
}

/// Pods that have long waited beside room that seems to fit them, so that the scheduler is believed. Only the first
/// of each shape is given a new node: if it lands, the scheduler may find that the rest can follow.
fn mismatched(pass: &mut Pass<'_>) -> BTreeSet<Key> {
    let state = pass.state;
    let mut first_of_shape = BTreeMap::new();
    for pod in state.cluster.unbound_pods() {
        let overdue = match state.pending_reasons().get(&pod.key) {
            Some(known) if known.wait == room_on(Phase::Running) => pass.is_due(known.since + pass.periods.mismatch),
            _ => false,
        };
        // The second miss is the first that one wrong estimate cannot explain.
        let missed = state.landing_backoff().get(&pod.key).is_some_and(|landing_backoff| landing_backoff.failures > 1);
        if state.reserved().contains_key(&pod.key) {
            first_of_shape.insert(pod.shape, None);
        } else if overdue || missed {
            first_of_shape.entry(pod.shape).or_insert(Some(&pod.key));
        }
    }
    first_of_shape.into_values().flatten().cloned().collect()
}

fn room_on(phase: Phase) -> Wait {
    let place = if phase == Phase::Running { "a running node seems to have" } else { "a node that is starting has" };
    Wait::new(WaitReason::HasRoom, format!("{place} room for it"))
}

/// Adds what the planner cannot know: why it was given the limit, or no sizes.
pub(crate) fn with_cause(state: &State, wait: Wait) -> Wait {
    let cause = match (wait.reason, state.cost_allowance()) {
        _ if crate::tenants::is_about_a_tenant(&wait) => wait.detail,
        (WaitReason::OverBudget, CostAllowance::Left { limit, .. }) => {
            format!("{} (maxHourlyCost is {limit})", wait.detail)
        }
        (WaitReason::OverBudget, CostAllowance::Unknown { size }) => CostAllowance::unknown_cost(&size),
        (WaitReason::CloudQuota, _) => state.cloud().quota().map_or(wait.detail, |quota| quota.backoff.why.clone()),
        (WaitReason::NoMatchingPool | WaitReason::TooLarge | WaitReason::NoPrice, _) if !state.cloud().known() => {
            return Wait::new(WaitReason::CloudUnavailable, state.cloud().trouble().cloned().unwrap_or(wait.detail));
        }
        _ => wait.detail,
    };
    Wait::new(wait.reason, cause)
}

fn record_reasons(pass: &mut Pass<'_>, waits: Vec<(Key, Wait)>) {
    let mut changed: BTreeMap<Wait, Vec<Key>> = BTreeMap::new();
    for (pod, wait) in waits {
        if pass.state.pending_reasons().get(&pod).is_none_or(|known| known.wait != wait) {
            changed.entry(wait).or_default().push(pod);
        }
    }
    for (wait, pods) in changed {
        for pods in pods.chunks(PODS_PER_EVENT) {
            pass.decision.push(Event::Pending { pods: pods.to_vec(), wait: wait.clone() });
        }
    }
}

/// The moves whose nodes would take pods that must otherwise get a new node, or none.
fn moves_in_the_way(state: &State, snapshot: &Snapshot<'_>, request: &Request, plan: &Provision) -> BTreeSet<OpId> {
    let recallable: BTreeMap<&str, OpId> = (state.terminations())
        .filter(|(one, termination)| {
            termination.step < loadline_state::TerminationStep::Deleting && one.reason.is_voluntary()
        })
        // A workload that has gone down for the move would go down again for the next.
        .filter(|(_, termination)| termination.evicted == 0 || termination.candidate.lone.is_empty())
        .filter_map(|(one, termination)| Some((termination.candidate.node.as_deref()?, one.id)))
        .collect();
    if recallable.is_empty() {
        return BTreeSet::new();
    }
    let mut recalled = snapshot.clone();
    for host in recalled.hosts.iter_mut().filter(|host| recallable.contains_key(host.node.name.as_str())) {
        (host.node, host.phase) = (Arc::new(host.node.without_own_taints()), Phase::Running);
    }
    let homeless: BTreeSet<&Key> =
        plan.add.iter().flat_map(|node| &node.pods).chain(plan.unplaceable.iter().map(|(pod, _)| pod)).collect();
    (provision(&recalled, request).place.iter())
        .filter(|(pod, _)| homeless.contains(pod))
        .filter_map(|(_, host)| recallable.get(recalled.hosts[*host].node.name.as_str()).copied())
        .collect()
}

pub(crate) fn not_landing(failures: u32, why: &str, until: Timestamp) -> Wait {
    let nodes = counted(failures as usize, "node");
    Wait::new(
        WaitReason::NotLanding,
        format!("it has not landed on the {nodes} bought for it ({why}); the next try is at {until}"),
    )
}
