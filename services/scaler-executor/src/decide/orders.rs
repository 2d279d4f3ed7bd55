//! Turns approved purchases into one order for each node pool, which sets its absolute node count.

use std::collections::BTreeMap;

use loadline_state::{Disruption, Event, Failure, FailureKind, Purchase, Purpose, ResizeOrder, Stage, State};
use loadline_types::{NodePool, Period, cloud_labels};

use super::context::ExecutorContext;

pub(super) fn order_approved(context: &mut ExecutorContext<'_>) {
    let state = context.state;
    let mut dry_run_ids = Vec::new();
    let mut by_pool: BTreeMap<&str, Vec<&Purchase>> = BTreeMap::new();
    for purchase in state.purchases().values().filter(|purchase| purchase.stage == Stage::Approved) {
        if purchase.spec.dry_run || context.dry_run {
            dry_run_ids.push(purchase.spec.id);
        } else if state.is_buying_paused(context.now) {
            let failure = Failure::new(FailureKind::Void, "loadline is paused");
            context.push(purchase.seq, Event::Failed { purchase: purchase.spec.id, failure });
        } else if purchase.spec.purpose == Purpose::Pods && purchase.spec.pods.is_empty() {
            let failure = Failure::new(FailureKind::Void, "its pods are no longer pending");
            context.push(purchase.seq, Event::Failed { purchase: purchase.spec.id, failure });
        } else if context.has_timed_out(purchase) {
            let detail = format!("it was not started within {} of its approval", context.periods.plan_valid_for);
            let failure = Failure::new(FailureKind::Void, detail);
            context.push(purchase.seq, Event::Failed { purchase: purchase.spec.id, failure });
        } else if !awaits_eviction_dry_run(state, purchase) {
            by_pool.entry(&purchase.spec.node_pool).or_default().push(purchase);
        }
    }
    if !dry_run_ids.is_empty() {
        context.decision.push(Event::DryRunEnded { operations: dry_run_ids });
    }
    for (node_pool, purchases) in by_pool {
        if !may_send_count(context, node_pool) {
            continue;
        }
        // If the count fell between the read and the call, the order would add a machine too many. So a delete
        // that is in progress gets time to finish.
        let count = state.inventory.node_pools.get(node_pool).map(|it| it.count()).unwrap_or_default();
        let max_wait =
            context.periods.max_cloud_call_delay.min(Period::millis(context.periods.plan_valid_for.as_millis() / 2));
        if count.deleting > 0 && count.not_yet_listed > 0 && !context.is_due(purchases[0].since + max_wait) {
            continue;
        }
        match order_for(state, &purchases) {
            Ok(order) => context.push(purchases[0].seq, Event::Ordered(order)),
            Err(failure) => {
                for purchase in purchases {
                    context.push(purchase.seq, Event::Failed { purchase: purchase.spec.id, failure: failure.clone() });
                }
            }
        }
    }
}

fn awaits_eviction_dry_run(state: &State, purchase: &Purchase) -> bool {
    let Purpose::Replacement(id) = purchase.spec.purpose else { return false };
    state.disruptions().get(&id).is_some_and(Disruption::awaits_eviction_dry_run)
}

fn may_send_count(context: &mut ExecutorContext<'_>, node_pool: &str) -> bool {
    let state = context.state;
    state.cloud().has_been_listed()
        && state.has_synced_since_election()
        && !state.is_shrinking(node_pool)
        && context.has_no_resize_in_flight(node_pool)
}

/// Lowers a count that the cloud has not filled, to no less than the machines that it lists. Otherwise it would
/// be filled and billed some day.
pub(super) fn lower_unfilled_targets(context: &mut ExecutorContext<'_>) {
    let state = context.state;
    for (name, unfilled) in state.cloud().unfilled() {
        let Some(node_pool) = state.inventory.node_pools.get(name) else { continue };
        if node_pool.resize_blocker().is_some() || node_pool.shrink_blocker.is_some() {
            continue;
        }
        let is_ours = unfilled.abandoned
            || node_pool.created_for_capacity_pool().is_some()
            || node_pool.owner(&state.cluster).is_some();
        let is_busy = state
            .purchases()
            .values()
            .any(|purchase| purchase.spec.node_pool == *name && purchase.stage != Stage::Proposed);
        let overdue = state.unfilled_target_times_out_at(node_pool).is_some_and(|overdue| context.is_due(overdue));
        if context.dry_run || !is_ours || is_busy || !overdue || state.cloud().last_error().is_some() {
            continue;
        }
        if let Some((_, until)) = state.lower_target_blocker(context.now) {
            context.wake_at(until);
        } else if may_send_count(context, name) && lists_every_node(state, node_pool) {
            let order = ResizeOrder {
                node_pool: name.clone(),
                expected_count: Some(node_pool.target),
                target_count: node_pool.target - state.unfilled(node_pool),
                size: node_pool.size.clone(),
                ..ResizeOrder::default()
            };
            context.decision.push(Event::Ordered(order));
        }
    }
}

/// If the cloud's list omits a running machine, a lower count would make the cloud remove a running machine.
fn lists_every_node(state: &State, node_pool: &NodePool) -> bool {
    let nodes = state
        .cluster
        .nodes
        .values()
        .filter(|node| state.inventory.pool_of(node).is_some_and(|it| it.name == node_pool.name));
    let joined = state.nodes_by_machine();
    nodes.count() <= node_pool.machines.iter().filter(|machine| joined.contains_key(machine.id.as_str())).count()
}

/// `purchases` is not empty, and all are for one node pool.
fn order_for(state: &State, purchases: &[&Purchase]) -> Result<ResizeOrder, Failure> {
    let buy = &purchases[0].spec;
    let changed = || Failure::new(FailureKind::Void, format!("pool {} has changed since the plan was made", buy.pool));
    let pool = state.cluster.pools.get(&buy.pool).filter(|pool| pool.invalid.is_none()).ok_or_else(changed)?;
    let existing = state.inventory.node_pools.get(&buy.node_pool);
    let mut order = ResizeOrder {
        node_pool: buy.node_pool.clone(),
        expected_count: existing.map(|node_pool| node_pool.target),
        purchases: purchases.iter().map(|purchase| purchase.spec.id).collect(),
        size: buy.size.clone(),
        ..ResizeOrder::default()
    };
    order.target_count =
        order.expected_count.unwrap_or(0).saturating_add(purchases.len().try_into().unwrap_or(u32::MAX));
    match existing {
        Some(node_pool)
            if node_pool.size == buy.size
                && node_pool.owner(&state.cluster).is_some_and(|owner| owner.name == pool.name) => {}
        Some(_) if buy.adopted => return Err(changed()),
        Some(node_pool) => {
            let detail = format!("the node pool {} exists, and is not as loadline made it", node_pool.name);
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
