//! NATS servers and helpers for these tests.

use std::time::Duration;

use bytes::Bytes;
use loadline_formats::{Draft, Stored};
use loadline_journal::{Chain, Entry, JetStreamLog, JournalWriter, Log, LogError, Nats, NatsConfig};
use loadline_state::{Event, Record, Role};
use loadline_types::Timestamp;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tempfile::TempDir;
use tokio::sync::mpsc::Receiver;

pub(crate) const JOURNAL: &str = "loadline_journal_prod";
pub(crate) const LEASES: &str = "KV_loadline_leases";
/// Longer than any test may wait, so a test that passes did not wait for it.
pub(crate) const LONG_LEASE: Duration = Duration::from_secs(600);

pub(crate) type Entries = Receiver<Result<Entry, LogError>>;

pub(crate) struct World {
    pub servers: loadline_sandbox::Nats,
    pub config: NatsConfig,
    pub nats: Nats,
    pub dir: TempDir,
}

impl World {
    pub(crate) async fn start(replicas: usize) -> Self {
        let dir = tempfile::tempdir().unwrap();
        let servers = loadline_sandbox::Nats::start(dir.path(), replicas).await.unwrap();
        let config = NatsConfig { url: servers.url(), replicas, max_bytes: 64 << 20, ..NatsConfig::default() };
        let nats = Nats::connect(&config, "test").await.unwrap();
        Self { servers, config, nats, dir }
    }

    /// A replica, with a connection of its own.
    pub(crate) async fn replica(&self, lease: Duration) -> JetStreamLog {
        Nats::connect(&self.config, "replica").await.unwrap().journal("prod", lease, true)
    }

    pub(crate) async fn request(&self, subject: &str, body: impl Into<Bytes>) -> Value {
        let body = body.into();
        let reply = eventually(async || {
            let sent = self.nats.client().request(subject.to_owned(), body.clone());
            tokio::time::timeout(Duration::from_secs(5), sent).await.ok()?.ok()
        });
        serde_json::from_slice(&reply.await.payload).unwrap()
    }

    pub(crate) async fn api(&self, verb: &str, stream: &str) -> Value {
        self.request(&format!("$JS.API.STREAM.{verb}.{stream}"), "").await
    }

    /// Writes with no fence.
    pub(crate) async fn publish(&self, role: Role, body: impl Into<Bytes>) -> u64 {
        self.request(&format!("loadline.v1.prod.{}", role.subject()), body).await["seq"].as_u64().unwrap()
    }

    /// Makes a lease vacant behind its holder's back.
    pub(crate) async fn vacate(&self, role: Role) {
        self.request(&format!("$KV.loadline_leases.prod.{role}"), "").await;
    }

    pub(crate) async fn leader(&self) -> usize {
        let leader = async || {
            let info = self.api("INFO", JOURNAL).await;
            info["cluster"]["leader"].as_str()?.strip_prefix("nats-")?.parse().ok()
        };
        eventually(leader).await
    }
}

pub(crate) async fn with_timeout<T>(work: impl Future<Output = T>) -> T {
    tokio::time::timeout(Duration::from_secs(120), work).await.expect("it should have happened by now")
}

pub(crate) async fn eventually<T>(mut probe: impl AsyncFnMut() -> Option<T>) -> T {
    with_timeout(async {
        loop {
            if let Some(value) = probe().await {
                return value;
            }
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    })
    .await
}

pub(crate) fn draft(text: &str) -> Draft {
    Draft { now: Timestamp(7), basis: None, events: vec![Event::NodePoolGone(text.into())], trace: None }
}

/// What was given to [`draft`], or "" for a record with no events.
pub(crate) fn text(record: &Record) -> String {
    match &record.events[..] {
        [] => String::new(),
        [Event::NodePoolGone(text)] => text.clone(),
        other => panic!("unexpected events: {other:?}"),
    }
}

pub(crate) async fn become_leader(log: &JetStreamLog, role: Role, first: &str) -> Box<dyn JournalWriter> {
    with_timeout(log.become_leader(role, &|| draft(first))).await.unwrap()
}

pub(crate) async fn next(entries: &mut Entries) -> Result<Entry, LogError> {
    with_timeout(entries.recv()).await.expect("an error comes before the end")
}

pub(crate) async fn texts(entries: &mut Entries, count: usize) -> Vec<String> {
    let mut texts = Vec::new();
    for _ in 0..count {
        texts.push(text(&next(entries).await.unwrap().record));
    }
    texts
}

pub(crate) async fn stored(log: &JetStreamLog) -> Vec<Stored> {
    let (last, mut receiver) = log.read_all().await.unwrap();
    let mut all = Vec::new();
    while let Some(message) = with_timeout(receiver.recv()).await {
        all.push(message.unwrap());
    }
    assert_eq!(all.last().map_or(0, |message| message.seq), last);
    all
}

/// Every message, whose chain must be whole.
pub(crate) async fn verified_texts(log: &JetStreamLog) -> Vec<String> {
    let mut chain = Chain::default();
    stored(log).await.iter().map(|message| text(&chain.check(message).unwrap())).collect()
}

pub(crate) fn chain_errors<'a>(messages: impl IntoIterator<Item = &'a Stored>) -> Vec<String> {
    let mut chain = Chain::default();
    messages.into_iter().filter_map(|message| chain.check(message).err()).map(|error| error.to_string()).collect()
}

/// The envelope that would rightly come after `before`, built from the documented format alone.
pub(crate) fn successor(before: &Stored, events: Value) -> Value {
    let link = rmp_serde::from_slice::<Value>(&before.bytes).unwrap()["link"].take();
    json!({
        "format": 1,
        "reader": 1,
        "link": {
            "epoch": link["epoch"],
            "n": link["n"].as_u64().unwrap() + 1,
            "writer": link["writer"],
            "prev": before.seq,
            "prev_sha256": hex::encode(Sha256::digest(&before.bytes)),
        },
        "now": 7,
        "events": events,
    })
}

pub(crate) fn packed(envelope: &Value) -> Bytes {
    rmp_serde::to_vec_named(envelope).unwrap().into()
}
