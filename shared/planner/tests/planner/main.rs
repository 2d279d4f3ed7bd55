//! Tests the planner through its public functions.

mod consolidation;
mod convergence;
mod fit;
mod fixture;
mod plan;
mod properties;
mod provision;
mod simulate;
mod steer;
mod storage;
mod topology;
