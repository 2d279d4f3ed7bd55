//! Civo Kubernetes.

mod api;
mod client;
mod info;
mod rate_limit;
pub(crate) mod section;
mod sizes;
mod wire;

pub use self::client::{Civo, CivoConfig};
pub(crate) use self::info::INFO;
