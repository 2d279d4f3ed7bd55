//! What `loadline run` shows of its loops: health, metrics and spans.

mod board;
mod counters;
mod gauges;
mod label;

pub use self::board::MetricsRegistry;
