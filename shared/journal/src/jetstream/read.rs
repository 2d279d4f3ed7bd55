//! Delivers the journal's messages to a reader, as stored or as checked records.

use std::sync::Arc;

use anyhow::anyhow;
use loadline_formats::Stored;
use tokio::sync::mpsc;
use tracing::Instrument;

use super::{
    Chain, JetStreamLog,
    api::{CallError, RETRY_TIMEOUT, with_retries},
    cursor::Cursor,
    reset_detector::{JournalPosition, PositionStatus},
};
use crate::{Entry, LogError};

/// How many messages are buffered for a reader. Few, since each may be half a megabyte.
const READ_AHEAD: usize = 16;

impl JetStreamLog {
    /// Returns the last sequence and every message up to it, unchecked. It creates no stream.
    pub async fn read_all(&self) -> Result<(u64, mpsc::Receiver<Result<Stored, LogError>>), LogError> {
        self.read_after(0, false).await
    }

    /// Like [`Self::read_all`], from a later message. With `follows`, it never ends.
    pub async fn read_after(
        &self,
        after: u64,
        follows: bool,
    ) -> Result<(u64, mpsc::Receiver<Result<Stored, LogError>>), LogError> {
        self.check_name()?;
        let stream_state = with_retries(|| self.stream.info()).await?.state;
        let (last, mut cursor) = (stream_state.last_seq, Cursor::new(self.clone(), after));
        let receiver = self.feed(move |sender| async move {
            if follows {
                while sender.send(Ok(cursor.next().await?)).await.is_ok() {}
                return Ok(());
            }
            while stream_state.messages > 0 && cursor.position() < last {
                let at = cursor.position();
                let stalled = |_| anyhow!("NATS has sent nothing after message {at} for {RETRY_TIMEOUT:?}");
                let stored = tokio::time::timeout(RETRY_TIMEOUT, cursor.next()).await.map_err(stalled)??;
                if stored.seq > last || sender.send(Ok(stored)).await.is_err() {
                    break;
                }
            }
            Ok(())
        });
        Ok((last, receiver))
    }

    pub(super) async fn prepare_to_follow(&self) -> Result<(), LogError> {
        // Existing streams get this replica's limits only when it becomes the leader, once they are known to belong to
        // its cluster.
        self.check_name()?;
        for stream in [&self.stream, &self.checkpoint_store].into_iter().take(1 + usize::from(self.creates_streams)) {
            match with_retries(|| stream.info()).await {
                Err(CallError::NoStream(_)) if self.creates_streams => self.ensure_streams().await?,
                found => drop(found?),
            }
        }
        // An earlier reader may have been dropped during the very outage in which the stream was replaced.
        if let Some(position) = self.reset_detector.progress().latest
            && with_retries(|| position.status(&self.stream)).await? == PositionStatus::Lost
        {
            return Err(self.reset_detector.reset());
        }
        Ok(())
    }

    pub(super) fn entries(
        &self,
        after: u64,
        mut chain: Chain,
        checkpointed: Option<Self>,
    ) -> mpsc::Receiver<Result<Entry, LogError>> {
        let (mut cursor, reset_detector) = (Cursor::new(self.clone(), after), self.reset_detector.clone());
        self.feed(move |sender| async move {
            loop {
                let stored = cursor.next().await?;
                let record = Arc::new(chain.admit(&stored)?);
                if let Some(log) = &checkpointed {
                    let may_continue = log.checkpoint_schedule().observe(&record, stored.bytes.len());
                    if !may_continue {
                        return Err(reset_detector.reset());
                    }
                }
                if let Some(hash) = chain.hash_of(stored.role) {
                    reset_detector.record_read(JournalPosition { seq: stored.seq, hash });
                }
                if sender.send(Ok(Entry { record, trace: stored.trace })).await.is_err() {
                    return Ok(());
                }
            }
        })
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
}
