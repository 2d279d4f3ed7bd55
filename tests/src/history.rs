//! Every change to pods and nodes, as the API server tells it, so that no gap is too short to see.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, Mutex},
};

use futures::{StreamExt, TryStreamExt};
use kube::{
    ResourceExt,
    api::{DynamicObject, ListParams, WatchEvent, WatchParams},
};
use loadline_types::keys;
use serde_json::{Value, json};
use tokio::task::JoinSet;

use crate::kube::{Kube, is_ready, text};

/// By resource version, which etcd counts across all kinds. Each has its kind, the object and whether it still exists.
type Changes = BTreeMap<u64, (&'static str, Value, bool)>;

pub struct History {
    changes: Arc<Mutex<Changes>>,
    watches: JoinSet<()>,
}

impl History {
    pub async fn watch(kube: &Kube) -> Self {
        let mut history = Self { changes: Arc::default(), watches: JoinSet::new() };
        for kind in ["Pod", "Node"] {
            let (api, changes) = (kube.api(kind), Arc::clone(&history.changes));
            let note = move |object: &DynamicObject, exists: bool| {
                let version = object.resource_version().unwrap();
                changes.lock().unwrap().insert(version.parse().unwrap(), (kind, json!(object), exists));
                version
            };
            let listed = api.list(&ListParams::default()).await.unwrap();
            listed.iter().for_each(|object| drop(note(object, true)));
            let mut version = listed.metadata.resource_version.unwrap();
            history.watches.spawn(async move {
                loop {
                    let mut events = api.watch(&WatchParams::default(), &version).await.unwrap().boxed();
                    while let Some(event) = events.try_next().await.unwrap() {
                        match event {
                            WatchEvent::Added(object) | WatchEvent::Modified(object) => version = note(&object, true),
                            WatchEvent::Deleted(object) => version = note(&object, false),
                            WatchEvent::Bookmark(bookmark) => version = bookmark.metadata.resource_version,
                            WatchEvent::Error(error) => panic!("{error}"),
                        }
                    }
                }
            });
        }
        history
    }

    /// The label `app` of a workload, each time that it lost its last ready pod on a node in the load balancers.
    pub fn outages(&mut self) -> Vec<String> {
        assert!(self.watches.try_join_next().is_none(), "a watch has broken");
        let (mut ready_pods, mut balanced) = (BTreeMap::new(), BTreeSet::new());
        let (mut served, mut outages) = (BTreeSet::new(), Vec::new());
        for (kind, object, exists) in self.changes.lock().unwrap().values() {
            let (metadata, name) = (&object["metadata"], text(&object["metadata"]["name"]));
            match *kind {
                "Pod" if *exists && is_ready(object) => {
                    ready_pods.insert(name, (text(&metadata["labels"]["app"]), text(&object["spec"]["nodeName"])));
                }
                "Pod" => drop(ready_pods.remove(&name)),
                _ if *exists && metadata["labels"][keys::EXCLUDE_FROM_BALANCERS].is_null() => _ = balanced.insert(name),
                _ => drop(balanced.remove(&name)),
            }
            let serving = ready_pods.values().filter(|(_, node)| balanced.contains(node));
            let now: BTreeSet<String> = serving.map(|(app, _)| app.clone()).collect();
            outages.extend(served.difference(&now).cloned());
            served = now;
        }
        outages
    }
}
