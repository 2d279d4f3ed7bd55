//! Tracks the nodes and money that the limits still allow during packing.

use super::types::{BinType, PackingLimits};

const UNLIMITED_NODES: i64 = 1 << 50;
const UNLIMITED_MONEY: i128 = 1 << 120;

/// What the limits need to know of a bin type.
#[derive(Clone, Copy, Debug)]
pub(super) struct BinTerms {
    pub price: i64,
    pub pool: usize,
    pub gpu: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Pool {
    left: i64,
    /// Nodes short of the minimum; negative once past it, so that a purchase can be undone.
    below_min: i64,
    /// The price of the node that would make up the minimum.
    prepaid: i64,
}

/// The nodes and money for each pool's minimum are reserved at the start. So a node that counts towards a minimum is
/// charged only what it costs beyond the empty one that it replaces, and the plan that leaves most money is cheapest.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct RemainingLimits {
    /// The last stands for all pools that have no limit.
    pools: Vec<Pool>,
    nodes: i64,
    gpu_nodes: i64,
    money: i128,
}

impl RemainingLimits {
    /// Also returns each pool that has a minimum, with the bin type that makes it up.
    pub(super) fn new(bins: &[BinType], limits: &PackingLimits) -> (Self, Vec<(usize, usize)>) {
        let most = |limit: Option<u32>| limit.map_or(UNLIMITED_NODES, i64::from);
        let lefts = limits.pools.iter().map(|pool| most(pool.at_most)).chain([UNLIMITED_NODES]);
        let mut remaining = Self {
            pools: lefts.map(|left| Pool { left, below_min: 0, prepaid: 0 }).collect(),
            nodes: most(limits.nodes),
            gpu_nodes: UNLIMITED_NODES,
            money: limits.money.map_or(UNLIMITED_MONEY, |money| money.max(0).into()),
        };
        let mut minimum_bins = Vec::new();
        for (pool, limit) in limits.pools.iter().enumerate().filter(|(_, limit)| limit.at_least > 0) {
            let in_pool = (0..bins.len()).filter(|&bin| bins[bin].pool == pool);
            let Some(bin) = in_pool.min_by_key(|&bin| (bins[bin].gpu, bins[bin].price)) else { continue };
            let terms = remaining.terms(&bins[bin]);
            let below_min = i64::from(limit.at_least.min(remaining.most(terms)));
            remaining.pools[pool].below_min = below_min;
            remaining.pools[pool].prepaid = if below_min > 0 { terms.price } else { 0 };
            remaining.nodes -= below_min;
            remaining.money -= i128::from(below_min) * i128::from(terms.price);
            minimum_bins.push((pool, bin));
        }
        (remaining, minimum_bins)
    }

    pub(super) fn terms(&self, bin: &BinType) -> BinTerms {
        BinTerms { price: bin.price.max(0), pool: bin.pool.min(self.pools.len() - 1), gpu: bin.gpu }
    }

    pub(super) fn pool_count(&self) -> usize {
        self.pools.len()
    }

    pub(super) fn below_min(&self, pool: usize) -> u32 {
        self.pools.get(pool).map_or(0, |pool| clamped(pool.below_min.into()))
    }

    pub(super) fn pool_is_full(&self, pool: usize) -> bool {
        self.pools.get(pool).is_some_and(|pool| pool.left <= 0)
    }

    /// Whether the pool's own limits can make no difference to a job of so many items.
    pub(super) fn pool_is_free(&self, pool: usize, items: u64) -> bool {
        self.pools[pool].below_min <= 0 && i128::from(self.pools[pool].left) >= i128::from(items)
    }

    pub(super) fn nodes_left(&self) -> i64 {
        self.nodes
    }

    pub(super) fn money_left(&self) -> i128 {
        self.money
    }

    /// The most by which a charge can be below its price.
    pub(super) fn largest_discount(&self) -> i64 {
        self.pools.iter().filter(|pool| pool.below_min > 0).map(|pool| pool.prepaid).max().unwrap_or(0)
    }

    /// What the next such node adds to the bill.
    pub(super) fn charge(&self, terms: BinTerms) -> i64 {
        let pool = &self.pools[terms.pool];
        if pool.below_min > 0 { terms.price - pool.prepaid } else { terms.price }
    }

    /// Whether the next such node is one that its pool's minimum would buy anyway.
    pub(super) fn bought_anyway(&self, terms: BinTerms) -> bool {
        self.pools[terms.pool].below_min > 0 && self.pools[terms.pool].prepaid == terms.price
    }

    /// How many such nodes can be bought at the present charge.
    pub(super) fn most(&self, terms: BinTerms) -> u32 {
        let pool = &self.pools[terms.pool];
        let mut most = pool.left.min(if pool.below_min > 0 { pool.below_min } else { self.nodes });
        if terms.gpu {
            most = most.min(self.gpu_nodes);
        }
        let (most, charge) = (i128::from(most), i128::from(self.charge(terms)));
        clamped(if charge > 0 && most * charge > self.money { self.money / charge } else { most })
    }

    /// Buys nodes, or reverses that if `copies` is negative. It does not check the limits.
    pub(super) fn take(&mut self, terms: BinTerms, copies: i64) {
        let pool = &mut self.pools[terms.pool];
        let settled = pool.below_min.max(0) - (pool.below_min - copies).max(0);
        pool.below_min -= copies;
        pool.left -= copies;
        self.nodes -= copies - settled;
        self.money -= i128::from(copies) * i128::from(terms.price) - i128::from(settled) * i128::from(pool.prepaid);
        if terms.gpu {
            self.gpu_nodes -= copies;
        }
    }

    pub(super) fn is_overdrawn(&self) -> bool {
        self.nodes < 0 || self.gpu_nodes < 0 || self.money < 0 || self.pools.iter().any(|pool| pool.left < 0)
    }

    pub(super) fn limit_gpu_nodes(&mut self, most: Option<i64>) {
        self.gpu_nodes = most.unwrap_or(UNLIMITED_NODES);
    }

    /// The same minimums, and no other limit.
    pub(super) fn without_maximums(&self) -> Self {
        self.canonical(0)
    }

    /// Drops the money, and the counts that so many items cannot use up. Equal results allow the same further
    /// purchases.
    pub(super) fn canonical(&self, items: u32) -> Self {
        let blur = |left: i64| if left >= i64::from(items) { UNLIMITED_NODES } else { left };
        let pools =
            self.pools.iter().map(|pool| Pool { left: blur(pool.left), below_min: pool.below_min.max(0), ..*pool });
        Self {
            pools: pools.collect(),
            nodes: blur(self.nodes),
            gpu_nodes: blur(self.gpu_nodes),
            money: UNLIMITED_MONEY,
        }
    }
}

fn clamped(count: i128) -> u32 {
    u32::try_from(count.max(0)).unwrap_or(u32::MAX)
}
