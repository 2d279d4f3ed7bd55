//! A running cluster: watching it, and acting on it.

mod edit;
mod event;
mod kind_watcher;
mod kinds;
mod kubernetes;
mod list;
mod observe;
mod surge;
mod tenants;
mod writer;

pub use kubernetes::Kubernetes;
pub use list::list_all;
pub use tenants::{TenantKubeWriter, tenant_toleration};
pub use writer::{Eviction, KubeWriter, Subject, Watch};
