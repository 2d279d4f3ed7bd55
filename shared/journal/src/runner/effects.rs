//! Runs a service's pending effects: one at a time in each queue, and each only after its cooldown.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use futures::future::BoxFuture;
use loadline_retry::Retry;
use loadline_state::{Event, PendingEffect};
use tokio::{task::JoinSet, time::Instant};
use tracing::Instrument;

use super::traces::{TracedWork, Traces};
use crate::{Clock, Outcome, Requeue};

const FIRST_RETRY: Duration = Duration::from_millis(500);
const MAX_RETRY: Duration = Duration::from_secs(30);
/// The longest that any reply may postpone an effect.
const MAX_WAIT: Duration = Duration::from_secs(3_600);

pub(super) struct Effects {
    clock: Clock,
    running: JoinSet<Finished>,
    /// The key of the effect that is running in each queue.
    busy: BTreeMap<String, String>,
    finished: Vec<Finished>,
    cooldowns: BTreeMap<String, Cooldown>,
    next_due: Option<Instant>,
}

struct Finished {
    queue: String,
    outcome: Outcome,
    traced: TracedWork,
}

/// The wait before an effect that has run may run again.
struct Cooldown {
    since: Instant,
    /// Overrides the effect's usual pause.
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
            cooldowns: BTreeMap::new(),
            next_due: None,
        }
    }

    pub(super) fn start<E>(
        &mut self,
        pending_effects: Vec<PendingEffect<E>>,
        traces: &Traces,
        perform: impl Fn(E) -> BoxFuture<'static, Outcome>,
    ) {
        let keys: BTreeSet<&str> = pending_effects.iter().map(|pending| pending.key.as_str()).collect();
        self.cooldowns.retain(|key, _| keys.contains(key.as_str()));
        self.next_due = None;
        for PendingEffect { effect, key, queue, pause, cause } in pending_effects {
            if self.busy.contains_key(&queue) {
                continue;
            }
            let due = self
                .cooldowns
                .get(&key)
                .map(|cooldown| cooldown.since + cooldown.delay.unwrap_or(pause.into()).min(MAX_WAIT));
            if let Some(due) = due.filter(|due| Instant::now() < *due) {
                self.next_due = Some(self.next_due.map_or(due, |known| known.min(due)));
                continue;
            }
            let traced = traces.effect(&key, cause);
            self.busy.insert(queue.clone(), key);
            let work = perform(effect).instrument(traced.span.clone());
            self.running.spawn(async move { Finished { queue, outcome: work.await, traced } }.in_current_span());
        }
    }

    pub(super) fn next_due(&self) -> Option<Instant> {
        self.next_due
    }

    /// Never returns while nothing is running. Safe to cancel.
    pub(super) async fn finish_one(&mut self) {
        match self.running.join_next().await {
            Some(joined) => self.collect_finished(joined),
            None => std::future::pending().await,
        }
    }

    pub(super) async fn finish_all(&mut self) {
        while !self.running.is_empty() {
            self.finish_one().await;
        }
    }

    fn collect_finished(&mut self, joined: Result<Finished, tokio::task::JoinError>) {
        match joined.map_err(tokio::task::JoinError::try_into_panic) {
            Ok(result) => self.finished.push(result),
            Err(Ok(panic)) => std::panic::resume_unwind(panic),
            // Cancelled, as the runtime is shutting down.
            Err(Err(_)) => {}
        }
    }

    /// Returns the events of every finished effect, in order, grouped by trace. Their queues are free again, so fold
    /// the events before the next `start`.
    pub(super) fn take_results(&mut self) -> Vec<(Vec<Event>, TracedWork)> {
        while let Some(joined) = self.running.try_join_next() {
            self.collect_finished(joined);
        }
        let mut results: Vec<(Vec<Event>, TracedWork)> = Vec::new();
        for Finished { queue, outcome, traced } in std::mem::take(&mut self.finished) {
            if let Some(key) = self.busy.remove(&queue) {
                self.start_cooldown(key, outcome.requeue);
            }
            if outcome.requeue == Requeue::BackOff {
                traced.span.record("otel.status_code", "error");
            }
            match results.last_mut() {
                Some((events, last)) if last.trace == traced.trace => events.extend(outcome.events),
                _ => results.push((outcome.events, traced)),
            }
        }
        results
    }

    fn start_cooldown(&mut self, key: String, requeue: Requeue) {
        let new = if self.clock.is_virtual() { Retry::without_jitter } else { Retry::new };
        let mut retry =
            self.cooldowns.remove(&key).map_or_else(|| new(FIRST_RETRY, MAX_RETRY), |cooldown| cooldown.retry);
        let delay = match requeue {
            Requeue::AsUsual => {
                retry.reset();
                None
            }
            Requeue::BackOff => Some(retry.next_delay()),
            Requeue::After(delay) => Some(delay.max(FIRST_RETRY)),
        };
        self.cooldowns.insert(key, Cooldown { since: Instant::now(), delay, retry });
    }
}
