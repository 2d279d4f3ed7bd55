//! Runs one writing effect for all the autoscalers that have tasks for it.

use std::sync::Arc;

use futures::FutureExt;
use loadline_journal::{Clock, Lease, Outcome};
use loadline_state::replicas::{AutoscalerId, AutoscalerState, Task};

use super::{outcome::JobResult, runner_state::RunnerState, watcher::ClusterWatcher};
use crate::{Effect, rules::pause};

/// One writing effect, and the autoscalers that have tasks for it.
pub(super) struct Batch {
    pub(super) runner_state: Arc<RunnerState>,
    pub(super) effect: Effect,
    pub(super) autoscalers: Vec<(AutoscalerId, Arc<AutoscalerState>)>,
    pub(super) lease: Lease,
    pub(super) clock: Clock,
}

impl Batch {
    pub(super) async fn for_each<F>(self, work: impl Fn(Arc<Self>, AutoscalerId, Arc<AutoscalerState>) -> F) -> Outcome
    where
        F: Future<Output = JobResult> + Send + 'static,
    {
        let (batch, mut jobs) = (Arc::new(self), Vec::new());
        for (id, autoscaler) in &batch.autoscalers {
            jobs.push((id.clone(), work(batch.clone(), id.clone(), autoscaler.clone()).boxed()));
        }
        batch.runner_state.run(&batch.effect, jobs).await
    }

    /// Checks the watch cache, which learns of a pause or of a member's namespaces before the plan does.
    pub(super) fn is_permitted(&self, id: &AutoscalerId, cluster: &str, task: &Task) -> bool {
        if !pause::changes_cluster(task) {
            return true;
        }
        let hub = self.runner_state.hub();
        let is_paused = |watcher: &ClusterWatcher| {
            let pause = watcher.cache.store().pause();
            pause.is_some_and(|pause| pause::is_active(&pause, self.clock.now()) && pause::stops(pause, task))
        };
        let is_allowed = cluster == hub.name || hub.cache.store().allows(cluster, id.key().namespace());
        is_allowed && !is_paused(&hub) && !is_paused(&self.runner_state.watcher(cluster))
    }
}
