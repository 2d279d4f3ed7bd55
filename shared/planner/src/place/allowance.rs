//! Tracks what the pool, cloud and cost limits still allow a scale-up to add.

use loadline_types::{Money, Phase, Pool};

use crate::{
    ScaleUpLimits,
    layout::{Layout, NodeState},
    pack,
    world::World,
};

/// Why an offer cannot be provisioned. Where several offers fit a pod, the earliest variant is reported.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum OfferBlocker {
    Money,
    CloudQuota,
    Unavailable,
    MaxNodes,
    Policy,
    NoPrice,
}

#[derive(Clone)]
pub(crate) struct Allowance {
    /// By pool: further nodes up to `maxNodes`. Negative above it.
    pub below_max: Vec<i64>,
    /// By pool: nodes missing to `minNodes`. Negative above it.
    pub below_min: Vec<i64>,
    pub nodes: Option<i64>,
    pub money: Option<i64>,
}

impl Allowance {
    /// Nodes that the layout removes are not counted.
    pub(crate) fn new(layout: &Layout, limits: ScaleUpLimits) -> Self {
        let pools = &layout.world.pools;
        let hostless =
            |pool: &Pool| layout.world.snapshot.hostless.get(&pool.name).map_or(0, |count| i64::from(*count));
        let mut below_max: Vec<i64> = pools.iter().map(|pool| i64::from(pool.max_nodes) - hostless(pool)).collect();
        let mut below_min: Vec<i64> = pools.iter().map(|pool| pool.min_nodes.into()).collect();
        for node in
            layout.nodes.iter().filter(|node| matches!(node.state, NodeState::Schedulable | NodeState::Unschedulable))
        {
            let node_info = &layout.world.node_infos[node.node_info];
            if let Some(pool) = node_info.pool {
                below_max[pool] -= 1;
                below_min[pool] -= i64::from(node_info.phase != Some(Phase::Leaving));
            }
        }
        Self { below_max, below_min, nodes: limits.nodes.map(i64::from), money: limits.hourly.map(Money::millionths) }
    }

    pub(crate) fn offer_blocker(&self, world: &World, offer: usize) -> Option<OfferBlocker> {
        let node_info = &world.node_infos[offer];
        let Some(pool) = node_info.pool.filter(|pool| world.pools[*pool].scale_up.enabled) else {
            return Some(OfferBlocker::Policy);
        };
        if self.below_max[pool] <= 0 {
            return Some(OfferBlocker::MaxNodes);
        }
        if world.snapshot.offers[offer - world.hosts()].unavailable.is_some() {
            return Some(OfferBlocker::Unavailable);
        }
        let Some(price) = node_info.price else { return Some(OfferBlocker::NoPrice) };
        if self.nodes.is_some_and(|left| left <= 0) {
            return Some(OfferBlocker::CloudQuota);
        }
        self.money.is_some_and(|left| price > left).then_some(OfferBlocker::Money)
    }

    /// The offers that can be provisioned, cheapest first. Between equals, an adopted node pool wins, and then the
    /// snapshot's order.
    pub(crate) fn available_offers(&self, world: &World) -> Vec<usize> {
        let mut offers: Vec<usize> =
            world.offers().filter(|offer| self.offer_blocker(world, *offer).is_none()).collect();
        offers.sort_by_key(|offer| {
            (world.node_infos[*offer].price, !world.snapshot.offers[offer - world.hosts()].adopted)
        });
        offers
    }

    /// Records that so many nodes are added; a negative count reverses that.
    pub(crate) fn take(&mut self, world: &World, node_info: usize, count: i64) {
        let node_info = &world.node_infos[node_info];
        if let Some(pool) = node_info.pool {
            self.below_max[pool] -= count;
            self.below_min[pool] -= count;
        }
        self.nodes = self.nodes.map(|left| left - count);
        self.money = self.money.map(|left| left.saturating_sub(node_info.price.unwrap_or(0).saturating_mul(count)));
    }

    /// What is left after the nodes that the layout has added from this node on.
    pub(crate) fn after(&self, layout: &Layout, first_new: usize) -> Self {
        let mut left = self.clone();
        layout.added_since(first_new).for_each(|node| left.take(layout.world, layout.nodes[node].node_info, 1));
        left
    }

    pub(crate) fn missing(&self) -> i64 {
        self.below_min.iter().map(|below_min| below_min.max(&0)).sum()
    }

    /// The offers that bring each pool to its `minNodes`, as far as the limits allow. GPUs are the last choice.
    pub(crate) fn top_up(&self, world: &World) -> Vec<usize> {
        if self.missing() == 0 {
            return Vec::new();
        }
        let mut offers = self.available_offers(world);
        offers.sort_by_key(|offer| world.node_infos[*offer].has_gpu());
        let (mut left, mut bought) = (self.clone(), Vec::new());
        for offer in offers {
            let is_below_min = |left: &Self| world.node_infos[offer].pool.is_some_and(|pool| left.below_min[pool] > 0);
            while is_below_min(&left) && left.offer_blocker(world, offer).is_none() {
                left.take(world, offer, 1);
                bought.push(offer);
            }
        }
        bought
    }

    pub(super) fn for_packing(&self) -> pack::PackingLimits {
        let count = |count: i64| u32::try_from(count.max(0)).unwrap_or(u32::MAX);
        let pool = |(below_max, below_min): (&i64, &i64)| pack::PoolLimit {
            at_least: count(*below_min.min(below_max)),
            at_most: Some(count(*below_max)),
        };
        let pools = self.below_max.iter().zip(&self.below_min).map(pool).collect();
        pack::PackingLimits { pools, nodes: self.nodes.map(count), money: self.money }
    }
}
