//! Keeping the replicas of a workload on more than one node. No filter of the scheduler's does.

use std::collections::{BTreeMap, BTreeSet};

use super::Layout;
use crate::world::World;

/// The workloads whose replicas are on several nodes now.
#[derive(Default)]
pub(crate) struct Replicas {
    /// Its pods, and how many of them may share a node.
    workloads: Vec<(Vec<usize>, usize)>,
    /// By pod.
    workload_of: Vec<Option<u32>>,
}

impl Replicas {
    fn of(world: &World) -> Self {
        let mut by_id = BTreeMap::new();
        let mut number = |id| {
            let next = by_id.len();
            *by_id.entry(id).or_insert(next)
        };
        let cluster = world.snapshot.cluster;
        let numbers: Vec<Option<usize>> = (world.kinds.iter())
            .map(|kind| Some(number(cluster.controller_of(kind.shape).filter(|_| !kind.terminating)?.id)))
            .collect();
        let mut members = vec![Vec::new(); by_id.len()];
        for (pod, entry) in world.pods.iter().enumerate().filter(|(_, entry)| entry.home.is_some()) {
            numbers[entry.kind].into_iter().for_each(|number| members[number].push(pod));
        }
        let mut replicas = Self { workloads: Vec::new(), workload_of: vec![None; world.pods.len()] };
        for pods in members {
            let homes: BTreeSet<_> = pods.iter().map(|pod| world.pods[*pod].home).collect();
            if homes.len() > 1 {
                let has_quorum = world.kind_of(pods[0]).shape.needs_quorum();
                let most = if has_quorum { (pods.len() - 1) / 2 } else { pods.len() - 1 };
                let number = u32::try_from(replicas.workloads.len()).ok();
                pods.iter().for_each(|pod| replicas.workload_of[*pod] = number);
                replicas.workloads.push((pods, most.max(1)));
            }
        }
        replicas
    }
}

impl Layout<'_> {
    /// Whether the pod would put all of its workload on that spot, or too much for a quorum to outlive it.
    pub(crate) fn crowds(&self, pod: usize, spot: usize) -> bool {
        let replicas = self.world.replicas.get_or_init(|| Replicas::of(self.world));
        let Some((pods, most)) = replicas.workload_of[pod].map(|at| &replicas.workloads[at as usize]) else {
            return false;
        };
        let is_there = |other: &&usize| **other != pod && self.spot_of(**other) == Some(spot);
        self.spots[spot].pods.len() >= *most && pods.iter().filter(is_there).count() >= *most
    }

    pub(crate) fn keeps_apart(&self, pods: &[usize]) -> bool {
        pods.iter().all(|pod| self.spot_of(*pod).is_none_or(|spot| !self.crowds(*pod, spot)))
    }
}
