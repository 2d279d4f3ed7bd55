//! Watches the cluster, and works through the inbox: receive, judge, journal, answer, discard.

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
use loadline_journal::{Again, Context, EffectRunner, Inbox, InboxMessage, Outcome};
use loadline_kube::Watch;
use loadline_state::{
    Event, Role, State,
    demand::{DemandEvent, Position},
};
use loadline_types::{Kind, Observation, Period, demand::DemandLimits};
use tokio::sync::mpsc;

use crate::{
    Effect,
    judge::{Opened, Verdicts, judge},
    rate::Rates,
};

const BATCH: usize = 2_048;
/// The rest after a batch with nothing good in it, so that a trickle of junk is counted in few messages.
const REST_AFTER_JUNK: Duration = Duration::from_millis(200);

pub fn effect_runner(cluster: Arc<dyn Watch>, inbox: Arc<dyn Inbox>, alive: Period) -> Arc<dyn EffectRunner<Effect>> {
    Arc::new(Observer { cluster, inbox, alive, desk: Mutex::default() })
}

struct Observer {
    cluster: Arc<dyn Watch>,
    inbox: Arc<dyn Inbox>,
    alive: Period,
    desk: Mutex<Weak<InboxState>>,
}

/// The work in hand. It lasts as long as one term's watches, so that the next term starts from the journal.
struct InboxState {
    inbox: Arc<dyn Inbox>,
    letters: tokio::sync::Mutex<mpsc::Receiver<InboxMessage>>,
    batch: Mutex<Batch>,
    rates: Mutex<Rates>,
    /// Filled in the journal's order, so that `Ready` never overtakes `Accepted`.
    outbox: Mutex<Vec<(String, Answer)>>,
    sending: tokio::sync::Mutex<()>,
}

#[derive(Default)]
enum Batch {
    #[default]
    Awaited,
    Received(Vec<Opened>),
    /// By the time that its lane is free again, its facts are in the journal.
    Judged {
        answers: Vec<(String, Answer)>,
        through: Position,
        rest: Duration,
    },
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl EffectRunner<Effect> for Observer {
    fn observe(&self) -> BoxStream<'static, Observation> {
        let desk = Arc::new(InboxState {
            inbox: Arc::clone(&self.inbox),
            letters: self.inbox.open().into(),
            batch: Mutex::default(),
            rates: Mutex::default(),
            outbox: Mutex::default(),
            sending: tokio::sync::Mutex::default(),
        });
        *lock(&self.desk) = Arc::downgrade(&desk);
        let keep_desk = move |_: &Observation| {
            let _kept = &desk;
        };
        self.cluster.observe(Kind::OF_PODS, self.alive.into()).inspect(keep_desk).boxed()
    }

    fn perform(&self, effect: Effect, context: Context<'_>) -> BoxFuture<'static, Outcome> {
        match (lock(&self.desk).upgrade(), effect) {
            (Some(desk), Effect::Read) => desk.read(context.state),
            (Some(desk), Effect::Tell) => desk.tell(context.state),
            (None, _) => ready(later()).boxed(),
        }
    }
}

fn later() -> Outcome {
    Outcome { facts: Vec::new(), again: Again::BackOff }
}

impl InboxState {
    /// A batch is judged in a step of its own, so that it meets the state as it is after the wait for it.
    fn read(self: Arc<Self>, state: &State) -> BoxFuture<'static, Outcome> {
        let limits = state.settings(Role::PodObserver).demands;
        let batch = std::mem::take(&mut *lock(&self.batch));
        match batch {
            Batch::Awaited => self.receive(limits).boxed(),
            Batch::Received(opened) => {
                let is_full = opened.len() == BATCH;
                let Verdicts { facts, answers, through } =
                    judge(state.demands(), limits, &mut lock(&self.rates), opened);
                let rest = if is_full || facts.len() > 1 { Duration::ZERO } else { REST_AFTER_JUNK };
                *lock(&self.batch) = Batch::Judged { answers, through, rest };
                ready(Outcome { facts, again: Again::AsUsual }).boxed()
            }
            Batch::Judged { answers, through, rest } => {
                lock(&self.outbox).extend(answers);
                self.finish(through, rest).boxed()
            }
        }
    }

    async fn receive(self: Arc<Self>, limits: DemandLimits) -> Outcome {
        let mut letters = Vec::new();
        if self.letters.lock().await.recv_many(&mut letters, BATCH).await == 0 {
            return later();
        }
        let opened = letters.into_iter().map(|letter| Opened::new(letter, limits)).collect();
        *lock(&self.batch) = Batch::Received(opened);
        Outcome::default()
    }

    /// The next batch waits until this one is answered, so that an outage cannot pile answers up.
    async fn finish(self: Arc<Self>, through: Position, rest: Duration) -> Outcome {
        if let Err(error) = self.send().await {
            tracing::warn!("cannot answer demands: {error:#}");
            *lock(&self.batch) = Batch::Judged { answers: Vec::new(), through, rest };
            return later();
        }
        if let Err(error) = self.inbox.discard(through).await {
            tracing::warn!("answered messages stay in the inbox for now: {error:#}");
        }
        if !rest.is_zero() {
            tokio::time::sleep(rest).await;
        }
        Outcome::default()
    }

    fn tell(self: Arc<Self>, state: &State) -> BoxFuture<'static, Outcome> {
        let news = state.demands().news();
        let told = news.back().map(|last| Event::Demand(DemandEvent::Answered { news: last.id }));
        let answers: Vec<_> = news.iter().map(|news| (news.demand.namespace().to_owned(), news.into())).collect();
        async move {
            // What is in the outbox was journalled earlier.
            match self.send_with(&answers).await {
                Ok(()) => Outcome { facts: told.into_iter().collect(), again: Again::AsUsual },
                Err(error) => {
                    tracing::warn!("cannot tell publishers how their demands stand: {error:#}");
                    later()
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
        let _turn = self.sending.lock().await;
        let encode = |(namespace, answer): &(String, Answer)| (namespace.clone(), answer.to_json());
        let bodies: Vec<_> = lock(&self.outbox).iter().chain(more).map(encode).collect();
        let sent = bodies.len() - more.len();
        self.inbox.answer(bodies).await?;
        lock(&self.outbox).drain(..sent);
        Ok(())
    }
}
