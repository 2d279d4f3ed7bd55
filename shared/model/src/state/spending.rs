//! What the cluster costs an hour, counting what is approved and not yet built.

use std::collections::BTreeMap;

use super::State;
use crate::{Money, Role, Stage, Timestamp};

/// How the cluster stands against `maxHourlyCost`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Headroom {
    Unlimited,
    Left {
        left: Money,
        limit: Money,
    },
    /// The cluster has nodes of this size, which has no price.
    Unknown {
        size: String,
    },
}

impl Headroom {
    pub fn unknown_cost(size: &str) -> String {
        format!(
            "maxHourlyCost cannot be checked: the cluster has {size} nodes, and no price for them; add one in a SizeCatalog"
        )
    }
}

impl State {
    /// The machines that the cloud has, is building, or has been approved to build, by size. A failed purchase
    /// counts until the cloud's target has fallen.
    fn committed(&self) -> BTreeMap<&str, u32> {
        let mut pools: BTreeMap<&str, (&str, u32)> = self
            .market
            .pools
            .values()
            .map(|pool| (pool.name.as_str(), (pool.size.as_str(), pool.billable())))
            .collect();
        for order in self.orders.values().map(|open| &open.order) {
            let (_, count) = pools.entry(&order.cloud_pool).or_insert((&order.size, 0));
            let added = order.to.saturating_sub(order.from.unwrap_or(0));
            // Machines that the order is seen to have made are in the pool's count already.
            let landed =
                *count >= order.to && self.orders.get(&order.cloud_pool).is_some_and(|o| o.doubt_until.is_some());
            *count = count.saturating_add(if landed { 0 } else { added });
        }
        let mut sizes = BTreeMap::new();
        let approved =
            self.purchases.values().filter(|purchase| purchase.stage == Stage::Approved && !purchase.buy.dry_run);
        for (size, count) in pools.into_values().chain(approved.map(|purchase| (purchase.buy.size.as_str(), 1))) {
            let total: &mut u32 = sizes.entry(size).or_default();
            *total = total.saturating_add(count);
        }
        sizes.retain(|_, count| *count > 0);
        sizes
    }

    /// The hourly price of every machine that is committed, or a size that has none.
    pub fn hourly_cost(&self) -> Result<Money, String> {
        let cost = |(size, count): (&str, u32)| {
            self.market.price(&self.cluster, size).map(|price| price.times(count)).ok_or_else(|| size.to_owned())
        };
        self.committed().into_iter().map(cost).sum()
    }

    /// The hourly price of what the gate has yet to judge.
    pub fn proposed_cost(&self) -> Money {
        self.purchases
            .values()
            .filter(|purchase| purchase.stage == Stage::Proposed)
            .map(|purchase| purchase.buy.price)
            .sum()
    }

    /// By the limit that the gate has journalled.
    pub fn headroom(&self) -> Headroom {
        let Some(limit) = self.settings(Role::QuotaGate).max_hourly_cost else { return Headroom::Unlimited };
        match self.hourly_cost() {
            Ok(cost) => Headroom::Left { left: (limit - cost).max(Money::ZERO), limit },
            Err(size) => Headroom::Unknown { size },
        }
    }

    /// How many more machines the account can have, while a refusal for quota is remembered.
    pub fn quota_left(&self, now: Timestamp) -> Option<u32> {
        let quota = self.cloud.quota.as_ref().filter(|quota| now < quota.back_off.until)?;
        let proposed = self.purchases.values().filter(|purchase| purchase.stage == Stage::Proposed).map(|_| 1);
        Some(self.committed().into_values().chain(proposed).fold(quota.ceiling, u32::saturating_sub))
    }

    pub(super) fn lacks_min_nodes(&self) -> bool {
        self.capped && self.cluster.pools.values().any(|pool| pool.min_nodes > 0)
    }
}
