//! Stores and finds checkpoints in NATS's object store. Its wire format is written by hand, to need few permissions.

use std::collections::BTreeMap;

use anyhow::{Context, Result, anyhow, ensure};
use base64::{Engine, engine::general_purpose::URL_SAFE};
use loadline_formats::{Checkpoint, Stored, hash};
use loadline_state::{Event, Role};
use loadline_types::Timestamp;
use serde::{Deserialize, Serialize};

use super::{
    JetStreamLog, Start, StartingState,
    api::{CallError, with_retries},
};
use crate::LogError;

const CHUNK: usize = 128 << 10;
/// How many of the store's messages are listed at first. Each further window is twice as large.
const FIRST_WINDOW: u64 = 8;
/// How many of quota-gate's messages may lie between a checkpoint's state and the record of its hash.
const MAX_RECORD_DISTANCE: usize = 10_000;

/// An object's description. Its name is its SHA-256.
#[derive(Serialize, Deserialize)]
struct Meta {
    name: String,
    bucket: String,
    nuid: String,
    size: usize,
    chunks: usize,
    digest: String,
    metadata: BTreeMap<String, String>,
}

struct ListedCheckpoint {
    seq: u64,
    now: Timestamp,
    meta: Meta,
}

impl ListedCheckpoint {
    fn parse(payload: &[u8]) -> Option<Self> {
        let meta: Meta = serde_json::from_slice(payload).ok()?;
        let (seq, now) = (meta.metadata.get("seq")?.parse().ok()?, meta.metadata.get("now")?.parse().ok()?);
        // Both are put into a NATS subject and into error messages, so only hexadecimal is accepted.
        let is_hex = |text: &str| (1..=64).contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_hexdigit());
        (is_hex(&meta.name) && is_hex(&meta.nuid)).then_some(Self { seq, now: Timestamp(now), meta })
    }
}

/// Lists checkpoints newest first, so that finding the newest takes no longer when there are many.
struct Listing<'a> {
    log: &'a JetStreamLog,
    /// The store's messages that are still to be listed.
    left: std::ops::Range<u64>,
    window: u64,
    found: Vec<ListedCheckpoint>,
}

impl Listing<'_> {
    async fn next(&mut self) -> Result<Option<ListedCheckpoint>, CallError> {
        let subject = format!("$O.{}.M.>", self.log.bucket());
        while self.found.is_empty() && !self.left.is_empty() {
            let from = self.left.end.saturating_sub(self.window).max(self.left.start);
            let mut after = from - 1;
            while let Some(message) = with_retries(|| self.log.checkpoint_store.next_on(&subject, after)).await?
                && message.sequence < self.left.end
            {
                self.found.extend(ListedCheckpoint::parse(&message.payload));
                after = message.sequence;
            }
            (self.left.end, self.window) = (from, self.window.saturating_mul(2));
        }
        Ok(self.found.pop())
    }
}

impl JetStreamLog {
    /// Stores a checkpoint. Nothing uses it until quota-gate has recorded its hash.
    pub(super) async fn store_checkpoint(&self, checkpoint: &Checkpoint) -> Result<()> {
        // A checkpoint is due at each tenth of the size limit, which is often enough for this warning.
        let journal_bytes = with_retries(|| self.stream.info()).await?.state.bytes;
        if i128::from(journal_bytes) * 20 >= i128::from(self.stream.nats.limits.max_bytes) * 17 {
            tracing::warn!(
                "the journal is full, so its oldest messages go before nats.retention: raise nats.maxBytes to keep them"
            );
        }
        let config = with_retries(|| self.checkpoint_store.info()).await?.config;
        let capacity = config.get("max_bytes").and_then(serde_json::Value::as_u64).unwrap_or(u64::MAX);
        let size = checkpoint.bytes.len();
        // The oldest chunks make way for new ones, and the last good checkpoint must not be among them.
        ensure!(
            size as u64 <= capacity / 5 * 2,
            "it takes {size} bytes, too many for two to be kept: raise nats.maxBytes"
        );
        let (bucket, nuid) = (self.bucket(), uuid::Uuid::new_v4().simple().to_string());
        let (subject, mut last) = (format!("$O.{bucket}.C.{nuid}"), 0);
        for at in (0..size).step_by(CHUNK) {
            last = self.put(&subject, last, checkpoint.bytes.slice(at..size.min(at + CHUNK))).await?;
        }
        let meta = Meta {
            name: checkpoint.sha256(),
            bucket: bucket.to_owned(),
            nuid,
            size,
            chunks: size.div_ceil(CHUNK),
            digest: format!("SHA-256={}", URL_SAFE.encode(hash(&checkpoint.bytes))),
            metadata: [("seq", checkpoint.seq.to_string()), ("now", checkpoint.now.0.to_string())]
                .map(|(key, value)| (key.to_owned(), value))
                .into(),
        };
        let subject = format!("$O.{bucket}.M.{}", URL_SAFE.encode(&meta.name));
        self.put(&subject, 0, serde_json::to_vec(&meta)?.into()).await.map(drop)
    }

    /// Each message expects the one before, so one that is sent again is not stored twice.
    async fn put(&self, subject: &str, last: u64, body: bytes::Bytes) -> Result<u64> {
        if let Some(seq) = with_retries(|| self.checkpoint_store.publish(subject, last, body.clone(), None)).await? {
            return Ok(seq);
        }
        let stored = with_retries(|| self.checkpoint_store.next_on(subject, last)).await?;
        stored
            .filter(|stored| stored.payload == body)
            .map(|stored| stored.sequence)
            .context("NATS refuses a part of it")
    }

    /// Finds the state to start from. If a checkpoint is damaged it tries an older one, and finally the first message.
    pub async fn open(&self, start: Start) -> Result<StartingState, LogError> {
        self.check_name()?;
        let stream_state = with_retries(|| self.stream.info()).await?.state;
        let expired = stream_state.first_seq.saturating_sub(1);
        let mut starting_state = StartingState::default();
        if expired == 0 && start == Start::Oldest {
            return Ok(starting_state);
        }
        let left = match with_retries(|| self.checkpoint_store.info()).await {
            Ok(info) => info.state.first_seq.max(1)..info.state.last_seq + 1,
            Err(CallError::NoStream(_)) => 0..0,
            Err(fault) if expired == 0 => {
                starting_state.passed_over.push(format!("the checkpoints cannot be read: {fault}"));
                0..0
            }
            Err(fault) => return Err(fault.into()),
        };
        let mut listing = Listing { log: self, left, window: FIRST_WINDOW, found: Vec::new() };
        let (mut too_late, mut too_old) = (Vec::new(), None);
        while let Some(listed) = listing.next().await? {
            let early_enough = match start {
                Start::Oldest => false,
                Start::Before(time) => listed.now <= time,
                Start::BeforeMessage(seq) => listed.seq <= seq,
                Start::Latest => true,
            };
            if listed.seq >= stream_state.last_seq {
                // The checkpoint belongs to a journal that was wiped, or its hash is not recorded yet.
            } else if listed.seq < expired {
                too_old = Some(listed);
                break;
            } else if !early_enough {
                too_late.push(listed);
            } else if self.try_checkpoint(&listed, true, &mut starting_state).await? {
                return Ok(starting_state);
            }
        }
        if expired == 0 {
            return Ok(starting_state);
        }
        for listed in too_late.iter().rev() {
            if self.try_checkpoint(listed, true, &mut starting_state).await? {
                return Ok(starting_state);
            }
        }
        // A cost ledger with a gap is better than none.
        starting_state.gap = true;
        while let Some(listed) = too_old {
            if self.try_checkpoint(&listed, false, &mut starting_state).await? {
                break;
            }
            too_old = listing.next().await?;
        }
        starting_state.state.invalidate_watch_cache();
        Ok(starting_state)
    }

    async fn try_checkpoint(
        &self,
        listed: &ListedCheckpoint,
        needs_record: bool,
        starting_state: &mut StartingState,
    ) -> Result<bool, LogError> {
        if needs_record && !self.is_recorded(listed).await? {
            return Ok(false);
        }
        let (checkpoint, name) = (self.fetch(listed).await?, listed.meta.name.clone());
        let restore = move || {
            ensure!(checkpoint.sha256() == name, "its bytes are not those whose SHA-256 was recorded");
            Ok((checkpoint.restore()?, checkpoint))
        };
        match tokio::task::spawn_blocking(restore).await.map_err(|error| anyhow!(error))? {
            Ok((state, checkpoint)) => {
                (starting_state.state, starting_state.checkpoint) = (state, Some(checkpoint));
                Ok(true)
            }
            Err(error) => {
                starting_state
                    .passed_over
                    .push(format!("the checkpoint of message {} is damaged: {error:#}", listed.seq));
                Ok(false)
            }
        }
    }

    /// Whether the journal holds the checkpoint's hash. quota-gate records one checkpoint before it starts another, and
    /// a new leader never records its predecessor's.
    async fn is_recorded(&self, listed: &ListedCheckpoint) -> Result<bool, CallError> {
        let (subject, mut after) = (self.subject(Role::QuotaGate), listed.seq);
        for _ in 0..MAX_RECORD_DISTANCE {
            let Some(message) = with_retries(|| self.stream.next_on(&subject, after)).await? else { break };
            after = message.sequence;
            let stored = Stored { seq: after, role: Role::QuotaGate, bytes: message.payload, trace: None };
            for event in stored.decode().map(|record| record.events).unwrap_or_default() {
                match event {
                    Event::Checkpoint { seq, sha256, .. } => return Ok(seq == listed.seq && sha256 == listed.meta.name),
                    Event::BecameLeader { .. } => return Ok(false),
                    _ => {}
                }
            }
        }
        Ok(false)
    }

    async fn fetch(&self, listed: &ListedCheckpoint) -> Result<Checkpoint, CallError> {
        let subject = format!("$O.{}.C.{}", self.bucket(), listed.meta.nuid);
        let (mut bytes, mut after) = (Vec::new(), 0);
        for _ in 0..listed.meta.chunks {
            let Some(chunk) = with_retries(|| self.checkpoint_store.next_on(&subject, after)).await? else { break };
            bytes.extend_from_slice(&chunk.payload);
            after = chunk.sequence;
        }
        Ok(Checkpoint { seq: listed.seq, now: listed.now, bytes: bytes.into() })
    }
}
