//! The Kubernetes Events that loadline records on pods and nodes.

mod queue;
mod wording;

pub(crate) use queue::KubeEventQueue;
pub use queue::{InvolvedObject, KubeEvent};
