//! Scales up: turns batches and offers into a packing problem, and the packing into new nodes.

use std::collections::{BTreeMap, BTreeSet};

use super::{Allowance, Draft, Score, batch::Batch, domains};
use crate::{
    layout::{Layout, fits_within},
    pack::{self, BinType, Effort, Item, Packing},
    world::{Constraint, World},
};

/// A spread by hostname whose emptiest node already has pods, so that a new node may take more than `maxSkew`.
struct RelaxableSpread {
    batch: usize,
    most: u32,
    max_skew: u32,
    /// Further nodes that `minDomains` asks for.
    nodes: u32,
}

struct PackingInput<'p> {
    batches: &'p [Batch],
    available_offers: &'p [usize],
    items: Vec<Item>,
    bins: Vec<BinType>,
    /// By batch: capacity for so many units is reserved on every node that admits it, outside the packing.
    reserved: BTreeMap<usize, u32>,
}

/// Adds nodes for the batches, and assigns the pods that the real filters then allow.
pub(super) fn add_nodes(
    layout: &mut Layout,
    mut batches: Vec<Batch>,
    allowance: &Allowance,
    use_room: bool,
    effort: Effort,
) {
    let world = layout.world;
    let available_offers = allowance.available_offers(world);
    let pods: Vec<usize> = batches.iter().flat_map(|batch| &batch.pods).copied().collect();
    let bins = probe_offers(layout, &mut batches, &available_offers);
    let assignments = domains::split(layout, &mut batches, &available_offers, use_room);
    batches.retain(|batch| batch.allowed.contains(&true));
    let items = batches.iter().map(|batch| item(world, batch)).collect();
    let mut input =
        PackingInput { batches: &batches, available_offers: &available_offers, items, bins, reserved: BTreeMap::new() };
    input.keep_ports_apart(world);
    let relaxable = input.apply_node_rules(layout);

    let (limits, first_new) = (allowance.for_packing(), layout.nodes.len());
    let solve = |input: &PackingInput, effort| pack::pack(&input.items, &input.bins, &limits, effort);
    let draft = |input: &PackingInput| {
        let mut draft = input.draft(&solve(input, effort), first_new);
        draft.assignments.extend(&assignments);
        draft
    };
    let mut best = draft(&input);
    // The cap can only have cost money if it set the number of nodes.
    let cap_binds = |spread: &RelaxableSpread| {
        input.items[spread.batch].count * 2 > spread.max_skew * input.nodes_for(spread.batch, &best)
    };
    if relaxable.iter().any(cap_binds) {
        relaxable.iter().for_each(|spread| input.items[spread.batch].per_node = spread.most);
        let loose = input.draft(&solve(&input, Effort::Quick), first_new);
        relaxable.iter().for_each(|spread| input.reserve_room(spread, input.nodes_for(spread.batch, &loose)));
        let mut score = |draft: &Draft| {
            let savepoint = layout.savepoint();
            apply_without_empty_nodes(layout, draft, allowance);
            let score = Score::of(layout, &pods, first_new, allowance);
            layout.undo(savepoint);
            score
        };
        // With nothing reserved, the problem is the same as the first.
        let reserved = (!input.reserved.is_empty()).then(|| draft(&input));
        best = [Some(best), reserved, Some(loose)]
            .into_iter()
            .flatten()
            .min_by_key(|draft| score(draft))
            .unwrap_or_default();
    }
    apply_without_empty_nodes(layout, &best, allowance);
}

/// Applies a draft without the nodes that turn out to get no pod.
fn apply_without_empty_nodes(layout: &mut Layout, draft: &Draft, allowance: &Allowance) {
    let (savepoint, first_new) = (layout.savepoint(), layout.nodes.len());
    draft.apply(layout);
    let mut left = allowance.after(layout, first_new);
    let mut kept = Vec::new();
    for node in (first_new..layout.nodes.len()).rev() {
        let wanted = layout.node_info(node).pool.is_some_and(|pool| left.below_min[pool] >= 0);
        if wanted || !layout.nodes[node].pods.is_empty() {
            kept.push(node);
        } else {
            left.take(layout.world, layout.nodes[node].node_info, -1);
        }
    }
    if kept.len() < draft.offers.len() {
        kept.reverse();
        let pods: Vec<usize> = draft.assignments.iter().map(|(pod, _)| *pod).collect();
        let trimmed = Draft::of(layout, &pods, first_new, &kept);
        layout.undo(savepoint);
        trimmed.apply_unchecked(layout);
    }
}

/// Tries each batch on an empty node of each offer, leaving out the rules that other pending pods could yet meet.
fn probe_offers(layout: &mut Layout, batches: &mut [Batch], available_offers: &[usize]) -> Vec<BinType> {
    let interdependent = domains::interdependent_counters(layout, batches);
    batches.iter_mut().for_each(|batch| batch.allowed = Vec::with_capacity(available_offers.len()));
    let bin = |offer: &usize| {
        let savepoint = layout.savepoint();
        let node = layout.add_node(*offer);
        for batch in batches.iter_mut() {
            let allowed = fits_within(&layout.nodes[node].free, &batch.demand)
                && batch.classes.iter().all(|class| layout.has_room(*class, node))
                && batch.checks(layout).all(|check| {
                    let undecided = check.depends_on_order() && interdependent.contains(&check.counter);
                    if undecided { layout.count_at(check.counter, node).is_some() } else { layout.passes(check, node) }
                });
            batch.allowed.push(allowed);
        }
        let capacity = layout.nodes[node].free.iter().map(|free| i64::try_from(*free).unwrap_or(0).max(0)).collect();
        let node_info = layout.node_info(node);
        layout.undo(savepoint);
        BinType {
            capacity,
            price: node_info.price.unwrap_or(0),
            pool: node_info.pool.unwrap_or(0),
            gpu: node_info.has_gpu(),
        }
    };
    available_offers.iter().map(bin).collect()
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

impl PackingInput<'_> {
    fn keep_ports_apart(&mut self, world: &World) {
        let parts = self
            .batches
            .iter()
            .enumerate()
            .flat_map(|(index, batch)| batch.classes.iter().map(move |class| (index, *class)));
        let with_ports: BTreeSet<_> =
            parts.filter(|(_, class)| !world.classes[*class].shape.host_ports.is_empty()).collect();
        for (ours, class) in &with_ports {
            let clashing =
                with_ports.iter().filter(|(_, other)| world.classes[*class].clashes_with(&world.classes[*other]));
            self.items[*ours].conflicts.extend(clashing.map(|(theirs, _)| theirs));
        }
    }

    /// Anti-affinity by hostname becomes conflicts. A spread by hostname becomes a cap of `maxSkew`, always safe.
    fn apply_node_rules(&mut self, layout: &Layout) -> Vec<RelaxableSpread> {
        let world = layout.world;
        let mut members = BTreeMap::<usize, BTreeMap<usize, u32>>::new();
        for (index, batch) in self.batches.iter().enumerate() {
            for counter in batch.counted_in(world).filter(|counter| world.is_per_node(*counter)) {
                *members.entry(counter).or_default().entry(index).or_default() += 1;
            }
        }
        let mut spreads = BTreeMap::<usize, (u32, u32)>::new();
        for (index, batch) in self.batches.iter().enumerate() {
            for (check, members) in batch.checks(layout).filter_map(|check| Some((check, members.get(&check.counter)?)))
            {
                match check.constraint {
                    Constraint::AntiAffinity | Constraint::OthersAntiAffinity => {
                        self.items[index].conflicts.extend(members.keys())
                    }
                    Constraint::Spread { max_skew, min_domains, .. } => {
                        let tightest = spreads.entry(check.counter).or_insert((max_skew, min_domains));
                        *tightest = (tightest.0.min(max_skew), tightest.1.max(min_domains));
                    }
                    Constraint::Affinity { .. } => {}
                }
            }
        }
        for item in &mut self.items {
            item.conflicts.sort_unstable();
            item.conflicts.dedup();
        }
        let mut relaxable = Vec::new();
        for (counter, (max_skew, min_domains)) in spreads {
            let members = &members[&counter];
            if self.can_meet(members) {
                self.share_cap(members, max_skew);
                continue;
            }
            let domains = layout.domains_of(counter);
            let most = if domains == 0 { u32::MAX } else { layout.least(counter).saturating_add(max_skew) };
            for (&batch, &each) in members {
                let item = &mut self.items[batch];
                item.per_node = item.per_node.min((max_skew / each).max(1));
                if most > max_skew && item.count > max_skew && each == 1 && item.conflicts.is_empty() {
                    relaxable.push(RelaxableSpread {
                        batch,
                        most,
                        max_skew,
                        nodes: min_domains.saturating_sub(domains),
                    });
                }
            }
        }
        relaxable.sort_by_key(|it| (it.batch, it.most));
        relaxable.dedup_by_key(|it| it.batch);
        relaxable
    }

    /// Whether two of the batches could be on one node.
    fn can_meet(&self, members: &BTreeMap<usize, u32>) -> bool {
        (0..self.bins.len()).any(|bin| members.keys().filter(|index| self.items[**index].allowed[bin]).count() > 1)
    }

    fn share_cap(&mut self, members: &BTreeMap<usize, u32>, cap: u32) {
        self.bins.iter_mut().for_each(|bin| bin.capacity.push(cap.into()));
        for (index, item) in self.items.iter_mut().enumerate() {
            item.demand.push(members.get(&index).map_or(0, |each| i64::from(*each.min(&cap))));
        }
    }

    fn nodes_for(&self, batch: usize, draft: &Draft) -> u32 {
        let admitting = self.available_offers.iter().zip(&self.batches[batch].allowed).filter(|(_, allowed)| **allowed);
        let admitting: BTreeSet<usize> = admitting.map(|(offer, _)| *offer).collect();
        draft.offers.iter().filter(|offer| admitting.contains(offer)).count() as u32
    }

    /// Reserves an even share of the batch on every bin, as for a DaemonSet. Its item remains only to ask for the
    /// nodes.
    fn reserve_room(&mut self, spread: &RelaxableSpread, node_count: u32) {
        let count = self.items[spread.batch].count;
        let each = count.div_ceil(node_count.max(spread.nodes).max(1)).min(spread.most);
        if each <= spread.max_skew {
            self.items[spread.batch].per_node = spread.max_skew;
            return;
        }
        let demand = std::mem::take(&mut self.items[spread.batch].demand);
        for (index, bin) in
            self.bins.iter_mut().enumerate().filter(|(index, _)| self.batches[spread.batch].allowed[*index])
        {
            for (room, amount) in bin.capacity.iter_mut().zip(&demand) {
                *room = room.saturating_sub(amount.saturating_mul(each.into()));
            }
            if bin.capacity.iter().any(|room| *room < 0) {
                self.items.iter_mut().for_each(|item| item.allowed[index] = false);
            }
        }
        let item = &mut self.items[spread.batch];
        (item.demand, item.per_node) = (vec![0; demand.len()], 1);
        item.count = count.div_ceil(each).max(spread.nodes.min(count));
        self.reserved.insert(spread.batch, each);
    }

    fn draft(&self, packing: &Packing, first_new: usize) -> Draft {
        let mut pending: Vec<_> =
            self.batches.iter().map(|batch| batch.pods.rchunks_exact(batch.classes.len())).collect();
        let (mut draft, mut bins) = (Draft::default(), Vec::new());
        for pattern in packing.patterns.iter().flat_map(|it| std::iter::repeat_n(it, it.copies as usize)) {
            let node = first_new + draft.offers.len();
            draft.offers.push(self.available_offers[pattern.bin]);
            bins.push((node, pattern.bin));
            for (batch, units) in pattern.items.iter().filter(|(batch, _)| !self.reserved.contains_key(batch)) {
                draft
                    .assignments
                    .extend(pending[*batch].by_ref().take(*units as usize).flatten().map(|pod| (*pod, node)));
            }
        }
        for (batch, each) in &self.reserved {
            let nodes = bins.iter().filter(|(_, bin)| self.items[*batch].allowed[*bin]);
            for (unit, (node, _)) in pending[*batch].by_ref().zip((0..*each).flat_map(|_| nodes.clone())) {
                draft.assignments.extend(unit.iter().map(|pod| (*pod, *node)));
            }
        }
        draft
    }
}
