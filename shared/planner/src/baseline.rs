//! The `narrowing` baseline, for benchmarks. It uses the planner's own fit code, so only the method differs.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
};

use loadline_types::Snapshot;

use crate::{
    NewNode,
    layout::{Layout, fits_within},
    world::{CPU, MEMORY, Mobility, NodeView, World},
};

/// A new node whose size is not chosen yet. Its node in the layout is used only to check inter-pod constraints.
struct UnsizedNode {
    /// The offers that fit all its pods, cheapest first.
    offers: Vec<usize>,
    used: Vec<i64>,
}

/// Takes the pods by falling CPU and then memory. Each goes on the node with fewest pods for which some size still
/// fits, or on a new one, and each node ends as the cheapest size that fits.
///
/// A node's zone is fixed when it is added. Existing nodes, limits, host ports and shared volumes are ignored.
pub fn narrowing(snapshot: &Snapshot) -> Vec<NewNode> {
    let world =
        World::new(
            snapshot,
            NodeView::Started,
            |pod| if pod.node().is_some() { Mobility::Fixed } else { Mobility::Movable },
        );
    let mut layout = Layout::new(&world);
    let mut room = vec![Vec::new(); world.node_infos.len()];
    let mut zones = BTreeMap::<Vec<Option<u32>>, Vec<usize>>::new();
    for offer in world.offers() {
        let savepoint = layout.savepoint();
        let node = layout.add_node(offer);
        room[offer].clone_from(&layout.nodes[node].free);
        layout.undo(savepoint);
        let wide = world.topology.topology_keys.iter().filter(|topology_key| !topology_key.per_node);
        zones
            .entry(wide.map(|topology_key| topology_key.domain_by_node_info[offer]).collect())
            .or_default()
            .push(offer);
    }
    let mut zones: Vec<Vec<usize>> = zones.into_values().collect();
    zones.iter_mut().for_each(|offers| offers.sort_by_key(|offer| world.node_infos[*offer].price));

    let mut pods: Vec<usize> = (0..world.pods.len()).filter(|pod| world.class_of(*pod).movable).collect();
    pods.sort_by_key(|pod| Reverse((world.class_of(*pod).demand[CPU], world.class_of(*pod).demand[MEMORY])));
    let (first_new, mut new_nodes) = (world.hosts(), Vec::<UnsizedNode>::new());
    let mut by_pods = BTreeSet::<(usize, usize)>::new();
    let mut sum = vec![0; world.dimensions.len()];
    for pod in pods {
        let class = world.class_of(pod);
        let checks: Vec<_> = layout.checks(world.pods[pod].class).collect();
        let suits = |offer: usize, sum: &[i64]| fits_within(&room[offer], sum) && world.refusal(class, offer).is_none();
        let mut can_schedule = |layout: &Layout, new_node: &UnsizedNode, node: usize| {
            checks.iter().all(|check| layout.passes(check, node)) && {
                (0..sum.len()).for_each(|dimension| {
                    sum[dimension] = new_node.used[dimension].saturating_add(class.demand[dimension])
                });
                // The most expensive offers are the largest, so the likeliest to fit.
                new_node.offers.iter().rev().any(|offer| suits(*offer, &sum))
            }
        };
        let existing = by_pods
            .iter()
            .copied()
            .find(|&(_, new_node)| can_schedule(&layout, &new_nodes[new_node], first_new + new_node));
        let found = existing.or_else(|| {
            (0..zones.len()).find_map(|turn| {
                let offers = zones[(new_nodes.len() + turn) % zones.len()].clone();
                let savepoint = layout.savepoint();
                let node = layout.add_node(offers[0]);
                let new_node = UnsizedNode { offers, used: vec![0; class.demand.len()] };
                if !can_schedule(&layout, &new_node, node) {
                    layout.undo(savepoint);
                    return None;
                }
                new_nodes.push(new_node);
                Some((0, node - first_new))
            })
        });
        let Some((count, new_node)) = found else { continue };
        layout.assign(pod, first_new + new_node);
        new_nodes[new_node].used.clone_from(&sum);
        new_nodes[new_node].offers.retain(|offer| suits(*offer, &sum));
        by_pods.remove(&(count, new_node));
        by_pods.insert((count + 1, new_node));
    }
    let settled = new_nodes.iter().zip(&layout.nodes[first_new..]).map(|(new_node, node)| NewNode {
        offer: new_node.offers[0] - first_new,
        pods: node.pods.iter().map(|pod| world.key(*pod)).collect(),
    });
    settled.collect()
}
