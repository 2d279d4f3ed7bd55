//! Tenancy: the ledger of what each tenant spends, and the scheduling gate that keeps it within its budget.
//!
//! A pod changes the `loads` of its node, the node's meter splits its price anew once the message is folded, and the
//! ledger turns those rates into money as time passes. A gated pod takes these steps:
//!
//! ```text
//!            Asking           Answered: Allowed            Admitted           Lifted
//!   gated ───────────► asking ───────────────────► gated ───────────► admitted ──────► left to the scheduler
//!    ▲ │ HeldBack         │ Answered: refused
//!    └─┘                  └───────────► resting ───────────► gated
//!                                                  Rested
//! ```
//!
//! The credit service is asked only where one is configured. With the tenant scheduler, `Assigned` and `Bound` follow.

mod accrual;
mod activity;
mod admissions;
mod baseline;
mod books;
mod changes;
mod declaration;
mod event;
mod families;
mod fold;
mod holds;
mod loads;
mod meters;
mod own_rate;
mod standing;
mod state;
mod successors;
#[cfg(test)]
mod tests;

pub use accrual::{DAY, start_of_day, start_of_month};
pub use admissions::{Admissions, Estimate, Queue, Ticket};
pub use books::{Charge, Day, Line};
pub use event::{Answer, Mark, PodRef, TenancyEvent};
pub use holds::MoneyHold;
pub use loads::counted_requests;
pub use standing::{Allotment, Level, Standing};
pub use state::Tenancy;
pub use successors::Successors;
