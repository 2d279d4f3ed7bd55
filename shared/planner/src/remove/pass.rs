//! One pass over a cluster: drift first, then plain removals, then replacements.

use std::collections::{BTreeMap, BTreeSet};

use loadline_types::{Keep, KeepReason, Key, Period, Pod, RemoveReason};

use super::{
    Blockers,
    candidates::{self, has_drifted},
    ledger::Ledger,
    scheduler::{Scheduler, evict},
};
use crate::{
    Scope,
    layout::{Assignment, Layout, NodeState},
    place::Draft,
};

/// Pods tried on nodes in the search for plain removals: a few tenths of a second.
const REMOVAL_STEPS: u64 = 20_000_000;

/// A pod that is still there this long after its grace period may stay for good, as one with a finalizer can.
const STUCK_TERMINATING: Period = Period::mins(5);

/// Each round drops removals that fail beside the others, which gives the rest more room.
const CONFIRMATIONS: usize = 4;

/// A move, in spots.
pub(crate) struct Step {
    pub reason: RemoveReason,
    pub remove: Vec<usize>,
    pub add: Vec<usize>,
    pub seats: Vec<Assignment>,
}

pub(super) struct Pass<'p, 'w> {
    pub layout: &'p mut Layout<'w>,
    pub scheduler: Scheduler,
    pub ledger: Ledger,
    /// Those that may still go, best first.
    pub candidates: Vec<usize>,
    /// The place of each spot in `Scope::first`.
    pub first: BTreeMap<usize, usize>,
    blockers: &'p mut Blockers<'w>,
    /// The layout before any move, with a scheduler of its own.
    before: (Layout<'w>, Scheduler),
    /// Whether the moves will all start now.
    together: bool,
    pub kept: BTreeMap<usize, Keep>,
    /// The pods that are about to free their room.
    pub terminating: Vec<Assignment>,
    pub steps: Vec<Step>,
}

/// Applies the moves to the layout. Spots in `kept` stay; evicted pods go to those that are targets.
pub(crate) fn run<'w>(
    layout: &mut Layout<'w>,
    blockers: &mut Blockers<'w>,
    scope: &Scope,
    mut candidates: Vec<usize>,
    is_target: impl Fn(usize) -> bool,
) -> (Vec<Step>, BTreeMap<usize, Keep>) {
    let world = layout.world;
    let first = scope.first.iter().enumerate().rev().filter_map(|(at, name)| Some((world.host(name)?, at))).collect();
    let is_ending = |pod: &Pod| pod.terminating.is_some_and(|end| world.snapshot.now < end + STUCK_TERMINATING);
    let ending = (0..world.pods.len()).filter(|pod| is_ending(world.pods[*pod].pod));
    let mut pass = Pass {
        terminating: ending
            .filter_map(|pod| Some((pod, layout.spot_of(pod).filter(|at| world.pods[pod].home == Some(*at))?)))
            .collect(),
        scheduler: Scheduler::new(layout, &is_target),
        ledger: Ledger::new(layout, scope),
        before: (layout.clone(), Scheduler::new(layout, &is_target)),
        together: scope.at_once.is_some(),
        candidates: Vec::new(),
        kept: BTreeMap::new(),
        steps: Vec::new(),
        first,
        blockers,
        layout,
    };
    candidates.sort_by_cached_key(|spot| pass.merit(*spot));
    pass.candidates = candidates;
    pass.replace_drifted();
    pass.remove();
    pass.replace();
    for spot in std::mem::take(&mut pass.candidates) {
        let waiting = || Keep::new(KeepReason::Waiting, "its pool is removing as many nodes as it may at once");
        let keep = if pass.ledger.has_turn(pass.layout, &[spot]) { candidates::needed() } else { waiting() };
        pass.kept.entry(spot).or_insert(keep);
    }
    (pass.steps, pass.kept)
}

impl Pass<'_, '_> {
    /// Least first: those that the caller names, then the most money for each eviction, then the emptiest.
    fn merit(&self, spot: usize) -> impl Ord + use<> {
        let (site, evictions) = (self.layout.site(spot), self.layout.movers(spot).count() as i128);
        let first = self.first.get(&spot).copied().unwrap_or(usize::MAX);
        let used = crate::world::bulk(&site.capacity) - crate::world::bulk(&self.layout.spots[spot].free);
        (first, (evictions << 40) / i128::from(site.worth()), -site.worth(), used, spot)
    }

    /// Whether the pace, and what earlier moves left of the disruption budgets, let the group go now.
    pub(super) fn may_start(&mut self, group: &[usize]) -> bool {
        self.spent_budget(group).is_none() && self.ledger.has_turn(self.layout, group)
    }

    fn spent_budget(&mut self, group: &[usize]) -> Option<Key> {
        let evictions = self.ledger.evictions.as_ref()?;
        let pods = group.iter().flat_map(|spot| self.layout.movers(*spot));
        let mut budgets = pods.filter_map(|pod| self.blockers.charged(self.layout.world.pods[pod].pod));
        budgets.find(|it| evictions.get(&it.key).is_some_and(|used| *used >= it.allowed)).map(|it| it.key.clone())
    }

    fn book(&mut self, group: &[usize], offers: &[usize], pods: &[usize]) {
        self.ledger.record(self.layout, group, offers);
        if let Some(evictions) = &mut self.ledger.evictions {
            let budgets = pods.iter().filter_map(|pod| self.blockers.charged(self.layout.world.pods[*pod].pod));
            budgets.for_each(|budget| *evictions.entry(budget.key.clone()).or_default() += 1);
        }
    }

    /// Whether a move that has just been applied would also hold if no earlier one were made.
    pub(super) fn holds_alone(&mut self, group: &[usize], pods: &[usize]) -> bool {
        let has_rules = pods.iter().any(|pod| self.layout.checks(self.layout.world.pods[*pod].kind).next().is_some());
        if !has_rules {
            return true;
        }
        let (before, _) = &mut self.before;
        let added: Vec<usize> = self.layout.added_since(self.scheduler.first_new).collect();
        let draft = Draft::of(self.layout, pods, before.spots.len(), &added);
        let mark = before.mark();
        group.iter().for_each(|spot| before.stand(*spot, NodeState::Draining));
        before.evict(group);
        let holds = draft.is_reachable(before);
        before.undo(mark);
        holds
    }

    /// Whether the earlier moves and this one all hold when each one's pods may land on another's new nodes.
    pub(super) fn holds_together(&mut self, group: &[usize], offers: &[usize]) -> bool {
        if !self.together || self.steps.is_empty() {
            return true;
        }
        let (layout, scheduler) = &mut self.before;
        let (mark, steps) = (layout.mark(), scheduler.steps);
        let nodes: Vec<usize> = self.steps.iter().flat_map(|step| &step.remove).chain(group).copied().collect();
        let earlier = self.steps.iter().flat_map(|step| &step.add).map(|spot| self.layout.spots[*spot].site);
        scheduler.taint(layout, &nodes);
        for offer in earlier.chain(offers.iter().copied()) {
            let spot = layout.open(offer);
            scheduler.notice(layout, spot);
        }
        let holds = nodes.chunks(1).all(|node| {
            let (pods, _) = evict(layout, node);
            scheduler.spread(layout, &pods, false).is_empty()
        });
        scheduler.undo(layout, mark);
        self.scheduler.steps += scheduler.steps - steps;
        holds
    }

    /// Makes final a move that has just been applied. Nodes that it sends pods to must stay.
    pub(super) fn accept(&mut self, group: &[usize], pods: &[usize]) {
        let layout = &*self.layout;
        let add: Vec<usize> = layout.added_since(self.scheduler.first_new).collect();
        self.scheduler.first_new = layout.spots.len();
        add.iter().for_each(|spot| self.scheduler.notice(layout, *spot));
        let mut seats: Vec<Assignment> = pods.iter().filter_map(|pod| Some((*pod, layout.spot_of(*pod)?))).collect();
        seats.sort_unstable();
        let targets: BTreeSet<usize> = seats.iter().map(|(_, spot)| *spot).collect();
        for spot in self.candidates.extract_if(.., |spot| group.contains(spot) || targets.contains(spot)) {
            self.kept.insert(spot, Keep::new(KeepReason::Needed, "it has room for the pods of a node that goes"));
        }
        group.iter().for_each(|spot| drop(self.kept.remove(spot)));
        let reason = match () {
            () if pods.is_empty() && add.is_empty() => RemoveReason::Empty,
            () if group.iter().any(|spot| has_drifted(layout, *spot)) => RemoveReason::Drifted,
            () if add.is_empty() => RemoveReason::Consolidated,
            () => RemoveReason::Replaced,
        };
        let offers: Vec<usize> = add.iter().map(|spot| layout.spots[*spot].site).collect();
        self.book(group, &offers, pods);
        let mut remove = group.to_vec();
        remove.sort_unstable();
        self.steps.push(Step { reason, remove, add, seats });
    }

    /// The set is chosen before any pod is given its seat, or the emptiest nodes would all be targets and none could go.
    fn remove(&mut self) {
        let mut chosen = self.choose_removals();
        for round in 1..=CONFIRMATIONS {
            let mark = self.layout.mark();
            self.scheduler.taint(self.layout, &chosen);
            let drained: Vec<(usize, Option<Vec<usize>>)> = chosen.iter().map(|at| (*at, self.drain(*at))).collect();
            let failed: Vec<usize> = drained.iter().filter(|(_, pods)| pods.is_none()).map(|(spot, _)| *spot).collect();
            if failed.is_empty() || round == CONFIRMATIONS {
                for (spot, pods) in drained {
                    match pods {
                        Some(pods) => self.accept(&[spot], &pods),
                        None => self.layout.stand(spot, NodeState::Open),
                    }
                }
                failed.into_iter().for_each(|spot| self.scheduler.notice(self.layout, spot));
                return;
            }
            self.scheduler.undo(self.layout, mark);
            // If all fail, the first is the one that is known to work alone.
            let dropped = &failed[usize::from(failed.len() == chosen.len() && failed.len() > 1)..];
            chosen.retain(|spot| !dropped.contains(spot));
        }
    }

    /// Empties one node after another, letting pods move again if their new node goes too. Changes nothing.
    fn choose_removals(&mut self) -> Vec<usize> {
        let (start, ledger) = (self.layout.mark(), self.ledger.clone());
        let last_step = self.scheduler.steps + REMOVAL_STEPS;
        let mut chosen = Vec::new();
        let residents: Vec<(usize, Vec<usize>)> =
            self.candidates.iter().map(|spot| (*spot, self.layout.movers(*spot).collect())).collect();
        for (spot, own_pods) in residents {
            if let Some(budget) = self.spent_budget(&[spot]) {
                let detail = format!("other moves use the disruptions that {budget} allows");
                self.kept.insert(spot, Keep::new(KeepReason::DisruptionBudget, detail));
                continue;
            }
            if !self.ledger.has_turn(self.layout, &[spot]) || (self.scheduler.steps > last_step && !own_pods.is_empty())
            {
                continue;
            }
            let mark = self.layout.mark();
            self.scheduler.taint(self.layout, &[spot]);
            let (pods, _) = evict(self.layout, &[spot]);
            self.scheduler.crowded = None;
            let fits = self.scheduler.spread(self.layout, &pods, false).is_empty();
            if fits && self.ledger.permits(self.layout, &[spot], &[]) {
                self.book(&[spot], &[], &own_pods);
                chosen.push(spot);
                continue;
            }
            self.scheduler.undo(self.layout, mark);
            if fits {
                self.kept.insert(spot, candidates::at_min_nodes(self.layout, spot));
            } else if let Some(pod) = self.scheduler.crowded {
                let detail = format!("{} would be put on one node with its other replicas", self.layout.world.key(pod));
                self.kept.insert(spot, Keep::new(KeepReason::Needed, detail));
            }
        }
        self.scheduler.undo(self.layout, start);
        self.ledger = ledger;
        chosen
    }

    /// Spreads the pods of a tainted node over the others, or changes nothing.
    fn drain(&mut self, spot: usize) -> Option<Vec<usize>> {
        let mark = self.layout.mark();
        let (pods, expendable) = evict(self.layout, &[spot]);
        if !self.scheduler.spread(self.layout, &pods, false).is_empty() || !self.holds_alone(&[spot], &pods) {
            self.scheduler.undo(self.layout, mark);
            return None;
        }
        self.scheduler.spread(self.layout, &expendable, true);
        Some([pods, expendable].concat())
    }
}
