//! The journal in memory, with leases and fencing.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
    time::Duration,
};

use async_trait::async_trait;
use loadline_formats::Draft;
use loadline_journal::{Entry, JournalWriter, Lease, Log, LogError, Resumed};
use loadline_state::{Event, Record, Role, State};
use tokio::{
    sync::{Notify, mpsc},
    task::JoinSet,
    time::Instant,
};

use crate::{lock, process::Process};

/// Each write takes this long, so that services interleave as they do on a network.
const LATENCY: Duration = Duration::from_millis(1);
/// How long a writer tries while the journal is down.
const WRITE_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Clone)]
pub(crate) struct MemoryLog {
    stream: Arc<Mutex<Stream>>,
    /// Not a `watch` channel, which wakes its readers in a random order.
    changed: Arc<Notify>,
    lease: Duration,
    /// The process that this connection belongs to.
    process: Process,
}

#[derive(Default)]
struct Stream {
    entries: Vec<Entry>,
    /// How often it has been wiped.
    generation: u32,
    last: BTreeMap<Role, u64>,
    /// Each lease's holder, known by its first message, and when the lease can next be taken.
    leases: BTreeMap<Role, (u64, Instant)>,
    down_until: Option<Instant>,
    unfenced: bool,
}

impl Stream {
    fn outage(&self) -> Option<Instant> {
        self.down_until.filter(|until| Instant::now() < *until)
    }
}

impl MemoryLog {
    pub(crate) fn new(lease: Duration) -> Self {
        Self { stream: Arc::default(), changed: Arc::default(), lease, process: Process::default() }
    }

    pub(crate) fn connection_of(&self, process: &Process) -> Self {
        Self { process: process.clone(), ..self.clone() }
    }

    pub(crate) fn go_down(&self, length: Duration) {
        lock(&self.stream).down_until = Some(Instant::now() + length);
    }

    pub(crate) fn disable_fencing(&self) {
        lock(&self.stream).unfenced = true;
    }

    async fn until_up(&self) {
        while let Some(until) = { lock(&self.stream).outage() } {
            tokio::time::sleep_until(until).await;
        }
    }

    /// Renews the lease until another replica has it.
    async fn keep_renewing(self, role: Role, holder: u64, generation: u32, lease: Lease) {
        loop {
            tokio::time::sleep(self.lease / 3).await;
            self.until_up().await;
            tokio::time::sleep(LATENCY * 4).await;
            let mut stream = lock(&self.stream);
            if stream.generation != generation || stream.leases.get(&role).is_none_or(|(current, _)| *current != holder)
            {
                return lease.lose();
            }
            stream.leases.insert(role, (holder, Instant::now() + self.lease));
            lease.extend(Instant::now() + self.lease * 9 / 10);
        }
    }

    pub(crate) fn records(&self, from: usize) -> Vec<Arc<Record>> {
        lock(&self.stream).entries.iter().skip(from).map(|entry| Arc::clone(&entry.record)).collect()
    }

    /// Waits for such an event to be stored.
    pub(crate) async fn next_event(&self, wanted: impl Fn(&Event) -> bool) -> Event {
        let mut read = lock(&self.stream).entries.len();
        loop {
            self.changed.notified().await;
            let records = self.records(read);
            read += records.len();
            if let Some(event) = records.iter().flat_map(|record| &record.events).find(|event| wanted(event)) {
                return event.clone();
            }
        }
    }

    /// Restores the journal to a backup of its first `messages` messages.
    pub(crate) fn restore(&self, messages: usize) {
        let mut stream = lock(&self.stream);
        stream.entries.truncate(messages);
        stream.last = stream.entries.iter().map(|entry| (entry.record.role, entry.record.seq)).collect();
        stream.leases.clear();
        stream.generation += 1;
        self.changed.notify_waiters();
    }

    fn store(&self, stream: &mut Stream, role: Role, draft: Draft) -> u64 {
        let seq = stream.entries.len() as u64 + 1;
        let record = Record { seq, role, now: draft.now, basis: draft.basis, events: draft.events };
        stream.entries.push(Entry { record: Arc::new(record), trace: draft.trace });
        stream.last.insert(role, seq);
        self.changed.notify_waiters();
        seq
    }

    async fn feed(self, reader: mpsc::Sender<Result<Entry, LogError>>, generation: u32) {
        for next in 0.. {
            let entry = loop {
                self.until_up().await;
                let changed = self.changed.notified();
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
                    () = changed => {}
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

    async fn resume(&self) -> Result<Resumed, LogError> {
        let last = self.records(0).len() as u64;
        Ok(Resumed { state: State::default(), entries: self.follow().await?, gap: false, last })
    }

    async fn become_leader(
        &self,
        role: Role,
        first: &(dyn Fn() -> Draft + Send + Sync),
    ) -> Result<Box<dyn JournalWriter>, LogError> {
        loop {
            self.until_up().await;
            tokio::time::sleep(LATENCY).await;
            {
                let mut stream = lock(&self.stream);
                if stream.leases.get(&role).is_none_or(|(_, free_at)| *free_at <= Instant::now()) {
                    let (holder, generation) = (self.store(&mut stream, role, first()), stream.generation);
                    stream.leases.insert(role, (holder, Instant::now() + self.lease));
                    let lease = Lease::until(Instant::now() + self.lease * 9 / 10);
                    let mut renewal = JoinSet::new();
                    renewal.spawn(self.process.clone().run_freezable(self.clone().keep_renewing(
                        role,
                        holder,
                        generation,
                        lease.clone(),
                    )));
                    let log = self.clone();
                    return Ok(Box::new(MemoryWriter {
                        log,
                        role,
                        holder,
                        last: holder,
                        generation,
                        lease,
                        _renewal: renewal,
                    }));
                }
            }
            tokio::time::sleep(self.lease / 10).await;
        }
    }
}

struct MemoryWriter {
    log: MemoryLog,
    role: Role,
    holder: u64,
    last: u64,
    generation: u32,
    lease: Lease,
    _renewal: JoinSet<()>,
}

#[async_trait]
impl JournalWriter for MemoryWriter {
    fn last(&self) -> u64 {
        self.last
    }

    fn lease(&self) -> Lease {
        self.lease.clone()
    }

    async fn append(&mut self, draft: Draft) -> Result<(), LogError> {
        self.log.process.before_write();
        tokio::time::sleep(LATENCY).await;
        if tokio::time::timeout(WRITE_TIMEOUT, self.log.until_up()).await.is_err() {
            return Err(anyhow::anyhow!("the journal is down").into());
        }
        let mut stream = lock(&self.log.stream);
        if stream.generation != self.generation {
            return Err(LogError::Reset);
        }
        if stream.last.get(&self.role) != Some(&self.last) && !stream.unfenced {
            return Err(LogError::LeadershipLost);
        }
        self.last = self.log.store(&mut stream, self.role, draft);
        Ok(())
    }

    async fn release(self: Box<Self>) {
        let mut stream = lock(&self.log.stream);
        if stream.generation == self.generation && stream.outage().is_none() {
            stream.leases.retain(|role, (holder, _)| (*role, *holder) != (self.role, self.holder));
        }
    }
}

impl Drop for MemoryWriter {
    fn drop(&mut self) {
        self.lease.lose();
    }
}
