//! Logs, traces, metrics and health endpoints.
