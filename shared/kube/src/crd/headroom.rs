//! An entry of a `CapacityPool`'s `headroom`.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use loadline_types::Labels;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::schema;

/// Room that is kept free for some like pods.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "has(self.start) == has(self.end)",
    "message": "give both start and end, or neither",
}]))]
pub struct HeadroomSpec {
    /// For how many pods.
    #[schemars(range(max = 10_000), extend("format" = "int32"))]
    pub count: u32,
    /// What each pod requests.
    #[schemars(schema_with = "schema::quantities")]
    pub requests: BTreeMap<String, Quantity>,
    /// Whose tenant pays, and where `selector` looks. With none, it looks everywhere.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 63))]
    pub namespace: Option<String>,
    /// The labels of the pods that count toward `count`. With none, the room is never used up.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "schema::labels")]
    pub selector: Option<Labels>,
    /// When the room must be ready, as a cron expression of five fields. With none, it always is.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 128))]
    pub start: Option<String>,
    /// When it is given up, as a cron expression of five fields.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 128))]
    pub end: Option<String>,
    /// An IANA time zone for `start` and `end`, such as `Europe/Berlin`. By default, UTC.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 64))]
    pub time_zone: Option<String>,
}
