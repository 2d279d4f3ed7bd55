//! `loadline doctor`: checks a set-up with read-only calls, and says how to mend what it finds.

mod cloud;
mod examine;
mod finding;
mod limits;
mod policy;
mod replicas;
mod rights;
mod services;

pub use self::{examine::run, finding::Finding};
