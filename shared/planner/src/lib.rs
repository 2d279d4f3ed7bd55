//! Fit, packing and consolidation, as pure functions. `docs/planner.md` has the rules and the method.
//!
//! A question indexes its snapshot as a `world`, and searches on a `layout` of pods on nodes, which holds the one
//! copy of the fit rules. `place` finds seats and buys nodes, with the help of `pack`; `remove` finds nodes to give back.

mod answer;
#[doc(hidden)]
pub mod baseline;
mod layout;
mod misfit;
mod pack;
mod place;
mod plan;
mod provision;
mod remove;
mod spread;
mod steer;
mod world;

pub use answer::{Consolidation, NewNode, Plan, PlannedDisruption, Provision, ProvisionLimits, Request, Scope};
pub use misfit::{Misfit, Rule};
pub use plan::plan;
pub use provision::provision;
pub use remove::{blocker, consolidate, lasting_blocker};
pub use spread::{Unplaced, spread};
pub use steer::{fits, steerable};
