//! Searches every way to assign a few pods, by branch and bound on the real fit code.

use std::cmp::Reverse;

use super::{Allowance, Draft, Score};
use crate::{
    layout::{Assignment, Layout, fits_within},
    world::{Check, Constraint, scalar_size},
};

/// An offer, as the search sees an empty node of it.
struct OfferChoice {
    node_info: usize,
    price: i64,
    gpu: bool,
    free: Vec<i128>,
    /// Whether each pod fits, by position in the search's order.
    accepts: Vec<bool>,
}

struct ExactSearch<'s, 'w> {
    layout: &'s mut Layout<'w>,
    /// The layout as it was given, on which each answer is proved.
    proof: Option<Layout<'w>>,
    pods: Vec<usize>,
    /// By position: the sum, and the least, of the demands from there on.
    remaining_demand: Vec<(Vec<i128>, Vec<i64>)>,
    nodes: Vec<usize>,
    choices: Vec<OfferChoice>,
    /// By dimension: the price and room of the offer that sells it cheapest.
    rates: Vec<Option<(i128, i128)>>,
    allowance: Allowance,
    /// The part of `minNodes` that no answer can meet.
    unreachable_min: i64,
    offers: Vec<usize>,
    assignments: Vec<Assignment>,
    score: Score,
    bound: Score,
    best: Option<Draft>,
    steps: u64,
}

/// The best answer that beats `bound`, or the best found in so many steps.
pub(super) fn search(
    layout: &mut Layout,
    pods: &[usize],
    allowance: &Allowance,
    bound: Score,
    steps: u64,
) -> Option<Draft> {
    let world = layout.world;
    let mut pods = pods.to_vec();
    pods.sort_by_key(|pod| {
        let class = world.class_of(*pod);
        let has_affinity = !class.shape.affinity.is_empty();
        (
            !class.shape.requests.has_gpu(),
            has_affinity,
            Reverse(scalar_size(&class.demand)),
            world.pods[*pod].class,
            world.rank(*pod),
        )
    });
    let classes = |pods: &[usize]| pods.iter().map(|pod| world.pods[*pod].class).collect::<Vec<_>>();
    let all = classes(&pods);
    let nodes: Vec<usize> =
        layout.schedulable_nodes().filter(|node| all.iter().any(|class| layout.has_room(*class, *node))).collect();
    let mut choices = choices(layout, &all, allowance);
    let placeable: Vec<bool> = (0..pods.len())
        .map(|index| {
            choices.iter().any(|it| it.accepts[index]) || nodes.iter().any(|node| layout.has_room(all[index], *node))
        })
        .collect();
    let mut score = Score::default();
    pods.iter()
        .zip(&placeable)
        .filter(|(_, placeable)| !**placeable)
        .for_each(|(pod, _)| score.add_unplaced(world.rank(*pod)));
    retain_flagged(&mut pods, &placeable);
    choices.iter_mut().for_each(|choice| retain_flagged(&mut choice.accepts, &placeable));

    let dimensions = world.dimensions.len();
    let mut remaining_demand = vec![(vec![0; dimensions], vec![i64::MAX; dimensions]); pods.len() + 1];
    for index in (0..pods.len()).rev() {
        let ((sum, least), demand) = (&remaining_demand[index + 1], &world.class_of(pods[index]).demand);
        let sum = sum.iter().zip(demand).map(|(sum, amount)| sum + i128::from(*amount)).collect();
        remaining_demand[index] = (sum, least.iter().zip(demand).map(|(least, amount)| *least.min(amount)).collect());
    }
    let rate = |dimension: usize| {
        let selling = choices
            .iter()
            .map(|choice| (i128::from(choice.price), choice.free[dimension]))
            .filter(|(_, room)| *room > 0);
        selling.min_by(|ours, theirs| (ours.0 * theirs.1).cmp(&(theirs.0 * ours.1)))
    };
    let ordered = all.iter().flat_map(|class| layout.checks(*class)).any(Check::depends_on_order);
    let mut search = ExactSearch {
        proof: ordered.then(|| layout.clone()),
        rates: (0..dimensions).map(rate).collect(),
        unreachable_min: allowance.missing() - allowance.top_up(world).len() as i64,
        allowance: allowance.clone(),
        offers: Vec::new(),
        assignments: Vec::new(),
        best: None,
        layout,
        pods,
        remaining_demand,
        nodes,
        choices,
        score,
        bound,
        steps,
    };
    search.visit(0, 0);
    search.best
}

fn retain_flagged<T>(list: &mut Vec<T>, flags: &[bool]) {
    let mut flags = flags.iter();
    list.retain(|_| flags.next() == Some(&true));
}

/// The offers worth trying: one is left out if an earlier one, which costs no more, is as good in every way.
fn choices(layout: &mut Layout, classes: &[usize], allowance: &Allowance) -> Vec<OfferChoice> {
    let world = layout.world;
    let topology = &world.topology;
    let asked: Vec<usize> = (0..world.dimensions.len())
        .filter(|dimension| classes.iter().any(|class| world.classes[*class].demand[*dimension] > 0))
        .collect();
    let shares_volumes = classes.iter().any(|class| !world.classes[*class].storage.shared.is_empty());
    let dominates = |ours: &OfferChoice, theirs: &OfferChoice| {
        let (a, b) = (&world.node_infos[ours.node_info], &world.node_infos[theirs.node_info]);
        let unlimited = a.pool.is_some_and(|pool| allowance.below_max[pool] >= classes.len() as i64)
            && b.pool.is_some_and(|pool| allowance.below_min[pool] <= 0);
        asked.iter().all(|index| ours.free[*index] >= theirs.free[*index])
            && ours.accepts.iter().zip(&theirs.accepts).all(|(ours, theirs)| ours >= theirs)
            && (a.pool == b.pool || unlimited)
            && (ours.gpu == theirs.gpu || theirs.gpu)
            && (a.attach_limits == b.attach_limits || !shares_volumes)
            && (a.daemons == b.daemons || topology.counters.is_empty())
            && topology.topology_keys.iter().all(|topology_key| {
                topology_key.domain_by_node_info[ours.node_info] == topology_key.domain_by_node_info[theirs.node_info]
            })
            && topology
                .node_sets
                .iter()
                .all(|node_set| node_set.is_eligible[ours.node_info] == node_set.is_eligible[theirs.node_info])
    };
    let mut choices: Vec<OfferChoice> = Vec::new();
    for node_info in allowance.available_offers(world) {
        let savepoint = layout.savepoint();
        let node = layout.add_node(node_info);
        let choice = OfferChoice {
            node_info,
            price: world.node_infos[node_info].price.unwrap_or(0),
            gpu: world.node_infos[node_info].has_gpu(),
            free: layout.nodes[node].free.clone(),
            accepts: classes.iter().map(|class| layout.has_room(*class, node)).collect(),
        };
        layout.undo(savepoint);
        if choice.accepts.contains(&true) && !choices.iter().any(|earlier| dominates(earlier, &choice)) {
            choices.push(choice);
        }
    }
    choices
}

impl ExactSearch<'_, '_> {
    /// Assigns the pod at this position and all after it. Pods of one class take nodes in rising order, from `from`.
    fn visit(&mut self, index: usize, from: usize) {
        if self.steps == 0 {
            return;
        }
        // A visit tries every node, so on a large cluster it counts as many steps.
        self.steps = self.steps.saturating_sub(self.nodes.len() as u64 / 32);
        if !self.can_win(index) {
            return;
        }
        self.steps = self.steps.saturating_sub(1);
        let world = self.layout.world;
        let Some(&pod) = self.pods.get(index) else { return self.finish() };
        let identity = |pod: usize| (world.pods[pod].class, world.rank(pod));
        let twin_follows = self.pods.get(index + 1).is_some_and(|next| identity(*next) == identity(pod));
        let next_from = |position: usize| if twin_follows { position } else { 0 };
        for position in from..self.nodes.len() {
            self.try_node(index, position, next_from(position));
        }
        if from <= self.nodes.len() {
            let can_buy = |search: &Self, choice: &OfferChoice| {
                choice.accepts[index] && search.allowance.offer_blocker(world, choice.node_info).is_none()
            };
            let gpu_is_waste = !world.class_of(pod).shape.requests.has_gpu()
                && self.choices.iter().any(|choice| !choice.gpu && can_buy(self, choice));
            for choice in 0..self.choices.len() {
                let OfferChoice { node_info, price, gpu, .. } = self.choices[choice];
                let tied = self.score.unplaced == self.bound.unplaced && self.unreachable_min >= self.bound.below_min;
                if tied && self.score.cost + i128::from(price) > self.bound.cost {
                    break;
                }
                if can_buy(self, &self.choices[choice]) && !(gpu && gpu_is_waste) {
                    let savepoint = self.layout.savepoint();
                    self.nodes.push(self.layout.add_node(node_info));
                    self.offers.push(node_info);
                    self.account(node_info, 1);
                    self.try_node(index, self.nodes.len() - 1, next_from(self.nodes.len() - 1));
                    self.account(node_info, -1);
                    self.offers.pop();
                    self.nodes.pop();
                    self.layout.undo(savepoint);
                }
            }
        }
        if world.pods[pod].bound_host.is_none() {
            let before = self.score.unplaced.clone();
            self.score.add_unplaced(world.rank(pod));
            self.visit(index + 1, next_from(usize::MAX));
            self.score.unplaced = before;
        }
    }

    fn account(&mut self, node_info: usize, count: i64) {
        self.allowance.take(self.layout.world, node_info, count);
        self.score.cost += i128::from(self.layout.world.node_infos[node_info].price.unwrap_or(0)) * i128::from(count);
        self.score.nodes += count;
    }

    fn try_node(&mut self, index: usize, position: usize, next_from: usize) {
        let (pod, node) = (self.pods[index], self.nodes[position]);
        let class = self.layout.world.pods[pod].class;
        // Each check scans the pods that are still to come.
        let work = self.layout.checks(class).count() * (2 + (self.pods.len() - index) / 4);
        self.steps = self.steps.saturating_sub(work as u64);
        if self.layout.has_room(class, node) && self.layout.checks(class).all(|check| self.may_pass(check, index, node))
        {
            let savepoint = self.layout.savepoint();
            self.layout.assign(pod, node);
            self.assignments.push((pod, node));
            self.visit(index + 1, next_from);
            self.assignments.pop();
            self.layout.undo(savepoint);
        }
    }

    /// Whether the check could pass in some order, given the pods that are still to be assigned.
    fn may_pass(&self, check: &Check, index: usize, node: usize) -> bool {
        let (layout, world) = (&*self.layout, self.layout.world);
        let counted =
            || self.pods[index..].iter().filter(|pod| world.class_of(**pod).counted_in.contains(&check.counter));
        let Some(count) = layout.count_at(check.counter, node) else { return !check.depends_on_order() };
        match check.constraint {
            Constraint::AntiAffinity | Constraint::OthersAntiAffinity => count == 0,
            Constraint::Affinity { .. } => {
                let class = world.pods[self.pods[index]].class;
                layout.passes(check, node) || counted().any(|pod| world.pods[*pod].class != class)
            }
            Constraint::Spread { max_skew, min_domains, counts_itself } => {
                let more = counted().count() as u32;
                let domains = layout.domains_of(check.counter).max(min_domains).max(1);
                let least =
                    ((layout.counts[check.counter].total + more) / domains).min(layout.least(check.counter) + more);
                count + u32::from(counts_itself) <= least.saturating_add(max_skew)
            }
        }
    }

    fn can_win(&self, index: usize) -> bool {
        let so_far = (&self.score.unplaced, self.unreachable_min);
        if so_far != (&self.bound.unplaced, self.bound.below_min) {
            return so_far < (&self.bound.unplaced, self.bound.below_min);
        }
        // To beat the bound, every remaining pod needs a node, and what the nodes lack costs at least the best rate.
        let (needed, smallest) = &self.remaining_demand[index];
        let usable =
            self.nodes.iter().map(|node| &self.layout.nodes[*node].free).filter(|free| fits_within(free, smallest));
        let mut more = None;
        for (dimension, needed) in needed.iter().enumerate().filter(|(_, needed)| **needed > 0) {
            let lacking = needed - usable.clone().map(|free| free[dimension].max(0)).sum::<i128>();
            if lacking > 0 {
                let Some((price, room)) = self.rates[dimension] else { return false };
                let cheapest = self.choices.first().map_or(0, |choice| choice.price);
                more = more.max(Some((lacking.saturating_mul(price) / room).max(cheapest.into())));
            }
        }
        let least = (self.score.cost.saturating_add(more.unwrap_or(0)), self.score.nodes + i64::from(more.is_some()));
        least < (self.bound.cost, self.bound.nodes)
    }

    fn finish(&mut self) {
        let world = self.layout.world;
        let extra = self.allowance.top_up(world);
        let score = Score {
            unplaced: self.score.unplaced.clone(),
            below_min: self.allowance.missing() - extra.len() as i64,
            cost: self.score.cost
                + extra.iter().map(|offer| i128::from(world.node_infos[*offer].price.unwrap_or(0))).sum::<i128>(),
            nodes: self.score.nodes + extra.len() as i64,
        };
        if score < self.bound {
            let draft =
                Draft { offers: [self.offers.as_slice(), &extra].concat(), assignments: self.assignments.clone() };
            self.steps = self.steps.saturating_sub(self.pods.len() as u64);
            if self.proof.as_mut().is_none_or(|layout| draft.is_reachable(layout)) {
                (self.bound, self.best) = (score, Some(draft));
            }
        }
    }
}
