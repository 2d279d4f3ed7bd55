//! Defines a packing in terms of the reduced problem, and how two are compared.

use std::cmp::Reverse;

use super::{
    load::Load,
    problem::{Counts, Problem},
    remaining::RemainingLimits,
};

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
    pub remaining: RemainingLimits,
}

impl Solution {
    pub(super) fn buy(&mut self, problem: &Problem, group: Group) {
        self.remaining.take(problem.bins[group.bin].terms, group.copies.into());
        self.groups.push(group);
    }

    /// Lower is better.
    pub(super) fn score(&self, problem: &Problem) -> impl Ord + use<> {
        let order: usize = self.groups.iter().map(|g| problem.bins[g.bin].origin * g.copies as usize).sum();
        (problem.by_tier(&self.left), Reverse((self.remaining.money_left(), self.remaining.nodes_left())), order)
    }

    /// Replaces this solution if the other is better, and returns whether it did.
    pub(super) fn replace_if_better(&mut self, problem: &Problem, other: Self) -> bool {
        let better = other.score(problem) < self.score(problem);
        if better {
            *self = other;
        }
        better
    }
}
