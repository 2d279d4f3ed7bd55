//! Turns batches and offers into a packing problem, and the packing into nodes.

use std::collections::{BTreeMap, BTreeSet};

use super::{Draft, Placer, Score, batch::Batch, lanes};
use crate::{
    layout::{Layout, holds},
    pack::{self, BinType, Effort, Item, Packing},
    world::{Test, World},
};

/// A spread by hostname whose emptiest node already has pods, so that a new node may take more than `maxSkew`.
struct Deep {
    batch: usize,
    most: u32,
    max_skew: u32,
    /// Further nodes that `minDomains` asks for.
    nodes: u32,
}

struct Problem<'p> {
    batches: &'p [Batch],
    for_sale: &'p [usize],
    items: Vec<Item>,
    bins: Vec<BinType>,
    /// By batch: room for so many units is held on every node that admits it, outside the packing.
    held: BTreeMap<usize, u32>,
}

/// Adds nodes for the batches, and seats those pods that the real rules then allow.
pub(super) fn buy(layout: &mut Layout, mut batches: Vec<Batch>, placer: &Placer, effort: Effort) {
    let world = layout.world;
    let for_sale = placer.allowance.for_sale(world);
    let pods: Vec<usize> = batches.iter().flat_map(|batch| &batch.pods).copied().collect();
    let bins = probe(layout, &mut batches, &for_sale);
    let seats = lanes::split(layout, &mut batches, &for_sale, placer.use_room);
    batches.retain(|batch| batch.allowed.contains(&true));
    let items = batches.iter().map(|batch| item(world, batch)).collect();
    let mut problem = Problem { batches: &batches, for_sale: &for_sale, items, bins, held: BTreeMap::new() };
    problem.keep_ports_apart(world);
    let deep = problem.apply_node_rules(layout);

    let (limits, first) = (placer.allowance.for_packing(), layout.spots.len());
    let solve = |problem: &Problem, effort| pack::pack(&problem.items, &problem.bins, &limits, effort);
    let draft = |problem: &Problem| {
        let mut draft = problem.draft(&solve(problem, effort), first);
        draft.seats.extend(&seats);
        draft
    };
    let mut best = draft(&problem);
    // The cap can only have cost money if it set the number of nodes.
    let binds = |it: &Deep| problem.items[it.batch].count * 2 > it.max_skew * problem.nodes_for(it.batch, &best);
    if deep.iter().any(binds) {
        deep.iter().for_each(|it| problem.items[it.batch].per_node = it.most);
        let loose = problem.draft(&solve(&problem, Effort::Quick), first);
        deep.iter().for_each(|it| problem.hold_room(it, problem.nodes_for(it.batch, &loose)));
        let mut score = |draft: &Draft| {
            let mark = layout.mark();
            realise(layout, draft, placer);
            let score = Score::of(layout, &pods, first, &placer.allowance);
            layout.undo(mark);
            score
        };
        // With no room held, the problem is the first one again.
        let held = (!problem.held.is_empty()).then(|| draft(&problem));
        best =
            [Some(best), held, Some(loose)].into_iter().flatten().min_by_key(|draft| score(draft)).unwrap_or_default();
    }
    realise(layout, &best, placer);
}

/// Applies a draft without the nodes that turn out to get no pod.
fn realise(layout: &mut Layout, draft: &Draft, placer: &Placer) {
    let (mark, first) = (layout.mark(), layout.spots.len());
    draft.settle(layout);
    let mut left = placer.allowance.after(layout, first);
    let mut kept = Vec::new();
    for spot in (first..layout.spots.len()).rev() {
        let wanted = layout.site(spot).pool.is_some_and(|pool| left.short[pool] >= 0);
        if wanted || !layout.spots[spot].pods.is_empty() {
            kept.push(spot);
        } else {
            left.take(layout.world, layout.spots[spot].site, -1);
        }
    }
    if kept.len() < draft.offers.len() {
        kept.reverse();
        let pods: Vec<usize> = draft.seats.iter().map(|(pod, _)| *pod).collect();
        let trimmed = Draft::of(layout, &pods, first, &kept);
        layout.undo(mark);
        trimmed.impose(layout);
    }
}

/// Tries each batch on an empty node of each offer, leaving out the rules that other waiting pods could yet meet.
fn probe(layout: &mut Layout, batches: &mut [Batch], for_sale: &[usize]) -> Vec<BinType> {
    let live = lanes::live_tallies(layout, batches);
    batches.iter_mut().for_each(|batch| batch.allowed = Vec::with_capacity(for_sale.len()));
    let bin = |offer: &usize| {
        let mark = layout.mark();
        let spot = layout.open(*offer);
        for batch in batches.iter_mut() {
            let allowed = holds(&layout.spots[spot].free, &batch.demand)
                && batch.kinds.iter().all(|kind| layout.has_room(*kind, spot))
                && batch.checks(layout).all(|check| {
                    let undecided = check.depends_on_order() && live.contains(&check.tally);
                    if undecided { layout.count_at(check.tally, spot).is_some() } else { layout.passes(check, spot) }
                });
            batch.allowed.push(allowed);
        }
        let capacity = layout.spots[spot].free.iter().map(|free| i64::try_from(*free).unwrap_or(0).max(0)).collect();
        let site = layout.site(spot);
        layout.undo(mark);
        BinType { capacity, price: site.price.unwrap_or(0), pool: site.pool.unwrap_or(0), gpu: site.has_gpu() }
    };
    for_sale.iter().map(bin).collect()
}

fn item(world: &World, batch: &Batch) -> Item {
    Item {
        demand: batch.demand.clone(),
        count: batch.units() as u32,
        allowed: batch.allowed.clone(),
        per_node: u32::MAX,
        conflicts: Vec::new(),
        priority: batch.rank,
        needs_gpu: batch.needs_gpu(world),
    }
}

impl Problem<'_> {
    fn keep_ports_apart(&mut self, world: &World) {
        let parts = self.batches.iter().enumerate().flat_map(|(at, it)| it.kinds.iter().map(move |kind| (at, *kind)));
        let with_ports: BTreeSet<_> =
            parts.filter(|(_, kind)| !world.kinds[*kind].shape.host_ports.is_empty()).collect();
        for (ours, kind) in &with_ports {
            let clashing = with_ports.iter().filter(|(_, other)| world.kinds[*kind].clashes_with(&world.kinds[*other]));
            self.items[*ours].conflicts.extend(clashing.map(|(theirs, _)| theirs));
        }
    }

    /// Anti-affinity by hostname becomes conflicts. A spread by hostname becomes a cap of `maxSkew`, always safe.
    fn apply_node_rules(&mut self, layout: &Layout) -> Vec<Deep> {
        let world = layout.world;
        let mut members = BTreeMap::<usize, BTreeMap<usize, u32>>::new();
        for (at, batch) in self.batches.iter().enumerate() {
            for tally in batch.counted_in(world).filter(|tally| world.is_per_node(*tally)) {
                *members.entry(tally).or_default().entry(at).or_default() += 1;
            }
        }
        let mut spreads = BTreeMap::<usize, (u32, u32)>::new();
        for (at, batch) in self.batches.iter().enumerate() {
            for (check, members) in batch.checks(layout).filter_map(|it| Some((it, members.get(&it.tally)?))) {
                match check.test {
                    Test::Apart | Test::Unwelcome => self.items[at].conflicts.extend(members.keys()),
                    Test::Spread { max_skew, min_domains, .. } => {
                        let tightest = spreads.entry(check.tally).or_insert((max_skew, min_domains));
                        *tightest = (tightest.0.min(max_skew), tightest.1.max(min_domains));
                    }
                    Test::Near { .. } => {}
                }
            }
        }
        for item in &mut self.items {
            item.conflicts.sort_unstable();
            item.conflicts.dedup();
        }
        let mut deep = Vec::new();
        for (tally, (max_skew, min_domains)) in spreads {
            let members = &members[&tally];
            if self.can_meet(members) {
                self.share_cap(members, max_skew);
                continue;
            }
            let domains = layout.domains_of(tally);
            let most = if domains == 0 { u32::MAX } else { layout.least(tally).saturating_add(max_skew) };
            for (&batch, &each) in members {
                let item = &mut self.items[batch];
                item.per_node = item.per_node.min((max_skew / each).max(1));
                if most > max_skew && item.count > max_skew && each == 1 && item.conflicts.is_empty() {
                    deep.push(Deep { batch, most, max_skew, nodes: min_domains.saturating_sub(domains) });
                }
            }
        }
        deep.sort_by_key(|it| (it.batch, it.most));
        deep.dedup_by_key(|it| it.batch);
        deep
    }

    /// Whether two of the batches could be on one node.
    fn can_meet(&self, members: &BTreeMap<usize, u32>) -> bool {
        (0..self.bins.len()).any(|bin| members.keys().filter(|at| self.items[**at].allowed[bin]).count() > 1)
    }

    fn share_cap(&mut self, members: &BTreeMap<usize, u32>, cap: u32) {
        self.bins.iter_mut().for_each(|bin| bin.capacity.push(cap.into()));
        for (at, item) in self.items.iter_mut().enumerate() {
            item.demand.push(members.get(&at).map_or(0, |each| i64::from(*each.min(&cap))));
        }
    }

    fn nodes_for(&self, batch: usize, draft: &Draft) -> u32 {
        let admitting = self.for_sale.iter().zip(&self.batches[batch].allowed).filter(|(_, allowed)| **allowed);
        let admitting: BTreeSet<usize> = admitting.map(|(offer, _)| *offer).collect();
        draft.offers.iter().filter(|offer| admitting.contains(offer)).count() as u32
    }

    /// Takes an even share of the batch off every bin, as for a DaemonSet. Its item is left to ask for the nodes.
    fn hold_room(&mut self, deep: &Deep, nodes: u32) {
        let count = self.items[deep.batch].count;
        let each = count.div_ceil(nodes.max(deep.nodes).max(1)).min(deep.most);
        if each <= deep.max_skew {
            self.items[deep.batch].per_node = deep.max_skew;
            return;
        }
        let demand = std::mem::take(&mut self.items[deep.batch].demand);
        for (at, bin) in self.bins.iter_mut().enumerate().filter(|(at, _)| self.batches[deep.batch].allowed[*at]) {
            for (room, amount) in bin.capacity.iter_mut().zip(&demand) {
                *room = room.saturating_sub(amount.saturating_mul(each.into()));
            }
            if bin.capacity.iter().any(|room| *room < 0) {
                self.items.iter_mut().for_each(|item| item.allowed[at] = false);
            }
        }
        let item = &mut self.items[deep.batch];
        (item.demand, item.per_node) = (vec![0; demand.len()], 1);
        item.count = count.div_ceil(each).max(deep.nodes.min(count));
        self.held.insert(deep.batch, each);
    }

    fn draft(&self, packing: &Packing, first: usize) -> Draft {
        let mut waiting: Vec<_> = self.batches.iter().map(|it| it.pods.rchunks_exact(it.kinds.len())).collect();
        let (mut draft, mut bins) = (Draft::default(), Vec::new());
        for pattern in packing.patterns.iter().flat_map(|it| std::iter::repeat_n(it, it.copies as usize)) {
            let spot = first + draft.offers.len();
            draft.offers.push(self.for_sale[pattern.bin]);
            bins.push((spot, pattern.bin));
            for (batch, units) in pattern.items.iter().filter(|(batch, _)| !self.held.contains_key(batch)) {
                draft.seats.extend(waiting[*batch].by_ref().take(*units as usize).flatten().map(|pod| (*pod, spot)));
            }
        }
        for (batch, each) in &self.held {
            let spots = bins.iter().filter(|(_, bin)| self.items[*batch].allowed[*bin]);
            for (unit, (spot, _)) in waiting[*batch].by_ref().zip((0..*each).flat_map(|_| spots.clone())) {
                draft.seats.extend(unit.iter().map(|pod| (*pod, *spot)));
            }
        }
        draft
    }
}
