//! loadline's custom resources. The types read whatever the schema admits; conversion makes the remaining checks.

#![allow(clippy::duplicated_attributes, reason = "printer columns of one type look like duplicates")]

mod catalog;
mod headroom;
mod pool;
mod schema;
mod tenant;
pub mod workloads;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::CustomResourceExt;

pub use catalog::{SizeCatalog, SizeCatalogSpec, SizeCatalogStatus, SizeSpec};
pub use headroom::HeadroomSpec;
pub use pool::{
    Below, CapacityPool, CapacityPoolSpec, CapacityPoolStatus, NodeConditionSpec, RepairSpec, ScaleDownSpec,
    ScaleUpSpec, TaintSpec, WindowSpec,
};

pub use tenant::{BudgetSpec, Tenant, TenantSpec, TenantStatus};

/// The type of the condition that each resource has.
pub const READY: &str = "Ready";
pub(crate) const ENFORCED: &str = "Enforced";
pub(crate) const WITHIN_BUDGET: &str = "WithinBudget";

pub fn crds() -> Vec<CustomResourceDefinition> {
    [CapacityPool::crd(), SizeCatalog::crd(), Tenant::crd()].into_iter().chain(workloads::crds()).collect()
}
