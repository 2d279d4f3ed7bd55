//! `WorkloadAutoscaler`.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{MetricsSpec, TargetRef};
use crate::crd::schema;

/// What to scale, and by what.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "loadline.dev",
    version = "v1alpha1",
    category = "loadline",
    kind = "WorkloadAutoscaler",
    namespaced,
    doc = "Scales a workload on schedules, forecasts and metrics, in one cluster or several.",
    status = "WorkloadAutoscalerStatus",
    printcolumn(name = "Target", type_ = "string", json_path = ".spec.scaleTargetRef.name"),
    printcolumn(name = "Current", type_ = "integer", json_path = ".status.currentReplicas"),
    printcolumn(name = "Ready", type_ = "integer", json_path = ".status.readyReplicas"),
    printcolumn(name = "Desired", type_ = "integer", json_path = ".status.desiredReplicas"),
    printcolumn(name = "Provider", type_ = "string", json_path = ".status.provider"),
    printcolumn(
        name = "Reason",
        type_ = "string",
        json_path = ".status.conditions[?(@.type==\"ScalingActive\")].reason"
    ),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [
    { "rule": "self.minReplicas <= self.maxReplicas", "message": "minReplicas may not be above maxReplicas" },
]))]
pub struct WorkloadAutoscalerSpec {
    /// The workload: any kind with a `scale` subresource.
    pub scale_target_ref: TargetRef,
    /// The fewest replicas. It may be 0.
    #[serde(default = "one")]
    #[schemars(range(min = 0))]
    pub min_replicas: i32,
    /// The most replicas.
    #[schemars(range(min = 0))]
    pub max_replicas: i32,
    /// `Auto` scales, `Preview` only fills in the status, and `Paused` does neither.
    #[serde(default)]
    pub mode: ScalingMode,
    /// `centralized` or `distributed`. Without it, a workload that has a propagation policy is distributed.
    #[schemars(length(max = 253))]
    pub federation: Option<String>,
    /// How far ahead a known rise is announced, so that nodes are ready for it. 0 turns that off.
    #[serde(default = "usual_lead")]
    #[schemars(range(min = 0, max = 86_400))]
    pub lead_seconds: i32,
    /// How the count may rise.
    pub scale_up: Option<DirectionSpec>,
    /// How the count may fall.
    pub scale_down: Option<DirectionSpec>,
    /// The highest priority that has a value wins, and among equals the largest count.
    #[serde(default)]
    #[schemars(length(max = 16), extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
    pub providers: Vec<ProviderSpec>,
}

fn one() -> i32 {
    1
}

fn usual_lead() -> i32 {
    900
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum ScalingMode {
    #[default]
    Auto,
    Preview,
    Paused,
}

/// Limits on one direction.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct DirectionSpec {
    /// Forbids any scaling in this direction.
    #[serde(default)]
    pub disabled: bool,
    /// Spreads a change over time.
    pub gray: Option<GraySpec>,
}

/// A change in steps.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct GraySpec {
    /// The part of the whole change that each step makes.
    #[schemars(range(min = 1, max = 100))]
    pub change_percent: i32,
    /// The time between steps.
    #[schemars(range(min = 1, max = 86_400))]
    pub change_interval_seconds: i32,
}

/// A source of replica counts. It has exactly one of `static`, `cron`, `portrait` and `metrics`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "[has(self.static), has(self.cron), has(self.portrait), has(self.metrics)].exists_one(given, given)",
    "message": "give exactly one of static, cron, portrait and metrics",
}]))]
pub struct ProviderSpec {
    /// Unique in this autoscaler.
    #[schemars(length(min = 1, max = 63), regex(pattern = r"^[a-z0-9]([-a-z0-9]*[a-z0-9])?$"))]
    pub name: String,
    /// Higher wins.
    #[serde(default)]
    pub priority: i32,
    /// Its count lowers `maxReplicas`, and it takes no part in the choice.
    #[serde(default)]
    pub ceiling: bool,
    /// A fixed count.
    #[serde(rename = "static")]
    pub fixed: Option<StaticSpec>,
    /// Counts by the clock.
    pub cron: Option<CronSpec>,
    /// Counts from a forecaster, through the `HorizontalPortrait` named `<autoscaler>-<provider>`.
    pub portrait: Option<GeneratorSpec>,
    /// Counts from metrics, by the algorithm of Kubernetes' HPA.
    pub metrics: Option<MetricsSpec>,
}

/// A fixed count.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct StaticSpec {
    /// The count.
    #[schemars(range(min = 0))]
    pub replicas: i32,
}

/// Counts by the clock.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CronSpec {
    /// The value is the largest count among the open rules.
    #[serde(default)]
    #[schemars(length(max = 64))]
    pub crons: Vec<CronRuleSpec>,
}

/// A window, or without `end`, a step that holds until another step fires.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CronRuleSpec {
    /// For messages.
    #[serde(default)]
    #[schemars(length(max = 63))]
    pub name: String,
    /// For people.
    #[schemars(length(max = 253))]
    pub description: Option<String>,
    /// When it opens, as a cron expression of five fields.
    #[schemars(length(max = 128))]
    pub start: String,
    /// When it closes.
    #[schemars(length(max = 128))]
    pub end: Option<String>,
    /// An IANA name. The default is UTC.
    #[schemars(length(max = 64))]
    pub time_zone: Option<String>,
    /// The count while it is open.
    #[schemars(range(min = 0))]
    pub replicas: i32,
}

/// Who fills in a portrait.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct GeneratorSpec {
    /// The forecaster's name, by which it finds its portraits. `loadline` is the built-in one.
    #[serde(default)]
    #[schemars(length(max = 253))]
    pub generator: String,
    /// Passed on to the forecaster as it is.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "schema::any_object")]
    pub config: Option<Value>,
}

/// The last decision.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct WorkloadAutoscalerStatus {
    /// The generation that was judged.
    pub observed_generation: Option<i64>,
    /// The workload's count; across clusters, the total.
    pub current_replicas: Option<i32>,
    /// How many of them are ready, if they are in several clusters.
    pub ready_replicas: Option<i32>,
    /// The count that was decided.
    pub desired_replicas: Option<i32>,
    /// The provider that won.
    pub provider: Option<String>,
    /// What each provider says.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub providers: Vec<ProviderStatus>,
    /// Each member's share.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub clusters: Vec<ClusterShare>,
    /// Replicas that the policy's maximums leave no place for.
    pub unplaced: Option<i32>,
    /// `ScalingActive`, `ScalingLimited` and `Federated`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(schema_with = "schema::conditions")]
    pub conditions: Vec<Condition>,
}

/// What one provider says.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ProviderStatus {
    /// Its name.
    pub name: String,
    /// Its count, if it has one.
    pub replicas: Option<i32>,
    /// When that is known to change.
    pub until: Option<String>,
    /// Why it fails.
    pub error: Option<String>,
}

/// One cluster's replicas.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ClusterShare {
    /// The cluster.
    pub name: String,
    /// Its count.
    pub replicas: i32,
}
