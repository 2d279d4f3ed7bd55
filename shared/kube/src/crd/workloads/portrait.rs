//! `HorizontalPortrait`.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{CronSpec, StaticSpec, TargetRef};
use crate::crd::schema;

/// What is to be forecast. loadline writes it from the autoscaler.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "loadline.dev",
    version = "v1alpha1",
    category = "loadline",
    kind = "HorizontalPortrait",
    namespaced,
    doc = "Carries a forecaster's replica counts to a WorkloadAutoscaler.",
    status = "HorizontalPortraitStatus",
    printcolumn(name = "Generator", type_ = "string", json_path = ".spec.generator"),
    printcolumn(name = "Type", type_ = "string", json_path = ".status.portraitData.type"),
    printcolumn(name = "Expires", type_ = "string", json_path = ".status.portraitData.expireTime"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
#[serde(rename_all = "camelCase")]
pub struct HorizontalPortraitSpec {
    /// The workload.
    pub scale_target_ref: TargetRef,
    /// The forecaster that is to fill in the status.
    #[serde(default)]
    #[schemars(length(max = 253))]
    pub generator: String,
    /// The forecaster's settings.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "schema::any_object")]
    pub config: Option<Value>,
}

/// Written only by the forecaster.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct HorizontalPortraitStatus {
    /// The forecast. A count of 0 in it means no opinion.
    pub portrait_data: Option<PortraitData>,
}

/// A forecast, in the block that `type` names.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PortraitData {
    /// `Static`, `Cron` or `TimeSeries`.
    #[serde(rename = "type")]
    #[schemars(extend("enum" = ["Static", "Cron", "TimeSeries"]))]
    pub kind: String,
    /// One count.
    #[serde(rename = "static")]
    pub fixed: Option<StaticSpec>,
    /// Counts by the clock.
    pub cron: Option<CronSpec>,
    /// Counts that each hold from their time until the next.
    pub time_series: Option<TimeSeries>,
    /// From this time on, the forecast gives no value.
    #[schemars(extend("format" = "date-time"))]
    pub expire_time: Option<String>,
}

/// Counts over time.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct TimeSeries {
    /// In any order. Of two at the same time, the later entry wins.
    #[serde(default)]
    #[schemars(length(max = 20_000))]
    pub time_series: Vec<Point>,
}

/// A count, and the time from which it holds.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Point {
    /// Unix seconds.
    pub timestamp: i64,
    /// The count.
    #[schemars(range(min = 0))]
    pub replicas: i32,
}
