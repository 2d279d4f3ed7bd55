//! Packs a job in greedy passes, and corrects the value of each shape from each result.

use super::{
    load::Load,
    problem::MAIN_DIMENSIONS,
    remaining::RemainingLimits,
    search::{LEAST_VALUE, MOST_VALUE, SHORTLIST, Search},
    solution::{Group, Solution},
};

/// One filling of one bin. Items only run out, so an old filling's merit is a fair bound on a new one's.
struct Filling {
    bin: usize,
    load: Option<Load>,
    /// Value for weight; 0 if the bin is of no use.
    merit: u64,
}

impl Filling {
    fn untried(bin: usize) -> Self {
        Self { bin, load: None, merit: u64::MAX }
    }
}

/// How one pass differs from the next, values aside.
#[derive(Clone, Copy, Default)]
pub(super) struct PassOptions {
    /// The first node is of this bin, whatever its merit.
    pub first: Option<usize>,
    /// Judge a node by what it costs beyond its pool's minimum.
    pub minimums_first: bool,
}

impl Search<'_> {
    /// The best of several passes, each with the values that the one before corrected. Keeps the best one's values.
    pub(super) fn best_of_passes(
        &mut self,
        wanted: &[(usize, u32)],
        remaining: &RemainingLimits,
        most: usize,
        steps: u64,
    ) -> Solution {
        let (problem, deadline) = (self.problem, self.steps + steps);
        let mut shortlist = self.shortlist(wanted, remaining);
        let mut best = self.greedy_pass(wanted, remaining, &shortlist, PassOptions::default());
        let mut best_values = self.values.clone();
        self.correct_values(wanted, &best);
        for round in 1..most {
            if self.steps >= deadline {
                break;
            }
            let next = self.greedy_pass(
                wanted,
                remaining,
                &shortlist,
                PassOptions { first: None, minimums_first: round % 2 == 1 },
            );
            let values = self.values.clone();
            self.correct_values(wanted, &next);
            if problem.bins.len() > SHORTLIST {
                shortlist = best.groups.iter().chain(&next.groups).map(|group| group.bin).collect();
                shortlist.extend((0..SHORTLIST / 4).map(|_| self.rng.below(problem.bins.len())));
                shortlist.sort_unstable();
                shortlist.dedup();
            }
            if best.replace_if_better(problem, next) {
                best_values = values;
            }
        }
        self.values = best_values;
        best
    }

    /// Keeps buying the filling with most value for its weight. Bins that are not on the shortlist are used if they fit
    /// a filling for less, and when the shortlist has run out. Items are left over only if no bin can be bought for
    /// them.
    pub(super) fn greedy_pass(
        &mut self,
        wanted: &[(usize, u32)],
        remaining: &RemainingLimits,
        shortlist: &[usize],
        options: PassOptions,
    ) -> Solution {
        let problem = self.problem;
        let mut demand = [0u128; MAIN_DIMENSIONS];
        for &(shape, count) in wanted {
            self.unpacked[shape] = count;
            (0..MAIN_DIMENSIONS)
                .for_each(|d| demand[d] += u128::from(problem.shapes[shape].need[d]) * u128::from(count));
        }
        let mut queue: Vec<usize> = wanted.iter().map(|&(shape, _)| shape).collect();
        // With thousands of shapes, a node is filled from a mixed sample of them.
        let width = self.window(wanted.len());
        if queue.len() > width {
            (1..queue.len()).for_each(|index| queue.swap(index, self.rng.below(index + 1)));
        }
        let (mut window, mut newcomers) = (Vec::new(), 0);
        let mut fillings: Vec<Filling> = shortlist.iter().map(|&bin| Filling::untried(bin)).collect();
        let mut solution = Solution { groups: Vec::new(), left: Vec::new(), remaining: remaining.clone() };
        let mut ending: Option<(usize, Group, RemainingLimits)> = None;
        let mut first = options.first;
        loop {
            window.retain(|&shape| self.unpacked[shape] > 0);
            let room = (width - window.len()).min(queue.len());
            window.extend(queue.drain(queue.len() - room..));
            newcomers += room;
            if newcomers > width {
                newcomers = 0;
                fillings.iter_mut().for_each(|filling| *filling = Filling::untried(filling.bin));
            }
            if window.is_empty() {
                break;
            }
            self.steps += 30 + (window.len() + fillings.len()) as u64 / 2;

            let may_end = queue.is_empty() && solution.left.is_empty();
            if may_end
                && (0..MAIN_DIMENSIONS).all(|d| demand[d] <= problem.largest[d].into())
                && let Some(load) = Load::of(problem, window.iter().map(|&shape| (shape, self.unpacked[shape])))
                && let Some(bin) = self.cheapest(&load, &solution.remaining)
            {
                let mut after = solution.remaining.clone();
                after.take(problem.bins[bin].terms, 1);
                if ending.as_ref().is_none_or(|(_, _, best)| after.money_left() > best.money_left()) {
                    ending = Some((solution.groups.len(), Group { bin, load, copies: 1 }, after));
                }
            }

            let forced = first.take().and_then(|bin| self.try_filling(bin, &window, &solution.remaining, options).load);
            let is_forced = forced.is_some();
            let Some(load) = forced.or_else(|| self.best_load(&mut fillings, &window, &solution.remaining, options))
            else {
                self.widen(&mut fillings, &mut window, &mut solution);
                continue;
            };
            let Some(bin) = self.cheapest(&load, &solution.remaining) else {
                unreachable!("the offer's own bin holds it")
            };
            let repeats = load.items.iter().map(|&(shape, count)| self.unpacked[shape] / count).min().unwrap_or(1);
            // Buying only half leaves some of each shape to go with others.
            let copies =
                if is_forced { 1 } else { repeats.div_ceil(2) }.min(solution.remaining.most(problem.bins[bin].terms));
            load.items.iter().for_each(|&(shape, count)| self.unpacked[shape] -= count * copies);
            (0..MAIN_DIMENSIONS).for_each(|d| demand[d] -= u128::from(load.used[d]) * u128::from(copies));
            solution.buy(problem, Group { bin, load, copies });
        }

        if let Some((kept, last, remaining)) = ending
            && (!solution.left.is_empty() || remaining.money_left() >= solution.remaining.money_left())
        {
            solution.groups.truncate(kept);
            solution.groups.push(last);
            solution.left.clear();
            solution.remaining = remaining;
        }
        solution
    }

    fn best_load(
        &mut self,
        fillings: &mut [Filling],
        shapes: &[usize],
        remaining: &RemainingLimits,
        options: PassOptions,
    ) -> Option<Load> {
        loop {
            self.steps += fillings.len() as u64 / 4;
            let best =
                fillings.iter_mut().rev().max_by_key(|filling| filling.merit).filter(|filling| filling.merit > 0)?;
            let is_current = best.load.as_ref().is_some_and(|load| {
                load.items.iter().all(|&(shape, count)| count <= self.unpacked[shape])
                    && self.may_buy(best.bin, load, remaining)
                    && best.merit == self.merit(best.bin, load, remaining, options)
            });
            if is_current {
                return best.load.clone();
            }
            *best = self.try_filling(best.bin, shapes, remaining, options);
        }
    }

    fn try_filling(
        &mut self,
        index: usize,
        shapes: &[usize],
        remaining: &RemainingLimits,
        options: PassOptions,
    ) -> Filling {
        let bin = &self.problem.bins[index];
        let load = (remaining.most(bin.terms) > 0)
            .then(|| self.fill(bin, shapes, bin.terms.gpu && !remaining.bought_anyway(bin.terms)));
        let load = load.filter(|load| !load.items.is_empty());
        Filling { bin: index, merit: load.as_ref().map_or(0, |load| self.merit(index, load, remaining, options)), load }
    }

    /// The merit of each bin, filled from a sample of the job.
    pub(super) fn merits(&mut self, wanted: &[(usize, u32)], remaining: &RemainingLimits, sample: usize) -> Vec<u64> {
        wanted.iter().for_each(|&(shape, count)| self.unpacked[shape] = count);
        let shapes: Vec<usize> = wanted.iter().step_by(wanted.len().div_ceil(sample).max(1)).map(|e| e.0).collect();
        (0..self.problem.bins.len())
            .map(|bin| self.try_filling(bin, &shapes, remaining, PassOptions::default()).merit)
            .collect()
    }

    fn merit(&self, bin: usize, load: &Load, remaining: &RemainingLimits, options: PassOptions) -> u64 {
        let terms = self.problem.bins[bin].terms;
        let is_below_min = options.minimums_first && remaining.below_min(terms.pool) > 0;
        let weight = if is_below_min { self.weigh(remaining.charge(terms), terms.pool) } else { self.weights[bin] };
        (self.worth(load).saturating_mul(1 << 20) / weight).clamp(1, u64::MAX - 1)
    }

    pub(super) fn worth(&self, load: &Load) -> u64 {
        load.items.iter().fold(0, |sum, &(shape, count)| sum.saturating_add(self.values[shape] * u64::from(count)))
    }

    /// Adds to the fillings a bin that suits some unpacked shape. Shapes that no bin can be bought for are left over.
    fn widen(&mut self, fillings: &mut Vec<Filling>, window: &mut Vec<usize>, solution: &mut Solution) {
        let available = self.available(&solution.remaining);
        while let Some(&shape) = window.last() {
            if let Some((bin, _)) = self.best_alone(shape, self.unpacked[shape], &available, &solution.remaining) {
                fillings.retain(|filling| filling.bin != bin);
                fillings.push(Filling::untried(bin));
                return;
            }
            solution.left.push((shape, self.unpacked[shape]));
            window.pop();
        }
    }

    /// Shares each node's weight among its items by value, and moves each value part of the way to what was paid.
    /// Shapes that ended up on wasteful nodes so become worth more, and the next pass combines them better.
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
