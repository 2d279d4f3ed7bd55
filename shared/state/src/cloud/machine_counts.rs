//! Counts the machines that each pool has or has on order. Every limit uses this count.

use std::collections::BTreeMap;

use loadline_types::{MachineCount, NodePool};

use crate::{Stage, State};

/// The machines of one node pool, which may not exist yet.
pub(super) struct NodePoolCount<'a> {
    /// Its `CapacityPool`.
    pub(super) pool: Option<&'a str>,
    pub(super) size: &'a str,
    pub(super) machines: MachineCount,
}

impl State {
    /// By node pool. A failed purchase counts until its machine is gone, or its count is withdrawn.
    pub(super) fn machine_counts(&self) -> BTreeMap<&str, NodePoolCount<'_>> {
        let mut counts = BTreeMap::new();
        for node_pool in self.inventory.node_pools.values() {
            let pool = node_pool.owner(&self.cluster).map(|pool| pool.name.as_str());
            counts.insert(
                node_pool.name.as_str(),
                NodePoolCount { pool, size: &node_pool.size, machines: node_pool.count() },
            );
        }
        let mut awaited: BTreeMap<&str, u32> = BTreeMap::new();
        for purchase in
            self.purchases().values().filter(|purchase| purchase.machine.is_none() && !purchase.spec.dry_run)
        {
            let (buy, name) = (&purchase.spec, purchase.spec.node_pool.as_str());
            let new = || NodePoolCount { pool: Some(&buy.pool), size: &buy.size, machines: MachineCount::default() };
            match purchase.stage {
                Stage::Placed | Stage::Ordering
                    if purchase.stage == Stage::Placed || self.order_has_taken_effect(name) =>
                {
                    // A listing of the cloud may still show the count from before the order.
                    let (machines, awaited) =
                        (&mut counts.entry(name).or_insert_with(new).machines, awaited.entry(name).or_default());
                    *awaited += 1;
                    machines.not_yet_listed = machines.not_yet_listed.max(*awaited);
                }
                Stage::Approved | Stage::Ordering => counts.entry(name).or_insert_with(new).machines.approved += 1,
                _ => {}
            }
        }
        counts
    }

    fn order_has_taken_effect(&self, node_pool: &str) -> bool {
        let seen = self.orders().get(node_pool).zip(self.inventory.node_pools.get(node_pool));
        seen.is_some_and(|(open, node_pool)| open.in_flight_until.is_some() && open.order.is_met_by(node_pool.target))
    }

    /// How many machines each `CapacityPool` has or has on order, which is what `maxNodes` limits.
    pub fn machines_by_pool(&self) -> BTreeMap<&str, u32> {
        let mut totals = BTreeMap::new();
        for NodePoolCount { pool, machines, .. } in self.machine_counts().into_values() {
            if let Some(total) = pool.map(|pool| totals.entry(pool).or_insert(0_u32)) {
                *total = total.saturating_add(machines.total());
            }
        }
        totals
    }

    /// How much of a node pool's target count certainly has no machine yet, and belongs to no purchase.
    pub fn unfilled(&self, node_pool: &NodePool) -> u32 {
        let MachineCount { not_yet_listed, deleting, .. } = node_pool.count();
        let missing = if self.inventory.capabilities.target_drops_before_delete {
            not_yet_listed
        } else {
            not_yet_listed.saturating_sub(deleting)
        };
        let awaited = self.purchases().values().filter(|purchase| {
            matches!(purchase.stage, Stage::Ordering | Stage::Placed)
                && purchase.machine.is_none()
                && purchase.spec.node_pool == node_pool.name
        });
        missing - awaited.take(missing as usize).map(|_| 1).sum::<u32>()
    }
}
