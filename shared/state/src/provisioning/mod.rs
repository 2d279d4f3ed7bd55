//! Provisioning: from a pending pod to a node that runs it. A purchase is the provisioning of one node.
//!
//! Its stages, with the event that leads to each:
//!
//! ```text
//!     Buy            Approved          Ordered          OrderPlaced        Arrived           Steered         Delivered
//!   ───────► Proposed ───────► Approved ──────► Ordering ───────► Placed ───────► Steering ───────► Landing ───────► done
//!               │                │  │  ◄──────     │                │
//!       Refused │        WouldDo │  │ OrderDropped │ OrderFailed    │ Failed
//!               ▼                ▼  │ Failed       ▼                ▼
//!             ended         WouldDo └──────────► ended: its pods are planned again
//! ```
//!
//! The sizer proposes, quota-gate approves, and scaler-executor takes every later step. `timeouts.rs` has each stage's limit.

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

pub use order::{OpenOrder, Order};
pub use purchase::{BoughtFor, Buy, Cordon, Failure, FailureKind, Purchase, Purpose, Stage};
pub(crate) use state::Provisioning;
pub use state::{Arrival, Explained};
pub use trials::{Trial, Trials};
