//! `Tenant`. Field comments become the descriptions that `kubectl explain` shows.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::{
    api::resource::Quantity,
    apis::meta::v1::{Condition, LabelSelector, Time},
};
use kube::CustomResource;
use loadline_types::tenant::Budget;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

use super::schema::{self, LABEL_VALUE, MONEY, PERIOD};

/// Who it is, and what it may spend.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "loadline.dev",
    version = "v1alpha1",
    kind = "Tenant",
    doc = "A team that pays for the pods of some namespaces, within a budget.",
    status = "TenantStatus",
    category = "loadline",
    derive = "PartialEq",
    printcolumn(name = "Org", type_ = "string", json_path = ".spec.org"),
    printcolumn(name = "Project", type_ = "string", json_path = ".spec.project"),
    printcolumn(name = "Spent", type_ = "string", json_path = ".status.spent"),
    printcolumn(name = "Rate", type_ = "string", json_path = ".status.rate"),
    printcolumn(name = "Left", type_ = "string", json_path = ".status.left"),
    printcolumn(
        name = "Budget",
        type_ = "string",
        json_path = ".status.conditions[?(@.type==\"WithinBudget\")].reason"
    ),
    printcolumn(name = "Enforced", type_ = "string", json_path = ".status.conditions[?(@.type==\"Enforced\")].status"),
    printcolumn(name = "Ready", type_ = "string", json_path = ".status.conditions[?(@.type==\"Ready\")].status"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
#[serde(default, rename_all = "camelCase")]
pub struct TenantSpec {
    /// Its organisation. By default `default-org`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1), regex(pattern = LABEL_VALUE))]
    pub org: Option<String>,
    /// Its project. By default its name. Spending is counted by organisation and project.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1), regex(pattern = LABEL_VALUE))]
    pub project: Option<String>,
    /// The namespaces whose pods it pays for.
    #[schemars(length(max = 512), inner(length(min = 1, max = 63)))]
    pub namespaces: Vec<String>,
    /// Further namespaces, by their labels. Safe only if tenants cannot edit their namespaces.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "selector")]
    pub namespace_selector: Option<LabelSelector>,
    /// What it may spend on nodes.
    pub budget: BudgetSpec,
    /// The most that its pods may request together.
    #[schemars(schema_with = "schema::quantities")]
    pub limits: BTreeMap<String, Quantity>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct BudgetSpec {
    /// The most that it may spend an hour, as a decimal in quotes.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 32), regex(pattern = MONEY))]
    pub hourly: Option<String>,
    /// For a month in UTC. It stops purchases, and what runs goes on costing.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 32), regex(pattern = MONEY))]
    pub monthly: Option<String>,
    /// A purchase is refused if the new rate would pass `monthly` within this time. `31d` makes `monthly` firm.
    #[schemars(regex(pattern = PERIOD))]
    pub horizon: String,
    /// If false, passing the budget only warns.
    pub enforce: bool,
}

impl Default for BudgetSpec {
    fn default() -> Self {
        Self { hourly: None, monthly: None, horizon: "24h".to_owned(), enforce: Budget::default().enforce }
    }
}

/// How the tenant stood at `asOf`. If the journal is lost, the month's spending goes on from here.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct TenantStatus {
    /// `Ready`, `Enforced` and `WithinBudget`.
    #[schemars(schema_with = "schema::conditions")]
    pub conditions: Vec<Condition>,
    /// What it has spent this month.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub spent: Option<String>,
    /// What it spends an hour, with idle room and the nodes on their way.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rate: Option<String>,
    /// What is left of `budget.monthly`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub left: Option<String>,
    /// How much its rate may still rise.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hourly_left: Option<String>,
    /// When these figures were taken.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>", extend("format" = "date-time"))]
    pub as_of: Option<Time>,
}

fn selector(generator: &mut SchemaGenerator) -> Schema {
    let mut labels = schema::labels(generator);
    labels.insert("description".to_owned(), "Labels that a namespace must have.".into());
    json_schema!({
        "type": "object",
        "x-kubernetes-map-type": "atomic",
        "properties": {
            "matchLabels": labels,
            "matchExpressions": {
                "type": "array",
                "description": "Rules that its labels must all meet.",
                "maxItems": 32,
                "items": {
                    "type": "object",
                    "required": ["key", "operator"],
                    "properties": {
                        "key": { "type": "string", "maxLength": 317, "description": "The label's key." },
                        "operator": {
                            "type": "string",
                            "enum": ["In", "NotIn", "Exists", "DoesNotExist"],
                            "description": "How the label's value relates to `values`.",
                        },
                        "values": {
                            "type": "array",
                            "items": { "type": "string", "maxLength": 63 },
                            "description": "For `In` and `NotIn`.",
                        },
                    },
                },
            },
        },
    })
}
