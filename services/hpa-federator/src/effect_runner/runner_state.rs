//! Keeps the leader's cluster watchers and background jobs.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
};

use loadline_journal::Outcome;
use loadline_state::replicas::ReplicaEvent;

use super::{
    fleet::Fleet,
    jobs::{Job, Jobs},
    lock::lock,
    outcome::{JobResult, outcome},
    watcher::ClusterWatcher,
};
use crate::Effect;

/// What all effects share. It is reset whenever leadership changes.
pub(super) struct RunnerState {
    pub(super) fleet: Fleet,
    /// By cluster. A new leader starts with none, so that it reads everything again.
    pub(super) watchers: Mutex<BTreeMap<String, Arc<ClusterWatcher>>>,
    /// By effect queue.
    pub(super) jobs: Mutex<BTreeMap<String, Arc<Jobs<JobResult>>>>,
}

impl RunnerState {
    pub(super) fn watcher(&self, cluster: &str) -> Arc<ClusterWatcher> {
        lock(&self.watchers)
            .entry(cluster.to_owned())
            .or_insert_with(|| Arc::new(ClusterWatcher::new(&self.fleet, cluster)))
            .clone()
    }

    pub(super) fn hub(&self) -> Arc<ClusterWatcher> {
        self.watcher(&self.fleet.hub)
    }

    pub(super) async fn run(&self, effect: &Effect, jobs: Vec<Job<JobResult>>) -> Outcome {
        let runner = lock(&self.jobs).entry(effect.queue()).or_default().clone();
        let results = runner.run(jobs).await;
        let failed = results.iter().any(|(_, failed)| *failed);
        outcome(results.into_iter().flat_map(|(events, _)| events).collect(), failed)
    }

    /// The events of the jobs that ended after their effects had returned.
    pub(super) fn late_events(&self) -> Vec<ReplicaEvent> {
        lock(&self.jobs).values().flat_map(|runner| runner.take_late()).flat_map(|(events, _)| events).collect()
    }

    pub(super) fn reset(&self) {
        std::mem::take(&mut *lock(&self.jobs)).values().for_each(|runner| runner.abort());
        std::mem::take(&mut *lock(&self.watchers)).values().for_each(|watcher| watcher.reads.abort());
    }
}
