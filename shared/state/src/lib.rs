//! The events of the journal, the state that they fold to, and the trait of a service. No I/O.
//!
//! Each state machine has a folder, whose `mod.rs` has its diagram.

mod backoff;
mod checkpoint;
mod cloud;
pub mod demand;
mod disruption;
mod event;
mod fold;
mod identity;
mod kube_events;
mod op_id;
mod other_autoscalers;
mod projection;
mod provisioning;
mod repair;
pub mod replicas;
mod role;
mod service;
mod settings;
mod state;
pub mod tenancy;
#[cfg(test)]
mod testing;
mod watch;

pub use backoff::SetAside;
pub use cloud::{Cloud, Headroom, Quota, Unfilled};
pub use disruption::{Departure, Leaving, Move, Removal, Step};
pub use event::{Basis, Declaration, Event, EventSubject, Pass, Record, Severity};
pub use fold::FOLD_VERSION;
pub use identity::{AnotherCluster, Identity, machines_among};
pub use kube_events::{About, Notice};
pub use op_id::OpId;
pub use provisioning::{
    Arrival, BoughtFor, Buy, Explained, Failure, FailureKind, Hold, OpenOrder, Order, Purchase, Purpose, Stage, Trial,
    Trials,
};
pub use repair::{Health, Sickness};
pub use role::Role;
pub use service::{Decision, MESSAGE_BUDGET, Owed, Service, fitting};
pub use settings::{Periods, Settings};
pub use state::{State, Writer};
