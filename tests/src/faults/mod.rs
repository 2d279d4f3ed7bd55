//! The fault storm, which is both a test and a benchmark.

mod checks;
pub mod replicas;
mod storm;

pub use self::storm::run_storm;
