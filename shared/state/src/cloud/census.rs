//! The one answer to how many machines each pool has or owes.

use std::collections::BTreeMap;

use loadline_types::{MachineCount, NodePool, ScaleUp, Timestamp};

use crate::{Stage, State};

/// One cloud pool, which may not exist yet.
pub(super) struct Counted<'a> {
    /// Its `CapacityPool`.
    pub(super) pool: Option<&'a str>,
    pub(super) size: &'a str,
    pub(super) machines: MachineCount,
}

impl State {
    /// By cloud pool. A failed purchase counts until its machine is gone, or its count is withdrawn.
    pub(super) fn census(&self) -> BTreeMap<&str, Counted<'_>> {
        let mut census = BTreeMap::new();
        for cloud in self.inventory.pools.values() {
            let pool = cloud.owner(&self.cluster).map(|pool| pool.name.as_str());
            census.insert(cloud.name.as_str(), Counted { pool, size: &cloud.size, machines: cloud.count() });
        }
        let mut awaited: BTreeMap<&str, u32> = BTreeMap::new();
        for purchase in self.purchases().values().filter(|purchase| purchase.machine.is_none() && !purchase.buy.dry_run)
        {
            let (buy, name) = (&purchase.buy, purchase.buy.node_pool.as_str());
            let new = || Counted { pool: Some(&buy.pool), size: &buy.size, machines: MachineCount::default() };
            match purchase.stage {
                Stage::Placed | Stage::Ordering if purchase.stage == Stage::Placed || self.order_has_landed(name) => {
                    // A look may show the count as it was before the order.
                    let (machines, awaited) =
                        (&mut census.entry(name).or_insert_with(new).machines, awaited.entry(name).or_default());
                    *awaited += 1;
                    machines.unlisted = machines.unlisted.max(*awaited);
                }
                Stage::Approved | Stage::Ordering => census.entry(name).or_insert_with(new).machines.approved += 1,
                _ => {}
            }
        }
        census
    }

    fn order_has_landed(&self, node_pool: &str) -> bool {
        let seen = self.orders().get(node_pool).zip(self.inventory.pools.get(node_pool));
        seen.is_some_and(|(open, cloud)| open.doubt_until.is_some() && open.order.is_met_by(cloud.target))
    }

    /// How many machines each `CapacityPool` has or owes, which is what `maxNodes` limits.
    pub fn machines_by_pool(&self) -> BTreeMap<&str, u32> {
        let mut totals = BTreeMap::new();
        for Counted { pool, machines, .. } in self.census().into_values() {
            if let Some(total) = pool.map(|pool| totals.entry(pool).or_insert(0_u32)) {
                *total = total.saturating_add(machines.total());
            }
        }
        totals
    }

    /// How much of a cloud pool's count is certainly no machine yet, and is awaited by no purchase.
    pub fn unfilled(&self, cloud: &NodePool) -> u32 {
        let MachineCount { unlisted, deleting, .. } = cloud.count();
        let missing = unlisted.saturating_sub(deleting);
        let awaited = self.purchases().values().filter(|purchase| {
            matches!(purchase.stage, Stage::Ordering | Stage::Placed)
                && purchase.machine.is_none()
                && purchase.buy.node_pool == cloud.name
        });
        missing - awaited.take(missing as usize).map(|_| 1).sum::<u32>()
    }

    /// From when such a count is not expected to be filled any more.
    pub fn unfilled_is_overdue_at(&self, cloud: &NodePool) -> Option<Timestamp> {
        let unfilled = self.cloud.unfilled.get(&cloud.name).filter(|_| self.unfilled(cloud) > 0)?;
        let timeout = cloud.owner(&self.cluster).map_or(ScaleUp::default().timeout, |pool| pool.scale_up.timeout);
        Some(if unfilled.abandoned { unfilled.since } else { unfilled.since + timeout })
    }
}
