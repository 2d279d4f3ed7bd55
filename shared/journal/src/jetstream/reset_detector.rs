//! Notices that a stream was wiped or restored.

use std::{
    sync::{Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use super::api::{Fault, Stream};
use crate::{
    LogError,
    envelope::{Hash, hash},
};

/// A leader may be a moment behind the replica that a message was read from.
const SECOND_LOOK: Duration = Duration::from_millis(250);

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

    pub(super) async fn fate(self, stream: &Stream) -> Result<PositionStatus, Fault> {
        match self.look(stream).await? {
            PositionStatus::Lost => {
                tokio::time::sleep(SECOND_LOOK).await;
                self.look(stream).await
            }
            fate => Ok(fate),
        }
    }

    async fn look(self, stream: &Stream) -> Result<PositionStatus, Fault> {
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
            Err(Fault::NoStream(_)) => Ok(PositionStatus::Lost),
            other => other,
        }
    }
}

/// What a journal's readers tell its writers. A quiet writer's own last message may well survive a restore.
#[derive(Debug, Default)]
pub(super) struct ResetDetector(Mutex<Seen>);

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Seen {
    pub latest: Option<JournalPosition>,
    pub resets: u64,
}

impl ResetDetector {
    pub(super) fn seen(&self) -> Seen {
        *self.lock()
    }

    pub(super) fn saw(&self, mark: JournalPosition) {
        let mut seen = self.lock();
        if seen.latest.is_none_or(|latest| latest.seq < mark.seq) {
            seen.latest = Some(mark);
        }
    }

    /// Stops the pens that are open now.
    pub(super) fn reset(&self) -> LogError {
        let mut seen = self.lock();
        *seen = Seen { latest: None, resets: seen.resets + 1 };
        LogError::Reset
    }

    fn lock(&self) -> MutexGuard<'_, Seen> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
