//! Kubernetes quantities.

pub use loadline_model::quantity::{BadQuantity, Quantity};
