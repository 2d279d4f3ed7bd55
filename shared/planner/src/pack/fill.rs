//! Fills one node with as much value as a greedy choice and a few swaps can find.

use super::{
    load::{Load, times},
    problem::{Bin, MAIN_DIMENSIONS, within},
    search::{Candidate, Search},
};

/// Pairs are taken off a node only if there are few enough of them, times the shapes that could replace them.
const MOST_PAIR_STEPS: usize = 2_000;
const MOST_SWAPS: usize = 8;

impl Search<'_> {
    /// With `must_justify_gpu`, the node stays empty unless it gets an item that a GPU node may be bought for.
    pub(super) fn fill(&mut self, bin: &Bin, shapes: &[usize], must_justify_gpu: bool) -> Load {
        let problem = self.problem;
        let mut candidates = std::mem::take(&mut self.candidates);
        candidates.clear();
        for &shape in shapes {
            let (need, spare) = (problem.shapes[shape].need, self.unpacked[shape]);
            if bin.admits[problem.shapes[shape].allowed_set] && within(&need, &bin.room) {
                let value = self.values[shape];
                candidates.push(Candidate { need, value, per_value: u64::MAX / value, shape, spare });
            }
        }
        self.steps += 40 + shapes.len() as u64;

        let mut load = Load::default();
        if must_justify_gpu {
            let gpu_items = partition(&mut candidates, |candidate| problem.shapes[candidate.shape].justifies_gpu);
            self.add_greedily(bin, &mut load, &mut candidates[..gpu_items], 1);
        }
        if !must_justify_gpu || !load.items.is_empty() {
            self.add_greedily(bin, &mut load, &mut candidates, usize::MAX);
            for _ in 0..MOST_SWAPS {
                if !self.swap(bin, &mut load, &mut candidates, must_justify_gpu) {
                    break;
                }
                self.add_greedily(bin, &mut load, &mut candidates, usize::MAX);
            }
        }
        self.candidates = candidates;
        load
    }

    /// Keeps adding the shape with most value for the length of its need, as shares of the room that is left.
    fn add_greedily(&mut self, bin: &Bin, load: &mut Load, candidates: &mut [Candidate], mut rounds: usize) {
        let mut open = candidates.len();
        while open > 0 && rounds > 0 {
            self.steps += 10 + open as u64;
            let room = load.room(bin);
            let per_unit = room.map(|room| u64::MAX / room.max(1));
            let (mut best, mut best_value, mut best_length) = (0, 0u64, 1u64);
            let mut index = 0;
            while index < open {
                let candidate = &candidates[index];
                if candidate.spare == 0 || !within(&candidate.need, &room) {
                    open -= 1;
                    candidates.swap(index, open);
                    continue;
                }
                // Both are squared, which keeps their ratio's order and needs no root.
                let length =
                    (0..MAIN_DIMENSIONS).map(|d| ((candidate.need[d] * per_unit[d]) >> 40).pow(2)).sum::<u64>() + 1;
                let value = candidate.value * candidate.value;
                if u128::from(value) * u128::from(best_length) > u128::from(best_value) * u128::from(length) {
                    (best, best_value, best_length) = (index, value, length);
                }
                index += 1;
            }
            if open == 0 {
                break;
            }
            let candidate = &mut candidates[best];
            let fitting = load.how_many_fit(self.problem, bin, candidate.shape);
            // While much room is left, one more item hardly changes the choice.
            let count = fitting.div_ceil(4).min(candidate.spare);
            if count > 0 {
                load.add(self.problem, candidate.shape, count);
                candidate.spare -= count;
                rounds -= 1;
            }
            let excludes_others = count > 0 && self.problem.shapes[candidate.shape].excludes_others();
            if count == fitting {
                open -= 1;
                candidates.swap(best, open);
            }
            if excludes_others {
                self.steps += open as u64;
                open = partition(&mut candidates[..open], |candidate| {
                    load.rules_allow(self.problem, bin, candidate.shape) > 0
                });
            }
        }
    }

    /// Trades one or two items for copies of another shape, if that gains value.
    fn swap(&mut self, bin: &Bin, load: &mut Load, candidates: &mut [Candidate], must_justify_gpu: bool) -> bool {
        let problem = self.problem;
        let distinct_shapes = load.items.len();
        let spare = partition(candidates, |candidate| candidate.spare > 0);
        // What the rules keep off this node can only replace an item that those rules concern.
        let free = partition(&mut candidates[..spare], |candidate| load.rules_allow(problem, bin, candidate.shape) > 0);
        let singles = (0..distinct_shapes).map(|a| (a, None));
        let paired = if !self.is_huge && distinct_shapes * distinct_shapes * spare <= MOST_PAIR_STEPS {
            distinct_shapes
        } else {
            0
        };
        let pairs = (0..paired).flat_map(|a| (a..distinct_shapes).map(move |b| (a, Some(b))));
        let (mut best, mut best_gain) = (None, 0);
        for (a, b) in singles.chain(pairs) {
            if b == Some(a) && load.items[a].1 < 2 {
                continue;
            }
            let out = [Some(a), b].map(|index| index.map(|index| load.items[index].0));
            let (mut room, mut lost) = (load.room(bin), 0);
            for &shape in out.iter().flatten() {
                (0..MAIN_DIMENSIONS).for_each(|d| room[d] += problem.shapes[shape].need[d]);
                lost += self.values[shape];
            }
            let excludes_others = out.iter().flatten().any(|&shape| problem.shapes[shape].excludes_others());
            let replacements = &candidates[..if excludes_others { spare } else { free }];
            self.steps += 4 + replacements.len() as u64 / 2;
            let mut rest = None;
            for candidate in replacements {
                let to_beat = lost + best_gain;
                // Nearly all fail here, with no division and one branch. Rounding and wrapping only let more through.
                let fewest = ((u128::from(to_beat) * u128::from(candidate.per_value)) >> 64) as u64 + 1;
                let need = candidate.need.map(|need| need.wrapping_mul(fewest));
                if !(within(&need, &room) & (fewest <= candidate.spare.into())) {
                    continue;
                }
                self.steps += 2;
                let count = times(&candidate.need, &room).min(candidate.spare.into());
                if count * candidate.value <= to_beat || out.contains(&Some(candidate.shape)) {
                    continue;
                }
                let (mut count, shape) = (count as u32, &problem.shapes[candidate.shape]);
                if shape.per_node < u32::MAX {
                    count = count.min(shape.per_node - load.count(candidate.shape));
                }
                if count > 0 && (shape.excludes_others() || must_justify_gpu && !shape.justifies_gpu) {
                    self.steps += 8;
                    let rest = rest.get_or_insert_with(|| {
                        let mut rest = load.clone();
                        out.iter().flatten().for_each(|&shape| rest.remove(problem, shape, 1));
                        rest
                    });
                    let is_justified = !must_justify_gpu || shape.justifies_gpu || rest.justifies_gpu(problem);
                    count = if is_justified { count.min(rest.how_many_fit(problem, bin, candidate.shape)) } else { 0 };
                }
                if u64::from(count) * candidate.value > to_beat {
                    (best, best_gain) =
                        (Some((out, candidate.shape, count)), u64::from(count) * candidate.value - lost);
                }
            }
        }
        let Some((out, shape, count)) = best else { return false };
        out.iter().flatten().for_each(|&shape| load.remove(problem, shape, 1));
        load.add(problem, shape, count);
        for candidate in candidates {
            candidate.spare += out.iter().filter(|&&out| out == Some(candidate.shape)).count() as u32;
            candidate.spare -= if candidate.shape == shape { count } else { 0 };
        }
        true
    }
}

/// Moves those that pass to the front, and counts them.
fn partition(candidates: &mut [Candidate], passes: impl Fn(&Candidate) -> bool) -> usize {
    let mut passed = 0;
    for index in 0..candidates.len() {
        if passes(&candidates[index]) {
            candidates.swap(passed, index);
            passed += 1;
        }
    }
    passed
}
