//! Kubernetes: custom resources, watches, manifests, and conversion to the model.

pub mod client;
mod convert;
pub mod crd;
mod live;
pub mod manifests;
pub mod quantity;

pub use convert::autoscalers::is_node_autoscaler;
pub use convert::claimed_tenant;
pub use crd::{CapacityPool, SizeCatalog, crds};
pub use live::{Controls, Eviction, Kubernetes, Subject, TenantControls, Watch, list_all, tenant_toleration};
