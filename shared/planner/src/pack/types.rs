//! Defines the packer's input and result.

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
    /// Without this it only uses spare room on a GPU bin type, unless no other type can be had for it.
    pub needs_gpu: bool,
}

impl Item {
    pub(super) fn fits_alone(&self, bin: usize, bins: &[BinType]) -> bool {
        self.per_node > 0
            && self.allowed.get(bin) == Some(&true)
            && (0..self.demand.len()).all(|dim| amount(&self.demand, dim) <= amount(&bins[bin].capacity, dim))
    }
}

/// A type of node that can be bought. Between equally good types, the earlier one wins.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct BinType {
    /// Room for items, by dimension. Missing and negative amounts count as zero.
    pub capacity: Vec<i64>,
    /// In millionths, for the same period as [`PackingLimits::money`].
    pub price: i64,
    /// Index into [`PackingLimits::pools`]. A pool that has no entry there has no limit.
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
pub(crate) struct PackingLimits {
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
pub(crate) enum LeftoverReason {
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

/// The pods of one item that got no node.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Leftover {
    pub item: usize,
    pub count: u32,
    pub reason: LeftoverReason,
}

/// What to buy. Every item is in a pattern or left over, once.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[must_use]
pub(crate) struct Packing {
    pub patterns: Vec<Pattern>,
    /// By rising item index.
    pub leftovers: Vec<Leftover>,
}

pub(super) fn amount(amounts: &[i64], dim: usize) -> u64 {
    amounts.get(dim).map_or(0, |&amount| amount.max(0).unsigned_abs())
}
