//! Indexes a snapshot for one call to the planner. Nothing here changes during the search.

mod build;
mod check;
mod daemons;
mod node_info;
mod options;
mod pod_class;
mod replicas;
mod storage;
mod topology;

use std::{
    cell::{Cell, OnceCell},
    collections::HashMap,
};

use loadline_types::{Key, Phase, PlainLoad, PodRole, Pool, ScaleDown, Snapshot};

use crate::Rule;

pub(crate) use self::{
    check::{Check, Constraint},
    node_info::NodeInfo,
    options::{Mobility, NodeView},
    pod_class::{CPU, Dimensions, MEMORY, PODS, PodClass, PodInfo},
    replicas::Replicas,
    storage::Storage,
    topology::Topology,
};

/// For one filter group, the rule that each `NodeInfo` fails, computed on demand.
type FilterResults = OnceCell<Vec<Cell<Option<Option<Rule>>>>>;

/// The indexed snapshot. A `pod`, `class`, `node_info` or `pool` that is a `usize` is an index into these lists.
pub(crate) struct World<'a> {
    pub snapshot: &'a Snapshot<'a>,
    pub node_view: NodeView,
    pub dimensions: Dimensions<'a>,
    /// The hosts, then the offers.
    pub node_infos: Vec<NodeInfo<'a>>,
    pub pools: Vec<&'a Pool>,
    pub classes: Vec<PodClass<'a>>,
    /// In key order.
    pub pods: Vec<PodInfo<'a>>,
    /// By host, or empty: what the pods that are not in `pods` take.
    pub background: Vec<PlainLoad>,
    pub topology: Topology<'a>,
    /// Computed only by a call that reschedules pods.
    pub replicas: OnceCell<Replicas>,
    /// This map is never iterated, so hash order cannot affect the result.
    host_by_name: HashMap<&'a str, usize>,
    filter_cache: Vec<FilterResults>,
}

impl<'a> World<'a> {
    /// The rule, if any, that keeps a movable class off a node whatever else runs there.
    pub(crate) fn refusal(&self, class: &PodClass, node_info: usize) -> Option<Rule> {
        if class.unsupported.is_some() {
            return Some(Rule::CannotTell);
        }
        if class.storage.problem.is_some() {
            return Some(Rule::Claim);
        }
        let verdict = &self.filter_cache[class.filter_group]
            .get_or_init(|| vec![Cell::new(None); self.node_infos.len()])[node_info];
        verdict.get().unwrap_or_else(|| {
            let node_info = &self.node_infos[node_info];
            let found = (node_info.refuses(class.shape))
                .or_else(|| (!self.tenancy_allows(class, node_info)).then_some(Rule::Tenant))
                .or_else(|| {
                    class
                        .storage
                        .topologies
                        .iter()
                        .any(|volume| !volume.includes(node_info))
                        .then_some(Rule::VolumeZone)
                })
                .or_else(|| {
                    (class.not_on_running && node_info.phase == Some(Phase::Running)).then_some(Rule::CannotTell)
                });
            verdict.set(Some(found));
            found
        })
    }

    /// Whether tenancy allows the class on the node. Any pod can tolerate a tenant's taint, and that must not let it
    /// use the tenant's nodes or make the tenant pay for new ones.
    pub(crate) fn tenancy_allows(&self, class: &PodClass, node_info: &NodeInfo) -> bool {
        let cluster = self.snapshot.cluster;
        let owns = |name| cluster.tenants.named(name).is_some_and(|owner| owner.id == *cluster.tenant_of(class.shape));
        node_info.tenant.map_or(!class.confined, owns)
    }

    pub(crate) fn hosts(&self) -> usize {
        self.snapshot.hosts.len()
    }

    /// The indices in `node_infos` of the offers.
    pub(crate) fn offers(&self) -> std::ops::Range<usize> {
        self.hosts()..self.node_infos.len()
    }

    pub(crate) fn host(&self, name: &str) -> Option<usize> {
        self.host_by_name.get(name).copied()
    }

    pub(crate) fn pod(&self, key: &Key) -> Option<usize> {
        self.pods.binary_search_by(|pod_info| pod_info.pod.key.cmp(key)).ok()
    }

    pub(crate) fn key(&self, pod: usize) -> Key {
        self.pods[pod].pod.key.clone()
    }

    pub(crate) fn class_of(&self, pod: usize) -> &PodClass<'a> {
        &self.classes[self.pods[pod].class]
    }

    pub(crate) fn scale_down(&self, node_info: usize) -> Option<&'a ScaleDown> {
        Some(&self.pools[self.node_infos[node_info].pool?].scale_down)
    }

    /// The pod's priority under a limit, where higher is served first. An evicted pod ranks above all pending pods.
    pub(crate) fn rank(&self, pod: usize) -> i32 {
        if self.pods[pod].bound_host.is_some() { i32::MAX } else { self.class_of(pod).shape.priority.min(i32::MAX - 1) }
    }

    /// Whether the pod needs a new node when its own goes.
    pub(crate) fn needs_rescheduling(&self, pod: usize) -> bool {
        let class = self.class_of(pod);
        class.shape.role == PodRole::Workload && !class.terminating
    }

    /// Whether each node is a domain of its own for this counter, as with the hostname key.
    pub(crate) fn is_per_node(&self, counter: usize) -> bool {
        self.topology.topology_keys[self.topology.counters[counter].topology_key].per_node
    }
}

/// One number to put pods in order of size: a CPU counts as about 4 GiB.
pub(crate) fn scalar_size<T: Copy + Into<i128>>(amounts: &[T]) -> i128 {
    (amounts[CPU].into() << 22) + amounts[MEMORY].into()
}
