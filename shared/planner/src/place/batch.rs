//! Like pods, counted together. Pods that must share a node travel as one unit.

use std::{cmp::Reverse, collections::BTreeMap};

use crate::{
    layout::{Layout, holds},
    world::{Check, Test, World, bulk},
};

#[derive(Clone)]
pub(super) struct Batch {
    /// The kind of each pod of a unit, in the order in which they can be seated.
    pub kinds: Vec<usize>,
    /// Unit after unit. The last is served first.
    pub pods: Vec<usize>,
    /// Of one unit, with a shared volume counted for each pod.
    pub demand: Vec<i64>,
    pub rank: i32,
    /// By position among the offers for sale.
    pub allowed: Vec<bool>,
}

impl Batch {
    fn new(world: &World, kinds: Vec<usize>, pods: Vec<usize>, rank: i32) -> Self {
        let mut demand = vec![0_i64; world.dimensions.len()];
        for kind in kinds.iter().map(|kind| &world.kinds[*kind]) {
            demand.iter_mut().zip(&kind.demand).for_each(|(sum, amount)| *sum = sum.saturating_add(*amount));
            let shared = kind.storage.shared.iter().filter_map(|(driver, _)| world.dimensions.of_driver(driver));
            shared.for_each(|dimension| demand[dimension] += 1);
        }
        Self { kinds, pods, demand, rank, allowed: Vec::new() }
    }

    pub(super) fn units(&self) -> usize {
        self.pods.len() / self.kinds.len()
    }

    pub(super) fn next_unit(&self) -> Option<&[usize]> {
        self.pods.rchunks_exact(self.kinds.len()).next()
    }

    pub(super) fn take_unit(&mut self) -> impl Iterator<Item = usize> {
        self.pods.drain(self.pods.len().saturating_sub(self.kinds.len())..)
    }

    pub(super) fn checks<'w>(&self, layout: &Layout<'w>) -> impl Iterator<Item = &'w Check> {
        self.kinds.iter().flat_map(|kind| layout.checks(*kind))
    }

    /// Each tally that counts it, once for each pod of a unit.
    pub(super) fn counted_in(&self, world: &World) -> impl Iterator<Item = usize> {
        self.kinds.iter().flat_map(|kind| &world.kinds[*kind].counted_in).copied()
    }

    pub(super) fn needs_gpu(&self, world: &World) -> bool {
        self.kinds.iter().any(|kind| world.kinds[*kind].shape.requests.has_gpu())
    }

    /// The per-node tally whose pods it must join, unless it brings one along.
    pub(super) fn seeks(&self, layout: &Layout) -> Option<usize> {
        let world = layout.world;
        self.kinds.iter().enumerate().find_map(|(at, kind)| {
            let near =
                layout.checks(*kind).find(|it| matches!(it.test, Test::Near { .. }) && world.is_per_node(it.tally));
            let brought = |tally: &usize| self.kinds[..at].iter().any(|it| world.kinds[*it].counted_in.contains(tally));
            near.map(|check| check.tally).filter(|tally| !brought(tally))
        })
    }
}

/// Highest rank first, then those that no new node could help, then the largest.
pub(super) fn group(layout: &Layout, pods: &[usize], for_sale: &[usize]) -> Vec<Batch> {
    let world = layout.world;
    let mut groups = BTreeMap::<(i32, usize), Vec<usize>>::new();
    pods.iter().for_each(|pod| groups.entry((world.rank(*pod), world.pods[*pod].kind)).or_default().push(*pod));
    let batch = |((rank, kind), mut pods): ((i32, usize), Vec<usize>)| {
        pods.sort_unstable_by_key(|pod| Reverse(*pod));
        Batch::new(world, vec![kind], pods, rank)
    };
    let mut batches: Vec<Batch> = groups.into_iter().map(batch).collect();
    sort(world, &mut batches, for_sale);
    batches
}

fn sort(world: &World, batches: &mut [Batch], for_sale: &[usize]) {
    batches.sort_by_cached_key(|batch| {
        let can_be_bought = for_sale.iter().any(|offer| suits(world, batch, *offer));
        (Reverse(batch.rank), can_be_bought, !batch.needs_gpu(world), Reverse(bulk(&batch.demand)))
    });
}

/// Whether an empty node of the site could hold a unit, rules between pods aside.
fn suits(world: &World, batch: &Batch, site: usize) -> bool {
    let mut free: Vec<i128> = world.sites[site].capacity.iter().map(|amount| i128::from(*amount)).collect();
    for daemon in &world.sites[site].daemons {
        free.iter_mut().zip(&world.kinds[*daemon].demand).for_each(|(free, amount)| *free -= i128::from(*amount));
    }
    holds(&free, &batch.demand) && batch.kinds.iter().all(|kind| world.refusal(&world.kinds[*kind], site).is_none())
}

/// Joins each batch that has an affinity by hostname to the waiting pods that it seeks.
pub(super) fn bundle(layout: &Layout, batches: &mut Vec<Batch>, for_sale: &[usize]) {
    let world = layout.world;
    let mut joins = false;
    for seeker in 0..batches.len() {
        let Some(tally) = batches[seeker].seeks(layout) else { continue };
        let mut sought: Vec<usize> = (0..batches.len())
            .filter(|at| *at != seeker && batches[*at].counted_in(world).any(|counted| counted == tally))
            .collect();
        // A group that seeks itself starts from one of its own.
        let seeks_itself = batches[seeker].counted_in(world).any(|counted| counted == tally);
        if sought.is_empty() && seeks_itself && layout.counts[tally].total == 0 {
            let first = batches[seeker].take_unit().collect();
            batches.push(Batch { pods: first, ..batches[seeker].clone() });
            sought.push(batches.len() - 1);
        }
        let has_anchors = !sought.is_empty();
        let mut anchors: usize = sought.iter().map(|at| batches[*at].units()).sum();
        for anchor in sought {
            while batches[anchor].units() > 0 && batches[seeker].units() > 0 {
                let even_share = batches[seeker].units().div_ceil(anchors);
                let Some(mut joined) = largest_join(layout, &batches[anchor], &batches[seeker], even_share, for_sale)
                else {
                    break;
                };
                let each = (joined.kinds.len() - batches[anchor].kinds.len()) / batches[seeker].kinds.len();
                for _ in 0..batches[anchor].units().min(batches[seeker].units() / each) {
                    joined.pods.extend(batches[anchor].take_unit());
                    (0..each).for_each(|_| joined.pods.extend(batches[seeker].take_unit()));
                    anchors -= 1;
                }
                batches.push(joined);
                joins = true;
            }
        }
        // The rest sit this round out, or they would take a seat before those that they must join.
        if has_anchors {
            batches[seeker].pods.clear();
        }
    }
    batches.retain(|batch| !batch.pods.is_empty());
    if joins {
        sort(world, batches, for_sale);
    }
}

/// An empty batch of one anchor with as many seekers, up to `most`, as some node could hold.
fn largest_join(layout: &Layout, anchor: &Batch, seeker: &Batch, most: usize, for_sale: &[usize]) -> Option<Batch> {
    let world = layout.world;
    let repels_itself = seeker.checks(layout).any(|check| {
        let apart = !matches!(check.test, Test::Near { .. }) && world.is_per_node(check.tally);
        apart && seeker.counted_in(world).any(|tally| tally == check.tally)
    });
    let has_ports = seeker.kinds.iter().any(|kind| !world.kinds[*kind].shape.host_ports.is_empty());
    let most = if repels_itself || has_ports { 1 } else { most };
    let join = |each: usize| {
        let kinds = [anchor.kinds.clone(), seeker.kinds.repeat(each)].concat();
        Batch::new(world, kinds, Vec::new(), anchor.rank.max(seeker.rank))
    };
    let sites = || for_sale.iter().copied().chain(layout.open_spots().map(|spot| layout.spots[spot].site));
    (1..=most).map(join).take_while(|joined| sites().any(|site| suits(world, joined, site))).last()
}
