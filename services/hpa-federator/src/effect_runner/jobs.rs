//! Runs one job for each autoscaler, so that an autoscaler whose calls hang blocks no other.

use std::{
    collections::BTreeSet,
    future::ready,
    sync::{Arc, Mutex},
    time::Duration,
};

use futures::{FutureExt, StreamExt, future::BoxFuture, stream};
use loadline_state::replicas::AutoscalerId;
use tokio::{
    sync::Semaphore,
    task::JoinSet,
    time::{Instant, timeout},
};
use tracing::Instrument;

use super::lock::lock;

/// The limit applies separately to fast jobs and to slow ones.
const CONCURRENCY: usize = 12;
/// A job that takes longer is slow, and goes on in the background.
const SLOW_AFTER: Duration = Duration::from_secs(1);

pub(super) type Job<T> = (AutoscalerId, BoxFuture<'static, T>);

pub(super) struct Jobs<T> {
    background: Mutex<Background<T>>,
    slow_slots: Arc<Semaphore>,
}

struct Background<T> {
    /// Each task returns its result, and whether it was slow.
    tasks: JoinSet<(AutoscalerId, T, bool)>,
    /// The autoscalers whose results have not been taken.
    running: BTreeSet<AutoscalerId>,
    /// The autoscalers whose last job was slow. The next one is not waited for at all.
    slow: BTreeSet<AutoscalerId>,
}

impl<T> Default for Background<T> {
    fn default() -> Self {
        Self { tasks: JoinSet::new(), running: BTreeSet::new(), slow: BTreeSet::new() }
    }
}

impl<T> Default for Jobs<T> {
    fn default() -> Self {
        Self { background: Mutex::default(), slow_slots: Arc::new(Semaphore::new(CONCURRENCY)) }
    }
}

impl<T: Send + 'static> Jobs<T> {
    /// Returns the results of the fast jobs. An autoscaler whose last job is still running gets no second one.
    pub(super) async fn run(&self, jobs: Vec<Job<T>>) -> Vec<T> {
        let attempts: Vec<_> = jobs.into_iter().map(|(id, job)| self.attempt(id, job).boxed()).collect();
        stream::iter(attempts).buffer_unordered(CONCURRENCY).filter_map(ready).collect().boxed().await
    }

    async fn attempt(&self, id: AutoscalerId, mut job: BoxFuture<'static, T>) -> Option<T> {
        if self.is_running(&id) {
            return None;
        }
        if lock(&self.background).slow.remove(&id) {
            let slots = self.slow_slots.clone();
            self.detach(id, async move {
                let (_slot, began) = (slots.acquire().await, Instant::now());
                (job.await, began.elapsed() > SLOW_AFTER)
            });
            return None;
        }
        let result = timeout(SLOW_AFTER, &mut job).await.ok();
        if result.is_none() {
            self.detach(id, job.map(|result| (result, true)));
        }
        result
    }

    fn detach(&self, id: AutoscalerId, job: impl Future<Output = (T, bool)> + Send + 'static) {
        let mut background = lock(&self.background);
        background.running.insert(id.clone());
        background.tasks.spawn(job.map(|(result, was_slow)| (id, result, was_slow)).in_current_span());
    }

    pub(super) fn is_running(&self, id: &AutoscalerId) -> bool {
        lock(&self.background).running.contains(id)
    }

    /// The results of the jobs that have ended in the background.
    pub(super) fn take_late(&self) -> Vec<T> {
        let (mut background, mut results) = (lock(&self.background), Vec::new());
        while let Some(joined) = background.tasks.try_join_next() {
            match joined.map_err(tokio::task::JoinError::try_into_panic) {
                Ok((id, result, was_slow)) => {
                    background.running.remove(&id);
                    background.slow.extend(was_slow.then_some(id));
                    results.push(result);
                }
                Err(Ok(panic)) => std::panic::resume_unwind(panic),
                // The runtime is shutting down.
                Err(Err(_)) => {}
            }
        }
        results
    }

    /// Ends the jobs in the background, and drops their results.
    pub(super) fn abort(&self) {
        *lock(&self.background) = Background::default();
    }
}

#[cfg(test)]
mod tests {
    use std::future::pending;

    use tokio::sync::oneshot;

    use super::*;

    fn job(name: &str, work: impl Future<Output = u32> + Send + 'static) -> Job<u32> {
        (AutoscalerId::new(AutoscalerId::OURS, &name.into()), work.boxed())
    }

    async fn late(jobs: &Jobs<u32>) -> Vec<u32> {
        loop {
            match jobs.take_late() {
                results if results.is_empty() => tokio::task::yield_now().await,
                results => return results,
            }
        }
    }

    #[tokio::test]
    async fn jobs_that_hang_in_every_slot_keep_no_other_from_running() {
        let hanging = (0..CONCURRENCY).map(|number| job(&format!("a/{number}"), pending()));
        assert_eq!(Jobs::default().run(hanging.chain([job("a/shop", ready(1))]).collect()).await, [1]);
    }

    #[tokio::test]
    async fn a_slow_job_is_not_repeated_and_is_waited_for_again_once_it_has_been_fast() {
        let (jobs, (answer, answered)) = (Jobs::default(), oneshot::channel());
        assert!(jobs.run(vec![job("a/slow", answered.map(Result::unwrap))]).await.is_empty());
        assert!(jobs.run(vec![job("a/slow", ready(2))]).await.is_empty());
        answer.send(1).unwrap();
        assert_eq!(late(&jobs).await, [1]);

        assert!(jobs.run(vec![job("a/slow", ready(3))]).await.is_empty());
        assert_eq!(late(&jobs).await, [3]);
        assert_eq!(jobs.run(vec![job("a/slow", ready(4))]).await, [4]);
    }
}
