//! A reference to a workload or another object, which several resources use.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// An object in the same namespace.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct TargetRef {
    /// Its group and version, such as `apps/v1`. Empty means `v1`.
    #[serde(default)]
    #[schemars(length(max = 253))]
    pub api_version: String,
    /// Its kind, such as `Deployment`.
    #[schemars(length(min = 1, max = 253))]
    pub kind: String,
    /// Its name.
    #[schemars(length(min = 1, max = 253))]
    pub name: String,
}
