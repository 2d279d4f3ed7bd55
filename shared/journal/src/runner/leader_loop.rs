//! One replica's time as its subject's writer.

use std::{collections::VecDeque, sync::Arc, time::Duration};

use futures::{FutureExt, StreamExt, stream::BoxStream};
use loadline_state::{Basis, Decision, DecisionKind, Event, Role, Service, Settings, State, fitting};
use loadline_types::{Observation, Timestamp};
use tokio::{sync::mpsc, time::Instant};
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use super::{
    LeaderStatus, Monitor, Runner,
    checkpoints::Checkpoints,
    effects::Effects,
    review::{Reviewed, Reviews},
    traces::{Step, Traces},
};
use crate::{Context, Draft, Entry, JournalWriter, Lease, LogError};

/// How long a clean stop waits for the effects under way, so that their results are recorded.
const LAST_EFFECTS: Duration = Duration::from_secs(1);
/// More observations than this wait in their watch, not in memory.
const MOST_OBSERVATIONS: usize = 2_048;
const SAMPLE_PERIOD: Duration = Duration::from_secs(1);

pub(super) struct Reader {
    entries: mpsc::Receiver<Result<Entry, LogError>>,
    state: State,
    traces: Traces,
    /// Set once every further message on this subject is this replica's own.
    own: Option<(Role, Arc<dyn Monitor>)>,
}

impl Reader {
    pub(super) fn new(entries: mpsc::Receiver<Result<Entry, LogError>>, state: State, traces: Traces) -> Self {
        Self { entries, state, traces, own: None }
    }

    /// Safe to cancel.
    pub(super) async fn fold_next(&mut self) -> Result<(), LogError> {
        let entry =
            self.entries.recv().await.ok_or_else(|| anyhow::anyhow!("the journal has stopped delivering"))??;
        if let Some((_, monitor)) = self.own.as_ref().filter(|(role, _)| *role == entry.record.role) {
            monitor.wrote(&self.state, &entry.record);
        }
        self.state.apply(&entry.record);
        self.traces.remember(entry.record.seq, entry.trace);
        Ok(())
    }

    pub(super) async fn fold_until(&mut self, seq: u64) -> Result<(), LogError> {
        while self.state.seq < seq {
            self.fold_next().await?;
        }
        Ok(())
    }

    pub(super) fn admits(&self, service: &Settings) -> Result<(), LogError> {
        self.state.refuses(service).map_or(Ok(()), |why| Err(LogError::AnotherCluster(why)))
    }

    /// Folds what has arrived by now, and no more, so that a flood cannot keep the service from deciding.
    async fn fold_arrived(&mut self) -> Result<(), LogError> {
        for _ in 0..self.entries.len() {
            self.fold_next().await?;
        }
        Ok(())
    }
}

pub(super) struct LeaderLoop<'a, S: Service> {
    runner: &'a Runner<S>,
    reader: Reader,
    journal_writer: Box<dyn JournalWriter>,
    lease: Lease,
    effects: Effects,
    reviews: Reviews,
    checkpoints: Checkpoints,
    observed: VecDeque<Observation>,
    /// The sequence that `decide` last ran at, and when it asked to run again.
    decided: (u64, Option<Timestamp>),
    last_decision: Vec<Event>,
    /// `None` with no monitor.
    next_sample: Option<Instant>,
}

impl<'a, S: Service> LeaderLoop<'a, S> {
    pub(super) fn new(runner: &'a Runner<S>, reader: Reader, journal_writer: Box<dyn JournalWriter>) -> Self {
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
            next_sample: None,
        }
    }

    pub(super) async fn run(mut self, stop: &CancellationToken) -> Result<(), LogError> {
        let mut observations = self.runner.effect_runner.observe();
        let lease = self.lease.clone();
        let result = tokio::select! {
            biased;
            () = lease.lost() => return Err(LogError::Deposed),
            result = self.serve(&mut observations, stop) => result,
            // NATS may be down, and a stop must not wait for it.
            () = stop.cancelled().then(|()| tokio::time::sleep(LAST_EFFECTS * 3)) => return Ok(()),
        };
        drop(self.effects);
        let _ = tokio::time::timeout(LAST_EFFECTS, self.journal_writer.release()).await;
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
            self.reader.admits(&self.runner.settings)?;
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
        let _ = tokio::time::timeout(LAST_EFFECTS, self.effects.finish_all()).await;
        self.record_results().await
    }

    fn sample(&mut self) {
        if let Some(monitor) = &self.runner.monitor
            && self.next_sample.is_none_or(|due| due <= Instant::now())
        {
            monitor.sample(&self.reader.state, self.reviews.age());
            self.next_sample = Some(Instant::now() + SAMPLE_PERIOD);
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
            let sample = self.next_sample;
            tokio::select! {
                biased;
                () = stop.cancelled() => {}
                () = self.effects.finish_one() => {}
                reviewed = self.reviews.finished() => self.record_review(reviewed).await?,
                stored = self.checkpoints.stored() => self.write(vec![stored], self.now(), None, &Step::default()).await?,
                observation = observations.next() => {
                    self.observed.push_back(observation.ok_or_else(|| anyhow::anyhow!("the watches have ended"))?);
                }
                folded = self.reader.fold_next() => folded?,
                () = tokio::time::sleep_until(wake.unwrap_or_else(Instant::now)), if wake.is_some() => {}
                // Nothing has changed, so there is no need of a whole turn.
                () = tokio::time::sleep_until(sample.unwrap_or_else(Instant::now)), if sample.is_some() => {
                    self.sample();
                    continue;
                }
            }
            return Ok(());
        }
    }

    /// Never earlier than the last time on this subject, whoever wrote it.
    fn now(&self) -> Timestamp {
        let last = self.reader.state.leaders().get(&S::ROLE).map(|writer| writer.now);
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
        step: &Step,
    ) -> Result<(), LogError> {
        if basis.is_none() {
            // After new facts, the same decision may be right again.
            self.last_decision.clear();
        }
        let lines: Vec<_> =
            events.iter().filter(|event| !event.is_routine()).map(|e| (e.is_warning(), e.sentence())).collect();
        self.journal_writer
            .append(Draft { now, basis, events, trace: step.trace.clone() })
            .instrument(step.span.clone())
            .await?;
        let seq = self.journal_writer.last();
        step.span.record("loadline.seq", seq.cast_signed()).in_scope(|| {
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
        let step = self.reader.traces.decision(S::ROLE, &self.reader.state, &decision, self.now() - now);
        self.write(decision.events, now, Some(basis), &step).await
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
        for (mut facts, step) in self.effects.take_results() {
            while !facts.is_empty() {
                let rest = facts.split_off(fitting(&facts));
                self.write(std::mem::replace(&mut facts, rest), self.now(), None, &step).await?;
            }
        }
        Ok(())
    }

    async fn record_observations(
        &mut self,
        observations: &mut BoxStream<'static, Observation>,
    ) -> Result<(), LogError> {
        while self.observed.len() < MOST_OBSERVATIONS
            && let Some(Some(observation)) = observations.next().now_or_never()
        {
            self.observed.push_back(observation);
        }
        let news = self.reader.state.diff_observations(S::ROLE, &mut self.observed);
        if news.is_empty() {
            return Ok(());
        }
        let step = self.reader.traces.observation(&self.reader.state, &news);
        self.write(news, self.now(), None, &step).await
    }
}
