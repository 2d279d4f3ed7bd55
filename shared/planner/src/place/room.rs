//! Fills the free capacity of nodes that exist, or are planned already.

use loadline_types::Phase;

use super::batch::Batch;
use crate::{
    layout::Layout,
    world::{Check, scalar_size},
};

/// Assigns the pods that fit, and leaves the rest in the batches.
pub(super) fn fill(layout: &mut Layout, batches: &mut [Batch]) {
    let mut round: Vec<&mut Batch> = batches.iter_mut().collect();
    loop {
        let assigned: usize = round.iter_mut().map(|batch| fill_one(layout, batch)).sum();
        round.retain(|batch| batch.units() > 0 && batch.checks(layout).any(Check::depends_on_order));
        if assigned == 0 || round.is_empty() {
            return;
        }
    }
}

/// Takes the fullest node first, which leaves large gaps for large pods and empty nodes empty.
pub(super) fn fill_one(layout: &mut Layout, batch: &mut Batch) -> usize {
    let (class, before) = (batch.classes[0], batch.units());
    let mut nodes: Vec<usize> = (0..layout.nodes.len()).filter(|node| layout.has_room(class, *node)).collect();
    let takes_turns = !layout.world.classes[class].soft.is_empty();
    let needs_gpu = batch.needs_gpu(layout.world);
    loop {
        nodes.sort_by_cached_key(|node| {
            let node_info = layout.node_info(*node);
            let (later, spare_gpu) = (node_info.phase != Some(Phase::Running), !needs_gpu && node_info.has_gpu());
            (later, spare_gpu, layout.preference_penalty(class, *node), scalar_size(&layout.nodes[*node].free), *node)
        });
        let left = batch.units();
        for &node in &nodes {
            while batch.next_unit().is_some_and(|unit| layout.try_assign_all(unit, node)) {
                batch.take_unit().for_each(drop);
                if takes_turns {
                    break;
                }
            }
        }
        if batch.units() == 0 || batch.units() == left {
            return before - batch.units();
        }
        nodes.retain(|node| layout.has_room(class, *node));
    }
}
