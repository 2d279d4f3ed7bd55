//! Defines a placement that can be applied to a layout again, and the score that ranks placements.

use super::Allowance;
use crate::layout::{Assignment, Layout};

/// How good an answer is. Less is better.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Score {
    /// The rank of each unassigned pod, highest first.
    pub unplaced: Vec<i32>,
    /// Nodes missing to `minNodes`.
    pub below_min: i64,
    pub cost: i128,
    pub nodes: i64,
}

impl Score {
    pub(crate) fn of(layout: &Layout, pods: &[usize], first_new: usize, allowance: &Allowance) -> Self {
        let mut unplaced: Vec<i32> = unassigned(layout, pods).into_iter().map(|pod| layout.world.rank(pod)).collect();
        unplaced.sort_unstable_by(|ours, theirs| theirs.cmp(ours));
        let prices = || layout.added_since(first_new).map(|node| i128::from(layout.node_info(node).price.unwrap_or(0)));
        let below_min = allowance.after(layout, first_new).missing();
        Self { unplaced, below_min, cost: prices().sum(), nodes: prices().count() as i64 }
    }

    pub(super) fn add_unplaced(&mut self, rank: i32) {
        self.unplaced.insert(self.unplaced.partition_point(|higher| *higher > rank), rank);
    }
}

/// Nodes to append to the layout, and assignments to those and to existing nodes.
#[derive(Clone, Default)]
pub(crate) struct Draft {
    pub offers: Vec<usize>,
    pub assignments: Vec<Assignment>,
}

impl Draft {
    /// The layout's assignments of these pods. Of the nodes from `first_new` on, it keeps those in `added`, which is
    /// sorted.
    pub(crate) fn of(layout: &Layout, pods: &[usize], first_new: usize, added: &[usize]) -> Self {
        let renumber = |node: usize| added.binary_search(&node).map_or(node, |index| first_new + index);
        Self {
            offers: added.iter().map(|node| layout.nodes[*node].node_info).collect(),
            assignments: pods.iter().filter_map(|pod| Some((*pod, renumber(layout.node_of(*pod)?)))).collect(),
        }
    }

    pub(super) fn since(layout: &Layout, pods: &[usize], first_new: usize) -> Self {
        Self::of(layout, pods, first_new, &layout.added_since(first_new).collect::<Vec<_>>())
    }

    /// Adds all the nodes, then assigns the pods that the filters allow. Returns the pods that they refuse.
    pub(super) fn apply(&self, layout: &mut Layout) -> Vec<usize> {
        self.offers.iter().for_each(|offer| _ = layout.add_node(*offer));
        layout.assign_in_valid_order(self.assignments.clone())
    }

    pub(crate) fn is_reachable(&self, layout: &mut Layout) -> bool {
        let savepoint = layout.savepoint();
        let refused = self.apply(layout);
        layout.undo(savepoint);
        refused.is_empty()
    }

    /// Applies a draft that is proved already.
    pub(crate) fn apply_unchecked(&self, layout: &mut Layout) {
        self.offers.iter().for_each(|offer| _ = layout.add_node(*offer));
        self.assignments.iter().for_each(|(pod, node)| layout.assign(*pod, *node));
    }
}

pub(crate) fn unassigned(layout: &Layout, pods: &[usize]) -> Vec<usize> {
    pods.iter().copied().filter(|pod| layout.node_of(*pod).is_none()).collect()
}
