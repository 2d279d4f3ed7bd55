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

    /// The worst moment: it has decided, and its message has yet to leave.
    pub(crate) fn freeze_at_next_write(&self, length: Duration) {
        lock(&self.0).at_next_write = Some(length);
    }

    pub(crate) fn writes(&self) {
        let length = lock(&self.0).at_next_write.take();
        length.inspect(|length| self.freeze(*length));
    }

    /// The work makes no progress while the process is frozen.
    pub(crate) async fn runs<T>(self, work: impl Future<Output = T>) -> T {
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

/// Effects run as tasks of their own, and freeze with the rest.
pub(crate) struct EdgeIn<E>(pub(crate) Process, pub(crate) Arc<dyn EffectRunner<E>>);

impl<E> EffectRunner<E> for EdgeIn<E> {
    fn observe(&self) -> BoxStream<'static, Observation> {
        self.1.observe()
    }

    fn perform(&self, effect: E, context: Context<'_>) -> BoxFuture<'static, Outcome> {
        self.0.clone().runs(self.1.perform(effect, context)).boxed()
    }
}
