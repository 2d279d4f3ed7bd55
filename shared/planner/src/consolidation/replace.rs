//! Replaces nodes with cheaper ones, and drifted nodes with any.

use std::cmp::Reverse;

use loadline_types::{KeepCause, KeepReason};

use super::{
    candidates::{has_drifted, needs_successor},
    groups::{self, Size, fair_price, load_of},
    pass::ConsolidationPass,
    scheduler::evict,
};
use crate::{
    layout::Layout,
    pack::Effort,
    place::{Allowance, Placer},
};

/// The most times that a pod is tried on a node in the search for replacements.
const REPLACEMENT_STEPS: u64 = 8_000_000;
/// Groups that are given to the packer in one pass.
const PACKINGS: usize = 16;
/// Sizes tried for one group, when the other nodes must take some of its pods.
const TRIES: usize = 4;

/// The least that replacing these nodes must save, by their pools' `minSaving`.
pub(crate) fn least_saving(layout: &Layout, group: &[usize]) -> i128 {
    let hundredths = group.iter().map(|node| {
        let percent = layout.world.scale_down(layout.nodes[*node].node_info).map_or(0, |settings| settings.min_saving);
        i128::from(layout.node_info(*node).price.unwrap_or(0)) * i128::from(percent)
    });
    ((hundredths.sum::<i128>() + 99) / 100).max(1)
}

struct Proposal {
    group: Vec<usize>,
    offers: Vec<usize>,
}

impl ConsolidationPass<'_, '_> {
    pub(super) fn replace_drifted(&mut self) {
        let drifted: Vec<usize> =
            self.candidates.iter().copied().filter(|node| has_drifted(self.layout, *node)).collect();
        let sizes = if drifted.is_empty() { Vec::new() } else { self.sizes() };
        let step_limit = self.scheduler.steps + REPLACEMENT_STEPS;
        for group in drifted.chunks(1) {
            if self.scheduler.steps >= step_limit || !self.can_disrupt(group) {
                continue;
            }
            if needs_successor(self.layout, group[0]) {
                self.replace_within_pool(group[0], &sizes);
            } else if let Some(offers) = self.cheapest_room(group, &sizes) {
                self.try_disruption(group, &offers);
            }
        }
        for node in self.candidates.extract_if(.., |node| needs_successor(self.layout, *node)) {
            let detail = "it is to be replaced, once it is its turn and a new node can be provisioned";
            self.kept.entry(node).or_insert_with(|| KeepCause::new(KeepReason::Waiting, detail));
        }
    }

    fn cheapest_room(&mut self, group: &[usize], sizes: &[Size]) -> Option<Vec<usize>> {
        let single = self.onto_one(group, sizes, i128::MAX);
        let ceiling = single.as_ref().map_or(i128::MAX, |offers| self.cost(offers) - 1);
        self.onto_several(group, sizes, ceiling).or(single)
    }

    /// The pool keeps its shape: the successor is of the same size if that can be had, and else of the pool's cheapest.
    fn replace_within_pool(&mut self, node: usize, sizes: &[Size]) {
        let (world, own) = (self.layout.world, self.layout.node_info(node).pool);
        let sizes: Vec<Size> = sizes.iter().filter(|size| world.node_infos[size.offer].pool == own).cloned().collect();
        let own_size = world.snapshot.hosts[node].member.as_ref().map(|member| &member.size);
        let is_alike = |size: &&Size| Some(&world.snapshot.offers[size.offer - world.hosts()].size) == own_size;
        let offers = match sizes.iter().find(is_alike) {
            Some(alike) => Some(vec![alike.offer]),
            None => self.cheapest_room(&[node], &sizes),
        };
        let cheapest = || sizes.iter().min_by_key(|size| size.price).map(|size| vec![size.offer]);
        if let Some(offers) = offers.filter(|offers| !offers.is_empty()).or_else(cheapest) {
            self.try_disruption(&[node], &offers);
        }
    }

    pub(super) fn replace(&mut self) {
        let nodes = self.candidates.clone();
        let nodes: Vec<usize> =
            nodes.into_iter().filter(|node| self.pays_for_its_evictions(*node) && self.may_start(&[*node])).collect();
        if nodes.is_empty() {
            return;
        }
        let sizes = self.sizes();
        let groups = groups::propose(self.layout, &nodes, &sizes);
        let step_limit = self.scheduler.steps + REPLACEMENT_STEPS;
        let mut proposals = Vec::new();
        for group in groups.onto_several.into_iter().take(PACKINGS) {
            if let Some(offers) = self.onto_several(&group, &sizes, self.ceiling(&group)) {
                proposals.push(Proposal { group, offers });
            }
        }
        for group in groups.onto_one {
            if self.scheduler.steps > step_limit {
                break;
            }
            if let Some(offers) = self.onto_one(&group, &sizes, self.ceiling(&group)) {
                proposals.push(Proposal { group, offers });
            }
        }
        proposals.sort_by_cached_key(|Proposal { group, offers }| {
            let evictions = group.iter().flat_map(|node| self.layout.pods_to_reschedule(*node)).count() as i128;
            let saving = self.price(group) - self.cost(offers);
            (!group.iter().all(|node| self.first.contains_key(node)), Reverse((saving << 20) / (evictions + 1)))
        });
        let step_limit = self.scheduler.steps + REPLACEMENT_STEPS;
        for Proposal { group, offers } in proposals {
            if self.scheduler.steps < step_limit && self.can_disrupt(&group) {
                self.try_disruption(&group, &offers);
            }
        }
        if self.disruptions.is_empty() {
            self.regroup(&groups.order, &sizes);
        }
    }

    /// The sizes on offer, cheapest first, whatever the current limits.
    fn sizes(&mut self) -> Vec<Size> {
        let pools = self.layout.world.pools.len();
        let boundless = Allowance { below_max: vec![1; pools], below_min: vec![0; pools], nodes: None, money: None };
        boundless.available_offers(self.layout.world).into_iter().map(|offer| Size::of(self.layout, offer)).collect()
    }

    fn can_disrupt(&mut self, group: &[usize]) -> bool {
        group.iter().all(|node| self.candidates.contains(node)) && self.may_start(group)
    }

    pub(super) fn price(&self, group: &[usize]) -> i128 {
        group.iter().map(|node| i128::from(self.layout.node_info(*node).price.unwrap_or(0))).sum()
    }

    pub(super) fn cost(&self, offers: &[usize]) -> i128 {
        offers.iter().map(|offer| i128::from(self.layout.world.node_infos[*offer].price.unwrap_or(0))).sum()
    }

    /// The most that the group's replacement may cost.
    pub(super) fn ceiling(&self, group: &[usize]) -> i128 {
        self.price(group) - least_saving(self.layout, group).max(self.eviction_cost(group))
    }

    /// The cheapest single node, or none at all, with which the group can go.
    fn onto_one(&mut self, group: &[usize], sizes: &[Size], ceiling: i128) -> Option<Vec<usize>> {
        let world = self.layout.world;
        let stuck = self.unschedulable_with(group, &[]);
        if stuck.is_empty() && self.limits.permits(self.layout, group, &[]) {
            return Some(Vec::new());
        }
        let least = load_of(self.layout, stuck.iter().copied());
        let all = load_of(self.layout, group.iter().flat_map(|node| self.layout.pods_to_reschedule(*node)));
        let had_gpu = group.iter().any(|node| self.layout.node_info(*node).has_gpu());
        let mut tried = [0, 0];
        for size in sizes.iter().take_while(|size| size.price <= ceiling).filter(|size| size.has_room_for(&least)) {
            let tried = &mut tried[usize::from(size.has_room_for(&all))];
            if *tried < TRIES
                && (had_gpu || !world.node_infos[size.offer].has_gpu())
                && stuck.iter().all(|pod| world.refusal(world.class_of(*pod), size.offer).is_none())
                && self.limits.permits(self.layout, group, &[size.offer])
            {
                *tried += 1;
                if self.unschedulable_with(group, &[size.offer]).is_empty() {
                    return Some(vec![size.offer]);
                }
            }
        }
        None
    }

    /// Packs the pods that find no room, or else all, and adds nodes until they fit even when the scheduler spreads
    /// them.
    fn onto_several(&mut self, group: &[usize], sizes: &[Size], mut ceiling: i128) -> Option<Vec<usize>> {
        let stuck = self.unschedulable_with(group, &[]);
        if stuck.is_empty() || fair_price(sizes, &load_of(self.layout, stuck.iter().copied()))? > ceiling {
            return None;
        }
        let world = self.layout.world;
        let all = group.iter().flat_map(|node| self.layout.pods_to_reschedule(*node));
        let all: Vec<usize> = all.filter(|pod| !world.class_of(*pod).shape.is_expendable()).collect();
        let starts = if stuck.len() == all.len() { vec![all] } else { vec![stuck, all] };
        let mut best = None;
        for mut unassigned in starts {
            let mut offers = Vec::new();
            for _ in 0..TRIES {
                let Some(more) = self.pack(group, &offers, &unassigned) else { break };
                offers.extend(more);
                if self.cost(&offers) > ceiling || !self.limits.permits(self.layout, group, &offers) {
                    break;
                }
                unassigned = self.unschedulable_with(group, &offers);
                if unassigned.is_empty() {
                    ceiling = self.cost(&offers) - 1;
                    best = Some(offers);
                    break;
                }
            }
        }
        best
    }

    /// Further offers that hold all these pods of the group.
    pub(super) fn pack(&mut self, group: &[usize], bought: &[usize], pods: &[usize]) -> Option<Vec<usize>> {
        let mut allowance = self.limits.in_place_of(self.layout, group);
        bought.iter().for_each(|offer| allowance.take(self.layout.world, *offer, 1));
        let (savepoint, first_new) = (self.layout.savepoint(), self.layout.nodes.len());
        self.scheduler.taint(self.layout, group);
        self.layout.evict(group);
        Placer { use_room: false, ..Placer::new(allowance, Effort::Quick, 0) }.place(self.layout, pods);
        let assigned = pods.iter().all(|pod| self.layout.node_of(*pod).is_some());
        let offers = self.layout.added_since(first_new).map(|node| self.layout.nodes[node].node_info).collect();
        self.scheduler.undo(self.layout, savepoint);
        self.scheduler.steps += 20_000;
        assigned.then_some(offers)
    }

    /// The pods that would stay pending if these offers replaced the group. Changes nothing.
    fn unschedulable_with(&mut self, group: &[usize], offers: &[usize]) -> Vec<usize> {
        let savepoint = self.layout.savepoint();
        let (_, _, stuck) = self.simulate(group, offers);
        self.scheduler.undo(self.layout, savepoint);
        stuck
    }

    /// Applies the disruption. Returns the pods that need a node, the expendable ones, and those that found no node.
    fn simulate(&mut self, group: &[usize], offers: &[usize]) -> (Vec<usize>, Vec<usize>, Vec<usize>) {
        self.scheduler.taint(self.layout, group);
        let bound_hosts: Vec<(usize, usize)> =
            group.iter().flat_map(|node| self.layout.pods_to_reschedule(*node).map(|pod| (pod, *node))).collect();
        let (pods, expendable) = evict(self.layout, group);
        self.scheduler.steps += 8 * pods.len() as u64;
        let added: Vec<usize> = offers.iter().map(|offer| self.layout.add_node(*offer)).collect();
        added.iter().for_each(|node| self.scheduler.refresh_node(self.layout, *node));
        let savepoint = self.layout.savepoint();
        // A node that holds them all has room for the rest, wherever the scheduler puts some.
        if let [node] = added[..] {
            if self.layout.assign_in_valid_order(pods.iter().map(|pod| (*pod, node)).collect()).is_empty()
                && self.layout.keeps_replicas_apart(&pods)
            {
                self.scheduler.refresh_node(self.layout, node);
                return (pods, expendable, Vec::new());
            }
            self.scheduler.undo(self.layout, savepoint);
        }
        let mut stuck = self.scheduler.spread(self.layout, &pods, true);
        // The nodes of a disruption may also be drained one after another.
        if stuck.is_empty() && group.len() > 1 {
            self.scheduler.undo(self.layout, savepoint);
            let mut in_turn = pods.clone();
            in_turn.sort_by_cached_key(|pod| {
                bound_hosts.iter().find(|(other, _)| other == pod).map(|(_, bound_host)| *bound_host)
            });
            stuck = self.scheduler.spread(self.layout, &in_turn, true);
        }
        (pods, expendable, stuck)
    }

    /// Accepts the disruption if it is valid, and returns whether it did.
    pub(super) fn try_disruption(&mut self, group: &[usize], offers: &[usize]) -> bool {
        if !self.limits.permits(self.layout, group, offers) {
            return false;
        }
        let delay = self.terminating_pods_in_the_way(group, offers);
        let delay = delay.or_else(|| self.limits.limit_exceeded(self.layout, group, offers));
        let savepoint = self.layout.savepoint();
        let (pods, expendable, stuck) = self.simulate(group, offers);
        let is_valid =
            stuck.is_empty() && self.is_valid_alone(group, &pods) && self.is_valid_with_earlier(group, offers);
        if is_valid && delay.is_none() {
            self.scheduler.spread(self.layout, &expendable, true);
            self.accept(group, &[pods, expendable].concat());
            return true;
        }
        self.scheduler.undo(self.layout, savepoint);
        if let Some(keep) = delay.filter(|_| is_valid) {
            self.kept.extend(group.iter().map(|node| (*node, keep.clone())));
        }
        false
    }

    /// Why the group stays for now, if one of its nodes could go with no replacement once terminating pods are gone.
    fn terminating_pods_in_the_way(&mut self, group: &[usize], offers: &[usize]) -> Option<KeepCause> {
        if offers.is_empty() || self.terminating.is_empty() {
            return None;
        }
        let mut needed = group.to_vec();
        needed.retain(|node| {
            self.limits.permits(self.layout, &[*node], &[]) && !self.unschedulable_with(&[*node], &[]).is_empty()
        });
        let savepoint = self.layout.savepoint();
        for &(pod, node) in &self.terminating {
            self.layout.unassign(pod);
            self.scheduler.refresh_node(self.layout, node);
        }
        self.scheduler.steps += self.terminating.len() as u64;
        let could_go = needed.iter().any(|node| self.unschedulable_with(&[*node], &[]).is_empty());
        self.scheduler.undo(self.layout, savepoint);
        could_go.then(|| KeepCause::new(KeepReason::Waiting, "terminating pods are about to free room for its pods"))
    }
}
