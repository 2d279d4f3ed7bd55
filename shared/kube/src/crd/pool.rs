//! `CapacityPool`. Field comments become the descriptions that `kubectl explain` shows.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::{api::resource::Quantity, apis::meta::v1::Condition, util::intstr::IntOrString};
use kube::CustomResource;
use loadline_types as types;
use loadline_types::Labels;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::schema::{self, LABEL_KEY, LABEL_VALUE, MONEY, PERIOD};

/// Which nodes may be provisioned, and when they are removed.
#[derive(CustomResource, Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "loadline.dev",
    version = "v1alpha1",
    kind = "CapacityPool",
    doc = "A set of nodes that loadline scales up and down.",
    status = "CapacityPoolStatus",
    category = "loadline",
    derive = "PartialEq",
    printcolumn(name = "Ready", type_ = "string", json_path = ".status.conditions[?(@.type==\"Ready\")].status"),
    printcolumn(name = "Nodes", type_ = "integer", json_path = ".status.nodes"),
    printcolumn(name = "Arriving", type_ = "integer", json_path = ".status.arriving"),
    printcolumn(name = "Min", type_ = "integer", json_path = ".spec.minNodes"),
    printcolumn(name = "Max", type_ = "integer", json_path = ".spec.maxNodes"),
    printcolumn(name = "Hourly cost", type_ = "string", json_path = ".status.hourlyCost"),
    printcolumn(name = "Reason", type_ = "string", json_path = ".status.conditions[?(@.type==\"Ready\")].reason"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
#[serde(default, rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "self.minNodes <= self.maxNodes",
    "message": "minNodes must not be above maxNodes",
    "fieldPath": ".minNodes",
}]))]
pub struct CapacityPoolSpec {
    /// The allowed sizes, as globs such as `s-*`. With none: the adopted pools' sizes, else all without a GPU.
    #[schemars(length(max = 256), inner(length(min = 1, max = 63)))]
    pub sizes: Vec<String>,
    /// Sizes that are never provisioned, as globs such as `*-amd`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 256), inner(length(min = 1, max = 63)))]
    pub exclude_sizes: Vec<String>,
    /// The least `cpu` and `memory` of a size that may be provisioned.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(schema_with = "schema::quantities")]
    pub min_size: BTreeMap<String, Quantity>,
    /// The most `cpu` and `memory` of a size that may be provisioned.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(schema_with = "schema::quantities")]
    pub max_size: BTreeMap<String, Quantity>,
    /// Labels for new nodes. Nodes with other labels are replaced over time.
    #[schemars(schema_with = "schema::labels")]
    pub labels: Labels,
    /// Taints for new nodes. Nodes with other taints are replaced over time.
    #[schemars(length(max = 32))]
    pub taints: Vec<TaintSpec>,
    /// Taints that something else puts on new nodes and removes again. A node that has one counts as starting.
    #[schemars(length(max = 32))]
    pub startup_taints: Vec<TaintSpec>,
    /// The fewest nodes to keep.
    #[schemars(range(max = 100_000), extend("format" = "int32"))]
    pub min_nodes: u32,
    /// The most nodes to have, counting those on their way.
    #[schemars(range(max = 100_000), extend("format" = "int32"))]
    pub max_nodes: u32,
    /// Existing node pools to manage, by name. Others are never touched.
    #[schemars(length(max = 64), inner(length(min = 1, max = 255)))]
    pub adopt: Vec<String>,
    /// The name of the Tenant that has these nodes to itself, and pays for them.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1), regex(pattern = LABEL_VALUE))]
    pub tenant: Option<String>,
    /// Room that is kept free in this pool, always or on a schedule.
    #[schemars(length(max = 32))]
    pub headroom: Vec<super::HeadroomSpec>,
    /// Further controllers, as `Kind.group`, that bring back an evicted pod. It applies to every pool.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64), inner(length(max = 253), regex(pattern = r"^[A-Z][A-Za-z0-9]*(\.[-a-z0-9]+)+$")))]
    pub owner_kinds: Vec<String>,
    /// Further schedulers that place pods as kube-scheduler does. It applies to every pool.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64), inner(length(min = 1, max = 253)))]
    pub scheduler_names: Vec<String>,
    /// How old a node may get before it is replaced: at least `1h`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(regex(pattern = PERIOD))]
    pub max_node_age: Option<String>,
    /// When the pool scales up.
    pub scale_up: ScaleUpSpec,
    /// When the pool scales down.
    pub scale_down: ScaleDownSpec,
    /// When unhealthy nodes are repaired. Adopted node pools are repaired only if this is given.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub repair: Option<RepairSpec>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct RepairSpec {
    /// How long a node must have been unhealthy.
    #[schemars(regex(pattern = PERIOD))]
    pub after: String,
    /// What is tried, in order. By default `[Reboot, Replace]`, and on DigitalOcean `[Replace]`. `[]` turns repair off.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 2), inner(regex(pattern = "^(Reboot|Replace)$")))]
    pub steps: Option<Vec<String>>,
    /// How many GPUs each node must have. 0 turns the check off. By default, those of its size.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(max = 1_024), extend("format" = "int32"))]
    pub gpus: Option<u32>,
    /// Further signs that a node is unhealthy.
    #[schemars(length(max = 32))]
    pub conditions: Vec<NodeConditionSpec>,
    /// Repair stops while more than this share of the pool, and more than one node, is unhealthy.
    #[schemars(schema_with = "schema::share")]
    pub stop_above: IntOrString,
}

/// A node condition, such as one of node-problem-detector's.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct NodeConditionSpec {
    /// Such as `KernelDeadlock`.
    #[serde(rename = "type")]
    #[schemars(length(min = 1, max = 128))]
    pub kind: String,
    /// The status that means unhealthy.
    #[schemars(regex(pattern = "^(True|False|Unknown)$"))]
    pub status: String,
}

impl Default for RepairSpec {
    fn default() -> Self {
        let usual = types::Repair::default();
        let stop_above = IntOrString::String(usual.stop_above.to_string());
        Self { after: usual.after.to_string(), steps: None, gpus: None, conditions: Vec::new(), stop_above }
    }
}

/// A node taint.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TaintSpec {
    /// The taint's key.
    #[schemars(length(max = 317), regex(pattern = LABEL_KEY))]
    pub key: String,
    /// The taint's value, if it has one.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    #[schemars(regex(pattern = LABEL_VALUE))]
    pub value: String,
    /// What it does to pods that do not tolerate it.
    #[schemars(extend("enum" = ["NoSchedule", "PreferNoSchedule", "NoExecute"]))]
    pub effect: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct ScaleUpSpec {
    /// Whether the pool scales up at all.
    pub enabled: bool,
    /// How long a pod must have been pending before a node is provisioned for it.
    #[schemars(regex(pattern = PERIOD))]
    pub pending_for: String,
    /// The least time between two purchases.
    #[schemars(regex(pattern = PERIOD))]
    pub cooldown: String,
    /// How long a new node may take to become usable. After that it is deleted, and another size is tried.
    #[schemars(regex(pattern = PERIOD))]
    pub timeout: String,
    /// Whether pods are steered onto the nodes that were provisioned for them.
    pub steer: bool,
    /// Whether the pool's history chooses its sizes, and has room ready for the pods that it expects.
    pub forecast: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct ScaleDownSpec {
    /// `Consolidate` evicts pods to save money, `WhenEmpty` removes only empty nodes, and `Never` removes none.
    #[schemars(extend("enum" = ["Consolidate", "WhenEmpty", "Never"]))]
    pub policy: String,
    /// How long a node must have been unneeded.
    #[schemars(regex(pattern = PERIOD))]
    pub after: String,
    /// The least time since the pool's last purchase or removal.
    #[schemars(regex(pattern = PERIOD))]
    pub cooldown: String,
    /// Only nodes at or under both percentages, by requests, are removed.
    pub below: Below,
    /// The percentage that a replacement must save.
    #[schemars(range(max = 100), extend("format" = "int32"))]
    pub min_saving: u32,
    /// How many nodes may be removed at once: a number, or a percentage of the pool. At least one.
    #[schemars(schema_with = "schema::share")]
    pub at_once: IntOrString,
    /// When nodes may be removed. With none: at any time.
    #[schemars(length(max = 32))]
    pub windows: Vec<WindowSpec>,
    /// Whether pods with an `emptyDir` on disk may be evicted, which loses its data.
    pub evict_empty_dir: bool,
    /// Whether a workload's only replica keeps its node.
    pub keep_single_replicas: bool,
    /// The room that a pod which requests nothing is taken to need when it is rescheduled.
    #[schemars(schema_with = "schema::quantities")]
    pub assumed_requests: BTreeMap<String, Quantity>,
    /// What one eviction is worth, in the cloud's currency. Pods are evicted only for a saving likely to pay it.
    #[schemars(regex(pattern = MONEY))]
    pub eviction_cost: String,
    /// Whether pod deletion costs make a shrinking Deployment empty whole nodes.
    pub guide_scale_in: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Below {
    /// Percent of the node's allocatable CPU.
    #[schemars(range(max = 100), extend("format" = "int32"))]
    pub cpu: u32,
    /// Percent of the node's allocatable memory.
    #[schemars(range(max = 100), extend("format" = "int32"))]
    pub memory: u32,
}

/// A recurring stretch of time.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct WindowSpec {
    /// When it opens, as a cron expression of five fields.
    #[schemars(length(min = 1, max = 128))]
    pub start: String,
    /// When it closes, as a cron expression of five fields.
    #[schemars(length(min = 1, max = 128))]
    pub end: String,
    /// An IANA time zone, such as `Europe/Berlin`.
    #[serde(default = "utc")]
    #[schemars(length(min = 1, max = 64))]
    pub time_zone: String,
}

/// What loadline last saw of the pool.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct CapacityPoolStatus {
    /// `Ready` says whether the pool can scale up, and if not, why.
    #[schemars(schema_with = "schema::conditions")]
    pub conditions: Vec<Condition>,
    /// How many nodes it has.
    #[schemars(range(max = 1_000_000), extend("format" = "int32"))]
    pub nodes: u32,
    /// How many nodes are being provisioned and cannot take pods yet.
    #[schemars(range(max = 1_000_000), extend("format" = "int32"))]
    pub arriving: u32,
    /// What its nodes cost an hour, in the cloud's currency.
    #[serde(skip_serializing_if = "String::is_empty")]
    #[schemars(regex(pattern = MONEY))]
    pub hourly_cost: String,
}

fn utc() -> String {
    "UTC".to_owned()
}

impl Default for CapacityPoolSpec {
    fn default() -> Self {
        let usual = types::Pool::default();
        Self {
            sizes: Vec::new(),
            exclude_sizes: Vec::new(),
            min_size: BTreeMap::new(),
            max_size: BTreeMap::new(),
            labels: Labels::new(),
            taints: Vec::new(),
            startup_taints: Vec::new(),
            min_nodes: usual.min_nodes,
            max_nodes: usual.max_nodes,
            adopt: Vec::new(),
            tenant: None,
            headroom: Vec::new(),
            max_node_age: None,
            owner_kinds: Vec::new(),
            scheduler_names: Vec::new(),
            scale_up: ScaleUpSpec::default(),
            scale_down: ScaleDownSpec::default(),
            repair: None,
        }
    }
}

impl Default for ScaleUpSpec {
    fn default() -> Self {
        let usual = types::ScaleUp::default();
        Self {
            enabled: usual.enabled,
            pending_for: usual.pending_for.to_string(),
            cooldown: usual.cooldown.to_string(),
            timeout: usual.timeout.to_string(),
            steer: usual.steer,
            forecast: usual.forecast,
        }
    }
}

impl Default for ScaleDownSpec {
    fn default() -> Self {
        let usual = types::ScaleDown::default();
        let assumed = [("cpu", "100m"), ("memory", "200Mi")];
        Self {
            policy: format!("{:?}", usual.policy),
            after: usual.after.to_string(),
            cooldown: usual.cooldown.to_string(),
            below: Below::default(),
            min_saving: usual.min_saving,
            at_once: IntOrString::String(usual.at_once.to_string()),
            windows: Vec::new(),
            evict_empty_dir: usual.evict_empty_dir,
            keep_single_replicas: usual.keep_single_replicas,
            assumed_requests: assumed.map(|(name, amount)| (name.to_owned(), Quantity(amount.to_owned()))).into(),
            eviction_cost: usual.eviction_cost.to_string(),
            guide_scale_in: usual.guide_scale_in,
        }
    }
}

impl Default for Below {
    fn default() -> Self {
        let usual = types::ScaleDown::default();
        Self { cpu: usual.below_cpu, memory: usual.below_memory }
    }
}
