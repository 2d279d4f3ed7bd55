//! The kinds of Kubernetes object that are watched, and an object of any of them.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{
    Catalog, Claim, DaemonSet, Deployment, DisruptionBudget, Namespace, Node, NodeDrivers, Pod, Pool, StorageClass,
    Volume, Workload, WorkloadKey, tenant::Tenant,
};

/// The kinds of object that are listed and watched, each with a watch of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub enum Kind {
    Pod,
    DaemonSet,
    ReplicaSet,
    ReplicationController,
    StatefulSet,
    Job,
    Deployment,
    DisruptionBudget,
    Claim,
    Volume,
    StorageClass,
    Namespace,
    Pool,
    Catalog,
    Tenant,
    Node,
    NodeDrivers,
}

impl Kind {
    /// What pod-observer watches.
    pub const OF_PODS: &[Self] = &[
        Self::Pod,
        Self::DaemonSet,
        Self::ReplicaSet,
        Self::ReplicationController,
        Self::StatefulSet,
        Self::Job,
        Self::Deployment,
        Self::DisruptionBudget,
        Self::Claim,
        Self::Volume,
        Self::StorageClass,
        Self::Namespace,
        Self::Pool,
        Self::Catalog,
        Self::Tenant,
    ];
    /// What node-health watches.
    pub const OF_NODES: &[Self] = &[Self::Node, Self::NodeDrivers];

    const WORKLOADS: [(Self, &str); 4] = [
        (Self::ReplicaSet, "ReplicaSet"),
        (Self::ReplicationController, "ReplicationController"),
        (Self::StatefulSet, "StatefulSet"),
        (Self::Job, "Job"),
    ];

    pub(crate) fn workload_key(self, name: &str) -> Option<WorkloadKey> {
        let (_, kind) = Self::WORKLOADS.iter().find(|(kind, _)| *kind == self)?;
        Some(WorkloadKey { kind: (*kind).to_owned(), key: name.into() })
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub enum Object {
    Pod(Arc<Pod>),
    DaemonSet(Arc<DaemonSet>),
    Workload(Workload),
    Deployment(Deployment),
    DisruptionBudget(DisruptionBudget),
    Claim(Claim),
    Volume(Volume),
    StorageClass(StorageClass),
    Namespace(Namespace),
    Pool(Arc<Pool>),
    Catalog(Catalog),
    Tenant(Arc<Tenant>),
    Node(Arc<Node>),
    NodeDrivers(NodeDrivers),
}

impl Object {
    /// The object's kind, and its name or `namespace/name`.
    pub fn identity(&self) -> (Kind, &str) {
        match self {
            Self::Pod(pod) => (Kind::Pod, pod.key.as_str()),
            Self::DaemonSet(set) => (Kind::DaemonSet, set.key.as_str()),
            Self::Workload(workload) => {
                let kind = Kind::WORKLOADS.iter().find(|(_, name)| *name == workload.id.kind);
                (kind.map_or(Kind::ReplicaSet, |(kind, _)| *kind), workload.id.key.as_str())
            }
            Self::Deployment(deployment) => (Kind::Deployment, deployment.key.as_str()),
            Self::DisruptionBudget(budget) => (Kind::DisruptionBudget, budget.key.as_str()),
            Self::Claim(claim) => (Kind::Claim, claim.key.as_str()),
            Self::Volume(volume) => (Kind::Volume, &volume.name),
            Self::StorageClass(class) => (Kind::StorageClass, &class.name),
            Self::Namespace(namespace) => (Kind::Namespace, &namespace.name),
            Self::Pool(pool) => (Kind::Pool, &pool.name),
            Self::Catalog(catalog) => (Kind::Catalog, &catalog.name),
            Self::Tenant(tenant) => (Kind::Tenant, &tenant.name),
            Self::Node(node) => (Kind::Node, &node.name),
            Self::NodeDrivers(drivers) => (Kind::NodeDrivers, &drivers.node),
        }
    }
}
