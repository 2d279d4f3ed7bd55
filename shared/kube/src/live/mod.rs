//! A running cluster: watching it, and acting on it.

mod controls;
mod edit;
mod event;
mod follow;
mod kinds;
mod kubernetes;
mod list;
mod observe;
mod surge;
mod tenants;

pub use controls::{Controls, Eviction, Subject, Watch};
pub use kubernetes::Kubernetes;
pub use list::list_all;
pub use tenants::{TenantControls, tenant_toleration};
