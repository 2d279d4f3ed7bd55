//! What the cluster costs an hour, counting what is approved and not yet built.

use loadline_types::{Money, Timestamp};

use super::machine_counts::NodePoolCount;
use crate::{Role, Stage, State};

/// What is left of `maxHourlyCost`.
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
    /// The hourly price of every machine that the cluster has or has on order. The error names a size with no price.
    pub fn hourly_cost(&self) -> Result<Money, String> {
        let cost = |NodePoolCount { size, machines, .. }: NodePoolCount<'_>| {
            let price = self.inventory.price(&self.cluster, size).ok_or_else(|| size.to_owned())?;
            Ok(price.times(machines.total()))
        };
        self.machine_counts().into_values().filter(|counted| counted.machines.total() > 0).map(cost).sum()
    }

    /// The hourly price of the purchases that quota-gate has yet to approve or refuse.
    pub fn proposed_cost(&self) -> Money {
        self.purchases()
            .values()
            .filter(|purchase| purchase.stage == Stage::Proposed)
            .map(|purchase| purchase.spec.price)
            .sum()
    }

    /// Goes by the limit in quota-gate's journalled settings.
    pub fn cost_allowance(&self) -> CostAllowance {
        let Some(limit) = self.settings(Role::QuotaGate).max_hourly_cost else { return CostAllowance::Unlimited };
        match self.hourly_cost() {
            Ok(cost) => CostAllowance::Left { left: (limit - cost).max(Money::ZERO), limit },
            Err(size) => CostAllowance::Unknown { size },
        }
    }

    /// Whether the cluster is within `maxHourlyCost`, and these pools are within their `maxNodes`.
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
        let machines = self.machine_counts().into_values().map(|counted| counted.machines.total());
        Some(machines.chain(proposed).fold(quota.ceiling, u32::saturating_sub))
    }
}
