//! Keeps the replicas of a workload on more than one node, which no kube-scheduler filter does.

use super::Layout;
use crate::world::Replicas;

impl Layout<'_> {
    /// Whether the pod would put all of its workload on that node, or so much that losing the node loses the quorum.
    pub(crate) fn concentrates_replicas(&self, pod: usize, node: usize) -> bool {
        let world = self.world;
        let replicas = world.replicas.get_or_init(|| Replicas::of(world.snapshot.cluster, &world.classes, &world.pods));
        let Some((pods, most)) = replicas.workload_of[pod].map(|index| &replicas.workloads[index as usize]) else {
            return false;
        };
        let is_there = |other: &&usize| **other != pod && self.node_of(**other) == Some(node);
        self.nodes[node].pods.len() >= *most && pods.iter().filter(is_there).count() >= *most
    }

    pub(crate) fn keeps_replicas_apart(&self, pods: &[usize]) -> bool {
        pods.iter().all(|pod| self.node_of(*pod).is_none_or(|node| !self.concentrates_replicas(*pod, node)))
    }
}
