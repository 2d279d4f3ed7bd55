//! Kubernetes: custom resources, one client, watches, and conversion to loadline's types.

pub mod client;
pub mod convert;
pub mod crd;
pub mod devices;
mod live;
pub mod quantity;

pub use convert::autoscalers::is_node_autoscaler;
pub use convert::claimed_tenant;
pub use crd::{CapacityPool, SizeCatalog, crds};
pub use live::{Eviction, KubeWriter, Kubernetes, Subject, TenantKubeWriter, Watch, list_all, tenant_toleration};
