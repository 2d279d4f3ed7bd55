//! Disruption: draining and terminating nodes, for consolidation, drift or repair.
//!
//! `Remove` proposes a disruption. `Vetted` says that its evictions passed a dry run, and `MoveStarted` that any
//! replacement is ready. Each of its nodes then takes these steps, at the event of the same name:
//!
//! ```text
//!   Chosen ─► Tainted ─► Draining ─► Emptied ─► Drained ─┬─► Deleting ─► Deleted ─► Gone ─► Lingering ─► done
//!      │         │       ▲      │       │          │     │      │
//!      │         │       └──────┘       │          │     └─► Rebooting ─► Rebooted ─► done, at RebootOver
//!      │         │  Released, Evicted   │          │            │
//!      └─────────┴──────────────────────┴──────────┴────────────┴─► aborted, at CalledOff or Spared
//! ```
//!
//! An aborted node is untainted, and left alone for a back-off. scaler-executor's `abort.rs` has the reasons to abort.

mod accessors;
mod fold;
mod operation;
mod state;
#[cfg(test)]
mod tests;

pub use operation::{Candidate, Disruption, DisruptionProposal, NodeTermination, TerminationStep};
pub(crate) use state::Disruptions;
