//! Runs a service's review, its slow periodic decision, in the background on a copy of the state.

use futures::{FutureExt, future::BoxFuture};
use loadline_state::{Decision, DecisionKind, Service, State};
use loadline_types::{Period, Timestamp};

use crate::Clock;

/// A review is followed by a pause this many times as long, so that a large cluster does not take a whole core.
const PAUSE_FACTOR: i64 = 4;

/// After this many reviews in a row were outdated by the service's own writes, the next runs inline, where no write can
/// intervene.
const MAX_DISCARDS: u32 = 2;

pub(super) struct Reviews {
    discards: u32,
    /// Since when there have been changes that no review has seen.
    behind_since: Option<Timestamp>,
    clock: Clock,
    period: Period,
    running: Option<(Reviewed, BoxFuture<'static, Decision>)>,
    /// The change that the last review saw, and when it asked to run again.
    reviewed: u64,
    wake: Option<Timestamp>,
    earliest: Timestamp,
}

#[derive(Default)]
pub(super) struct Reviewed {
    pub(super) decision: Decision,
    pub(super) now: Timestamp,
    pub(super) read: u64,
    /// The service's own last message when the review began.
    pub(super) own_last: u64,
}

impl Reviews {
    pub(super) fn new(clock: Clock, period: Period) -> Self {
        Self {
            discards: 0,
            behind_since: None,
            clock,
            period,
            running: None,
            reviewed: 0,
            wake: None,
            earliest: Timestamp::default(),
        }
    }

    pub(super) fn next_due<S: Service>(&self, state: &State) -> Option<Timestamp> {
        if !S::REVIEWS || self.running.is_some() {
            return None;
        }
        if state.changed == self.reviewed { self.wake.map(|wake| wake.max(self.earliest)) } else { Some(self.earliest) }
    }

    pub(super) fn start_if_due<S: Service>(&mut self, state: &State, own_last: u64, now: Timestamp) {
        if S::REVIEWS && state.changed != self.reviewed {
            self.behind_since.get_or_insert(now);
        }
        if self.next_due::<S>(state).is_none_or(|due| now < due) {
            return;
        }
        self.reviewed = state.changed;
        let work = if self.clock.is_virtual() || self.discards >= MAX_DISCARDS {
            // In virtual time, a thread would make the order of things depend on the machine.
            std::future::ready(S::pass(DecisionKind::Review, state, now)).boxed()
        } else {
            let copy = state.clone();
            let thread = tokio::task::spawn_blocking(move || S::pass(DecisionKind::Review, &copy, now));
            let rethrow = |error: tokio::task::JoinError| match error.try_into_panic() {
                Ok(panic) => std::panic::resume_unwind(panic),
                Err(_) => Decision::default(),
            };
            thread.map(move |joined| joined.unwrap_or_else(rethrow)).boxed()
        };
        self.running = Some((Reviewed { decision: Decision::default(), now, read: state.seq, own_last }, work));
    }

    /// Never returns while no review is running. Safe to cancel.
    pub(super) async fn finished(&mut self) -> Reviewed {
        let Some((began, work)) = &mut self.running else { return std::future::pending().await };
        let decision = work.await;
        let reviewed = Reviewed { decision, ..std::mem::take(began) };
        self.running = None;
        self.wake = reviewed.decision.wake;
        self.earliest = reviewed.now + self.period.max((self.clock.now() - reviewed.now).times(PAUSE_FACTOR + 1));
        reviewed
    }

    /// The last review's result was out of date, so another is due.
    pub(super) fn discard(&mut self) {
        (self.reviewed, self.discards) = (0, self.discards + 1);
    }

    pub(super) fn accept(&mut self) {
        (self.discards, self.behind_since) = (0, None);
    }

    /// How far the last review is behind the state.
    pub(super) fn age(&self) -> Period {
        self.behind_since.map_or(Period::ZERO, |since| self.clock.now() - since)
    }
}
