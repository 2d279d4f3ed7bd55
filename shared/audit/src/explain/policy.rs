//! The stories of a pool and of a tenant: who changed it, and what was bought, removed or refused.

use std::collections::BTreeMap;

use loadline_state::{Event, State};
use loadline_types::{KeepCause, Key, Kind, Object, Timestamp, counted};

use super::advice;
use crate::{budgets, changes::change, text::some_of};

pub(super) fn pool_step(name: &str, event: &Event, state: &State) -> Option<String> {
    let is_its = match event {
        Event::Seen(Object::Pool(pool)) if pool.name == name => {
            let first = !state.cluster.pools.contains_key(name);
            return change(event, state).or_else(|| first.then(|| format!("pool {name} is there")));
        }
        Event::ObjectDeleted(Kind::Pool, gone) if gone == name => return change(event, state),
        Event::Buy(buy) => buy.pool == name,
        Event::Remove(removal) => removal.nodes.iter().any(|candidate| candidate.pool == name),
        Event::CircuitBreaker { pool, .. } => pool == name,
        Event::Aborted { id, .. } => state.terminations().any(|(it, node)| it.id == *id && node.candidate.pool == name),
        Event::Failed { purchase, .. } => state.purchases().get(purchase).is_some_and(|it| it.spec.pool == name),
        _ => false,
    };
    is_its.then(|| state.sentence(event))
}

pub(super) fn tenant_step(name: &str, event: &Event, state: &State) -> Option<String> {
    let cluster = &state.cluster;
    let is_its = |pod: &Key| {
        let shape = cluster.pod(pod).and_then(|pod| cluster.shape(pod.shape));
        shape.zip(cluster.tenants.named(name)).is_some_and(|(shape, tenant)| *cluster.tenant_of(shape) == tenant.id)
    };
    match event {
        Event::Seen(Object::Tenant(tenant)) if tenant.name == name => change(event, state)
            .or_else(|| cluster.tenants.named(name).is_none().then(|| format!("tenant {name} is there"))),
        Event::ObjectDeleted(Kind::Tenant, gone) if gone == name => change(event, state),
        Event::Buy(buy) => buy.pods.iter().any(is_its).then(|| event.sentence()),
        _ => (!event.is_routine() && state.pods_of(event).into_iter().any(is_its)).then(|| event.sentence()),
    }
}

/// The pool's nodes by why they stay, and advice for the commonest reason that has any.
pub(super) fn pool_status(name: &str, state: &State, now: Timestamp) -> Option<(String, Option<String>)> {
    let (cluster, pool) = (&state.cluster, state.cluster.pools.get(name)?);
    let is_member = |node: &&_| state.inventory.owner_of(cluster, node).is_some_and(|it| it.name == name);
    let nodes: Vec<_> = cluster.nodes.values().map(AsRef::as_ref).filter(is_member).collect();
    let (count, min, max) = (counted(nodes.len(), "node"), pool.min_nodes, pool.max_nodes);
    let mut sentences = vec![format!("Pool {name} has {count}, and may have {min} to {max}.")];
    sentences.extend(pool.invalid.iter().map(|why| format!("It is invalid: {why}.")));
    let unhealthy = state.unhealthy_nodes(now).filter(|(node, _)| is_member(node));
    sentences.extend(unhealthy.take(3).map(|(node, why)| format!("{} {why}.", node.name)));
    let mut by_reason: BTreeMap<_, Vec<(&String, &KeepCause)>> = BTreeMap::new();
    for (node, keep) in nodes.iter().filter_map(|node| state.kept().get_key_value(&node.name)) {
        by_reason.entry(keep.reason).or_default().push((node, keep));
    }
    let mut groups: Vec<_> = by_reason.into_values().collect();
    groups.sort_by_key(|group| std::cmp::Reverse(group.len()));
    sentences.extend(groups.iter().map(|group| {
        let (names, keep) = (some_of(group.iter().map(|(node, _)| node)), group[0].1);
        format!("Kept as {:?}: {names} ({}).", keep.reason, keep.detail)
    }));
    Some((sentences.join(" "), groups.iter().find_map(|group| advice::for_keep(group[0].1)).map(str::to_owned)))
}

pub(super) fn tenant_status(name: &str, state: &State) -> Option<(String, Option<String>)> {
    let tenant = state.cluster.tenants.named(name)?;
    if let Some(why) = &tenant.invalid {
        return Some((
            format!("Tenant {name} is invalid, and cannot grow: {why}."),
            Some("fix that field.".to_owned()),
        ));
    }
    let row = budgets::tenants(state).into_iter().find(|row| row.name == name)?;
    let of = |budget: &Option<String>| budget.as_ref().map(|budget| format!(" of ${budget}")).unwrap_or_default();
    let (hourly, monthly) = (of(&row.hourly_budget), of(&row.monthly_budget));
    let level = row.status.as_ref().map(|level| format!(" It is {level}.")).unwrap_or_default();
    let text = format!(
        "Tenant {name} spends ${}{hourly} an hour, and has spent ${}{monthly} this month.{level}",
        row.hourly_cost, row.month_cost
    );
    Some((text, row.status.map(|_| "raise its budget, or run fewer of its pods.".to_owned())))
}
