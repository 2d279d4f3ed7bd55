//! Finds the nodes that are not needed, and sets the pace at which they go.

use std::collections::{BTreeMap, BTreeSet};

use loadline_model::{
    Event, Host, Keep, KeepReason, Leaving, Phase, PodRole, Pool, Purpose, Removal, RemoveReason, Role, Snapshot,
    Stage, State, Timestamp, keys,
};
use loadline_planner::{Move, Scope};

use crate::{Pass, buy, demands::Held, pace, sweep};

pub(crate) fn review(pass: &mut Pass<'_>, held: &Held) {
    let state = pass.state;
    if let Some((_, until)) = state.removal_bar(pass.now) {
        until.map(|until| pass.is_due(until));
        return;
    }
    if state.cloud.trouble.is_some() {
        return;
    }
    sweep::machines_without_nodes(pass);
    // While pods are on the move, the room that they will take cannot be told from room that is spare.
    let arriving = state.purchases.values().any(|one| one.stage != Stage::WouldDo && one.buy.purpose != Purpose::Pods);
    if arriving || state.moves.values().any(|one| one.is_reversible() && one.reason != RemoveReason::NeverStarted) {
        return;
    }

    let (snapshot, purchases) = held.state(state).outlook(pass.now);
    let mut scope = Scope { limits: buy::limits(state, pass.now, true), ..Scope::default() };
    let left_to_others = state.left_to_others();
    for (index, host) in snapshot.hosts.iter().enumerate() {
        let bought = purchases.contains_key(&index).then(|| Keep::new(KeepReason::Starting, "it has just been bought"));
        scope.blocked.extend(
            bought.or_else(|| out_of_reach(pass, host, &left_to_others)).map(|keep| (host.node.name.clone(), keep)),
        );
    }
    let mut oldest_first: Vec<(&Timestamp, &String)> =
        state.unneeded.iter().map(|(node, since)| (since, node)).collect();
    oldest_first.sort();
    scope.first = oldest_first.into_iter().map(|(_, node)| node.clone()).collect();
    wake_when_protections_end(pass);

    let everything = held.consolidate(state, &snapshot, &scope);
    let mut reasons: BTreeMap<&str, Keep> = orphans(state, &snapshot).collect();
    reasons.extend(everything.kept.iter().map(|(host, keep)| (snapshot.hosts[*host].node.name.as_str(), keep.clone())));
    for host in snapshot.hosts.iter().filter(|host| host.member.is_none()) {
        if state.unneeded.contains_key(&host.node.name) {
            reasons
                .entry(&host.node.name)
                .or_insert_with(|| Keep::new(KeepReason::Unavailable, "it is in no pool now"));
        }
    }
    let mut due = BTreeSet::new();
    for host in everything.moves.iter().flat_map(|one| &one.remove).map(|host| &snapshot.hosts[*host]) {
        let node = &host.node.name;
        let since = state.unneeded.get(node).copied().unwrap_or_else(|| {
            pass.decision.push(Event::Unneeded { node: node.clone() });
            pass.now
        });
        match snapshot.pool_of(host).and_then(|pool| not_yet(pass, pool, since)).or_else(|| paid_for(pass, host)) {
            Some(detail) => drop(reasons.insert(node, Keep::new(KeepReason::Waiting, detail))),
            None if state.would_remove.contains_key(node) => {}
            None => drop(due.insert(node.clone())),
        }
    }

    if !due.is_empty() {
        let allowances = allowances(state, &snapshot);
        let scope = Scope { only: Some(due), at_once: Some(allowances.clone()), ..scope };
        let mut replacing = BTreeSet::new();
        for chosen in held.consolidate(state, &snapshot, &scope).moves {
            // Each pool has one replacement at a time.
            let pools: BTreeSet<&String> = chosen.add.iter().map(|node| &snapshot.offers[node.offer].pool).collect();
            if !replacing.is_disjoint(&pools) {
                break;
            }
            let failing = chosen.add.iter().find_map(|node| pace::not_starting(pass, &snapshot.offers[node.offer]));
            let refusal = if let Some(wait) = failing {
                Some(Keep::new(KeepReason::Waiting, wait.detail))
            } else if pools.iter().all(|pool| may_replace(state, pool)) {
                propose(pass, &snapshot, &chosen, &allowances).err()
            } else {
                Some(Keep::new(KeepReason::Waiting, "an earlier replacement has left a limit exceeded"))
            };
            if let Some(keep) = refusal {
                reasons
                    .extend(chosen.remove.iter().map(|host| (snapshot.hosts[*host].node.name.as_str(), keep.clone())));
            }
            replacing.extend(pools);
        }
    }
    record_reasons(pass, reasons);
}

/// What keeps a node that the planner would not know of.
fn out_of_reach(pass: &mut Pass<'_>, host: &Host, left_to_others: impl Fn(&str) -> Option<String>) -> Option<Keep> {
    let state = pass.state;
    let member = host.member.as_ref().filter(|_| host.phase != Phase::Coming)?;
    let Some(machine) = member.machine.as_ref().filter(|_| state.cluster.nodes.contains_key(&host.node.name)) else {
        return Some(Keep::new(KeepReason::Unavailable, "the cloud lists no machine for it in a pool of loadline's"));
    };
    if let Some(invalid) = state.cluster.pools.get(&member.pool).and_then(|pool| pool.invalid.as_ref()) {
        return Some(Keep::new(KeepReason::Policy, format!("pool {} is not valid: {invalid}", member.pool)));
    }
    if let Some(detail) = left_to_others(&machine.cloud_pool) {
        return Some(Keep::new(KeepReason::OtherAutoscaler, detail));
    }
    if let Some(why) = state.breakers.get(&member.pool).filter(|_| state.sickness(&host.node.name).is_some()) {
        return Some(Keep::new(KeepReason::Unavailable, why));
    }
    if host.phase == Phase::Starting {
        let timeout = state.cluster.pools.get(&member.pool).map(|pool| pool.scale_up.timeout);
        host.node.created.zip(timeout).map(|(created, timeout)| pass.is_due(created + timeout));
    }
    let spared = state.spared.get(&machine.id).filter(|spared| !pass.is_due(spared.until))?;
    Some(Keep::new(KeepReason::DrainFailed, format!("its removal was called off: {}", spared.why)))
}

fn orphans<'a>(state: &'a State, snapshot: &'a Snapshot<'_>) -> impl Iterator<Item = (&'a str, Keep)> {
    snapshot.hosts.iter().filter(|host| host.member.is_none()).filter_map(|host| {
        let pool = host.node.label(keys::POOL).filter(|pool| !state.cluster.pools.contains_key(*pool))?;
        let detail =
            format!("its CapacityPool {pool} is gone, so it is left running; create the pool again to manage it");
        Some((host.node.name.as_str(), Keep::new(KeepReason::Orphaned, detail)))
    })
}

fn wake_when_protections_end(pass: &mut Pass<'_>) {
    for until in pass.state.cluster.pods().filter_map(|pod| pod.protection.as_ref()?.until) {
        pass.is_due(until);
    }
}

/// Why a node that has been unneeded since then may not go yet.
fn not_yet(pass: &mut Pass<'_>, pool: &Pool, since: Timestamp) -> Option<String> {
    let (state, settings) = (pass.state, &pool.scale_down);
    if !pass.is_due(since + settings.after) {
        return Some(format!("it must be unneeded for {} (scaleDown.after)", settings.after));
    }
    let last = state.last_purchase.get(&pool.name).max(state.last_removal.get(&pool.name));
    if last.is_some_and(|last| !pass.is_due(*last + settings.cooldown)) {
        return Some(format!("its pool bought or removed a node within {} (scaleDown.cooldown)", settings.cooldown));
    }
    if settings.windows.is_empty() || settings.windows.iter().any(|window| window.is_open(pass.now)) {
        return None;
    }
    if let Some(start) = settings.windows.iter().filter_map(|window| window.next_start(pass.now)).min() {
        pass.is_due(start);
    }
    Some("none of its pool's scaleDown.windows is open".to_owned())
}

/// Where each started hour is billed, a node is as good as free until the last quarter of its hour.
fn paid_for(pass: &mut Pass<'_>, host: &Host) -> Option<String> {
    let (market, hour) = (&pass.state.market, pass.periods.billing_hour.as_millis().max(1));
    let machine = host.member.as_ref()?.machine.as_ref().filter(|_| market.conventions.bills_by_hour)?;
    let created = market.pools.get(&machine.cloud_pool)?.machine(&machine.id)?.created?;
    let wait = hour - hour / 4 - (pass.now - created).as_millis().rem_euclid(hour);
    (!pass.is_due(pass.now + loadline_model::Period::millis(wait))).then(|| "its hour is paid for".to_owned())
}

/// How many more nodes each pool may lose now.
pub(crate) fn allowances(state: &State, snapshot: &Snapshot<'_>) -> BTreeMap<String, usize> {
    let allowance = |pool: &Pool| {
        let members = || snapshot.hosts.iter().filter(|host| host.member.as_ref().is_some_and(|m| m.pool == pool.name));
        let leaving = members().filter(|host| host.phase == Phase::Leaving).count();
        // A dry run disturbs nothing, so it says all that it would do.
        if state.is_dry_run() {
            usize::MAX
        } else {
            pool.scale_down.at_once.of(members().count()).saturating_sub(leaving)
        }
    };
    state.cluster.pools.values().map(|pool| (pool.name.clone(), allowance(pool))).collect()
}

/// The replacement of an unhealthy or drifted node may pass the limits. If its move is then called off it stays, and if
/// the old machine is slow to go that still counts, so no further one may until the limits hold.
pub(crate) fn may_replace(state: &State, pool: &str) -> bool {
    if state.spared.is_empty() && state.market.pools.values().all(|cloud| cloud.count().deleting == 0) {
        return true;
    }
    let machines = state.machines_by_pool().get(pool).copied().unwrap_or(0);
    let limit = state.settings(Role::QuotaGate).max_hourly_cost;
    state.cluster.pools.get(pool).is_some_and(|pool| machines <= pool.max_nodes)
        && limit.zip(state.hourly_cost().ok()).is_none_or(|(limit, cost)| cost <= limit)
}

pub(crate) fn leaving(snapshot: &Snapshot<'_>, host: &Host) -> Option<Leaving> {
    let (cluster, node, member) = (snapshot.cluster, &host.node, host.member.as_ref()?);
    let evicted = cluster.pods().filter(|pod| {
        pod.node() == Some(&node.name)
            && pod.key.imagined_for().is_none()
            && cluster.shape(pod.shape).is_some_and(|shape| shape.role == PodRole::Ordinary)
    });
    Some(Leaving {
        machine: member.machine.clone()?,
        node: Some(node.name.clone()),
        pool: member.pool.clone(),
        size: member.size.clone(),
        price: member.price.unwrap_or_default(),
        pods: evicted.count().try_into().unwrap_or(u32::MAX),
        dead: false,
    })
}

fn propose(
    pass: &mut Pass<'_>,
    snapshot: &Snapshot<'_>,
    chosen: &Move,
    allowances: &BTreeMap<String, usize>,
) -> Result<(), Keep> {
    let leaving = |host: &usize| leaving(snapshot, &snapshot.hosts[*host]);
    let Some(nodes) = chosen.remove.iter().map(leaving).collect::<Option<Vec<_>>>() else { return Ok(()) };
    let removed = pass.decision.events.iter().map(|event| match event {
        Event::Remove(removal) => removal.nodes.len(),
        _ => 0,
    });
    let going = removed.sum::<usize>() + pass.state.departures().count() + nodes.len();
    if chosen.add.is_empty() && going >= pass.state.cloud.machines.len() {
        return Err(Keep::new(KeepReason::Waiting, "the cloud does not let a cluster's last node go"));
    }
    let at_once = nodes.iter().filter_map(|leaving| allowances.get(&leaving.pool)).min().copied().unwrap_or(1);
    let id = pass.next_op();
    let replacements =
        chosen.add.iter().map(|node| buy::proposal(pass, snapshot, node, Purpose::Replacement(id))).collect();
    pass.decision.push(Event::Remove(Removal {
        id,
        reason: chosen.reason,
        nodes,
        replacements,
        at_once: at_once.try_into().unwrap_or(u32::MAX),
        dry_run: pass.state.is_dry_run(),
    }));
    Ok(())
}

fn record_reasons(pass: &mut Pass<'_>, reasons: BTreeMap<&str, Keep>) {
    let state = pass.state;
    for (node, keep) in reasons.into_iter().filter(|(node, _)| state.cluster.nodes.contains_key(*node)) {
        // These details carry figures that change with every pod.
        let restless = matches!(keep.reason, KeepReason::Needed | KeepReason::Policy);
        let same = state.kept.get(node).is_some_and(|known| *known == keep || restless && known.reason == keep.reason);
        if !same {
            pass.decision.push(Event::Kept { node: node.to_owned(), keep });
        }
    }
}
