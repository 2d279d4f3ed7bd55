//! Improves a placement at no extra cost: meets preferences, and spreads replicas over the new nodes.

use std::collections::{BTreeMap, BTreeSet};

use loadline_types::TaintEffect;

use super::Allowance;
use crate::layout::{Layout, NodeState};

/// The most times that a pod is tried on a node: plenty for hundreds of pods, and a few milliseconds for thousands.
const STEPS: usize = 40_000;

pub(crate) fn polish(layout: &mut Layout, first_new: usize, allowance: &Allowance) {
    let world = layout.world;
    let pods = layout.added_since(first_new).flat_map(|node| &layout.nodes[node].pods);
    let classes: BTreeSet<usize> = pods.map(|pod| world.pods[*pod].class).collect();
    // An assignment that is valid only in some order is left alone, and so are the pods that it depends on.
    let movable = (0..world.classes.len()).filter(|class| world.classes[*class].movable);
    let checks = movable.flat_map(|class| layout.checks(class)).filter(|check| check.depends_on_order());
    let ordered: BTreeSet<usize> = checks.map(|check| check.counter).collect();
    let is_order_independent = |class: &usize| {
        !layout.checks(*class).any(|check| check.depends_on_order())
            && !world.classes[*class].counted_in.iter().any(|counter| ordered.contains(counter))
    };
    let order_independent: BTreeSet<usize> = classes.iter().copied().filter(is_order_independent).collect();
    let mut polisher = Polisher { layout, first_new, order_independent, steps: STEPS };
    polisher.spread_replicas();
    polisher.choose_offers(allowance, &ordered);
}

struct Polisher<'p, 'w> {
    layout: &'p mut Layout<'w>,
    first_new: usize,
    order_independent: BTreeSet<usize>,
    steps: usize,
}

impl Polisher<'_, '_> {
    fn spend(&mut self, steps: usize) -> bool {
        self.steps = self.steps.saturating_sub(steps);
        self.steps > 0
    }

    fn replicas(&self, class: usize, node: usize) -> impl Iterator<Item = usize> {
        self.layout.nodes[node].pods.iter().copied().filter(move |pod| self.layout.world.pods[*pod].class == class)
    }

    /// The packer spreads replicas too, but it ignores soft constraints and never sees the exact search's results.
    fn spread_replicas(&mut self) {
        let nodes: Vec<usize> = self.layout.added_since(self.first_new).collect();
        for class in self.order_independent.clone() {
            if !self.spend(nodes.len()) {
                break;
            }
            let mut by_count: BTreeSet<_> =
                nodes.iter().map(|node| (self.replicas(class, *node).count(), *node)).collect();
            while let Some((most, crowded)) = by_count.pop_last() {
                let mut emptier = by_count.iter().copied().take_while(|(count, _)| count + 1 < most);
                if let Some((count, node)) =
                    emptier.find(|(_, node)| self.spend(1) && self.shift(class, crowded, *node))
                {
                    by_count.remove(&(count, node));
                    by_count.extend([(count + 1, node), (most - 1, crowded)]);
                }
            }
        }
        self.steps = STEPS;
    }

    /// Moves one replica across, if need be in exchange for a pod of a class that is crowded there.
    fn shift(&mut self, class: usize, from: usize, to: usize) -> bool {
        let world = self.layout.world;
        let Some(pod) = self.replicas(class, from).last() else { return false };
        if self.layout.node_info(from).has_gpu() != self.layout.node_info(to).has_gpu()
            || world.refusal(&world.classes[class], self.layout.nodes[to].node_info).is_some()
        {
            return false;
        }
        if self.exchange(&[(pod, from, to)]) {
            return true;
        }
        let others: BTreeMap<usize, usize> =
            self.layout.nodes[to].pods.iter().map(|other| (world.pods[*other].class, *other)).collect();
        others.into_iter().any(|(other, partner)| {
            self.spend(2)
                && other != class
                && self.order_independent.contains(&other)
                && self.replicas(other, to).count() > self.replicas(other, from).count()
                && self.exchange(&[(pod, from, to), (partner, to, from)])
        })
    }

    /// Applies all the (pod, from, to) transfers, unless a pod does not fit or the preference penalty rises.
    fn exchange(&mut self, transfers: &[(usize, usize, usize)]) -> bool {
        let layout = &mut *self.layout;
        let savepoint = layout.savepoint();
        transfers.iter().for_each(|(pod, ..)| layout.unassign(*pod));
        let preference_penalty = |pod: usize, node| layout.preference_penalty(layout.world.pods[pod].class, node);
        let change: i64 =
            transfers.iter().map(|&(pod, from, to)| preference_penalty(pod, to) - preference_penalty(pod, from)).sum();
        let done = change <= 0 && transfers.iter().all(|&(pod, _, to)| layout.try_assign(pod, to));
        if !done {
            layout.undo(savepoint);
        }
        done
    }

    /// Swaps each node for one of the same price that better meets its pods' preferences.
    fn choose_offers(&mut self, allowance: &Allowance, ordered: &BTreeSet<usize>) {
        let world = self.layout.world;
        let topology = &world.topology;
        let node_sets: BTreeSet<usize> =
            ordered.iter().filter_map(|counter| topology.counters[*counter].node_set).collect();
        let mut left = allowance.after(self.layout, self.first_new);
        for node in self.layout.added_since(self.first_new).collect::<Vec<_>>() {
            let (node_info, pods) = (self.layout.nodes[node].node_info, self.layout.nodes[node].pods.clone());
            let ours = &world.node_infos[node_info];
            let has_preferences = pods.iter().any(|pod| world.class_of(*pod).has_preferences())
                || ours.taints.iter().any(|taint| taint.effect == TaintEffect::PreferNoSchedule);
            if !has_preferences || pods.iter().any(|pod| !self.order_independent.contains(&world.pods[*pod].class)) {
                continue;
            }
            left.take(world, node_info, -1);
            let is_alternative = |other: &usize| {
                let theirs = &world.node_infos[*other];
                let same_domain = |node_set: &usize| {
                    let node_set = &topology.node_sets[*node_set];
                    let domains = &topology.topology_keys[node_set.topology_key].domain_by_node_info;
                    (node_set.is_eligible[node_info], domains[node_info])
                        == (node_set.is_eligible[*other], domains[*other])
                };
                (theirs.price, theirs.has_gpu()) == (ours.price, ours.has_gpu())
                    && (theirs.pool == ours.pool || ours.pool.is_some_and(|pool| left.below_min[pool] <= 0))
                    && (ordered.is_empty() || theirs.daemons == ours.daemons)
                    && left.offer_blocker(world, *other).is_none()
                    && node_sets.iter().all(same_domain)
            };
            let alternatives: Vec<usize> = world.offers().filter(is_alternative).collect();
            let mut best = node_info;
            if alternatives.len() > 1 && self.spend(alternatives.len() * pods.len()) {
                let rated = alternatives.into_iter().filter_map(|alternative| {
                    let savepoint = self.layout.savepoint();
                    let preference_penalty = self.swap(node, alternative, &pods);
                    self.layout.undo(savepoint);
                    Some((preference_penalty?, alternative != node_info, alternative))
                });
                best = rated.min().map_or(node_info, |(.., alternative)| alternative);
            }
            if best != node_info {
                self.swap(node, best, &pods);
            }
            left.take(world, best, 1);
        }
    }

    /// Moves the pods to a node of another offer, and returns their preference penalty there if all fit.
    fn swap(&mut self, node: usize, offer: usize, pods: &[usize]) -> Option<i64> {
        let layout = &mut *self.layout;
        pods.iter().for_each(|pod| layout.unassign(*pod));
        layout.set_state(node, NodeState::Gone);
        let new = layout.add_node(offer);
        let assign_pod = |pod: &usize| {
            let preference_penalty = layout.preference_penalty(layout.world.pods[*pod].class, new);
            layout.try_assign(*pod, new).then_some(preference_penalty)
        };
        pods.iter().map(assign_pod).sum()
    }
}
