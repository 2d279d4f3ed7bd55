//! The health checks, metrics and spans of `loadline run`.

mod counters;
mod gauges;
mod label;
mod registry;

pub use self::registry::MetricsRegistry;
