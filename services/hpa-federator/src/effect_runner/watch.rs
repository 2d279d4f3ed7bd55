//! Lists one kind into the mirror, and follows it without end.

use std::{collections::BTreeMap, convert::Infallible, sync::Arc, time::Duration};

use loadline_kube::client::{Collection, WatchEvent, parse};
use loadline_retry::Retry;
use loadline_types::keys::PAUSE_NAMESPACE;
use serde_json::Value;
use tokio::time::{Instant, sleep};

use super::{
    api::Api,
    fault::Fault,
    mirror::{Cache, Health, WatchedKind},
};
use crate::convert;

const FIRST_RETRY: Duration = Duration::from_millis(100);
/// How late a busy server may be in ending a watch.
const GRACE: Duration = Duration::from_secs(10);
/// A starting API server may not serve a custom kind yet. Only so many answers in a row mean that it is gone.
const DENIALS: u32 = 8;

pub(super) struct Watch {
    pub(super) api: Arc<Api>,
    pub(super) mirror: Arc<Cache>,
    pub(super) shelf: WatchedKind,
    /// The server is asked to end each watch after this long, which tells a quiet watch from a hung one.
    pub(super) term: Duration,
}

impl Watch {
    pub(super) async fn run(self) {
        let (mut retry, mut denials) = (Retry::new(FIRST_RETRY, self.term.min(GRACE)), 0);
        loop {
            let began = Instant::now();
            match self.list().await {
                Ok((collection, version)) => {
                    denials = 0;
                    let Err(fault) = self.follow(&collection, version).await;
                    tracing::debug!("the watch of {} has ended: {fault}", self.shelf.kind());
                    self.set(Health::Listing);
                    if began.elapsed() > self.term {
                        retry.reset();
                    }
                }
                Err(fault)
                    if fault.is(404)
                        && (denials >= DENIALS || self.mirror.shelves().all(&self.shelf).next().is_none()) =>
                {
                    self.mirror.change(|shelves| shelves.restock(&self.shelf, BTreeMap::new()));
                }
                Err(fault @ Fault::Unreachable(_)) => self.set(Health::Failing(fault.to_string())),
                Err(fault) => {
                    denials += u32::from(fault.is(404));
                    self.set(Health::Failing(format!("cannot list {}: {fault}", self.shelf.kind())));
                }
            }
            sleep(retry.next_delay()).await;
        }
    }

    fn set(&self, health: Health) {
        self.mirror.change(|shelves| drop(shelves.health.insert(self.shelf.clone(), health)));
    }

    async fn collection(&self) -> Result<Collection, Fault> {
        let all = Collection::new(&self.api.resource_named(self.shelf.kind()).await?, None);
        Ok(match self.shelf {
            WatchedKind::Workloads(_) => all.metadata_only(),
            // RBAC can grant a list or a watch of one name, if the request names it.
            WatchedKind::Pause => all.fields(&format!("metadata.name={PAUSE_NAMESPACE}")),
            _ => all,
        })
    }

    /// Gives the collection, and the version to watch it from.
    async fn list(&self) -> Result<(Collection, String), Fault> {
        let collection = self.collection().await?;
        let (mut pages, mut listed) = (self.api.client().await?.pages(&collection), BTreeMap::new());
        while let Some(page) = pages.next().await? {
            for object in page {
                let object: Value = parse(object.get())?;
                listed.extend(self.shelf.hold(&object).map(|held| (convert::key(&object), held)));
            }
        }
        self.mirror.change(|shelves| shelves.restock(&self.shelf, listed));
        let version = pages.into_resource_version();
        Ok((collection, version))
    }

    async fn follow(&self, collection: &Collection, version: String) -> Result<Infallible, Fault> {
        let mut watcher = self.api.client().await?.watch(collection, version, self.term, GRACE);
        loop {
            let (metadata, held) = match watcher.next().await? {
                WatchEvent::Applied(metadata, object) => (metadata, self.shelf.hold(&parse(object.get())?)),
                WatchEvent::Deleted(metadata) => (metadata, None),
                WatchEvent::Synced(_) => continue,
            };
            self.mirror.change(|shelves| shelves.put(&self.shelf, &metadata.key(), held));
        }
    }
}
