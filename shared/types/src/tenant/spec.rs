//! Who a tenant is, and what it may spend.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
    sync::Arc,
};

use serde::{Deserialize, Serialize};

use crate::{Condition, Money, Period, Selector, Timestamp};

const DEFAULT: &str = "default-org/default-project";

/// `org/project`. The ledger is kept by this pair, so a `Tenant` can be renamed, and two orgs can have one project
/// name.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(transparent)]
pub struct TenantId(Arc<str>);

impl TenantId {
    pub fn new(org: &str, project: &str) -> Self {
        Self(format!("{org}/{project}").into())
    }

    pub fn org(&self) -> &str {
        self.0.split_once('/').map_or("", |(org, _)| org)
    }

    pub fn project(&self) -> &str {
        self.0.split_once('/').map_or(&self.0, |(_, project)| project)
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

/// The tenant of everything that no other claims.
impl Default for TenantId {
    fn default() -> Self {
        Self(DEFAULT.into())
    }
}

impl fmt::Display for TenantId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename = "tenancy.Tenant", default)]
pub struct Tenant {
    pub name: String,
    pub generation: i64,
    /// Of two tenants that claim the same namespace or ID, the older wins.
    pub created: Timestamp,
    /// What is wrong with its spec. Such a tenant cannot grow.
    pub invalid: Option<String>,
    pub id: TenantId,
    pub namespaces: Vec<String>,
    pub namespace_selector: Option<Selector>,
    pub budget: Budget,
    /// The most that its pods may request, in the units of [`crate::Resources`]. Here zero means none at all.
    pub limits: BTreeMap<String, i64>,
    /// The field manager that last wrote its spec.
    #[serde(skip_serializing_if = "crate::is_default")]
    pub manager: Option<String>,
    /// The status that the resource shows now.
    pub status: Option<TenantStatus>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename = "tenancy.Budget", default)]
pub struct Budget {
    pub hourly: Option<Money>,
    pub monthly: Option<Money>,
    /// How long a purchase is taken to run, when it is judged against `monthly`.
    pub horizon: Period,
    /// If false, exceeding the budget only causes a warning.
    pub enforce: bool,
}

impl Default for Budget {
    fn default() -> Self {
        Self { hourly: None, monthly: None, horizon: Period::mins(24 * 60), enforce: true }
    }
}

impl Budget {
    pub fn has_cap(&self) -> bool {
        self.hourly.is_some() || self.monthly.is_some()
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename = "tenancy.TenantStatus", default)]
pub struct TenantStatus {
    /// What was spent in the month of `as_of`, up to that time.
    pub spent: Money,
    pub rate: Money,
    /// What is left of the monthly budget.
    pub left: Option<Money>,
    /// How much the rate may still rise.
    pub hourly_left: Option<Money>,
    pub as_of: Timestamp,
    pub ready: Condition,
    pub enforced: Condition,
    pub within_budget: Condition,
}

/// The keys of the labels or annotations by which a pod may name its own tenant.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PodIdentity {
    pub org_key: String,
    pub project_key: String,
}

/// How quota-gate treats the credit service.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename = "tenancy.CreditPolicy")]
pub struct CreditPolicy {
    /// A check that gets no answer counts as a refusal.
    pub fail_closed: bool,
    /// How long after a refusal a pod is asked about again.
    pub retry: Period,
}

/// How quota-gate serves the webhook, where it does.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename = "tenancy.WebhookPolicy")]
pub struct WebhookPolicy {
    /// Pods stay gated while their budget cannot be checked.
    pub fail_closed: bool,
}

/// The namespaces whose pods are exempt from every budget and limit: these, and `kube-system`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(transparent)]
pub struct ExemptNamespaces(pub BTreeSet<String>);

impl ExemptNamespaces {
    pub fn contains(&self, namespace: &str) -> bool {
        namespace == "kube-system" || self.0.contains(namespace)
    }
}
