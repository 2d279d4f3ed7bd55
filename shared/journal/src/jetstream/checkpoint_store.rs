//! Checkpoints in NATS's object store, whose wire format is written by hand to need few permissions.

use std::collections::BTreeMap;

use anyhow::{Context, Result, anyhow, ensure};
use base64::{Engine, engine::general_purpose::URL_SAFE};
use loadline_state::{Event, Role, State};
use loadline_types::Timestamp;
use serde::{Deserialize, Serialize};

use super::{
    Chain, JetStreamLog,
    api::{Fault, persist},
};
use crate::{Checkpoint, LogError, Stored, envelope::hash};

const CHUNK: usize = 128 << 10;
/// How many of the store's messages are listed at first. Each further look goes twice as far back.
const FIRST_LOOK: u64 = 8;
/// How many of the gate's messages may lie between a checkpoint's state and the record of its hash.
const FARTHEST_RECORD: usize = 10_000;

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

struct Listed {
    seq: u64,
    now: Timestamp,
    meta: Meta,
}

/// Where a reading of the journal begins.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Start {
    /// The first message, or once that has expired, the oldest checkpoint after which nothing has.
    Oldest,
    /// The last checkpoint up to this time or message; with none, as `Oldest`.
    Before(Timestamp),
    BeforeMessage(u64),
    Latest,
}

/// What a reading begins with.
#[derive(Default)]
pub struct Opening {
    pub state: State,
    pub checkpoint: Option<Checkpoint>,
    /// Messages after the state have expired, so the fold is not what the services saw.
    pub gap: bool,
    /// Why each better checkpoint was passed over.
    pub passed_over: Vec<String>,
}

impl Opening {
    /// The message to read after, and the chain that what follows must continue.
    pub fn sequel(&self) -> (u64, Chain) {
        match self.checkpoint {
            Some(_) if !self.gap => (self.state.seq, Chain::after(&self.state)),
            _ => (0, Chain::default()),
        }
    }
}

impl Listed {
    fn parse(payload: &[u8]) -> Option<Self> {
        let meta: Meta = serde_json::from_slice(payload).ok()?;
        let (seq, now) = (meta.metadata.get("seq")?.parse().ok()?, meta.metadata.get("now")?.parse().ok()?);
        // These go into a subject and into messages.
        let plain = |text: &str| (1..=64).contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_hexdigit());
        (plain(&meta.name) && plain(&meta.nuid)).then_some(Self { seq, now: Timestamp(now), meta })
    }
}

/// Lists checkpoints from the newest, so that finding that one takes no longer with many.
struct Listing<'a> {
    log: &'a JetStreamLog,
    /// The store's messages that are still to be listed.
    left: std::ops::Range<u64>,
    look: u64,
    found: Vec<Listed>,
}

impl Listing<'_> {
    async fn next(&mut self) -> Result<Option<Listed>, Fault> {
        let subject = format!("$O.{}.M.>", self.log.bucket());
        while self.found.is_empty() && !self.left.is_empty() {
            let from = self.left.end.saturating_sub(self.look).max(self.left.start);
            let mut after = from - 1;
            while let Some(message) = persist(|| self.log.checkpoint_store.next_on(&subject, after)).await?
                && message.sequence < self.left.end
            {
                self.found.extend(Listed::parse(&message.payload));
                after = message.sequence;
            }
            (self.left.end, self.look) = (from, self.look.saturating_mul(2));
        }
        Ok(self.found.pop())
    }
}

impl JetStreamLog {
    pub(super) fn bucket(&self) -> &str {
        self.checkpoint_store.name.trim_start_matches("OBJ_")
    }

    /// Stores a checkpoint. Nothing uses it until the gate has recorded its hash.
    pub(super) async fn shelve(&self, checkpoint: &Checkpoint) -> Result<()> {
        // One is due with each tenth of the limit, which is often enough to say this.
        let held = persist(|| self.stream.info()).await?.state.bytes;
        if i128::from(held) * 20 >= i128::from(self.stream.nats.limits.max_bytes) * 17 {
            tracing::warn!(
                "the journal is full, so its oldest messages go before nats.retention: raise nats.maxBytes to keep them"
            );
        }
        let config = persist(|| self.checkpoint_store.info()).await?.config;
        let room = config.get("max_bytes").and_then(serde_json::Value::as_u64).unwrap_or(u64::MAX);
        let size = checkpoint.bytes.len();
        // The oldest chunks make way for new ones, and the last good checkpoint must not be among them.
        ensure!(size as u64 <= room / 5 * 2, "it takes {size} bytes, too many for two to be kept: raise nats.maxBytes");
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
        if let Some(seq) = persist(|| self.checkpoint_store.publish(subject, last, body.clone(), None)).await? {
            return Ok(seq);
        }
        let stored = persist(|| self.checkpoint_store.next_on(subject, last)).await?;
        stored
            .filter(|stored| stored.payload == body)
            .map(|stored| stored.sequence)
            .context("NATS refuses a part of it")
    }

    /// The state to begin from. A checkpoint that is damaged gives way to an older one, and that to the first message.
    pub async fn open(&self, start: Start) -> Result<Opening, LogError> {
        self.check_name()?;
        let extent = persist(|| self.stream.info()).await?.state;
        let expired = extent.first_seq.saturating_sub(1);
        let mut opening = Opening::default();
        if expired == 0 && start == Start::Oldest {
            return Ok(opening);
        }
        let left = match persist(|| self.checkpoint_store.info()).await {
            Ok(info) => info.state.first_seq.max(1)..info.state.last_seq + 1,
            Err(Fault::NoStream(_)) => 0..0,
            Err(fault) if expired == 0 => {
                opening.passed_over.push(format!("the checkpoints cannot be read: {fault}"));
                0..0
            }
            Err(fault) => return Err(fault.into()),
        };
        let mut listing = Listing { log: self, left, look: FIRST_LOOK, found: Vec::new() };
        let (mut too_late, mut too_old) = (Vec::new(), None);
        while let Some(listed) = listing.next().await? {
            let early_enough = match start {
                Start::Oldest => false,
                Start::Before(time) => listed.now <= time,
                Start::BeforeMessage(seq) => listed.seq <= seq,
                Start::Latest => true,
            };
            if listed.seq >= extent.last_seq {
                // It is of a journal that was wiped, or its hash is still to be recorded.
            } else if listed.seq < expired {
                too_old = Some(listed);
                break;
            } else if !early_enough {
                too_late.push(listed);
            } else if self.try_checkpoint(&listed, true, &mut opening).await? {
                return Ok(opening);
            }
        }
        if expired == 0 {
            return Ok(opening);
        }
        for listed in too_late.iter().rev() {
            if self.try_checkpoint(listed, true, &mut opening).await? {
                return Ok(opening);
            }
        }
        // A ledger with a hole is better than none.
        opening.gap = true;
        while let Some(listed) = too_old {
            if self.try_checkpoint(&listed, false, &mut opening).await? {
                break;
            }
            too_old = listing.next().await?;
        }
        opening.state.invalidate_watch_cache();
        Ok(opening)
    }

    async fn try_checkpoint(
        &self,
        listed: &Listed,
        needs_record: bool,
        opening: &mut Opening,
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
                (opening.state, opening.checkpoint) = (state, Some(checkpoint));
                Ok(true)
            }
            Err(error) => {
                opening.passed_over.push(format!("the checkpoint of message {} is damaged: {error:#}", listed.seq));
                Ok(false)
            }
        }
    }

    /// The gate records a checkpoint before it begins another, and a successor never records it.
    async fn is_recorded(&self, listed: &Listed) -> Result<bool, Fault> {
        let (subject, mut after) = (self.subject(Role::QuotaGate), listed.seq);
        for _ in 0..FARTHEST_RECORD {
            let Some(message) = persist(|| self.stream.next_on(&subject, after)).await? else { break };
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

    async fn fetch(&self, listed: &Listed) -> Result<Checkpoint, Fault> {
        let subject = format!("$O.{}.C.{}", self.bucket(), listed.meta.nuid);
        let (mut bytes, mut after) = (Vec::new(), 0);
        for _ in 0..listed.meta.chunks {
            let Some(chunk) = persist(|| self.checkpoint_store.next_on(&subject, after)).await? else { break };
            bytes.extend_from_slice(&chunk.payload);
            after = chunk.sequence;
        }
        Ok(Checkpoint { seq: listed.seq, now: listed.now, bytes: bytes.into() })
    }
}
