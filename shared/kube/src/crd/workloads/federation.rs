//! `PropagationPolicy`, `ClusterPropagationPolicy` and `MemberCluster`.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::CustomResource;
use loadline_types::Labels;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Expression;
use crate::crd::{TaintSpec, schema};

/// Which clusters get a workload. A cluster must pass every test that is given.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "loadline.dev",
    version = "v1alpha1",
    category = "loadline",
    kind = "PropagationPolicy",
    namespaced,
    doc = "Chooses the member clusters of the workloads that name it in the label loadline.dev/propagation-policy-name.",
    printcolumn(name = "Mode", type_ = "string", json_path = ".spec.schedulingMode"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
#[serde(rename_all = "camelCase")]
pub struct PropagationPolicySpec {
    /// `Divide` shares the replicas out, for centralized mode. `Duplicate` is for distributed mode.
    #[serde(default)]
    pub scheduling_mode: SchedulingMode,
    /// `Spread` divides by weight. `Binpack` fills clusters in order of priority.
    #[serde(default)]
    pub replicas_strategy: ReplicasStrategy,
    /// Labels that a `MemberCluster` must have.
    #[serde(default)]
    #[schemars(schema_with = "schema::labels")]
    pub cluster_selector: Labels,
    /// Terms, of which a `MemberCluster` must match one.
    #[serde(default)]
    #[schemars(length(max = 4))]
    pub cluster_affinity: Vec<ClusterTerm>,
    /// The taints of a `MemberCluster` that are no obstacle.
    #[serde(default)]
    #[schemars(length(max = 32))]
    pub tolerations: Vec<TolerationSpec>,
    /// The most clusters to use.
    #[schemars(range(min = 1))]
    pub max_clusters: Option<i32>,
    /// The clusters that may be used, with their weights and bounds.
    #[serde(default)]
    #[schemars(length(max = 256), extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["cluster"]))]
    pub placement: Vec<PlacementSpec>,
    /// Running replicas are not rescheduled merely to match the weights.
    #[serde(default = "yes")]
    pub avoid_disruption: bool,
    /// Moves replicas away from a member that cannot get nodes for them.
    pub auto_migration: Option<MigrationSpec>,
    /// Keeps autoscalers from following their workloads, and so rules out distributed mode.
    #[serde(default)]
    pub disable_follower_scheduling: bool,
}

fn yes() -> bool {
    true
}

/// As in a `PropagationPolicy`.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "loadline.dev",
    version = "v1alpha1",
    category = "loadline",
    kind = "ClusterPropagationPolicy",
    doc = "A PropagationPolicy for any namespace, named in the label loadline.dev/cluster-propagation-policy-name.",
    printcolumn(name = "Mode", type_ = "string", json_path = ".spec.schedulingMode"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
pub struct ClusterPropagationPolicySpec {
    #[serde(flatten)]
    pub policy: PropagationPolicySpec,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum SchedulingMode {
    #[default]
    Duplicate,
    Divide,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum ReplicasStrategy {
    #[default]
    Spread,
    Binpack,
}

/// Rules about a cluster's labels.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ClusterTerm {
    /// All must hold.
    #[serde(default)]
    #[schemars(length(max = 16))]
    pub match_expressions: Vec<Expression>,
}

/// As a pod's toleration.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct TolerationSpec {
    /// None means any key.
    #[schemars(length(max = 317))]
    pub key: Option<String>,
    /// `Equal`, the default, or `Exists`.
    #[schemars(regex(pattern = "^(Equal|Exists)?$"))]
    pub operator: Option<String>,
    /// For `Equal`.
    #[schemars(length(max = 63))]
    pub value: Option<String>,
    /// None means any effect.
    #[schemars(regex(pattern = "^(NoSchedule|PreferNoSchedule|NoExecute)?$"))]
    pub effect: Option<String>,
}

/// One cluster that may be used.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PlacementSpec {
    /// The name of a `MemberCluster`.
    #[schemars(length(min = 1, max = 63))]
    pub cluster: String,
    /// If any cluster has a weight, those without have 0. If none has, free resources decide.
    #[schemars(range(min = 0))]
    pub weight: Option<i32>,
    /// Handed out before the weights apply.
    #[schemars(range(min = 0))]
    pub min_replicas: Option<i32>,
    /// Never exceeded.
    #[schemars(range(min = 0))]
    pub max_replicas: Option<i32>,
    /// Higher goes first, for `Binpack` and `maxClusters`.
    pub priority: Option<i32>,
}

/// When replicas move away.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct MigrationSpec {
    /// How long pods must have waited with no node on order. The default is 1m.
    #[schemars(regex(pattern = schema::PERIOD))]
    pub pod_unschedulable_for: Option<String>,
}

/// A cluster of `loadline.yaml` that this one may place workloads in.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "loadline.dev",
    version = "v1alpha1",
    category = "loadline",
    kind = "MemberCluster",
    doc = "Lets this cluster place workloads in the cluster of the same name in loadline.yaml.",
    status = "MemberClusterStatus",
    printcolumn(name = "Ready", type_ = "string", json_path = ".status.conditions[?(@.type==\"Ready\")].status"),
    printcolumn(name = "Reason", type_ = "string", json_path = ".status.conditions[?(@.type==\"Ready\")].reason"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
pub struct MemberClusterSpec {
    /// The namespaces whose workloads may be placed here, or `*` for all. With none, the hub writes nothing here.
    #[serde(default)]
    #[schemars(length(max = 1_024), inner(regex(pattern = r"^(\*|[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?)$")))]
    pub namespaces: Vec<String>,
    /// Unless a policy tolerates it, `NoSchedule` stops a workload growing here, and `NoExecute` moves it away.
    #[serde(default)]
    #[schemars(length(max = 32))]
    pub taints: Vec<TaintSpec>,
}

/// What the hub sees of the member.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct MemberClusterStatus {
    /// `Ready` says whether the member can be used, and if not, why.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(schema_with = "schema::conditions")]
    pub conditions: Vec<Condition>,
    /// The sum over its ready nodes that are not cordoned.
    pub allocatable: Option<BTreeMap<String, String>>,
    /// The same, less what pods request.
    pub available: Option<BTreeMap<String, String>>,
}
