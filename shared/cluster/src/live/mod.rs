//! A running cluster: watching it, and acting on it.

mod controls;

pub use controls::{Controls, Eviction, Subject, Watch};
