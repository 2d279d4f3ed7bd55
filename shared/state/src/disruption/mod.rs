//! Disruption: draining and terminating nodes, for consolidation, drift or repair.
//!
//! `Remove` proposes a disruption. `EvictionDryRunPassed` follows, and `DisruptionStarted` once any replacement is ready.
//! Each of its nodes then takes these steps. Each box is a [`TerminationStep`], and each arrow is an
//! [`Event`](crate::Event):
//!
//! ```text
//!       │ Remove
//!       ▼
//!   [Chosen]
//!       │ Tainted
//!       ▼
//!   [Tainted]
//!       │ Draining
//!       ▼
//!   [Draining] ───── Emptied ────► [DetachingVolumes]
//!       │ Drained                      │ Drained
//!       ▼                              │
//!   [Drained] ◄────────────────────────┘
//!       ├─────────── Rebooting ──► [Rebooting]
//!       │ Deleting                     │ Rebooted
//!       ▼                              ▼
//!   [Deleting]                     [Rebooted] ─── RebootOver ──► ended
//!       │ Deleted
//!       ▼
//!   [Deleted]
//!       │ NodePoolSeen or NodePoolGone, without the machine
//!       ▼
//!    [Gone] ──────── NodeOrphaned ──► [DeletingOrphanedNode]
//!       │ ObjectDeleted, of the Node   │ ObjectDeleted, of the Node
//!       ▼                              ▼
//!     ended                          ended
//! ```
//!
//! - Steps only go forward, and may be skipped. A machine with no Node is `Drained` at `DisruptionStarted`, and one
//!   that the cloud stops listing is `Gone` from any step.
//! - `DetachedFromReplicaSet` and `Evicted` record the progress of a drain, and change no step.
//! - `Aborted` keeps each node of the disruption that has not reached `Deleting` or `Rebooting`. `TerminationAborted`
//!   keeps one node, at any step. A kept node is untainted, and left alone for a backoff.
//! - `DryRunEnded` ends a disruption that was only a dry run.
//!
//! scaler-executor's `abort.rs` has the reasons to abort.

mod accessors;
mod fold;
mod guidance;
mod moves;
mod operation;
mod replacements;
mod state;
#[cfg(test)]
mod tests;

pub use operation::{Candidate, Disruption, DisruptionProposal, NodeTermination, TerminationStep};
pub(crate) use state::Disruptions;
