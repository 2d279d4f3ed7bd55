//! What is seen of workloads, their metrics, their policies and the member clusters.

use std::collections::{BTreeMap, BTreeSet};

use loadline_types::{Key, Labels, Period, Resources, Selector, Taint, Timestamp, Toleration};
use serde::{Deserialize, Serialize};

/// What matters of the hub's workload, apart from its scale.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename = "replicas.Blueprint", default)]
pub struct FederatedWorkload {
    /// A `ClusterPropagationPolicy` has an empty namespace.
    pub policy: Option<Key>,
    pub retains_replicas: bool,
    /// The autoscaler is among its followers.
    pub followed: bool,
    /// A hash of what a copy of it holds.
    pub digest: u64,
    pub template: Option<Template>,
}

/// What one of a workload's pods needs of a node.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename = "replicas.Template", default)]
pub struct Template {
    pub selector: Labels,
    pub requests: Resources,
    pub node_selector: Labels,
    pub tolerations: Vec<Toleration>,
}

/// An autoscaler's affairs in one cluster.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename = "replicas.Site", default)]
pub struct WorkloadInCluster {
    pub workload: Presence,
    /// The digest of the hub's copy of the autoscaler, if there is one.
    pub follower: Option<u64>,
    /// A member's own autoscaler, which has the same name or the same workload; or a workload that is not this hub's.
    pub rival: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename = "replicas.Presence")]
pub enum Presence {
    #[default]
    Absent,
    Unreadable(String),
    Present(Scale),
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename = "replicas.Scale", default)]
pub struct Scale {
    pub replicas: u32,
    /// Known only for a federated workload.
    pub ready: u32,
    /// Its digest, if it is the hub's copy.
    pub copy: Option<u64>,
    /// Set while pods wait there with no node on order: how many have room.
    pub capacity: Option<u32>,
}

impl WorkloadInCluster {
    pub fn scale(&self) -> Option<&Scale> {
        match &self.workload {
            Presence::Present(scale) => Some(scale),
            Presence::Absent | Presence::Unreadable(_) => None,
        }
    }

    /// The same, unless the workload is the member's own.
    pub fn hubs_scale(&self) -> Option<&Scale> {
        self.scale().filter(|scale| scale.copy.is_some() || self.rival.is_none())
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename = "replicas.Propagation", default)]
pub struct Propagation {
    pub divide: bool,
    pub binpack: bool,
    pub avoid_disruption: bool,
    pub no_followers: bool,
    pub placement: BTreeMap<String, Preference>,
    pub selector: Selector,
    /// Alternatives. None means any cluster.
    pub affinity: Vec<Selector>,
    pub tolerations: Vec<Toleration>,
    pub max_clusters: Option<u32>,
    pub migrate_after: Option<Period>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename = "replicas.Preference", default)]
pub struct Preference {
    pub weight: Option<u32>,
    pub priority: i32,
    pub min: u32,
    pub max: Option<u32>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename = "replicas.MemberCluster", default)]
pub struct MemberCluster {
    pub labels: Labels,
    pub taints: Vec<Taint>,
    /// The hub's namespaces that may use it. `*` stands for all.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub namespaces: BTreeSet<String>,
    /// It has been deleted, and is kept until its copies are gone.
    pub leaving: bool,
    /// It has loadline's finalizer.
    pub held: bool,
    /// A hash of its status.
    pub shown: u64,
}

impl MemberCluster {
    pub fn allows(&self, namespace: &str) -> bool {
        self.namespaces.contains(namespace) || self.namespaces.contains("*")
    }
}

/// The resources of a member's usable nodes.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename = "replicas.Room", default)]
pub struct MemberCapacity {
    pub allocatable: Resources,
    pub available: Resources,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename = "replicas.Reach")]
pub enum Reachability {
    /// Everything in it has been read.
    Up,
    Down(String),
    /// The configuration does not allow it to be used.
    Barred(String),
}

/// One reading of a provider's metrics.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename = "replicas.Reading")]
pub struct Reading {
    /// A hash of the provider's spec.
    pub spec: u64,
    /// The count that it was taken at, and the last message folded by then.
    pub current: u32,
    pub seq: u64,
    /// For each metric, by cluster.
    pub sums: Vec<BTreeMap<String, Sums>>,
    pub proposal: Result<u32, String>,
}

/// One metric over a workload's pods in one cluster. Amounts are in thousandths.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename = "replicas.Sums", default)]
pub struct Sums {
    /// The usage of the ready pods, or the value of a metric that is not about pods. `None` without a sample.
    pub value: Option<i64>,
    pub ready: Tally,
    pub missing: Tally,
    pub unready: Tally,
    /// Pods that are Running and Ready.
    pub serving: u32,
    /// The scale's `status.replicas`.
    pub replicas: u32,
    /// The share of a cluster that could not be read.
    pub unseen: u32,
    /// A container has no request for the resource.
    pub lacks_request: bool,
    /// Why there is no sample.
    pub trouble: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename = "replicas.Tally", default)]
pub struct Tally {
    pub pods: u32,
    pub requests: i64,
}

/// A metrics provider's last reading, and the proposals before it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct MetricSample {
    pub reading: Reading,
    /// Each with the time until which it held.
    pub history: Vec<(u32, Timestamp)>,
    /// It has been read since the hub was last out of sight, or the autoscaler halted.
    pub fresh: bool,
}
