//! Kubernetes quantities.

pub use loadline_types::quantity::{BadQuantity, Quantity};
