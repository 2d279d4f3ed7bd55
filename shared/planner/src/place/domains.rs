//! Resolves constraints that span nodes, such as a zone spread, before packing: each pod is given its domains first.

use std::collections::{BTreeMap, BTreeSet};

use super::batch::Batch;
use crate::{
    layout::{Assignment, Layout},
    world::Constraint,
};

/// One combination of domains that a batch could go to.
#[derive(Default)]
struct DomainGroup {
    /// The nodes in these domains that have room.
    with_room: Vec<usize>,
    /// What a unit costs on its best offer, and that offer.
    best: Option<(i128, usize)>,
    /// Its offers, as positions among the available ones.
    offers: Vec<usize>,
    /// A node of the best offer. It represents all that will be added in these domains, so it never fills up.
    representative: Option<usize>,
    /// How many pending batches have an affinity to this one, and could not follow it here.
    stranded_batches: usize,
    pods: Vec<usize>,
}

impl DomainGroup {
    /// Where its next unit would go.
    fn node(&self) -> Option<usize> {
        self.with_room.last().copied().or(self.representative)
    }
}

/// The counters that both count and constrain pending pods, so that where one pod goes limits where another can.
pub(super) fn interdependent_counters(layout: &Layout, batches: &[Batch]) -> BTreeSet<usize> {
    let watched: BTreeSet<usize> = batches.iter().flat_map(|it| it.checks(layout)).map(|check| check.counter).collect();
    batches
        .iter()
        .flat_map(|batch| batch.counted_in(layout.world))
        .filter(|counter| watched.contains(counter))
        .collect()
}

/// Splits each batch with such a constraint by domain group. Returns the assignments to existing nodes that the split
/// makes possible.
pub(super) fn split(
    layout: &mut Layout,
    batches: &mut Vec<Batch>,
    available_offers: &[usize],
    use_room: bool,
) -> Vec<Assignment> {
    let world = layout.world;
    let interdependent = interdependent_counters(layout, batches);
    let mut constrained = Vec::new();
    for mut batch in std::mem::take(batches) {
        let counters = batch.checks(layout).map(|check| check.counter).chain(batch.counted_in(world));
        let wide = counters.filter(|counter| interdependent.contains(counter) && !world.is_per_node(*counter));
        let topology_keys: BTreeSet<usize> =
            wide.map(|counter| world.topology.counters[counter].topology_key).collect();
        if topology_keys.is_empty() {
            batches.push(batch);
        } else {
            let groups = domain_groups_of(layout, &batch, &topology_keys, available_offers, use_room);
            batch.allowed.fill(false);
            constrained.push((batch, groups));
        }
    }
    let savepoint = layout.savepoint();
    let mut representatives = BTreeMap::new();
    for group in constrained.iter_mut().flat_map(|(_, groups)| groups) {
        group.representative =
            group.best.map(|(_, offer)| *representatives.entry(offer).or_insert_with(|| layout.add_node(offer)));
    }
    count_stranded(layout, &mut constrained);
    // Batches with an affinity go after the others.
    constrained.sort_by_key(|(batch, _)| {
        batch.checks(layout).any(|check| matches!(check.constraint, Constraint::Affinity { .. }))
    });
    let mut assignments = Vec::new();
    while constrained
        .iter_mut()
        .map(|(batch, groups)| distribute(layout, batch, groups, &mut assignments))
        .sum::<usize>()
        > 0
    {}
    layout.undo(savepoint);
    for (batch, groups) in constrained {
        for mut group in groups.into_iter().filter(|group| !group.pods.is_empty()) {
            let mut allowed = batch.allowed.clone();
            group.offers.iter().for_each(|index| allowed[*index] = true);
            let (classes, demand) = (batch.classes.clone(), batch.demand.clone());
            batches.push(Batch { classes, demand, rank: batch.rank, allowed, pods: std::mem::take(&mut group.pods) });
        }
    }
    assignments
}

fn domain_groups_of(
    layout: &Layout,
    batch: &Batch,
    topology_keys: &BTreeSet<usize>,
    available_offers: &[usize],
    use_room: bool,
) -> Vec<DomainGroup> {
    let world = layout.world;
    let domains = |node_info: usize| {
        topology_keys
            .iter()
            .map(|topology_key| world.topology.topology_keys[*topology_key].domain_by_node_info[node_info])
            .collect()
    };
    let mut groups = BTreeMap::<Vec<Option<u32>>, DomainGroup>::new();
    for (index, &offer) in available_offers.iter().enumerate().filter(|(index, _)| batch.allowed[*index]) {
        let node_info = &world.node_infos[offer];
        let units_per_node =
            node_info.capacity.iter().zip(&batch.demand).filter_map(|(capacity, amount)| capacity.checked_div(*amount));
        let units_per_node = units_per_node.fold(batch.units() as i64, i64::min).max(1);
        let cost = (i128::from(node_info.price_or_minimum()) << 16) / i128::from(units_per_node);
        let group = groups.entry(domains(offer)).or_default();
        group.offers.push(index);
        group.best = group.best.filter(|(best, _)| *best <= cost).or(Some((cost, offer)));
    }
    for node in (0..layout.nodes.len()).filter(|node| use_room && layout.has_room(batch.classes[0], *node)) {
        groups.entry(domains(layout.nodes[node].node_info)).or_default().with_room.push(node);
    }
    groups.into_values().collect()
}

fn count_stranded(layout: &Layout, constrained: &mut [(Batch, Vec<DomainGroup>)]) {
    let world = layout.world;
    let domain = |counter: usize, group: &DomainGroup| {
        layout.domain(world.topology.counters[counter].topology_key, group.node()?)
    };
    let mut reachable_by_counter = BTreeMap::<usize, Vec<BTreeSet<Option<u32>>>>::new();
    for (batch, groups) in constrained.iter() {
        let affinities = batch.checks(layout).filter(|check| matches!(check.constraint, Constraint::Affinity { .. }));
        for counter in affinities.map(|check| check.counter).filter(|counter| !world.is_per_node(*counter)) {
            reachable_by_counter
                .entry(counter)
                .or_default()
                .push(groups.iter().map(|group| domain(counter, group)).collect());
        }
    }
    for (batch, groups) in constrained {
        for (counter, followers) in
            batch.counted_in(world).filter_map(|counter| Some((counter, reachable_by_counter.get(&counter)?)))
        {
            for group in groups.iter_mut() {
                group.stranded_batches +=
                    followers.iter().filter(|reachable| !reachable.contains(&domain(counter, group))).count();
            }
        }
    }
}

/// Gives each unit a domain group, until no group accepts the next. Returns how many units got one.
fn distribute(
    layout: &mut Layout,
    batch: &mut Batch,
    groups: &mut [DomainGroup],
    assignments: &mut Vec<Assignment>,
) -> usize {
    let world = layout.world;
    let wide: Vec<_> = batch.checks(layout).filter(|check| !world.is_per_node(check.counter)).collect();
    let before = batch.units();
    while let Some(unit) = batch.next_unit() {
        let passing = groups.iter_mut().filter_map(|group| {
            let node = group.node()?;
            let crowd: u32 = wide.iter().filter_map(|check| layout.count_at(check.counter, node)).sum();
            let merit = (group.stranded_batches, group.with_room.is_empty(), group.best.map(|(cost, _)| cost), crowd);
            wide.iter().all(|check| layout.passes(check, node)).then_some((merit, node, group))
        });
        let Some((_, node, group)) = passing.min_by_key(|(merit, ..)| *merit) else { break };
        if group.with_room.is_empty() {
            unit.iter().for_each(|pod| layout.assign(*pod, node));
            group.pods.extend(batch.take_unit());
        } else if layout.try_assign_all(unit, node) {
            assignments.extend(batch.take_unit().map(|pod| (pod, node)));
        } else {
            group.with_room.pop();
        }
    }
    before - batch.units()
}
