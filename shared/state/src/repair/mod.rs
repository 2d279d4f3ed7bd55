//! Repair: each node's health, and the step that is due for an unhealthy one.
//!
//! ```text
//!               Sick              RepairWanted               Remove
//!   healthy ───────────► unhealthy ───────────► repair is due ───────► a disruption reboots or replaces it
//!      ▲                  │     │ RepairWithheld                              │ Rebooted
//!      └──────────────────┘     └───────────► withheld, with a reason         └─► unhealthy, with no step due
//!            Recovered
//! ```
//!
//! node-health decides all of this. `Breaker` stops repair in a whole pool.

mod accessors;
mod fold;
mod state;
#[cfg(test)]
mod tests;

pub(crate) use state::Repairs;
pub use state::{Health, HealthProblem};
