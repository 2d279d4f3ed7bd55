//! Provisions capacity for demands, headroom and forecasts, by planning placeholder pods in what the real pods leave.

mod packing;
mod placeholders;
mod placement;
mod progress;
mod release;
mod timing;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use loadline_planner::{NewNode, Request, ScaleUpLimits, ScaleUpPlan, plan_scale_up};
use loadline_state::{
    Event, ForecastUse, MESSAGE_BUDGET, OperationId, PurchaseSpec, Purpose, Stage,
    demand::{DemandEvent, Status},
};
use loadline_types::{
    Cluster, Key, Kind, Object, PendingCause, Period, Phase, Pod, PodRole, PodShape, Snapshot, WaitReason,
    demand::CapacityRequest, encoded_len, tenant::Payers,
};

use self::{
    placement::set_placement,
    progress::{ProgressTracker, record_progress},
};
use crate::{pass::SizerPass, scale_up, scale_up_pacing};

pub(crate) use self::placeholders::Placeholders;

/// A plan for more than these is left to the review, so that real pods never wait for it.
const FEW_PODS: u64 = 2_000;
/// The least time between two plans that new demands call for.
const MIN_INTERVAL: Period = Period::secs(1);

/// Plans for new demands now, so that they need not wait for a review.
pub(crate) fn plan_new(pass: &mut SizerPass<'_>) {
    let demand_state = pass.state.demands();
    if !demand_state.unplanned().is_empty() && pass.can_plan() && pass.is_due(demand_state.planned() + MIN_INTERVAL) {
        plan_if_small(pass);
    }
}

pub(crate) fn plan_if_small(pass: &mut SizerPass<'_>) {
    let (near, far) = timing::capacity_requests(pass);
    if CapacityRequest::missing(&near, &pass.state.cluster).into_iter().map(u64::from).sum::<u64>() <= FEW_PODS {
        plan(pass, &near, &far, false);
    }
}

/// Returns the placeholders that scale-down must leave room for, or `None` if it proposes a scale-up.
pub(crate) fn review(pass: &mut SizerPass<'_>) -> Option<Placeholders> {
    let (mut near, far) = timing::capacity_requests(pass);
    near.extend(timing::forecasts(pass));
    plan(pass, &near, &far, true)
}

/// Only a review plans for forecasts, since nobody waits for those.
fn plan(
    pass: &mut SizerPass<'_>,
    near: &[CapacityRequest<'_>],
    far: &[CapacityRequest<'_>],
    has_forecasts: bool,
) -> Option<Placeholders> {
    let mut tracker = ProgressTracker::new(near, &pass.state.cluster);
    let mut dry_run_purchases: BTreeSet<OperationId> = (pass.state.purchases().values())
        .filter(|purchase| {
            purchase.stage == Stage::WouldDo
                && purchase.spec.purpose == Purpose::SpareCapacity
                && purchase.spec.pods.is_empty()
                && (has_forecasts || purchase.spec.forecast.is_none())
        })
        .map(|purchase| purchase.spec.id)
        .collect();
    let needed = tracker.pods.iter().any(|pods| *pods > 0);
    let placeholders =
        if needed { find_room(pass, &mut tracker, &mut dry_run_purchases) } else { Some(Placeholders::default()) };
    if !needed {
        record_payers(pass, BTreeMap::new());
    }
    if !dry_run_purchases.is_empty() {
        pass.decision.push(Event::Demand(DemandEvent::Released { purchases: dry_run_purchases.into_iter().collect() }));
    }
    let scheduled = far.iter().map(|capacity_request| (capacity_request, Status::Scheduled.into()));
    let asked = near.iter().zip(tracker.progress).filter(|(capacity_request, _)| !capacity_request.is_forecast);
    record_progress(pass, asked.chain(scheduled));
    placeholders
}

/// Also takes the purchases that placeholders still need out of `dry_run_purchases`.
fn find_room(
    pass: &mut SizerPass<'_>,
    tracker: &mut ProgressTracker<'_>,
    dry_run_purchases: &mut BTreeSet<OperationId>,
) -> Option<Placeholders> {
    let (state, now) = (pass.state, pass.now);
    scale_up::wake_when_backoffs_end(pass);
    let mut with_placeholders = state.clone();
    let real = bind_real_pods(pass, &mut with_placeholders.cluster);
    let mut request = Request { limits: scale_up::limits(state, now, true), ..Request::default() };
    for (index, capacity_request) in
        tracker.capacity_requests.iter().enumerate().filter(|(index, _)| tracker.pods[*index] > 0)
    {
        // Under a limit, what is wanted now is served before what is wanted soon, and a forecast last.
        let priority = if capacity_request.is_forecast { -2 } else { -i32::from(capacity_request.from > now) };
        let shape = PodShape { priority, ..capacity_request.shape(&state.inventory) };
        request.pods.extend(with_placeholders.cluster.add_placeholder_pods(index, shape, tracker.pods[index]));
    }

    let (snapshot, purchases) = with_placeholders.projected_snapshot_with_purchases(now);
    let used = hosts_in_use(&snapshot);
    let ScaleUpPlan { add, on_existing_nodes: mut assignments, unplaceable } =
        packing::plan(state, &snapshot, &request, tracker.capacity_requests, &used);
    tracker.block_pods(unplaceable.into_iter().map(|(pod, wait)| (pod, scale_up::with_cause(state, wait))));

    let released =
        release::release_for_pending_pods(pass, &snapshot, tracker.capacity_requests, &used, &mut assignments);
    let release_reason = released.first().map(|(_, wait)| wait.clone());
    tracker.block_pods(released);
    for (pod, host) in &assignments {
        if let Some(id) = purchases.get(host) {
            dry_run_purchases.remove(id);
        }
        if snapshot.hosts[*host].phase != Phase::Running {
            tracker.note_pods([pod], Status::Preparing);
        }
    }

    let unused_nodes = unused_new_nodes(pass, &snapshot, &used, &assignments);
    let capacity_requests = tracker.capacity_requests;
    let is_forecast = |pod: &Key| pod.placeholder_for().is_some_and(|index| capacity_requests[index].is_forecast);
    let mut bought = Vec::new();
    for node in add.iter().filter(|node| !node.pods.is_empty()) {
        let offer = &snapshot.offers[node.offer];
        let from = node
            .pods
            .iter()
            .filter_map(|pod| Some(tracker.capacity_requests[pod.placeholder_for()?].from))
            .min()
            .unwrap_or(now);
        if !timing::is_time_to_buy(pass, from, &offer.size) {
            tracker.note_pods(&node.pods, Status::Scheduled);
        } else if let Some(wait) = release_reason.clone().or_else(|| why_deferred(pass, &snapshot, node, &unused_nodes))
        {
            tracker.block_pods(node.pods.iter().map(|pod| (pod.clone(), wait.clone())));
        } else {
            let buy = scale_up::proposal(pass, &snapshot, node, Purpose::SpareCapacity);
            let forecast = node.pods.iter().all(is_forecast).then_some(ForecastUse::Room);
            pass.decision.push(Event::Buy(PurchaseSpec { forecast, ..buy }));
            tracker.note_pods(&node.pods, Status::Preparing);
            bought.push(node);
        }
    }
    if !bought.is_empty() {
        pass.decision.push(packing::record(&snapshot, tracker.capacity_requests, &used, &assignments, &bought));
        return None;
    }

    let asked: Vec<(Key, usize)> = assignments.iter().filter(|(pod, _)| !is_forecast(pod)).cloned().collect();
    record_payers(pass, idle_payers(&snapshot, &used, &asked));
    let named = |(pod, host): (Key, usize)| (pod, snapshot.hosts[host].node.name.clone());
    let assignments: BTreeMap<Key, String> = assignments.into_iter().map(named).collect();
    for pod in request.pods.iter().filter(|pod| !assignments.contains_key(pod)) {
        with_placeholders.cluster.remove(Kind::Pod, pod.as_str());
    }
    real.into_iter().for_each(|pod| with_placeholders.cluster.insert(Object::Pod(Arc::new(pod))));
    Some(Placeholders::new(with_placeholders, assignments, tracker.capacity_requests))
}

/// An idle node that is reserved for a demand is charged to that tenant, whatever it was bought for or has run before.
fn idle_payers(
    snapshot: &Snapshot<'_>,
    used: &BTreeSet<&str>,
    assignments: &[(Key, usize)],
) -> BTreeMap<String, Payers> {
    let mut by_node: BTreeMap<&str, Vec<&Key>> = BTreeMap::new();
    for (pod, host) in assignments.iter().filter(|_| !snapshot.cluster.tenants.is_empty()) {
        by_node.entry(&snapshot.hosts[*host].node.name).or_default().push(pod);
    }
    by_node.retain(|node, _| !used.contains(node) && snapshot.cluster.nodes.contains_key(*node));
    let payers = by_node.into_iter().map(|(node, pods)| (node.to_owned(), snapshot.cluster.payers("", pods)));
    let mut bytes = 0;
    let fits = |entry: &(String, Payers)| {
        bytes += encoded_len(entry);
        bytes <= MESSAGE_BUDGET
    };
    payers.take_while(fits).collect()
}

fn record_payers(pass: &mut SizerPass<'_>, payers: BTreeMap<String, Payers>) {
    if *pass.state.tenancy().room_payers() != payers {
        pass.decision.push(Event::Demand(DemandEvent::Holding(payers)));
    }
}

/// Binds the real pods that have no node yet to the nodes that they will get. Returns them as they were.
fn bind_real_pods(pass: &SizerPass<'_>, cluster: &mut Cluster) -> Vec<Pod> {
    let state = pass.state;
    let pods: Vec<Key> = state.cluster.unbound_pods().map(|pod| pod.key.clone()).collect();
    if pods.is_empty() {
        return Vec::new();
    }
    let snapshot = state.projected_snapshot(pass.now);
    let request =
        Request { pods, limits: ScaleUpLimits { nodes: Some(0), ..ScaleUpLimits::default() }, ..Request::default() };
    let assignments = plan_scale_up(&snapshot, &request).on_existing_nodes;
    assignments.iter().for_each(|(pod, host)| set_placement(cluster, pod, Some(&snapshot.hosts[*host].node.name)));
    assignments.iter().filter_map(|(pod, _)| state.cluster.pod(pod).cloned()).collect()
}

/// The names of the nodes that run a real pod, other than a DaemonSet's.
fn hosts_in_use<'a>(snapshot: &Snapshot<'a>) -> BTreeSet<&'a str> {
    let cluster = snapshot.cluster;
    let ordinary = |pod: &&Pod| cluster.shape(pod.shape).is_some_and(|shape| shape.role == PodRole::Workload);
    cluster.pods().filter(ordinary).filter(|pod| pod.key.placeholder_for().is_none()).filter_map(Pod::node).collect()
}

/// New nodes that are empty, by node pool. If the plan asks for more of the same, they are not as they were modelled,
/// and without this check it would scale up until it met a limit.
fn unused_new_nodes<'a>(
    pass: &mut SizerPass<'_>,
    snapshot: &'a Snapshot<'_>,
    used: &BTreeSet<&str>,
    assignments: &[(Key, usize)],
) -> BTreeMap<&'a str, &'a str> {
    let assigned: BTreeSet<usize> = assignments.iter().map(|(_, host)| *host).collect();
    let young = pass.periods.initial_backoff.times(6);
    let empty = snapshot.hosts.iter().enumerate().filter(|(index, host)| {
        matches!(host.phase, Phase::Running | Phase::Starting)
            && !assigned.contains(index)
            && !used.contains(host.node.name.as_str())
            && host.node.created.is_some_and(|created| !pass.is_due(created + young))
    });
    let named = empty.filter_map(|(_, host)| Some((host.member.as_ref()?.machine.as_ref()?, &host.node.name)));
    named.map(|(machine, node)| (machine.node_pool.as_str(), node.as_str())).collect()
}

fn why_deferred(
    pass: &mut SizerPass<'_>,
    snapshot: &Snapshot<'_>,
    node: &NewNode,
    unused_nodes: &BTreeMap<&str, &str>,
) -> Option<PendingCause> {
    let offer = &snapshot.offers[node.offer];
    if let Some(node) = unused_nodes.get(offer.node_pool.as_str()) {
        let detail = format!("the new node {node} should fit them and does not, so no more like it are added for now");
        return Some(PendingCause::new(WaitReason::NotLanding, detail));
    }
    scale_up_pacing::offer_not_due(pass, offer)
}
