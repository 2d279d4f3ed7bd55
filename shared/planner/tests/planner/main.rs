//! The planner, through its public functions.

mod convergence;
mod fit;
mod plan;
mod play;
mod properties;
mod provision;
mod remove;
mod scene;
mod steer;
mod storage;
mod topology;
