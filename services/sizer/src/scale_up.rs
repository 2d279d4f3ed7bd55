//! Scales up for pending pods. Each gets room on a node that is being provisioned, a new node, or a reason.

use std::collections::{BTreeMap, BTreeSet};

use loadline_planner::{NewNode, Request, ScaleUpLimits};
use loadline_state::{CostAllowance, Event, ForecastUse, OperationId, PurchaseSpec, Purpose, State};
use loadline_types::{Key, PendingCause, Phase, RemoveReason, ScaleUp, Snapshot, Timestamp, WaitReason};

use crate::{abort_drain::abort_drains_needed_by_pending_pods, pass::SizerPass, scale_up_pacing, trials};

/// Keeps one event well within a message, however long the names.
const PODS_PER_EVENT: usize = 1_000;

/// Returns true if it proposes a node, aborts a drain to get one back, or has found something that calls for a new
/// plan.
pub(crate) fn for_pending_pods(pass: &mut SizerPass<'_>) -> bool {
    let state = pass.state;
    let mut request = Request { limits: limits(state, pass.now, state.capped()), ..Request::default() };
    request.pods =
        state.cluster.unbound_pods().filter(|pod| pod.pending_since().is_some()).map(|pod| pod.key.clone()).collect();
    if request.pods.is_empty() && state.cluster.pools.values().all(|pool| pool.min_nodes == 0) {
        return false;
    }
    state.unplanned_pods().values().for_each(|arrival| pass.decision.caused_by(arrival.seq));
    wake_when_backoffs_end(pass);

    let (snapshot, purchases) = state.projected_snapshot_with_purchases(pass.now);
    request.not_on_running = refused_by_scheduler(pass);
    let mut waits = leave_to_other_autoscalers(state, &snapshot, &mut request);
    let (mut plan, deferred) = scale_up_pacing::plan_what_is_due(pass, &snapshot, &mut request);
    waits.extend(deferred);
    plan.add.retain(|node| !node.pods.is_empty() || !is_rebooting(state, &snapshot.offers[node.offer].pool));
    if abort_drains_needed_by_pending_pods(pass, &snapshot, &request, &plan) {
        return true;
    }
    if trials::find_unused(pass, &snapshot, &plan) {
        return true;
    }

    for node in &plan.add {
        let purpose = if node.pods.is_empty() { Purpose::MinNodes } else { Purpose::Pods };
        let buy = proposal(pass, &snapshot, node, purpose);
        let forecast = pass.is_for_the_day.then_some(ForecastUse::Size);
        pass.decision.push(Event::Buy(PurchaseSpec { pods: node.pods.iter().cloned().collect(), forecast, ..buy }));
    }
    let mut reservations: BTreeMap<OperationId, Vec<Key>> = BTreeMap::new();
    for (pod, host) in plan.on_existing_nodes {
        match purchases.get(&host) {
            Some(id) if state.reserved().get(&pod) == Some(id) => {}
            Some(id) => reservations.entry(*id).or_default().push(pod),
            None => waits.push((pod, has_room_reason(snapshot.hosts[host].phase))),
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
    state.terminations().any(|(disruption, termination)| {
        disruption.reason == RemoveReason::Reboot && termination.candidate.pool == pool
    })
}

pub(crate) fn proposal(
    pass: &mut SizerPass<'_>,
    snapshot: &Snapshot<'_>,
    node: &NewNode,
    purpose: Purpose,
) -> PurchaseSpec {
    let offer = &snapshot.offers[node.offer];
    PurchaseSpec {
        id: pass.next_op(),
        pool: offer.pool.clone(),
        size: offer.size.clone(),
        node_pool: offer.node_pool.clone(),
        adopted: offer.adopted,
        price: offer.price.unwrap_or_default(),
        purpose,
        pods: BTreeSet::new(),
        payers: snapshot.cluster.payers(
            &offer.pool,
            if matches!(purpose, Purpose::Pods | Purpose::SpareCapacity) { &node.pods[..] } else { &[] },
        ),
        budget_exempt: node.pods.iter().any(|pod| pass.budget_exempt.contains(pod)),
        dry_run: pass.state.is_dry_run(),
        forecast: None,
    }
}

/// The cost limit applies only if `capped`. For pending pods that is once the quota gate has refused a purchase, since
/// the decision is the gate's.
pub(crate) fn limits(state: &State, now: Timestamp, capped: bool) -> ScaleUpLimits {
    let hourly = match state.cost_allowance() {
        CostAllowance::Left { left, .. } if capped => Some((left - state.proposed_cost()).max(Default::default())),
        CostAllowance::Unknown { .. } if capped => Some(Default::default()),
        _ => None,
    };
    ScaleUpLimits { hourly, nodes: state.quota_left(now) }
}

/// Takes out the pods that another autoscaler will scale up for, or both would. A dry run shows what loadline would do
/// alone.
fn leave_to_other_autoscalers(
    state: &State,
    snapshot: &Snapshot<'_>,
    request: &mut Request,
) -> Vec<(Key, PendingCause)> {
    let other_offers = if state.is_dry_run() { Vec::new() } else { state.other_autoscalers_offers(snapshot.now) };
    if other_offers.is_empty() {
        return Vec::new();
    }
    let mut with_their_nodes = snapshot.clone();
    with_their_nodes.hosts.extend(
        other_offers.iter().map(|offer| loadline_types::Host::coming(&format!("rival-{}", offer.node_pool), offer)),
    );
    let (mut by_shape, managed_by_others) = (BTreeMap::new(), state.managed_by_others());
    let mut waits = Vec::new();
    request.pods.retain(|key| {
        let Some(pod) = state.cluster.pod(key).filter(|_| !state.reserved().contains_key(key)) else { return true };
        let other_pool = by_shape.entry((pod.shape, &pod.claims)).or_insert_with(|| {
            let mut hosts = (snapshot.hosts.len()..).zip(&other_offers);
            hosts
                .find(|(host, _)| loadline_planner::fits(&with_their_nodes, key, *host).is_ok())
                .map(|(_, offer)| &offer.node_pool)
        });
        let detail = other_pool.and_then(|pool| managed_by_others(pool));
        waits.extend(detail.map(|detail| (key.clone(), PendingCause::new(WaitReason::OtherAutoscaler, detail))));
        other_pool.is_none()
    });
    waits
}

pub(crate) fn wake_when_backoffs_end(pass: &mut SizerPass<'_>) {
    if let Some(until) = pass.state.pause(pass.now).and_then(|pause| pause.until) {
        pass.wake_at(until);
    }
    let (state, cloud) = (pass.state, pass.state.cloud());
    // A machine that someone else ordered counts as capacity until its timeout.
    for pool in state.inventory.node_pools.values() {
        if let Some(overdue) = state.unfilled_target_times_out_at(pool) {
            pass.wake_at(overdue);
        }
        let timeout =
            pool.owner(&state.cluster).map_or_else(|| ScaleUp::default().timeout, |owner| owner.scale_up.timeout);
        for machine in
            pool.machines.iter().filter(|_| pool.autoscaled || cloud.machines().len() > state.cluster.nodes.len())
        {
            if let Some(since) = cloud.machines().get(&machine.id) {
                pass.wake_at(*since + timeout);
            }
        }
    }
    let by_size = cloud.size_backoff().values().chain(cloud.over_quota().values());
    for backoff in by_size.chain(cloud.denied()).chain(cloud.quota().map(|quota| &quota.backoff)) {
        pass.wake_at(backoff.until);
    }
}

/// Pods that have long been pending although they seem to fit a node, so that kube-scheduler is taken to be right. Only
/// the first of each shape gets a new node: if it is scheduled there, the rest may be able to follow.
fn refused_by_scheduler(pass: &mut SizerPass<'_>) -> BTreeSet<Key> {
    let state = pass.state;
    let mut first_of_shape = BTreeMap::new();
    for pod in state.cluster.unbound_pods() {
        let overdue = match state.pending_reasons().get(&pod.key) {
            Some(known) if known.wait == has_room_reason(Phase::Running) => {
                pass.is_due(known.since + pass.periods.mismatch)
            }
            _ => false,
        };
        // One wrong estimate can explain a pod's first failure to land on its new node, but not its second.
        let missed = state.landing_backoff().get(&pod.key).is_some_and(|backoff| backoff.failures > 1);
        if state.reserved().contains_key(&pod.key) {
            first_of_shape.insert(pod.shape, None);
        } else if overdue || missed {
            first_of_shape.entry(pod.shape).or_insert(Some(&pod.key));
        }
    }
    first_of_shape.into_values().flatten().cloned().collect()
}

fn has_room_reason(phase: Phase) -> PendingCause {
    let place = if phase == Phase::Running { "a running node seems to have" } else { "a node that is starting has" };
    PendingCause::new(WaitReason::HasRoom, format!("{place} room for it"))
}

/// Adds what the planner cannot know: why it was given the limit, or no sizes.
pub(crate) fn with_cause(state: &State, wait: PendingCause) -> PendingCause {
    let cause = match (wait.reason, state.cost_allowance()) {
        _ if crate::tenants::is_about_a_tenant(&wait) => wait.detail,
        (WaitReason::OverBudget, CostAllowance::Left { limit, .. }) => {
            format!("{} (maxHourlyCost is ${limit})", wait.detail)
        }
        (WaitReason::OverBudget, CostAllowance::Unknown { size }) => CostAllowance::unknown_cost(&size),
        (WaitReason::CloudQuota, _) => state.cloud().quota().map_or(wait.detail, |quota| quota.backoff.why.clone()),
        (WaitReason::NoMatchingPool | WaitReason::TooLarge | WaitReason::NoPrice, _)
            if !state.cloud().has_been_listed() =>
        {
            return PendingCause::new(
                WaitReason::CloudUnavailable,
                state.cloud().last_error().cloned().unwrap_or(wait.detail),
            );
        }
        _ => wait.detail,
    };
    PendingCause::new(wait.reason, cause)
}

fn record_reasons(pass: &mut SizerPass<'_>, waits: Vec<(Key, PendingCause)>) {
    let mut changed: BTreeMap<PendingCause, Vec<Key>> = BTreeMap::new();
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
