//! Proves a plan reachable: finds an order in which the scheduler's filters pass each pod on its planned node.

use std::collections::BTreeMap;

use super::{Assignment, Layout};
use crate::world::Test;

impl Layout<'_> {
    /// Seats each pod that can be seated, and returns the others.
    pub(crate) fn settle(&mut self, mut seats: Vec<Assignment>) -> Vec<usize> {
        if !self.counts.is_empty() {
            let world = self.world;
            seats.sort_by_key(|(pod, _)| !world.kind_of(*pod).shape.affinity.is_empty());
            self.lowest_domain_first(&mut seats, true);
            self.lowest_domain_first(&mut seats, false);
        }
        loop {
            let before = seats.len();
            seats.retain(|&(pod, spot)| !self.try_put(pod, spot));
            if seats.is_empty() || seats.len() == before {
                return seats.into_iter().map(|(pod, _)| pod).collect();
            }
        }
    }

    pub(crate) fn try_put(&mut self, pod: usize, spot: usize) -> bool {
        let takes = self.takes(pod, spot);
        if takes {
            self.put(pod, spot);
        }
        takes
    }

    /// Seats all the pods on one spot, in order, or none.
    pub(crate) fn try_put_all(&mut self, pods: &[usize], spot: usize) -> bool {
        let mark = self.mark();
        let all = pods.iter().all(|pod| self.try_put(*pod, spot));
        if !all {
            self.undo(mark);
        }
        all
    }

    /// A spread fills level by level, so in this order one pass nearly always seats everyone.
    fn lowest_domain_first(&self, seats: &mut Vec<Assignment>, per_node: bool) {
        let mut planned = BTreeMap::<(usize, Option<u32>), u32>::new();
        let mut level = |&(pod, spot): &Assignment| {
            let mut spreads =
                self.checks(self.world.pods[pod].kind).filter(|it| matches!(it.test, Test::Spread { .. }));
            let tally = spreads.find(|check| self.world.is_per_node(check.tally) == per_node)?.tally;
            let domain = self.domain(self.world.topology.tallies[tally].axis, spot);
            let level = planned.entry((tally, domain)).or_insert_with(|| self.count_at(tally, spot).unwrap_or(0));
            *level += 1;
            Some(*level)
        };
        let mut levelled: Vec<_> = seats.iter().map(|seat| (level(seat), *seat)).collect();
        levelled.sort_by_key(|(level, _)| *level);
        *seats = levelled.into_iter().map(|(_, seat)| seat).collect();
    }
}
