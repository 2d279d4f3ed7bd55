//! Guesses, by arithmetic alone, which nodes could be replaced together for less.

use std::{cmp::Reverse, collections::BTreeSet};

use crate::layout::Layout;

/// The most nodes in one replacement.
pub(super) const LARGEST_GROUP: usize = 12;
/// A node is grouped with others among this many neighbours, in order of wasted cost.
const WINDOW: usize = 48;
/// Groups are grown to fill so many of the sizes.
const SIZES: usize = 32;
/// Every pair of so many of the most wasteful nodes is tried.
const PAIRED: usize = 24;

const WHOLE: i128 = 1 << 20;

/// An empty node of an offer.
#[derive(Clone)]
pub(super) struct Size {
    pub offer: usize,
    pub price: i128,
    pub free: Vec<i128>,
}

impl Size {
    pub(super) fn of(layout: &mut Layout, offer: usize) -> Self {
        let savepoint = layout.savepoint();
        let node = layout.add_node(offer);
        let free = layout.nodes[node].free.clone();
        layout.undo(savepoint);
        Self { offer, price: layout.world.node_infos[offer].price.unwrap_or(0).into(), free }
    }

    /// The largest share of any resource that the load takes, if the size has them all.
    fn share(&self, load: &[i128]) -> Option<i128> {
        let asked = load.iter().zip(&self.free).filter(|(amount, _)| **amount > 0);
        asked
            .map(|(amount, room)| (*room > 0).then(|| amount * WHOLE / room))
            .try_fold(0, |most, it| Some(most.max(it?)))
    }

    /// What the load would cost on this size, if nodes could be bought in parts.
    pub(super) fn price_of(&self, load: &[i128]) -> Option<i128> {
        Some(self.share(load)?.saturating_mul(self.price) / WHOLE)
    }

    pub(super) fn has_room_for(&self, load: &[i128]) -> bool {
        load.iter().zip(&self.free).all(|(amount, room)| amount <= room || *amount == 0)
    }
}

pub(super) fn load_of(layout: &Layout, pods: impl Iterator<Item = usize>) -> Vec<i128> {
    let mut load = vec![0; layout.world.dimensions.len()];
    for pod in pods {
        load.iter_mut().zip(&layout.world.class_of(pod).demand).for_each(|(sum, amount)| *sum += i128::from(*amount));
    }
    load
}

/// What the load would cost on the size that suits it best.
pub(super) fn fair_price(sizes: &[Size], load: &[i128]) -> Option<i128> {
    sizes.iter().filter_map(|size| size.price_of(load)).min()
}

pub(super) struct Groups {
    /// The nodes, most wasteful first.
    pub order: Vec<usize>,
    /// Groups to try on one new node, likeliest first.
    pub onto_one: Vec<Vec<usize>>,
    /// Groups to repack onto several new nodes.
    pub onto_several: Vec<Vec<usize>>,
}

struct Candidate {
    node: usize,
    price: i128,
    load: Vec<i128>,
}

pub(super) fn propose(layout: &Layout, nodes: &[usize], sizes: &[Size]) -> Groups {
    let to_candidate = |node: &usize| Candidate {
        node: *node,
        price: layout.node_info(*node).price_or_minimum().into(),
        load: load_of(layout, layout.pods_to_reschedule(*node)),
    };
    let mut candidates: Vec<Candidate> = nodes.iter().map(to_candidate).collect();
    candidates.sort_by_cached_key(|candidate| {
        (fair_price(sizes, &candidate.load).map_or(i128::MAX, |fair| fair - candidate.price), candidate.node)
    });
    let order: Vec<usize> = candidates.iter().map(|candidate| candidate.node).collect();

    let is_dominated = |index: usize| sizes[..index].iter().any(|cheaper| cheaper.has_room_for(&sizes[index].free));
    let worthy: Vec<&Size> =
        (0..sizes.len()).filter(|index| !is_dominated(*index)).map(|index| &sizes[index]).take(SIZES).collect();
    let seeds = (WINDOW / candidates.len().div_ceil(WINDOW).max(1)).max(2);
    let mut merged = BTreeSet::new();
    for window in candidates.chunks(WINDOW) {
        for size in &worthy {
            let shares: Vec<Option<Vec<i64>>> = window.iter().map(|candidate| shares(size, &candidate.load)).collect();
            merged.extend((0..seeds.min(window.len())).filter_map(|seed| fill(window, &shares, seed, size.price)));
        }
    }
    let top = &order[..order.len().min(PAIRED)];
    let pairs =
        top.iter().enumerate().flat_map(|(index, second)| top[..index].iter().map(|first| vec![*first, *second]));
    let mut singles = order.iter().map(|node| vec![*node]);
    let mut merged = merged.into_iter().map(|(_, group)| group);
    let mut onto_one = Vec::new();
    while let next @ ([Some(_), _] | [_, Some(_)]) = [singles.next(), merged.next()] {
        onto_one.extend(next.into_iter().flatten());
    }
    onto_one.extend(pairs);
    let mut seen = BTreeSet::new();
    onto_one.retain(|group| seen.insert(group.iter().copied().collect::<BTreeSet<_>>()));

    let prefixes = [2, 3, 4, 6, 8, LARGEST_GROUP].map(|count| order[..count.min(order.len())].to_vec());
    let mut onto_several: Vec<_> = prefixes.into_iter().filter(|group| group.len() > 1).collect();
    onto_several.dedup();
    onto_several.extend(order.iter().map(|node| vec![*node]));
    Groups { order, onto_one, onto_several }
}

/// The share of each resource of the size that the load takes, if it fits.
fn shares(size: &Size, load: &[i128]) -> Option<Vec<i64>> {
    let share = |(amount, room): (&i128, &i128)| ((amount * WHOLE + room - 1) / room.max(&1)).max(0) as i64;
    size.has_room_for(load).then(|| load.iter().zip(&size.free).map(share).collect())
}

/// Grows a group from one node, adding the one that frees most money for the room that it takes.
fn fill(
    window: &[Candidate],
    shares: &[Option<Vec<i64>>],
    seed: usize,
    price: i128,
) -> Option<(Reverse<i128>, Vec<usize>)> {
    let mut used = shares[seed].clone()?;
    let mut group = vec![seed];
    while group.len() < LARGEST_GROUP {
        let fullest = used.iter().copied().max().unwrap_or(0);
        let fitting = (0..window.len()).filter(|index| !group.contains(index)).filter_map(|index| {
            let after = shares[index].as_ref()?.iter().zip(&used).map(|(share, used)| share + used).max()?;
            (i128::from(after) <= WHOLE).then_some((index, i128::from(after - fullest + 1)))
        });
        let best =
            fitting.min_by(|ours, theirs| (ours.1 * window[theirs.0].price).cmp(&(theirs.1 * window[ours.0].price)));
        let Some((next, _)) = best else { break };
        used.iter_mut().zip(shares[next].iter().flatten()).for_each(|(used, share)| *used += share);
        group.push(next);
    }
    let freed: i128 = group.iter().map(|index| window[*index].price).sum();
    let mut nodes: Vec<usize> = group.iter().map(|index| window[*index].node).collect();
    nodes.sort_unstable();
    (nodes.len() > 1 && freed > price).then(|| (Reverse((freed - price) * WHOLE / freed), nodes))
}
