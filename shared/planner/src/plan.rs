//! Computes a cluster's end state: pending pods, removals and replacements, decided together.

use std::collections::BTreeMap;

use loadline_types::{KeepCause, PodRole, RemoveReason, Snapshot};

use crate::{
    Plan, ScaleUpLimits, ScaleUpPlan, Scope,
    consolidation::{self, Blockers},
    layout::{Layout, NodeState},
    pack::Effort,
    place::{self, Allowance, FEW_PODS, Placer, Score},
    provision::UnboundPods,
    world::{Mobility, NodeView, World},
};

/// With up to this many candidates for removal, every subset of them is tried.
const FEW_NODES: usize = 10;
/// The exact search's step limit, shared among those subsets: some seconds at the most.
const EXACT_STEPS: u64 = 24_000_000;
/// Passes of consolidation on a larger cluster. Each must save money, and few are ever needed.
const PASSES: usize = 64;

/// Places as many pods as can be placed, then seeks the lowest net cost. Every wait counts as elapsed.
pub fn plan(snapshot: &Snapshot) -> Plan {
    let world = World::new(snapshot, NodeView::Started, |_| Mobility::Movable);
    let mut layout = Layout::new(&world);
    let mut blockers = Blockers::assuming_owners(snapshot);
    let unbound = UnboundPods::new(&mut layout, |pod| world.class_of(pod).shape.role == PodRole::Workload);
    let (candidates, mut kept) = consolidation::find_candidates(&layout, &mut blockers);
    consolidation::reschedule_from_leaving_nodes(&mut layout);
    layout.commit();

    let pending = place::unassigned(&layout, &unbound.pods);
    if candidates.is_empty() || is_small(&layout, &candidates, &pending) {
        try_every_choice(&mut layout, &candidates, &pending);
    } else {
        improve_in_passes(&mut layout, &mut blockers, &candidates, &pending);
    }

    let (gone, staying): (Vec<usize>, Vec<usize>) =
        candidates.into_iter().partition(|node| layout.nodes[*node].state != NodeState::Schedulable);
    let left = Allowance::new(&layout, ScaleUpLimits::default());
    kept.extend(staying.into_iter().map(|node| (node, why_kept(&mut layout, node, &left))));
    let mut evicted: BTreeMap<usize, Vec<usize>> = gone.into_iter().map(|node| (node, Vec::new())).collect();
    for (pod, pod_info) in world.pods.iter().enumerate().filter(|(pod, _)| world.needs_rescheduling(*pod)) {
        if let Some(pods) = pod_info.bound_host.and_then(|host| evicted.get_mut(&host)) {
            pods.push(pod);
        }
    }
    let remove = evicted.iter().map(|(node, pods)| (*node, why_removed(&layout, *node, pods))).collect();
    let evicted: Vec<usize> = evicted.into_values().flatten().collect();
    let ScaleUpPlan { add, on_existing_nodes: place, unplaceable } = unbound.answer(&mut layout, &evicted, &left);
    Plan { add, on_existing_nodes: place, remove, kept: kept.into_iter().collect(), unplaceable }
}

fn is_small(layout: &Layout, candidates: &[usize], pending: &[usize]) -> bool {
    let pods = || pending.len() + candidates.iter().flat_map(|node| layout.pods_to_reschedule(*node)).count();
    candidates.len() <= FEW_NODES && pods() <= FEW_PODS
}

/// The result of removing one set of nodes.
struct Outcome {
    score: Score,
    drifted_left: usize,
    /// The price of the added nodes, less that of the removed ones.
    net: i128,
    evictions: usize,
}

impl Outcome {
    /// The criteria that rank above cost.
    fn service(&self) -> (&[i32], i64, usize) {
        (&self.score.unplaced, self.score.below_min, self.drifted_left)
    }

    fn merit(&self) -> impl Ord {
        (self.service(), self.net, self.evictions, self.score.nodes)
    }

    /// Whether it is worth removing more nodes than `fewer` does. If that takes new nodes, it must save `least`.
    fn improves_on(&self, fewer: &Self, least: i128) -> bool {
        let least = if self.score.cost > fewer.score.cost { least } else { 1 };
        self.service() < fewer.service() || (self.service() == fewer.service() && fewer.net - self.net >= least)
    }
}

/// A set counts only if it improves on each of its subsets, so a poor replacement cannot hide behind a good one.
fn try_every_choice(layout: &mut Layout, candidates: &[usize], pending: &[usize]) {
    let members = |set: usize| {
        (0..candidates.len()).filter(|index| set >> index & 1 == 1).map(|index| candidates[index]).collect::<Vec<_>>()
    };
    let steps = EXACT_STEPS >> candidates.len().max(2);
    let mut worthwhile: Vec<(usize, Outcome)> = Vec::new();
    let mut best: Option<(usize, Layout)> = None;
    for set in 0..1 << candidates.len() {
        let (group, savepoint) = (members(set), layout.savepoint());
        let subsets = || worthwhile.iter().filter(|(subset, _)| subset & set == *subset);
        let removed_price: i128 = group.iter().map(|node| i128::from(layout.node_info(*node).price_or_minimum())).sum();
        let drifted_left = members(!set).into_iter().filter(|node| consolidation::has_drifted(layout, *node)).count();
        let comparable = subsets().map(|(_, outcome)| outcome).filter(|outcome| outcome.drifted_left == drifted_left);
        let to_beat = comparable
            .map(|outcome| Score { cost: outcome.net + removed_price, nodes: 0, ..outcome.score.clone() })
            .min();

        let evicted = drain_nodes(layout, &group);
        let (first_new, allowance) = (layout.nodes.len(), Allowance::new(layout, ScaleUpLimits::default()));
        let pods = [evicted.as_slice(), pending].concat();
        let effort = if set == 0 { Effort::Full } else { Effort::Quick };
        Placer { to_beat, ..Placer::new(allowance.clone(), effort, steps) }.place(layout, &pods);
        let score = Score::of(layout, &pods, first_new, &allowance);
        let outcome = Outcome { net: score.cost - removed_price, score, drifted_left, evictions: evicted.len() };
        let improves = |(subset, fewer): &(usize, Outcome)| {
            outcome.improves_on(fewer, consolidation::least_saving(layout, &members(set & !subset)))
        };
        if subsets().all(improves) && layout.keeps_replicas_apart(&evicted) {
            if best.as_ref().is_none_or(|(index, _)| outcome.merit() < worthwhile[*index].1.merit()) {
                place::polish(layout, first_new, &allowance);
                best = Some((worthwhile.len(), layout.clone()));
            }
            worthwhile.push((set, outcome));
        }
        layout.undo(savepoint);
    }
    if let Some((_, best)) = best {
        *layout = best;
    }
}

/// Returns the pods to reschedule. An empty node is gone at once; any other is a topology domain while it drains.
fn drain_nodes(layout: &mut Layout, group: &[usize]) -> Vec<usize> {
    for &node in group {
        let state =
            if layout.pods_to_reschedule(node).next().is_some() { NodeState::Draining } else { NodeState::Gone };
        layout.set_state(node, state);
    }
    let mut pods = layout.evict(group);
    pods.retain(|pod| !layout.world.class_of(*pod).shape.is_expendable());
    pods
}

/// Does what the sizer would, pass after pass, until it has nothing left to do.
fn improve_in_passes<'w>(layout: &mut Layout<'w>, blockers: &mut Blockers<'w>, hosts: &[usize], pending: &[usize]) {
    let scale_up = |layout: &mut Layout| {
        let (first_new, allowance) = (layout.nodes.len(), Allowance::new(layout, ScaleUpLimits::default()));
        Placer::new(allowance.clone(), Effort::Full, EXACT_STEPS >> 4)
            .place(layout, &place::unassigned(layout, pending));
        place::polish(layout, first_new, &allowance);
    };
    scale_up(layout);
    layout.assume_requests();
    for _ in 0..PASSES {
        layout.commit();
        let (mut candidates, _) = consolidation::find_candidates(layout, blockers);
        candidates.retain(|node| *node >= layout.world.hosts() || hosts.binary_search(node).is_ok());
        let (disruptions, _) = consolidation::run(layout, blockers, &Scope::default(), candidates.clone(), |_| true);
        if disruptions.is_empty() {
            let left = place::unassigned(layout, pending);
            if is_small(layout, &candidates, &left) {
                try_every_choice(layout, &candidates, &left);
            }
            break;
        }
        disruptions
            .iter()
            .flat_map(|disruption| &disruption.remove)
            .for_each(|node| layout.set_state(*node, NodeState::Gone));
        if !place::unassigned(layout, pending).is_empty() {
            layout.commit();
            scale_up(layout);
        }
    }
}

fn why_kept(layout: &mut Layout, node: usize, left: &Allowance) -> KeepCause {
    let is_at_min_nodes = layout.node_info(node).pool.is_some_and(|pool| left.below_min[pool] >= 0);
    let could_go = is_at_min_nodes && {
        let savepoint = layout.savepoint();
        let pods = drain_nodes(layout, &[node]);
        place::fill_room(layout, &pods);
        let all_assigned = place::unassigned(layout, &pods).is_empty();
        layout.undo(savepoint);
        all_assigned
    };
    if could_go { consolidation::at_min_nodes(layout, node) } else { consolidation::needed() }
}

fn why_removed(layout: &Layout, node: usize, pods: &[usize]) -> RemoveReason {
    if pods.is_empty() {
        RemoveReason::Empty
    } else if let Some(reason) = consolidation::drift(layout, node) {
        reason
    } else if pods.iter().any(|pod| layout.node_of(*pod).is_some_and(|target| target >= layout.world.hosts())) {
        RemoveReason::Replaced
    } else {
        RemoveReason::Consolidated
    }
}
