//! One replica's process, which can be frozen as SIGSTOP would.

use std::{
    future::poll_fn,
    pin::pin,
    sync::{Arc, Mutex},
    task::ready,
    time::Duration,
};

use futures::{FutureExt, future::BoxFuture, stream::BoxStream};
use loadline_journal::{Context, EffectRunner, Outcome};
use loadline_types::Observation;
use tokio::time::{Instant, sleep_until};

use crate::lock;

#[derive(Clone, Default)]
pub(crate) struct Process(Arc<Mutex<Freeze>>);

#[derive(Default)]
struct Freeze {
    until: Option<Instant>,
    at_next_write: Option<Duration>,
}

impl Process {
    pub(crate) fn freeze(&self, length: Duration) {
        lock(&self.0).until = Some(Instant::now() + length);
    }

    /// Freezes at the worst moment: the replica has decided, and its message has yet to be sent.
    pub(crate) fn freeze_at_next_write(&self, length: Duration) {
        lock(&self.0).at_next_write = Some(length);
    }

    pub(crate) fn before_write(&self) {
        let length = lock(&self.0).at_next_write.take();
        if let Some(length) = length {
            self.freeze(length);
        }
    }

    /// The work makes no progress while the process is frozen.
    pub(crate) async fn run_freezable<T>(self, work: impl Future<Output = T>) -> T {
        let (mut work, mut thaw) = (pin!(work), None);
        poll_fn(|context| {
            let until = lock(&self.0).until.filter(|until| Instant::now() < *until);
            if let Some(until) = until {
                ready!(thaw.insert(Box::pin(sleep_until(until))).as_mut().poll(context));
            }
            work.as_mut().poll(context)
        })
        .await
    }
}

/// Freezes a service's effects with its process, although they run as tasks of their own.
pub(crate) struct FreezableEffectRunner<E>(pub(crate) Process, pub(crate) Arc<dyn EffectRunner<E>>);

impl<E> EffectRunner<E> for FreezableEffectRunner<E> {
    fn observe(&self) -> BoxStream<'static, Observation> {
        self.1.observe()
    }

    fn perform(&self, effect: E, context: Context<'_>) -> BoxFuture<'static, Outcome> {
        self.0.clone().run_freezable(self.1.perform(effect, context)).boxed()
    }
}
