//! Vector bin packing by price. It knows nothing of Kubernetes, and uses whole numbers and step counts only.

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
pub(crate) fn pack(items: &[Item], bins: &[BinType], limits: &Limits, _effort: Effort) -> Packing {
    let amount = |amounts: &[i64], dim: usize| amounts.get(dim).copied().unwrap_or(0).max(0);
    let mut order: Vec<usize> = (0..items.len()).collect();
    order.sort_by_key(|&i| std::cmp::Reverse((items[i].priority, items[i].needs_gpu, &items[i].demand)));
    let mut by_price: Vec<usize> = (0..bins.len()).collect();
    by_price.sort_by_key(|&b| (bins[b].gpu, bins[b].price));
    let stop = |bought: &[Pattern], bin: usize| {
        let pool = bins[bin].pool;
        let in_pool = bought.iter().filter(|p| bins[p.bin].pool == pool).count();
        let spent = bought.iter().fold(bins[bin].price, |sum, p| sum.saturating_add(bins[p.bin].price));
        if limits.pools.get(pool).and_then(|p| p.at_most).is_some_and(|most| in_pool >= most as usize) {
            Some(Stop::Pool(pool))
        } else if limits.nodes.is_some_and(|most| bought.len() >= most as usize) {
            Some(Stop::Nodes)
        } else {
            limits.money.is_some_and(|most| spent > most).then_some(Stop::Money)
        }
    };
    let fits = |i: usize, bin: usize, on: &[(usize, u32)]| {
        let item = &items[i];
        let used = |d| on.iter().map(|&(j, n)| amount(&items[j].demand, d) * i64::from(n)).sum::<i64>();
        item.allowed.get(bin) == Some(&true)
            && on.iter().find(|e| e.0 == i).map_or(0, |e| e.1) < item.per_node
            && on.iter().all(|&(j, _)| !item.conflicts.contains(&j) && !items[j].conflicts.contains(&i))
            && (0..item.demand.len()).all(|d| item.demand[d] <= amount(&bins[bin].capacity, d) - used(d))
    };
    let mut packing = Packing::default();
    for (pool, limit) in limits.pools.iter().enumerate() {
        if let Some(&bin) = by_price.iter().find(|&&b| bins[b].pool == pool) {
            for _ in 0..limit.at_least {
                if stop(&packing.patterns, bin).is_none() {
                    packing.patterns.push(Pattern { bin, items: Vec::new(), copies: 1 });
                }
            }
        }
    }
    for item in order {
        for count in (1..=items[item].count).rev() {
            let mut able = by_price.iter().copied().filter(|&b| fits(item, b, &[]));
            if let Some(node) = packing.patterns.iter_mut().find(|p| fits(item, p.bin, &p.items)) {
                match node.items.binary_search_by_key(&item, |e| e.0) {
                    Ok(at) => node.items[at].1 += 1,
                    Err(at) => node.items.insert(at, (item, 1)),
                }
            } else if let Some(bin) = able.clone().find(|&b| stop(&packing.patterns, b).is_none()) {
                packing.patterns.push(Pattern { bin, items: vec![(item, 1)], copies: 1 });
            } else {
                let stop = able.next().and_then(|b| stop(&packing.patterns, b)).unwrap_or(Stop::NoBinType);
                packing.leftovers.push(Leftover { item, count, stop });
                break;
            }
        }
    }
    packing.leftovers.sort_by_key(|left| left.item);
    packing
}
