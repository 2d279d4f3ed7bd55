//! Rules that span nodes, such as a zone spread, are settled before packing: each pod is given its domains first.

use std::collections::{BTreeMap, BTreeSet};

use super::batch::Batch;
use crate::{
    layout::{Assignment, Layout},
    world::Test,
};

/// One combination of domains that a batch could go to.
#[derive(Default)]
struct Lane {
    /// Spots in it that have room.
    room: Vec<usize>,
    /// What a unit costs on its best offer, and that offer.
    best: Option<(i128, usize)>,
    /// Positions among the offers for sale.
    offers: Vec<usize>,
    /// A node of the best offer. It stands for all that will be bought in the lane, so it never fills up.
    stand_in: Option<usize>,
    /// How many waiting batches seek this one, and could not follow it here.
    strands: usize,
    pods: Vec<usize>,
}

impl Lane {
    /// Where its next unit would go.
    fn spot(&self) -> Option<usize> {
        self.room.last().copied().or(self.stand_in)
    }
}

/// The tallies that both count and bind waiting pods, so that one pod's place decides another's.
pub(super) fn live_tallies(layout: &Layout, batches: &[Batch]) -> BTreeSet<usize> {
    let watched: BTreeSet<usize> = batches.iter().flat_map(|it| it.checks(layout)).map(|check| check.tally).collect();
    batches.iter().flat_map(|batch| batch.counted_in(layout.world)).filter(|tally| watched.contains(tally)).collect()
}

/// Splits each batch that such a rule binds by lane. Returns seats in room that the split opens up.
pub(super) fn split(
    layout: &mut Layout,
    batches: &mut Vec<Batch>,
    for_sale: &[usize],
    use_room: bool,
) -> Vec<Assignment> {
    let world = layout.world;
    let live = live_tallies(layout, batches);
    let mut bound = Vec::new();
    for mut batch in std::mem::take(batches) {
        let tallies = batch.checks(layout).map(|check| check.tally).chain(batch.counted_in(world));
        let wide = tallies.filter(|tally| live.contains(tally) && !world.is_per_node(*tally));
        let axes: BTreeSet<usize> = wide.map(|tally| world.topology.tallies[tally].axis).collect();
        if axes.is_empty() {
            batches.push(batch);
        } else {
            let lanes = lanes_of(layout, &batch, &axes, for_sale, use_room);
            batch.allowed.fill(false);
            bound.push((batch, lanes));
        }
    }
    let mark = layout.mark();
    let mut stand_ins = BTreeMap::new();
    for lane in bound.iter_mut().flat_map(|(_, lanes)| lanes) {
        lane.stand_in = lane.best.map(|(_, offer)| *stand_ins.entry(offer).or_insert_with(|| layout.open(offer)));
    }
    count_stranded(layout, &mut bound);
    // Those that seek others go after them.
    bound.sort_by_key(|(batch, _)| batch.checks(layout).any(|check| matches!(check.test, Test::Near { .. })));
    let mut seats = Vec::new();
    while bound.iter_mut().map(|(batch, lanes)| deal(layout, batch, lanes, &mut seats)).sum::<usize>() > 0 {}
    layout.undo(mark);
    for (batch, lanes) in bound {
        for mut lane in lanes.into_iter().filter(|lane| !lane.pods.is_empty()) {
            let mut allowed = batch.allowed.clone();
            lane.offers.iter().for_each(|at| allowed[*at] = true);
            let (kinds, demand) = (batch.kinds.clone(), batch.demand.clone());
            batches.push(Batch { kinds, demand, rank: batch.rank, allowed, pods: std::mem::take(&mut lane.pods) });
        }
    }
    seats
}

fn lanes_of(layout: &Layout, batch: &Batch, axes: &BTreeSet<usize>, for_sale: &[usize], use_room: bool) -> Vec<Lane> {
    let world = layout.world;
    let domains = |site: usize| axes.iter().map(|axis| world.topology.axes[*axis].domain_of_site[site]).collect();
    let mut lanes = BTreeMap::<Vec<Option<u32>>, Lane>::new();
    for (at, &offer) in for_sale.iter().enumerate().filter(|(at, _)| batch.allowed[*at]) {
        let site = &world.sites[offer];
        let held = site.capacity.iter().zip(&batch.demand).filter_map(|(room, amount)| room.checked_div(*amount));
        let held = held.fold(batch.units() as i64, i64::min).max(1);
        let cost = (i128::from(site.worth()) << 16) / i128::from(held);
        let lane = lanes.entry(domains(offer)).or_default();
        lane.offers.push(at);
        lane.best = lane.best.filter(|(best, _)| *best <= cost).or(Some((cost, offer)));
    }
    for spot in (0..layout.spots.len()).filter(|spot| use_room && layout.has_room(batch.kinds[0], *spot)) {
        lanes.entry(domains(layout.spots[spot].site)).or_default().room.push(spot);
    }
    lanes.into_values().collect()
}

fn count_stranded(layout: &Layout, bound: &mut [(Batch, Vec<Lane>)]) {
    let world = layout.world;
    let domain = |tally: usize, lane: &Lane| layout.domain(world.topology.tallies[tally].axis, lane.spot()?);
    let mut within_reach = BTreeMap::<usize, Vec<BTreeSet<Option<u32>>>>::new();
    for (batch, lanes) in bound.iter() {
        let near = batch.checks(layout).filter(|check| matches!(check.test, Test::Near { .. }));
        for tally in near.map(|check| check.tally).filter(|tally| !world.is_per_node(*tally)) {
            within_reach.entry(tally).or_default().push(lanes.iter().map(|lane| domain(tally, lane)).collect());
        }
    }
    for (batch, lanes) in bound {
        for (tally, seekers) in batch.counted_in(world).filter_map(|tally| Some((tally, within_reach.get(&tally)?))) {
            for lane in lanes.iter_mut() {
                lane.strands += seekers.iter().filter(|reach| !reach.contains(&domain(tally, lane))).count();
            }
        }
    }
}

/// Gives units their lanes until none will have the next. Returns how many it gave.
fn deal(layout: &mut Layout, batch: &mut Batch, lanes: &mut [Lane], seats: &mut Vec<Assignment>) -> usize {
    let world = layout.world;
    let wide: Vec<_> = batch.checks(layout).filter(|check| !world.is_per_node(check.tally)).collect();
    let before = batch.units();
    while let Some(unit) = batch.next_unit() {
        let open = lanes.iter_mut().filter_map(|lane| {
            let spot = lane.spot()?;
            let crowd: u32 = wide.iter().filter_map(|check| layout.count_at(check.tally, spot)).sum();
            let merit = (lane.strands, lane.room.is_empty(), lane.best.map(|(cost, _)| cost), crowd);
            wide.iter().all(|check| layout.passes(check, spot)).then_some((merit, spot, lane))
        });
        let Some((_, spot, lane)) = open.min_by_key(|(merit, ..)| *merit) else { break };
        if lane.room.is_empty() {
            unit.iter().for_each(|pod| layout.put(*pod, spot));
            lane.pods.extend(batch.take_unit());
        } else if layout.try_put_all(unit, spot) {
            seats.extend(batch.take_unit().map(|pod| (pod, spot)));
        } else {
            lane.room.pop();
        }
    }
    before - batch.units()
}
