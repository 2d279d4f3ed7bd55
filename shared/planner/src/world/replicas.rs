//! Finds the workloads that span several nodes, and how many of each one's replicas may share a node.

use std::collections::{BTreeMap, BTreeSet};

use loadline_types::Cluster;

use super::{PodClass, PodInfo};

/// The workloads whose replicas are on several nodes now.
#[derive(Default)]
pub(crate) struct Replicas {
    /// Each workload's pods, and how many of them may share a node.
    pub workloads: Vec<(Vec<usize>, usize)>,
    /// By pod.
    pub workload_of: Vec<Option<u32>>,
}

impl Replicas {
    pub(crate) fn of(cluster: &Cluster, classes: &[PodClass], pod_infos: &[PodInfo]) -> Self {
        let mut by_id = BTreeMap::new();
        let mut number = |id| {
            let next = by_id.len();
            *by_id.entry(id).or_insert(next)
        };
        let numbers: Vec<Option<usize>> = (classes.iter())
            .map(|class| Some(number(cluster.controller_of(class.shape).filter(|_| !class.terminating)?.id)))
            .collect();
        let mut members = vec![Vec::new(); by_id.len()];
        for (pod, pod_info) in pod_infos.iter().enumerate().filter(|(_, pod_info)| pod_info.bound_host.is_some()) {
            numbers[pod_info.class].into_iter().for_each(|number| members[number].push(pod));
        }
        let mut replicas = Self { workloads: Vec::new(), workload_of: vec![None; pod_infos.len()] };
        for pods in members {
            let bound_hosts: BTreeSet<_> = pods.iter().map(|pod| pod_infos[*pod].bound_host).collect();
            if bound_hosts.len() > 1 {
                let has_quorum = classes[pod_infos[pods[0]].class].shape.needs_quorum();
                let most = if has_quorum { (pods.len() - 1) / 2 } else { pods.len() - 1 };
                let number = u32::try_from(replicas.workloads.len()).ok();
                pods.iter().for_each(|pod| replicas.workload_of[*pod] = number);
                replicas.workloads.push((pods, most.max(1)));
            }
        }
        replicas
    }
}
