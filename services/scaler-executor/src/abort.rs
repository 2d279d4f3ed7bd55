//! Every reason for which scaler-executor aborts a disruption, or the termination of one of its nodes.
//!
//! Each function is pure and gives the reason as a sentence. Its caller gathers the inputs and records the event:
//! `decide/disruptions.rs` at each decision, and otherwise `eviction_dry_run.rs`, `drain.rs` or `cloud/terminate.rs`
//! of `effect_runner`. The checks of single pods reach `drain.rs` through `decide/eviction.rs` and `evict.rs`. Every
//! abort ends in `on_termination_aborted`, in `shared/state/src/disruption/fold.rs`.
//!
//! - A `pool` is a `CapacityPool`, and a `node_pool` is one of the cloud's groups of machines that it manages.
//! - A pod's *shape* is what its replicas share: requests, selectors, tolerations and owner.
//! - A pod is *released* when it is detached from its ReplicaSet, so that its successor starts first: a *surge*, as in
//!   a Deployment's rollout.
//! - A *dead* node was not ready. `Sick` replaces an unhealthy node, and `NeverStarted` deletes a machine that never
//!   became a usable node.
//! - The `scale_down_blocker` is a stale watch cache, a pause, a cloud's upgrade, or the wait after an upgrade, an
//!   outage or a reset of the journal. `managed_by_others` tells of a node pool that another autoscaler has.
//!
//! | When | Checks, in order |
//! |---|---|
//! | At each decision, while a node can still be kept | [`check_disruption`] |
//! | Before the start, on a server-side dry run | [`eviction_refused`], [`release_refused`] |
//! | At the start of each round of a drain | [`taint_removed`], [`before_evictions`] |
//! | For each pod of a round | [`released_pod`], [`last_ready_pod`], [`release_refused`], [`eviction_refused`] |
//! | At the end of each round | [`after_evictions`], [`drain_stalled`] |
//! | Just before the delete | [`before_delete`], [`machine_joined`], [`node_changed`], [`pod_blocks_delete`] |
//! | Just before the reboot | [`before_reboot`], [`pod_blocks_reboot`] |
//! | After the delete | [`delete_refused`], then [`check_deleted`] at each decision |
//!
//! While scale-down is blocked, the clean-up of a failed purchase is postponed, not aborted. So is a drain,
//! for as long as [`suspended_until`] says.
//!
//! Three reasons live elsewhere:
//!
//! | When | Where |
//! |---|---|
//! | Pending pods need the node back | The sizer, as it plans a scale-up: `services/sizer/src/abort_drain.rs` |
//! | A replacement fails or is refused | As the event is applied: `shared/state/src/provisioning/fold.rs` |
//! | The node pool is renamed before the delete is due | The same: `shared/state/src/cloud/fold.rs` |

use std::collections::BTreeSet;

use loadline_cloud::{CloudError, CloudSnapshot};
use loadline_kube::Eviction;
use loadline_planner::{Request, blocker_before_drain, blocker_during_drain, can_drain, plan_scale_up};
use loadline_state::{Candidate, Disruption, NodeTermination, Role, State, TerminationStep};
use loadline_types::{
    Key, Machine, MachineState, Node, NodePool, Object, Period, Placement, Pod, PodRole, PodShape, Policy, Readiness,
    RemoveReason, Snapshot, Timestamp,
};

use crate::{
    decide::sending::{MAX_UNCLEAR_REPLIES, find_machine},
    live_node::{LiveNode, still_running},
};

const DRY_RUN: &str = "a dry run has begun";
const UPGRADING: &str = "the cloud is upgrading the cluster";

/// The result of a check that has a time limit.
#[derive(Default)]
pub(crate) struct TimedCheck {
    /// The reason to abort now.
    pub(crate) why: Option<String>,
    /// The time limit that applies. The caller asks to be woken then.
    pub(crate) deadline: Option<Timestamp>,
}

impl TimedCheck {
    fn abort_at(deadline: Timestamp, now: Timestamp, why: impl FnOnce() -> String) -> Self {
        Self { why: (deadline <= now).then(why), deadline: Some(deadline) }
    }
}

// At each decision, from the journal's state.

/// Until when a drain is suspended, and not aborted, because an observer's new leader has yet to list the cluster.
/// Otherwise every upgrade and restart would waste the evictions so far.
pub(crate) fn suspended_until(state: &State, disruption: &Disruption, now: Timestamp) -> Option<Timestamp> {
    let has_other_blocker =
        state.is_dry_run() || state.pause(now).is_some() || state.cloud().upgrading() || now < state.no_removal_until();
    let timeout = state.settings(Role::ScalerExecutor).periods.drain;
    let stalls = disruption.terminations.iter().map(|termination| termination.no_progress_deadline(timeout)).max()?;
    (disruption.drain_started && state.watch_cache_fresh_until().is_none() && !has_other_blocker && now < stalls)
        .then_some(stalls)
}

pub(crate) fn check_disruption(
    state: &State,
    disruption: &Disruption,
    awaits_replacements: bool,
    managed_by_others: impl Fn(&str) -> Option<String>,
    now: Timestamp,
) -> TimedCheck {
    if let Some(why) = no_longer_allowed(state, disruption, managed_by_others, now) {
        return TimedCheck { why: Some(why), deadline: None };
    }
    let periods = state.settings(Role::ScalerExecutor).periods;
    if disruption.drain_started && disruption.terminations.iter().any(|it| it.step == TerminationStep::Chosen) {
        let why = || "its nodes could not be tainted".to_owned();
        return TimedCheck::abort_at(disruption.since + periods.drain, now, why);
    }
    let mut check = TimedCheck::default();
    if disruption.drain_started || awaits_replacements {
        return check;
    }
    if !disruption.has_replacements && disruption.reason != RemoveReason::NeverStarted {
        let why = || format!("it was not started within {}", periods.plan_valid_for);
        check = TimedCheck::abort_at(disruption.since + periods.plan_valid_for, now, why);
    }
    if check.why.is_none()
        && disruption.eviction_dry_run_passed
        && disruption.reason.removes_healthy_node()
        && !pods_still_fit(state, disruption, now)
    {
        check.why = Some("its pods no longer fit elsewhere".to_owned());
    }
    check
}

fn no_longer_allowed(
    state: &State,
    disruption: &Disruption,
    managed_by_others: impl Fn(&str) -> Option<String>,
    now: Timestamp,
) -> Option<String> {
    if state.is_dry_run() {
        return Some(DRY_RUN.to_owned());
    }
    if let Some((why, _)) = state.scale_down_blocker(now) {
        return Some(why.to_owned());
    }
    let reason = disruption.reason;
    let reversible = disruption.terminations.iter().filter(|it| it.step < TerminationStep::Deleting);
    for NodeTermination { candidate, .. } in reversible {
        if let Some(why) = managed_by_others(&candidate.machine.node_pool).filter(|_| reason != RemoveReason::Reboot) {
            return Some(why);
        }
        let owner =
            state.inventory.node_pools.get(&candidate.machine.node_pool).and_then(|it| it.owner(&state.cluster));
        // A machine that never became usable is of no use to anyone, whatever has become of its pool.
        if reason != RemoveReason::NeverStarted && owner.is_none_or(|owner| owner.name != candidate.pool) {
            return Some(format!("{} is no longer in pool {}", candidate.name(), candidate.pool));
        }
        let is_withdrawn =
            state.cluster.nodes.get(candidate.name()).is_some_and(|node| node.requested_disruption.is_none());
        if reason == RemoveReason::Requested && is_withdrawn {
            return Some(format!("the request for {} has been withdrawn", candidate.name()));
        }
        let heeds_policy = reason.removes_healthy_node() && !reason.overrides_policy();
        if heeds_policy && owner.is_some_and(|pool| pool.scale_down.policy == Policy::Never) {
            return Some(format!("pool {} now has scaleDown.policy: Never", candidate.pool));
        }
        if reason.is_repair() && state.health_problem(candidate.name()).is_none() {
            return Some(format!("{} has recovered", candidate.name()));
        }
        if let Some(why) = state.circuit_breakers().get(&candidate.pool).filter(|_| reason.is_repair()) {
            return Some(why.clone());
        }
        if candidate.node.is_none() && state.nodes_by_machine().contains_key(candidate.machine.id.as_str()) {
            return Some("its machine has joined after all".to_owned());
        }
    }
    None
}

/// Simulates scheduling on the nodes that will remain, those that are still being provisioned included.
///
/// The free capacity that the plan counted on may have been taken since, above all while its replacements started.
/// The plan either packed the pods or spread them, and each way finds room that the other can miss.
fn pods_still_fit(state: &State, disruption: &Disruption, now: Timestamp) -> bool {
    let nodes: BTreeSet<&str> = disruption.terminations.iter().filter_map(|it| it.candidate.node.as_deref()).collect();
    let displaced = state.cluster.pods().filter(|pod| {
        let needs_no_node = |shape: &PodShape| shape.role != PodRole::Workload || shape.is_expendable();
        pod.node().is_some_and(|node| nodes.contains(node))
            && !pod.is_terminating_or_released()
            && !state.cluster.shape(pod.shape).is_some_and(needs_no_node)
    });
    let mut after = state.copy_for_planning();
    let mut request = Request::default();
    for pod in displaced {
        let mut successor = Pod { placement: Placement::Waiting { since: now }, ..pod.clone() };
        successor.claims.retain(|name| state.cluster.ephemeral_claim(pod, name).is_none());
        after.cluster.insert(Object::Pod(successor.into()));
        request.pods.push(pod.key.clone());
    }
    plan_scale_up(&after.projected_snapshot(now), &request).on_existing_nodes.len() == request.pods.len()
        || can_drain(&state.projected_snapshot(now), &Vec::from_iter(nodes))
}

// During a drain, from the API server.

pub(crate) fn taint_removed(node: &Node) -> Option<String> {
    node.removal_taint_expires_at.is_none().then(|| format!("someone has removed the taint from {}", node.name))
}

/// `state` shows `nodes` as the API server does. `untouched` means that no pod has been evicted yet.
pub(crate) fn before_evictions(
    state: &State,
    reason: RemoveReason,
    nodes: &[LiveNode<'_>],
    untouched: bool,
    now: Timestamp,
) -> Option<String> {
    if reason.is_repair() {
        return nodes.iter().find_map(|node| blocks_repair(state, node, reason, now));
    }
    let surging = nodes.iter().flat_map(|node| &node.pods).any(|(pod, _)| pod.released);
    let snapshot = Snapshot::new(&state.cluster, &state.inventory, now);
    nodes.iter().find_map(|node| blocks_removal(&snapshot, node, untouched && !surging, now))
}

fn blocks_removal(snapshot: &Snapshot<'_>, live: &LiveNode<'_>, untouched: bool, now: Timestamp) -> Option<String> {
    let LiveNode { termination, name, pods } = live;
    let staying = still_running(pods, now).find(|pod| pod.terminating.is_none());
    if let Some(pod) = staying.filter(|_| termination.candidate.pods_to_evict == 0) {
        return Some(format!("{} has landed on {name}", pod.key));
    }
    if let Some(why) = staying.and_then(|pod| pods_keep_coming_back(live, pod)) {
        return Some(why);
    }
    let host = snapshot.hosts.iter().position(|host| host.node.name == *name)?;
    let blocker = if untouched { blocker_before_drain(snapshot, host) } else { blocker_during_drain(snapshot, host) }?;
    Some(format!("{name}: {}", blocker.detail))
}

/// An unhealthy node is no place to keep a pod, so fewer things block a repair than a removal.
fn blocks_repair(state: &State, live: &LiveNode<'_>, reason: RemoveReason, now: Timestamp) -> Option<String> {
    let (name, node) = (live.name, state.cluster.nodes.get(live.name)?);
    let staying = || live.pods.iter().filter(|(pod, _)| pod.terminating.is_none());
    let protections = staying().filter_map(|(pod, _)| Some((pod.key.as_str(), pod.protection.as_ref()?)));
    let mut protections = node.protection.iter().map(|protection| (name, protection)).chain(protections);
    if let Some((holder, protection)) = protections.find(|(_, protection)| protection.applies_at(now)) {
        return Some(format!("{holder} has the annotation {}", protection.annotation));
    }
    if let Some(volume) = state.cluster.local_volume_on(node).filter(|_| reason == RemoveReason::Sick) {
        return Some(format!("the volume {} is on the disk of {name}", volume.name));
    }
    if live.termination.candidate.was_not_ready {
        return (node.readiness == Readiness::Ready).then(|| format!("{name} is ready again"));
    }
    let ordinary = || staying().filter(|(_, shape)| shape.role == PodRole::Workload);
    if let Some(why) = ordinary().next().and_then(|(pod, _)| pods_keep_coming_back(live, pod)) {
        return Some(why);
    }
    let (bare, _) = ordinary().find(|(_, shape)| shape.owner.is_none() && !shape.safe_to_evict)?;
    Some(format!("nothing would bring back {}", bare.key))
}

/// Pods that tolerate every taint return to the node as fast as they are evicted.
fn pods_keep_coming_back(live: &LiveNode<'_>, example: &Pod) -> Option<String> {
    let LiveNode { termination, name, .. } = live;
    (termination.evicted > termination.candidate.pods_to_evict.saturating_mul(2).saturating_add(2))
        .then(|| format!("pods such as {} keep coming back to {name}", example.key))
}

/// For a pod that was released from its ReplicaSet. `loses_spread` means that its successor exists, and that
/// evicting the pod would leave on one node the replicas that must stay spread.
pub(crate) fn released_pod(
    pod: &Pod,
    loses_spread: bool,
    why_successor_cannot_start_first: Option<&str>,
) -> Option<String> {
    if !pod.released {
        None
    } else if loses_spread {
        Some(format!("the successor of {} was put on one node with its other replicas", pod.key))
    } else {
        why_successor_cannot_start_first.map(|why| format!("{} is not to be evicted after all, as {why}", pod.key))
    }
}

/// For a workload's only ready pod, when its successor cannot start first.
pub(crate) fn last_ready_pod(
    pod: &Pod,
    may_go_down: bool,
    why_successor_cannot_start_first: Option<&str>,
) -> Option<String> {
    let why = why_successor_cannot_start_first.unwrap_or_default();
    (!may_go_down)
        .then(|| format!("{} is its workload's only ready pod, and no successor can start first, as {why}", pod.key))
}

/// The pod cannot be released from its ReplicaSet. A disruption that does more than save money evicts it anyway.
pub(crate) fn release_refused(reason: RemoveReason, pod: &Key, why: &str) -> Option<String> {
    reason.saves_money().then(|| format!("the successor of {pod} cannot start first: {why}"))
}

/// The API server refuses the eviction, and a retry cannot help.
pub(crate) fn eviction_refused(pod: &Key, why: &str) -> String {
    format!("{pod} cannot be evicted: {why}")
}

/// Passes on a reason that one of the round's pods gave, unless the node was not ready: then its repair goes on.
pub(crate) fn after_evictions(refusal: Option<&Eviction>, was_not_ready: bool) -> Option<String> {
    match refusal {
        Some(Eviction::RefusedForGood(why)) if !was_not_ready => Some(why.clone()),
        _ => None,
    }
}

/// For a node that still runs pods. `progressed` means that this round has released or evicted a pod.
pub(crate) fn drain_stalled(
    live: &LiveNode<'_>,
    refusal: Option<&Eviction>,
    was_not_ready: bool,
    progressed: bool,
    timeout: Period,
    now: Timestamp,
) -> Option<String> {
    let LiveNode { termination, name, pods } = live;
    let none_is_terminating = still_running(pods, now).all(|pod| pod.terminating.is_none());
    (!was_not_ready && termination.no_progress_deadline(timeout) <= now && !progressed && none_is_terminating).then(
        || {
            let cause =
                if let Some(Eviction::RefusedForNow(why)) = refusal { why.as_str() } else { "its pods do not leave" };
            format!("the drain of {name} made no progress in {timeout}: {cause}")
        },
    )
}

// Around the call to the cloud, from a fresh list of its node pools and from the API server.

/// `pool` is the node pool that has the machine now.
pub(crate) fn before_delete(
    termination: &NodeTermination,
    cloud: &CloudSnapshot,
    pool: &NodePool,
    scale_down_blocker: Option<&'static str>,
    dry_run: bool,
) -> Option<&'static str> {
    let workers = cloud.machines().filter(|it| it.state != MachineState::Deleting);
    if termination.unanswered_deletes >= MAX_UNCLEAR_REPLIES {
        Some("the cloud gave no clear answer to the delete, and did not carry it out")
    } else if cloud.upgrading {
        Some(UPGRADING)
    } else if pool.autoscaled {
        Some("the cloud's own autoscaler manages its node pool")
    } else if pool.name != termination.candidate.machine.node_pool {
        Some("its node pool has been renamed")
    } else if workers.count() <= 1 {
        Some("it is the cluster's last node")
    } else {
        scale_down_blocker.or(dry_run.then_some(DRY_RUN))
    }
}

/// For a machine that had no Node when it was chosen.
pub(crate) fn machine_joined(
    candidate: &Candidate,
    nodes: &[Node],
    provider_id: Option<&str>,
    machine_label: Option<&str>,
) -> Option<String> {
    let joined = nodes.iter().find(|node| {
        provider_id.is_some_and(|id| node.provider_id.as_deref() == Some(id))
            || machine_label.is_some_and(|key| node.label(key) == Some(&candidate.machine.id))
    });
    joined.map(|node| format!("it has joined after all, as {}", node.name))
}

/// `provider_id` is that of the machine that is about to be deleted.
pub(crate) fn node_changed(
    candidate: &Candidate,
    node: &Node,
    provider_id: Option<&str>,
    now: Timestamp,
) -> Option<String> {
    let name = candidate.name();
    if let Some(why) = taint_removed(node) {
        Some(why)
    } else if let Some(protection) = node.protection.as_ref().filter(|it| it.applies_at(now)) {
        Some(format!("{name} now has the annotation {}", protection.annotation))
    } else if candidate.was_not_ready && node.readiness == Readiness::Ready {
        Some(format!("{name} is ready again"))
    } else if node.provider_id.as_deref().zip(provider_id).is_some_and(|(of_node, of_machine)| of_node != of_machine) {
        Some(format!("{name} is now another machine's node"))
    } else {
        None
    }
}

/// On a dead node only a protected pod blocks the delete.
pub(crate) fn pod_blocks_delete(candidate: &Candidate, pods: &[(Pod, PodShape)], now: Timestamp) -> Option<String> {
    let protected = pods.iter().map(|(pod, _)| pod).find(|pod| pod.terminating.is_none() && is_protected(pod, now));
    still_running(pods, now).find(|_| !candidate.was_not_ready).or(protected).map(|pod| is_running_on(pod, candidate))
}

/// Gives the machine to reboot and its node pool, or the reason to abort.
pub(crate) fn before_reboot<'a>(
    candidate: &Candidate,
    cloud: &'a CloudSnapshot,
    node: Option<&Node>,
    scale_down_blocker: Option<&'static str>,
    dry_run: bool,
    now: Timestamp,
) -> Result<(&'a NodePool, &'a Machine), &'static str> {
    let why = match node {
        _ if dry_run => Some(DRY_RUN),
        _ if cloud.upgrading => Some(UPGRADING),
        Some(node) if candidate.was_not_ready && node.readiness == Readiness::Ready => Some("it is ready again"),
        Some(node) if node.protection.as_ref().is_some_and(|it| it.applies_at(now)) => Some("it is protected"),
        Some(_) => scale_down_blocker,
        None => Some("its Node is gone"),
    };
    match why {
        Some(why) => Err(why),
        None => find_machine(cloud, &candidate.machine.id).ok_or("its machine is gone"),
    }
}

/// A pod has been bound to the node since the drain. A pod with no owner may stay, as it restarts after the reboot.
pub(crate) fn pod_blocks_reboot(
    candidate: &Candidate,
    mut pods: Vec<(Pod, PodShape)>,
    now: Timestamp,
) -> Option<String> {
    pods.retain(|(pod, shape)| is_protected(pod, now) || shape.owner.is_some() && !candidate.was_not_ready);
    still_running(&pods, now).next().map(|pod| is_running_on(pod, candidate))
}

fn is_protected(pod: &Pod, now: Timestamp) -> bool {
    pod.protection.as_ref().is_some_and(|protection| protection.applies_at(now))
}

fn is_running_on(pod: &Pod, candidate: &Candidate) -> String {
    format!("{} is running on {}", pod.key, candidate.name())
}

/// Any other error leaves the delete pending, to be tried again. Its node pool cannot grow meanwhile.
pub(crate) fn delete_refused(error: &CloudError, is_overdue: bool) -> Option<String> {
    match error {
        CloudError::Conflict(why) => is_overdue.then(|| why.clone()),
        CloudError::Denied(_) | CloudError::Refused(_) | CloudError::Quota(_) => Some(error.to_string()),
        CloudError::Unclear(_)
        | CloudError::Paced { .. }
        | CloudError::RateLimited { .. }
        | CloudError::Unavailable(_) => None,
    }
}

/// The cloud has accepted the delete, but the machine or its Node does not go away.
pub(crate) fn check_deleted(state: &State, termination: &NodeTermination, now: Timestamp) -> TimedCheck {
    let timeout = state.settings(Role::ScalerExecutor).periods.drain;
    let machine = &termination.candidate.machine;
    let still_runs = |pool: &NodePool| {
        pool.machine(&machine.id).is_some_and(|it| it.state == MachineState::Running)
            && pool.count().listed <= pool.target
    };
    match termination.step {
        TerminationStep::Deleted
            if state.cloud().last_error().is_none()
                && state.inventory.node_pools.get(&machine.node_pool).is_some_and(|pool| still_runs(pool)) =>
        {
            let why = || "the cloud took the delete, and did not carry it out".to_owned();
            TimedCheck::abort_at(termination.last_progress_at + timeout.times(3), now, why)
        }
        TerminationStep::DeletingOrphanedNode => {
            let why = || "its machine is gone, and its Node cannot be deleted".to_owned();
            TimedCheck::abort_at(termination.last_progress_at + timeout, now, why)
        }
        _ => TimedCheck::default(),
    }
}
