//! The loop that a replica runs while it is the leader: fold, decide, record, and start effects.

use std::{collections::VecDeque, time::Duration};

use futures::{FutureExt, StreamExt, stream::BoxStream};
use loadline_formats::Draft;
use loadline_state::{Basis, Decision, DecisionKind, Event, Role, Service, events_that_fit};
use loadline_types::{Observation, Timestamp};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use super::{
    LeaderStatus, Runner,
    checkpoints::Checkpoints,
    effects::Effects,
    reader::JournalReader,
    review::{Reviewed, Reviews},
    traces::TracedWork,
};
use crate::{Context, JournalWriter, Lease, LogError};

/// How long a clean stop waits for the effects under way, so that their results are recorded.
const SHUTDOWN_GRACE: Duration = Duration::from_secs(1);
/// Observations beyond this many stay in their watch, not in memory.
const MAX_OBSERVATIONS: usize = 2_048;
/// The gauges are read this often while the state changes. While it does not, only their ages do.
const SAMPLE_PERIOD: Duration = Duration::from_secs(1);
const MAX_IDLE_SAMPLE_PERIOD: Duration = Duration::from_secs(10);

pub(super) struct LeaderLoop<'a, S: Service> {
    runner: &'a Runner<S>,
    reader: JournalReader,
    journal_writer: Box<dyn JournalWriter>,
    lease: Lease,
    effects: Effects,
    reviews: Reviews,
    checkpoints: Checkpoints,
    observed: VecDeque<Observation>,
    /// The sequence that `decide` last ran at, and when it asked to run again.
    decided: (u64, Option<Timestamp>),
    last_decision: Vec<Event>,
    /// When the monitor last read the state, and the change that it saw. `None` with no monitor.
    sampled: Option<(Instant, u64)>,
}

impl<'a, S: Service> LeaderLoop<'a, S> {
    pub(super) fn new(runner: &'a Runner<S>, reader: JournalReader, journal_writer: Box<dyn JournalWriter>) -> Self {
        Self {
            runner,
            reader,
            lease: journal_writer.lease(),
            journal_writer,
            effects: Effects::new(runner.clock),
            reviews: Reviews::new(runner.clock, runner.settings.periods.review),
            checkpoints: Checkpoints::default(),
            observed: VecDeque::new(),
            decided: (0, None),
            last_decision: Vec::new(),
            sampled: None,
        }
    }

    pub(super) async fn run(mut self, stop: &CancellationToken) -> Result<(), LogError> {
        let mut observations = self.runner.effect_runner.observe();
        let lease = self.lease.clone();
        let result = tokio::select! {
            biased;
            () = lease.lost() => return Err(LogError::LeadershipLost),
            result = self.serve(&mut observations, stop) => result,
            // NATS may be down, and a stop must not wait for it.
            () = stop.cancelled().then(|()| tokio::time::sleep(SHUTDOWN_GRACE * 3)) => return Ok(()),
        };
        drop(self.effects);
        let _ = tokio::time::timeout(SHUTDOWN_GRACE, self.journal_writer.release()).await;
        result
    }

    async fn serve(
        &mut self,
        observations: &mut BoxStream<'static, Observation>,
        stop: &CancellationToken,
    ) -> Result<(), LogError> {
        self.catch_up().await?;
        self.reader.own = self.runner.monitor.clone().map(|monitor| (S::ROLE, monitor));
        self.sample();
        self.runner.leader_status.send_replace(LeaderStatus::Active);
        while !stop.is_cancelled() {
            self.reader.fold_arrived().await?;
            self.reader.check_identity(&self.runner.settings)?;
            self.record_results().await?;
            self.decide().await?;
            let now = self.now();
            let state = &self.reader.state;
            let context = || Context { state, lease: &self.lease, clock: self.runner.clock };
            let perform = |effect| self.runner.effect_runner.perform(effect, context());
            self.effects.start(S::pending_effects(state), &self.reader.traces, perform);
            self.reviews.start_if_due::<S>(state, self.journal_writer.last(), now);
            let (log, period) = (&self.runner.log, self.runner.settings.periods.checkpoint);
            self.checkpoints.start_if(S::ROLE == Role::QuotaGate && log.wants_checkpoint(period, now), log, state);
            self.sample();
            if self.observed.is_empty() {
                self.wait(observations, stop).await?;
            }
            self.record_observations(observations).await?;
        }
        let _ = tokio::time::timeout(SHUTDOWN_GRACE, self.effects.finish_all()).await;
        self.record_results().await
    }

    fn next_sample(&self) -> Option<Instant> {
        let (at, changed) = self.sampled?;
        let idle =
            (Duration::from(self.runner.settings.periods.alive) / 3).clamp(SAMPLE_PERIOD, MAX_IDLE_SAMPLE_PERIOD);
        Some(at + if changed == self.reader.state.changed { idle } else { SAMPLE_PERIOD })
    }

    fn sample(&mut self) {
        if let Some(monitor) = &self.runner.monitor
            && self.next_sample().is_none_or(|due| due <= Instant::now())
        {
            monitor.sample(&self.reader.state, self.reviews.age());
            self.sampled = Some((Instant::now(), self.reader.state.changed));
        }
    }

    async fn wait(
        &mut self,
        observations: &mut BoxStream<'static, Observation>,
        stop: &CancellationToken,
    ) -> Result<(), LogError> {
        let clock = self.runner.clock;
        let wakes = [self.decided.1, self.reviews.next_due::<S>(&self.reader.state)];
        let wakes = wakes.into_iter().flatten().map(|at| clock.instant_of(at));
        let wake = wakes.chain(self.effects.next_due()).min();
        loop {
            let sample = self.next_sample();
            tokio::select! {
                biased;
                () = stop.cancelled() => {}
                () = self.effects.finish_one() => {}
                reviewed = self.reviews.finished() => self.record_review(reviewed).await?,
                stored = self.checkpoints.stored() => {
                    self.write(vec![stored], self.now(), None, &TracedWork::default()).await?;
                }
                observation = observations.next() => {
                    self.observed.push_back(observation.ok_or_else(|| anyhow::anyhow!("the watches have ended"))?);
                }
                folded = self.reader.fold_next() => folded?,
                () = tokio::time::sleep_until(wake.unwrap_or_else(Instant::now)), if wake.is_some() => {}
                // Nothing has changed, so the rest of the loop need not run.
                () = tokio::time::sleep_until(sample.unwrap_or_else(Instant::now)), if sample.is_some() => {
                    self.sample();
                    continue;
                }
            }
            return Ok(());
        }
    }

    /// The current time, but never earlier than the last message on this subject, whichever leader wrote it.
    fn now(&self) -> Timestamp {
        let last = self.reader.state.leaders().get(&S::ROLE).map(|leader| leader.now);
        self.runner.clock.now().max(last.unwrap_or_default())
    }

    async fn catch_up(&mut self) -> Result<(), LogError> {
        self.reader.fold_until(self.journal_writer.last()).await
    }

    /// Returns once the message is folded.
    async fn write(
        &mut self,
        events: Vec<Event>,
        now: Timestamp,
        basis: Option<Basis>,
        traced: &TracedWork,
    ) -> Result<(), LogError> {
        if basis.is_none() {
            // After new observations or results, the same decision may be right again.
            self.last_decision.clear();
        }
        let told = events.iter().filter(|event| !event.is_routine());
        let lines: Vec<_> = told.map(|event| (event.is_warning(), self.reader.state.sentence(event))).collect();
        self.journal_writer
            .append(Draft { now, basis, events, trace: traced.trace.clone() })
            .instrument(traced.span.clone())
            .await?;
        let seq = self.journal_writer.last();
        traced.span.record("loadline.seq", seq.cast_signed()).in_scope(|| {
            for (warning, line) in lines {
                if warning { tracing::warn!(seq, "{line}") } else { tracing::info!(seq, "{line}") }
            }
        });
        self.catch_up().await
    }

    async fn decide(&mut self) -> Result<(), LogError> {
        // Bounded, so that a long run of decisions cannot keep effects from starting.
        for _ in 0..4 {
            let (now, read) = (self.now(), self.reader.state.seq);
            if read == self.decided.0 && self.decided.1.is_none_or(|wake| now < wake) {
                return Ok(());
            }
            let decision = S::pass(DecisionKind::Decide, &self.reader.state, now);
            self.decided = (read, decision.wake);
            if decision.events.is_empty() {
                return Ok(());
            }
            if read == self.journal_writer.last() && decision.events == self.last_decision {
                tracing::error!("a decision changed nothing, and is not written again");
                return Ok(());
            }
            self.last_decision.clone_from(&decision.events);
            self.record_decision(decision, now, Basis { read, logic: S::VERSION, pass: DecisionKind::Decide }).await?;
        }
        self.decided.1 = Some(self.now());
        Ok(())
    }

    async fn record_decision(&mut self, decision: Decision, now: Timestamp, basis: Basis) -> Result<(), LogError> {
        let traced = self.reader.traces.decision(S::ROLE, &self.reader.state, &decision, self.now() - now);
        self.write(decision.events, now, Some(basis), &traced).await
    }

    async fn record_review(&mut self, reviewed: Reviewed) -> Result<(), LogError> {
        if reviewed.own_last != self.journal_writer.last() {
            self.reviews.discard();
            return Ok(());
        }
        self.reviews.accept();
        if !reviewed.decision.events.is_empty() {
            let basis = Basis { read: reviewed.read, logic: S::VERSION, pass: DecisionKind::Review };
            self.record_decision(reviewed.decision, reviewed.now, basis).await?;
        }
        Ok(())
    }

    async fn record_results(&mut self) -> Result<(), LogError> {
        for (mut events, traced) in self.effects.take_results() {
            while !events.is_empty() {
                let rest = events.split_off(events_that_fit(&events));
                self.write(std::mem::replace(&mut events, rest), self.now(), None, &traced).await?;
            }
        }
        Ok(())
    }

    async fn record_observations(
        &mut self,
        observations: &mut BoxStream<'static, Observation>,
    ) -> Result<(), LogError> {
        while self.observed.len() < MAX_OBSERVATIONS
            && let Some(Some(observation)) = observations.next().now_or_never()
        {
            self.observed.push_back(observation);
        }
        let events = self.reader.state.diff_observations(S::ROLE, &mut self.observed);
        if events.is_empty() {
            return Ok(());
        }
        let traced = self.reader.traces.observation(&self.reader.state, &events);
        self.write(events, self.now(), None, &traced).await
    }
}
