//! The cloud's node pools and machines, what they cost, and the back-offs that its refusals start.

mod backoffs;
mod census;
mod fold;
mod spending;
mod state;

pub(crate) use fold::UNKNOWN_MACHINES;
pub use spending::CostAllowance;
pub use state::{Cloud, Quota, Unfilled};
