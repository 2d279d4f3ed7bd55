//! The Kubernetes Events that loadline records on pods and nodes.

mod queue;
mod wording;

pub(crate) use queue::Notices;
pub use queue::{About, Notice};
