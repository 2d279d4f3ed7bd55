//! What to do when a limit gets in the way: make scarce nodes dear, and then choose which items to serve.

use super::ledger::Ledger;
use super::load::{Load, total};
use super::pass::Variant;
use super::problem::{Bin, Counts, MAIN, Shape, within};
use super::search::{Group, Search, Solution};

/// Tolls to try, in 256ths of the highest price. The first leaves only the number of nodes to matter.
const TOLLS: [i64; 6] = [4096, 256, 64, 16, 4, 1];

impl Search<'_> {
    pub(super) fn work_around_limits(&mut self, wanted: &[(usize, u32)], ledger: &Ledger, best: &mut Solution) {
        let mut scarce = vec![false; ledger.pool_count()];
        self.try_tolls(wanted, ledger, best, &mut scarce);
        if best.left.is_empty() {
            return;
        }

        // Short of money, the lowest prices serve most; short of nodes, the largest nodes do; short of both, between.
        let mut tolls = vec![self.tolls.clone(), self.tolls_on(&scarce, TOLLS[0])];
        tolls.dedup();
        self.top_up(best, usize::MAX);
        for tolls in tolls {
            self.set_tolls(wanted, tolls);
            let admitted = self.admit(wanted, ledger, total(wanted) - total(&best.left));
            best.yield_to(self.problem, admitted);
        }

        // Now that it is settled who is served, serve them for less.
        let left = std::mem::take(&mut best.left);
        let waiting = self.by_shape(&left);
        let served = wanted.iter().map(|&(shape, count)| (shape, count - waiting[shape]));
        let served: Counts = served.filter(|&(_, count)| count > 0).collect();
        self.try_tolls(&served, ledger, best, &mut scarce);
        best.left = left;
    }

    /// Marks the pools that run out of nodes as `scarce`, and keeps the tolls on them that do best.
    fn try_tolls(&mut self, wanted: &[(usize, u32)], ledger: &Ledger, best: &mut Solution, scarce: &mut [bool]) {
        let mut chosen = (self.tolls.clone(), self.values.clone());
        for toll in TOLLS {
            let out_of_nodes = best.ledger.nodes_left() <= 0;
            for (pool, scarce) in scarce.iter_mut().enumerate() {
                *scarce |= out_of_nodes || best.ledger.pool_is_full(pool) && !ledger.pool_is_full(pool);
            }
            if !scarce.contains(&true) {
                return;
            }
            self.set_tolls(wanted, self.tolls_on(scarce, toll));
            let tolled = self.passes(wanted, ledger, 8, self.budget / 16);
            if best.yield_to(self.problem, tolled) {
                chosen = (self.tolls.clone(), self.values.clone());
            }
        }
        self.set_tolls(&[], chosen.0);
        self.values = chosen.1;
    }

    fn tolls_on(&self, scarce: &[bool], toll: i64) -> Vec<i64> {
        let highest = self.problem.bins.last().map_or(0, |bin| bin.tag.price);
        scarce.iter().map(|&scarce| if scarce { (highest / 256).max(1).saturating_mul(toll) } else { 0 }).collect()
    }

    fn by_shape(&self, counts: &[(usize, u32)]) -> Vec<u32> {
        let mut by_shape = vec![0; self.problem.shapes.len()];
        counts.iter().for_each(|&(shape, count)| by_shape[shape] = count);
        by_shape
    }

    /// Highest priority first, and then the smallest, since that serves most.
    fn line_up(&self, counts: &mut Counts) {
        let problem = self.problem;
        // Small shapes are often worth the same, one place each, and then the smallest need the cheapest nodes.
        let share = |need: u64, room: u64| (u128::from(need) << 32) / u128::from(room.max(1));
        let bulk = |shape: &Shape| (0..MAIN).map(|d| share(shape.need[d], problem.largest[d])).sum::<u128>();
        counts.sort_by_cached_key(|&(s, _)| (problem.shapes[s].tier, self.values[s], bulk(&problem.shapes[s]), s));
    }

    /// Tier by tier, finds by bisection how much of the line can be packed together with all that was admitted before.
    /// It works up from a `guess` at how many items fit, since a pass over far too many is costly.
    fn admit(&mut self, wanted: &[(usize, u32)], ledger: &Ledger, guess: u64) -> Solution {
        let (problem, deadline) = (self.problem, self.steps + self.budget);
        let menu = self.menu(wanted, ledger);
        let mut solution = Solution { groups: Vec::new(), left: wanted.to_vec(), ledger: ledger.clone() };
        let mut tiers: Vec<usize> = wanted.iter().map(|&(shape, _)| problem.shapes[shape].tier).collect();
        tiers.dedup();
        for tier in tiers {
            if self.steps >= deadline {
                break;
            }
            self.line_up(&mut solution.left);
            let mut line: Counts = solution.left.iter().copied().filter(|e| problem.shapes[e.0].tier == tier).collect();
            while !line.is_empty() && self.steps < deadline {
                let waiting = self.by_shape(&solution.left);
                let (mut fitting, mut too_many) = (0, total(&line) + 1);
                let mut tried = (2 * guess + 1).min(too_many - 1);
                while too_many - fitting > 1 + fitting / 256 && self.steps < deadline {
                    let mut left = waiting.clone();
                    head(&line, tried).for_each(|(shape, count)| left[shape] -= count);
                    let job = wanted.iter().map(|&(shape, count)| (shape, count - left[shape])).filter(|e| e.1 > 0);
                    match self.pack_all(&job.collect::<Counts>(), ledger, &menu) {
                        Some(packed) => {
                            let left = left.into_iter().enumerate().filter(|e| e.1 > 0).collect();
                            (solution, fitting) = (Solution { left, ..packed }, tried);
                        }
                        None => too_many = tried,
                    }
                    tried = if too_many > total(&line) {
                        (2 * fitting).min(too_many - 1)
                    } else {
                        fitting.midpoint(too_many)
                    };
                }
                // Larger shapes that have no other pools than the one that was refused would be refused too.
                let reached = head(&line, too_many).count();
                let pools = self.pools_for(line[reached - 1].0, ledger);
                line.drain(..reached);
                let others: Vec<&Bin> = problem.bins.iter().filter(|bin| !pools[bin.tag.pool]).collect();
                line.retain(|&(shape, _)| others.iter().any(|bin| Load::default().takes(problem, bin, shape) > 0));
                self.steps += (line.len() + others.len()) as u64;
            }
            self.top_up(&mut solution, tier);
        }
        self.top_up(&mut solution, usize::MAX);
        solution
    }

    fn pools_for(&mut self, shape: usize, ledger: &Ledger) -> Vec<bool> {
        let mut pools = vec![false; ledger.pool_count()];
        for bin in &self.problem.bins {
            pools[bin.tag.pool] = pools[bin.tag.pool] || Load::default().takes(self.problem, bin, shape) > 0;
        }
        self.steps += self.problem.bins.len() as u64 / 2;
        pools
    }

    /// `None` if a few passes all leave something over.
    fn pack_all(&mut self, job: &[(usize, u32)], ledger: &Ledger, menu: &[usize]) -> Option<Solution> {
        let (values, deadline) = (self.values.clone(), self.steps + self.budget / 32);
        let mut packed = self.pass(job, ledger, menu, Variant::default());
        for round in 1..8 {
            if packed.left.is_empty() || self.steps >= deadline {
                break;
            }
            self.correct_values(job, &packed);
            packed = self.pass(job, ledger, menu, Variant { first: None, minimums_first: round % 2 == 1 });
        }
        self.values = values;
        packed.left.is_empty().then_some(packed)
    }

    /// Places what it can of the leftovers down to a tier: in spare room, on new nodes, and by making nodes larger.
    pub(super) fn top_up(&mut self, solution: &mut Solution, lowest_tier: usize) {
        let (problem, deadline) = (self.problem, self.steps + self.budget / 8);
        let mut line = std::mem::take(&mut solution.left);
        self.line_up(&mut line);
        for tier in line.chunk_by(|a, b| problem.shapes[a.0].tier == problem.shapes[b.0].tier) {
            if problem.shapes[tier[0].0].tier > lowest_tier {
                solution.left.extend(tier);
                continue;
            }
            let rest = tier.iter().map(|&(shape, count)| (shape, self.ride(solution, shape, count)));
            let rest: Counts = rest.filter(|e| e.1 > 0).collect();
            let mut bought = self.pass(&rest, &solution.ledger, &[], Variant::default());
            solution.groups.append(&mut bought.groups);
            solution.ledger = bought.ledger;
            self.line_up(&mut bought.left);
            for (shape, mut count) in bought.left {
                count = self.ride(solution, shape, count);
                while count > 0 && self.steps < deadline && self.enlarge(solution, shape) {
                    count = self.ride(solution, shape, count);
                }
                if count > 0 {
                    solution.left.push((shape, count));
                }
            }
        }
    }

    /// Puts items in spare room, and says how many found none.
    fn ride(&mut self, solution: &mut Solution, shape: usize, mut count: u32) -> u32 {
        let mut at = 0;
        while count > 0 && at < solution.groups.len() {
            let group = &mut solution.groups[at];
            let each = group.load.takes(self.problem, &self.problem.bins[group.bin], shape).min(count);
            self.steps += 1;
            if each == 0 {
                at += 1;
                continue;
            }
            let copies = group.copies.min(count / each);
            let others = (copies < group.copies).then(|| Group { copies: group.copies - copies, ..group.clone() });
            group.load.add(self.problem, shape, each);
            group.copies = copies;
            count -= each * copies;
            solution.groups.extend(others);
        }
        count
    }

    /// Trades one node for a dearer one of its pool that has room for the shape too, where that adds least.
    fn enlarge(&mut self, solution: &mut Solution, shape: usize) -> bool {
        let problem = self.problem;
        let trades = solution.groups.iter().enumerate().filter_map(|(at, group)| {
            let old = problem.bins[group.bin].tag;
            let dearer = problem.bins.iter().enumerate().skip(group.bin + 1);
            let need = std::array::from_fn(|d| group.load.used[d] + problem.shapes[shape].need[d]);
            let mut able = dearer
                .filter(|(_, bin)| bin.tag.pool == old.pool && bin.tag.gpu == old.gpu && within(&need, &bin.room));
            let (index, bin) =
                able.find(|(_, bin)| group.load.fits(problem, bin) && group.load.takes(problem, bin, shape) > 0)?;
            (!old.gpu || group.load.earns_gpu(problem)).then_some((bin.tag.price - old.price, at, index))
        });
        let best = trades.min().filter(|&(added, _, _)| i128::from(added) <= solution.ledger.money_left());
        self.steps += (solution.groups.len() * problem.bins.len()) as u64 / 2;
        let Some((_, at, bin)) = best else { return false };
        let load = solution.groups[at].load.clone();
        solution.ledger.take(problem.bins[solution.groups[at].bin].tag, -1);
        solution.groups[at].copies -= 1;
        solution.groups.retain(|group| group.copies > 0);
        solution.buy(problem, Group { bin, load, copies: 1 });
        true
    }
}

/// The first `items` of a line.
fn head(line: &[(usize, u32)], mut items: u64) -> impl Iterator<Item = (usize, u32)> {
    line.iter().map_while(move |&(shape, count)| {
        let taken = u32::try_from(items).unwrap_or(u32::MAX).min(count);
        items -= u64::from(taken);
        (taken > 0).then_some((shape, taken))
    })
}
