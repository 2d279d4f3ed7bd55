//! The optimum of a small job, by dynamic programming over every part of it.
//!
//! A part is a count for each shape, numbered in mixed radix, so that taking one part from another is a subtraction.

use std::collections::BTreeMap;

use super::ledger::Ledger;
use super::load::{Load, times, total};
use super::problem::Problem;
use super::search::{Group, Solution};

const MOST_PARTS: u64 = 1 << 16;

/// A limit multiplies the ways to pack each part, so it gets this many times the steps.
const STEPS_UNDER_LIMITS: u64 = 8;

/// `None` if the job is too large for `budget` steps. Adds the steps that it took to `steps`.
pub(super) fn solve(
    problem: &Problem,
    wanted: &[(usize, u32)],
    ledger: &Ledger,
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
    let job = Job { problem, wanted, ledger, parts: usize::try_from(parts).ok()?, budget: budget * STEPS_UNDER_LIMITS };
    // Limits seldom bind, and the search is far smaller without them.
    let unlimited = job.best(&ledger.without_maximums(), steps)?;
    if unlimited.ledger.is_overdrawn() { job.best(ledger, steps) } else { Some(unlimited) }
}

struct Job<'a> {
    problem: &'a Problem,
    wanted: &'a [(usize, u32)],
    ledger: &'a Ledger,
    parts: usize,
    budget: u64,
}

/// The best way to pack one part that leaves the limits with a given outlook.
#[derive(Clone, Copy, Default)]
struct Way {
    /// Charges, further nodes, and the sum of the bins' places in the caller's order.
    cost: (i128, u32, usize),
    projected_snapshot: usize,
    /// The last node's part and bin, and the way to pack the rest.
    last: (usize, usize),
    rest: usize,
}

/// What buying one bin does to one outlook.
#[derive(Clone, Copy)]
struct Purchase {
    projected_snapshot: usize,
    charge: i64,
    further_nodes: u32,
    bought_anyway: bool,
}

/// The outlooks met so far, numbered.
struct Outlooks {
    items: u32,
    numbers: BTreeMap<Ledger, usize>,
    ledgers: Vec<Ledger>,
    /// By outlook and then bin; `None` until it is asked for.
    purchases: Vec<Option<Option<Purchase>>>,
}

impl Outlooks {
    fn number(&mut self, problem: &Problem, ledger: &Ledger) -> usize {
        *self.numbers.entry(ledger.projected_snapshot(self.items)).or_insert_with_key(|projected_snapshot| {
            self.ledgers.push(projected_snapshot.clone());
            self.purchases.resize(self.ledgers.len() * problem.bins.len(), None);
            self.ledgers.len() - 1
        })
    }

    #[cold]
    fn work_out(&mut self, problem: &Problem, projected_snapshot: usize, bin: usize) -> Option<Purchase> {
        let (mut ledger, tag) = (self.ledgers[projected_snapshot].clone(), problem.bins[bin].tag);
        let purchase = (ledger.most(tag) > 0).then(|| {
            let (charge, bought_anyway) = (ledger.charge(tag), ledger.bought_anyway(tag));
            let further_nodes = u32::from(ledger.pending_effects(tag.pool) == 0);
            ledger.take(tag, 1);
            Purchase { projected_snapshot: self.number(problem, &ledger), charge, further_nodes, bought_anyway }
        });
        self.purchases[projected_snapshot * problem.bins.len() + bin] = Some(purchase);
        purchase
    }
}

/// For each part, the bins worth buying to hold it all.
struct Holders {
    /// Whether any bin has room. If not, none has for a larger part.
    possible: Vec<bool>,
    starts: Vec<usize>,
    /// Each with whether the part only rides along there.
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

    fn holders(&self, limits: &Ledger, items: u32, strides: &[usize], steps: &mut u64) -> Holders {
        let bins = &self.problem.bins;
        let projected_snapshot = limits.projected_snapshot(items);
        let gpus_are_limited = {
            let mut unlimited = projected_snapshot.clone();
            unlimited.limit_gpu_nodes(None);
            unlimited != projected_snapshot
        };
        let has_minimum = (0..limits.pool_count()).any(|pool| limits.pending_effects(pool) > 0);
        let mut holders = Holders { possible: vec![true], starts: vec![0, 0], bins: Vec::new() };
        let mut first_holder = vec![0; self.parts];
        for part in 1..self.parts {
            let smaller = part - strides.iter().rfind(|&&stride| part % stride == 0).unwrap_or(&1);
            let load = holders.possible[smaller].then(|| Load::of(self.problem, self.counts(part))).flatten();
            let (start, mut possible) = (holders.bins.len(), false);
            if let Some(load) = load {
                let earns_gpu = load.earns_gpu(self.problem);
                for (index, bin) in bins.iter().enumerate().skip(first_holder[smaller]) {
                    *steps += 1;
                    if !load.fits(self.problem, bin) {
                        continue;
                    }
                    if !possible {
                        (possible, first_holder[part]) = (true, index);
                    }
                    let rides = bin.tag.gpu && !earns_gpu;
                    let outdone = holders.bins[start..].iter().any(|&(cheaper, cheaper_rides)| {
                        let cheaper = bins[cheaper].tag;
                        cheaper.pool == bin.tag.pool && !cheaper_rides && !(gpus_are_limited && cheaper.gpu)
                    });
                    if outdone || rides && !limits.bought_anyway(bin.tag) {
                        continue;
                    }
                    holders.bins.push((index, rides));
                    let is_free = limits.pool_is_free(bin.tag.pool, items.into()) && !(gpus_are_limited && bin.tag.gpu);
                    if is_free && !has_minimum {
                        break;
                    }
                }
            }
            holders.possible.push(possible);
            holders.starts.push(holders.bins.len());
        }
        *steps += 20 * self.parts as u64;
        holders
    }

    fn best(&self, limits: &Ledger, steps: &mut u64) -> Option<Solution> {
        let (problem, deadline) = (self.problem, *steps + self.budget);
        let items = u32::try_from(total(self.wanted)).ok()?;
        let mut stride = 1;
        let radixes = self.wanted.iter().map(|&(_, count)| count as usize + 1);
        let strides: Vec<usize> = radixes.map(|radix| (stride, stride *= radix).0).collect();
        let holders = self.holders(limits, items, &strides, steps);
        let mut outlooks = Outlooks { items, numbers: BTreeMap::new(), ledgers: Vec::new(), purchases: Vec::new() };
        outlooks.number(problem, limits);

        let (mut ways, mut starts) = (vec![Way::default()], vec![0, 1]);
        let mut way_by_outlook = vec![0];
        let (mut whole, mut digits) = (vec![0; strides.len()], vec![0; strides.len()]);
        for part in 1..self.parts {
            // Some node holds one of the part's first shape; let it be the last one bought.
            let first = (0..whole.len()).find(|&at| whole[at] < self.wanted[at].1)?;
            whole[..first].fill(0);
            whole[first] += 1;
            digits.fill(0);
            digits[first] = 1;
            let mut node = strides[first];
            'nodes: loop {
                for &(bin, rides) in &holders.bins[holders.starts[node]..holders.starts[node + 1]] {
                    for rest in starts[part - node]..starts[part - node + 1] {
                        *steps += 1;
                        let Way { cost, projected_snapshot, .. } = ways[rest];
                        let known = outlooks.purchases[projected_snapshot * problem.bins.len() + bin];
                        let Some(purchase) =
                            known.unwrap_or_else(|| outlooks.work_out(problem, projected_snapshot, bin))
                        else {
                            continue;
                        };
                        let charges = cost.0 + i128::from(purchase.charge);
                        if charges > limits.money_left() || rides && !purchase.bought_anyway {
                            continue;
                        }
                        let cost = (charges, cost.1 + purchase.further_nodes, cost.2 + problem.bins[bin].origin);
                        let way =
                            Way { cost, projected_snapshot: purchase.projected_snapshot, last: (node, bin), rest };
                        if way_by_outlook.len() <= way.projected_snapshot {
                            way_by_outlook.resize(way.projected_snapshot + 1, 0);
                        }
                        let rival = &mut way_by_outlook[way.projected_snapshot];
                        if *rival < starts[part] {
                            *rival = ways.len();
                            ways.push(way);
                            *steps += 20;
                        } else if cost < ways[*rival].cost {
                            ways[*rival] = way;
                        }
                    }
                }
                if *steps > deadline {
                    return None;
                }
                for at in first..digits.len() {
                    if digits[at] < whole[at] && holders.possible[node + strides[at]] {
                        digits[at] += 1;
                        node += strides[at];
                        continue 'nodes;
                    }
                    let least = u32::from(at == first);
                    node -= (digits[at] - least) as usize * strides[at];
                    digits[at] = least;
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
        let mut solution = Solution { groups: Vec::new(), left, ledger: self.ledger.clone() };
        while way > 0 {
            let (node, bin) = ways[way].last;
            solution.buy(problem, Group { bin, load: Load::of(problem, self.counts(node))?, copies: 1 });
            way = ways[way].rest;
        }
        Some(solution)
    }
}
