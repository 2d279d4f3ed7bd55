//! Runs the services: their configuration, wiring, supervision and metrics, and the sharing of clusters among replicas.

pub mod config;
mod metrics;
pub mod nats_health;
mod services;
mod sharing;
mod supervisor;

pub use self::{
    metrics::MetricsRegistry,
    services::{ROLES, is_optional, logics},
    supervisor::serve,
};

/// glibc keeps a freed copy of the state in the arena of each thread that ever made one. This is not in the binary's
/// crate, which is built without optimisation.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;
