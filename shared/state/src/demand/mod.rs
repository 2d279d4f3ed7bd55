//! Demands: capacity that is asked for before its pods exist.
//!
//! ```text
//!    Accepted            Progress
//!   ─────────► unplanned ─────────► Scheduled ─► Preparing ─► Ready ─► UsedUp
//!                 ▲                      OverBudget or Blocked, at any time
//!                 └── Accepted again, with a newer revision
//!
//!   Withdrawn or Expired closes it, from any status.
//! ```
//!
//! pod-observer reads the inbox, and the sizer reports the progress.

mod book;
mod declaration;
mod event;
mod memory;
#[cfg(test)]
mod tests;

pub use book::{Demands, News, Open};
pub use event::{DemandEvent, Filling, Position, Progress, Receipt, RefusalReason, Refusals, Status};
pub use memory::{Memory, Token};
