//! Finds the one-per-node pods that each node should have and lacks, so that room is left for them.

use std::collections::{BTreeMap, BTreeSet};

use loadline_types::{DaemonSet, Key, Labels, Phase, Pod, PodRole, PodShape, Resources};

use super::{NodeInfo, PodClass, PodInfo, Storage, World};

/// The namespace and name of a daemon's controller. Pods that have none are told apart by their labels.
type DaemonId<'a> = (&'a str, Result<&'a str, &'a Labels>);

/// A pod that runs on every node that suits it.
struct Daemon<'a> {
    shape: &'a PodShape,
    requests: Resources,
    /// The indices of the `NodeInfo`s that lack it.
    lacking: Vec<usize>,
}

impl<'a> World<'a> {
    pub(super) fn add_daemons(&mut self) {
        let cluster = self.snapshot.cluster;
        let mut pods: BTreeMap<DaemonId<'a>, Vec<&PodInfo<'a>>> = BTreeMap::new();
        for pod_info in &self.pods {
            let shape = self.classes[pod_info.class].shape;
            if shape.role == PodRole::Daemon {
                let owner = shape.owner.as_ref().map(|owner| owner.name.as_str()).ok_or(&shape.labels);
                pods.entry((&shape.namespace, owner)).or_default().push(pod_info);
            }
        }
        let later: Vec<Option<Labels>> = self.node_infos.iter().map(|node_info| self.later_labels(node_info)).collect();
        let mut daemons = Vec::new();
        for set in cluster.daemon_sets.values() {
            let own = pods.remove(&id_of(&set.key)).unwrap_or_default();
            daemons.push(self.of_daemon_set(set, &own, &later));
        }
        let groups = self.join_owners_of_one_pod(pods.into_values());
        daemons.extend(groups.iter().filter_map(|pods| self.of_unseen_controller(pods)));
        for Daemon { shape, requests, lacking } in daemons {
            lacking.into_iter().for_each(|node_info| self.node_infos[node_info].daemons.push(self.classes.len()));
            self.classes.push(PodClass::new(shape, self.dimensions.demand(&requests, &Storage::default())));
        }
    }

    /// Some operators give each node's pod an owner of its own. Those of one kind are one daemon.
    fn join_owners_of_one_pod<'p>(
        &self,
        groups: impl Iterator<Item = Vec<&'p PodInfo<'a>>>,
    ) -> Vec<Vec<&'p PodInfo<'a>>> {
        let (single, mut groups): (Vec<_>, Vec<_>) = groups.partition(|pods| pods.len() == 1);
        let mut by_kind: BTreeMap<_, Vec<&PodInfo<'a>>> = BTreeMap::new();
        for pod_info in single.into_iter().flatten() {
            let PodShape { namespace, owner, .. } = self.classes[pod_info.class].shape;
            by_kind.entry((namespace, owner.as_ref().map(|owner| &owner.kind))).or_default().push(pod_info);
        }
        for pods in by_kind.into_values() {
            let hosts: BTreeSet<_> = pods.iter().map(|pod_info| pod_info.bound_host).collect();
            groups.extend(pods.chunks(if hosts.len() == pods.len() { pods.len() } else { 1 }).map(<[_]>::to_vec));
        }
        groups
    }

    /// The labels that a new node will have once it has gained its pool's.
    fn later_labels(&self, node_info: &NodeInfo) -> Option<Labels> {
        let gained =
            self.snapshot.gained_labels.get(&self.pools[node_info.pool.filter(|_| is_new(node_info))?].name)?;
        Some(gained.clone().into_iter().chain(node_info.labels.clone()).collect())
    }

    fn of_daemon_set(&self, set: &'a DaemonSet, pods: &[&PodInfo<'a>], later: &[Option<Labels>]) -> Daemon<'a> {
        let current = pods.iter().filter(|it| is_current(set, it.pod, self.classes[it.class].shape));
        let requests = self.largest_requests(current.copied()).unwrap_or_else(|| set.shape.requests.clone());
        let served: BTreeSet<usize> = pods.iter().filter_map(|pod_info| pod_info.bound_host).collect();
        let lacks = |index: &usize| {
            let node_info = &self.node_infos[*index];
            let admits = |labels| {
                NodeInfo { labels, capacity: Vec::new(), daemons: Vec::new(), ..*node_info }
                    .refuses(&set.shape)
                    .is_none()
            };
            !served.contains(index) && (admits(node_info.labels) || later[*index].as_ref().is_some_and(admits))
        };
        Daemon { shape: &set.shape, requests, lacking: (0..self.node_infos.len()).filter(lacks).collect() }
    }

    /// Its template is not known, so a new node is expected to get a pod if at least half the nodes of its pool have
    /// one. A pool with no node goes by the whole cluster.
    fn of_unseen_controller(&self, pods: &[&PodInfo<'a>]) -> Option<Daemon<'a>> {
        let staying = || pods.iter().copied().filter(|it| it.bound_host.is_some() && it.pod.terminating.is_none());
        let shape = self.classes[staying().next()?.class].shape;
        let served: BTreeSet<usize> = staying().filter_map(|pod_info| pod_info.bound_host).collect();
        let suitable =
            || self.node_infos.iter().enumerate().filter(|(_, node_info)| node_info.refuses(shape).is_none());
        let mut votes: BTreeMap<Option<usize>, i64> = BTreeMap::new();
        for (index, node_info) in suitable().filter(|(index, it)| served.contains(index) || !is_new(it)) {
            *votes.entry(node_info.pool).or_default() += if served.contains(&index) { 1 } else { -1 };
        }
        let overall: i64 = votes.values().sum();
        let lacking = suitable().filter(|(index, node_info)| {
            is_new(node_info) && !served.contains(index) && *votes.get(&node_info.pool).unwrap_or(&overall) >= 0
        });
        Some(Daemon { shape, requests: self.largest_requests(staying())?, lacking: lacking.map(|it| it.0).collect() })
    }

    fn largest_requests<'p>(&self, pods: impl Iterator<Item = &'p PodInfo<'p>>) -> Option<Resources> {
        let classes: BTreeSet<usize> = pods.map(|pod_info| pod_info.class).collect();
        let mut largest: Option<Resources> = None;
        classes.iter().for_each(|class| largest.get_or_insert_default().raise_to(&self.classes[*class].shape.requests));
        largest
    }
}

fn id_of(set: &Key) -> DaemonId<'_> {
    (set.namespace(), Ok(set.name()))
}

fn is_new(node_info: &NodeInfo) -> bool {
    matches!(node_info.phase, None | Some(Phase::Coming | Phase::Starting))
}

fn is_current(set: &DaemonSet, pod: &Pod, shape: &PodShape) -> bool {
    const GENERATION: &str = "pod-template-generation";
    let generation = pod.own_labels.get(GENERATION).or_else(|| shape.labels.get(GENERATION));
    set.generation.as_ref().zip(generation).is_none_or(|(wanted, found)| wanted == found)
}
