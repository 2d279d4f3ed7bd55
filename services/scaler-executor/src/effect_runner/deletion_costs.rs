//! Writes pod deletion costs, a few at a time.

use std::sync::Arc;

use anyhow::Result;
use loadline_kube::KubeWriter;
use loadline_state::{Event, State};
use loadline_types::Key;

/// A second passes between two batches, and every watcher of pods receives each write.
const BATCH: usize = 25;

pub(super) fn write(cluster: Arc<dyn KubeWriter>, state: &State) -> impl Future<Output = Result<Vec<Event>>> + use<> {
    let pods: Vec<(Key, Option<i32>)> =
        state.unwritten_deletion_costs().take(BATCH).map(|(pod, cost)| (pod.clone(), cost)).collect();
    async move {
        let mut refused = None;
        for (pod, cost) in &pods {
            refused = refused.or(cluster.set_deletion_cost(pod, *cost).await?);
        }
        Ok(vec![Event::DeletionCostsWritten { pods, refused }])
    }
}
