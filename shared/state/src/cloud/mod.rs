//! The cloud's node pools and machines, what they cost, and the backoffs that its refusals start.

mod backoffs;
mod fold;
mod machine_counts;
mod spending;
mod state;

pub(crate) use fold::UNKNOWN_MACHINES;
pub use spending::CostAllowance;
pub use state::{Cloud, Quota, Unfilled};
