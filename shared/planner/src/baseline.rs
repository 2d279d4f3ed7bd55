//! The `narrowing` baseline, for benchmarks. It asks the planner's own fit code, so only the method differs.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
};

use loadline_types::Snapshot;

use crate::{
    NewNode,
    layout::{Layout, holds},
    world::{CPU, MEMORY, Moment, Part, World},
};

/// A node whose size is not settled yet. Its spot in the layout serves only the rules between pods.
struct Undecided {
    /// The offers that hold all its pods, cheapest first.
    offers: Vec<usize>,
    used: Vec<i64>,
}

/// Takes the pods by falling CPU and then memory. Each goes on the node with fewest pods for which some size still
/// fits, or on a new one, and each node ends as the cheapest size that fits.
///
/// A node's zone is settled when it is opened. Existing nodes, limits, host ports and shared volumes are ignored.
pub fn narrowing(snapshot: &Snapshot) -> Vec<NewNode> {
    let world =
        World::new(snapshot, Moment::Started, |pod| if pod.node().is_some() { Part::Stays } else { Part::Moves });
    let mut layout = Layout::new(&world);
    let mut room = vec![Vec::new(); world.sites.len()];
    let mut zones = BTreeMap::<Vec<Option<u32>>, Vec<usize>>::new();
    for offer in world.offers() {
        let mark = layout.mark();
        let spot = layout.open(offer);
        room[offer].clone_from(&layout.spots[spot].free);
        layout.undo(mark);
        let wide = world.topology.axes.iter().filter(|axis| !axis.per_node);
        zones.entry(wide.map(|axis| axis.domain_of_site[offer]).collect()).or_default().push(offer);
    }
    let mut zones: Vec<Vec<usize>> = zones.into_values().collect();
    zones.iter_mut().for_each(|offers| offers.sort_by_key(|offer| world.sites[*offer].price));

    let mut pods: Vec<usize> = (0..world.pods.len()).filter(|pod| world.kind_of(*pod).movable).collect();
    pods.sort_by_key(|pod| Reverse((world.kind_of(*pod).demand[CPU], world.kind_of(*pod).demand[MEMORY])));
    let (first, mut nodes) = (world.hosts(), Vec::<Undecided>::new());
    let mut by_pods = BTreeSet::<(usize, usize)>::new();
    let mut sum = vec![0; world.dimensions.len()];
    for pod in pods {
        let kind = world.kind_of(pod);
        let checks: Vec<_> = layout.checks(world.pods[pod].kind).collect();
        let suits = |offer: usize, sum: &[i64]| holds(&room[offer], sum) && world.refusal(kind, offer).is_none();
        let mut takes = |layout: &Layout, node: &Undecided, spot: usize| {
            checks.iter().all(|check| layout.passes(check, spot)) && {
                (0..sum.len()).for_each(|at| sum[at] = node.used[at].saturating_add(kind.demand[at]));
                // The dearest are the largest, so the likeliest to fit.
                node.offers.iter().rev().any(|offer| suits(*offer, &sum))
            }
        };
        let open = by_pods.iter().copied().find(|&(_, node)| takes(&layout, &nodes[node], first + node));
        let found = open.or_else(|| {
            (0..zones.len()).find_map(|turn| {
                let offers = zones[(nodes.len() + turn) % zones.len()].clone();
                let mark = layout.mark();
                let spot = layout.open(offers[0]);
                let node = Undecided { offers, used: vec![0; kind.demand.len()] };
                if !takes(&layout, &node, spot) {
                    layout.undo(mark);
                    return None;
                }
                nodes.push(node);
                Some((0, spot - first))
            })
        });
        let Some((count, node)) = found else { continue };
        layout.put(pod, first + node);
        nodes[node].used.clone_from(&sum);
        nodes[node].offers.retain(|offer| suits(*offer, &sum));
        by_pods.remove(&(count, node));
        by_pods.insert((count + 1, node));
    }
    let settled = nodes.iter().zip(&layout.spots[first..]).map(|(node, spot)| NewNode {
        offer: node.offers[0] - first,
        pods: spot.pods.iter().map(|pod| world.key(*pod)).collect(),
    });
    settled.collect()
}
