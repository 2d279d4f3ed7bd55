//! Lists one kind into the cache and keeps watching it, as client-go's reflector does.

use std::{collections::BTreeMap, convert::Infallible, sync::Arc, time::Duration};

use loadline_kube::client::{Collection, WatchEvent, parse};
use loadline_retry::Retry;
use loadline_types::keys::PAUSE_NAMESPACE;
use serde_json::Value;
use tokio::time::{Instant, sleep};

use super::{
    api::Api,
    cache::{Cache, WatchStatus, WatchedKind},
    error::CallError,
};
use crate::convert;

const FIRST_RETRY: Duration = Duration::from_millis(100);
/// How late a busy server may be in ending a watch.
const GRACE: Duration = Duration::from_secs(10);
/// A starting API server may not serve a custom kind yet. Only this many 404s in a row mean that it is gone.
const MAX_NOT_FOUND: u32 = 8;

pub(super) struct Reflector {
    pub(super) api: Arc<Api>,
    pub(super) cache: Arc<Cache>,
    pub(super) watched: WatchedKind,
    /// The server is asked to end each watch after this long, which tells a quiet watch from a hung one.
    pub(super) timeout: Duration,
}

impl Reflector {
    pub(super) async fn run(self) {
        let (mut retry, mut not_found_count) = (Retry::new(FIRST_RETRY, self.timeout.min(GRACE)), 0);
        loop {
            let began = Instant::now();
            match self.list().await {
                Ok((collection, version)) => {
                    not_found_count = 0;
                    let Err(error) = self.follow(&collection, version).await;
                    tracing::debug!("the watch of {} has ended: {error}", self.watched.kind());
                    self.set(WatchStatus::Listing);
                    if began.elapsed() > self.timeout {
                        retry.reset();
                    }
                }
                Err(error)
                    if error.has_status(404)
                        && (not_found_count >= MAX_NOT_FOUND
                            || self.cache.store().list(&self.watched).next().is_none()) =>
                {
                    self.cache.update(|store| store.replace(&self.watched, BTreeMap::new()));
                }
                Err(error @ CallError::Unreachable(_)) => self.set(WatchStatus::Failing(error.to_string())),
                Err(error) => {
                    not_found_count += u32::from(error.has_status(404));
                    self.set(WatchStatus::Failing(format!("cannot list {}: {error}", self.watched.kind())));
                }
            }
            sleep(retry.next_delay()).await;
        }
    }

    fn set(&self, watch_status: WatchStatus) {
        self.cache.update(|store| drop(store.watch_status.insert(self.watched.clone(), watch_status)));
    }

    async fn collection(&self) -> Result<Collection, CallError> {
        let all = Collection::new(&self.api.resource_named(self.watched.kind()).await?, None);
        Ok(match self.watched {
            WatchedKind::Workloads(_) => all.metadata_only(),
            // RBAC can grant a list or a watch of one name, if the request names it.
            WatchedKind::Pause => all.fields(&format!("metadata.name={PAUSE_NAMESPACE}")),
            _ => all,
        })
    }

    /// Returns the collection, and the resource version to watch it from.
    async fn list(&self) -> Result<(Collection, String), CallError> {
        let collection = self.collection().await?;
        let (mut pages, mut listed) = (self.api.client().await?.pages(&collection), BTreeMap::new());
        while let Some(page) = pages.next().await? {
            for object in page {
                let object: Value = parse(object.get())?;
                listed.extend(self.watched.to_cached(&object).map(|cached| (convert::key(&object), cached)));
            }
        }
        self.cache.update(|store| store.replace(&self.watched, listed));
        let version = pages.into_resource_version();
        Ok((collection, version))
    }

    async fn follow(&self, collection: &Collection, version: String) -> Result<Infallible, CallError> {
        let mut watcher = self.api.client().await?.watch(collection, version, self.timeout, GRACE);
        loop {
            let (metadata, cached) = match watcher.next().await? {
                WatchEvent::Applied(metadata, object) => (metadata, self.watched.to_cached(&parse(object.get())?)),
                WatchEvent::Deleted(metadata) => (metadata, None),
                WatchEvent::Synced(_) => continue,
            };
            self.cache.update(|store| store.put(&self.watched, &metadata.key(), cached));
        }
    }
}
