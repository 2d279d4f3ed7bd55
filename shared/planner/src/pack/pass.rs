//! One greedy pass over a job, and what it teaches about the value of each shape.

use super::ledger::Ledger;
use super::load::Load;
use super::problem::MAIN;
use super::search::{Group, LEAST_VALUE, MOST_VALUE, Search, Solution};

/// One filling of one bin. Items only run out, so an old filling's merit is a fair bound on a new one's.
struct Offer {
    bin: usize,
    load: Option<Load>,
    /// Value for weight; 0 if the bin is of no use.
    merit: u64,
}

impl Offer {
    fn untried(bin: usize) -> Self {
        Self { bin, load: None, merit: u64::MAX }
    }
}

/// How one pass differs from the next, values aside.
#[derive(Clone, Copy, Default)]
pub(super) struct Variant {
    /// The first node is of this bin, whatever its merit.
    pub first: Option<usize>,
    /// Judge a node by what it costs beyond its pool's minimum.
    pub minimums_first: bool,
}

impl Search<'_> {
    /// Keeps buying the filling with most value for its weight. Bins that are not on the menu serve to hold a filling
    /// for less, and when the menu has run out. Items are left over only if no bin can be bought for them.
    pub(super) fn pass(
        &mut self,
        wanted: &[(usize, u32)],
        ledger: &Ledger,
        menu: &[usize],
        variant: Variant,
    ) -> Solution {
        let problem = self.problem;
        let mut demand = [0u128; MAIN];
        for &(shape, count) in wanted {
            self.waiting[shape] = count;
            (0..MAIN).for_each(|d| demand[d] += u128::from(problem.shapes[shape].need[d]) * u128::from(count));
        }
        let mut queue: Vec<usize> = wanted.iter().map(|&(shape, _)| shape).collect();
        // With thousands of shapes, a node is filled from a mixed sample of them.
        let width = self.window(wanted.len());
        if queue.len() > width {
            (1..queue.len()).for_each(|at| queue.swap(at, self.dice.below(at + 1)));
        }
        let (mut window, mut newcomers) = (Vec::new(), 0);
        let mut offers: Vec<Offer> = menu.iter().map(|&bin| Offer::untried(bin)).collect();
        let mut solution = Solution { groups: Vec::new(), left: Vec::new(), ledger: ledger.clone() };
        let mut ending: Option<(usize, Group, Ledger)> = None;
        let mut first = variant.first;
        loop {
            window.retain(|&shape| self.waiting[shape] > 0);
            let room = (width - window.len()).min(queue.len());
            window.extend(queue.drain(queue.len() - room..));
            newcomers += room;
            if newcomers > width {
                newcomers = 0;
                offers.iter_mut().for_each(|offer| *offer = Offer::untried(offer.bin));
            }
            if window.is_empty() {
                break;
            }
            self.steps += 30 + (window.len() + offers.len()) as u64 / 2;

            let may_end = queue.is_empty() && solution.left.is_empty();
            if may_end
                && (0..MAIN).all(|d| demand[d] <= problem.largest[d].into())
                && let Some(load) = Load::of(problem, window.iter().map(|&shape| (shape, self.waiting[shape])))
                && let Some(bin) = self.cheapest(&load, &solution.ledger)
            {
                let mut after = solution.ledger.clone();
                after.take(problem.bins[bin].tag, 1);
                if ending.as_ref().is_none_or(|(_, _, best)| after.money_left() > best.money_left()) {
                    ending = Some((solution.groups.len(), Group { bin, load, copies: 1 }, after));
                }
            }

            let forced = first.take().and_then(|bin| self.offer(bin, &window, &solution.ledger, variant).load);
            let is_forced = forced.is_some();
            let Some(load) = forced.or_else(|| self.best_load(&mut offers, &window, &solution.ledger, variant)) else {
                self.widen(&mut offers, &mut window, &mut solution);
                continue;
            };
            let Some(bin) = self.cheapest(&load, &solution.ledger) else {
                unreachable!("the offer's own bin holds it")
            };
            let repeats = load.items.iter().map(|&(shape, count)| self.waiting[shape] / count).min().unwrap_or(1);
            // Buying only half leaves some of each shape to go with others.
            let copies =
                if is_forced { 1 } else { repeats.div_ceil(2) }.min(solution.ledger.most(problem.bins[bin].tag));
            load.items.iter().for_each(|&(shape, count)| self.waiting[shape] -= count * copies);
            (0..MAIN).for_each(|d| demand[d] -= u128::from(load.used[d]) * u128::from(copies));
            solution.buy(problem, Group { bin, load, copies });
        }

        if let Some((kept, last, ledger)) = ending
            && (!solution.left.is_empty() || ledger.money_left() >= solution.ledger.money_left())
        {
            solution.groups.truncate(kept);
            solution.groups.push(last);
            solution.left.clear();
            solution.ledger = ledger;
        }
        solution
    }

    fn best_load(&mut self, offers: &mut [Offer], shapes: &[usize], ledger: &Ledger, variant: Variant) -> Option<Load> {
        loop {
            self.steps += offers.len() as u64 / 4;
            let leader = offers.iter_mut().rev().max_by_key(|offer| offer.merit).filter(|offer| offer.merit > 0)?;
            let stands = leader.load.as_ref().is_some_and(|load| {
                load.items.iter().all(|&(shape, count)| count <= self.waiting[shape])
                    && self.may_buy(leader.bin, load, ledger)
                    && leader.merit == self.merit(leader.bin, load, ledger, variant)
            });
            if stands {
                return leader.load.clone();
            }
            *leader = self.offer(leader.bin, shapes, ledger, variant);
        }
    }

    fn offer(&mut self, index: usize, shapes: &[usize], ledger: &Ledger, variant: Variant) -> Offer {
        let bin = &self.problem.bins[index];
        let load =
            (ledger.most(bin.tag) > 0).then(|| self.fill(bin, shapes, bin.tag.gpu && !ledger.bought_anyway(bin.tag)));
        let load = load.filter(|load| !load.items.is_empty());
        Offer { bin: index, merit: load.as_ref().map_or(0, |load| self.merit(index, load, ledger, variant)), load }
    }

    /// The merit of each bin, filled from a sample of the job.
    pub(super) fn merits(&mut self, wanted: &[(usize, u32)], ledger: &Ledger, sample: usize) -> Vec<u64> {
        wanted.iter().for_each(|&(shape, count)| self.waiting[shape] = count);
        let shapes: Vec<usize> = wanted.iter().step_by(wanted.len().div_ceil(sample).max(1)).map(|e| e.0).collect();
        (0..self.problem.bins.len()).map(|bin| self.offer(bin, &shapes, ledger, Variant::default()).merit).collect()
    }

    fn merit(&self, bin: usize, load: &Load, ledger: &Ledger, variant: Variant) -> u64 {
        let tag = self.problem.bins[bin].tag;
        let is_owed = variant.minimums_first && ledger.pending_effects(tag.pool) > 0;
        let weight = if is_owed { self.weigh(ledger.charge(tag), tag.pool) } else { self.weights[bin] };
        (self.worth(load).saturating_mul(1 << 20) / weight).clamp(1, u64::MAX - 1)
    }

    pub(super) fn worth(&self, load: &Load) -> u64 {
        load.items.iter().fold(0, |sum, &(shape, count)| sum.saturating_add(self.values[shape] * u64::from(count)))
    }

    /// Adds a bin that suits some waiting shape to the offers. Shapes that no bin can be bought for are left over.
    fn widen(&mut self, offers: &mut Vec<Offer>, window: &mut Vec<usize>, solution: &mut Solution) {
        let on_sale = self.on_sale(&solution.ledger);
        while let Some(&shape) = window.last() {
            if let Some((bin, _)) = self.best_alone(shape, self.waiting[shape], &on_sale, &solution.ledger) {
                offers.retain(|offer| offer.bin != bin);
                offers.push(Offer::untried(bin));
                return;
            }
            solution.left.push((shape, self.waiting[shape]));
            window.pop();
        }
    }

    /// Shares each node's weight among its items by value, and moves each value part of the way to what was paid.
    /// Shapes that ended up on wasteful nodes so become worth more, and the next pass finds them better company.
    pub(super) fn correct_values(&mut self, wanted: &[(usize, u32)], solution: &Solution) {
        const ONE: u64 = 1 << 16;
        wanted.iter().for_each(|&(shape, _)| self.paid[shape] = 0);
        for group in &solution.groups {
            let rate = (self.weights[group.bin] * ONE / self.worth(&group.load)).min(2 * ONE);
            for &(shape, count) in &group.load.items {
                self.paid[shape] += rate * u64::from(count * group.copies);
            }
        }
        solution.left.iter().for_each(|&(shape, count)| self.paid[shape] += 2 * ONE * u64::from(count));
        for &(shape, count) in wanted {
            let factor = (7 * ONE + 3 * self.paid[shape] / u64::from(count)) / 10;
            self.values[shape] = (self.values[shape] * factor / ONE).clamp(LEAST_VALUE, MOST_VALUE);
        }
    }
}
