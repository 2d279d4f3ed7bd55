//! `loadline explain`: the chain from cause to outcome, for one thing.

mod advice;
mod alternatives;
mod explanation;
mod outcome;
mod possibility;
mod step;
mod subject;
mod trail;
mod workload;

pub(crate) use self::explanation::explain;
pub use self::{
    explanation::{Explanation, ask, render},
    subject::Subject,
};
