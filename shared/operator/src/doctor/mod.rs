//! `loadline doctor`: checks an install with read-only calls, and says how to fix what it finds.

mod cloud;
mod examine;
mod limits;
mod nodes;
mod policy;
mod rbac;
mod replicas;
mod services;

pub use self::examine::run;
