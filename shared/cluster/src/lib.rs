//! Kubernetes: custom resources, watches, manifests, and conversion to the model.

mod convert;
pub mod crd;
pub mod quantity;

pub use crd::{CapacityPool, SizeCatalog, crds};
