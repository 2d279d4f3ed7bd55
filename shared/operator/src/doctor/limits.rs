//! Reports the most that the nodes could cost.

use loadline_types::{CloudInventory, Cluster, Money, Snapshot, Timestamp};

use crate::finding::Finding;

pub(super) fn max_cost(inventory: &CloudInventory, cluster: &Cluster, limit: Option<Money>) -> Finding {
    let offers = Snapshot::new(cluster, inventory, Timestamp::default()).offers;
    let cost_now = |owner: Option<&String>| -> Money {
        let owned =
            inventory.node_pools.values().filter(|node_pool| node_pool.owner(cluster).map(|pool| &pool.name) == owner);
        owned
            .map(|node_pool| inventory.price(cluster, &node_pool.size).unwrap_or_default().times(node_pool.billable()))
            .sum()
    };
    let full = cluster.pools.values().map(|pool| {
        let on_sale = offers.iter().filter(|offer| offer.pool == pool.name && pool.scale_up.enabled);
        let dearest = on_sale.filter_map(|offer| offer.price).max().unwrap_or_default();
        dearest.times(pool.max_nodes).max(cost_now(Some(&pool.name)))
    });
    let most = full.sum::<Money>() + cost_now(None);
    let describe = |hourly: Money| {
        format!("${hourly} an hour, ${} a month", hourly.times(inventory.capabilities.monthly_hours).to_cents_string())
    };
    let found = format!("with each pool at its maxNodes of its dearest size, the nodes would cost {}", describe(most));
    match limit {
        Some(limit) if limit < most => {
            Finding::ok("cost", format!("{found}; maxHourlyCost limits them to {}", describe(limit)))
        }
        Some(_) => Finding::ok("cost", found),
        None => Finding::note("cost", found, "Nothing else limits that: set maxHourlyCost, or lower maxNodes."),
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use loadline_types::{NodePool, Object, Pool, ProviderCapabilities, Size};

    use super::*;
    use crate::finding::Level;

    #[test]
    fn the_most_is_every_pool_full_of_its_dearest_size_beside_the_nodes_of_no_pool() {
        let size = |name: &str, price: &str| {
            (name.to_owned(), Size { name: name.into(), price: price.parse().ok(), ..Size::default() })
        };
        let system = NodePool { name: "system".into(), size: "small".into(), target: 2, ..NodePool::default() };
        let inventory = CloudInventory {
            capabilities: ProviderCapabilities { monthly_hours: 100, ..ProviderCapabilities::default() },
            sizes: [size("small", "0.25"), size("large", "2")].into(),
            node_pools: [("system".to_owned(), Arc::new(system))].into(),
            ..CloudInventory::default()
        };
        let mut cluster = Cluster::default();
        cluster.insert(Object::Pool(Arc::new(Pool::default())));
        let unlimited = max_cost(&inventory, &cluster, None);
        assert_eq!(unlimited.level, Level::Note);
        assert!(unlimited.found.ends_with("$100.50 an hour, $10050.00 a month"), "{}", unlimited.found);
        assert!(max_cost(&inventory, &cluster, "3".parse().ok()).found.ends_with("to $3.00 an hour, $300.00 a month"));
    }
}
