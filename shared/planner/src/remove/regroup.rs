//! The last resort of a pass that has found nothing: many groups of nodes, each tried on a few mixes of sizes.
//!
//! Simple moves can run out while a cluster still costs a fifth more than it need. This search is dear, so it runs only
//! if packing the pods anew shows that much is left to gain.

use std::collections::BTreeSet;

use super::{
    groups::{LARGEST_GROUP, Size, load_of},
    pass::Pass,
};

/// It runs if the nodes cost more than this percentage of a fresh packing.
const WORTHWHILE: i128 = 105;
/// The most wasteful nodes, among which groups are drawn.
const NODES: usize = 40;
const DRAWS_PER_LENGTH: u64 = 160;
const MIXES_PER_GROUP: usize = 3;
const STEPS: u64 = 3_000_000;

impl Pass<'_, '_> {
    /// The spots are in the order of waste.
    pub(super) fn regroup(&mut self, spots: &[usize], sizes: &[Size]) {
        let spots = &spots[..spots.len().min(NODES)];
        let named: Vec<usize> = spots.iter().copied().filter(|spot| self.first.contains_key(spot)).collect();
        if (1..=LARGEST_GROUP).contains(&named.len()) && self.try_mixes(&named, sizes) {
            return;
        }
        let pods: Vec<usize> = spots.iter().flat_map(|spot| self.layout.movers(*spot)).collect();
        let fresh = self.pack(spots, &[], &pods);
        if fresh.is_none_or(|offers| self.price(spots) * 100 <= self.cost(&offers) * WORTHWHILE) {
            return;
        }
        let last_step = self.scheduler.steps + STEPS;
        let mut seen = BTreeSet::new();
        for length in 1..=spots.len().min(LARGEST_GROUP) {
            for group in (0..DRAWS_PER_LENGTH).map(|number| draw(spots, length, number)) {
                if self.scheduler.steps > last_step || (seen.insert(group.clone()) && self.try_mixes(&group, sizes)) {
                    return;
                }
            }
        }
    }

    /// Carries out the replacement if one of the roomiest mixes that save enough will do.
    fn try_mixes(&mut self, group: &[usize], sizes: &[Size]) -> bool {
        let layout = &*self.layout;
        let load = load_of(layout, group.iter().flat_map(|spot| layout.movers(*spot)));
        let mut spare = vec![0; load.len()];
        for spot in layout.open_spots().filter(|spot| !group.contains(spot)) {
            spare.iter_mut().zip(&layout.spots[spot].free).for_each(|(sum, free)| *sum += free.max(&0));
        }
        self.scheduler.steps += 200 + layout.spots.len() as u64;
        let had_gpu = group.iter().any(|spot| layout.site(*spot).has_gpu());
        let sizes: Vec<&Size> = sizes.iter().filter(|it| had_gpu || !layout.world.sites[it.offer].has_gpu()).collect();
        let mixes = mixes(&sizes, &load, &spare, self.ceiling(group));
        mixes.iter().take(MIXES_PER_GROUP).any(|offers| self.carry_out(group, offers))
    }
}

/// A fixed choice of so many spots, which favours the earlier ones.
fn draw(spots: &[usize], length: usize, number: u64) -> Vec<usize> {
    let (mut left, mut group) = (spots.to_vec(), Vec::new());
    let mut state = number << 8 | length as u64;
    let mut below = |bound: usize| {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (state >> 33) as usize % bound
    };
    while group.len() < length {
        let at = below(left.len()).min(below(left.len()));
        group.push(left.remove(at));
    }
    group.sort_unstable();
    group
}

/// Sets of offers within the ceiling that could hold the load with the spare room's help, roomiest first.
/// Each is several of a size that suits the load, and up to two others.
fn mixes(sizes: &[&Size], load: &[i128], spare: &[i128], ceiling: i128) -> Vec<Vec<usize>> {
    let best_for = |load: &[i128]| {
        let mut ranked: Vec<_> = (0..sizes.len()).filter_map(|at| Some((sizes[at].price_of(load)?, at))).collect();
        ranked.sort_unstable();
        ranked.into_iter().map(|(_, at)| at).filter(|at| sizes[*at].price <= ceiling)
    };
    let mut useful: Vec<usize> = best_for(load).take(3).collect();
    let mains = useful.clone();
    for dimension in (0..load.len()).filter(|dimension| load[*dimension] > 0) {
        let alone: Vec<i128> = (0..load.len()).map(|at| if at == dimension { load[at] } else { 0 }).collect();
        useful.extend(best_for(&alone).take(2));
    }
    let others: BTreeSet<Option<usize>> = useful.into_iter().map(Some).chain([None]).collect();
    let mut found = BTreeSet::new();
    for (main, first, second) in mains.into_iter().flat_map(|main| {
        let others = &others;
        others.iter().flat_map(move |first| others.range(first..).map(move |second| (main, *first, *second)))
    }) {
        let mut mix: Vec<usize> = first.into_iter().chain(second).collect();
        let left = ceiling - mix.iter().map(|at| sizes[*at].price).sum::<i128>();
        let Ok(copies) = usize::try_from(left.div_euclid(sizes[main].price.max(1))) else { continue };
        mix.extend(std::iter::repeat_n(main, copies.min(LARGEST_GROUP)));
        mix.sort_unstable();
        // Spare room comes in scraps, so only half of it is counted on when mixes are compared.
        let room = |at: usize| mix.iter().map(|size| sizes[*size].free[at].max(0)).sum::<i128>();
        let asked = || (0..load.len()).filter(|at| load[*at] > 0);
        if !mix.is_empty() && asked().all(|at| load[at] <= room(at) + spare[at]) {
            let fullest = asked().map(|at| (load[at] << 16) / (room(at) + spare[at] / 2).max(1)).max();
            found.insert((fullest, mix.iter().map(|at| sizes[*at].offer).collect::<Vec<_>>()));
        }
    }
    found.into_iter().map(|(_, offers)| offers).collect()
}
