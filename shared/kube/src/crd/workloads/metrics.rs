//! The `metrics` and `behavior` of `autoscaling/v2`, with a schema.

use loadline_types::Labels;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::TargetRef;
use crate::crd::schema;

/// As in an `autoscaling/v2` HPA.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct MetricsSpec {
    /// The largest proposal wins. None means a CPU utilization of 80.
    #[serde(default)]
    #[schemars(length(max = 16))]
    pub metrics: Vec<MetricSpec>,
    /// Windows, paces and tolerances.
    pub behavior: Option<BehaviorSpec>,
}

/// One metric, in the block that `type` names.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct MetricSpec {
    /// Where it comes from.
    #[serde(rename = "type")]
    #[schemars(extend("enum" = ["Resource", "ContainerResource", "Pods", "Object", "External", "Prometheus"]))]
    pub kind: String,
    /// CPU or memory of whole pods.
    pub resource: Option<ResourceMetric>,
    /// CPU or memory of one container.
    pub container_resource: Option<ResourceMetric>,
    /// A custom metric of each pod.
    pub pods: Option<NamedMetric>,
    /// A custom metric of one object.
    pub object: Option<NamedMetric>,
    /// A metric from outside the cluster.
    pub external: Option<NamedMetric>,
    /// The result of a query.
    pub prometheus: Option<PrometheusMetric>,
}

/// From a Prometheus server, with no adapter.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PrometheusMetric {
    /// The name that loadline's configuration gives the server.
    #[schemars(length(min = 1, max = 63))]
    pub server: String,
    /// PromQL that gives one number.
    #[schemars(length(min = 1, max = 2_048))]
    pub query: String,
    /// The level to keep.
    pub target: MetricTarget,
}

/// From the resource metrics API.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ResourceMetric {
    /// `cpu` or `memory`.
    #[schemars(length(min = 1, max = 253))]
    pub name: String,
    /// For `ContainerResource`.
    #[schemars(length(min = 1, max = 253))]
    pub container: Option<String>,
    /// The level to keep.
    pub target: MetricTarget,
}

/// From the custom or the external metrics API.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct NamedMetric {
    /// Which metric.
    pub metric: MetricName,
    /// For `Object`.
    pub described_object: Option<TargetRef>,
    /// In centralized mode, `Max` takes the largest of the members' values, and `Sum` adds them. The default is `Max`
    /// for `External`, and `Sum` for `Object`.
    #[schemars(regex(pattern = "^(Max|Sum)$"))]
    pub across_clusters: Option<String>,
    /// The level to keep.
    pub target: MetricTarget,
}

/// A metric's name and labels.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct MetricName {
    /// Its name.
    #[schemars(length(min = 1, max = 253))]
    pub name: String,
    /// Narrows it to some series.
    pub selector: Option<SelectorSpec>,
}

/// A label selector.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SelectorSpec {
    /// Labels that must have these values.
    #[serde(default)]
    #[schemars(schema_with = "schema::labels")]
    pub match_labels: Labels,
    /// Rules that must all hold.
    #[serde(default)]
    #[schemars(length(max = 16))]
    pub match_expressions: Vec<Expression>,
}

/// A rule about one label.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Expression {
    /// The label.
    #[schemars(length(max = 317), regex(pattern = schema::LABEL_KEY))]
    pub key: String,
    /// How it is compared.
    #[schemars(extend("enum" = ["In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"]))]
    pub operator: String,
    /// What it is compared with.
    #[serde(default)]
    #[schemars(length(max = 64), inner(regex(pattern = schema::LABEL_VALUE)))]
    pub values: Vec<String>,
}

/// A level, in the field that `type` names.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct MetricTarget {
    /// What is compared.
    #[serde(rename = "type")]
    #[schemars(extend("enum" = ["Utilization", "Value", "AverageValue"]))]
    pub kind: String,
    /// In percent of the pods' requests.
    #[schemars(range(min = 1))]
    pub average_utilization: Option<i32>,
    /// For each pod.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "schema::quantity")]
    pub average_value: Option<Value>,
    /// In all.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "schema::quantity")]
    pub value: Option<Value>,
}

/// How fast the count may follow the metrics.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct BehaviorSpec {
    /// For rises.
    pub scale_up: Option<RulesSpec>,
    /// For falls.
    pub scale_down: Option<RulesSpec>,
}

/// The rules of one direction.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RulesSpec {
    /// How long a proposal must have held. The default is 0 for rises and 300 for falls.
    #[schemars(range(min = 0, max = 3_600))]
    pub stabilization_window_seconds: Option<i32>,
    /// `Max` takes the policy that allows most change, `Min` the least, and `Disabled` allows none.
    #[schemars(regex(pattern = "^(Max|Min|Disabled)$"))]
    pub select_policy: Option<String>,
    /// Limits on the change within a period.
    #[serde(default)]
    #[schemars(length(max = 16))]
    pub policies: Vec<RateSpec>,
    /// How far from its target a metric may be before anything changes. The default is "0.1".
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "schema::quantity")]
    pub tolerance: Option<Value>,
}

/// A limit on the change within a period.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RateSpec {
    /// What `value` counts.
    #[serde(rename = "type")]
    #[schemars(extend("enum" = ["Pods", "Percent"]))]
    pub kind: String,
    /// The most change.
    #[schemars(range(min = 1))]
    pub value: i32,
    /// The period.
    #[schemars(range(min = 1, max = 1_800))]
    pub period_seconds: i32,
}
