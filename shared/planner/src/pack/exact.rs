//! Finds the optimum of a small job, by dynamic programming over every part of it.
//!
//! A part is a count for each shape, numbered in mixed radix, so that taking one part from another is a subtraction.

use std::collections::BTreeMap;

use super::{
    load::{Load, times, total},
    problem::Problem,
    remaining::RemainingLimits,
    solution::{Group, Solution},
};

const MOST_PARTS: u64 = 1 << 16;

/// A limit multiplies the ways to pack each part, so it gets this many times the steps.
const STEPS_UNDER_LIMITS: u64 = 8;

/// `None` if the job is too large for `budget` steps. Adds the steps that it took to `steps`.
pub(super) fn solve(
    problem: &Problem,
    wanted: &[(usize, u32)],
    remaining: &RemainingLimits,
    budget: u64,
    steps: &mut u64,
) -> Option<Solution> {
    let (mut parts, mut splits) = (1u64, 1u64);
    for &(shape, count) in wanted {
        let (shape, count) = (&problem.shapes[shape], u64::from(count));
        parts = parts.checked_mul(count + 1).filter(|&parts| parts <= MOST_PARTS)?;
        let on_one = times(&shape.need, &problem.largest).min(shape.per_node.into()).min(count);
        splits *= (on_one + 1) * (on_one + 2) / 2 + (count - on_one) * (on_one + 1);
    }
    if splits > budget {
        return None;
    }
    let job =
        Job { problem, wanted, remaining, parts: usize::try_from(parts).ok()?, budget: budget * STEPS_UNDER_LIMITS };
    // Limits seldom bind, and the search is far smaller without them.
    let unlimited = job.best(&remaining.without_maximums(), steps)?;
    if unlimited.remaining.is_overdrawn() { job.best(remaining, steps) } else { Some(unlimited) }
}

struct Job<'a> {
    problem: &'a Problem,
    wanted: &'a [(usize, u32)],
    remaining: &'a RemainingLimits,
    parts: usize,
    budget: u64,
}

/// The best way to pack one part that leaves the limits in a given state.
#[derive(Clone, Copy, Default)]
struct PartPacking {
    /// Charges, further nodes, and the sum of the bins' places in the caller's order.
    cost: (i128, u32, usize),
    limit_state: usize,
    /// The last node's part and bin, and the way to pack the rest.
    last: (usize, usize),
    rest: usize,
}

/// What buying one bin does to one state of the limits.
#[derive(Clone, Copy)]
struct Transition {
    limit_state: usize,
    charge: i64,
    further_nodes: u32,
    bought_anyway: bool,
}

/// The states of the limits met so far, numbered.
struct LimitStates {
    items: u32,
    numbers: BTreeMap<RemainingLimits, usize>,
    states: Vec<RemainingLimits>,
    /// By state and then bin; `None` until it is asked for.
    transitions: Vec<Option<Option<Transition>>>,
}

impl LimitStates {
    fn number(&mut self, problem: &Problem, remaining: &RemainingLimits) -> usize {
        *self.numbers.entry(remaining.canonical(self.items)).or_insert_with_key(|canonical| {
            self.states.push(canonical.clone());
            self.transitions.resize(self.states.len() * problem.bins.len(), None);
            self.states.len() - 1
        })
    }

    #[cold]
    fn compute_transition(&mut self, problem: &Problem, limit_state: usize, bin: usize) -> Option<Transition> {
        let (mut remaining, terms) = (self.states[limit_state].clone(), problem.bins[bin].terms);
        let transition = (remaining.most(terms) > 0).then(|| {
            let (charge, bought_anyway) = (remaining.charge(terms), remaining.bought_anyway(terms));
            let further_nodes = u32::from(remaining.below_min(terms.pool) == 0);
            remaining.take(terms, 1);
            Transition { limit_state: self.number(problem, &remaining), charge, further_nodes, bought_anyway }
        });
        self.transitions[limit_state * problem.bins.len() + bin] = Some(transition);
        transition
    }
}

/// For each part, the bins worth buying to hold it all.
struct FittingBins {
    /// Whether any bin has room. If not, none has for a larger part.
    possible: Vec<bool>,
    starts: Vec<usize>,
    /// Each bin, with whether it is a GPU bin that the part does not justify.
    bins: Vec<(usize, bool)>,
}

impl Job<'_> {
    fn counts(&self, mut part: usize) -> impl Iterator<Item = (usize, u32)> {
        self.wanted.iter().map(move |&(shape, count)| {
            let radix = count as usize + 1;
            let digit = part % radix;
            part /= radix;
            (shape, digit as u32)
        })
    }

    fn fitting_bins(&self, limits: &RemainingLimits, items: u32, strides: &[usize], steps: &mut u64) -> FittingBins {
        let bins = &self.problem.bins;
        let canonical = limits.canonical(items);
        let gpus_are_limited = {
            let mut unlimited = canonical.clone();
            unlimited.limit_gpu_nodes(None);
            unlimited != canonical
        };
        let has_minimum = (0..limits.pool_count()).any(|pool| limits.below_min(pool) > 0);
        let mut fitting_bins = FittingBins { possible: vec![true], starts: vec![0, 0], bins: Vec::new() };
        let mut first_fitting = vec![0; self.parts];
        for part in 1..self.parts {
            let smaller = part - strides.iter().rfind(|&&stride| part % stride == 0).unwrap_or(&1);
            let load = fitting_bins.possible[smaller].then(|| Load::of(self.problem, self.counts(part))).flatten();
            let (start, mut possible) = (fitting_bins.bins.len(), false);
            if let Some(load) = load {
                let justifies_gpu = load.justifies_gpu(self.problem);
                for (index, bin) in bins.iter().enumerate().skip(first_fitting[smaller]) {
                    *steps += 1;
                    if !load.fits(self.problem, bin) {
                        continue;
                    }
                    if !possible {
                        (possible, first_fitting[part]) = (true, index);
                    }
                    let wastes_gpu = bin.terms.gpu && !justifies_gpu;
                    let is_dominated = fitting_bins.bins[start..].iter().any(|&(cheaper, cheaper_wastes_gpu)| {
                        let cheaper = bins[cheaper].terms;
                        cheaper.pool == bin.terms.pool && !cheaper_wastes_gpu && !(gpus_are_limited && cheaper.gpu)
                    });
                    if is_dominated || wastes_gpu && !limits.bought_anyway(bin.terms) {
                        continue;
                    }
                    fitting_bins.bins.push((index, wastes_gpu));
                    let is_free =
                        limits.pool_is_free(bin.terms.pool, items.into()) && !(gpus_are_limited && bin.terms.gpu);
                    if is_free && !has_minimum {
                        break;
                    }
                }
            }
            fitting_bins.possible.push(possible);
            fitting_bins.starts.push(fitting_bins.bins.len());
        }
        *steps += 20 * self.parts as u64;
        fitting_bins
    }

    fn best(&self, limits: &RemainingLimits, steps: &mut u64) -> Option<Solution> {
        let (problem, deadline) = (self.problem, *steps + self.budget);
        let items = u32::try_from(total(self.wanted)).ok()?;
        let mut stride = 1;
        let radixes = self.wanted.iter().map(|&(_, count)| count as usize + 1);
        let strides: Vec<usize> = radixes.map(|radix| (stride, stride *= radix).0).collect();
        let fitting_bins = self.fitting_bins(limits, items, &strides, steps);
        let mut limit_states =
            LimitStates { items, numbers: BTreeMap::new(), states: Vec::new(), transitions: Vec::new() };
        limit_states.number(problem, limits);

        let (mut ways, mut starts) = (vec![PartPacking::default()], vec![0, 1]);
        let mut way_by_state = vec![0];
        let (mut whole, mut digits) = (vec![0; strides.len()], vec![0; strides.len()]);
        for part in 1..self.parts {
            // Some node holds one of the part's first shape; let it be the last one bought.
            let first = (0..whole.len()).find(|&index| whole[index] < self.wanted[index].1)?;
            whole[..first].fill(0);
            whole[first] += 1;
            digits.fill(0);
            digits[first] = 1;
            let mut node = strides[first];
            'nodes: loop {
                for &(bin, wastes_gpu) in &fitting_bins.bins[fitting_bins.starts[node]..fitting_bins.starts[node + 1]] {
                    for rest in starts[part - node]..starts[part - node + 1] {
                        *steps += 1;
                        let PartPacking { cost, limit_state, .. } = ways[rest];
                        let known = limit_states.transitions[limit_state * problem.bins.len() + bin];
                        let Some(transition) =
                            known.unwrap_or_else(|| limit_states.compute_transition(problem, limit_state, bin))
                        else {
                            continue;
                        };
                        let charges = cost.0 + i128::from(transition.charge);
                        if charges > limits.money_left() || wastes_gpu && !transition.bought_anyway {
                            continue;
                        }
                        let cost = (charges, cost.1 + transition.further_nodes, cost.2 + problem.bins[bin].origin);
                        let way = PartPacking { cost, limit_state: transition.limit_state, last: (node, bin), rest };
                        if way_by_state.len() <= way.limit_state {
                            way_by_state.resize(way.limit_state + 1, 0);
                        }
                        let incumbent = &mut way_by_state[way.limit_state];
                        if *incumbent < starts[part] {
                            *incumbent = ways.len();
                            ways.push(way);
                            *steps += 20;
                        } else if cost < ways[*incumbent].cost {
                            ways[*incumbent] = way;
                        }
                    }
                }
                if *steps > deadline {
                    return None;
                }
                for index in first..digits.len() {
                    if digits[index] < whole[index] && fitting_bins.possible[node + strides[index]] {
                        digits[index] += 1;
                        node += strides[index];
                        continue 'nodes;
                    }
                    let least = u32::from(index == first);
                    node -= (digits[index] - least) as usize * strides[index];
                    digits[index] = least;
                }
                break;
            }
            starts.push(ways.len());
        }

        let everything = self.parts - 1;
        let candidates = if starts[everything] < ways.len() { everything } else { 0 }..self.parts;
        let ends = candidates.filter_map(|part| {
            let way = (starts[part]..starts[part + 1]).min_by_key(|&way| ways[way].cost)?;
            let left: Vec<_> = self.counts(everything - part).filter(|&(_, count)| count > 0).collect();
            Some((problem.by_tier(&left), ways[way].cost, way, left))
        });
        let (_, _, mut way, left) = ends.min()?;
        let mut solution = Solution { groups: Vec::new(), left, remaining: self.remaining.clone() };
        while way > 0 {
            let (node, bin) = ways[way].last;
            solution.buy(problem, Group { bin, load: Load::of(problem, self.counts(node))?, copies: 1 });
            way = ways[way].rest;
        }
        Some(solution)
    }
}
