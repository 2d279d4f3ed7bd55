//! `loadline explain`: the chain from cause to outcome, for one thing.

mod advice;
mod alternatives;
mod collector;
mod explanation;
mod outcome;
mod policy;
mod priced_option;
mod step;
mod subject;
mod workload;

pub(crate) use self::explanation::explain;
pub use self::{
    explanation::{Explanation, ask, render},
    subject::Subject,
};
