//! Packs when a limit gets in the way: puts a surcharge on scarce nodes, and then chooses which items to serve.

use super::{
    greedy::PassOptions,
    load::{Load, total},
    problem::{Bin, Counts, MAIN_DIMENSIONS, Shape, within},
    remaining::RemainingLimits,
    search::Search,
    solution::{Group, Solution},
};

/// Surcharges to try, in 256ths of the highest price. With the first, only the number of nodes matters.
const SURCHARGES: [i64; 6] = [4096, 256, 64, 16, 4, 1];

impl Search<'_> {
    pub(super) fn work_around_limits(
        &mut self,
        wanted: &[(usize, u32)],
        remaining: &RemainingLimits,
        best: &mut Solution,
    ) {
        let mut scarce = vec![false; remaining.pool_count()];
        self.try_surcharges(wanted, remaining, best, &mut scarce);
        if best.left.is_empty() {
            return;
        }

        // Short of money, the lowest prices serve most; short of nodes, the largest nodes do; short of both, between.
        let mut surcharges = vec![self.surcharges.clone(), self.surcharges_on(&scarce, SURCHARGES[0])];
        surcharges.dedup();
        self.top_up(best, usize::MAX);
        for surcharges in surcharges {
            self.set_surcharges(wanted, surcharges);
            let admitted = self.admit(wanted, remaining, total(wanted) - total(&best.left));
            best.replace_if_better(self.problem, admitted);
        }

        // Now that it is settled who is served, serve them for less.
        let left = std::mem::take(&mut best.left);
        let unpacked = self.by_shape(&left);
        let served = wanted.iter().map(|&(shape, count)| (shape, count - unpacked[shape]));
        let served: Counts = served.filter(|&(_, count)| count > 0).collect();
        self.try_surcharges(&served, remaining, best, &mut scarce);
        best.left = left;
    }

    /// Flags the pools that run out of nodes as `scarce`, and keeps the surcharges on them that do best.
    fn try_surcharges(
        &mut self,
        wanted: &[(usize, u32)],
        remaining: &RemainingLimits,
        best: &mut Solution,
        scarce: &mut [bool],
    ) {
        let mut chosen = (self.surcharges.clone(), self.values.clone());
        for surcharge in SURCHARGES {
            let out_of_nodes = best.remaining.nodes_left() <= 0;
            for (pool, scarce) in scarce.iter_mut().enumerate() {
                *scarce |= out_of_nodes || best.remaining.pool_is_full(pool) && !remaining.pool_is_full(pool);
            }
            if !scarce.contains(&true) {
                return;
            }
            self.set_surcharges(wanted, self.surcharges_on(scarce, surcharge));
            let with_surcharges = self.best_of_passes(wanted, remaining, 8, self.budget / 16);
            if best.replace_if_better(self.problem, with_surcharges) {
                chosen = (self.surcharges.clone(), self.values.clone());
            }
        }
        self.set_surcharges(&[], chosen.0);
        self.values = chosen.1;
    }

    fn surcharges_on(&self, scarce: &[bool], surcharge: i64) -> Vec<i64> {
        let highest = self.problem.bins.last().map_or(0, |bin| bin.terms.price);
        scarce.iter().map(|&scarce| if scarce { (highest / 256).max(1).saturating_mul(surcharge) } else { 0 }).collect()
    }

    fn by_shape(&self, counts: &[(usize, u32)]) -> Vec<u32> {
        let mut by_shape = vec![0; self.problem.shapes.len()];
        counts.iter().for_each(|&(shape, count)| by_shape[shape] = count);
        by_shape
    }

    /// Highest priority first, and then the smallest, since that serves most.
    fn sort_for_admission(&self, counts: &mut Counts) {
        let problem = self.problem;
        // Small shapes are often worth the same, one place each, and then the smallest need the cheapest nodes.
        let share = |need: u64, room: u64| (u128::from(need) << 32) / u128::from(room.max(1));
        let bulk = |shape: &Shape| (0..MAIN_DIMENSIONS).map(|d| share(shape.need[d], problem.largest[d])).sum::<u128>();
        counts.sort_by_cached_key(|&(s, _)| (problem.shapes[s].tier, self.values[s], bulk(&problem.shapes[s]), s));
    }

    /// Tier by tier, finds by bisection how much of the queue can be packed together with all that was admitted before.
    /// It works up from a `guess` at how many items fit, since a pass over far too many is costly.
    fn admit(&mut self, wanted: &[(usize, u32)], remaining: &RemainingLimits, guess: u64) -> Solution {
        let (problem, deadline) = (self.problem, self.steps + self.budget);
        let shortlist = self.shortlist(wanted, remaining);
        let mut solution = Solution { groups: Vec::new(), left: wanted.to_vec(), remaining: remaining.clone() };
        let mut tiers: Vec<usize> = wanted.iter().map(|&(shape, _)| problem.shapes[shape].tier).collect();
        tiers.dedup();
        for tier in tiers {
            if self.steps >= deadline {
                break;
            }
            self.sort_for_admission(&mut solution.left);
            let mut queue: Counts =
                solution.left.iter().copied().filter(|e| problem.shapes[e.0].tier == tier).collect();
            while !queue.is_empty() && self.steps < deadline {
                let unpacked = self.by_shape(&solution.left);
                let (mut fitting, mut too_many) = (0, total(&queue) + 1);
                let mut tried = (2 * guess + 1).min(too_many - 1);
                while too_many - fitting > 1 + fitting / 256 && self.steps < deadline {
                    let mut left = unpacked.clone();
                    head(&queue, tried).for_each(|(shape, count)| left[shape] -= count);
                    let job = wanted.iter().map(|&(shape, count)| (shape, count - left[shape])).filter(|e| e.1 > 0);
                    match self.pack_all(&job.collect::<Counts>(), remaining, &shortlist) {
                        Some(packed) => {
                            let left = left.into_iter().enumerate().filter(|e| e.1 > 0).collect();
                            (solution, fitting) = (Solution { left, ..packed }, tried);
                        }
                        None => too_many = tried,
                    }
                    tried = if too_many > total(&queue) {
                        (2 * fitting).min(too_many - 1)
                    } else {
                        fitting.midpoint(too_many)
                    };
                }
                // Larger shapes that have no other pools than the one that was refused would be refused too.
                let reached = head(&queue, too_many).count();
                let pools = self.pools_for(queue[reached - 1].0, remaining);
                queue.drain(..reached);
                let others: Vec<&Bin> = problem.bins.iter().filter(|bin| !pools[bin.terms.pool]).collect();
                queue.retain(|&(shape, _)| {
                    others.iter().any(|bin| Load::default().how_many_fit(problem, bin, shape) > 0)
                });
                self.steps += (queue.len() + others.len()) as u64;
            }
            self.top_up(&mut solution, tier);
        }
        self.top_up(&mut solution, usize::MAX);
        solution
    }

    fn pools_for(&mut self, shape: usize, remaining: &RemainingLimits) -> Vec<bool> {
        let mut pools = vec![false; remaining.pool_count()];
        for bin in &self.problem.bins {
            pools[bin.terms.pool] = pools[bin.terms.pool] || Load::default().how_many_fit(self.problem, bin, shape) > 0;
        }
        self.steps += self.problem.bins.len() as u64 / 2;
        pools
    }

    /// `None` if a few passes all leave something over.
    fn pack_all(&mut self, job: &[(usize, u32)], remaining: &RemainingLimits, shortlist: &[usize]) -> Option<Solution> {
        let (values, deadline) = (self.values.clone(), self.steps + self.budget / 32);
        let mut packed = self.greedy_pass(job, remaining, shortlist, PassOptions::default());
        for round in 1..8 {
            if packed.left.is_empty() || self.steps >= deadline {
                break;
            }
            self.correct_values(job, &packed);
            packed = self.greedy_pass(
                job,
                remaining,
                shortlist,
                PassOptions { first: None, minimums_first: round % 2 == 1 },
            );
        }
        self.values = values;
        packed.left.is_empty().then_some(packed)
    }

    /// Places what it can of the leftovers down to a tier: in spare room, on new nodes, and by making nodes larger.
    pub(super) fn top_up(&mut self, solution: &mut Solution, lowest_tier: usize) {
        let (problem, deadline) = (self.problem, self.steps + self.budget / 8);
        let mut queue = std::mem::take(&mut solution.left);
        self.sort_for_admission(&mut queue);
        for tier in queue.chunk_by(|a, b| problem.shapes[a.0].tier == problem.shapes[b.0].tier) {
            if problem.shapes[tier[0].0].tier > lowest_tier {
                solution.left.extend(tier);
                continue;
            }
            let rest = tier.iter().map(|&(shape, count)| (shape, self.add_to_spare_room(solution, shape, count)));
            let rest: Counts = rest.filter(|e| e.1 > 0).collect();
            let mut bought = self.greedy_pass(&rest, &solution.remaining, &[], PassOptions::default());
            solution.groups.append(&mut bought.groups);
            solution.remaining = bought.remaining;
            self.sort_for_admission(&mut bought.left);
            for (shape, mut count) in bought.left {
                count = self.add_to_spare_room(solution, shape, count);
                while count > 0 && self.steps < deadline && self.enlarge(solution, shape) {
                    count = self.add_to_spare_room(solution, shape, count);
                }
                if count > 0 {
                    solution.left.push((shape, count));
                }
            }
        }
    }

    /// Puts items in spare room, and says how many found none.
    fn add_to_spare_room(&mut self, solution: &mut Solution, shape: usize, mut count: u32) -> u32 {
        let mut index = 0;
        while count > 0 && index < solution.groups.len() {
            let group = &mut solution.groups[index];
            let each = group.load.how_many_fit(self.problem, &self.problem.bins[group.bin], shape).min(count);
            self.steps += 1;
            if each == 0 {
                index += 1;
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

    /// Trades one node for a more expensive one of its pool that has room for the shape too, where that adds least.
    fn enlarge(&mut self, solution: &mut Solution, shape: usize) -> bool {
        let problem = self.problem;
        let trades = solution.groups.iter().enumerate().filter_map(|(group_index, group)| {
            let old = problem.bins[group.bin].terms;
            let larger = problem.bins.iter().enumerate().skip(group.bin + 1);
            let need = std::array::from_fn(|d| group.load.used[d] + problem.shapes[shape].need[d]);
            let mut able = larger
                .filter(|(_, bin)| bin.terms.pool == old.pool && bin.terms.gpu == old.gpu && within(&need, &bin.room));
            let (bin_index, bin) = able
                .find(|(_, bin)| group.load.fits(problem, bin) && group.load.how_many_fit(problem, bin, shape) > 0)?;
            (!old.gpu || group.load.justifies_gpu(problem)).then_some((
                bin.terms.price - old.price,
                group_index,
                bin_index,
            ))
        });
        let best = trades.min().filter(|&(added, _, _)| i128::from(added) <= solution.remaining.money_left());
        self.steps += (solution.groups.len() * problem.bins.len()) as u64 / 2;
        let Some((_, group_index, bin)) = best else { return false };
        let load = solution.groups[group_index].load.clone();
        solution.remaining.take(problem.bins[solution.groups[group_index].bin].terms, -1);
        solution.groups[group_index].copies -= 1;
        solution.groups.retain(|group| group.copies > 0);
        solution.buy(problem, Group { bin, load, copies: 1 });
        true
    }
}

/// The first `items` of a queue.
fn head(queue: &[(usize, u32)], mut items: u64) -> impl Iterator<Item = (usize, u32)> {
    queue.iter().map_while(move |&(shape, count)| {
        let taken = u32::try_from(items).unwrap_or(u32::MAX).min(count);
        items -= u64::from(taken);
        (taken > 0).then_some((shape, taken))
    })
}
