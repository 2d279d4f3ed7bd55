//! Replaces nodes with cheaper ones, and drifted nodes with any.

use std::cmp::Reverse;

use loadline_types::{Keep, KeepReason};

use super::{
    candidates::has_drifted,
    groups::{self, Size, fair_price, load_of},
    pass::Pass,
    scheduler::evict,
};
use crate::{
    layout::Layout,
    pack::Effort,
    place::{Allowance, Placer},
};

/// Pods tried on nodes in the search for replacements.
const REPLACEMENT_STEPS: u64 = 8_000_000;
/// Groups that are given to the packer in one pass.
const PACKINGS: usize = 16;
/// Sizes tried for one group, when the other nodes must take some of its pods.
const TRIES: usize = 4;

/// The least that replacing these nodes must save, by their pools' `minSaving`.
pub(crate) fn least_saving(layout: &Layout, group: &[usize]) -> i128 {
    let hundredths = group.iter().map(|spot| {
        let percent = layout.world.scale_down(layout.spots[*spot].site).map_or(0, |settings| settings.min_saving);
        i128::from(layout.site(*spot).price.unwrap_or(0)) * i128::from(percent)
    });
    ((hundredths.sum::<i128>() + 99) / 100).max(1)
}

struct Proposal {
    group: Vec<usize>,
    offers: Vec<usize>,
}

impl Pass<'_, '_> {
    pub(super) fn replace_drifted(&mut self) {
        let drifted: Vec<usize> = self.candidates.iter().copied().filter(|at| has_drifted(self.layout, *at)).collect();
        let sizes = if drifted.is_empty() { Vec::new() } else { self.sizes() };
        let last_step = self.scheduler.steps + REPLACEMENT_STEPS;
        for group in drifted.chunks(1) {
            if self.scheduler.steps < last_step && self.is_free(group) {
                let one = self.onto_one(group, &sizes, i128::MAX);
                let ceiling = one.as_ref().map_or(i128::MAX, |offers| self.cost(offers) - 1);
                if let Some(offers) = self.onto_several(group, &sizes, ceiling).or(one) {
                    self.carry_out(group, &offers);
                }
            }
        }
    }

    pub(super) fn replace(&mut self) {
        let spots = self.candidates.clone();
        let spots: Vec<usize> = spots.into_iter().filter(|spot| self.may_start(&[*spot])).collect();
        if spots.is_empty() {
            return;
        }
        let sizes = self.sizes();
        let groups = groups::propose(self.layout, &spots, &sizes);
        let last_step = self.scheduler.steps + REPLACEMENT_STEPS;
        let mut proposals = Vec::new();
        for group in groups.onto_several.into_iter().take(PACKINGS) {
            if let Some(offers) = self.onto_several(&group, &sizes, self.ceiling(&group)) {
                proposals.push(Proposal { group, offers });
            }
        }
        for group in groups.onto_one {
            if self.scheduler.steps > last_step {
                break;
            }
            if let Some(offers) = self.onto_one(&group, &sizes, self.ceiling(&group)) {
                proposals.push(Proposal { group, offers });
            }
        }
        proposals.sort_by_cached_key(|Proposal { group, offers }| {
            let evictions = group.iter().flat_map(|spot| self.layout.movers(*spot)).count() as i128;
            let saving = self.price(group) - self.cost(offers);
            (!group.iter().all(|spot| self.first.contains_key(spot)), Reverse((saving << 20) / (evictions + 1)))
        });
        let last_step = self.scheduler.steps + REPLACEMENT_STEPS;
        for Proposal { group, offers } in proposals {
            if self.scheduler.steps < last_step && self.is_free(&group) {
                self.carry_out(&group, &offers);
            }
        }
        if self.steps.is_empty() {
            self.regroup(&groups.order, &sizes);
        }
    }

    /// Cheapest first, whatever the limits of the moment.
    fn sizes(&mut self) -> Vec<Size> {
        let pools = self.layout.world.pools.len();
        let boundless = Allowance { room: vec![1; pools], short: vec![0; pools], nodes: None, money: None };
        boundless.for_sale(self.layout.world).into_iter().map(|offer| Size::of(self.layout, offer)).collect()
    }

    fn is_free(&mut self, group: &[usize]) -> bool {
        group.iter().all(|spot| self.candidates.contains(spot)) && self.may_start(group)
    }

    pub(super) fn price(&self, group: &[usize]) -> i128 {
        group.iter().map(|spot| i128::from(self.layout.site(*spot).price.unwrap_or(0))).sum()
    }

    pub(super) fn cost(&self, offers: &[usize]) -> i128 {
        offers.iter().map(|offer| i128::from(self.layout.world.sites[*offer].price.unwrap_or(0))).sum()
    }

    /// The most that the group's replacement may cost.
    pub(super) fn ceiling(&self, group: &[usize]) -> i128 {
        self.price(group) - least_saving(self.layout, group)
    }

    /// The cheapest single node, or none at all, with which the group can go.
    fn onto_one(&mut self, group: &[usize], sizes: &[Size], ceiling: i128) -> Option<Vec<usize>> {
        let world = self.layout.world;
        let stuck = self.stuck_with(group, &[]);
        if stuck.is_empty() && self.ledger.permits(self.layout, group, &[]) {
            return Some(Vec::new());
        }
        let least = load_of(self.layout, stuck.iter().copied());
        let all = load_of(self.layout, group.iter().flat_map(|spot| self.layout.movers(*spot)));
        let had_gpu = group.iter().any(|spot| self.layout.site(*spot).has_gpu());
        let mut tried = [0, 0];
        for size in sizes.iter().take_while(|size| size.price <= ceiling).filter(|size| size.holds(&least)) {
            let tried = &mut tried[usize::from(size.holds(&all))];
            if *tried < TRIES
                && (had_gpu || !world.sites[size.offer].has_gpu())
                && stuck.iter().all(|pod| world.refusal(world.kind_of(*pod), size.offer).is_none())
                && self.ledger.permits(self.layout, group, &[size.offer])
            {
                *tried += 1;
                if self.stuck_with(group, &[size.offer]).is_empty() {
                    return Some(vec![size.offer]);
                }
            }
        }
        None
    }

    /// Packs the pods that find no room, or else all, and adds nodes until they are seated even when spread.
    fn onto_several(&mut self, group: &[usize], sizes: &[Size], mut ceiling: i128) -> Option<Vec<usize>> {
        let stuck = self.stuck_with(group, &[]);
        if stuck.is_empty() || fair_price(sizes, &load_of(self.layout, stuck.iter().copied()))? > ceiling {
            return None;
        }
        let world = self.layout.world;
        let all = group.iter().flat_map(|spot| self.layout.movers(*spot));
        let all: Vec<usize> = all.filter(|pod| !world.kind_of(*pod).shape.is_expendable()).collect();
        let starts = if stuck.len() == all.len() { vec![all] } else { vec![stuck, all] };
        let mut best = None;
        for mut unseated in starts {
            let mut offers = Vec::new();
            for _ in 0..TRIES {
                let Some(more) = self.pack(group, &offers, &unseated) else { break };
                offers.extend(more);
                if self.cost(&offers) > ceiling || !self.ledger.permits(self.layout, group, &offers) {
                    break;
                }
                unseated = self.stuck_with(group, &offers);
                if unseated.is_empty() {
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
        let mut allowance = self.ledger.in_place_of(self.layout, group);
        bought.iter().for_each(|offer| allowance.take(self.layout.world, *offer, 1));
        let (mark, first) = (self.layout.mark(), self.layout.spots.len());
        self.scheduler.taint(self.layout, group);
        self.layout.evict(group);
        Placer { use_room: false, ..Placer::new(allowance, Effort::Quick, 0) }.place(self.layout, pods);
        let seated = pods.iter().all(|pod| self.layout.spot_of(*pod).is_some());
        let offers = self.layout.added_since(first).map(|spot| self.layout.spots[spot].site).collect();
        self.scheduler.undo(self.layout, mark);
        self.scheduler.steps += 20_000;
        seated.then_some(offers)
    }

    /// The pods that would find no seat if these offers took the group's place. Changes nothing.
    fn stuck_with(&mut self, group: &[usize], offers: &[usize]) -> Vec<usize> {
        let mark = self.layout.mark();
        let (_, _, stuck) = self.simulate(group, offers);
        self.scheduler.undo(self.layout, mark);
        stuck
    }

    /// Applies the move. Returns the pods that need a seat, the expendable ones, and those that found none.
    fn simulate(&mut self, group: &[usize], offers: &[usize]) -> (Vec<usize>, Vec<usize>, Vec<usize>) {
        self.scheduler.taint(self.layout, group);
        let homes: Vec<(usize, usize)> =
            group.iter().flat_map(|spot| self.layout.movers(*spot).map(|pod| (pod, *spot))).collect();
        let (pods, expendable) = evict(self.layout, group);
        self.scheduler.steps += 8 * pods.len() as u64;
        let added: Vec<usize> = offers.iter().map(|offer| self.layout.open(*offer)).collect();
        added.iter().for_each(|spot| self.scheduler.notice(self.layout, *spot));
        let mark = self.layout.mark();
        // A node that holds them all has room for the rest, wherever the scheduler puts some.
        if let [spot] = added[..] {
            if self.layout.settle(pods.iter().map(|pod| (*pod, spot)).collect()).is_empty()
                && self.layout.keeps_apart(&pods)
            {
                self.scheduler.notice(self.layout, spot);
                return (pods, expendable, Vec::new());
            }
            self.scheduler.undo(self.layout, mark);
        }
        let mut stuck = self.scheduler.spread(self.layout, &pods, true);
        // The nodes of a move may also be drained one after another.
        if stuck.is_empty() && group.len() > 1 {
            self.scheduler.undo(self.layout, mark);
            let mut in_turn = pods.clone();
            in_turn.sort_by_cached_key(|pod| homes.iter().find(|(other, _)| other == pod).map(|(_, home)| *home));
            stuck = self.scheduler.spread(self.layout, &in_turn, true);
        }
        (pods, expendable, stuck)
    }

    /// Makes the move if it holds, and says whether it did.
    pub(super) fn carry_out(&mut self, group: &[usize], offers: &[usize]) -> bool {
        if !self.ledger.permits(self.layout, group, offers) {
            return false;
        }
        let delay = self.terminating_pods_in_the_way(group, offers);
        let delay = delay.or_else(|| self.ledger.limit_passed(self.layout, group, offers));
        let mark = self.layout.mark();
        let (pods, expendable, stuck) = self.simulate(group, offers);
        let holds = stuck.is_empty() && self.holds_alone(group, &pods) && self.holds_together(group, offers);
        if holds && delay.is_none() {
            self.scheduler.spread(self.layout, &expendable, true);
            self.accept(group, &[pods, expendable].concat());
            return true;
        }
        self.scheduler.undo(self.layout, mark);
        if let Some(keep) = delay.filter(|_| holds) {
            self.kept.extend(group.iter().map(|spot| (*spot, keep.clone())));
        }
        false
    }

    /// Why the group stays for now, if one of its nodes could go with no replacement once terminating pods are gone.
    fn terminating_pods_in_the_way(&mut self, group: &[usize], offers: &[usize]) -> Option<Keep> {
        if offers.is_empty() || self.terminating.is_empty() {
            return None;
        }
        let mut needed = group.to_vec();
        needed.retain(|spot| {
            self.ledger.permits(self.layout, &[*spot], &[]) && !self.stuck_with(&[*spot], &[]).is_empty()
        });
        let mark = self.layout.mark();
        for &(pod, spot) in &self.terminating {
            self.layout.lift(pod);
            self.scheduler.notice(self.layout, spot);
        }
        self.scheduler.steps += self.terminating.len() as u64;
        let could_go = needed.iter().any(|spot| self.stuck_with(&[*spot], &[]).is_empty());
        self.scheduler.undo(self.layout, mark);
        could_go.then(|| Keep::new(KeepReason::Waiting, "terminating pods are about to free room for its pods"))
    }
}
