//! Words whatever blocks or slows scaling, or costs money for nothing.

use loadline_state::State;
use loadline_types::{Pause, Timestamp, counted, keys};

use crate::{text::some_of, when};

pub(crate) fn describe_pause(pause: Pause, reason: Option<&String>) -> String {
    let until = pause.until.map_or("`loadline resume`".to_owned(), when::shown);
    let reason = reason.map(|reason| format!(" ({reason})")).unwrap_or_default();
    let stopped = match pause.removals_only {
        true => "nothing is removed, and no workload is scaled down",
        false => "no node is provisioned or removed, and no workload is scaled",
    };
    format!("loadline is paused until {until}{reason}: {stopped}")
}

fn pause_in_force(state: &State, now: Timestamp) -> Option<String> {
    Some(describe_pause(state.pause(now)?, state.cluster.namespaces.get(keys::PAUSE_NAMESPACE)?.pause_reason.as_ref()))
}

pub(crate) fn warnings(state: &State, now: Timestamp) -> Vec<String> {
    let mut warnings = Vec::new();
    if let Some(pause) = pause_in_force(state, now) {
        warnings.push(pause);
    } else if let Some((why, _)) = state.scale_down_blocker(now) {
        warnings.push(format!("nothing is removed: {why}"));
    }
    warnings.extend(state.cloud().last_error().into_iter().chain(state.sweep_stopped()).cloned());
    if let Some(deployment) = state.other_autoscaler().filter(|_| !state.is_dry_run()) {
        warnings.push(format!("the Deployment {deployment} scales nodes too, so loadline does not"));
    }
    for (pool, namespace) in state.slowed_pools(now) {
        warnings
            .push(format!("pool {pool} has slowed down: its new nodes for namespace {namespace} keep going unused"));
    }
    for (node_pool, backoff) in state.cloud().not_starting().iter().filter(|(_, backoff)| now < backoff.until) {
        warnings.push(format!("{node_pool} does not grow for {}: {}", when::roughly(backoff.until - now), backoff.why));
    }
    for pool in state.cluster.pools.values() {
        warnings.extend(pool.invalid.as_ref().map(|why| format!("pool {} is invalid: {why}", pool.name)));
    }
    warnings
        .extend(state.circuit_breakers().iter().map(|(pool, why)| format!("repair has stopped in pool {pool}: {why}")));
    warnings.extend(of_nodes(state, now));
    for (size, backoff) in state.cloud().size_backoff().iter().filter(|(_, backoff)| now < backoff.until) {
        warnings.push(format!("{size} is backed off for {}: {}", when::roughly(backoff.until - now), backoff.why));
    }
    if let Err(size) = state.hourly_cost() {
        warnings.push(format!("{size} has no price, so the costs leave it out; add one in a SizeCatalog"));
    }
    warnings
}

fn of_nodes(state: &State, now: Timestamp) -> Vec<String> {
    let (cluster, mut warnings) = (&state.cluster, Vec::new());
    let unhealthy: Vec<String> = state.unhealthy_nodes(now).map(|(node, why)| format!("{} {why}", node.name)).collect();
    if !unhealthy.is_empty() {
        warnings.push(format!("{} unhealthy: {}", counted(unhealthy.len(), "node"), some_of(unhealthy)));
    }
    let drained = cluster.drained_nodes();
    if !drained.is_empty() {
        let names = some_of(drained.iter().map(|node| &node.name));
        warnings.push(format!("drained by someone, and still billed: {names}; see `loadline node remove`"));
    }
    let why_kept = |name: &String| state.kept().get(name).map(|keep| format!("; {name} stays: {}", keep.detail));
    let asked: Vec<&String> =
        cluster.nodes.values().filter(|it| it.requested_disruption.is_some()).map(|it| &it.name).collect();
    if !asked.is_empty() {
        let example = asked.iter().copied().find_map(why_kept).unwrap_or_default();
        warnings.push(format!("{} asked to go{example}", counted(asked.len(), "node")));
    }
    for pool in cluster.pools.values() {
        let is_member = |node: &&_| state.inventory.owner_of(cluster, node).is_some_and(|it| it.name == pool.name);
        let members = || cluster.nodes.values().map(AsRef::as_ref).filter(is_member);
        if members().count() > pool.max_nodes as usize {
            let example = members().find_map(|node| why_kept(&node.name)).unwrap_or_default();
            warnings.push(format!("pool {} is above its maxNodes of {}{example}", pool.name, pool.max_nodes));
        }
    }
    warnings
}
