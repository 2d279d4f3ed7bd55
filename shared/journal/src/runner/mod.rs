//! The one loop that every service runs, on JetStream and in the simulator.

mod checkpoints;
mod effects;
mod leader_loop;
mod monitor;
mod review;
mod traces;

use std::{panic::AssertUnwindSafe, sync::Arc, time::Duration};

use futures::FutureExt;
use loadline_retry::Retry;
use loadline_state::{Event, Service, Settings};
use tokio::{sync::watch, time::Instant};
use tokio_util::sync::CancellationToken;

use self::{
    leader_loop::{LeaderLoop, Reader},
    traces::Traces,
};
use crate::{Clock, Draft, EffectRunner, Log, LogError, Resumed};

pub use self::monitor::Monitor;

/// How one replica of one service stands in one cluster.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum LeaderStatus {
    #[default]
    Starting,
    /// Following the journal, and ready to take over.
    Standby,
    Active,
    /// It cannot use the journal, for this reason, and keeps trying.
    Cut(String),
}

/// One replica of a service, for one cluster.
pub struct Runner<S: Service> {
    pub log: Arc<dyn Log>,
    pub effect_runner: Arc<dyn EffectRunner<S::Effect>>,
    pub settings: Settings,
    pub clock: Clock,
    pub leader_status: watch::Sender<LeaderStatus>,
    pub monitor: Option<Arc<dyn Monitor>>,
}

impl<S: Service> Runner<S> {
    /// Runs until stopped. After any failure it starts afresh from the journal.
    pub async fn run(self, stop: CancellationToken) {
        let (first, longest) = (Duration::from_millis(50), Duration::from_secs(5));
        let mut retry =
            if self.clock.is_virtual() { Retry::steady(first, longest) } else { Retry::new(first, longest) };
        let mut was_reset = false;
        loop {
            let began = Instant::now();
            // A fault in one cluster's decisions must not stop the other clusters'.
            let attempt = AssertUnwindSafe(self.attempt(&mut was_reset, &stop)).catch_unwind().await;
            let error = match attempt {
                Ok(Ok(())) => return,
                Ok(Err(error)) => error,
                Err(_) => LogError::Unavailable(anyhow::anyhow!("{} panicked", S::ROLE)),
            };
            was_reset |= matches!(error, LogError::Reset);
            self.cut_off(error);
            if began.elapsed() > longest * 4 {
                retry.reset();
            }
            if stop.run_until_cancelled(tokio::time::sleep(retry.next_delay())).await.is_none() {
                return;
            }
        }
    }

    fn cut_off(&self, error: LogError) {
        let cause = format!("{:#}", anyhow::Error::from(error));
        if self.leader_status.send_replace(LeaderStatus::Cut(cause.clone())) != LeaderStatus::Cut(cause.clone()) {
            tracing::warn!("{cause}");
        }
    }

    /// Reads whose journal it is before asking for its lease, and only reads for as long as it is another cluster's.
    async fn await_admission(&self, reader: &mut Reader, last: u64) -> Result<(), LogError> {
        // The last message may expire meanwhile. The identity is checked again after the takeover.
        let longest = self.settings.periods.lease.into();
        tokio::time::timeout(longest, reader.fold_until(last)).await.unwrap_or(Ok(()))?;
        while let Err(refusal) = reader.admits(&self.settings) {
            self.cut_off(refusal);
            reader.fold_next().await?;
        }
        Ok(())
    }

    async fn attempt(&self, was_reset: &mut bool, stop: &CancellationToken) -> Result<(), LogError> {
        let Some(resumed) = stop.run_until_cancelled(self.log.resume()).await else { return Ok(()) };
        let Resumed { state, entries, gap, last } = resumed?;
        // Counted from here, as NATS may have been down for long. A standby that takes over much later has no news.
        let (resumed_at, reset) = (Instant::now(), gap || *was_reset);
        *was_reset = reset;
        let news_for = Duration::from(self.settings.periods.after_reset + self.settings.periods.lease.times(2));
        let mut reader = Reader::new(entries, state, Traces::new(self.monitor.clone()));
        let Some(admitted) = stop.run_until_cancelled(self.await_admission(&mut reader, last)).await else {
            return Ok(());
        };
        admitted?;
        self.leader_status.send_replace(LeaderStatus::Standby);

        let took_over = || Event::BecameLeader {
            settings: self.settings.clone(),
            after_reset: reset && resumed_at.elapsed() < news_for,
        };
        let first = || Draft { now: self.clock.now(), basis: None, events: vec![took_over()], trace: None };
        let mut taking_over = self.log.take_over(S::ROLE, &first);
        let journal_writer = loop {
            tokio::select! {
                biased;
                () = stop.cancelled() => return Ok(()),
                journal_writer = &mut taking_over => break journal_writer?,
                folded = reader.fold_next() => folded.and_then(|()| reader.admits(&self.settings))?,
            }
        };
        *was_reset = false;
        tracing::info!("{}", took_over().sentence());
        LeaderLoop::new(self, reader, journal_writer).run(stop).await
    }
}
