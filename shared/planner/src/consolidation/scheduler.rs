//! Simulates kube-scheduler, which puts each evicted pod on the emptiest node that it fits.

use std::{cmp::Reverse, collections::BTreeSet};

use crate::{
    layout::{Layout, NodeState, Savepoint},
    world::{CPU, Check, MEMORY},
};

/// How many of the emptiest nodes that fit a pod are compared. The real scheduler samples, too.
const WIDTH: usize = 12;

pub(super) struct Scheduler {
    /// Whether each node that the layout had at the start may receive pods.
    is_target: Vec<bool>,
    /// Nodes from this index on are the current disruption's replacements, and receive pods too.
    pub first_new: usize,
    emptiest: BTreeSet<(Reverse<i64>, usize)>,
    listed_as: Vec<Option<i64>>,
    /// How many times a pod has been tried on a node so far.
    pub steps: u64,
    /// The last pod that found room only beside all the other replicas of its workload.
    pub crowded: Option<usize>,
}

impl Scheduler {
    pub(super) fn new(layout: &Layout, is_target: impl Fn(usize) -> bool) -> Self {
        let nodes = layout.nodes.len();
        let is_target = (0..nodes).map(is_target).collect();
        let mut scheduler = Self {
            is_target,
            first_new: nodes,
            emptiest: BTreeSet::new(),
            listed_as: Vec::new(),
            steps: 0,
            crowded: None,
        };
        (0..nodes).for_each(|node| scheduler.refresh_node(layout, node));
        scheduler
    }

    /// Must be called for each node that is changed other than through this scheduler.
    pub(super) fn refresh_node(&mut self, layout: &Layout, node: usize) {
        if self.listed_as.len() <= node {
            self.listed_as.resize(node + 1, None);
        }
        if let Some(old) = self.listed_as[node].take() {
            self.emptiest.remove(&(Reverse(old), node));
        }
        let is_target = self.is_target.get(node).copied().unwrap_or(node >= self.first_new);
        if is_target && layout.nodes.get(node).is_some_and(|node| node.state == NodeState::Schedulable) {
            let emptiness = emptiness(layout, node, [0, 0]);
            self.listed_as[node] = Some(emptiness);
            self.emptiest.insert((Reverse(emptiness), node));
        }
    }

    pub(super) fn undo(&mut self, layout: &mut Layout, savepoint: Savepoint) {
        let mut changed = Vec::new();
        layout.undo_and_report(savepoint, |node| changed.push(node));
        changed.sort_unstable();
        changed.dedup();
        changed.into_iter().for_each(|node| self.refresh_node(layout, node));
    }

    pub(super) fn taint(&mut self, layout: &mut Layout, nodes: &[usize]) {
        for &node in nodes {
            layout.set_state(node, NodeState::Draining);
            self.refresh_node(layout, node);
        }
    }

    /// Assigns the pods in order, and returns those left. Unless `to_the_end`, it stops at the first that cannot fit
    /// later either.
    pub(super) fn spread(&mut self, layout: &mut Layout, pods: &[usize], to_the_end: bool) -> Vec<usize> {
        let mut pending = pods.to_vec();
        loop {
            let (mut stuck, mut may_yet_fit) = (Vec::new(), false);
            let mut full = None;
            for &pod in &pending {
                let class = layout.world.pods[pod].class;
                if let Some(node) = (full != Some(class)).then(|| self.choose(layout, pod)).flatten() {
                    layout.assign(pod, node);
                    self.refresh_node(layout, node);
                    full = None;
                    continue;
                }
                full = Some(class);
                stuck.push(pod);
                if layout.checks(class).any(Check::depends_on_order) {
                    may_yet_fit = true;
                } else if !to_the_end {
                    return stuck;
                }
            }
            if !may_yet_fit || stuck.len() == pending.len() {
                return stuck;
            }
            pending = stuck;
        }
    }

    fn choose(&mut self, layout: &Layout, pod: usize) -> Option<usize> {
        let class = layout.world.pods[pod].class;
        let demand = &layout.world.classes[class].demand;
        let mut best: Option<(i64, Reverse<i64>, usize)> = None;
        let (mut compared, mut crowded) = (0, false);
        for &(Reverse(before), node) in &self.emptiest {
            if compared == WIDTH
                || best.is_some_and(|(preference_penalty, after, _)| preference_penalty == 0 && before <= after.0)
            {
                break;
            }
            self.steps += 1;
            if layout.can_schedule(pod, node) {
                if layout.concentrates_replicas(pod, node) {
                    crowded = true;
                    continue;
                }
                compared += 1;
                self.steps += 4;
                let after = emptiness(layout, node, [demand[CPU], demand[MEMORY]]);
                let rated = (layout.preference_penalty(class, node), Reverse(after), node);
                best = Some(best.map_or(rated, |best| best.min(rated)));
            }
        }
        if crowded && best.is_none() {
            self.crowded = Some(pod);
        }
        best.map(|(.., node)| node)
    }
}

/// The free shares of CPU and memory, added up, in ten-thousandths.
fn emptiness(layout: &Layout, node: usize, less: [i64; 2]) -> i64 {
    let share = |dimension: usize, less: i64| {
        let free = i64::try_from(layout.nodes[node].free[dimension]).unwrap_or(0).saturating_sub(less).max(0);
        free.saturating_mul(10_000) / layout.node_info(node).capacity[dimension].max(1)
    };
    share(CPU, less[0]) + share(MEMORY, less[1])
}

/// Unassigns the group's pods. Returns those that need a node, largest first, and then the expendable ones.
pub(super) fn evict(layout: &mut Layout, group: &[usize]) -> (Vec<usize>, Vec<usize>) {
    let mut pods = layout.evict(group);
    largest_first(layout, &mut pods);
    pods.into_iter().partition(|pod| !layout.world.class_of(*pod).shape.is_expendable())
}

/// The order in which a drain evicts: by CPU, then memory, with critical pods last.
pub(super) fn largest_first(layout: &Layout, pods: &mut [usize]) {
    let world = layout.world;
    pods.sort_by_key(|pod| {
        let class = &world.classes[world.pods[*pod].bound_class];
        (class.shape.is_critical(), Reverse((class.demand[CPU], class.demand[MEMORY])), *pod)
    });
}
