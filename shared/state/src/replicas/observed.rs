//! What hpa-federator observes of workloads, their metrics, their policies and the member clusters.

use std::collections::{BTreeMap, BTreeSet};

use loadline_types::{Key, Labels, Period, Resources, Selector, Taint, Timestamp, Toleration};
use serde::{Deserialize, Serialize};

/// The parts of the hub's workload that matter for federation, apart from its scale.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename = "replicas.Blueprint", default)]
pub struct FederatedWorkload {
    /// A `ClusterPropagationPolicy` has an empty namespace.
    pub policy: Option<Key>,
    pub retains_replicas: bool,
    /// The workload lists the autoscaler among its followers: the objects that are copied along with it.
    pub followed: bool,
    /// A hash of the content that a copy in a member must have.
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

/// An autoscaler's workload and copy, as seen in one cluster.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename = "replicas.Site", default)]
pub struct WorkloadInCluster {
    pub workload: Presence,
    /// The digest of the hub's copy of the autoscaler, if there is one.
    pub follower: Option<u64>,
    /// A conflicting object: a member's own autoscaler with the same name or workload, or a workload that is not this
    /// hub's.
    #[serde(rename = "rival")]
    pub conflict: Option<String>,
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
    /// The workload's digest, if it is a copy that the hub made.
    pub copy: Option<u64>,
    /// Set while pods are pending there with no node on order: how many replicas fit.
    pub capacity: Option<u32>,
}

impl WorkloadInCluster {
    pub fn scale(&self) -> Option<&Scale> {
        match &self.workload {
            Presence::Present(scale) => Some(scale),
            Presence::Absent | Presence::Unreadable(_) => None,
        }
    }

    /// The scale, unless the workload is the member's own.
    pub fn hubs_scale(&self) -> Option<&Scale> {
        self.scale().filter(|scale| scale.copy.is_some() || self.conflict.is_none())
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
    /// A cluster must match one of these. If there are none, any cluster does.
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
    /// The object has been deleted, and is kept until the copies in its cluster are gone.
    pub leaving: bool,
    /// The object has loadline's finalizer.
    #[serde(rename = "held")]
    pub has_finalizer: bool,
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
    /// Every watched object in the cluster has been listed.
    Up,
    Down(String),
    /// The configuration does not allow the cluster to be used.
    Barred(String),
}

/// One reading of a provider's metrics.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename = "replicas.Reading")]
pub struct Reading {
    /// A hash of the provider's spec.
    pub spec: u64,
    /// The replica count at the time of the reading, and the last message folded by then.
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
    #[serde(rename = "trouble")]
    pub last_error: Option<String>,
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
    /// Earlier proposals, each with the time until which it applied.
    pub history: Vec<(u32, Timestamp)>,
    /// The metrics have been read since the hub was last unreachable, or the autoscaler halted.
    pub fresh: bool,
}
