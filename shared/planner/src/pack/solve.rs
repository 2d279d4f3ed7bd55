//! Runs the stages of the search in order.

use super::{
    exact,
    problem::{Counts, Problem},
    remaining::RemainingLimits,
    search::Search,
    solution::Solution,
    types::Effort,
};

pub(super) fn solve(problem: &Problem, mut remaining: RemainingLimits, effort: Effort) -> Solution {
    let everything: Counts = problem.shapes.iter().map(|shape| shape.count).enumerate().collect();
    let (gpu_items, non_gpu_items): (Counts, Counts) =
        everything.iter().partition(|&&(s, _)| problem.shapes[s].justifies_gpu);
    let gpu_nodes = |solution: &Solution| -> i64 {
        solution.groups.iter().filter(|g| problem.bins[g.bin].terms.gpu).map(|g| i64::from(g.copies)).sum()
    };
    // Where GPU nodes are cheaper for items that need no GPU, price alone would buy more of them than the GPU items
    // need.
    if !gpu_items.is_empty() && Search::new(problem, &non_gpu_items, effort).gpu_bins_are_cheaper(&non_gpu_items) {
        let needed = gpu_nodes(&solve_job(problem, &gpu_items, &remaining, effort));
        let below_min: i64 = (0..remaining.pool_count()).map(|pool| i64::from(remaining.below_min(pool))).sum();
        remaining.limit_gpu_nodes(Some(needed.max(below_min)));
    }
    let mut solution = solve_job(problem, &everything, &remaining, effort);

    // For what the limits kept off all other types, a GPU type is the only one that will do.
    solution.remaining.limit_gpu_nodes(None);
    if !solution.left.is_empty()
        && problem.bins.iter().any(|bin| bin.terms.gpu && solution.remaining.most(bin.terms) > 0)
    {
        let mut problem = problem.clone();
        problem.shapes.iter_mut().for_each(|shape| shape.justifies_gpu = true);
        solution.left.sort_unstable();
        let more = solve_job(&problem, &solution.left, &solution.remaining, effort);
        solution.groups.extend(more.groups);
        (solution.left, solution.remaining) = (more.left, more.remaining);
    }
    solution
}

fn solve_job(problem: &Problem, wanted: &[(usize, u32)], remaining: &RemainingLimits, effort: Effort) -> Solution {
    // Enough for 14 items that all differ, or 10 with `Effort::Quick`, and for many more of a few shapes.
    let exact_steps = if effort == Effort::Full { 5_000_000 } else { 60_000 };
    if let Some(optimum) = exact::solve(problem, wanted, remaining, exact_steps, &mut 0) {
        return optimum;
    }
    let mut search = Search::new(problem, wanted, effort);
    search.set_surcharges(wanted, vec![0; remaining.pool_count()]);
    let mut best = search.best_of_passes(wanted, remaining, 40, search.budget / 2);
    search.work_around_limits(wanted, remaining, &mut best);
    search.repack(&mut best, search.budget / 2);
    search.top_up(&mut best, usize::MAX);
    best
}
