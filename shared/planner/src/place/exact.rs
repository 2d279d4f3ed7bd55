//! Branch and bound over every way to seat a few pods, on the real fit code.

use std::cmp::Reverse;

use super::{Allowance, Draft, Score};
use crate::{
    layout::{Assignment, Layout, holds},
    world::{Check, Test, bulk},
};

/// An offer, as the search sees an empty node of it.
struct Choice {
    site: usize,
    price: i64,
    gpu: bool,
    free: Vec<i128>,
    /// By position in the search's order.
    takes: Vec<bool>,
}

struct Search<'s, 'w> {
    layout: &'s mut Layout<'w>,
    /// The layout as it was given, on which each answer is proved.
    proof: Option<Layout<'w>>,
    pods: Vec<usize>,
    /// By position: the sum, and the least, of the demands from there on.
    to_come: Vec<(Vec<i128>, Vec<i64>)>,
    spots: Vec<usize>,
    choices: Vec<Choice>,
    /// By dimension: the price and room of the offer that sells it cheapest.
    rates: Vec<Option<(i128, i128)>>,
    allowance: Allowance,
    /// The part of `minNodes` that no answer can meet.
    out_of_reach: i64,
    offers: Vec<usize>,
    seats: Vec<Assignment>,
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
        let kind = world.kind_of(*pod);
        let seeks = !kind.shape.affinity.is_empty();
        (!kind.shape.requests.has_gpu(), seeks, Reverse(bulk(&kind.demand)), world.pods[*pod].kind, world.rank(*pod))
    });
    let kinds = |pods: &[usize]| pods.iter().map(|pod| world.pods[*pod].kind).collect::<Vec<_>>();
    let all = kinds(&pods);
    let spots: Vec<usize> = layout.open_spots().filter(|at| all.iter().any(|it| layout.has_room(*it, *at))).collect();
    let mut choices = choices(layout, &all, allowance);
    let hopeful: Vec<bool> = (0..pods.len())
        .map(|at| choices.iter().any(|it| it.takes[at]) || spots.iter().any(|spot| layout.has_room(all[at], *spot)))
        .collect();
    let mut score = Score::default();
    pods.iter().zip(&hopeful).filter(|(_, hopeful)| !**hopeful).for_each(|(pod, _)| score.leave(world.rank(*pod)));
    retain_marked(&mut pods, &hopeful);
    choices.iter_mut().for_each(|choice| retain_marked(&mut choice.takes, &hopeful));

    let dimensions = world.dimensions.len();
    let mut to_come = vec![(vec![0; dimensions], vec![i64::MAX; dimensions]); pods.len() + 1];
    for at in (0..pods.len()).rev() {
        let ((sum, least), demand) = (&to_come[at + 1], &world.kind_of(pods[at]).demand);
        let sum = sum.iter().zip(demand).map(|(sum, amount)| sum + i128::from(*amount)).collect();
        to_come[at] = (sum, least.iter().zip(demand).map(|(least, amount)| *least.min(amount)).collect());
    }
    let rate = |dimension: usize| {
        let selling = choices.iter().map(|it| (i128::from(it.price), it.free[dimension])).filter(|(_, room)| *room > 0);
        selling.min_by(|ours, theirs| (ours.0 * theirs.1).cmp(&(theirs.0 * ours.1)))
    };
    let ordered = all.iter().flat_map(|kind| layout.checks(*kind)).any(Check::depends_on_order);
    let mut search = Search {
        proof: ordered.then(|| layout.clone()),
        rates: (0..dimensions).map(rate).collect(),
        out_of_reach: allowance.missing() - allowance.top_up(world).len() as i64,
        allowance: allowance.clone(),
        offers: Vec::new(),
        seats: Vec::new(),
        best: None,
        layout,
        pods,
        to_come,
        spots,
        choices,
        score,
        bound,
        steps,
    };
    search.visit(0, 0);
    search.best
}

fn retain_marked<T>(list: &mut Vec<T>, marks: &[bool]) {
    let mut marks = marks.iter();
    list.retain(|_| marks.next() == Some(&true));
}

/// The offers worth trying: one is left out if an earlier one, which costs no more, is as good in every way.
fn choices(layout: &mut Layout, kinds: &[usize], allowance: &Allowance) -> Vec<Choice> {
    let world = layout.world;
    let topology = &world.topology;
    let asked: Vec<usize> =
        (0..world.dimensions.len()).filter(|at| kinds.iter().any(|it| world.kinds[*it].demand[*at] > 0)).collect();
    let shares_volumes = kinds.iter().any(|kind| !world.kinds[*kind].storage.shared.is_empty());
    let as_good = |ours: &Choice, theirs: &Choice| {
        let (a, b) = (&world.sites[ours.site], &world.sites[theirs.site]);
        let unlimited = a.pool.is_some_and(|pool| allowance.room[pool] >= kinds.len() as i64)
            && b.pool.is_some_and(|pool| allowance.short[pool] <= 0);
        asked.iter().all(|at| ours.free[*at] >= theirs.free[*at])
            && ours.takes.iter().zip(&theirs.takes).all(|(ours, theirs)| ours >= theirs)
            && (a.pool == b.pool || unlimited)
            && (ours.gpu == theirs.gpu || theirs.gpu)
            && (a.attach_limits == b.attach_limits || !shares_volumes)
            && (a.daemons == b.daemons || topology.tallies.is_empty())
            && topology.axes.iter().all(|axis| axis.domain_of_site[ours.site] == axis.domain_of_site[theirs.site])
            && topology.fields.iter().all(|field| field.has_site[ours.site] == field.has_site[theirs.site])
    };
    let mut choices: Vec<Choice> = Vec::new();
    for site in allowance.for_sale(world) {
        let mark = layout.mark();
        let spot = layout.open(site);
        let choice = Choice {
            site,
            price: world.sites[site].price.unwrap_or(0),
            gpu: world.sites[site].has_gpu(),
            free: layout.spots[spot].free.clone(),
            takes: kinds.iter().map(|kind| layout.has_room(*kind, spot)).collect(),
        };
        layout.undo(mark);
        if choice.takes.contains(&true) && !choices.iter().any(|earlier| as_good(earlier, &choice)) {
            choices.push(choice);
        }
    }
    choices
}

impl Search<'_, '_> {
    /// Seats the pod at this position and all after it. Like pods take spots in rising order, from `from`.
    fn visit(&mut self, at: usize, from: usize) {
        if self.steps == 0 {
            return;
        }
        // A visit looks at every spot, so on a large cluster it counts as many steps.
        self.steps = self.steps.saturating_sub(self.spots.len() as u64 / 32);
        if !self.can_win(at) {
            return;
        }
        self.steps = self.steps.saturating_sub(1);
        let world = self.layout.world;
        let Some(&pod) = self.pods.get(at) else { return self.finish() };
        let identity = |pod: usize| (world.pods[pod].kind, world.rank(pod));
        let twin_follows = self.pods.get(at + 1).is_some_and(|next| identity(*next) == identity(pod));
        let next_from = |position: usize| if twin_follows { position } else { 0 };
        for position in from..self.spots.len() {
            self.seat(at, position, next_from(position));
        }
        if from <= self.spots.len() {
            let can_buy =
                |search: &Self, it: &Choice| it.takes[at] && search.allowance.barrier(world, it.site).is_none();
            let gpu_is_waste = !world.kind_of(pod).shape.requests.has_gpu()
                && self.choices.iter().any(|choice| !choice.gpu && can_buy(self, choice));
            for choice in 0..self.choices.len() {
                let Choice { site, price, gpu, .. } = self.choices[choice];
                let tied = self.score.unplaced == self.bound.unplaced && self.out_of_reach >= self.bound.short;
                if tied && self.score.cost + i128::from(price) > self.bound.cost {
                    break;
                }
                if can_buy(self, &self.choices[choice]) && !(gpu && gpu_is_waste) {
                    let mark = self.layout.mark();
                    self.spots.push(self.layout.open(site));
                    self.offers.push(site);
                    self.account(site, 1);
                    self.seat(at, self.spots.len() - 1, next_from(self.spots.len() - 1));
                    self.account(site, -1);
                    self.offers.pop();
                    self.spots.pop();
                    self.layout.undo(mark);
                }
            }
        }
        if world.pods[pod].home.is_none() {
            let before = self.score.unplaced.clone();
            self.score.leave(world.rank(pod));
            self.visit(at + 1, next_from(usize::MAX));
            self.score.unplaced = before;
        }
    }

    fn account(&mut self, site: usize, count: i64) {
        self.allowance.take(self.layout.world, site, count);
        self.score.cost += i128::from(self.layout.world.sites[site].price.unwrap_or(0)) * i128::from(count);
        self.score.nodes += count;
    }

    fn seat(&mut self, at: usize, position: usize, next_from: usize) {
        let (pod, spot) = (self.pods[at], self.spots[position]);
        let kind = self.layout.world.pods[pod].kind;
        // Each check looks at the pods that are still to come.
        let work = self.layout.checks(kind).count() * (2 + (self.pods.len() - at) / 4);
        self.steps = self.steps.saturating_sub(work as u64);
        if self.layout.has_room(kind, spot) && self.layout.checks(kind).all(|check| self.may_pass(check, at, spot)) {
            let mark = self.layout.mark();
            self.layout.put(pod, spot);
            self.seats.push((pod, spot));
            self.visit(at + 1, next_from);
            self.seats.pop();
            self.layout.undo(mark);
        }
    }

    /// Whether the check could pass in some order, given the pods that are still to be seated.
    fn may_pass(&self, check: &Check, at: usize, spot: usize) -> bool {
        let (layout, world) = (&*self.layout, self.layout.world);
        let counted = || self.pods[at..].iter().filter(|pod| world.kind_of(**pod).counted_in.contains(&check.tally));
        let Some(count) = layout.count_at(check.tally, spot) else { return !check.depends_on_order() };
        match check.test {
            Test::Apart | Test::Unwelcome => count == 0,
            Test::Near { .. } => {
                let kind = world.pods[self.pods[at]].kind;
                layout.passes(check, spot) || counted().any(|pod| world.pods[*pod].kind != kind)
            }
            Test::Spread { max_skew, min_domains, counts_itself } => {
                let more = counted().count() as u32;
                let domains = layout.domains_of(check.tally).max(min_domains).max(1);
                let least = ((layout.counts[check.tally].total + more) / domains).min(layout.least(check.tally) + more);
                count + u32::from(counts_itself) <= least.saturating_add(max_skew)
            }
        }
    }

    fn can_win(&self, at: usize) -> bool {
        let so_far = (&self.score.unplaced, self.out_of_reach);
        if so_far != (&self.bound.unplaced, self.bound.short) {
            return so_far < (&self.bound.unplaced, self.bound.short);
        }
        // To win, every pod to come needs a seat, and what the open nodes lack is bought at the best rate at best.
        let (needed, smallest) = &self.to_come[at];
        let usable = self.spots.iter().map(|spot| &self.layout.spots[*spot].free).filter(|free| holds(free, smallest));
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
            short: self.allowance.missing() - extra.len() as i64,
            cost: self.score.cost
                + extra.iter().map(|it| i128::from(world.sites[*it].price.unwrap_or(0))).sum::<i128>(),
            nodes: self.score.nodes + extra.len() as i64,
        };
        if score < self.bound {
            let draft = Draft { offers: [self.offers.as_slice(), &extra].concat(), seats: self.seats.clone() };
            self.steps = self.steps.saturating_sub(self.pods.len() as u64);
            if self.proof.as_mut().is_none_or(|layout| draft.is_reachable(layout)) {
                (self.bound, self.best) = (score, Some(draft));
            }
        }
    }
}
