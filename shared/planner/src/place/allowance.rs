//! What may still be bought.

use loadline_types::{Money, Phase, Pool};

use crate::{
    ProvisionLimits,
    layout::{Layout, NodeState},
    pack,
    world::World,
};

/// Why an offer cannot be bought. Where several offers fit a pod, the first of these is the one to tell.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Barrier {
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
    pub room: Vec<i64>,
    /// By pool: nodes missing to `minNodes`. Negative above it.
    pub short: Vec<i64>,
    pub nodes: Option<i64>,
    pub money: Option<i64>,
}

impl Allowance {
    /// Nodes that the layout removes are not counted.
    pub(crate) fn new(layout: &Layout, limits: ProvisionLimits) -> Self {
        let pools = &layout.world.pools;
        let hostless =
            |pool: &Pool| layout.world.snapshot.hostless.get(&pool.name).map_or(0, |count| i64::from(*count));
        let mut room: Vec<i64> = pools.iter().map(|pool| i64::from(pool.max_nodes) - hostless(pool)).collect();
        let mut short: Vec<i64> = pools.iter().map(|pool| pool.min_nodes.into()).collect();
        for spot in layout.spots.iter().filter(|spot| matches!(spot.node_state, NodeState::Open | NodeState::Shut)) {
            let site = &layout.world.sites[spot.site];
            if let Some(pool) = site.pool {
                room[pool] -= 1;
                short[pool] -= i64::from(site.phase != Some(Phase::Leaving));
            }
        }
        Self { room, short, nodes: limits.nodes.map(i64::from), money: limits.hourly.map(Money::millionths) }
    }

    pub(crate) fn barrier(&self, world: &World, offer: usize) -> Option<Barrier> {
        let site = &world.sites[offer];
        let Some(pool) = site.pool.filter(|pool| world.pools[*pool].scale_up.enabled) else {
            return Some(Barrier::Policy);
        };
        if self.room[pool] <= 0 {
            return Some(Barrier::MaxNodes);
        }
        if world.snapshot.offers[offer - world.hosts()].unavailable.is_some() {
            return Some(Barrier::Unavailable);
        }
        let Some(price) = site.price else { return Some(Barrier::NoPrice) };
        if self.nodes.is_some_and(|left| left <= 0) {
            return Some(Barrier::CloudQuota);
        }
        self.money.is_some_and(|left| price > left).then_some(Barrier::Money)
    }

    /// Cheapest first. Between equals, an adopted cloud pool wins, and then the snapshot's order.
    pub(crate) fn for_sale(&self, world: &World) -> Vec<usize> {
        let mut offers: Vec<usize> = world.offers().filter(|offer| self.barrier(world, *offer).is_none()).collect();
        offers.sort_by_key(|offer| (world.sites[*offer].price, !world.snapshot.offers[offer - world.hosts()].adopted));
        offers
    }

    /// Records the purchase of so many nodes; a negative count gives them back.
    pub(crate) fn take(&mut self, world: &World, site: usize, count: i64) {
        let site = &world.sites[site];
        if let Some(pool) = site.pool {
            self.room[pool] -= count;
            self.short[pool] -= count;
        }
        self.nodes = self.nodes.map(|left| left - count);
        self.money = self.money.map(|left| left.saturating_sub(site.price.unwrap_or(0).saturating_mul(count)));
    }

    /// What is left after the nodes that the layout has added from this spot on.
    pub(crate) fn after(&self, layout: &Layout, first: usize) -> Self {
        let mut left = self.clone();
        layout.added_since(first).for_each(|spot| left.take(layout.world, layout.spots[spot].site, 1));
        left
    }

    pub(crate) fn missing(&self) -> i64 {
        self.short.iter().map(|short| short.max(&0)).sum()
    }

    /// The offers that bring each pool to its `minNodes`, as far as the limits allow. GPUs are the last choice.
    pub(crate) fn top_up(&self, world: &World) -> Vec<usize> {
        if self.missing() == 0 {
            return Vec::new();
        }
        let mut offers = self.for_sale(world);
        offers.sort_by_key(|offer| world.sites[*offer].has_gpu());
        let (mut left, mut bought) = (self.clone(), Vec::new());
        for offer in offers {
            let short = |left: &Self| world.sites[offer].pool.is_some_and(|pool| left.short[pool] > 0);
            while short(&left) && left.barrier(world, offer).is_none() {
                left.take(world, offer, 1);
                bought.push(offer);
            }
        }
        bought
    }

    pub(super) fn for_packing(&self) -> pack::Limits {
        let count = |count: i64| u32::try_from(count.max(0)).unwrap_or(u32::MAX);
        let pool = |(room, short): (&i64, &i64)| pack::PoolLimit {
            at_least: count(*short.min(room)),
            at_most: Some(count(*room)),
        };
        let pools = self.room.iter().zip(&self.short).map(pool).collect();
        pack::Limits { pools, nodes: self.nodes.map(count), money: self.money }
    }
}
