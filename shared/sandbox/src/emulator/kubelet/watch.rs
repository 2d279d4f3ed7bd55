//! One watch of all bound pods, which the kubelets share.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use anyhow::bail;
use futures::StreamExt;
use kube::api::{ListParams, WatchEvent, WatchParams};
use serde::Deserialize;
use tokio::sync::Notify;

use super::api::RETRY;
use super::downtime::Downtime;
use super::pod::{Metadata, Pod};
use crate::lock;

const BOUND: &str = "spec.nodeName!=";

#[derive(Default)]
pub(super) struct BoundPods {
    by_node: Mutex<BTreeMap<String, OnNode>>,
}

#[derive(Default)]
struct OnNode {
    /// In order of arrival, which decides which pod a full node rejects.
    pods: Vec<Arc<Pod>>,
    changes: Arc<Notify>,
}

#[derive(Deserialize)]
struct PodList {
    metadata: Metadata,
    items: Vec<Pod>,
}

impl BoundPods {
    pub(super) fn on(&self, node: &str) -> Vec<Arc<Pod>> {
        lock(&self.by_node).get(node).map(|node| node.pods.clone()).unwrap_or_default()
    }

    /// Notified when the pods of this node change.
    pub(super) fn changes(&self, node: &str) -> Arc<Notify> {
        lock(&self.by_node).entry(node.to_owned()).or_default().changes.clone()
    }

    pub(super) async fn follow(&self, client: &kube::Client, downtime: &Mutex<Downtime>) {
        loop {
            if let Err(error) = self.list_and_watch(client, downtime).await {
                tracing::debug!("the kubelets' watch broke: {error:#}");
            }
            tokio::time::sleep(RETRY).await;
        }
    }

    async fn list_and_watch(&self, client: &kube::Client, downtime: &Mutex<Downtime>) -> anyhow::Result<()> {
        let pods = kube::core::Request::new("/api/v1/pods");
        let list: PodList = client.request(pods.list(&ListParams::default().fields(BOUND))?).await?;
        {
            let mut by_node = lock(&self.by_node);
            for node in by_node.values_mut() {
                node.pods.clear();
                node.changes.notify_one();
            }
            for pod in list.items {
                lock(downtime).note(&pod, true);
                by_node.entry(pod.spec.node_name.clone()).or_default().pods.push(Arc::new(pod));
            }
        }
        let watch = pods.watch(&WatchParams::default().fields(BOUND), &list.metadata.resource_version)?;
        let mut events = std::pin::pin!(client.request_events::<Pod>(watch).await?);
        while let Some(event) = events.next().await {
            match event? {
                WatchEvent::Added(pod) | WatchEvent::Modified(pod) => self.update(pod, true, downtime),
                WatchEvent::Deleted(pod) => self.update(pod, false, downtime),
                WatchEvent::Bookmark(_) => {}
                WatchEvent::Error(status) => bail!("{}", status.message),
            }
        }
        Ok(())
    }

    fn update(&self, pod: Pod, exists: bool, downtime: &Mutex<Downtime>) {
        lock(downtime).note(&pod, exists);
        let mut by_node = lock(&self.by_node);
        let node = by_node.entry(pod.spec.node_name.clone()).or_default();
        match (node.pods.iter().position(|known| known.metadata.uid == pod.metadata.uid), exists) {
            (Some(index), true) => node.pods[index] = Arc::new(pod),
            (Some(index), false) => drop(node.pods.remove(index)),
            (None, true) => node.pods.push(Arc::new(pod)),
            (None, false) => {}
        }
        node.changes.notify_one();
    }
}
