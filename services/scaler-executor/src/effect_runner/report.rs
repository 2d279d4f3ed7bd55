//! Writes the Kubernetes Events that tell people what was done for their pods, or why nothing was.

use std::{future::Future, sync::Arc};

use anyhow::Result;
use futures::{StreamExt, stream};
use loadline_kube::{KubeWriter, Subject};
use loadline_state::{Event, InvolvedObject, KubeEvent, State};
use loadline_types::Key;

const EVENTS_PER_ROUND: usize = 100;
const EVENTS_AT_ONCE: usize = 4;

enum Addressee {
    Pod(Key, String),
    Node(String),
}

pub(super) fn tell(cluster: Arc<dyn KubeWriter>, state: &State) -> impl Future<Output = Result<Vec<Event>>> + use<> {
    let mut letters: Vec<(Addressee, Arc<KubeEvent>)> = Vec::new();
    let mut last = 0;
    for notice in state.pending_kube_events() {
        if letters.len() >= EVENTS_PER_ROUND {
            break;
        }
        last = notice.id;
        let notice = Arc::new(notice.clone());
        match &notice.about {
            InvolvedObject::Node(node) => letters.push((Addressee::Node(node.clone()), Arc::clone(&notice))),
            InvolvedObject::Pods(pods) => {
                let present = pods.iter().filter_map(|pod| state.cluster.pod(pod));
                letters
                    .extend(present.map(|pod| (Addressee::Pod(pod.key.clone(), pod.uid.clone()), Arc::clone(&notice))));
            }
        }
    }
    async move {
        let count = letters.len();
        let writes: Vec<_> = letters.into_iter().map(|(to, notice)| write(Arc::clone(&cluster), to, notice)).collect();
        let results: Vec<Result<()>> = stream::iter(writes).buffered(EVENTS_AT_ONCE).collect().await;
        let mut errors: Vec<_> = results.into_iter().filter_map(Result::err).collect();
        // One namespace that refuses Events must not keep them from the others, so only a total failure is retried.
        match errors.pop() {
            Some(error) if errors.len() + 1 == count => return Err(error),
            Some(error) => tracing::warn!("{error:#}"),
            None => {}
        }
        Ok(vec![Event::EventsRecorded { notice: last }])
    }
}

async fn write(cluster: Arc<dyn KubeWriter>, to: Addressee, notice: Arc<KubeEvent>) -> Result<()> {
    let subject = match &to {
        Addressee::Pod(key, uid) => Subject::Pod { key, uid },
        Addressee::Node(node) => Subject::Node(node),
    };
    cluster.record_event(subject, &notice.reason, &notice.message, notice.warning).await
}
