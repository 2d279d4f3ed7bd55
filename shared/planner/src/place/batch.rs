//! Groups pods of one class into batches. Pods that must share a node form one unit.

use std::{cmp::Reverse, collections::BTreeMap};

use crate::{
    layout::{Layout, fits_within},
    world::{Check, Constraint, World, scalar_size},
};

#[derive(Clone)]
pub(super) struct Batch {
    /// The class of each pod of a unit, in the order in which they can be scheduled.
    pub classes: Vec<usize>,
    /// The pods, unit after unit. The last is served first.
    pub pods: Vec<usize>,
    /// The demand of one unit, with a shared volume counted for each pod.
    pub demand: Vec<i64>,
    pub rank: i32,
    /// Whether it may use each offer, by position among the available offers.
    pub allowed: Vec<bool>,
}

impl Batch {
    fn new(world: &World, classes: Vec<usize>, pods: Vec<usize>, rank: i32) -> Self {
        let mut demand = vec![0_i64; world.dimensions.len()];
        for class in classes.iter().map(|class| &world.classes[*class]) {
            demand.iter_mut().zip(&class.demand).for_each(|(sum, amount)| *sum = sum.saturating_add(*amount));
            let shared = class.storage.shared.iter().filter_map(|(driver, _)| world.dimensions.of_driver(driver));
            shared.for_each(|dimension| demand[dimension] += 1);
        }
        Self { classes, pods, demand, rank, allowed: Vec::new() }
    }

    pub(super) fn units(&self) -> usize {
        self.pods.len() / self.classes.len()
    }

    pub(super) fn next_unit(&self) -> Option<&[usize]> {
        self.pods.rchunks_exact(self.classes.len()).next()
    }

    pub(super) fn take_unit(&mut self) -> impl Iterator<Item = usize> {
        self.pods.drain(self.pods.len().saturating_sub(self.classes.len())..)
    }

    pub(super) fn checks<'w>(&self, layout: &Layout<'w>) -> impl Iterator<Item = &'w Check> {
        self.classes.iter().flat_map(|class| layout.checks(*class))
    }

    /// Each counter that counts it, once for each pod of a unit.
    pub(super) fn counted_in(&self, world: &World) -> impl Iterator<Item = usize> {
        self.classes.iter().flat_map(|class| &world.classes[*class].counted_in).copied()
    }

    pub(super) fn needs_gpu(&self, world: &World) -> bool {
        self.classes.iter().any(|class| world.classes[*class].shape.requests.has_gpu())
    }

    /// The per-node counter of the pods that its affinity requires, unless its unit includes one.
    pub(super) fn required_neighbours(&self, layout: &Layout) -> Option<usize> {
        let world = layout.world;
        self.classes.iter().enumerate().find_map(|(index, class)| {
            let near = layout.checks(*class).find(|check| {
                matches!(check.constraint, Constraint::Affinity { .. }) && world.is_per_node(check.counter)
            });
            let brought = |counter: &usize| {
                self.classes[..index].iter().any(|earlier| world.classes[*earlier].counted_in.contains(counter))
            };
            near.map(|check| check.counter).filter(|counter| !brought(counter))
        })
    }
}

/// Highest rank first, then those that no new node could help, then the largest.
pub(super) fn group(layout: &Layout, pods: &[usize], available_offers: &[usize]) -> Vec<Batch> {
    let world = layout.world;
    let mut groups = BTreeMap::<(i32, usize), Vec<usize>>::new();
    pods.iter().for_each(|pod| groups.entry((world.rank(*pod), world.pods[*pod].class)).or_default().push(*pod));
    let batch = |((rank, class), mut pods): ((i32, usize), Vec<usize>)| {
        pods.sort_unstable_by_key(|pod| Reverse(*pod));
        Batch::new(world, vec![class], pods, rank)
    };
    let mut batches: Vec<Batch> = groups.into_iter().map(batch).collect();
    sort(world, &mut batches, available_offers);
    batches
}

fn sort(world: &World, batches: &mut [Batch], available_offers: &[usize]) {
    batches.sort_by_cached_key(|batch| {
        let can_be_bought = available_offers.iter().any(|offer| suits(world, batch, *offer));
        (Reverse(batch.rank), can_be_bought, !batch.needs_gpu(world), Reverse(scalar_size(&batch.demand)))
    });
}

/// Whether a unit would fit an empty node like this one, ignoring inter-pod constraints.
fn suits(world: &World, batch: &Batch, node_info: usize) -> bool {
    let mut free: Vec<i128> = world.node_infos[node_info].capacity.iter().map(|amount| i128::from(*amount)).collect();
    for daemon in &world.node_infos[node_info].daemons {
        free.iter_mut().zip(&world.classes[*daemon].demand).for_each(|(free, amount)| *free -= i128::from(*amount));
    }
    fits_within(&free, &batch.demand)
        && batch.classes.iter().all(|class| world.refusal(&world.classes[*class], node_info).is_none())
}

/// Joins each batch that has an affinity by hostname to the pending pods that the affinity selects.
pub(super) fn join_by_affinity(layout: &Layout, batches: &mut Vec<Batch>, available_offers: &[usize]) {
    let world = layout.world;
    let mut joins = false;
    for follower in 0..batches.len() {
        let Some(counter) = batches[follower].required_neighbours(layout) else { continue };
        let mut anchor_batches: Vec<usize> = (0..batches.len())
            .filter(|index| *index != follower && batches[*index].counted_in(world).any(|counted| counted == counter))
            .collect();
        // A batch with an affinity to itself uses one of its own units as the anchor.
        let selects_itself = batches[follower].counted_in(world).any(|counted| counted == counter);
        if anchor_batches.is_empty() && selects_itself && layout.counts[counter].total == 0 {
            let first = batches[follower].take_unit().collect();
            batches.push(Batch { pods: first, ..batches[follower].clone() });
            anchor_batches.push(batches.len() - 1);
        }
        let has_anchors = !anchor_batches.is_empty();
        let mut anchors: usize = anchor_batches.iter().map(|index| batches[*index].units()).sum();
        for anchor in anchor_batches {
            while batches[anchor].units() > 0 && batches[follower].units() > 0 {
                let even_share = batches[follower].units().div_ceil(anchors);
                let Some(mut joined) =
                    largest_join(layout, &batches[anchor], &batches[follower], even_share, available_offers)
                else {
                    break;
                };
                let each = (joined.classes.len() - batches[anchor].classes.len()) / batches[follower].classes.len();
                for _ in 0..batches[anchor].units().min(batches[follower].units() / each) {
                    joined.pods.extend(batches[anchor].take_unit());
                    (0..each).for_each(|_| joined.pods.extend(batches[follower].take_unit()));
                    anchors -= 1;
                }
                batches.push(joined);
                joins = true;
            }
        }
        // The rest skip this round, or they would be assigned before the pods that they must join.
        if has_anchors {
            batches[follower].pods.clear();
        }
    }
    batches.retain(|batch| !batch.pods.is_empty());
    if joins {
        sort(world, batches, available_offers);
    }
}

/// An empty batch whose unit is one anchor with as many followers, up to `most`, as fit on some node.
fn largest_join(
    layout: &Layout,
    anchor: &Batch,
    follower: &Batch,
    most: usize,
    available_offers: &[usize],
) -> Option<Batch> {
    let world = layout.world;
    let excludes_itself = follower.checks(layout).any(|check| {
        let apart = !matches!(check.constraint, Constraint::Affinity { .. }) && world.is_per_node(check.counter);
        apart && follower.counted_in(world).any(|counter| counter == check.counter)
    });
    let has_ports = follower.classes.iter().any(|class| !world.classes[*class].shape.host_ports.is_empty());
    let most = if excludes_itself || has_ports { 1 } else { most };
    let join = |each: usize| {
        let classes = [anchor.classes.clone(), follower.classes.repeat(each)].concat();
        Batch::new(world, classes, Vec::new(), anchor.rank.max(follower.rank))
    };
    let node_infos =
        || available_offers.iter().copied().chain(layout.schedulable_nodes().map(|node| layout.nodes[node].node_info));
    (1..=most).map(join).take_while(|joined| node_infos().any(|node_info| suits(world, joined, node_info))).last()
}
