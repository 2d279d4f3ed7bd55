//! Checks a planned disruption again, by the rule that it was planned with.

use loadline_types::Snapshot;

use super::scheduler::{Scheduler, evict};
use crate::{
    layout::Layout,
    world::{Mobility, NodeView, World},
};

/// Whether kube-scheduler would find room for the pods of these nodes, if they are drained together or in turn.
pub fn can_drain(snapshot: &Snapshot, nodes: &[&str]) -> bool {
    let world = World::new(snapshot, NodeView::Started, |_| Mobility::Movable);
    let mut layout = Layout::new(&world);
    layout.assume_requests();
    let group: Vec<usize> = nodes.iter().filter_map(|name| world.host(name)).collect();
    let mut scheduler = Scheduler::new(&layout, |node| !group.contains(&node));
    scheduler.taint(&mut layout, &group);
    let (together, _) = evict(&mut layout, &group);
    let mut in_turn = together.clone();
    in_turn.sort_by_key(|pod| world.pods[*pod].bound_host);
    [together, in_turn].iter().any(|pods| {
        let savepoint = layout.savepoint();
        let fits = scheduler.spread(&mut layout, pods, false).is_empty();
        scheduler.undo(&mut layout, savepoint);
        fits
    })
}
