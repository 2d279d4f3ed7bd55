//! Where a cluster would end: waiting pods, removals and replacements, decided together.

use std::collections::BTreeMap;

use loadline_types::{Keep, PodRole, RemoveReason, Snapshot};

use crate::{
    Plan, Provision, ProvisionLimits, Scope,
    layout::{Layout, NodeState},
    pack::Effort,
    place::{self, Allowance, FEW_PODS, Placer, Score},
    provision::Queue,
    remove::{self, Blockers},
    world::{Moment, Part, World},
};

/// Up to this many nodes that may go, every choice among them is tried.
const FEW_NODES: usize = 10;
/// For the exact search, shared among those choices: some seconds at the most.
const EXACT_STEPS: u64 = 24_000_000;
/// Passes of consolidation on a larger cluster. Each must save money, and few are ever needed.
const PASSES: usize = 64;

/// Places as many pods as can be placed, then seeks the lowest net cost. Every wait counts as elapsed.
pub fn plan(snapshot: &Snapshot) -> Plan {
    let world = World::new(snapshot, Moment::Started, |_| Part::Moves);
    let mut layout = Layout::new(&world);
    let mut blockers = Blockers::trusting(snapshot);
    let queue = Queue::new(&mut layout, |pod| world.kind_of(pod).shape.role == PodRole::Ordinary);
    let (candidates, mut kept) = remove::sift(&layout, &mut blockers);
    remove::rehouse_leavers(&mut layout);
    layout.commit();

    let waiting = place::unseated(&layout, &queue.pods);
    if candidates.is_empty() || is_small(&layout, &candidates, &waiting) {
        try_every_choice(&mut layout, &candidates, &waiting);
    } else {
        improve_in_passes(&mut layout, &mut blockers, &candidates, &waiting);
    }

    let (gone, staying): (Vec<usize>, Vec<usize>) =
        candidates.into_iter().partition(|spot| layout.spots[*spot].node_state != NodeState::Open);
    let left = Allowance::new(&layout, ProvisionLimits::default());
    kept.extend(staying.into_iter().map(|spot| (spot, why_kept(&mut layout, spot, &left))));
    let mut evicted: BTreeMap<usize, Vec<usize>> = gone.into_iter().map(|spot| (spot, Vec::new())).collect();
    for (pod, entry) in world.pods.iter().enumerate().filter(|(pod, _)| world.must_move(*pod)) {
        entry.home.and_then(|home| evicted.get_mut(&home)).into_iter().for_each(|pods| pods.push(pod));
    }
    let remove = evicted.iter().map(|(spot, pods)| (*spot, why_removed(&layout, *spot, pods))).collect();
    let evicted: Vec<usize> = evicted.into_values().flatten().collect();
    let Provision { add, place, unplaceable } = queue.answer(&mut layout, &evicted, &left);
    Plan { add, place, remove, kept: kept.into_iter().collect(), unplaceable }
}

fn is_small(layout: &Layout, candidates: &[usize], waiting: &[usize]) -> bool {
    let pods = || waiting.len() + candidates.iter().flat_map(|spot| layout.movers(*spot)).count();
    candidates.len() <= FEW_NODES && pods() <= FEW_PODS
}

/// What comes of removing one set of nodes.
struct Outcome {
    score: Score,
    drifted_left: usize,
    /// The price of what is added, less the worth of what is removed.
    net: i128,
    evictions: usize,
}

impl Outcome {
    /// What counts for more than money.
    fn service(&self) -> (&[i32], i64, usize) {
        (&self.score.unplaced, self.score.short, self.drifted_left)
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
fn try_every_choice(layout: &mut Layout, candidates: &[usize], waiting: &[usize]) {
    let members =
        |set: usize| (0..candidates.len()).filter(|at| set >> at & 1 == 1).map(|at| candidates[at]).collect::<Vec<_>>();
    let steps = EXACT_STEPS >> candidates.len().max(2);
    let mut sound: Vec<(usize, Outcome)> = Vec::new();
    let mut best: Option<(usize, Layout)> = None;
    for set in 0..1 << candidates.len() {
        let (group, mark) = (members(set), layout.mark());
        let subsets = || sound.iter().filter(|(subset, _)| subset & set == *subset);
        let worth: i128 = group.iter().map(|spot| i128::from(layout.site(*spot).worth())).sum();
        let drifted_left = members(!set).into_iter().filter(|spot| remove::has_drifted(layout, *spot)).count();
        let rivals = subsets().map(|(_, it)| it).filter(|it| it.drifted_left == drifted_left);
        let to_beat = rivals.map(|it| Score { cost: it.net + worth, nodes: 0, ..it.score.clone() }).min();

        let evicted = empty_out(layout, &group);
        let (first, allowance) = (layout.spots.len(), Allowance::new(layout, ProvisionLimits::default()));
        let pods = [evicted.as_slice(), waiting].concat();
        let effort = if set == 0 { Effort::Full } else { Effort::Quick };
        Placer { to_beat, ..Placer::new(allowance.clone(), effort, steps) }.place(layout, &pods);
        let score = Score::of(layout, &pods, first, &allowance);
        let outcome = Outcome { net: score.cost - worth, score, drifted_left, evictions: evicted.len() };
        let improves = |(subset, fewer): &(usize, Outcome)| {
            outcome.improves_on(fewer, remove::least_saving(layout, &members(set & !subset)))
        };
        if subsets().all(improves) && layout.keeps_apart(&evicted) {
            if best.as_ref().is_none_or(|(at, _)| outcome.merit() < sound[*at].1.merit()) {
                place::polish(layout, first, &allowance);
                best = Some((sound.len(), layout.clone()));
            }
            sound.push((set, outcome));
        }
        layout.undo(mark);
    }
    if let Some((_, best)) = best {
        *layout = best;
    }
}

/// Returns the pods that need a new seat. An empty node goes at once; any other is a domain while it drains.
fn empty_out(layout: &mut Layout, group: &[usize]) -> Vec<usize> {
    for &spot in group {
        let node_state = if layout.movers(spot).next().is_some() { NodeState::Draining } else { NodeState::Gone };
        layout.stand(spot, node_state);
    }
    let mut pods = layout.evict(group);
    pods.retain(|pod| !layout.world.kind_of(*pod).shape.is_expendable());
    pods
}

/// Does what the sizer would, pass after pass, until it has nothing left to do.
fn improve_in_passes<'w>(layout: &mut Layout<'w>, blockers: &mut Blockers<'w>, hosts: &[usize], waiting: &[usize]) {
    let buy = |layout: &mut Layout| {
        let (first, allowance) = (layout.spots.len(), Allowance::new(layout, ProvisionLimits::default()));
        Placer::new(allowance.clone(), Effort::Full, EXACT_STEPS >> 4).place(layout, &place::unseated(layout, waiting));
        place::polish(layout, first, &allowance);
    };
    buy(layout);
    layout.assume_requests();
    for _ in 0..PASSES {
        layout.commit();
        let (mut candidates, _) = remove::sift(layout, blockers);
        candidates.retain(|spot| *spot >= layout.world.hosts() || hosts.binary_search(spot).is_ok());
        let (steps, _) = remove::run(layout, blockers, &Scope::default(), candidates.clone(), |_| true);
        if steps.is_empty() {
            let left = place::unseated(layout, waiting);
            if is_small(layout, &candidates, &left) {
                try_every_choice(layout, &candidates, &left);
            }
            break;
        }
        steps.iter().flat_map(|step| &step.remove).for_each(|spot| layout.stand(*spot, NodeState::Gone));
        if !place::unseated(layout, waiting).is_empty() {
            layout.commit();
            buy(layout);
        }
    }
}

fn why_kept(layout: &mut Layout, spot: usize, left: &Allowance) -> Keep {
    let at_least = layout.site(spot).pool.is_some_and(|pool| left.short[pool] >= 0);
    let could_go = at_least && {
        let mark = layout.mark();
        let pods = empty_out(layout, &[spot]);
        place::fill_room(layout, &pods);
        let all_seated = place::unseated(layout, &pods).is_empty();
        layout.undo(mark);
        all_seated
    };
    if could_go { remove::at_min_nodes(layout, spot) } else { remove::needed() }
}

fn why_removed(layout: &Layout, spot: usize, pods: &[usize]) -> RemoveReason {
    if pods.is_empty() {
        RemoveReason::Empty
    } else if remove::has_drifted(layout, spot) {
        RemoveReason::Drifted
    } else if pods.iter().any(|pod| layout.spot_of(*pod).is_some_and(|seat| seat >= layout.world.hosts())) {
        RemoveReason::Replaced
    } else {
        RemoveReason::Consolidated
    }
}
