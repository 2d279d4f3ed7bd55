//! The journal in memory, with leases and fencing.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
    time::Duration,
};

use async_trait::async_trait;
use loadline_journal::{Draft, Entry, Lease, Log, LogError, Pen};
use loadline_model::{Event, Record, Role};
use tokio::{
    sync::{mpsc, watch},
    time::Instant,
};

use crate::lock;

/// Each write takes this long, so that services interleave as they do on a network.
const LATENCY: Duration = Duration::from_millis(1);
/// A lease that is held needs no renewal here; one that is dropped runs out a period later.
const FOR_EVER: Duration = Duration::from_secs(10 * 365 * 86_400);

#[derive(Clone)]
pub(crate) struct MemoryLog {
    stream: Arc<Mutex<Stream>>,
    changed: watch::Sender<()>,
    lease: Duration,
}

#[derive(Default)]
struct Stream {
    entries: Vec<Entry>,
    /// How often it has been wiped.
    generation: u32,
    last: BTreeMap<Role, u64>,
    /// When each lease can next be taken.
    free_at: BTreeMap<Role, Instant>,
}

impl MemoryLog {
    pub(crate) fn new(lease: Duration) -> Self {
        Self { stream: Arc::default(), changed: watch::Sender::new(()), lease }
    }

    pub(crate) fn records(&self, from: usize) -> Vec<Arc<Record>> {
        lock(&self.stream).entries.iter().skip(from).map(|entry| Arc::clone(&entry.record)).collect()
    }

    /// Waits for such an event to be stored.
    pub(crate) async fn next_event(&self, wanted: impl Fn(&Event) -> bool) -> Event {
        let mut changed = self.changed.subscribe();
        let mut read = lock(&self.stream).entries.len();
        loop {
            let _ = changed.changed().await;
            let records = self.records(read);
            read += records.len();
            if let Some(event) = records.iter().flat_map(|record| &record.events).find(|event| wanted(event)) {
                return event.clone();
            }
        }
    }

    pub(crate) fn wipe(&self) {
        let mut stream = lock(&self.stream);
        *stream = Stream { generation: stream.generation + 1, ..Stream::default() };
        self.changed.send_replace(());
    }

    fn store(&self, stream: &mut Stream, role: Role, draft: Draft) -> u64 {
        let seq = stream.entries.len() as u64 + 1;
        let record = Record { seq, role, now: draft.now, basis: draft.basis, events: draft.events };
        stream.entries.push(Entry { record: Arc::new(record), trace: draft.trace });
        stream.last.insert(role, seq);
        self.changed.send_replace(());
        seq
    }

    async fn feed(self, reader: mpsc::Sender<Result<Entry, LogError>>, generation: u32) {
        let mut changed = self.changed.subscribe();
        for next in 0.. {
            let entry = loop {
                changed.mark_unchanged();
                let found = {
                    let stream = lock(&self.stream);
                    if stream.generation == generation {
                        Ok(stream.entries.get(next).cloned())
                    } else {
                        Err(LogError::Reset)
                    }
                };
                if let Some(entry) = found.transpose() {
                    break entry;
                }
                tokio::select! {
                    biased;
                    () = reader.closed() => return,
                    _ = changed.changed() => {}
                }
            };
            let last = entry.is_err();
            if reader.send(entry).await.is_err() || last {
                return;
            }
        }
    }
}

#[async_trait]
impl Log for MemoryLog {
    async fn follow(&self) -> Result<mpsc::Receiver<Result<Entry, LogError>>, LogError> {
        let (sender, receiver) = mpsc::channel(256);
        tokio::spawn(self.clone().feed(sender, lock(&self.stream).generation));
        Ok(receiver)
    }

    async fn take_over(&self, role: Role, first: &(dyn Fn() -> Draft + Send + Sync)) -> Result<Box<dyn Pen>, LogError> {
        loop {
            tokio::time::sleep(LATENCY).await;
            {
                let mut stream = lock(&self.stream);
                if stream.free_at.get(&role).is_none_or(|free_at| *free_at <= Instant::now()) {
                    stream.free_at.insert(role, Instant::now() + FOR_EVER);
                    let last = self.store(&mut stream, role, first());
                    let lease = Lease::until(Instant::now() + FOR_EVER);
                    let (log, generation) = (self.clone(), stream.generation);
                    return Ok(Box::new(MemoryPen { log, role, last, generation, lease, lingers: self.lease }));
                }
            }
            tokio::time::sleep(self.lease / 10).await;
        }
    }
}

struct MemoryPen {
    log: MemoryLog,
    role: Role,
    last: u64,
    generation: u32,
    lease: Lease,
    /// How long the lease outlasts the pen.
    lingers: Duration,
}

#[async_trait]
impl Pen for MemoryPen {
    fn last(&self) -> u64 {
        self.last
    }

    fn lease(&self) -> Lease {
        self.lease.clone()
    }

    async fn append(&mut self, draft: Draft) -> Result<(), LogError> {
        tokio::time::sleep(LATENCY).await;
        let mut stream = lock(&self.log.stream);
        if stream.generation != self.generation {
            return Err(LogError::Reset);
        }
        if stream.last.get(&self.role) != Some(&self.last) {
            return Err(LogError::Deposed);
        }
        self.last = self.log.store(&mut stream, self.role, draft);
        Ok(())
    }

    async fn release(mut self: Box<Self>) {
        self.lingers = Duration::ZERO;
    }
}

impl Drop for MemoryPen {
    fn drop(&mut self) {
        self.lease.lose();
        let mut stream = lock(&self.log.stream);
        if stream.generation == self.generation && stream.last.get(&self.role) == Some(&self.last) {
            stream.free_at.insert(self.role, Instant::now() + self.lingers);
        }
    }
}
