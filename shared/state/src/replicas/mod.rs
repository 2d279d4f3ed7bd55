//! Replicas: how many each workload gets, and in which cluster. Each autoscaler goes round this loop:
//!
//! ```text
//!           Autoscaler, Site, Measured …             Decided, Planned
//!   idle ─────────────────────────────────► touched ──────────────────► busy, while its plan has tasks
//!    ▲                                         ▲                          │
//!    │                                         └── Scaled, Wrote, WriteFailed, Announced
//!    └──────────── Planned, with no task ──────┘
//! ```
//!
//! hpa-federator writes all of these, and looks only at the autoscalers that are touched or due to wake.

mod declaration;
mod event;
mod facts;
mod fold;
mod plan;
mod sentence;
mod spec;
mod state;
#[cfg(test)]
mod tests;

pub use event::ReplicaEvent;
pub use facts::*;
pub use plan::*;
pub use spec::*;
pub use state::{AutoscalerState, Replicas};
