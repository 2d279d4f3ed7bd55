//! Demands: capacity that is asked for before its pods exist.
//!
//! Each box is a state of a demand, and each arrow is a [`DemandEvent`]:
//!
//! ```text
//!       │ Accepted
//!       ▼
//!   [unplanned] ───────────────────────┐
//!       │          ▲                   │
//!       │ Progress │ Accepted          ├── Withdrawn, Expired ──► closed
//!       ▼          │                   │
//!   [planned, with a status] ──────────┘
//!       │          ▲
//!       └──────────┘ Progress
//! ```
//!
//! `Progress` counts only for the demand's latest message, and may set any [`Status`]. The usual order is `Scheduled`,
//! `Preparing`, `Ready` and `UsedUp`, with `OverBudget` or `Blocked` at any time. `Progress` and `Expired` each queue a
//! status update for the publisher, which `Answered` clears.
//!
//! pod-observer reads the inbox, and the sizer reports the progress.

mod declaration;
mod event;
mod fold;
mod memory;
mod state;
#[cfg(test)]
mod tests;

pub use event::{DemandEvent, Filling, Position, Progress, Receipt, RefusalReason, Refusals, Status};
pub use memory::{Memory, Token};
pub use state::{Demands, Open, StatusUpdate};
