//! Vector bin packing by price. It knows nothing of Kubernetes, and uses whole numbers and step counts only.
//!
//! `problem` reduces the input to shapes and the bins worth buying. `exact` solves small jobs. Larger ones get greedy
//! `pass`es that `fill` one node at a time, `scarce` if a limit gets in the way, and then `repack`. Last, `spread`
//! evens out replicas. `docs/packing.md` has the method and the figures.

mod exact;
mod fill;
mod ledger;
mod load;
mod pass;
mod problem;
mod repack;
mod scarce;
mod search;
mod spread;
#[cfg(test)]
mod tests;

use ledger::Ledger;
use problem::Problem;

/// Pods that are alike in everything that matters to packing.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Item {
    /// What one takes, by dimension. Missing and negative amounts count as zero; `i64::MAX` is safe.
    pub demand: Vec<i64>,
    pub count: u32,
    /// By bin type, whether it may go there, room aside. A missing entry means no.
    pub allowed: Vec<bool>,
    /// The most on one node; `u32::MAX` for no cap. A cap that several items share is an extra dimension.
    pub per_node: u32,
    /// Other items that it never shares a node with. Either side may name the other; naming itself caps it at one.
    pub conflicts: Vec<usize>,
    /// Under a limit, higher goes first.
    pub priority: i32,
    /// Without this it only rides along on a GPU bin type, unless no other type can be had for it.
    pub needs_gpu: bool,
}

/// A kind of node that can be bought. Between equally good types, the earlier one wins.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct BinType {
    /// Room for items, by dimension. Missing and negative amounts count as zero.
    pub capacity: Vec<i64>,
    /// In millionths, for the same period as [`Limits::money`].
    pub price: i64,
    /// Index into [`Limits::pools`]. A pool that has no entry there has no limit.
    pub pool: usize,
    pub gpu: bool,
}

/// How many further nodes one pool may get, and must get.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct PoolLimit {
    /// Bought even if they stay empty, as far as the limits allow.
    pub at_least: u32,
    pub at_most: Option<u32>,
}

/// Bounds on what is bought. The default has none.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Limits {
    pub pools: Vec<PoolLimit>,
    /// Further nodes in all.
    pub nodes: Option<u32>,
    /// The most that the prices may add up to.
    pub money: Option<i64>,
}

/// How many steps the search may take.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Effort {
    /// For callers that ask many small questions.
    Quick,
    Full,
}

/// Why items were left over.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Stop {
    /// No allowed bin type holds even one.
    NoBinType,
    /// Every pool that could hold one is at its most; this is the pool of the cheapest such type.
    Pool(usize),
    Nodes,
    Money,
}

/// Nodes of one type with the same contents.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Pattern {
    pub bin: usize,
    /// Each item's index and how many of it are on one node, by rising index. Empty for a pool's bare minimum.
    pub items: Vec<(usize, u32)>,
    pub copies: u32,
}

/// Those of one item that got no node.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Leftover {
    pub item: usize,
    pub count: u32,
    pub stop: Stop,
}

/// What to buy. Every item is in a pattern or left over, once.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[must_use]
pub(crate) struct Packing {
    pub patterns: Vec<Pattern>,
    /// By rising item index.
    pub leftovers: Vec<Leftover>,
}

/// Serves higher priority first, then as many items as it can, then seeks the lowest cost, then the fewest nodes.
///
/// The order of `items` decides only between those that are alike in all that matters to packing.
pub(crate) fn pack(items: &[Item], bins: &[BinType], limits: &Limits, effort: Effort) -> Packing {
    let (ledger, minimum_bins) = Ledger::open(bins, limits);
    let problem = Problem::new(items, bins, &ledger);
    let solution = search::solve(&problem, ledger, effort);

    let mut patterns = spread::patterns(&problem, items, &solution.groups, effort);
    for (pool, bin) in minimum_bins {
        let copies = solution.ledger.pending_effects(pool);
        if copies > 0 {
            patterns.push(Pattern { bin, items: Vec::new(), copies });
        }
    }

    let mut waiting: Vec<u32> = items.iter().map(|item| item.count).collect();
    for pattern in &patterns {
        for &(item, count) in &pattern.items {
            waiting[item] -= count * pattern.copies;
        }
    }
    let leftovers = (waiting.into_iter().enumerate())
        .filter(|&(_, count)| count > 0)
        .map(|(item, count)| Leftover { item, count, stop: stop(&items[item], bins, &solution.ledger) })
        .collect();
    Packing { patterns, leftovers }
}

fn stop(item: &Item, bins: &[BinType], ledger: &Ledger) -> Stop {
    let able = || (0..bins.len()).filter(|&bin| item.fits_alone(bin, bins)).map(|bin| &bins[bin]);
    match able().min_by_key(|bin| (bin.gpu, bin.price)) {
        None => Stop::NoBinType,
        Some(cheapest) if able().all(|bin| ledger.pool_is_full(bin.pool)) => Stop::Pool(cheapest.pool),
        Some(_) if ledger.nodes_left() <= 0 && able().all(|bin| ledger.pending_effects(bin.pool) == 0) => Stop::Nodes,
        Some(_) => Stop::Money,
    }
}

impl Item {
    fn fits_alone(&self, bin: usize, bins: &[BinType]) -> bool {
        self.per_node > 0
            && self.allowed.get(bin) == Some(&true)
            && (0..self.demand.len()).all(|dim| amount(&self.demand, dim) <= amount(&bins[bin].capacity, dim))
    }
}

fn amount(amounts: &[i64], dim: usize) -> u64 {
    amounts.get(dim).map_or(0, |&amount| amount.max(0).unsigned_abs())
}
