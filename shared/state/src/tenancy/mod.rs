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
mod budget_status;
mod changes;
mod declaration;
mod event;
mod fold;
mod ledger;
mod loads;
mod meters;
mod own_rate;
mod reservations;
mod state;
mod successors;
#[cfg(test)]
mod tests;
mod workload_peaks;

pub use accrual::{DAY, start_of_day, start_of_month};
pub use admissions::{Admission, Admissions, Estimate, Queue};
pub use budget_status::{Allotment, BudgetStatus, Level};
pub use event::{Answer, Mark, PodRef, TenancyEvent};
pub use ledger::{Charge, Day, Line};
pub use loads::counted_requests;
pub use reservations::BudgetReservation;
pub use state::Tenancy;
pub use successors::Successors;
