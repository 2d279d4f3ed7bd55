//! Repair: each node's health, and the step that is due for an unhealthy one.
//!
//! Each box is a state of a node's [`Health`], and each arrow is an [`Event`](crate::Event):
//!
//! ```text
//!   [healthy] ◄────────────── Recovered, from any other state
//!       │ Unhealthy
//!       ▼
//!   [unhealthy, no step due] ── RepairWithheld ──► [withheld, with a reason]
//!       │              ▲                             │              ▲
//!       │ RepairWanted │ Rebooted                    │ RepairWanted │ RepairWithheld
//!       ▼              │                             │              │
//!   [a reboot or a replacement is due] ◄─────────────┘              │
//!       └───────────────────────────────────────────────────────────┘
//! ```
//!
//! node-health writes all of these but `Rebooted`, which is scaler-executor's. A due step is carried out as a
//! disruption. `CircuitBreaker` stops or resumes repair in a whole pool.

mod accessors;
mod fold;
mod state;
#[cfg(test)]
mod tests;

pub(crate) use state::Repairs;
pub use state::{Health, HealthProblem};
