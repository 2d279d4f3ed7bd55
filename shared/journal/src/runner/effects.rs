//! Runs what a service owes: one effect at a time in each lane, and each no sooner than its pause allows.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use futures::future::BoxFuture;
use loadline_retry::Retry;
use loadline_state::{Event, PendingEffect};
use tokio::{task::JoinSet, time::Instant};
use tracing::Instrument;

use super::traces::{Step, Traces};
use crate::{Again, Clock, Outcome};

const FIRST_RETRY: Duration = Duration::from_millis(500);
const LONGEST_RETRY: Duration = Duration::from_secs(30);
/// No reply may put an effect off for longer.
const LONGEST_WAIT: Duration = Duration::from_secs(3_600);

pub(super) struct Effects {
    clock: Clock,
    running: JoinSet<Finished>,
    /// The key at work in each lane.
    busy: BTreeMap<String, String>,
    finished: Vec<Finished>,
    rests: BTreeMap<String, Rest>,
    next_due: Option<Instant>,
}

struct Finished {
    queue: String,
    outcome: Outcome,
    step: Step,
}

/// An effect that has run, and may be owed again.
struct Rest {
    since: Instant,
    /// Takes the place of the usual pause.
    delay: Option<Duration>,
    retry: Retry,
}

impl Effects {
    pub(super) fn new(clock: Clock) -> Self {
        Self {
            clock,
            running: JoinSet::new(),
            busy: BTreeMap::new(),
            finished: Vec::new(),
            rests: BTreeMap::new(),
            next_due: None,
        }
    }

    pub(super) fn start<E>(
        &mut self,
        pending_effects: Vec<PendingEffect<E>>,
        traces: &Traces,
        perform: impl Fn(E) -> BoxFuture<'static, Outcome>,
    ) {
        let keys: BTreeSet<&str> = pending_effects.iter().map(|pending_effects| pending_effects.key.as_str()).collect();
        self.rests.retain(|key, _| keys.contains(key.as_str()));
        self.next_due = None;
        for PendingEffect { effect, key, queue, pause, cause } in pending_effects {
            if self.busy.contains_key(&queue) {
                continue;
            }
            let due =
                self.rests.get(&key).map(|rest| rest.since + rest.delay.unwrap_or(pause.into()).min(LONGEST_WAIT));
            if let Some(due) = due.filter(|due| Instant::now() < *due) {
                self.next_due = Some(self.next_due.map_or(due, |known| known.min(due)));
                continue;
            }
            let step = traces.effect(&key, cause);
            self.busy.insert(queue.clone(), key);
            let work = perform(effect).instrument(step.span.clone());
            self.running.spawn(async move { Finished { queue, outcome: work.await, step } }.in_current_span());
        }
    }

    pub(super) fn next_due(&self) -> Option<Instant> {
        self.next_due
    }

    /// Never returns while nothing is running. Safe to cancel.
    pub(super) async fn finish_one(&mut self) {
        match self.running.join_next().await {
            Some(joined) => self.keep(joined),
            None => std::future::pending().await,
        }
    }

    pub(super) async fn finish_all(&mut self) {
        while !self.running.is_empty() {
            self.finish_one().await;
        }
    }

    fn keep(&mut self, joined: Result<Finished, tokio::task::JoinError>) {
        match joined.map_err(tokio::task::JoinError::try_into_panic) {
            Ok(result) => self.finished.push(result),
            Err(Ok(panic)) => std::panic::resume_unwind(panic),
            // Cancelled, as the runtime is shutting down.
            Err(Err(_)) => {}
        }
    }

    /// The facts of every effect that has finished, in order, and apart where their traces differ. Their lanes are free
    /// again, so fold them before the next `start`.
    pub(super) fn take_results(&mut self) -> Vec<(Vec<Event>, Step)> {
        while let Some(joined) = self.running.try_join_next() {
            self.keep(joined);
        }
        let mut results: Vec<(Vec<Event>, Step)> = Vec::new();
        for Finished { queue, outcome, step } in std::mem::take(&mut self.finished) {
            if let Some(key) = self.busy.remove(&queue) {
                self.rest(key, outcome.again);
            }
            if outcome.again == Again::BackOff {
                step.span.record("otel.status_code", "error");
            }
            match results.last_mut() {
                Some((facts, last)) if last.trace == step.trace => facts.extend(outcome.facts),
                _ => results.push((outcome.facts, step)),
            }
        }
        results
    }

    fn rest(&mut self, key: String, again: Again) {
        let new = if self.clock.is_virtual() { Retry::steady } else { Retry::new };
        let mut retry = self.rests.remove(&key).map_or_else(|| new(FIRST_RETRY, LONGEST_RETRY), |rest| rest.retry);
        let delay = match again {
            Again::AsUsual => {
                retry.reset();
                None
            }
            Again::BackOff => Some(retry.next_delay()),
            Again::After(delay) => Some(delay.max(FIRST_RETRY)),
        };
        self.rests.insert(key, Rest { since: Instant::now(), delay, retry });
    }
}
