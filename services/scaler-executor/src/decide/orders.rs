//! Turns approved purchases into one absolute count for each cloud pool.

use std::collections::BTreeMap;

use loadline_state::{Disruption, Event, Failure, FailureKind, Order, Purchase, Purpose, Stage, State};
use loadline_types::{NodePool, Period, cloud_labels};

use super::Pass;

pub(super) fn order_approved(pass: &mut Pass<'_>) {
    let state = pass.state;
    let mut rehearsed = Vec::new();
    let mut by_pool: BTreeMap<&str, Vec<&Purchase>> = BTreeMap::new();
    for purchase in state.purchases().values().filter(|purchase| purchase.stage == Stage::Approved) {
        if purchase.buy.dry_run || pass.dry_run {
            rehearsed.push(purchase.buy.id);
        } else if state.is_buying_paused(pass.now) {
            let failure = Failure::new(FailureKind::Void, "loadline is paused");
            pass.push(purchase.seq, Event::Failed { purchase: purchase.buy.id, failure });
        } else if purchase.buy.purpose == Purpose::Pods && purchase.buy.pods.is_empty() {
            let failure = Failure::new(FailureKind::Void, "its pods no longer wait");
            pass.push(purchase.seq, Event::Failed { purchase: purchase.buy.id, failure });
        } else if pass.has_timed_out(purchase) {
            let detail = format!("it was not started within {} of its approval", pass.periods.approval);
            let failure = Failure::new(FailureKind::Void, detail);
            pass.push(purchase.seq, Event::Failed { purchase: purchase.buy.id, failure });
        } else if !awaits_vetting(state, purchase) {
            by_pool.entry(&purchase.buy.node_pool).or_default().push(purchase);
        }
    }
    if !rehearsed.is_empty() {
        pass.decision.push(Event::DryRunEnded { operations: rehearsed });
    }
    for (node_pool, purchases) in by_pool {
        if !may_send_count(pass, node_pool) {
            continue;
        }
        // A count that falls between the look and the call would buy a machine too many, so a delete gets time to end.
        let count = state.inventory.pools.get(node_pool).map(|cloud| cloud.count()).unwrap_or_default();
        let patience = pass.periods.doubt.min(Period::millis(pass.periods.approval.as_millis() / 2));
        if count.deleting > 0 && count.unlisted > 0 && !pass.is_due(purchases[0].since + patience) {
            continue;
        }
        match order_for(state, &purchases) {
            Ok(order) => pass.push(purchases[0].seq, Event::Ordered(order)),
            Err(failure) => {
                for purchase in purchases {
                    pass.push(purchase.seq, Event::Failed { purchase: purchase.buy.id, failure: failure.clone() });
                }
            }
        }
    }
}

fn awaits_vetting(state: &State, purchase: &Purchase) -> bool {
    matches!(purchase.buy.purpose, Purpose::Replacement(id) if state.disruptions().get(&id).is_some_and(Disruption::awaits_vetting))
}

fn may_send_count(pass: &mut Pass<'_>, node_pool: &str) -> bool {
    let state = pass.state;
    state.cloud().known() && state.is_read_since_start() && !state.is_shrinking(node_pool) && pass.is_settled(node_pool)
}

/// Lowers a count that the cloud has not filled, to no less than the machines that it lists. Left standing, it would
/// be filled and billed some day.
pub(super) fn withdraw_unfilled(pass: &mut Pass<'_>) {
    let state = pass.state;
    for (name, unfilled) in state.cloud().unfilled() {
        let Some(cloud) = state.inventory.pools.get(name).filter(|cloud| !cloud.autoscaled) else { continue };
        let is_ours = unfilled.abandoned || cloud.made_for().is_some() || cloud.owner(&state.cluster).is_some();
        let is_busy = state.purchases().values().any(|it| it.buy.node_pool == *name && it.stage != Stage::Proposed);
        let overdue = state.unfilled_is_overdue_at(cloud).is_some_and(|overdue| pass.is_due(overdue));
        if pass.dry_run || !is_ours || is_busy || !overdue || state.cloud().trouble().is_some() {
            continue;
        }
        if let Some((_, until)) = state.scale_down_blocker(pass.now) {
            until.map(|until| pass.is_due(until));
        } else if may_send_count(pass, name) && lists_every_node(state, cloud) {
            let (from, to) = (Some(cloud.target), cloud.target - state.unfilled(cloud));
            let order = Order { node_pool: name.clone(), from, to, size: cloud.size.clone(), ..Order::default() };
            pass.decision.push(Event::Ordered(order));
        }
    }
}

/// A machine that runs and is missing from the list would be what a lower count removes.
fn lists_every_node(state: &State, cloud: &NodePool) -> bool {
    let nodes =
        state.cluster.nodes.values().filter(|it| state.inventory.pool_of(it).is_some_and(|it| it.name == cloud.name));
    let joined = state.nodes_by_machine();
    nodes.count() <= cloud.machines.iter().filter(|machine| joined.contains_key(machine.id.as_str())).count()
}

/// `purchases` is not empty, and all are for one cloud pool.
fn order_for(state: &State, purchases: &[&Purchase]) -> Result<Order, Failure> {
    let buy = &purchases[0].buy;
    let changed = || Failure::new(FailureKind::Void, format!("pool {} has changed since the plan was made", buy.pool));
    let pool = state.cluster.pools.get(&buy.pool).filter(|pool| pool.invalid.is_none()).ok_or_else(changed)?;
    let existing = state.inventory.pools.get(&buy.node_pool);
    let mut order = Order {
        node_pool: buy.node_pool.clone(),
        from: existing.map(|cloud| cloud.target),
        purchases: purchases.iter().map(|purchase| purchase.buy.id).collect(),
        size: buy.size.clone(),
        ..Order::default()
    };
    order.to = order.from.unwrap_or(0).saturating_add(purchases.len().try_into().unwrap_or(u32::MAX));
    match existing {
        Some(cloud)
            if cloud.size == buy.size && cloud.owner(&state.cluster).is_some_and(|owner| owner.name == pool.name) => {}
        Some(_) if buy.adopted => return Err(changed()),
        Some(cloud) => {
            let detail = format!("the cloud pool {} exists, and is not as loadline made it", cloud.name);
            return Err(Failure::new(FailureKind::Size, detail));
        }
        None => {
            (order.labels, order.taints) = (cloud_labels(&state.cluster, pool, &buy.size), pool.taints.clone());
            if NodePool::name_for(&pool.name, &buy.size, &order.labels, &order.taints) != buy.node_pool {
                return Err(changed());
            }
        }
    }
    Ok(order)
}
