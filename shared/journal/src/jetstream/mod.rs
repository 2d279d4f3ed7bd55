//! The journal on NATS JetStream. `docs/reference/journal.md` describes the protocols.

mod api;
mod chain;
mod checkpoint_schedule;
mod checkpoint_store;
mod config;
mod connect;
mod cursor;
mod handle;
mod inbox;
mod journal_writer;
mod lease;
mod login;
mod read;
mod reset_detector;
mod start;
mod stats;
mod stream_config;
mod streams;

use std::time::Duration;

use anyhow::anyhow;
use async_trait::async_trait;
use loadline_formats::{Checkpoint, Draft};
use loadline_state::{Event, Role, State};
use loadline_types::{Period, Timestamp};
use tokio::sync::mpsc;

use self::{api::with_retries, checkpoint_schedule::CheckpointSchedule};
use crate::{Entry, JournalWriter, Log, LogError, Resumed};

pub use self::{
    chain::Chain,
    config::{NatsConfig, Tls},
    connect::Nats,
    handle::JetStreamLog,
    inbox::JetStreamInbox,
    login::LoginFault,
    start::{Start, StartingState},
    stats::JournalStats,
};

const MIN_LEASE_PERIOD: Duration = Duration::from_millis(100);

#[async_trait]
impl Log for JetStreamLog {
    async fn follow(&self) -> Result<mpsc::Receiver<Result<Entry, LogError>>, LogError> {
        self.prepare_to_follow().await?;
        Ok(self.entries(0, Chain::default(), None))
    }

    async fn resume(&self) -> Result<Resumed, LogError> {
        self.prepare_to_follow().await?;
        // Read first, so that a checkpoint which is recorded meanwhile counts as new.
        let stream_state = with_retries(|| self.stream.info()).await?.state;
        let starting_state = self.open(Start::Latest).await?;
        starting_state.passed_over.iter().for_each(|why| tracing::error!("{why}"));
        if starting_state.gap {
            tracing::error!("messages have expired that no checkpoint covers: all begins afresh at the next one");
        }
        *self.checkpoint_schedule() =
            CheckpointSchedule::new(&starting_state, stream_state.last_seq, self.stream.nats.limits);
        let (after, chain) = starting_state.continuation();
        let (entries, last) = (
            self.entries(after, chain, Some(self.clone())),
            if stream_state.messages > 0 { stream_state.last_seq } else { 0 },
        );
        Ok(Resumed { entries, state: starting_state.state, gap: starting_state.gap, last })
    }

    fn wants_checkpoint(&self, period: Period, now: Timestamp) -> bool {
        self.checkpoint_schedule().is_due(period, now)
    }

    async fn store_checkpoint(&self, state: State) -> anyhow::Result<Event> {
        let checkpoint = tokio::task::spawn_blocking(move || Checkpoint::of(&state)).await??;
        self.store_checkpoint(&checkpoint).await?;
        Ok(Event::Checkpoint {
            seq: checkpoint.seq,
            sha256: checkpoint.sha256(),
            after_gap: self.checkpoint_schedule().gap,
        })
    }

    async fn become_leader(
        &self,
        role: Role,
        first: &(dyn Fn() -> Draft + Send + Sync),
    ) -> Result<Box<dyn JournalWriter>, LogError> {
        if self.lease_period < MIN_LEASE_PERIOD {
            return Err(
                anyhow!("the lease is {:?}, and must be at least {MIN_LEASE_PERIOD:?}", self.lease_period).into()
            );
        }
        loop {
            self.ensure_streams().await?;
            let lease_guard = lease::acquire(self, role).await?;
            if let Some(journal_writer) = journal_writer::become_leader(self, role, lease_guard, first).await? {
                return Ok(Box::new(journal_writer));
            }
        }
    }
}
