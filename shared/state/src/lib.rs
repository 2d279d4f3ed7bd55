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
pub mod forecast;
mod identity;
mod kube_events;
mod operation_id;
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
mod trouble;
mod watch;

pub use backoff::Backoff;
pub use cloud::{Cloud, CostAllowance, Quota, Unfilled};
pub use disruption::{Candidate, Disruption, DisruptionProposal, NodeTermination, TerminationStep};
pub use event::{Basis, DecisionKind, Declaration, Event, EventSubject, Record, Severity};
pub use fold::FOLD_VERSION;
pub use identity::{AnotherCluster, Identity, machines_among};
pub use kube_events::{InvolvedObject, KubeEvent};
pub use operation_id::OperationId;
pub use provisioning::{
    BoughtFor, Cordon, Failure, FailureKind, ForecastUse, NodeUsageCheck, NodeUsageChecks, PendingReason, Purchase,
    PurchaseSpec, Purpose, ResizeOrder, Stage, UnconfirmedOrder, UnplannedSince,
};
pub use repair::{Health, HealthProblem};
pub use role::Role;
pub use service::{Decision, MESSAGE_BUDGET, PendingEffect, Service, events_that_fit};
pub use settings::{Periods, Settings};
pub use state::{LeaderRecord, State};
