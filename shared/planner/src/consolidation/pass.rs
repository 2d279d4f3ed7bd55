//! Runs one consolidation pass over a cluster: drift first, then plain removals, then replacements.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
};

use loadline_types::{KeepCause, KeepReason, Key, Period, Pod, RemoveReason};

use super::{
    Blockers,
    candidates::{self, drift},
    limits::DisruptionLimits,
    scheduler::{Scheduler, evict},
};
use crate::{
    Scope,
    layout::{Assignment, Layout, NodeState},
    place::Draft,
};

/// The most times that a pod is tried on a node in the search for plain removals: a few tenths of a second.
const REMOVAL_STEPS: u64 = 20_000_000;

/// A pod that is still there this long after its grace period may stay for good, as one with a finalizer can.
const STUCK_TERMINATING: Period = Period::mins(5);

/// Each round drops removals that fail beside the others, which gives the rest more room.
const CONFIRMATIONS: usize = 4;

/// A disruption, with nodes and pods as indices into the layout.
pub(crate) struct SimulatedDisruption {
    pub reason: RemoveReason,
    pub remove: Vec<usize>,
    pub add: Vec<usize>,
    pub assignments: Vec<Assignment>,
}

pub(super) struct ConsolidationPass<'p, 'w> {
    pub layout: &'p mut Layout<'w>,
    pub scheduler: Scheduler,
    pub limits: DisruptionLimits,
    /// The nodes that may still be removed, best first.
    pub candidates: Vec<usize>,
    /// The position of each node in `Scope::first`.
    pub first: BTreeMap<usize, usize>,
    /// `Scope::least_saving` by node, in millionths.
    eviction_costs: BTreeMap<usize, i128>,
    blockers: &'p mut Blockers<'w>,
    /// The layout before any disruption, with a scheduler of its own.
    before: (Layout<'w>, Scheduler),
    /// Whether the disruptions will all start now.
    together: bool,
    pub kept: BTreeMap<usize, KeepCause>,
    /// The pods that are about to free their room.
    pub terminating: Vec<Assignment>,
    pub disruptions: Vec<SimulatedDisruption>,
}

/// Applies disruptions to the layout, and returns them with the reason for each kept candidate. Evicted pods go only to
/// nodes that pass `is_target`.
pub(crate) fn run<'w>(
    layout: &mut Layout<'w>,
    blockers: &mut Blockers<'w>,
    scope: &Scope,
    mut candidates: Vec<usize>,
    is_target: impl Fn(usize) -> bool,
) -> (Vec<SimulatedDisruption>, BTreeMap<usize, KeepCause>) {
    let world = layout.world;
    let first =
        scope.first.iter().enumerate().rev().filter_map(|(index, name)| Some((world.host(name)?, index))).collect();
    let is_terminating_or_released =
        |pod: &Pod| pod.terminating.is_some_and(|end| world.snapshot.now < end + STUCK_TERMINATING);
    let ending = (0..world.pods.len()).filter(|pod| is_terminating_or_released(world.pods[*pod].pod));
    let mut pass = ConsolidationPass {
        terminating: ending
            .filter_map(|pod| {
                Some((pod, layout.node_of(pod).filter(|node| world.pods[pod].bound_host == Some(*node))?))
            })
            .collect(),
        scheduler: Scheduler::new(layout, &is_target),
        limits: DisruptionLimits::new(layout, scope),
        before: (layout.clone(), Scheduler::new(layout, &is_target)),
        together: scope.at_once.is_some(),
        candidates: Vec::new(),
        kept: BTreeMap::new(),
        disruptions: Vec::new(),
        first,
        eviction_costs: (scope.least_saving.iter())
            .filter_map(|(name, saving)| Some((world.host(name)?, saving.millionths().into())))
            .collect(),
        blockers,
        layout,
    };
    candidates.sort_by_cached_key(|node| pass.merit(*node));
    pass.candidates = candidates;
    pass.replace_drifted();
    pass.remove_unneeded();
    pass.candidates.retain(|node| {
        let Some(keep) = scope.not_replaced.get(world.node_infos[pass.layout.nodes[*node].node_info].name) else {
            return true;
        };
        pass.kept.entry(*node).or_insert_with(|| keep.clone());
        false
    });
    pass.replace();
    for node in std::mem::take(&mut pass.candidates) {
        let over_at_once =
            || KeepCause::new(KeepReason::Waiting, "its pool is removing as many nodes as it may at once");
        let keep =
            if pass.limits.is_within_at_once(pass.layout, &[node]) { candidates::needed() } else { over_at_once() };
        pass.kept.entry(node).or_insert(keep);
    }
    (pass.disruptions, pass.kept)
}

impl ConsolidationPass<'_, '_> {
    /// The sort key of a candidate: those that the caller names, then the most saved for each eviction, then the
    /// emptiest. Where evictions have a cost, being named is only a slight advantage, and a tie goes to the newest.
    fn merit(&self, node: usize) -> impl Ord + use<> {
        let (node_info, first) = (self.layout.node_info(node), self.first.get(&node).copied());
        let price = i128::from(node_info.price_or_minimum());
        let used =
            crate::world::scalar_size(&node_info.capacity) - crate::world::scalar_size(&self.layout.nodes[node].free);
        let Some(cost) = self.eviction_costs.get(&node) else {
            let evictions = self.layout.pods_to_reschedule(node).count() as i128;
            return (first.unwrap_or(usize::MAX), (evictions << 40) / price, -price, Reverse(None), used, node);
        };
        let created = self.layout.world.snapshot.hosts.get(node).and_then(|host| host.node.created);
        let weight = if first.is_some() { 3 } else { 4 };
        (usize::MAX, ((cost * weight) << 40) / price, -price, Reverse(created), used, node)
    }

    /// What removing these nodes must save an hour, to pay for their evictions.
    pub(super) fn eviction_cost(&self, group: &[usize]) -> i128 {
        group.iter().filter_map(|node| self.eviction_costs.get(node)).sum()
    }

    pub(super) fn pays_for_its_evictions(&self, node: usize) -> bool {
        self.eviction_cost(&[node]) <= self.price(&[node])
    }

    /// Whether `atOnce`, and what earlier disruptions left of the PDBs, let the group be removed now.
    pub(super) fn may_start(&mut self, group: &[usize]) -> bool {
        self.spent_budget(group).is_none() && self.limits.is_within_at_once(self.layout, group)
    }

    fn spent_budget(&mut self, group: &[usize]) -> Option<Key> {
        let evictions = self.limits.evictions.as_ref()?;
        let pods = group.iter().flat_map(|node| self.layout.pods_to_reschedule(*node));
        let mut budgets = pods.filter_map(|pod| self.blockers.charged(self.layout.world.pods[pod].pod));
        budgets
            .find(|budget| evictions.get(&budget.key).is_some_and(|used| *used >= budget.allowed))
            .map(|budget| budget.key.clone())
    }

    fn charge_limits(&mut self, group: &[usize], offers: &[usize], pods: &[usize]) {
        self.limits.record(self.layout, group, offers);
        if let Some(evictions) = &mut self.limits.evictions {
            let budgets = pods.iter().filter_map(|pod| self.blockers.charged(self.layout.world.pods[*pod].pod));
            budgets.for_each(|budget| *evictions.entry(budget.key.clone()).or_default() += 1);
        }
    }

    /// Whether a disruption that has just been applied would also be valid without the earlier ones.
    pub(super) fn is_valid_alone(&mut self, group: &[usize], pods: &[usize]) -> bool {
        let has_rules = pods.iter().any(|pod| self.layout.checks(self.layout.world.pods[*pod].class).next().is_some());
        if !has_rules {
            return true;
        }
        let (before, _) = &mut self.before;
        let added: Vec<usize> = self.layout.added_since(self.scheduler.first_new).collect();
        let draft = Draft::of(self.layout, pods, before.nodes.len(), &added);
        let savepoint = before.savepoint();
        group.iter().for_each(|node| before.set_state(*node, NodeState::Draining));
        before.evict(group);
        let is_valid = draft.is_reachable(before);
        before.undo(savepoint);
        is_valid
    }

    /// Whether this disruption and the earlier ones are all valid when each one's pods may land on another's new nodes.
    pub(super) fn is_valid_with_earlier(&mut self, group: &[usize], offers: &[usize]) -> bool {
        if !self.together || self.disruptions.is_empty() {
            return true;
        }
        let (layout, scheduler) = &mut self.before;
        let (savepoint, steps) = (layout.savepoint(), scheduler.steps);
        let removed: Vec<usize> =
            self.disruptions.iter().flat_map(|disruption| &disruption.remove).chain(group).copied().collect();
        let earlier = self
            .disruptions
            .iter()
            .flat_map(|disruption| &disruption.add)
            .map(|node| self.layout.nodes[*node].node_info);
        scheduler.taint(layout, &removed);
        for offer in earlier.chain(offers.iter().copied()) {
            let node = layout.add_node(offer);
            scheduler.refresh_node(layout, node);
        }
        let is_valid = removed.chunks(1).all(|single| {
            let (pods, _) = evict(layout, single);
            scheduler.spread(layout, &pods, false).is_empty()
        });
        scheduler.undo(layout, savepoint);
        self.scheduler.steps += scheduler.steps - steps;
        is_valid
    }

    /// Records a disruption that has just been applied. The nodes that receive its pods must be kept.
    pub(super) fn accept(&mut self, group: &[usize], pods: &[usize]) {
        let layout = &*self.layout;
        let add: Vec<usize> = layout.added_since(self.scheduler.first_new).collect();
        self.scheduler.first_new = layout.nodes.len();
        add.iter().for_each(|node| self.scheduler.refresh_node(layout, *node));
        let mut assignments: Vec<Assignment> =
            pods.iter().filter_map(|pod| Some((*pod, layout.node_of(*pod)?))).collect();
        assignments.sort_unstable();
        let targets: BTreeSet<usize> = assignments.iter().map(|(_, node)| *node).collect();
        for node in self.candidates.extract_if(.., |node| group.contains(node) || targets.contains(node)) {
            self.kept.insert(node, KeepCause::new(KeepReason::Needed, "it has room for the pods of a node that goes"));
        }
        group.iter().for_each(|node| drop(self.kept.remove(node)));
        let reason = match group.iter().find_map(|node| drift(layout, *node)) {
            Some(RemoveReason::Requested) => RemoveReason::Requested,
            _ if pods.is_empty() && add.is_empty() => RemoveReason::Empty,
            Some(reason) => reason,
            None if add.is_empty() => RemoveReason::Consolidated,
            None => RemoveReason::Replaced,
        };
        let offers: Vec<usize> = add.iter().map(|node| layout.nodes[*node].node_info).collect();
        self.charge_limits(group, &offers, pods);
        let mut remove = group.to_vec();
        remove.sort_unstable();
        self.disruptions.push(SimulatedDisruption { reason, remove, add, assignments });
    }

    /// Removes nodes that need no replacement. The set is chosen before any pod is assigned, or the emptiest nodes
    /// would all receive pods and none could be removed.
    fn remove_unneeded(&mut self) {
        let mut chosen = self.choose_removals();
        for round in 1..=CONFIRMATIONS {
            let savepoint = self.layout.savepoint();
            self.scheduler.taint(self.layout, &chosen);
            let drained: Vec<(usize, Option<Vec<usize>>)> =
                chosen.iter().map(|node| (*node, self.drain(*node))).collect();
            let failed: Vec<usize> = drained.iter().filter(|(_, pods)| pods.is_none()).map(|(node, _)| *node).collect();
            if failed.is_empty() || round == CONFIRMATIONS {
                for (node, pods) in drained {
                    match pods {
                        Some(pods) => self.accept(&[node], &pods),
                        None => self.layout.set_state(node, NodeState::Schedulable),
                    }
                }
                failed.into_iter().for_each(|node| self.scheduler.refresh_node(self.layout, node));
                return;
            }
            self.scheduler.undo(self.layout, savepoint);
            // If all fail, the first is the one that is known to work alone.
            let dropped = &failed[usize::from(failed.len() == chosen.len() && failed.len() > 1)..];
            chosen.retain(|node| !dropped.contains(node));
        }
    }

    /// Empties one node after another, letting pods move again if their new node goes too. Changes nothing.
    fn choose_removals(&mut self) -> Vec<usize> {
        let (start, limits) = (self.layout.savepoint(), self.limits.clone());
        let step_limit = self.scheduler.steps + REMOVAL_STEPS;
        let mut chosen = Vec::new();
        let residents: Vec<(usize, Vec<usize>)> =
            self.candidates.iter().map(|node| (*node, self.layout.pods_to_reschedule(*node).collect())).collect();
        for (node, own_pods) in residents {
            if let Some(budget) = self.spent_budget(&[node]) {
                let detail = format!("other drains use the disruptions that {budget} allows");
                self.kept.insert(node, KeepCause::new(KeepReason::DisruptionBudget, detail));
                continue;
            }
            if !self.limits.is_within_at_once(self.layout, &[node])
                || (self.scheduler.steps > step_limit && !own_pods.is_empty())
            {
                continue;
            }
            let savepoint = self.layout.savepoint();
            self.scheduler.taint(self.layout, &[node]);
            let (pods, _) = evict(self.layout, &[node]);
            self.scheduler.crowded = None;
            let fits = self.scheduler.spread(self.layout, &pods, false).is_empty();
            let is_permitted = fits && self.limits.permits(self.layout, &[node], &[]);
            if is_permitted && self.pays_for_its_evictions(node) {
                self.charge_limits(&[node], &[], &own_pods);
                chosen.push(node);
                continue;
            }
            self.scheduler.undo(self.layout, savepoint);
            if is_permitted {
                let detail = "removing it is not likely to save what its evictions cost (scaleDown.evictionCost)";
                self.kept.insert(node, KeepCause::new(KeepReason::EvictionCost, detail));
            } else if fits {
                self.kept.insert(node, candidates::at_min_nodes(self.layout, node));
            } else if let Some(pod) = self.scheduler.crowded {
                let detail = format!("{} would be put on one node with its other replicas", self.layout.world.key(pod));
                self.kept.insert(node, KeepCause::new(KeepReason::Needed, detail));
            }
        }
        self.scheduler.undo(self.layout, start);
        self.limits = limits;
        chosen
    }

    /// Spreads the pods of a tainted node over the others, or changes nothing.
    fn drain(&mut self, node: usize) -> Option<Vec<usize>> {
        let savepoint = self.layout.savepoint();
        let (pods, expendable) = evict(self.layout, &[node]);
        if !self.scheduler.spread(self.layout, &pods, false).is_empty() || !self.is_valid_alone(&[node], &pods) {
            self.scheduler.undo(self.layout, savepoint);
            return None;
        }
        self.scheduler.spread(self.layout, &expendable, true);
        Some([pods, expendable].concat())
    }
}
