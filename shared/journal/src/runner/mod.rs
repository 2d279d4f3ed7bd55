//! Runs a replica of any service, on JetStream and in the simulator: follow the journal, win the leader election, and
//! start again after a failure.

mod checkpoints;
mod effects;
mod leader_loop;
mod monitor;
mod reader;
mod replica;
mod review;
mod traces;

use std::{panic::AssertUnwindSafe, time::Duration};

use futures::FutureExt;
use loadline_formats::Draft;
use loadline_retry::Retry;
use loadline_state::{Event, Service};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use self::{leader_loop::LeaderLoop, reader::JournalReader, traces::Traces};
use crate::{LogError, Resumed};

pub use self::{
    monitor::Monitor,
    replica::{LeaderStatus, Runner},
};

impl<S: Service> Runner<S> {
    /// Runs until stopped. After any failure it starts afresh from the journal.
    pub async fn run(self, stop: CancellationToken) {
        let (first, longest) = (Duration::from_millis(50), Duration::from_secs(5));
        let mut retry =
            if self.clock.is_virtual() { Retry::without_jitter(first, longest) } else { Retry::new(first, longest) };
        let mut was_reset = false;
        loop {
            let began = Instant::now();
            // A panic in one cluster's decisions must not stop the other clusters'.
            let attempt = AssertUnwindSafe(self.attempt(&mut was_reset, &stop)).catch_unwind().await;
            let error = match attempt {
                Ok(Ok(())) => return,
                Ok(Err(error)) => error,
                Err(_) => LogError::Unavailable(anyhow::anyhow!("{} panicked", S::ROLE)),
            };
            was_reset |= matches!(error, LogError::Reset);
            self.report_unavailable(error);
            if began.elapsed() > longest * 4 {
                retry.reset();
            }
            if stop.run_until_cancelled(tokio::time::sleep(retry.next_delay())).await.is_none() {
                return;
            }
        }
    }

    fn report_unavailable(&self, error: LogError) {
        let cause = format!("{:#}", anyhow::Error::from(error));
        if self.leader_status.send_replace(LeaderStatus::Cut(cause.clone())) != LeaderStatus::Cut(cause.clone()) {
            tracing::warn!("{cause}");
        }
    }

    /// Checks which cluster the journal belongs to before the replica asks for its lease. While it is another
    /// cluster's, the replica only reads.
    async fn wait_for_own_journal(&self, reader: &mut JournalReader, last: u64) -> Result<(), LogError> {
        // The last message may expire meanwhile. The identity is checked again after the election.
        let longest = self.settings.periods.lease.into();
        tokio::time::timeout(longest, reader.fold_until(last)).await.unwrap_or(Ok(()))?;
        while let Err(refusal) = reader.check_identity(&self.settings) {
            self.report_unavailable(refusal);
            reader.fold_next().await?;
        }
        Ok(())
    }

    async fn attempt(&self, was_reset: &mut bool, stop: &CancellationToken) -> Result<(), LogError> {
        let Some(resumed) = stop.run_until_cancelled(self.log.resume()).await else { return Ok(()) };
        let Resumed { state, entries, gap, last } = resumed?;
        // The window for reporting a reset starts here, as NATS may have been down for long. A standby that is elected
        // much later does not report it.
        let (resumed_at, reset) = (Instant::now(), gap || *was_reset);
        *was_reset = reset;
        let reset_window = Duration::from(self.settings.periods.after_reset + self.settings.periods.lease.times(2));
        let mut reader = JournalReader::new::<S>(entries, state, Traces::new(self.monitor.clone()));
        let Some(identity_checked) = stop.run_until_cancelled(self.wait_for_own_journal(&mut reader, last)).await
        else {
            return Ok(());
        };
        identity_checked?;
        self.leader_status.send_replace(LeaderStatus::Standby);

        let became_leader = || Event::BecameLeader {
            settings: self.settings.clone(),
            after_reset: reset && resumed_at.elapsed() < reset_window,
        };
        let first = || Draft { now: self.clock.now(), basis: None, events: vec![became_leader()], trace: None };
        let mut election = self.log.become_leader(S::ROLE, &first);
        let journal_writer = loop {
            tokio::select! {
                biased;
                () = stop.cancelled() => return Ok(()),
                journal_writer = &mut election => break journal_writer?,
                folded = reader.fold_next() => folded.and_then(|()| reader.check_identity(&self.settings))?,
            }
        };
        *was_reset = false;
        tracing::info!("{}", became_leader().sentence());
        LeaderLoop::new(self, reader, journal_writer).run(stop).await
    }
}
