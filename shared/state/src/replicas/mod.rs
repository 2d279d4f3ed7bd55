//! Replicas: how many each workload gets, and in which cluster.
//!
//! Each box is a state of an autoscaler, and each arrow is a [`ReplicaEvent`]:
//!
//! ```text
//!   [idle: its plan has no task]
//!      │                       ▲
//!      │ an input has changed  │ Planned, with no task
//!      ▼                       │
//!   [touched: it needs a new plan]
//!      │                       ▲
//!      │ Planned, with tasks   │ an input has changed, or a task has a result
//!      ▼                       │
//!   [busy: its tasks are being run]
//! ```
//!
//! - Each event about an autoscaler touches it, except `Planned` and `Wrote`. The inputs include `Autoscaler`,
//!   `Blueprint`, `Site` and `Measured`, and the results include `Scaled`, `WriteFailed` and `Announced`.
//! - `Reached`, `Paused`, `Member`, `Room` and `Policy` touch the autoscalers that they affect. A new leader touches
//!   all.
//! - A touched autoscaler stays in `busy` too, until its next `Planned`.
//! - A deleted autoscaler is forgotten at the first `Planned` at which it has no copy and no demand left.
//!
//! hpa-federator writes all of these, and reconciles only the autoscalers that are touched or due to wake.

mod declaration;
mod event;
mod fold;
mod history;
mod observed;
mod plan;
mod sentence;
mod spec;
mod state;
#[cfg(test)]
mod tests;

pub use event::ReplicaEvent;
pub use observed::*;
pub use plan::*;
pub use spec::*;
pub use state::{AutoscalerState, Replicas};
