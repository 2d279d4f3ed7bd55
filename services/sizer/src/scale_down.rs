//! Scales down: finds the unneeded nodes, and proposes their removal.

use std::collections::{BTreeMap, BTreeSet};

use loadline_planner::{PlannedDisruption, Scope};
use loadline_state::{Candidate, DisruptionProposal, Event, Purpose, Stage, State, forecast::SLOTS_PER_HOUR};
use loadline_types::{
    Host, KeepCause, KeepReason, Money, NodeRequest, Period, Phase, PodRole, RemoveReason, Snapshot, Timestamp, keys,
};

use crate::{
    demands::Placeholders,
    eviction_cost::EvictionCosts,
    guidance,
    pass::SizerPass,
    scale_down_pacing::{allowances, billing_hour_not_over, loses_monthly_cap, may_replace, removal_not_due},
    scale_up, scale_up_pacing, sweep,
};

type Reasons<'a> = BTreeMap<&'a str, KeepCause>;

/// Runs even while disruptions are in progress. Their pods get free capacity first.
pub(crate) fn review(pass: &mut SizerPass<'_>, placeholders: &Placeholders) {
    let state = pass.state;
    if !state.cloud().has_been_listed() || state.watch_cache_fresh_until().is_none_or(|until| until <= pass.now) {
        return;
    }
    let blocker = state.scale_down_blocker(pass.now);
    if let Some((_, Some(until))) = blocker {
        pass.wake_at(until);
    }
    let blocker = blocker.map(|(why, _)| why).or(state.cloud().last_error().map(|_| "the cloud is unavailable"));
    if blocker.is_none() {
        sweep::machines_without_nodes(pass);
    }

    let (snapshot, purchases) = placeholders.state(state).projected_snapshot_with_purchases(pass.now);
    let eviction_costs = EvictionCosts::new(pass, &snapshot);
    let (limits, least_saving) = (scale_up::limits(state, pass.now, true), eviction_costs.least_saving_soon());
    let mut scope = Scope { limits, least_saving, ..Scope::default() };
    let managed_by_others = state.managed_by_others();
    for (index, host) in snapshot.hosts.iter().enumerate() {
        let bought = purchases
            .contains_key(&index)
            .then(|| KeepCause::new(KeepReason::Starting, "it has just been provisioned"));
        let keep = bought.or_else(|| keep_reason(pass, host, &managed_by_others));
        scope.blocked.extend(keep.map(|keep| (host.node.name.clone(), keep)));
        scope.not_replaced.extend(replacement_not_due(pass, host).map(|keep| (host.node.name.clone(), keep)));
    }
    let mut oldest_first: Vec<(&Timestamp, &String)> =
        state.unneeded().iter().map(|(node, since)| (since, node)).collect();
    oldest_first.sort();
    scope.first = oldest_first.into_iter().map(|(_, node)| node.clone()).collect();
    wake_when_protections_end(pass);

    let mut consolidation = placeholders.consolidate(state, &snapshot, &scope);
    consolidation.disruptions.retain(|disruption| {
        let Some(keep) = loses_monthly_cap(pass, &snapshot, disruption) else { return true };
        consolidation.kept.extend(disruption.remove.iter().map(|host| (*host, keep.clone())));
        false
    });
    // Idle time alone can bring a saving within reach, in a cluster where nothing else happens.
    if scope.least_saving.values().any(|saving| *saving > Money::ZERO) {
        pass.wake_at(pass.now + pass.periods.slot().times(SLOTS_PER_HOUR));
    }
    let mut reasons: Reasons<'_> = orphans(state, &snapshot).collect();
    reasons
        .extend(consolidation.kept.iter().map(|(host, keep)| (snapshot.hosts[*host].node.name.as_str(), keep.clone())));
    for host in snapshot.hosts.iter().filter(|host| host.member.is_none()) {
        if state.unneeded().contains_key(&host.node.name) {
            reasons
                .entry(&host.node.name)
                .or_insert_with(|| KeepCause::new(KeepReason::Unavailable, "it is in no pool now"));
        }
    }
    let (mut due, mut empty) = (BTreeSet::new(), BTreeSet::new());
    let unneeded = consolidation
        .disruptions
        .iter()
        .flat_map(|disruption| disruption.remove.iter().map(move |host| (*host, Some(disruption))));
    for (host, disruption) in unneeded.chain(consolidation.winding_down.iter().map(|host| (*host, None))) {
        let (host, node) = (&snapshot.hosts[host], &snapshot.hosts[host].node.name);
        scope.due_for_removal.insert(node.clone());
        if let Some(why) = blocker {
            reasons.insert(node, KeepCause::new(KeepReason::Waiting, format!("nothing is removed: {why}")));
            continue;
        }
        let since = state.unneeded().get(node).copied().unwrap_or_else(|| {
            pass.decision.push(Event::Unneeded { node: node.clone() });
            pass.now
        });
        let wait = match disruption {
            None => Some("its Jobs run to their end, and new pods are steered to other nodes".to_owned()),
            Some(disruption) if disruption.reason == RemoveReason::Requested => None,
            Some(disruption) => snapshot
                .pool_of(host)
                .and_then(|pool| removal_not_due(pass, pool, since))
                .or_else(|| eviction_costs.not_due(pass, &snapshot, disruption))
                .or_else(|| billing_hour_not_over(pass, host)),
        };
        match wait {
            Some(detail) => drop(reasons.insert(node, KeepCause::new(KeepReason::Waiting, detail))),
            None if state.would_remove().contains_key(node) => {}
            None if disruption.is_some_and(|it| it.reason == RemoveReason::Empty) => drop(empty.insert(node.clone())),
            None => drop(due.insert(node.clone())),
        }
    }

    scope.least_saving = eviction_costs.least_saving_now();
    // Empty nodes have their own `atOnce` count, so that none waits behind a drain. The rest follow in the next pass.
    let proposed = start_disruptions(pass, placeholders, &snapshot, &scope, empty, true, &mut reasons);
    if !proposed || state.is_dry_run() {
        start_disruptions(pass, placeholders, &snapshot, &scope, due, false, &mut reasons);
    }
    if blocker.is_none() && !state.is_dry_run() {
        guidance::review(pass, &snapshot);
    }
    // A node that is leaving keeps its soft taint.
    state.terminations().for_each(|(_, termination)| drop(reasons.remove(termination.candidate.name())));
    record_reasons(pass, reasons);
}

/// Proposes the disruptions of these nodes that can start now, and records why each of the others waits. Returns true
/// if it proposes any.
fn start_disruptions<'a>(
    pass: &mut SizerPass<'_>,
    placeholders: &Placeholders,
    snapshot: &'a Snapshot<'_>,
    scope: &Scope,
    due: BTreeSet<String>,
    are_empty: bool,
    reasons: &mut Reasons<'a>,
) -> bool {
    if due.is_empty() {
        return false;
    }
    let state = pass.state;
    let allowances = allowances(pass, snapshot, |termination| !are_empty || termination.candidate.pods_to_evict == 0);
    let scope = Scope { only: Some(due.clone()), at_once: Some(allowances.clone()), ..scope.clone() };
    let startable = placeholders.consolidate(state, snapshot, &scope);
    let name = |host: &usize| snapshot.hosts[*host].node.name.as_str();
    for (host, keep) in startable.kept.iter().filter(|(host, _)| due.contains(name(host))) {
        reasons.insert(name(host), KeepCause::new(KeepReason::Waiting, &keep.detail));
    }
    let in_progress = state.purchases().values().filter(|purchase| {
        matches!(purchase.spec.purpose, Purpose::Replacement(_)) && purchase.stage != Stage::WouldDo
    });
    let mut replacing: BTreeSet<&String> = in_progress.map(|purchase| &purchase.spec.pool).collect();
    let mut proposed = false;
    for disruption in &startable.disruptions {
        let offers = || disruption.add.iter().map(|node| &snapshot.offers[node.offer]);
        let wait = if offers().any(|offer| replacing.contains(&offer.pool)) {
            Some("its pool provisions one replacement at a time".to_owned())
        } else if let Some(keep) = loses_monthly_cap(pass, snapshot, disruption) {
            Some(keep.detail)
        } else if let Some(wait) = offers().find_map(|offer| scale_up_pacing::not_starting(pass, offer)) {
            Some(wait.detail)
        } else if disruption.reason.may_exceed_limits() && !offers().all(|offer| may_replace(state, &offer.pool)) {
            Some("an earlier replacement has left a limit exceeded".to_owned())
        } else {
            propose(pass, snapshot, disruption, &allowances).err().map(|keep| keep.detail)
        };
        match wait {
            Some(wait) => reasons
                .extend(disruption.remove.iter().map(|host| (name(host), KeepCause::new(KeepReason::Waiting, &wait)))),
            None => {
                proposed = true;
                replacing.extend(offers().map(|offer| &offer.pool));
            }
        }
    }
    proposed
}

/// A reason to keep the node that the planner cannot see in the snapshot.
fn keep_reason(
    pass: &mut SizerPass<'_>,
    host: &Host,
    managed_by_others: impl Fn(&str) -> Option<String>,
) -> Option<KeepCause> {
    let state = pass.state;
    let member = host.member.as_ref().filter(|_| host.phase != Phase::Coming)?;
    let Some(machine) = member.machine.as_ref().filter(|_| state.cluster.nodes.contains_key(&host.node.name)) else {
        return Some(KeepCause::new(
            KeepReason::Unavailable,
            "the cloud lists no machine for it in a pool of loadline's",
        ));
    };
    if let Some(invalid) = state.cluster.pools.get(&member.pool).and_then(|pool| pool.invalid.as_ref()) {
        return Some(KeepCause::new(KeepReason::Policy, format!("pool {} is not valid: {invalid}", member.pool)));
    }
    if let Some(detail) = managed_by_others(&machine.node_pool) {
        return Some(KeepCause::new(KeepReason::OtherAutoscaler, detail));
    }
    if let Some(why) =
        state.inventory.node_pools.get(&machine.node_pool).and_then(|it| state.inventory.delete_blocker(it))
    {
        let detail = format!("the node pool {} cannot shrink now because {why}", machine.node_pool);
        return Some(KeepCause::new(KeepReason::Unavailable, detail));
    }
    // A node pool of loadline's own is deleted whole instead.
    let is_adopted =
        state.inventory.node_pools.get(&machine.node_pool).is_some_and(|it| it.created_for_capacity_pool().is_none());
    let max_age = state.cluster.pools.get(&member.pool).and_then(|pool| pool.max_node_age);
    if let Some((created, max_age)) = host.node.created.zip(max_age) {
        pass.wake_at(created + max_age);
    }
    let is_replaced = host.node.requested_disruption == Some(NodeRequest::Replace);
    if is_adopted && !is_replaced && state.inventory.has_last_fixed_machine(&machine.node_pool) {
        let detail = "the cloud keeps one node in a pool that its own autoscaler does not manage";
        return Some(KeepCause::new(KeepReason::MinNodes, detail));
    }
    if let Some(why) =
        state.circuit_breakers().get(&member.pool).filter(|_| state.health_problem(&host.node.name).is_some())
    {
        return Some(KeepCause::new(KeepReason::Unavailable, why));
    }
    if host.phase == Phase::Starting {
        let timeout = state.cluster.pools.get(&member.pool).map(|pool| pool.scale_up.timeout);
        if let Some((created, timeout)) = host.node.created.zip(timeout) {
            pass.wake_at(created + timeout);
        }
    }
    let backoff = state.removal_backoff().get(&machine.id).filter(|backoff| !pass.is_due(backoff.until))?;
    Some(KeepCause::new(KeepReason::DrainFailed, format!("its removal was aborted: {}", backoff.why)))
}

fn replacement_not_due(pass: &mut SizerPass<'_>, host: &Host) -> Option<KeepCause> {
    let state = pass.state;
    let machine = host.member.as_ref()?.machine.as_ref()?;
    let backoff = state.replacement_backoff(&machine.id).filter(|backoff| !pass.is_due(backoff.until))?;
    let detail =
        format!("attempt {} to replace it was aborted; the next is not before {}", backoff.attempts, backoff.until);
    Some(KeepCause::new(KeepReason::DrainFailed, detail))
}

fn orphans<'a>(state: &'a State, snapshot: &'a Snapshot<'_>) -> impl Iterator<Item = (&'a str, KeepCause)> {
    snapshot.hosts.iter().filter(|host| host.member.is_none()).filter_map(|host| {
        let pool = host.node.label(keys::POOL).filter(|pool| !state.cluster.pools.contains_key(*pool))?;
        let detail =
            format!("its CapacityPool {pool} is gone, so it is left running; create the pool again to manage it");
        Some((host.node.name.as_str(), KeepCause::new(KeepReason::Orphaned, detail)))
    })
}

fn wake_when_protections_end(pass: &mut SizerPass<'_>) {
    for until in pass.state.cluster.pods().filter_map(|pod| pod.protection.as_ref()?.until) {
        pass.wake_at(until);
    }
}

pub(crate) fn candidate(snapshot: &Snapshot<'_>, host: &Host) -> Option<Candidate> {
    let (cluster, node, member) = (snapshot.cluster, &host.node, host.member.as_ref()?);
    let on_node = cluster.pods().filter(|pod| pod.node() == Some(&node.name) && pod.key.placeholder_for().is_none());
    let mut evicted: Vec<_> = on_node.filter_map(|pod| Some((pod, cluster.shape(pod.shape)?))).collect();
    evicted.retain(|(_, shape)| shape.role == PodRole::Workload);
    let mut replicas = BTreeMap::new();
    for controller in evicted.iter().filter_map(|(_, shape)| cluster.controller_of(shape)) {
        replicas.entry(controller.id).or_insert((controller.desired, 0)).1 += 1;
    }
    replicas.retain(|_, (desired, pods)| *desired > 1 && pods >= desired);
    let grace = evicted.iter().map(|(_, shape)| shape.grace_seconds.clamp(0, i32::MAX.into())).max();
    Some(Candidate {
        colocated_workloads: replicas.into_keys().collect(),
        grace: Period::secs(grace.unwrap_or(0)),
        machine: member.machine.clone()?,
        node: Some(node.name.clone()),
        pool: member.pool.clone(),
        size: member.size.clone(),
        price: member.price.unwrap_or_default(),
        pods_to_evict: evicted.len().try_into().unwrap_or(u32::MAX),
        was_not_ready: false,
        workloads_down_during_drain: evicted
            .iter()
            .filter_map(|(pod, shape)| Some(cluster.goes_down_with(pod, shape)?.0.id))
            .collect(),
    })
}

fn propose(
    pass: &mut SizerPass<'_>,
    snapshot: &Snapshot<'_>,
    disruption: &PlannedDisruption,
    allowances: &BTreeMap<String, usize>,
) -> Result<(), KeepCause> {
    let candidate_of = |host: &usize| candidate(snapshot, &snapshot.hosts[*host]);
    let Some(nodes) = disruption.remove.iter().map(candidate_of).collect::<Option<Vec<_>>>() else { return Ok(()) };
    let removed = pass.decision.events.iter().map(|event| match event {
        Event::Remove(removal) => removal.nodes.len(),
        _ => 0,
    });
    let terminating = removed.sum::<usize>() + pass.state.terminations().count() + nodes.len();
    // Where the control plane's nodes are in the cluster, they are in no node pool.
    let has_own_control_plane = pass.state.inventory.capabilities.adopts_only;
    let machines =
        if has_own_control_plane { pass.state.cluster.nodes.len() } else { pass.state.cloud().machines().len() };
    if disruption.add.is_empty() && terminating >= machines {
        return Err(KeepCause::new(KeepReason::Waiting, "the cloud does not let a cluster's last node go"));
    }
    let at_once = nodes.iter().filter_map(|candidate| allowances.get(&candidate.pool)).min().copied().unwrap_or(1);
    let id = pass.next_op();
    let replacements =
        disruption.add.iter().map(|node| scale_up::proposal(pass, snapshot, node, Purpose::Replacement(id))).collect();
    pass.decision.push(Event::Remove(DisruptionProposal {
        id,
        reason: disruption.reason,
        nodes,
        replacements,
        at_once: at_once.try_into().unwrap_or(u32::MAX),
        dry_run: pass.state.is_dry_run(),
    }));
    Ok(())
}

fn record_reasons(pass: &mut SizerPass<'_>, reasons: Reasons<'_>) {
    let state = pass.state;
    for (node, keep) in reasons.into_iter().filter(|(node, _)| state.cluster.nodes.contains_key(*node)) {
        if state.kept().get(node) != Some(&keep) {
            pass.decision.push(Event::Kept { node: node.to_owned(), keep });
        }
    }
}
