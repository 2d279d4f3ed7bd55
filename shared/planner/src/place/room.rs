//! Fills the room on nodes that exist, or are planned already.

use loadline_types::Phase;

use super::batch::Batch;
use crate::{
    layout::Layout,
    world::{Check, bulk},
};

/// Seats what it can, and leaves the rest in the batches.
pub(super) fn fill(layout: &mut Layout, batches: &mut [Batch]) {
    let mut round: Vec<&mut Batch> = batches.iter_mut().collect();
    loop {
        let seated: usize = round.iter_mut().map(|batch| fill_one(layout, batch)).sum();
        round.retain(|batch| batch.units() > 0 && batch.checks(layout).any(Check::depends_on_order));
        if seated == 0 || round.is_empty() {
            return;
        }
    }
}

/// Takes the fullest node first, which leaves large gaps for large pods and empty nodes empty.
pub(super) fn fill_one(layout: &mut Layout, batch: &mut Batch) -> usize {
    let (kind, before) = (batch.kinds[0], batch.units());
    let mut spots: Vec<usize> = (0..layout.spots.len()).filter(|spot| layout.has_room(kind, *spot)).collect();
    let takes_turns = !layout.world.kinds[kind].soft.is_empty();
    let needs_gpu = batch.needs_gpu(layout.world);
    loop {
        spots.sort_by_cached_key(|spot| {
            let site = layout.site(*spot);
            let (later, spare_gpu) = (site.phase != Some(Phase::Running), !needs_gpu && site.has_gpu());
            (later, spare_gpu, layout.discomfort(kind, *spot), bulk(&layout.spots[*spot].free), *spot)
        });
        let left = batch.units();
        for &spot in &spots {
            while batch.next_unit().is_some_and(|unit| layout.try_put_all(unit, spot)) {
                batch.take_unit().for_each(drop);
                if takes_turns {
                    break;
                }
            }
        }
        if batch.units() == 0 || batch.units() == left {
            return before - batch.units();
        }
        spots.retain(|spot| layout.has_room(kind, *spot));
    }
}
