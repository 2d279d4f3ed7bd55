//! Fit, packing and consolidation, as pure functions.

mod answer;
mod first;
mod misfit;

pub use answer::{Consolidation, Limits, Move, NewNode, Plan, Provision, Request, Scope};
pub use first::{blocker, consolidate, fits, lasting_blocker, plan, provision, steerable};
pub use misfit::{Misfit, Rule};
