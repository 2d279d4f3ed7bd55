//! Improves a solution by packing the items of a few of its nodes again.

use super::{
    exact,
    greedy::PassOptions,
    load::{add_count, remove_count},
    problem::Counts,
    remaining::RemainingLimits,
    search::Search,
    solution::{Group, Solution},
};

const MOST_NODES: usize = 6;
const PASSES: usize = 3;
const SHORTLIST: usize = 12;
const EXACT_STEPS: u64 = 1_000;
const FEW_NODES: u64 = 100;
/// A gain of one part in this many keeps the search going.
const WORTHWHILE: i128 = 5_000;

impl Search<'_> {
    pub(super) fn repack(&mut self, solution: &mut Solution, steps: u64) {
        let (problem, deadline) = (self.problem, self.steps + steps);
        merge_equal_groups(&mut solution.groups);
        // Among many nodes, one exchange is worth little, so the search ends soon after the bill stops falling.
        let nodes: u64 = solution.groups.iter().map(|group| u64::from(group.copies)).sum();
        let bill: i128 =
            solution.groups.iter().map(|g| i128::from(problem.bins[g.bin].terms.price) * i128::from(g.copies)).sum();
        let patience = (steps * FEW_NODES / nodes.max(1)).max(steps / 16);
        let (mut last_gain, mut money_then, mut idle) = (self.steps, solution.remaining.money_left(), 0);
        // And few groups can be combined in few ways.
        while self.steps < deadline.min(last_gain + patience) && idle < 100 * solution.groups.len() {
            idle += 1;
            let chosen = self.choose(&solution.groups);
            let mut old = Solution { groups: Vec::new(), left: Vec::new(), remaining: solution.remaining.clone() };
            let (mut remaining, mut wanted) = (solution.remaining.clone(), Counts::new());
            for &(index, copies) in &chosen {
                let group = &solution.groups[index];
                remaining.take(problem.bins[group.bin].terms, -i64::from(copies));
                group.load.items.iter().for_each(|&(shape, count)| add_count(&mut wanted, shape, count * copies));
                old.groups.push(Group { copies, ..group.clone() });
            }
            // Every other round tries to find room for one more leftover item, most often one of the first.
            let extra = (!solution.left.is_empty() && self.rng.below(2) == 0).then(|| {
                let among = self.rng.below(solution.left.len()) + 1;
                solution.left[self.rng.below(among)].0
            });
            if let Some(shape) = extra {
                add_count(&mut wanted, shape, 1);
                old.left.push((shape, 1));
            }
            self.steps += 100 + 4 * wanted.len() as u64;

            let new = exact::solve(problem, &wanted, &remaining, EXACT_STEPS, &mut self.steps).unwrap_or_else(|| {
                let shortlist = self.shortlist_for(&old.groups, &solution.groups);
                self.few_passes(&wanted, &remaining, &shortlist)
            });
            // An equal packing is taken too: it gives later rounds something new to work on.
            if !new.left.is_empty() || new.remaining.is_overdrawn() || new.score(problem) > old.score(problem) {
                continue;
            }
            let mut repeats = 1;
            solution.remaining = new.remaining.clone();
            if let Some(shape) = extra {
                remove_count(&mut solution.left, shape, 1);
                idle = 0;
            } else if new.score(problem) < old.score(problem) {
                repeats += self.repeat(solution, &chosen, &new.groups);
                idle = 0;
            }
            chosen.iter().for_each(|&(index, copies)| solution.groups[index].copies -= copies * repeats);
            solution.groups.retain(|group| group.copies > 0);
            solution.groups.extend(new.groups.into_iter().map(|g| Group { copies: g.copies * repeats, ..g }));
            self.steps += solution.groups.len() as u64 / 4;
            if extra.is_some() || solution.remaining.money_left() - money_then > bill / WORTHWHILE {
                (last_gain, money_then) = (self.steps, solution.remaining.money_left());
            }
        }
    }

    /// Charges the same exchange again for the other copies of the chosen groups, if that gains too. Returns how often.
    fn repeat(&self, solution: &mut Solution, chosen: &[(usize, u32)], new: &[Group]) -> u32 {
        let bins = &self.problem.bins;
        let more = chosen.iter().map(|&(index, copies)| solution.groups[index].copies / copies - 1).min().unwrap_or(0);
        let mut remaining = solution.remaining.clone();
        for &(index, copies) in chosen {
            remaining.take(bins[solution.groups[index].bin].terms, -i64::from(copies * more));
        }
        new.iter().for_each(|group| remaining.take(bins[group.bin].terms, i64::from(group.copies * more)));
        let is_justified = new.iter().all(|group| !bins[group.bin].terms.gpu || group.load.justifies_gpu(self.problem));
        if !is_justified || remaining.is_overdrawn() || remaining.money_left() < solution.remaining.money_left() {
            return 0;
        }
        solution.remaining = remaining;
        more
    }

    /// Groups, each with a number of its copies. Wasteful ones are chosen more often.
    fn choose(&mut self, groups: &[Group]) -> Counts {
        let mut chosen = Counts::new();
        for turn in 0..2 + self.rng.below(MOST_NODES - 1) {
            let draws = if turn < 2 { 1 + self.rng.below(6) } else { 1 };
            let drawn: Vec<usize> = (0..draws).map(|_| self.rng.below(groups.len())).collect();
            let waste = |&index: &usize| {
                i128::from(self.weights[groups[index].bin]) - i128::from(self.worth(&groups[index].load))
            };
            let index = drawn.into_iter().max_by_key(waste).unwrap_or(0);
            if chosen.iter().all(|&(other, copies)| other != index || copies < groups[index].copies) {
                add_count(&mut chosen, index, 1);
            }
        }
        chosen
    }

    /// The bins of the chosen nodes, some that serve elsewhere, and some others that could pay.
    fn shortlist_for(&mut self, chosen: &[Group], all: &[Group]) -> Vec<usize> {
        let bins = &self.problem.bins;
        let cost: i128 = chosen.iter().map(|g| i128::from(bins[g.bin].terms.price) * i128::from(g.copies)).sum();
        let affordable = bins.partition_point(|bin| i128::from(bin.terms.price) <= cost);
        let mut shortlist: Vec<usize> = chosen.iter().map(|group| group.bin).collect();
        shortlist.extend((0..SHORTLIST / 3).map(|_| all[self.rng.below(all.len())].bin));
        shortlist.extend((0..SHORTLIST / 3).map(|_| self.rng.below(affordable)));
        shortlist.sort_unstable();
        shortlist.dedup();
        shortlist
    }

    fn few_passes(&mut self, wanted: &Counts, remaining: &RemainingLimits, shortlist: &[usize]) -> Solution {
        let values: Vec<u64> = wanted.iter().map(|&(shape, _)| self.values[shape]).collect();
        let first = (self.rng.below(2) == 0).then(|| shortlist[self.rng.below(shortlist.len())]);
        let options = PassOptions { first, minimums_first: self.rng.below(2) == 0 };
        let mut best = self.greedy_pass(wanted, remaining, shortlist, options);
        self.correct_values(wanted, &best);
        for _ in 1..PASSES {
            let next = self.greedy_pass(wanted, remaining, shortlist, options);
            self.correct_values(wanted, &next);
            best.replace_if_better(self.problem, next);
        }
        wanted.iter().zip(values).for_each(|(&(shape, _), value)| self.values[shape] = value);
        best
    }
}

/// Joins groups that are the same.
pub(super) fn merge_equal_groups(groups: &mut Vec<Group>) {
    groups.iter_mut().for_each(|group| group.load.items.sort_unstable());
    groups.sort_by(|a, b| (a.bin, &a.load.items).cmp(&(b.bin, &b.load.items)));
    groups.dedup_by(|next, kept| {
        let same = next.bin == kept.bin && next.load.items == kept.load.items;
        kept.copies += if same { next.copies } else { 0 };
        same
    });
}
