//! Reduces the input: merges and orders like items, and drops idle dimensions and dominated bin types.

use std::{cmp::Reverse, collections::BTreeMap};

use super::{
    remaining::{BinTerms, RemainingLimits},
    types::{BinType, Item, amount},
};

/// So many dimensions guide the search. The rest, the side dimensions, are only checked.
pub(super) const MAIN_DIMENSIONS: usize = 4;
pub(super) type Amounts = [u64; MAIN_DIMENSIONS];

/// Shapes, each with a count.
pub(super) type Counts = Vec<(usize, u32)>;

#[derive(Clone)]
pub(super) struct Shape {
    pub need: Amounts,
    pub side: Vec<(usize, u64)>,
    pub count: u32,
    pub per_node: u32,
    /// Other shapes, sorted. Both sides name each other.
    pub conflicts: Vec<usize>,
    /// Index into [`Bin::admits`].
    pub allowed_set: usize,
    /// 0 for the highest priority.
    pub tier: usize,
    /// Whether a GPU node may be bought for it.
    pub justifies_gpu: bool,
    /// The items that it stands for.
    pub members: Vec<usize>,
}

#[derive(Clone)]
pub(super) struct Bin {
    /// Index into the caller's bin types.
    pub origin: usize,
    pub terms: BinTerms,
    pub room: Amounts,
    pub side: Vec<u64>,
    pub admits: Vec<bool>,
}

#[derive(Clone)]
pub(super) struct Problem {
    /// By tier. Each fits some bin.
    pub shapes: Vec<Shape>,
    /// By rising price, and then in the caller's order.
    pub bins: Vec<Bin>,
    /// The most room that any bin has, by dimension.
    pub largest: Amounts,
}

impl Shape {
    /// Whether anything but the main dimensions keeps it off a node.
    pub(super) fn has_rules(&self) -> bool {
        self.per_node < self.count || self.excludes_others()
    }

    pub(super) fn excludes_others(&self) -> bool {
        !self.side.is_empty() || !self.conflicts.is_empty()
    }
}

impl Problem {
    pub(super) fn new(items: &[Item], types: &[BinType], remaining: &RemainingLimits) -> Self {
        let mut available: Vec<usize> =
            (0..types.len()).filter(|&t| remaining.most(remaining.terms(&types[t])) > 0).collect();
        available.retain(|&t| items.iter().any(|item| item.count > 0 && item.fits_alone(t, types)));
        available.sort_unstable_by_key(|&t| (types[t].price.max(0), t));
        let placeable: Vec<usize> = (0..items.len())
            .filter(|&i| items[i].count > 0 && available.iter().rev().any(|&t| items[i].fits_alone(t, types)))
            .collect();

        let mut allowed_sets: BTreeMap<&[bool], usize> =
            placeable.iter().map(|&i| (&items[i].allowed[..], 0)).collect();
        allowed_sets.values_mut().enumerate().for_each(|(rank, allowed_set)| *allowed_set = rank);
        let dims = Dimensions::new(items, &placeable, types, &available);
        let justifies_gpu = |item: &Item| {
            item.needs_gpu || !available.iter().rev().any(|&t| !types[t].gpu && item.fits_alone(t, types))
        };
        let mut priorities: Vec<_> = placeable.iter().map(|&i| Reverse(items[i].priority)).collect();
        priorities.sort_unstable();
        priorities.dedup();
        let shapes = placeable.iter().map(|&i| {
            let item = &items[i];
            let side = dims.side.iter().map(|&dim| amount(&item.demand, dim)).enumerate();
            let cap = if item.conflicts.contains(&i) { 1 } else { item.per_node };
            Shape {
                need: dims.main_of(&item.demand),
                side: side.filter(|&(_, need)| need > 0).collect(),
                count: item.count,
                per_node: if cap < item.count { cap } else { u32::MAX },
                conflicts: (item.conflicts.iter().filter(|&&other| other != i))
                    .filter_map(|other| placeable.binary_search(other).ok())
                    .collect(),
                allowed_set: allowed_sets[&item.allowed[..]],
                tier: priorities.partition_point(|&higher| higher < Reverse(item.priority)),
                justifies_gpu: justifies_gpu(item),
                members: vec![i],
            }
        });
        let shapes = merged(shapes.collect(), items);

        let total = shapes.iter().map(|shape| u64::from(shape.count)).sum();
        let mut bins: Vec<Bin> = Vec::new();
        for &origin in &available {
            let (terms, capacity) = (remaining.terms(&types[origin]), &types[origin].capacity);
            let room = dims.main_of(capacity);
            let side = || dims.side.iter().map(|&dim| amount(capacity, dim).min(dims.totals[dim]));
            let admits = || allowed_sets.keys().map(|allowed| allowed.get(origin) == Some(&true));
            let wanted: Amounts = std::array::from_fn(|d| dims.main.get(d).map_or(0, |&m| room[d].min(dims.totals[m])));
            let is_dominated = bins.iter().rev().any(|cheaper| {
                within(&wanted, &cheaper.room)
                    && (cheaper.terms.pool == terms.pool
                        || remaining.pool_is_free(cheaper.terms.pool, total) && remaining.below_min(terms.pool) == 0)
                    && (terms.gpu || !cheaper.terms.gpu)
                    && !(terms.gpu && remaining.bought_anyway(terms))
                    && admits().zip(&cheaper.admits).all(|(this, &that)| that || !this)
                    && side().zip(&cheaper.side).all(|(this, &that)| this <= that)
            });
            if !is_dominated {
                bins.push(Bin { origin, terms, room, side: side().collect(), admits: admits().collect() });
            }
        }
        let largest = std::array::from_fn(|d| bins.iter().map(|bin| bin.room[d]).max().unwrap_or(0));
        Self { shapes, bins, largest }
    }

    /// The sum of the counts in each tier; empty if there are none.
    pub(super) fn by_tier(&self, counts: &[(usize, u32)]) -> Vec<u64> {
        let tiers = self.shapes.last().filter(|_| !counts.is_empty()).map_or(0, |lowest| lowest.tier + 1);
        let mut sums = vec![0; tiers];
        counts.iter().for_each(|&(shape, count)| sums[self.shapes[shape].tier] += u64::from(count));
        sums
    }
}

/// Room is under 2⁶³, so one sign bit tells. Comparisons would compile to a branch each, and those are hard to predict.
pub(super) fn within(need: &Amounts, room: &Amounts) -> bool {
    (0..MAIN_DIMENSIONS).fold(0, |signs, d| signs | need[d] | room[d].wrapping_sub(need[d])) >> 63 == 0
}

/// The dimensions in which some bin can run out of room.
struct Dimensions {
    main: Vec<usize>,
    side: Vec<usize>,
    /// All demand, by the caller's dimension.
    totals: Vec<u64>,
}

impl Dimensions {
    fn new(items: &[Item], placeable: &[usize], types: &[BinType], available: &[usize]) -> Self {
        let width = placeable.iter().map(|&i| items[i].demand.len()).max().unwrap_or(0);
        let (mut totals, mut users) = (vec![0u64; width], vec![0; width]);
        for item in placeable.iter().map(|&i| &items[i]) {
            for dim in (0..item.demand.len()).filter(|&dim| item.demand[dim] > 0) {
                totals[dim] = totals[dim].saturating_add(amount(&item.demand, dim).saturating_mul(item.count.into()));
                users[dim] += 1;
            }
        }
        let (mut resources, mut side) = (Vec::new(), Vec::new());
        for dim in 0..width {
            let rooms = || available.iter().map(|&t| (amount(&types[t].capacity, dim), types[t].gpu));
            if rooms().all(|(room, _)| room >= totals[dim]) {
                continue;
            }
            // A cap that a few items share is the same on every bin, and says nothing of how large an item is.
            let most = rooms().map(|(room, _)| room).max().unwrap_or(0);
            let varies = rooms().any(|(room, _)| room > 0 && room < most);
            let only_on_gpus = rooms().all(|(room, gpu)| gpu || room == 0);
            if varies || only_on_gpus || users[dim] == placeable.len() {
                resources.push((!varies, Reverse((u128::from(totals[dim]) << 16) / u128::from(most.max(1))), dim));
            } else {
                side.push(dim);
            }
        }
        resources.sort_unstable();
        let mut main: Vec<usize> = resources.into_iter().map(|(_, _, dim)| dim).collect();
        side.extend(main.drain(main.len().min(MAIN_DIMENSIONS)..));
        Self { main, side, totals }
    }

    fn main_of(&self, amounts: &[i64]) -> Amounts {
        std::array::from_fn(|d| self.main.get(d).map_or(0, |&dim| amount(amounts, dim)))
    }
}

/// Puts the shapes in an order that depends only on what they are, and merges those that can stand in for each other.
fn merged(mut shapes: Vec<Shape>, items: &[Item]) -> Vec<Shape> {
    fn likeness(shape: &Shape) -> impl Ord {
        (shape.tier, Reverse(shape.need), &shape.side, shape.allowed_set, shape.justifies_gpu, shape.per_node)
    }
    let pairs = shapes.iter().enumerate().flat_map(|(a, shape)| shape.conflicts.iter().map(move |&b| (a, b)));
    for (a, b) in pairs.collect::<Vec<_>>() {
        shapes[b].conflicts.push(a);
    }
    for shape in &mut shapes {
        shape.conflicts.sort_unstable();
        shape.conflicts.dedup();
    }

    let keys = shapes.iter().map(|shape| {
        let item = &items[shape.members[0]];
        (likeness(shape), shape.conflicts.len(), shape.count, &item.demand, item.per_node, item.needs_gpu)
    });
    let mut ranks = ranked(&keys.collect::<Vec<_>>());
    // Shapes that are alike may still differ in what they conflict with, and in what those conflict with.
    for _ in 0..if shapes.iter().all(|shape| shape.conflicts.is_empty()) { 0 } else { 3 } {
        let keys = shapes.iter().zip(&ranks).map(|(shape, &rank)| {
            let mut conflict_ranks: Vec<usize> = shape.conflicts.iter().map(|&other| ranks[other]).collect();
            conflict_ranks.sort_unstable();
            (rank, conflict_ranks)
        });
        ranks = ranked(&keys.collect::<Vec<_>>());
    }
    let mut places = vec![0; shapes.len()];
    let mut ordered: Vec<(usize, Shape)> = shapes.into_iter().enumerate().collect();
    ordered.sort_by_cached_key(|&(index, _)| ranks[index]);

    let mut merged: Vec<Shape> = Vec::new();
    for (index, shape) in ordered {
        let twin = merged.last_mut().filter(|last| {
            shape.per_node == u32::MAX
                && last.conflicts == shape.conflicts
                && likeness(last) == likeness(&shape)
                && last.count.checked_add(shape.count).is_some()
        });
        match twin {
            Some(twin) => {
                twin.count += shape.count;
                twin.members.extend(shape.members);
            }
            None => merged.push(shape),
        }
        places[index] = merged.len() - 1;
    }
    for shape in &mut merged {
        shape.conflicts.iter_mut().for_each(|other| *other = places[*other]);
        shape.conflicts.sort_unstable();
        shape.conflicts.dedup();
    }
    merged
}

/// Each key's place in sorted order; equal keys share one.
fn ranked(keys: &[impl Ord]) -> Vec<usize> {
    let mut order: Vec<usize> = (0..keys.len()).collect();
    order.sort_unstable_by(|&a, &b| keys[a].cmp(&keys[b]));
    let mut ranks = vec![0; keys.len()];
    for pair in order.windows(2) {
        ranks[pair[1]] = ranks[pair[0]] + usize::from(keys[pair[0]] != keys[pair[1]]);
    }
    ranks
}
