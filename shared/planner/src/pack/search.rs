//! The order of the search, its budget, and the state that its stages share.

use std::cmp::Reverse;

use super::fill::Candidate;
use super::ledger::Ledger;
use super::load::{Load, total};
use super::pass::Variant;
use super::problem::{Counts, MAIN, Problem, Shape, within};
use super::{Effort, exact};

/// Prices are scaled to weights of at most this, so that a value's square fits 64 bits.
const MOST_WEIGHT: u64 = 1 << 30;
/// Added to every weight: free nodes are not worthless, and between equal costs fewer nodes win.
const LEAST_WEIGHT: u64 = 1 << 10;
/// High enough for a correction to move it.
pub(super) const LEAST_VALUE: u64 = 16;
pub(super) const MOST_VALUE: u64 = u32::MAX as u64;

/// A pass tries about this many bins. Its time grows with their number, and few are ever the best.
const MENU: usize = 32;
/// So many shapes stand for all, where every bin is tried for each.
const SAMPLE: usize = 256;
/// From so many items on, odd nodes hardly show in the bill. What pays is good values, so passes are made cheap.
const HUGE: u64 = 10_000;

/// Nodes of one bin with the same load.
#[derive(Clone, Debug)]
pub(super) struct Group {
    pub bin: usize,
    pub load: Load,
    pub copies: u32,
}

#[derive(Clone, Debug)]
pub(super) struct Solution {
    pub groups: Vec<Group>,
    pub left: Counts,
    /// With the groups bought.
    pub ledger: Ledger,
}

impl Solution {
    pub(super) fn buy(&mut self, problem: &Problem, group: Group) {
        self.ledger.take(problem.bins[group.bin].tag, group.copies.into());
        self.groups.push(group);
    }

    /// Lower is better.
    pub(super) fn score(&self, problem: &Problem) -> impl Ord + use<> {
        let order: usize = self.groups.iter().map(|g| problem.bins[g.bin].origin * g.copies as usize).sum();
        (problem.by_tier(&self.left), Reverse((self.ledger.money_left(), self.ledger.nodes_left())), order)
    }

    /// Whether the rival was better, and so took this one's place.
    pub(super) fn yield_to(&mut self, problem: &Problem, rival: Self) -> bool {
        let better = rival.score(problem) < self.score(problem);
        if better {
            *self = rival;
        }
        better
    }
}

impl Problem {
    /// The sum of the counts in each tier; empty if there are none.
    pub(super) fn by_tier(&self, counts: &[(usize, u32)]) -> Vec<u64> {
        let tiers = self.shapes.last().filter(|_| !counts.is_empty()).map_or(0, |lowest| lowest.tier + 1);
        let mut sums = vec![0; tiers];
        counts.iter().for_each(|&(shape, count)| sums[self.shapes[shape].tier] += u64::from(count));
        sums
    }
}

/// A fixed sequence that looks random (SplitMix64).
#[derive(Default)]
pub(super) struct Dice(pub u64);

impl Dice {
    pub(super) fn below(&mut self, bound: usize) -> usize {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        ((u128::from(mixed ^ (mixed >> 31)) * bound as u128) >> 64) as usize
    }
}

pub(super) fn solve(problem: &Problem, mut ledger: Ledger, effort: Effort) -> Solution {
    let everything: Counts = problem.shapes.iter().map(|shape| shape.count).enumerate().collect();
    let (earners, riders): (Counts, Counts) = everything.iter().partition(|&&(s, _)| problem.shapes[s].earns_gpu);
    let gpu_nodes = |solution: &Solution| -> i64 {
        solution.groups.iter().filter(|g| problem.bins[g.bin].tag.gpu).map(|g| i64::from(g.copies)).sum()
    };
    // Where GPU nodes are the cheaper home for riders, price alone would buy more of them than the others need.
    if !earners.is_empty() && Search::new(problem, &riders, effort).gpus_tempt(&riders) {
        let needed = gpu_nodes(&solve_job(problem, &earners, &ledger, effort));
        let pending_effects: i64 = (0..ledger.pool_count()).map(|pool| i64::from(ledger.pending_effects(pool))).sum();
        ledger.limit_gpu_nodes(Some(needed.max(pending_effects)));
    }
    let mut solution = solve_job(problem, &everything, &ledger, effort);

    // For what the limits kept off all other types, a GPU type is the only one that will do.
    solution.ledger.limit_gpu_nodes(None);
    if !solution.left.is_empty() && problem.bins.iter().any(|bin| bin.tag.gpu && solution.ledger.most(bin.tag) > 0) {
        let mut problem = problem.clone();
        problem.shapes.iter_mut().for_each(|shape| shape.earns_gpu = true);
        solution.left.sort_unstable();
        let more = solve_job(&problem, &solution.left, &solution.ledger, effort);
        solution.groups.extend(more.groups);
        (solution.left, solution.ledger) = (more.left, more.ledger);
    }
    solution
}

fn solve_job(problem: &Problem, wanted: &[(usize, u32)], ledger: &Ledger, effort: Effort) -> Solution {
    // Enough for 14 items that all differ, or 10 in a hurry, and for many more of a few shapes.
    let exact_steps = if effort == Effort::Full { 5_000_000 } else { 60_000 };
    if let Some(optimum) = exact::solve(problem, wanted, ledger, exact_steps, &mut 0) {
        return optimum;
    }
    let mut search = Search::new(problem, wanted, effort);
    search.set_tolls(wanted, vec![0; ledger.pool_count()]);
    let mut best = search.passes(wanted, ledger, 40, search.budget / 2);
    search.work_around_limits(wanted, ledger, &mut best);
    search.repack(&mut best, search.budget / 2);
    search.top_up(&mut best, usize::MAX);
    best
}

pub(super) struct Search<'a> {
    pub problem: &'a Problem,
    /// A step is about one look at one shape.
    pub steps: u64,
    pub budget: u64,
    pub is_huge: bool,
    pub dice: Dice,
    /// By pool, what is added to the price of a node because nodes are scarce there.
    pub tolls: Vec<i64>,
    dearest: u128,
    /// By bin, its price and toll, scaled.
    pub weights: Vec<u64>,
    /// By shape, the weight that one is thought to account for.
    pub values: Vec<u64>,
    /// By shape, the working space of a pass.
    pub waiting: Vec<u32>,
    pub paid: Vec<u64>,
    pub candidates: Vec<Candidate>,
}

impl<'a> Search<'a> {
    fn new(problem: &'a Problem, wanted: &[(usize, u32)], effort: Effort) -> Self {
        let shapes = problem.shapes.len();
        let is_huge = total(wanted) >= HUGE;
        let budget = match effort {
            Effort::Full if is_huge => 8_000_000,
            Effort::Full => total(wanted).saturating_mul(50_000).min(16_000_000),
            Effort::Quick => total(wanted).saturating_mul(1_000).min(500_000),
        };
        Self {
            problem,
            steps: 0,
            budget,
            is_huge,
            dice: Dice::default(),
            tolls: Vec::new(),
            dearest: 1,
            weights: Vec::new(),
            values: vec![1; shapes],
            waiting: vec![0; shapes],
            paid: vec![0; shapes],
            candidates: Vec::new(),
        }
    }

    /// How many shapes a node is filled from.
    pub(super) fn window(&self, shapes: usize) -> usize {
        (self.budget as usize / 100 / shapes.max(1)).clamp(48, 512)
    }

    pub(super) fn weigh(&self, price: i64, pool: usize) -> u64 {
        let price = u128::from(price.max(0).unsigned_abs()) + u128::from(self.tolls[pool].unsigned_abs());
        (price * u128::from(MOST_WEIGHT) / self.dearest) as u64 + LEAST_WEIGHT
    }

    /// Weighs the bins, and values each shape at the least, over bins, of the weight times the largest share it takes.
    pub(super) fn set_tolls(&mut self, wanted: &[(usize, u32)], tolls: Vec<i64>) {
        let bins = &self.problem.bins;
        let tolled = bins.iter().map(|bin| bin.tag.price.unsigned_abs() + tolls[bin.tag.pool].unsigned_abs());
        self.dearest = tolled.max().unwrap_or(0).max(1).into();
        self.tolls = tolls;
        self.weights = bins.iter().map(|bin| self.weigh(bin.tag.price, bin.tag.pool)).collect();
        let per_unit: Vec<_> = bins.iter().map(|bin| bin.room.map(|room| u64::MAX / room.max(1))).collect();
        let home = |shape: &Shape, among: &[usize]| {
            let able = among.iter().copied().filter(|&b| {
                let bin = &bins[b];
                within(&shape.need, &bin.room) && bin.admits[shape.reach] && (shape.earns_gpu || !bin.tag.gpu)
            });
            let share = |b: usize| (0..MAIN).map(|d| (shape.need[d] * per_unit[b][d]) >> 32).max().unwrap_or(0);
            able.map(|b| ((self.weights[b] * share(b)) >> 32, b)).min()
        };
        // A sample of the shapes tries every bin, and the rest try those that the sample liked.
        let (all, mut liked): (Vec<usize>, Vec<usize>) = ((0..bins.len()).collect(), Vec::new());
        let stride = wanted.len().div_ceil(SAMPLE).max(1);
        for offset in 0..stride {
            for &(index, _) in wanted.iter().skip(offset).step_by(stride) {
                let shape = &self.problem.shapes[index];
                let found = home(shape, if offset == 0 { &all } else { &liked }).or_else(|| home(shape, &all));
                liked.extend(found.map(|(_, bin)| bin).filter(|bin| !liked.contains(bin)));
                self.values[index] = found.map_or(0, |(value, _)| value).max(LEAST_VALUE);
            }
        }
        self.steps += (wanted.len().min(SAMPLE) * bins.len() + wanted.len() * liked.len()) as u64;
    }

    /// Whether some rider would cost less on GPU nodes of its own than on any others.
    fn gpus_tempt(&self, riders: &[(usize, u32)]) -> bool {
        let problem = self.problem;
        riders.iter().step_by(riders.len().div_ceil(SAMPLE).max(1)).any(|&(shape, count)| {
            let each = problem.bins.iter().filter_map(|bin| {
                let fitting = Load::default().takes(problem, bin, shape).min(count);
                Some(((i128::from(bin.tag.price) << 16).checked_div(fitting.into())?, bin.tag.gpu))
            });
            each.min().is_some_and(|(_, gpu)| gpu)
        })
    }

    pub(super) fn on_sale(&self, ledger: &Ledger) -> Vec<usize> {
        (0..self.problem.bins.len()).filter(|&bin| ledger.most(self.problem.bins[bin].tag) > 0).collect()
    }

    pub(super) fn may_buy(&self, bin: usize, load: &Load, ledger: &Ledger) -> bool {
        let tag = self.problem.bins[bin].tag;
        ledger.most(tag) > 0 && (!tag.gpu || load.earns_gpu(self.problem) || ledger.bought_anyway(tag))
    }

    /// The bin that holds the load for the least charge and toll.
    pub(super) fn cheapest(&mut self, load: &Load, ledger: &Ledger) -> Option<usize> {
        let discount = ledger.largest_discount();
        let mut best: Option<(i128, usize)> = None;
        for (index, bin) in self.problem.bins.iter().enumerate() {
            if best.is_some_and(|(least, _)| i128::from(bin.tag.price - discount) >= least) {
                break;
            }
            self.steps += index as u64 % 2;
            if load.fits(self.problem, bin) && self.may_buy(index, load, ledger) {
                let cost = (i128::from(ledger.charge(bin.tag)) + i128::from(self.tolls[bin.tag.pool]), index);
                best = Some(best.map_or(cost, |best| best.min(cost)));
            }
        }
        best.map(|(_, bin)| bin)
    }

    /// The bin on which a shape costs least if it has the nodes to itself, and the weight that one then accounts for.
    pub(super) fn best_alone(
        &mut self,
        shape: usize,
        count: u32,
        among: &[usize],
        ledger: &Ledger,
    ) -> Option<(usize, u64)> {
        let problem = self.problem;
        let (empty, one) = (Load::default(), Load::of(problem, [(shape, 1)])?);
        self.steps += 1 + 2 * among.len() as u64;
        let each = among.iter().copied().filter(|&bin| self.may_buy(bin, &one, ledger)).filter_map(|bin| {
            let fitting = empty.takes(problem, &problem.bins[bin], shape).min(count);
            Some((bin, self.weights[bin].checked_div(fitting.into())?))
        });
        each.min_by_key(|&(_, weight)| weight)
    }

    /// The bins that look best for the job: for its weightiest shapes alone, and for all of them mixed.
    pub(super) fn menu(&mut self, wanted: &[(usize, u32)], ledger: &Ledger) -> Vec<usize> {
        let bins = self.problem.bins.len();
        if bins <= MENU {
            return (0..bins).collect();
        }
        let sample = (self.budget as usize / 200 / bins).clamp(8, 128);
        let (mut votes, on_sale) = (vec![0u64; bins], self.on_sale(ledger));
        for &(shape, count) in wanted.iter().step_by(wanted.len().div_ceil(4 * sample).max(1)) {
            if let Some((bin, weight)) = self.best_alone(shape, u32::MAX, &on_sale, ledger) {
                votes[bin] = votes[bin].saturating_add(weight * u64::from(count));
            }
        }
        let mut menu = Vec::new();
        for points in [votes, self.merits(wanted, ledger, sample)] {
            let mut ranking: Vec<usize> = (0..bins).filter(|bin| points[*bin] > 0 && !menu.contains(bin)).collect();
            ranking.sort_by_key(|&bin| Reverse(points[bin]));
            menu.extend(ranking.into_iter().take(MENU / 2));
        }
        menu.sort_unstable();
        menu
    }

    /// The best of several passes, each with the values that the one before corrected. Keeps the best one's values.
    pub(super) fn passes(&mut self, wanted: &[(usize, u32)], ledger: &Ledger, most: usize, steps: u64) -> Solution {
        let (problem, deadline) = (self.problem, self.steps + steps);
        let mut menu = self.menu(wanted, ledger);
        let mut best = self.pass(wanted, ledger, &menu, Variant::default());
        let mut best_values = self.values.clone();
        self.correct_values(wanted, &best);
        for round in 1..most {
            if self.steps >= deadline {
                break;
            }
            let next = self.pass(wanted, ledger, &menu, Variant { first: None, minimums_first: round % 2 == 1 });
            let values = self.values.clone();
            self.correct_values(wanted, &next);
            if problem.bins.len() > MENU {
                menu = best.groups.iter().chain(&next.groups).map(|group| group.bin).collect();
                menu.extend((0..MENU / 4).map(|_| self.dice.below(problem.bins.len())));
                menu.sort_unstable();
                menu.dedup();
            }
            if best.yield_to(problem, next) {
                best_values = values;
            }
        }
        self.values = best_values;
        best
    }
}
