//! Stores checkpoints in the background, one at a time, from a copy of the state.

use std::{sync::Arc, time::Duration};

use loadline_state::{Event, State};
use tokio::{task::JoinSet, time::Instant};
use tracing::Instrument;

use crate::Log;

const AFTER_FAILURE: Duration = Duration::from_secs(30);

#[derive(Default)]
pub(super) struct Checkpoints {
    running: JoinSet<anyhow::Result<Event>>,
    failed: Option<Instant>,
}

impl Checkpoints {
    pub(super) fn start_if(&mut self, due: bool, log: &Arc<dyn Log>, state: &State) {
        if due && self.running.is_empty() && self.failed.is_none_or(|failed| failed.elapsed() > AFTER_FAILURE) {
            let (log, copy) = (log.clone(), state.clone());
            self.running.spawn(async move { log.store_checkpoint(copy).await }.in_current_span());
        }
    }

    /// Waits for a checkpoint to be stored, and returns the event that records it. Safe to cancel.
    pub(super) async fn stored(&mut self) -> Event {
        while let Some(joined) = self.running.join_next().await {
            match joined.map_err(anyhow::Error::from).flatten() {
                Ok(event) => return event,
                Err(error) => {
                    tracing::error!("cannot store a checkpoint: {error:#}");
                    self.failed = Some(Instant::now());
                }
            }
        }
        std::future::pending().await
    }
}
