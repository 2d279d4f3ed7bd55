//! `SizeCatalog`. Field comments become the descriptions that `kubectl explain` shows.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::{api::resource::Quantity, apis::meta::v1::Condition};
use kube::CustomResource;
use loadline_types::Labels;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::schema::{self, LABEL_VALUE, MONEY};

/// Sizes to add or correct.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "loadline.dev",
    version = "v1alpha1",
    kind = "SizeCatalog",
    doc = "Additions and corrections to the provider's sizes and prices. Catalogues apply in name order.",
    status = "SizeCatalogStatus",
    category = "loadline",
    derive = "PartialEq",
    printcolumn(name = "Ready", type_ = "string", json_path = ".status.conditions[?(@.type==\"Ready\")].status"),
    printcolumn(name = "Reason", type_ = "string", json_path = ".status.conditions[?(@.type==\"Ready\")].reason"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
#[serde(default)]
pub struct SizeCatalogSpec {
    /// Each part that an entry gives replaces the provider's.
    #[schemars(length(max = 1_000), extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
    pub sizes: Vec<SizeSpec>,
}

/// A kind of machine.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SizeSpec {
    /// The provider's name for it, such as `s-4vcpu-8gb`.
    #[schemars(length(min = 1), regex(pattern = LABEL_VALUE))]
    pub name: String,
    /// What one node costs an hour, as a decimal in quotes with at most six places.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 32), regex(pattern = MONEY))]
    pub hourly_price: Option<String>,
    /// What one node has for pods, as in a Node's `status.allocatable`.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(schema_with = "schema::quantities")]
    pub allocatable: BTreeMap<String, Quantity>,
    /// Labels for new nodes of this size.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(schema_with = "schema::labels")]
    pub labels: Labels,
}

/// What loadline made of the catalogue.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct SizeCatalogStatus {
    /// `Ready` says whether the catalogue is in use, and if not, why.
    #[schemars(schema_with = "schema::conditions")]
    pub conditions: Vec<Condition>,
}
