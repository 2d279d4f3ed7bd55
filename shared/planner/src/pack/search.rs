//! Holds the state that the stages of the heuristic search share: step budget, bin weights and shape values.

use std::cmp::Reverse;

use super::{
    load::{Load, total},
    problem::{Amounts, MAIN_DIMENSIONS, Problem, Shape, within},
    remaining::RemainingLimits,
    rng::Rng,
    types::Effort,
};

/// Prices are scaled to weights of at most this, so that a value's square fits 64 bits.
const MOST_WEIGHT: u64 = 1 << 30;
/// Added to every weight: free nodes are not worthless, and between equal costs fewer nodes win.
const LEAST_WEIGHT: u64 = 1 << 10;
/// High enough for a correction to move it.
pub(super) const LEAST_VALUE: u64 = 16;
pub(super) const MOST_VALUE: u64 = u32::MAX as u64;

/// A pass tries about this many bins. Its time grows with their number, and few are ever the best.
pub(super) const SHORTLIST: usize = 32;
/// So many shapes stand for all, where every bin is tried for each.
const SAMPLE: usize = 256;
/// From so many items on, odd nodes hardly show in the bill. What pays is good values, so passes are made cheap.
const HUGE: u64 = 10_000;

/// A shape that could be added to the node that is being filled.
#[derive(Clone, Copy)]
pub(super) struct Candidate {
    pub need: Amounts,
    pub value: u64,
    /// 2⁶⁴ over the value.
    pub per_value: u64,
    pub shape: usize,
    /// How many are not packed yet, on this node or another.
    pub spare: u32,
}

pub(super) struct Search<'a> {
    pub problem: &'a Problem,
    /// A step is about the work of trying one shape once.
    pub steps: u64,
    pub budget: u64,
    pub is_huge: bool,
    pub rng: Rng,
    /// By pool, what is added to the price of a node because nodes are scarce there.
    pub surcharges: Vec<i64>,
    highest_price: u128,
    /// By bin, its price and surcharge, scaled.
    pub weights: Vec<u64>,
    /// By shape, the estimated weight that one item accounts for.
    pub values: Vec<u64>,
    /// By shape, the working space of a pass.
    pub unpacked: Vec<u32>,
    pub paid: Vec<u64>,
    pub candidates: Vec<Candidate>,
}

impl<'a> Search<'a> {
    pub(super) fn new(problem: &'a Problem, wanted: &[(usize, u32)], effort: Effort) -> Self {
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
            rng: Rng::default(),
            surcharges: Vec::new(),
            highest_price: 1,
            weights: Vec::new(),
            values: vec![1; shapes],
            unpacked: vec![0; shapes],
            paid: vec![0; shapes],
            candidates: Vec::new(),
        }
    }

    /// How many shapes a node is filled from.
    pub(super) fn window(&self, shapes: usize) -> usize {
        (self.budget as usize / 100 / shapes.max(1)).clamp(48, 512)
    }

    pub(super) fn weigh(&self, price: i64, pool: usize) -> u64 {
        let price = u128::from(price.max(0).unsigned_abs()) + u128::from(self.surcharges[pool].unsigned_abs());
        (price * u128::from(MOST_WEIGHT) / self.highest_price) as u64 + LEAST_WEIGHT
    }

    /// Weighs the bins, and values each shape at the least, over bins, of the weight times the largest share it takes.
    pub(super) fn set_surcharges(&mut self, wanted: &[(usize, u32)], surcharges: Vec<i64>) {
        let bins = &self.problem.bins;
        let prices = bins.iter().map(|bin| bin.terms.price.unsigned_abs() + surcharges[bin.terms.pool].unsigned_abs());
        self.highest_price = prices.max().unwrap_or(0).max(1).into();
        self.surcharges = surcharges;
        self.weights = bins.iter().map(|bin| self.weigh(bin.terms.price, bin.terms.pool)).collect();
        let per_unit: Vec<_> = bins.iter().map(|bin| bin.room.map(|room| u64::MAX / room.max(1))).collect();
        let cheapest_bin = |shape: &Shape, among: &[usize]| {
            let able = among.iter().copied().filter(|&b| {
                let bin = &bins[b];
                within(&shape.need, &bin.room)
                    && bin.admits[shape.allowed_set]
                    && (shape.justifies_gpu || !bin.terms.gpu)
            });
            let share =
                |b: usize| (0..MAIN_DIMENSIONS).map(|d| (shape.need[d] * per_unit[b][d]) >> 32).max().unwrap_or(0);
            able.map(|b| ((self.weights[b] * share(b)) >> 32, b)).min()
        };
        // A sample of the shapes tries every bin, and the rest try those that were best for the sample.
        let (all, mut favourites): (Vec<usize>, Vec<usize>) = ((0..bins.len()).collect(), Vec::new());
        let stride = wanted.len().div_ceil(SAMPLE).max(1);
        for offset in 0..stride {
            for &(index, _) in wanted.iter().skip(offset).step_by(stride) {
                let shape = &self.problem.shapes[index];
                let found = cheapest_bin(shape, if offset == 0 { &all } else { &favourites })
                    .or_else(|| cheapest_bin(shape, &all));
                favourites.extend(found.map(|(_, bin)| bin).filter(|bin| !favourites.contains(bin)));
                self.values[index] = found.map_or(0, |(value, _)| value).max(LEAST_VALUE);
            }
        }
        self.steps += (wanted.len().min(SAMPLE) * bins.len() + wanted.len() * favourites.len()) as u64;
    }

    /// Whether some item that needs no GPU would cost less on GPU nodes of its own than on any others.
    pub(super) fn gpu_bins_are_cheaper(&self, non_gpu_items: &[(usize, u32)]) -> bool {
        let problem = self.problem;
        non_gpu_items.iter().step_by(non_gpu_items.len().div_ceil(SAMPLE).max(1)).any(|&(shape, count)| {
            let each = problem.bins.iter().filter_map(|bin| {
                let fitting = Load::default().how_many_fit(problem, bin, shape).min(count);
                Some(((i128::from(bin.terms.price) << 16).checked_div(fitting.into())?, bin.terms.gpu))
            });
            each.min().is_some_and(|(_, gpu)| gpu)
        })
    }

    pub(super) fn available(&self, remaining: &RemainingLimits) -> Vec<usize> {
        (0..self.problem.bins.len()).filter(|&bin| remaining.most(self.problem.bins[bin].terms) > 0).collect()
    }

    pub(super) fn may_buy(&self, bin: usize, load: &Load, remaining: &RemainingLimits) -> bool {
        let terms = self.problem.bins[bin].terms;
        remaining.most(terms) > 0 && (!terms.gpu || load.justifies_gpu(self.problem) || remaining.bought_anyway(terms))
    }

    /// The bin that fits the load for the least charge and surcharge.
    pub(super) fn cheapest(&mut self, load: &Load, remaining: &RemainingLimits) -> Option<usize> {
        let discount = remaining.largest_discount();
        let mut best: Option<(i128, usize)> = None;
        for (index, bin) in self.problem.bins.iter().enumerate() {
            if best.is_some_and(|(least, _)| i128::from(bin.terms.price - discount) >= least) {
                break;
            }
            self.steps += index as u64 % 2;
            if load.fits(self.problem, bin) && self.may_buy(index, load, remaining) {
                let cost =
                    (i128::from(remaining.charge(bin.terms)) + i128::from(self.surcharges[bin.terms.pool]), index);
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
        remaining: &RemainingLimits,
    ) -> Option<(usize, u64)> {
        let problem = self.problem;
        let (empty, single_item) = (Load::default(), Load::of(problem, [(shape, 1)])?);
        self.steps += 1 + 2 * among.len() as u64;
        let each = among.iter().copied().filter(|&bin| self.may_buy(bin, &single_item, remaining)).filter_map(|bin| {
            let fitting = empty.how_many_fit(problem, &problem.bins[bin], shape).min(count);
            Some((bin, self.weights[bin].checked_div(fitting.into())?))
        });
        each.min_by_key(|&(_, weight)| weight)
    }

    /// The bins that look best for the job: for its weightiest shapes alone, and for all of them mixed.
    pub(super) fn shortlist(&mut self, wanted: &[(usize, u32)], remaining: &RemainingLimits) -> Vec<usize> {
        let bins = self.problem.bins.len();
        if bins <= SHORTLIST {
            return (0..bins).collect();
        }
        let sample = (self.budget as usize / 200 / bins).clamp(8, 128);
        let (mut votes, available) = (vec![0u64; bins], self.available(remaining));
        for &(shape, count) in wanted.iter().step_by(wanted.len().div_ceil(4 * sample).max(1)) {
            if let Some((bin, weight)) = self.best_alone(shape, u32::MAX, &available, remaining) {
                votes[bin] = votes[bin].saturating_add(weight * u64::from(count));
            }
        }
        let mut shortlist = Vec::new();
        for points in [votes, self.merits(wanted, remaining, sample)] {
            let mut ranking: Vec<usize> =
                (0..bins).filter(|bin| points[*bin] > 0 && !shortlist.contains(bin)).collect();
            ranking.sort_by_key(|&bin| Reverse(points[bin]));
            shortlist.extend(ranking.into_iter().take(SHORTLIST / 2));
        }
        shortlist.sort_unstable();
        shortlist
    }
}
