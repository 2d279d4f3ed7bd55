//! A stand-in for kube-scheduler, which puts each evicted pod on the emptiest node that it fits.

use std::{cmp::Reverse, collections::BTreeSet};

use crate::{
    layout::{Layout, Mark, NodeState},
    world::{CPU, Check, MEMORY},
};

/// How many of the emptiest nodes that fit a pod are compared. The real scheduler samples, too.
const WIDTH: usize = 12;

pub(super) struct Scheduler {
    /// By spot, of those that the layout had at the start.
    is_target: Vec<bool>,
    /// Nodes from this spot on belong to the move in hand, and take pods too.
    pub first_new: usize,
    emptiest: BTreeSet<(Reverse<i64>, usize)>,
    listed_as: Vec<Option<i64>>,
    /// Pods tried on nodes so far.
    pub steps: u64,
    /// The last pod that found room only beside all the other replicas of its workload.
    pub crowded: Option<usize>,
}

impl Scheduler {
    pub(super) fn new(layout: &Layout, is_target: impl Fn(usize) -> bool) -> Self {
        let spots = layout.spots.len();
        let is_target = (0..spots).map(is_target).collect();
        let mut scheduler = Self {
            is_target,
            first_new: spots,
            emptiest: BTreeSet::new(),
            listed_as: Vec::new(),
            steps: 0,
            crowded: None,
        };
        (0..spots).for_each(|spot| scheduler.notice(layout, spot));
        scheduler
    }

    /// To be called for each spot that changes behind its back.
    pub(super) fn notice(&mut self, layout: &Layout, spot: usize) {
        if self.listed_as.len() <= spot {
            self.listed_as.resize(spot + 1, None);
        }
        if let Some(old) = self.listed_as[spot].take() {
            self.emptiest.remove(&(Reverse(old), spot));
        }
        let is_target = self.is_target.get(spot).copied().unwrap_or(spot >= self.first_new);
        if is_target && layout.spots.get(spot).is_some_and(|spot| spot.node_state == NodeState::Open) {
            let emptiness = emptiness(layout, spot, [0, 0]);
            self.listed_as[spot] = Some(emptiness);
            self.emptiest.insert((Reverse(emptiness), spot));
        }
    }

    pub(super) fn undo(&mut self, layout: &mut Layout, mark: Mark) {
        let mut changed = Vec::new();
        layout.undo_noting(mark, |spot| changed.push(spot));
        changed.sort_unstable();
        changed.dedup();
        changed.into_iter().for_each(|spot| self.notice(layout, spot));
    }

    pub(super) fn taint(&mut self, layout: &mut Layout, spots: &[usize]) {
        for &spot in spots {
            layout.stand(spot, NodeState::Draining);
            self.notice(layout, spot);
        }
    }

    /// Seats the pods in order, and returns those left. Unless `to_the_end`, it stops at the first that has no hope.
    pub(super) fn spread(&mut self, layout: &mut Layout, pods: &[usize], to_the_end: bool) -> Vec<usize> {
        let mut waiting = pods.to_vec();
        loop {
            let (mut stuck, mut may_yet_fit) = (Vec::new(), false);
            let mut full = None;
            for &pod in &waiting {
                let kind = layout.world.pods[pod].kind;
                if let Some(spot) = (full != Some(kind)).then(|| self.choose(layout, pod)).flatten() {
                    layout.put(pod, spot);
                    self.notice(layout, spot);
                    full = None;
                    continue;
                }
                full = Some(kind);
                stuck.push(pod);
                if layout.checks(kind).any(Check::depends_on_order) {
                    may_yet_fit = true;
                } else if !to_the_end {
                    return stuck;
                }
            }
            if !may_yet_fit || stuck.len() == waiting.len() {
                return stuck;
            }
            waiting = stuck;
        }
    }

    fn choose(&mut self, layout: &Layout, pod: usize) -> Option<usize> {
        let kind = layout.world.pods[pod].kind;
        let demand = &layout.world.kinds[kind].demand;
        let mut best: Option<(i64, Reverse<i64>, usize)> = None;
        let (mut compared, mut crowded) = (0, false);
        for &(Reverse(before), spot) in &self.emptiest {
            if compared == WIDTH || best.is_some_and(|(discomfort, after, _)| discomfort == 0 && before <= after.0) {
                break;
            }
            self.steps += 1;
            if layout.takes(pod, spot) {
                if layout.crowds(pod, spot) {
                    crowded = true;
                    continue;
                }
                compared += 1;
                self.steps += 4;
                let after = emptiness(layout, spot, [demand[CPU], demand[MEMORY]]);
                let rated = (layout.discomfort(kind, spot), Reverse(after), spot);
                best = Some(best.map_or(rated, |best| best.min(rated)));
            }
        }
        if crowded && best.is_none() {
            self.crowded = Some(pod);
        }
        best.map(|(.., spot)| spot)
    }
}

/// The free shares of CPU and memory, added up, in ten-thousandths.
fn emptiness(layout: &Layout, spot: usize, less: [i64; 2]) -> i64 {
    let share = |dimension: usize, less: i64| {
        let free = i64::try_from(layout.spots[spot].free[dimension]).unwrap_or(0).saturating_sub(less).max(0);
        free.saturating_mul(10_000) / layout.site(spot).capacity[dimension].max(1)
    };
    share(CPU, less[0]) + share(MEMORY, less[1])
}

/// Lifts the group's pods. Returns those that need a seat, largest first, and then the expendable.
pub(super) fn evict(layout: &mut Layout, group: &[usize]) -> (Vec<usize>, Vec<usize>) {
    let mut pods = layout.evict(group);
    largest_first(layout, &mut pods);
    pods.into_iter().partition(|pod| !layout.world.kind_of(*pod).shape.is_expendable())
}

/// The order in which a drain evicts: by CPU, then memory, with critical pods last.
pub(super) fn largest_first(layout: &Layout, pods: &mut [usize]) {
    let world = layout.world;
    pods.sort_by_key(|pod| {
        let kind = &world.kinds[world.pods[*pod].kind_at_home];
        (kind.shape.is_critical(), Reverse((kind.demand[CPU], kind.demand[MEMORY])), *pod)
    });
}
