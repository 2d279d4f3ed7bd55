//! Vector bin packing by price. It knows nothing of Kubernetes, and uses whole numbers and step counts only.
//!
//! `problem` reduces the input to shapes and the bins worth buying, and `solve` runs the stages. `exact` solves small
//! jobs. Larger ones get `greedy` passes that `fill` one node at a time, `under_limits` if a limit gets in the way, and
//! then `repack`. Last, `spread` evens out replicas. `docs/design/packing.md` has the method and the figures.

mod exact;
mod fill;
mod greedy;
mod load;
mod problem;
mod remaining;
mod repack;
mod rng;
mod search;
mod solution;
mod solve;
mod spread;
#[cfg(test)]
mod tests;
mod types;
mod under_limits;

pub(crate) use self::types::{BinType, Effort, Item, Packing, PackingLimits, PoolLimit};
use self::{
    problem::Problem,
    remaining::RemainingLimits,
    types::{Leftover, LeftoverReason, Pattern},
};

/// Serves higher priority first, then as many items as it can, then seeks the lowest cost, then the fewest nodes.
///
/// The order of `items` decides only between those that are alike in all that matters to packing.
pub(crate) fn pack(items: &[Item], bins: &[BinType], limits: &PackingLimits, effort: Effort) -> Packing {
    let (remaining, minimum_bins) = RemainingLimits::new(bins, limits);
    let problem = Problem::new(items, bins, &remaining);
    let solution = solve::solve(&problem, remaining, effort);

    let mut patterns = spread::patterns(&problem, items, &solution.groups, effort);
    for (pool, bin) in minimum_bins {
        let copies = solution.remaining.below_min(pool);
        if copies > 0 {
            patterns.push(Pattern { bin, items: Vec::new(), copies });
        }
    }

    let mut unpacked: Vec<u32> = items.iter().map(|item| item.count).collect();
    for pattern in &patterns {
        for &(item, count) in &pattern.items {
            unpacked[item] -= count * pattern.copies;
        }
    }
    let leftovers = (unpacked.into_iter().enumerate())
        .filter(|&(_, count)| count > 0)
        .map(|(item, count)| Leftover { item, count, reason: leftover_reason(&items[item], bins, &solution.remaining) })
        .collect();
    Packing { patterns, leftovers }
}

fn leftover_reason(item: &Item, bins: &[BinType], remaining: &RemainingLimits) -> LeftoverReason {
    let able = || (0..bins.len()).filter(|&bin| item.fits_alone(bin, bins)).map(|bin| &bins[bin]);
    match able().min_by_key(|bin| (bin.gpu, bin.price)) {
        None => LeftoverReason::NoBinType,
        Some(cheapest) if able().all(|bin| remaining.pool_is_full(bin.pool)) => LeftoverReason::Pool(cheapest.pool),
        Some(_) if remaining.nodes_left() <= 0 && able().all(|bin| remaining.below_min(bin.pool) == 0) => {
            LeftoverReason::Nodes
        }
        Some(_) => LeftoverReason::Money,
    }
}
