//! Fit, packing and consolidation, as pure functions. `docs/design/planner.md` has the rules and the method.
//!
//! Each call indexes its snapshot as a `world`, and searches on a `layout` of pods on simulated nodes, which has the
//! only copy of the fit rules. `place` assigns pods to nodes and scales up, with the help of `pack`; `consolidation`
//! finds nodes to remove or replace.

mod answer;
#[doc(hidden)]
pub mod baseline;
mod consolidation;
mod layout;
mod misfit;
mod pack;
mod place;
mod plan;
mod provision;
mod spread;
mod steer;
mod world;

pub use answer::{Consolidation, NewNode, Plan, PlannedDisruption, Request, ScaleUpLimits, ScaleUpPlan, Scope};
pub use consolidation::{blocker_before_drain, blocker_during_drain, can_drain, consolidate, ends_soon};
pub use misfit::{Misfit, Rule};
pub use plan::plan;
pub use provision::plan_scale_up;
pub use spread::{Unplaced, spread};
pub use steer::{bindable_pods, fits};
