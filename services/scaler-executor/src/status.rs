//! Computes the status of each `CapacityPool` and `SizeCatalog`.

use loadline_state::{Stage, State};
use loadline_types::{Catalog, Condition, Money, Node, NodePool, Pool, PoolStatus, Size, counted};

pub(crate) fn of_pool(state: &State, pool: &Pool) -> PoolStatus {
    let owned = || {
        state
            .inventory
            .node_pools
            .values()
            .filter(|node_pool| node_pool.owner(&state.cluster).is_some_and(|owner| owner.name == pool.name))
    };
    let price = |size: &str| state.inventory.price(&state.cluster, size).unwrap_or_default();
    let machines: u32 = owned().fold(0, |sum, node_pool| sum.saturating_add(node_pool.billable()));
    let arriving = state
        .purchases()
        .values()
        .filter(|purchase| purchase.spec.pool == pool.name && purchase.stage == Stage::Placed)
        .count();
    let arriving = u32::try_from(arriving).unwrap_or(u32::MAX);
    let condition = match problem(state, pool) {
        Some((reason, message)) => {
            Condition { generation: pool.generation, ready: false, reason: reason.to_owned(), message }
        }
        None => match remark(state, pool, machines) {
            Some((reason, message)) => Condition { reason: reason.to_owned(), ..ready(pool.generation, message) },
            None => ready(pool.generation, "loadline manages this pool".to_owned()),
        },
    };
    let hourly_cost: Money = owned().map(|node_pool| price(&node_pool.size).times(node_pool.billable())).sum();
    PoolStatus { condition, nodes: machines.saturating_sub(arriving), arriving, hourly_cost }
}

fn ready(generation: i64, message: String) -> Condition {
    Condition { generation, ready: true, reason: "Ready".to_owned(), message }
}

/// What is amiss in a pool that can still buy.
fn remark(state: &State, pool: &Pool, machines: u32) -> Option<(&'static str, String)> {
    let is_own = |node: &Node| state.inventory.owner_of(&state.cluster, node).is_some_and(|it| it.name == pool.name);
    let mut unhealthy = state.unhealthy_nodes(state.now()).filter(|(node, _)| is_own(node));
    if let Some((node, why)) = unhealthy.next() {
        let all = counted(unhealthy.count() + 1, "unhealthy node");
        return Some(("UnhealthyNodes", format!("it has {all}: {} {why}", node.name)));
    }
    // A replacement may pass the limit for a while.
    (machines > pool.max_nodes && state.terminations().all(|(_, it)| it.candidate.pool != pool.name)).then(|| {
        let advice = "it shrinks only by nodes that are not needed; `loadline explain pool/NAME` says why each stays";
        ("AboveMaxNodes", format!("it has {machines} nodes, and maxNodes is {}: {advice}", pool.max_nodes))
    })
}

fn problem(state: &State, pool: &Pool) -> Option<(&'static str, String)> {
    if let Some(invalid) = &pool.invalid {
        return Some(("Invalid", invalid.clone()));
    }
    if let Some(tenant) = pool.tenant.as_ref().filter(|_| state.cluster.lacks_owner(pool)) {
        return Some(("TenantMissing", format!("spec.tenant names {tenant}, and there is no such Tenant")));
    }
    let denied =
        state.cloud().denied().filter(|denied| state.leaders().values().all(|leader| leader.now < denied.until));
    if let Some(last_error) = state.cloud().last_error().or(denied.map(|denied| &denied.why)) {
        return Some(("CloudUnavailable", last_error.clone()));
    }
    if let Some(why) = state.circuit_breakers().get(&pool.name) {
        return Some(("RepairStopped", why.clone()));
    }
    for name in &pool.adopt {
        let Some(node_pool) = state.inventory.node_pools.get(name) else {
            return Some(("CloudPoolMissing", format!("spec.adopt names {name}, and the cloud has no such pool")));
        };
        if let Some(owner) = node_pool.owner(&state.cluster).filter(|owner| owner.name != pool.name) {
            return Some(("AdoptedTwice", format!("the node pool {name} belongs to CapacityPool {}", owner.name)));
        }
    }
    let is_owned = |node_pool: &NodePool| node_pool.owner(&state.cluster).is_some_and(|owner| owner.name == pool.name);
    let any_autoscaled = state.inventory.node_pools.values().any(|node_pool| node_pool.autoscaled);
    if let Some(deployment) = any_autoscaled.then(|| state.other_autoscaler()).flatten() {
        let message = format!("the Deployment {deployment} scales nodes too, so loadline does not; scale it to 0");
        return Some(("OtherAutoscaler", message));
    }
    let owned = || state.inventory.node_pools.values().filter(|node_pool| is_owned(node_pool));
    if let Some(why) = owned().filter(|it| it.provider_resize_blocker.is_some()).find_map(|it| it.resize_blocker()) {
        return Some(("HandsOff", why));
    }
    if let Some(name) = owned().find(|node_pool| node_pool.autoscaled).map(|node_pool| &node_pool.name) {
        let message =
            format!("the cloud's own autoscaler manages {name}, so loadline leaves it alone; turn that autoscaler off");
        return Some(("OtherAutoscaler", message));
    }
    if let Some((_, namespace)) = state.slowed_pools(state.now()).find(|(name, _)| *name == pool.name) {
        return Some(("UnusedNodes", format!("its new nodes for namespace {namespace} keep going unused")));
    }
    let capabilities = &state.inventory.capabilities;
    if capabilities.adopts_only && pool.adopt.is_empty() {
        let message = format!("on {} a pool can only adopt: list node pools in spec.adopt", capabilities.provider);
        return Some(("NoSizes", message));
    }
    let is_bounded = !(pool.sizes.is_empty()
        && pool.exclude_sizes.is_empty()
        && pool.min_size.is_empty()
        && pool.max_size.is_empty());
    let sizes = is_bounded.then(|| state.inventory.corrected_sizes(&state.cluster))?;
    let is_on_sale = |size: &&Size| !size.withdrawn && (!capabilities.adopts_only || pool.adopt.contains(&size.name));
    (!sizes.values().filter(is_on_sale).any(|size| pool.allows_size(size))).then(|| {
        let fields = "spec.sizes, excludeSizes, minSize and maxSize";
        ("NoSizes", format!("{fields} leave no size that the cloud sells here"))
    })
}

pub(crate) fn of_catalog(state: &State, catalog: &Catalog) -> Condition {
    let generation = catalog.generation;
    if let Some(invalid) = &catalog.invalid {
        return Condition { generation, ready: false, reason: "Invalid".to_owned(), message: invalid.clone() };
    }
    let corrected = catalog.sizes.iter().filter(|size| state.inventory.sizes.contains_key(&size.name)).count();
    let added = catalog.sizes.len() - corrected;
    ready(generation, format!("corrects {} of the provider's, and adds {added}", counted(corrected, "size")))
}
