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
