//! Proves a plan reachable: finds an order in which kube-scheduler's filters pass each pod on its planned node.

use std::collections::BTreeMap;

use super::{Assignment, Layout};
use crate::world::Constraint;

impl Layout<'_> {
    /// Assigns each pod that passes the filters in some order, and returns the others.
    pub(crate) fn assign_in_valid_order(&mut self, mut assignments: Vec<Assignment>) -> Vec<usize> {
        if !self.counts.is_empty() {
            let world = self.world;
            assignments.sort_by_key(|(pod, _)| !world.class_of(*pod).shape.affinity.is_empty());
            self.lowest_domain_first(&mut assignments, true);
            self.lowest_domain_first(&mut assignments, false);
        }
        loop {
            let before = assignments.len();
            assignments.retain(|&(pod, node)| !self.try_assign(pod, node));
            if assignments.is_empty() || assignments.len() == before {
                return assignments.into_iter().map(|(pod, _)| pod).collect();
            }
        }
    }

    pub(crate) fn try_assign(&mut self, pod: usize, node: usize) -> bool {
        let can_schedule = self.can_schedule(pod, node);
        if can_schedule {
            self.assign(pod, node);
        }
        can_schedule
    }

    /// Assigns all the pods to one node, in order, or none.
    pub(crate) fn try_assign_all(&mut self, pods: &[usize], node: usize) -> bool {
        let savepoint = self.savepoint();
        let all = pods.iter().all(|pod| self.try_assign(*pod, node));
        if !all {
            self.undo(savepoint);
        }
        all
    }

    /// A spread fills level by level, so in this order one pass nearly always assigns every pod.
    fn lowest_domain_first(&self, assignments: &mut Vec<Assignment>, per_node: bool) {
        let mut planned = BTreeMap::<(usize, Option<u32>), u32>::new();
        let mut level = |&(pod, node): &Assignment| {
            let mut spreads = self
                .checks(self.world.pods[pod].class)
                .filter(|check| matches!(check.constraint, Constraint::Spread { .. }));
            let counter = spreads.find(|check| self.world.is_per_node(check.counter) == per_node)?.counter;
            let domain = self.domain(self.world.topology.counters[counter].topology_key, node);
            let level = planned.entry((counter, domain)).or_insert_with(|| self.count_at(counter, node).unwrap_or(0));
            *level += 1;
            Some(*level)
        };
        let mut levelled: Vec<_> = assignments.iter().map(|assignment| (level(assignment), *assignment)).collect();
        levelled.sort_by_key(|(level, _)| *level);
        *assignments = levelled.into_iter().map(|(_, assignment)| assignment).collect();
    }
}
