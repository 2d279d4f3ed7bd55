//! Notices that a stream was wiped or restored.

use std::{
    sync::{Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use loadline_formats::{Hash, hash};

use super::api::{CallError, Stream};
use crate::LogError;

/// The stream's leader may be a moment behind the NATS replica that a message was read from.
const RECHECK_DELAY: Duration = Duration::from_millis(250);

/// A message that is known to have been stored.
#[derive(Clone, Copy, Debug)]
pub(super) struct JournalPosition {
    pub seq: u64,
    pub hash: Hash,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum PositionStatus {
    Kept,
    /// Retention has removed every message up to this one.
    Expired {
        through: u64,
    },
    Lost,
}

impl JournalPosition {
    pub(super) fn of(seq: u64, bytes: &[u8]) -> Self {
        Self { seq, hash: hash(bytes) }
    }

    pub(super) async fn status(self, stream: &Stream) -> Result<PositionStatus, CallError> {
        match self.check_once(stream).await? {
            PositionStatus::Lost => {
                tokio::time::sleep(RECHECK_DELAY).await;
                self.check_once(stream).await
            }
            status => Ok(status),
        }
    }

    async fn check_once(self, stream: &Stream) -> Result<PositionStatus, CallError> {
        let found = async {
            if let Some(message) = stream.at(self.seq).await? {
                return Ok(if hash(&message.payload) == self.hash {
                    PositionStatus::Kept
                } else {
                    PositionStatus::Lost
                });
            }
            let first = stream.info().await?.state.first_seq;
            Ok(if first > self.seq { PositionStatus::Expired { through: first - 1 } } else { PositionStatus::Lost })
        };
        match found.await {
            Err(CallError::NoStream(_)) => Ok(PositionStatus::Lost),
            other => other,
        }
    }
}

/// Lets a journal's readers tell its writers of a reset. A writer cannot always detect one itself, since its own last
/// message may survive a restore.
#[derive(Debug, Default)]
pub(super) struct ResetDetector(Mutex<ReadProgress>);

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct ReadProgress {
    pub latest: Option<JournalPosition>,
    pub resets: u64,
}

impl ResetDetector {
    pub(super) fn progress(&self) -> ReadProgress {
        *self.lock()
    }

    pub(super) fn record_read(&self, position: JournalPosition) {
        let mut progress = self.lock();
        if progress.latest.is_none_or(|latest| latest.seq < position.seq) {
            progress.latest = Some(position);
        }
    }

    /// Records a reset, which stops every writer that is open now.
    pub(super) fn reset(&self) -> LogError {
        let mut progress = self.lock();
        *progress = ReadProgress { latest: None, resets: progress.resets + 1 };
        LogError::Reset
    }

    fn lock(&self) -> MutexGuard<'_, ReadProgress> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
