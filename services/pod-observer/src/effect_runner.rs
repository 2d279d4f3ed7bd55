//! Watches the cluster, and works through the inbox of demands: receive, validate, record, answer, discard.

use std::{
    sync::{Arc, Mutex, MutexGuard, PoisonError, Weak},
    time::Duration,
};

use futures::{
    FutureExt, StreamExt,
    future::{BoxFuture, ready},
    stream::BoxStream,
};
use loadline_demand::Answer;
use loadline_journal::{Context, EffectRunner, Inbox, InboxMessage, Outcome, Requeue};
use loadline_kube::Watch;
use loadline_state::{
    Event, Role, State,
    demand::{DemandEvent, Position},
};
use loadline_types::{Kind, Observation, Period, demand::DemandLimits};
use tokio::sync::mpsc;

use crate::{
    batch::{BatchResult, DecodedMessage, process_batch},
    rate_limit::RateLimiter,
};

const BATCH_SIZE: usize = 2_048;
/// The pause after a batch in which nothing was accepted, so that a trickle of junk takes few journal messages.
const PAUSE_AFTER_JUNK: Duration = Duration::from_millis(200);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    /// Takes the inbox's current batch one step further. It is always pending.
    ReadInbox,
    /// Tells publishers the progress of their demands.
    SendProgress,
}

pub fn effect_runner(cluster: Arc<dyn Watch>, inbox: Arc<dyn Inbox>, alive: Period) -> Arc<dyn EffectRunner<Effect>> {
    Arc::new(Observer { cluster, inbox, alive, inbox_state: Mutex::default() })
}

struct Observer {
    cluster: Arc<dyn Watch>,
    inbox: Arc<dyn Inbox>,
    alive: Period,
    inbox_state: Mutex<Weak<InboxState>>,
}

/// The inbox work in progress. It is dropped with the watches when this replica stops being the leader, so that it
/// starts from the journal if it is elected again.
struct InboxState {
    inbox: Arc<dyn Inbox>,
    messages: tokio::sync::Mutex<mpsc::Receiver<InboxMessage>>,
    batch: Mutex<Batch>,
    rate_limiter: Mutex<RateLimiter>,
    /// Filled in the journal's order, so that `Ready` never overtakes `Accepted`.
    outbox: Mutex<Vec<(String, Answer)>>,
    sending: tokio::sync::Mutex<()>,
}

#[derive(Default)]
enum Batch {
    #[default]
    Awaiting,
    Received(Vec<DecodedMessage>),
    /// Its events are in the journal by the time that the effect's queue is free again.
    Processed {
        answers: Vec<(String, Answer)>,
        through: Position,
        pause: Duration,
    },
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl EffectRunner<Effect> for Observer {
    fn observe(&self) -> BoxStream<'static, Observation> {
        let inbox_state = Arc::new(InboxState {
            inbox: Arc::clone(&self.inbox),
            messages: self.inbox.open().into(),
            batch: Mutex::default(),
            rate_limiter: Mutex::default(),
            outbox: Mutex::default(),
            sending: tokio::sync::Mutex::default(),
        });
        *lock(&self.inbox_state) = Arc::downgrade(&inbox_state);
        let keep_alive = move |_: &Observation| {
            let _kept = &inbox_state;
        };
        self.cluster.observe(Kind::OF_PODS, self.alive.into()).inspect(keep_alive).boxed()
    }

    fn perform(&self, effect: Effect, context: Context<'_>) -> BoxFuture<'static, Outcome> {
        match (lock(&self.inbox_state).upgrade(), effect) {
            (Some(inbox_state), Effect::ReadInbox) => inbox_state.read(context.state),
            (Some(inbox_state), Effect::SendProgress) => inbox_state.send_progress(context.state),
            (None, _) => ready(back_off()).boxed(),
        }
    }
}

fn back_off() -> Outcome {
    Outcome { events: Vec::new(), requeue: Requeue::BackOff }
}

impl InboxState {
    /// A batch is processed in a step of its own, so that it is checked against the state as it is after the wait.
    fn read(self: Arc<Self>, state: &State) -> BoxFuture<'static, Outcome> {
        let limits = state.settings(Role::PodObserver).demands;
        let batch = std::mem::take(&mut *lock(&self.batch));
        match batch {
            Batch::Awaiting => self.receive(limits).boxed(),
            Batch::Received(decoded) => {
                let is_full = decoded.len() == BATCH_SIZE;
                let BatchResult { events, answers, through } =
                    process_batch(state.demands(), limits, &mut lock(&self.rate_limiter), decoded);
                let pause = if is_full || events.len() > 1 { Duration::ZERO } else { PAUSE_AFTER_JUNK };
                *lock(&self.batch) = Batch::Processed { answers, through, pause };
                ready(Outcome { events, requeue: Requeue::AsUsual }).boxed()
            }
            Batch::Processed { answers, through, pause } => {
                lock(&self.outbox).extend(answers);
                self.finish(through, pause).boxed()
            }
        }
    }

    async fn receive(self: Arc<Self>, limits: DemandLimits) -> Outcome {
        let mut messages = Vec::new();
        if self.messages.lock().await.recv_many(&mut messages, BATCH_SIZE).await == 0 {
            return back_off();
        }
        let decoded = messages.into_iter().map(|message| DecodedMessage::new(message, limits)).collect();
        *lock(&self.batch) = Batch::Received(decoded);
        Outcome::default()
    }

    /// The next batch waits until this one is answered, so that an outage cannot pile answers up.
    async fn finish(self: Arc<Self>, through: Position, pause: Duration) -> Outcome {
        if let Err(error) = self.send().await {
            tracing::warn!("cannot answer demands: {error:#}");
            *lock(&self.batch) = Batch::Processed { answers: Vec::new(), through, pause };
            return back_off();
        }
        if let Err(error) = self.inbox.discard(through).await {
            tracing::warn!("answered messages stay in the inbox for now: {error:#}");
        }
        if !pause.is_zero() {
            tokio::time::sleep(pause).await;
        }
        Outcome::default()
    }

    fn send_progress(self: Arc<Self>, state: &State) -> BoxFuture<'static, Outcome> {
        let updates = state.demands().unsent_updates();
        let answered = updates.back().map(|last| Event::Demand(DemandEvent::Answered { news: last.id }));
        let answers: Vec<_> =
            updates.iter().map(|update| (update.demand.namespace().to_owned(), update.into())).collect();
        async move {
            // What is in the outbox was recorded earlier, so it is sent first.
            match self.send_with(&answers).await {
                Ok(()) => Outcome { events: answered.into_iter().collect(), requeue: Requeue::AsUsual },
                Err(error) => {
                    tracing::warn!("cannot tell publishers how their demands stand: {error:#}");
                    back_off()
                }
            }
        }
        .boxed()
    }

    async fn send(&self) -> anyhow::Result<()> {
        self.send_with(&[]).await
    }

    /// The outbox is emptied only of what has been sent.
    async fn send_with(&self, more: &[(String, Answer)]) -> anyhow::Result<()> {
        let _guard = self.sending.lock().await;
        let encode = |(namespace, answer): &(String, Answer)| (namespace.clone(), answer.to_json());
        let bodies: Vec<_> = lock(&self.outbox).iter().chain(more).map(encode).collect();
        let sent = bodies.len() - more.len();
        self.inbox.answer(bodies).await?;
        lock(&self.outbox).drain(..sent);
        Ok(())
    }
}
