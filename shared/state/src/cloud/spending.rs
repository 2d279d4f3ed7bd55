//! What the cluster costs an hour, counting what is approved and not yet built.

use loadline_types::{Money, Timestamp};

use super::census::Counted;
use crate::{Role, Stage, State};

/// How the cluster stands against `maxHourlyCost`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum CostAllowance {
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

impl CostAllowance {
    pub fn unknown_cost(size: &str) -> String {
        format!(
            "maxHourlyCost cannot be checked: the cluster has {size} nodes, and no price for them; add one in a SizeCatalog"
        )
    }
}

impl State {
    /// The hourly price of every machine that the cluster has or owes, or a size that has none.
    pub fn hourly_cost(&self) -> Result<Money, String> {
        let cost = |Counted { size, machines, .. }: Counted<'_>| {
            let price = self.inventory.price(&self.cluster, size).ok_or_else(|| size.to_owned())?;
            Ok(price.times(machines.total()))
        };
        self.census().into_values().filter(|counted| counted.machines.total() > 0).map(cost).sum()
    }

    /// The hourly price of what the gate has yet to judge.
    pub fn proposed_cost(&self) -> Money {
        self.purchases()
            .values()
            .filter(|purchase| purchase.stage == Stage::Proposed)
            .map(|purchase| purchase.buy.price)
            .sum()
    }

    /// By the limit that the gate has journalled.
    pub fn cost_allowance(&self) -> CostAllowance {
        let Some(limit) = self.settings(Role::QuotaGate).max_hourly_cost else { return CostAllowance::Unlimited };
        match self.hourly_cost() {
            Ok(cost) => CostAllowance::Left { left: (limit - cost).max(Money::ZERO), limit },
            Err(size) => CostAllowance::Unknown { size },
        }
    }

    /// Whether `maxHourlyCost` holds, and the `maxNodes` of these pools.
    pub fn is_within_limits(&self, pools: impl Fn(&str) -> bool) -> bool {
        let limit = self.settings(Role::QuotaGate).max_hourly_cost;
        let is_over = |(pool, machines): (&str, u32)| {
            pools(pool) && self.cluster.pools.get(pool).is_some_and(|it| machines > it.max_nodes)
        };
        !self.machines_by_pool().into_iter().any(is_over)
            && limit.zip(self.hourly_cost().ok()).is_none_or(|(limit, cost)| cost <= limit)
    }

    /// How many more machines the account can have, while a refusal for quota is remembered.
    pub fn quota_left(&self, now: Timestamp) -> Option<u32> {
        let quota = self.cloud.quota.as_ref().filter(|quota| now < quota.backoff.until)?;
        let proposed = self.purchases().values().filter(|purchase| purchase.stage == Stage::Proposed).map(|_| 1);
        let machines = self.census().into_values().map(|counted| counted.machines.total());
        Some(machines.chain(proposed).fold(quota.ceiling, u32::saturating_sub))
    }
}
