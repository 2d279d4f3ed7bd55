//! The journal on NATS JetStream. `docs/journal.md` describes the protocols.

mod api;
mod chain;
mod checkpoint_store;
mod connect;
mod cursor;
mod inbox;
mod journal_writer;
mod lease;
mod login;
mod pace;
mod reset_detector;
mod streams;
mod survey;

use std::{
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use anyhow::anyhow;
use async_nats::HeaderMap;
use async_trait::async_trait;
use bytes::Bytes;
use loadline_state::{Event, Role, State};
use loadline_types::{Period, Timestamp};
use tokio::sync::mpsc;
use tracing::Instrument;

use self::{
    api::{Fault, PATIENCE, Stream, TRACE_HEADER, persist},
    cursor::Cursor,
    pace::Pace,
    reset_detector::{JournalPosition, PositionStatus, ResetDetector},
    streams::LEASE_BUCKET,
};
use crate::{Checkpoint, Draft, Entry, JournalWriter, Log, LogError, Resumed, Stored};

pub use self::{
    chain::Chain,
    checkpoint_store::{Opening, Start},
    connect::{Nats, NatsConfig, Tls},
    inbox::JetStreamInbox,
    login::LoginFault,
    survey::Holdings,
};

/// Messages that wait for their reader. Few, since each may be half a megabyte.
const READ_AHEAD: usize = 16;
const SHORTEST_LEASE: Duration = Duration::from_millis(100);
/// A `traceparent` has 55 characters today, and later versions may add some.
const LONGEST_TRACE: usize = 256;

/// One cluster's journal.
#[derive(Clone, Debug)]
pub struct JetStreamLog {
    cluster: String,
    stream: Stream,
    leases: Stream,
    checkpoint_store: Stream,
    pace: Arc<Mutex<Pace>>,
    lease: Duration,
    creates: bool,
    reset_detector: Arc<ResetDetector>,
}

impl JetStreamLog {
    fn new(nats: Nats, cluster: &str, lease: Duration, creates: bool) -> Self {
        Self {
            cluster: cluster.into(),
            stream: Stream { nats: nats.clone(), name: format!("loadline_journal_{cluster}") },
            checkpoint_store: Stream { nats: nats.clone(), name: format!("OBJ_loadline_checkpoints_{cluster}") },
            pace: Arc::default(),
            leases: Stream { nats, name: format!("KV_{LEASE_BUCKET}") },
            lease,
            creates,
            reset_detector: Arc::default(),
        }
    }

    /// The last sequence, and every message up to it, unchecked. It creates nothing.
    pub async fn read_all(&self) -> Result<(u64, mpsc::Receiver<Result<Stored, LogError>>), LogError> {
        self.read_after(0, false).await
    }

    /// The same from a later message. If it `follows`, it does not end.
    pub async fn read_after(
        &self,
        after: u64,
        follows: bool,
    ) -> Result<(u64, mpsc::Receiver<Result<Stored, LogError>>), LogError> {
        self.check_name()?;
        let extent = persist(|| self.stream.info()).await?.state;
        let (last, mut cursor) = (extent.last_seq, Cursor::new(self.clone(), after));
        let receiver = self.feed(move |sender| async move {
            if follows {
                while sender.send(Ok(cursor.next().await?)).await.is_ok() {}
                return Ok(());
            }
            while extent.messages > 0 && cursor.position() < last {
                let at = cursor.position();
                let stalled = |_| anyhow!("NATS has sent nothing after message {at} for {PATIENCE:?}");
                let stored = tokio::time::timeout(PATIENCE, cursor.next()).await.map_err(stalled)??;
                if stored.seq > last || sender.send(Ok(stored)).await.is_err() {
                    break;
                }
            }
            Ok(())
        });
        Ok((last, receiver))
    }

    async fn prepare_to_follow(&self) -> Result<(), LogError> {
        // Streams that exist get this replica's limits only at its takeover, once they are known to be its cluster's.
        self.check_name()?;
        for stream in [&self.stream, &self.checkpoint_store].into_iter().take(1 + usize::from(self.creates)) {
            match persist(|| stream.info()).await {
                Err(Fault::NoStream(_)) if self.creates => self.prepare().await?,
                found => drop(found?),
            }
        }
        // An earlier reader may have been dropped during the very outage in which the stream was replaced.
        if let Some(mark) = self.reset_detector.seen().latest
            && persist(|| mark.fate(&self.stream)).await? == PositionStatus::Lost
        {
            return Err(self.reset_detector.reset());
        }
        Ok(())
    }

    fn entries(&self, after: u64, mut chain: Chain, paced: Option<Self>) -> mpsc::Receiver<Result<Entry, LogError>> {
        let (mut cursor, reset_detector) = (Cursor::new(self.clone(), after), self.reset_detector.clone());
        self.feed(move |sender| async move {
            loop {
                let stored = cursor.next().await?;
                let record = Arc::new(chain.admit(&stored)?);
                if paced.as_ref().is_some_and(|log| !log.pace().note(&record, stored.bytes.len())) {
                    return Err(reset_detector.reset());
                }
                if let Some(hash) = chain.hash_of(stored.role) {
                    reset_detector.saw(JournalPosition { seq: stored.seq, hash });
                }
                if sender.send(Ok(Entry { record, trace: stored.trace })).await.is_err() {
                    return Ok(());
                }
            }
        })
    }

    fn pace(&self) -> MutexGuard<'_, Pace> {
        self.pace.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Runs `read` until it ends, or the receiver is dropped.
    fn feed<T, F>(
        &self,
        read: impl FnOnce(mpsc::Sender<Result<T, LogError>>) -> F,
    ) -> mpsc::Receiver<Result<T, LogError>>
    where
        T: Send + 'static,
        F: Future<Output = Result<(), LogError>> + Send + 'static,
    {
        let (sender, receiver) = mpsc::channel(READ_AHEAD);
        let reading = read(sender.clone());
        let task = async move {
            tokio::select! {
                () = sender.closed() => {}
                outcome = reading => if let Err(error) = outcome {
                    // Fails only if nobody is left to tell.
                    let _ = sender.send(Err(error)).await;
                },
            }
        };
        tokio::spawn(task.instrument(self.span()));
        receiver
    }

    fn span(&self) -> tracing::Span {
        tracing::info_span!(parent: None, "journal", cluster = self.cluster)
    }

    /// Makes sure that the streams are there.
    async fn prepare(&self) -> Result<(), LogError> {
        self.check_name()?;
        if self.creates {
            // The buckets first, so that whoever finds the journal finds them too.
            self.ensure_leases().await?;
            streams::ensure(&self.checkpoint_store, self.stream.nats.limits.checkpoints(self.bucket())).await?;
            let subjects = Role::ALL.map(|role| self.subject(role)).into();
            streams::ensure(&self.stream, self.stream.nats.limits.journal(subjects)).await?;
        } else {
            persist(|| self.stream.info()).await?;
        }
        Ok(())
    }

    async fn ensure_leases(&self) -> anyhow::Result<()> {
        streams::ensure(&self.leases, self.leases.nats.limits.leases()).await
    }

    fn check_name(&self) -> Result<(), LogError> {
        let name = &self.cluster;
        let allowed = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-';
        if (1..=63).contains(&name.len()) && name.bytes().all(allowed) && name.trim_matches('-') == name {
            return Ok(());
        }
        Err(anyhow!("the cluster name {name:?} is not a DNS label: up to 63 of a-z, 0-9 and inner hyphens").into())
    }

    fn subject(&self, role: Role) -> String {
        format!("loadline.v1.{}.{}", self.cluster, role.subject())
    }

    /// `None` for a subject that is no service's.
    fn stored(&self, seq: u64, subject: &str, headers: Option<&HeaderMap>, bytes: Bytes) -> Option<Stored> {
        let token = subject.strip_prefix("loadline.v1.")?.strip_prefix(&self.cluster)?.strip_prefix('.')?;
        let role = Role::ALL.into_iter().find(|role| role.subject() == token)?;
        let trace = headers.and_then(|headers| headers.get(TRACE_HEADER)).map(|value| value.as_str());
        Some(Stored { seq, role, bytes, trace: plausible_trace(trace).map(String::from) })
    }
}

fn plausible_trace(trace: Option<&str>) -> Option<&str> {
    trace.filter(|trace| trace.len() <= LONGEST_TRACE && trace.bytes().all(|byte| byte.is_ascii_graphic()))
}

#[async_trait]
impl Log for JetStreamLog {
    async fn follow(&self) -> Result<mpsc::Receiver<Result<Entry, LogError>>, LogError> {
        self.prepare_to_follow().await?;
        Ok(self.entries(0, Chain::default(), None))
    }

    async fn resume(&self) -> Result<Resumed, LogError> {
        self.prepare_to_follow().await?;
        // First, so that a checkpoint which is recorded meanwhile counts as new.
        let extent = persist(|| self.stream.info()).await?.state;
        let opening = self.open(Start::Latest).await?;
        opening.passed_over.iter().for_each(|why| tracing::error!("{why}"));
        if opening.gap {
            tracing::error!("messages have expired that no checkpoint covers: all begins afresh at the next one");
        }
        *self.pace() = Pace::new(&opening, extent.last_seq, self.stream.nats.limits);
        let (after, chain) = opening.sequel();
        let (entries, last) =
            (self.entries(after, chain, Some(self.clone())), if extent.messages > 0 { extent.last_seq } else { 0 });
        Ok(Resumed { entries, state: opening.state, gap: opening.gap, last })
    }

    fn wants_checkpoint(&self, period: Period, now: Timestamp) -> bool {
        self.pace().is_due(period, now)
    }

    async fn keep(&self, state: State) -> anyhow::Result<Event> {
        let checkpoint = tokio::task::spawn_blocking(move || Checkpoint::of(&state)).await??;
        self.shelve(&checkpoint).await?;
        Ok(Event::Checkpoint { seq: checkpoint.seq, sha256: checkpoint.sha256(), after_gap: self.pace().gap })
    }

    async fn take_over(
        &self,
        role: Role,
        first: &(dyn Fn() -> Draft + Send + Sync),
    ) -> Result<Box<dyn JournalWriter>, LogError> {
        if self.lease < SHORTEST_LEASE {
            return Err(anyhow!("the lease is {:?}, and must be at least {SHORTEST_LEASE:?}", self.lease).into());
        }
        loop {
            self.prepare().await?;
            let tenure = lease::acquire(self, role).await?;
            if let Some(journal_writer) = journal_writer::take_over(self, role, tenure, first).await? {
                return Ok(Box::new(journal_writer));
            }
        }
    }
}
