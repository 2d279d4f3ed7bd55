//! Provisioning: from a pending pod to a node that runs it. A purchase is the provisioning of one node.
//!
//! Each box is a [`Stage`], and each arrow is an [`Event`](crate::Event):
//!
//! ```text
//!                        │ Buy, or Remove with replacements
//!                        ▼
//!                   [Proposed] ───── Refused ──────► ended
//!                        │ Approved
//!                        ▼
//!              ┌──► [Approved] ──┬── Failed ───────► ended
//!              │         │       └── DryRunEnded ──► [WouldDo]
//! OrderDropped │         │ Ordered
//!              │         ▼
//!              └─── [Ordering] ───── OrderFailed ──► ended
//!                        │ OrderPlaced
//!                        ▼
//!                    [Placed] ────── Failed ───────► ended
//!                        │ Arrived
//!                        ▼
//!                   [Steering]
//!                        │ Steered, or at once if Arrived has `steer: false`
//!                        ▼
//!                    [Landing] ───── Delivered ────► ended
//! ```
//!
//! - When a purchase ends, its pods that are still pending are planned again.
//! - `OrderFailed` only records the refusal while an earlier call may still take effect. A purchase that already has a
//!   machine becomes `Placed` however its order ends.
//! - A `Proposed` or `Approved` purchase also ends when its disruption is aborted, when the cloud shows machines that
//!   the plan did not know of, when quota-gate or scaler-executor gets a new leader, and when the journal is reset.
//!
//! The sizer proposes, quota-gate approves, and scaler-executor takes every later step. `timeouts.rs` has each stage's
//! time limit.

mod accessors;
mod fold;
mod order;
mod pending_pods;
mod purchase;
mod state;
#[cfg(test)]
mod tests;
mod timeouts;
mod trial_fold;
mod trials;

pub use order::{ResizeOrder, UnconfirmedOrder};
pub use purchase::{BoughtFor, Cordon, Failure, FailureKind, ForecastUse, Purchase, PurchaseSpec, Purpose, Stage};
pub(crate) use state::Provisioning;
pub use state::{PendingReason, UnplannedSince};
pub use trials::{NodeUsageCheck, NodeUsageChecks};
