//! The JetStream configuration of the journal, the checkpoint store and the leases.

use std::time::Duration;

use anyhow::{Context, ensure};
use serde_json::{Value, json};

use super::NatsConfig;

pub(super) const LEASE_BUCKET: &str = "loadline_leases";

/// Room for the largest body and its headers.
pub(super) const MAX_MESSAGE: i64 = 1 << 20;

/// Checkpoints outlast the messages by this much, so that a month's cost ledger survives any outage.
const CHECKPOINT_GRACE_NANOS: i64 = 35 * 86_400 * 1_000_000_000;

#[derive(Clone, Copy, Debug)]
pub(super) struct StreamLimits {
    replicas: usize,
    pub max_age_nanos: i64,
    pub max_bytes: i64,
}

impl StreamLimits {
    pub(super) fn new(config: &NatsConfig) -> anyhow::Result<Self> {
        let NatsConfig { replicas, retention, max_bytes, .. } = *config;
        ensure!((1..=5).contains(&replicas), "nats.replicas is {replicas}, and must be from 1 to 5");
        ensure!(max_bytes >= MAX_MESSAGE, "nats.maxBytes is {max_bytes}, and must be at least {MAX_MESSAGE}");
        ensure!(retention >= Duration::from_secs(1), "nats.retention must be at least 1s");
        let max_age_nanos = retention.as_nanos().try_into().ok().context("nats.retention must be under 292 years")?;
        Ok(Self { replicas, max_age_nanos, max_bytes })
    }

    pub(super) fn journal(self, subjects: Vec<String>) -> Value {
        json!({
            "subjects": subjects,
            "storage": "file",
            "retention": "limits",
            "discard": "old",
            "deny_delete": true,
            "deny_purge": true,
            "allow_rollup_hdrs": false,
            "max_msgs": -1,
            "max_msgs_per_subject": -1,
            "max_msg_size": MAX_MESSAGE,
            "max_age": self.max_age_nanos,
            "max_bytes": self.max_bytes,
            "num_replicas": self.replicas,
            // Unused, but the default may not exceed `max_age`.
            "duplicate_window": 1_000_000_000,
        })
    }

    /// An object store that is only added to, and drops its oldest objects when it is full.
    pub(super) fn checkpoints(self, bucket: &str) -> Value {
        let limits = Self {
            max_age_nanos: self.max_age_nanos.saturating_add(CHECKPOINT_GRACE_NANOS),
            max_bytes: (self.max_bytes / 2).max(MAX_MESSAGE),
            ..self
        };
        limits.journal(vec![format!("$O.{bucket}.C.>"), format!("$O.{bucket}.M.>")])
    }

    /// A key-value bucket without roll-ups, with which one service could clear the leases of the others.
    pub(super) fn leases(self) -> Value {
        json!({
            "subjects": [format!("$KV.{LEASE_BUCKET}.>")],
            "storage": "file",
            "retention": "limits",
            "discard": "new",
            "deny_delete": true,
            "allow_rollup_hdrs": false,
            "max_msgs_per_subject": 1,
            "max_msg_size": 1024,
            "max_age": 0,
            "max_bytes": 8 << 20,
            "num_replicas": self.replicas,
        })
    }
}
