//! The handle to one cluster's journal: its streams, their names and subjects, and their creation.

use std::{
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use anyhow::anyhow;
use async_nats::HeaderMap;
use bytes::Bytes;
use loadline_formats::Stored;
use loadline_state::Role;

use super::{
    Nats,
    api::{Stream, TRACE_HEADER, with_retries},
    checkpoint_schedule::CheckpointSchedule,
    reset_detector::ResetDetector,
    stream_config::LEASE_BUCKET,
    streams,
};
use crate::LogError;

/// A `traceparent` has 55 characters today, and later versions may add some.
const MAX_TRACE_BYTES: usize = 256;

/// One cluster's journal.
#[derive(Clone, Debug)]
pub struct JetStreamLog {
    pub(super) cluster: String,
    pub(super) stream: Stream,
    pub(super) leases: Stream,
    pub(super) checkpoint_store: Stream,
    pub(super) checkpoint_schedule: Arc<Mutex<CheckpointSchedule>>,
    pub(super) lease_period: Duration,
    pub(super) creates_streams: bool,
    pub(super) reset_detector: Arc<ResetDetector>,
}

impl Nats {
    /// A handle to a cluster's journal. Only with `creates_streams` does it create the streams and maintain their
    /// configuration.
    pub fn journal(&self, cluster: &str, lease_period: Duration, creates_streams: bool) -> JetStreamLog {
        JetStreamLog::new(self.clone(), cluster, lease_period, creates_streams)
    }
}

impl JetStreamLog {
    fn new(nats: Nats, cluster: &str, lease_period: Duration, creates_streams: bool) -> Self {
        Self {
            cluster: cluster.into(),
            stream: Stream { nats: nats.clone(), name: format!("loadline_journal_{cluster}") },
            checkpoint_store: Stream { nats: nats.clone(), name: format!("OBJ_loadline_checkpoints_{cluster}") },
            checkpoint_schedule: Arc::default(),
            leases: Stream { nats, name: format!("KV_{LEASE_BUCKET}") },
            lease_period,
            creates_streams,
            reset_detector: Arc::default(),
        }
    }

    pub(super) fn bucket(&self) -> &str {
        self.checkpoint_store.name.trim_start_matches("OBJ_")
    }

    pub(super) fn checkpoint_schedule(&self) -> MutexGuard<'_, CheckpointSchedule> {
        self.checkpoint_schedule.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn span(&self) -> tracing::Span {
        tracing::info_span!(parent: None, "journal", cluster = self.cluster)
    }

    /// Makes sure that the streams are there.
    pub(super) async fn ensure_streams(&self) -> Result<(), LogError> {
        self.check_name()?;
        if self.creates_streams {
            // The buckets first, so that whoever finds the journal finds them too.
            self.ensure_leases().await?;
            streams::ensure(&self.checkpoint_store, self.stream.nats.limits.checkpoints(self.bucket())).await?;
            let subjects = Role::ALL.map(|role| self.subject(role)).into();
            streams::ensure(&self.stream, self.stream.nats.limits.journal(subjects)).await?;
        } else {
            with_retries(|| self.stream.info()).await?;
        }
        Ok(())
    }

    pub(super) async fn ensure_leases(&self) -> anyhow::Result<()> {
        streams::ensure(&self.leases, self.leases.nats.limits.leases()).await
    }

    pub(super) fn check_name(&self) -> Result<(), LogError> {
        let name = &self.cluster;
        let allowed = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-';
        if (1..=63).contains(&name.len()) && name.bytes().all(allowed) && name.trim_matches('-') == name {
            return Ok(());
        }
        Err(anyhow!("the cluster name {name:?} is not a DNS label: up to 63 of a-z, 0-9 and inner hyphens").into())
    }

    pub(super) fn subject(&self, role: Role) -> String {
        format!("loadline.v1.{}.{}", self.cluster, role.subject())
    }

    /// `None` for a subject that belongs to no service.
    pub(super) fn stored(&self, seq: u64, subject: &str, headers: Option<&HeaderMap>, bytes: Bytes) -> Option<Stored> {
        let token = subject.strip_prefix("loadline.v1.")?.strip_prefix(&self.cluster)?.strip_prefix('.')?;
        let role = Role::ALL.into_iter().find(|role| role.subject() == token)?;
        let trace = headers.and_then(|headers| headers.get(TRACE_HEADER)).map(|value| value.as_str());
        Some(Stored { seq, role, bytes, trace: valid_trace(trace).map(String::from) })
    }
}

pub(super) fn valid_trace(trace: Option<&str>) -> Option<&str> {
    trace.filter(|trace| trace.len() <= MAX_TRACE_BYTES && trace.bytes().all(|byte| byte.is_ascii_graphic()))
}
