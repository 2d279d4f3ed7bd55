//! Tries many groups of nodes, each on a few mixes of sizes, as the last resort of a pass that has found nothing.
//!
//! Simple disruptions can run out while a cluster still costs a fifth more than it need. This search is slow, so it
//! runs only if repacking the pods shows that much is left to gain.

use std::collections::BTreeSet;

use super::{
    groups::{LARGEST_GROUP, Size, load_of},
    pass::ConsolidationPass,
};

/// The search runs if the nodes cost more than this percentage of a fresh packing.
const WORTHWHILE: i128 = 105;
/// Groups are drawn from this many of the most wasteful nodes.
const NODES: usize = 40;
const DRAWS_PER_LENGTH: u64 = 160;
const MIXES_PER_GROUP: usize = 3;
const STEPS: u64 = 3_000_000;

impl ConsolidationPass<'_, '_> {
    /// `nodes` has the most wasteful first.
    pub(super) fn regroup(&mut self, nodes: &[usize], sizes: &[Size]) {
        let nodes = &nodes[..nodes.len().min(NODES)];
        let named: Vec<usize> = nodes.iter().copied().filter(|node| self.first.contains_key(node)).collect();
        if (1..=LARGEST_GROUP).contains(&named.len()) && self.try_mixes(&named, sizes) {
            return;
        }
        let pods: Vec<usize> = nodes.iter().flat_map(|node| self.layout.pods_to_reschedule(*node)).collect();
        let fresh = self.pack(nodes, &[], &pods);
        if fresh.is_none_or(|offers| self.price(nodes) * 100 <= self.cost(&offers) * WORTHWHILE) {
            return;
        }
        let step_limit = self.scheduler.steps + STEPS;
        let mut seen = BTreeSet::new();
        for length in 1..=nodes.len().min(LARGEST_GROUP) {
            for group in (0..DRAWS_PER_LENGTH).map(|number| draw(nodes, length, number)) {
                if self.scheduler.steps > step_limit || (seen.insert(group.clone()) && self.try_mixes(&group, sizes)) {
                    return;
                }
            }
        }
    }

    /// Carries out the replacement if one of the roomiest mixes that save enough will do.
    fn try_mixes(&mut self, group: &[usize], sizes: &[Size]) -> bool {
        let layout = &*self.layout;
        let load = load_of(layout, group.iter().flat_map(|node| layout.pods_to_reschedule(*node)));
        let mut spare = vec![0; load.len()];
        for node in layout.schedulable_nodes().filter(|node| !group.contains(node)) {
            spare.iter_mut().zip(&layout.nodes[node].free).for_each(|(sum, free)| *sum += free.max(&0));
        }
        self.scheduler.steps += 200 + layout.nodes.len() as u64;
        let had_gpu = group.iter().any(|node| layout.node_info(*node).has_gpu());
        let sizes: Vec<&Size> =
            sizes.iter().filter(|size| had_gpu || !layout.world.node_infos[size.offer].has_gpu()).collect();
        let mixes = mixes(&sizes, &load, &spare, self.ceiling(group));
        mixes.iter().take(MIXES_PER_GROUP).any(|offers| self.try_disruption(group, offers))
    }
}

/// A deterministic sample of `length` nodes, which favours the earlier ones.
fn draw(nodes: &[usize], length: usize, number: u64) -> Vec<usize> {
    let (mut left, mut group) = (nodes.to_vec(), Vec::new());
    let mut state = number << 8 | length as u64;
    let mut below = |bound: usize| {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (state >> 33) as usize % bound
    };
    while group.len() < length {
        let index = below(left.len()).min(below(left.len()));
        group.push(left.remove(index));
    }
    group.sort_unstable();
    group
}

/// Sets of offers within the ceiling that could hold the load with the spare room's help, roomiest first.
/// Each is several of a size that suits the load, and up to two others.
fn mixes(sizes: &[&Size], load: &[i128], spare: &[i128], ceiling: i128) -> Vec<Vec<usize>> {
    let best_for = |load: &[i128]| {
        let mut ranked: Vec<_> =
            (0..sizes.len()).filter_map(|index| Some((sizes[index].price_of(load)?, index))).collect();
        ranked.sort_unstable();
        ranked.into_iter().map(|(_, index)| index).filter(|index| sizes[*index].price <= ceiling)
    };
    let mut useful: Vec<usize> = best_for(load).take(3).collect();
    let mains = useful.clone();
    for dimension in (0..load.len()).filter(|dimension| load[*dimension] > 0) {
        let alone: Vec<i128> = (0..load.len()).map(|index| if index == dimension { load[index] } else { 0 }).collect();
        useful.extend(best_for(&alone).take(2));
    }
    let others: BTreeSet<Option<usize>> = useful.into_iter().map(Some).chain([None]).collect();
    let mut found = BTreeSet::new();
    for (main, first, second) in mains.into_iter().flat_map(|main| {
        let others = &others;
        others.iter().flat_map(move |first| others.range(first..).map(move |second| (main, *first, *second)))
    }) {
        let mut mix: Vec<usize> = first.into_iter().chain(second).collect();
        let left = ceiling - mix.iter().map(|index| sizes[*index].price).sum::<i128>();
        let Ok(copies) = usize::try_from(left.div_euclid(sizes[main].price.max(1))) else { continue };
        mix.extend(std::iter::repeat_n(main, copies.min(LARGEST_GROUP)));
        mix.sort_unstable();
        // Spare capacity is fragmented, so only half of it counts when mixes are compared.
        let room = |index: usize| mix.iter().map(|size| sizes[*size].free[index].max(0)).sum::<i128>();
        let asked = || (0..load.len()).filter(|index| load[*index] > 0);
        if !mix.is_empty() && asked().all(|index| load[index] <= room(index) + spare[index]) {
            let fullest = asked().map(|index| (load[index] << 16) / (room(index) + spare[index] / 2).max(1)).max();
            found.insert((fullest, mix.iter().map(|index| sizes[*index].offer).collect::<Vec<_>>()));
        }
    }
    found.into_iter().map(|(_, offers)| offers).collect()
}
