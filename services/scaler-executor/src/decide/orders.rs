//! Turns approved purchases into one absolute count for each cloud pool.

use std::collections::BTreeMap;

use loadline_model::{
    Buy, CloudPool, Event, Failure, FailureKind, Order, Purchase, Purpose, Stage, State, cloud_labels,
};

use super::Pass;

pub(super) fn order_approved(pass: &mut Pass<'_>) {
    let state = pass.state;
    let mut rehearsed = Vec::new();
    let mut by_pool: BTreeMap<&str, Vec<&Purchase>> = BTreeMap::new();
    for purchase in state.purchases.values().filter(|purchase| purchase.stage == Stage::Approved) {
        if purchase.buy.dry_run || pass.dry_run {
            rehearsed.push(purchase.buy.id);
        } else if state.is_buying_paused(pass.now) {
            let failure = Failure::new(FailureKind::Void, "loadline is paused");
            pass.push(purchase.seq, Event::Failed { purchase: purchase.buy.id, failure });
        } else if purchase.buy.purpose == Purpose::Pods && purchase.buy.pods.is_empty() {
            let failure = Failure::new(FailureKind::Void, "its pods no longer wait");
            pass.push(purchase.seq, Event::Failed { purchase: purchase.buy.id, failure });
        } else if pass.is_due(purchase.since + pass.periods.approval) {
            let failure = lapse(pass, &purchase.buy);
            pass.push(purchase.seq, Event::Failed { purchase: purchase.buy.id, failure });
        } else {
            by_pool.entry(&purchase.buy.cloud_pool).or_default().push(purchase);
        }
    }
    if !rehearsed.is_empty() {
        pass.decision.push(Event::WouldDo { operations: rehearsed });
    }
    for (cloud_pool, purchases) in by_pool {
        if !state.cloud.known || state.is_shrinking(cloud_pool) || !pass.is_settled(cloud_pool) {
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

/// A delete that hangs must not hold up pods for ever, so its size gives way to the next.
fn lapse(pass: &Pass<'_>, buy: &Buy) -> Failure {
    if pass.state.is_shrinking(&buy.cloud_pool) {
        Failure::new(FailureKind::Size, format!("the cloud is still deleting a node of {}", buy.cloud_pool))
    } else {
        Failure::new(FailureKind::Void, format!("it was not started within {} of its approval", pass.periods.approval))
    }
}

/// `purchases` is not empty, and all are for one cloud pool.
fn order_for(state: &State, purchases: &[&Purchase]) -> Result<Order, Failure> {
    let buy = &purchases[0].buy;
    let changed = || Failure::new(FailureKind::Void, format!("pool {} has changed since the plan was made", buy.pool));
    let pool = state.cluster.pools.get(&buy.pool).filter(|pool| pool.invalid.is_none()).ok_or_else(changed)?;
    let existing = state.market.pools.get(&buy.cloud_pool);
    let mut order = Order {
        cloud_pool: buy.cloud_pool.clone(),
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
            if CloudPool::name_for(&pool.name, &buy.size, &order.labels, &order.taints) != buy.cloud_pool {
                return Err(changed());
            }
        }
    }
    Ok(order)
}
