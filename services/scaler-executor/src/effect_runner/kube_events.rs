//! Writes the Kubernetes Events that tell people what was done for their pods, or why nothing was.

use std::{future::Future, sync::Arc};

use anyhow::Result;
use futures::{StreamExt, stream};
use loadline_kube::{KubeWriter, Subject};
use loadline_state::{Event, InvolvedObject, KubeEvent, State};
use loadline_types::Key;

const EVENTS_PER_ROUND: usize = 100;
const EVENTS_AT_ONCE: usize = 4;

enum Target {
    Pod(Key, String),
    Node(String),
}

pub(super) fn record(cluster: Arc<dyn KubeWriter>, state: &State) -> impl Future<Output = Result<Vec<Event>>> + use<> {
    let mut batch: Vec<(Target, Arc<KubeEvent>)> = Vec::new();
    let mut last_id = 0;
    for kube_event in state.pending_kube_events() {
        if batch.len() >= EVENTS_PER_ROUND {
            break;
        }
        last_id = kube_event.id;
        let kube_event = Arc::new(kube_event.clone());
        match &kube_event.about {
            InvolvedObject::Node(node) => batch.push((Target::Node(node.clone()), Arc::clone(&kube_event))),
            InvolvedObject::Pods(pods) => {
                let present = pods.iter().filter_map(|pod| state.cluster.pod(pod));
                batch.extend(
                    present.map(|pod| (Target::Pod(pod.key.clone(), pod.uid.clone()), Arc::clone(&kube_event))),
                );
            }
        }
    }
    async move {
        let count = batch.len();
        let writes: Vec<_> =
            batch.into_iter().map(|(target, kube_event)| write(Arc::clone(&cluster), target, kube_event)).collect();
        let results: Vec<Result<()>> = stream::iter(writes).buffered(EVENTS_AT_ONCE).collect().await;
        let mut errors: Vec<_> = results.into_iter().filter_map(Result::err).collect();
        // One namespace that refuses Events must not block those of the others, so only a total failure is retried.
        match errors.pop() {
            Some(error) if errors.len() + 1 == count => return Err(error),
            Some(error) => tracing::warn!("{error:#}"),
            None => {}
        }
        Ok(vec![Event::EventsRecorded { notice: last_id }])
    }
}

async fn write(cluster: Arc<dyn KubeWriter>, target: Target, kube_event: Arc<KubeEvent>) -> Result<()> {
    let subject = match &target {
        Target::Pod(key, uid) => Subject::Pod { key, uid },
        Target::Node(node) => Subject::Node(node),
    };
    cluster.record_event(subject, &kube_event.reason, &kube_event.message, kube_event.warning).await
}
