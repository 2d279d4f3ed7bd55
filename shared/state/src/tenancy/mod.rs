//! Tenancy: the ledger of what each tenant spends, and the scheduling gate that keeps it within its budget.
//!
//! A pod changes the `loads` of its node, the node's meter splits its price again once the message is folded, and the
//! ledger turns those rates into money as time passes.
//!
//! Each capitalized box is an [`Admission`], and each arrow is a [`TenancyEvent`]. A pod at the scheduling gate:
//!
//! ```text
//!   ┌───── [gated] ◄──────── BackoffExpired ─────────────────┐
//!   │         │ Asking                                       │
//!   │         ▼                                              │
//!   │      [Asking] ─── Answered: Refused, FailedClosed ──► [in backoff]
//!   │         │ Answered: Allowed, FailedOpen
//!   │         ▼
//!   │      [Cleared]
//!   │         │ Admitted
//!   │         ▼
//!   └────► [Ungating] ── Ungated ──► [Ungated]
//!   Admitted
//! ```
//!
//! A pod of the tenant scheduler, once it has no gate:
//!
//! ```text
//!   ┌───── [fresh] ◄──────── BackoffExpired ─────────────────┐
//!   │         │ Asking                                       │
//!   │         ▼                                              │
//!   │      [Asking] ─── Answered: Refused, FailedClosed ──► [in backoff]
//!   │         │ Answered: Allowed, FailedOpen                ▲
//!   │         ▼                                              │
//!   │      [Cleared]                                         │
//!   │         │ Assigned                                     │
//!   │         ▼                                              │
//!   └────► [Binding] ──┬── NotBound ─────────────────────────┘
//!   Assigned           └── Bound ──► [Bound]
//! ```
//!
//! - The arrows on the left skip the credit service, which is asked only where one is configured.
//! - `HeldBack` leaves a pod gated, and records why.
//! - `Parked` takes a pod that fits no node out of any state before `Binding`, until `Asking` or `Assigned`.
//! - A pod's admission is forgotten once pod-observer shows it ungated, bound, terminating or deleted.

mod account;
mod accrual;
mod activity;
mod admission_fold;
mod admissions;
mod baseline;
mod budget_status;
mod changes;
mod charges;
mod declaration;
mod event;
mod fold;
mod ledger;
mod loads;
mod meters;
mod own_rate;
mod reservation_fold;
mod reservations;
mod state;
mod successors;
#[cfg(test)]
mod tests;
mod workload_peaks;

pub use accrual::{DAY, start_of_day, start_of_month};
pub use admissions::{Admission, Admissions, Queue};
pub use budget_status::{Allotment, BudgetStatus, Level};
pub use charges::{Charge, Day, Line};
pub use event::{Answer, Estimate, PodCondition, PodRef, TenancyEvent};
pub use loads::counted_requests;
pub use reservations::BudgetReservation;
pub use state::Tenancy;
pub use successors::Successors;
