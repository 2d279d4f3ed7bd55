//! The traits through which the service loop uses a journal. JetStream and the simulator implement them.

use std::sync::Arc;

use async_trait::async_trait;
use loadline_formats::{Draft, Unreadable};
use loadline_state::{Event, Record, Role, State};
use loadline_types::{Period, Timestamp};
use tokio::{
    sync::{mpsc, watch},
    time::Instant,
};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    pub record: Arc<Record>,
    pub trace: Option<String>,
}

#[derive(Debug, thiserror::Error)]
pub enum LogError {
    #[error("another replica has become the leader")]
    LeadershipLost,
    #[error("the journal was wiped or restored, so everything is read afresh")]
    Reset,
    #[error("{0}")]
    AnotherCluster(String),
    #[error(transparent)]
    Unreadable(#[from] Unreadable),
    #[error(transparent)]
    Unavailable(#[from] anyhow::Error),
}

/// A state, and every message after it, without end.
pub struct Resumed {
    pub state: State,
    pub entries: mpsc::Receiver<Result<Entry, LogError>>,
    /// Messages between `state` and `entries` have expired.
    pub gap: bool,
    /// The journal's last message when it was opened, or 0 if it held none.
    pub last: u64,
}

/// One cluster's journal.
#[async_trait]
pub trait Log: Send + Sync {
    /// Every message in order, from the first, without end. An error is the last thing sent.
    async fn follow(&self) -> Result<mpsc::Receiver<Result<Entry, LogError>>, LogError>;

    /// Reads from the newest good checkpoint, if the journal keeps any.
    async fn resume(&self) -> Result<Resumed, LogError> {
        Ok(Resumed { state: State::default(), entries: self.follow().await?, gap: false, last: 0 })
    }

    /// Whether a checkpoint is due, given what has been read since [`Self::resume`]. `period` is the longest time
    /// between two checkpoints.
    fn wants_checkpoint(&self, _period: Period, _now: Timestamp) -> bool {
        false
    }

    /// Stores a checkpoint, and gives the event that is to record it.
    async fn store_checkpoint(&self, _state: State) -> anyhow::Result<Event> {
        anyhow::bail!("this journal keeps no checkpoints")
    }

    /// Waits until this replica is elected leader for `role`, and appends `first()`. Safe to cancel.
    async fn become_leader(
        &self,
        role: Role,
        first: &(dyn Fn() -> Draft + Send + Sync),
    ) -> Result<Box<dyn JournalWriter>, LogError>;
}

/// The leader's handle for appending to its subject. Dropping it lets the lease expire.
#[async_trait]
pub trait JournalWriter: Send {
    /// The sequence of its last message.
    fn last(&self) -> u64;

    fn lease(&self) -> Lease;

    /// Stores the message exactly once. After an error the writer must not be used again.
    async fn append(&mut self, draft: Draft) -> Result<(), LogError>;

    /// Gives up the lease, so that another replica need not wait for it to run out.
    async fn release(self: Box<Self>);
}

/// Tells whether this replica is still the leader, and so may call Kubernetes and the cloud.
#[derive(Clone, Debug)]
pub struct Lease(watch::Sender<Option<Instant>>);

impl Lease {
    pub fn until(deadline: Instant) -> Self {
        Self(watch::Sender::new(Some(deadline)))
    }

    /// Has no effect on a lease that was lost.
    pub fn extend(&self, deadline: Instant) {
        self.0.send_modify(|current| *current = current.map(|_| deadline));
    }

    pub fn lose(&self) {
        self.0.send_replace(None);
    }

    /// False while a renewal is overdue, though one may yet succeed.
    pub fn is_valid(&self) -> bool {
        self.0.borrow().is_some_and(|deadline| Instant::now() < deadline)
    }

    pub async fn lost(&self) {
        // This handle is itself a sender, so the channel cannot close.
        let _ = self.0.subscribe().wait_for(Option::is_none).await;
    }
}
