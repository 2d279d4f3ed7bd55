//! Decides which repair each unhealthy node gets, and when a pool's circuit breaker stops all repair.

use std::collections::{BTreeMap, BTreeSet};

use loadline_state::{Decision, Event, HealthProblem, Role, State};
use loadline_types::{Host, Node, Phase, PodRole, PodShape, Pool, Readiness, Repair, RepairStep, Share, Timestamp};

use crate::diagnosis::{diagnose, lost_device};

struct UnhealthyNode<'a> {
    node: &'a Node,
    repair: Repair,
    /// Completes the sentence "This node …".
    why: String,
    /// It is under repair, or being removed.
    terminating: bool,
}

#[derive(Default)]
struct PoolHealth<'a> {
    nodes: usize,
    unhealthy: Vec<UnhealthyNode<'a>>,
}

pub(crate) fn review(state: &State, now: Timestamp) -> Decision {
    let mut decision = Decision::default();
    if !state.cloud().has_been_listed() || state.fresh_until(Role::NodeHealth).is_none() {
        return decision;
    }
    let pools = health_by_pool(state, now, &mut decision);
    let unhealthy_names: BTreeSet<&str> =
        pools.values().flat_map(|pool_health| &pool_health.unhealthy).map(|it| it.node.name.as_str()).collect();
    for (node, _) in state
        .health()
        .iter()
        .filter(|(node, health)| health.health_problem.is_some() && !unhealthy_names.contains(node.as_str()))
    {
        decision.push(Event::Recovered { node: node.clone() });
    }
    for pool in state.cluster.pools.keys() {
        let pool_health = pools.get(pool.as_str());
        let stop_reason = pool_health.and_then(|pool_health| circuit_breaker(state, pool_health, now, &mut decision));
        if stop_reason.as_ref() != state.circuit_breakers().get(pool) {
            decision.push(Event::CircuitBreaker { pool: pool.clone(), why: stop_reason.clone() });
        }
        for unhealthy in pool_health.iter().flat_map(|pool_health| &pool_health.unhealthy) {
            decide_repair(state, unhealthy, stop_reason.as_deref(), now, &mut decision);
        }
    }
    decision
}

/// Diagnoses every node that loadline may repair.
fn health_by_pool<'a>(state: &'a State, now: Timestamp, decision: &mut Decision) -> BTreeMap<&'a str, PoolHealth<'a>> {
    let (snapshot, purchases) = state.projected_snapshot_with_purchases(now);
    let mut pools: BTreeMap<&str, PoolHealth<'_>> = BTreeMap::new();
    for (index, host) in snapshot.hosts.iter().enumerate() {
        let Some((node, pool)) = state.cluster.nodes.get(&host.node.name).zip(snapshot.pool_of(host)) else { continue };
        let pool_health = pools.entry(&pool.name).or_default();
        pool_health.nodes += 1;
        if let Some(created) = node.created.filter(|_| host.phase == Phase::Starting) {
            decision.wake_at(created + pool.scale_up.timeout, now);
        }
        let terminating = host.phase == Phase::Leaving;
        // A node that turns unhealthy during its scale-down is not repaired. One under repair still counts.
        let skipped = host.phase == Phase::Starting
            || purchases.contains_key(&index)
            || terminating && state.health_problem(&node.name).is_none();
        let Some(repair) = repair_of(state, pool, host, node).filter(|_| !skipped) else { continue };
        let size_gpus = host.member.as_ref().map_or(0, |member| member.expected.gpus());
        let health = state.health().get(&node.name);
        let has_claims =
            || state.cluster.pods().any(|pod| !pod.device_claims.is_empty() && pod.node() == Some(&node.name));
        let problem = diagnose(node, &repair, size_gpus, health.map_or(0, |health| health.most_gpus))
            .or_else(|| lost_device(node, &repair, &health?.most_devices, has_claims));
        if let Some(why) = problem {
            pool_health.unhealthy.push(UnhealthyNode { node, repair, why, terminating });
        }
    }
    pools
}

fn repair_of(state: &State, pool: &Pool, host: &Host, node: &Node) -> Option<Repair> {
    let node_pool = state.inventory.node_pools.get(&host.member.as_ref()?.machine.as_ref()?.node_pool)?;
    // A node that is down cannot be drained as others are, so a request for it is met by repair. The wait stays,
    // since a node whose request is still queued may only be rebooting.
    if node.requested_disruption.is_some() && node.readiness != Readiness::Ready && pool.invalid.is_none() {
        let steps = Some(vec![RepairStep::Replace]);
        return Some(Repair { steps, ..pool.repair.clone().unwrap_or_default() });
    }
    let defaults = || (node_pool.created_for_capacity_pool() == Some(&pool.name)).then(Repair::default);
    let repair = pool.repair.clone().or_else(defaults).filter(|_| pool.invalid.is_none())?;
    repair.steps.as_ref().is_none_or(|steps| !steps.is_empty()).then_some(repair)
}

/// Why the pool's repairs must stop. When many nodes look unhealthy at once, the network or the watch cache is more
/// likely at fault than the machines.
fn circuit_breaker(
    state: &State,
    pool_health: &PoolHealth<'_>,
    now: Timestamp,
    decision: &mut Decision,
) -> Option<String> {
    let limit = pool_health.unhealthy.first()?.repair.stop_above;
    if state.watch_cache_fresh_until().is_none_or(|until| decision.is_due(until, now)) {
        return Some("what is known of the pods or the nodes is stale".to_owned());
    }
    let count = pool_health.unhealthy.len();
    let too_many = match limit {
        Share::Nodes(most) => count > most as usize,
        Share::Percent(most) => count * 100 > pool_health.nodes * most as usize,
    };
    (count > 1 && too_many).then(|| format!("more than {limit} of the pool's nodes are unhealthy (repair.stopAbove)"))
}

fn decide_repair(
    state: &State,
    unhealthy: &UnhealthyNode<'_>,
    stop_reason: Option<&str>,
    now: Timestamp,
    decision: &mut Decision,
) {
    let node = unhealthy.node.name.clone();
    let known = state.health_problem(&node);
    if known.is_none_or(|known| known.why != unhealthy.why) {
        decision.push(Event::Unhealthy { node: node.clone(), why: unhealthy.why.clone() });
    }
    let Some(health_problem) =
        known.filter(|known| !unhealthy.terminating && decision.is_due(known.since + unhealthy.repair.after, now))
    else {
        return;
    };
    let rebooted = state.health().get(&node).and_then(|health| health.rebooted).or(unhealthy.node.rebooted);
    let periods = state.settings(Role::NodeHealth).periods;
    // The reboot time on the Node gives it time to boot, even if the journal has lost the reboot.
    if rebooted.is_some_and(|at| !decision.is_due(at + state.reboot_timeout(Role::NodeHealth, &node), now)) {
        return;
    }
    let reboot_failed = rebooted.is_some_and(|at| health_problem.since < at + periods.relapse);
    match stop_reason
        .map_or_else(|| next_repair_step(state, unhealthy, reboot_failed, now, decision), |why| Err(why.to_owned()))
    {
        Ok(step) if health_problem.wanted != Some(step) => decision.push(Event::RepairWanted { node, step }),
        Err(why) if !is_withheld(health_problem, &why) => decision.push(Event::RepairWithheld { node, why }),
        _ => {}
    }
}

fn is_withheld(health_problem: &HealthProblem, why: &str) -> bool {
    health_problem.withheld.as_deref() == Some(why)
}

fn next_repair_step(
    state: &State,
    unhealthy: &UnhealthyNode<'_>,
    reboot_failed: bool,
    now: Timestamp,
    decision: &mut Decision,
) -> Result<RepairStep, String> {
    let node = unhealthy.node;
    let pods = || state.cluster.pods().filter(|pod| pod.node() == Some(&node.name) && pod.terminating.is_none());
    let protections = pods().filter_map(|pod| Some((pod.key.as_str(), pod.protection.as_ref()?)));
    for (holder, protection) in node.protection.iter().map(|protection| ("it", protection)).chain(protections) {
        if protection.until.is_none_or(|until| !decision.is_due(until, now)) {
            return Err(format!("{holder} has the annotation {}", protection.annotation));
        }
    }
    if node.is_cordoned_by_others() && node.requested_disruption.is_none() {
        return Err("someone has cordoned it".to_owned());
    }
    let defaults = [RepairStep::Reboot, RepairStep::Replace];
    let defaults = &defaults[usize::from(!state.inventory.capabilities.reboots_first)..];
    let mut steps = unhealthy.repair.steps.as_deref().unwrap_or(defaults).iter().copied();
    let cannot_reboot = state.inventory.capabilities.cannot_reboot;
    let step = steps.find(|step| *step != RepairStep::Reboot || !reboot_failed && !cannot_reboot);
    match (step, state.cluster.local_volume_on(node)) {
        (None, _) if cannot_reboot => Err("the provider cannot reboot, and repair.steps has no other step".to_owned()),
        (None, _) => Err("a reboot did not cure it, and repair.steps has no further step".to_owned()),
        (Some(RepairStep::Replace), Some(volume)) => Err(format!("the volume {} is on its own disk", volume.name)),
        (Some(RepairStep::Replace), None) if node.readiness == Readiness::Ready => {
            let is_bare =
                |shape: &PodShape| shape.role == PodRole::Workload && shape.owner.is_none() && !shape.safe_to_evict;
            let bare = pods().find(|pod| state.cluster.shape(pod.shape).is_some_and(is_bare));
            bare.map_or(Ok(RepairStep::Replace), |pod| Err(format!("nothing would bring back {}", pod.key)))
        }
        (Some(step), _) => Ok(step),
    }
}
