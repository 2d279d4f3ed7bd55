//! Lists and watches one kind, and lists again after any error.

use std::{collections::BTreeSet, convert::Infallible, time::Duration};

use loadline_retry::Retry;
use loadline_types::{Observation, tenant::PodIdentity};
use serde_json::Value;
use tokio::{
    sync::mpsc::Sender,
    time::{Instant, sleep},
};

use super::kinds::{self, WatchedKind};
use crate::{
    client::{ApiClient, ApiError, Collection, Metadata, WatchEvent, parse},
    devices::DeviceKind,
};

const FIRST_RETRY: Duration = Duration::from_millis(100);
/// The least time that a busy server is given to end a watch after its timeout.
const MIN_GRACE: Duration = Duration::from_secs(3);

pub(super) enum WatchReport {
    Observed(Observation),
    /// `None` for an object that is deleted.
    Device(DeviceKind, String, Option<Value>),
    DevicesListed(DeviceKind, BTreeSet<String>),
    /// Everything that happened to the kind until then has been reported.
    Confirmed(WatchedKind, Instant),
    Lost(WatchedKind),
    Unreachable,
}

pub(super) struct KindWatcher {
    client: ApiClient,
    identity: Option<PodIdentity>,
    kind: WatchedKind,
    watch_timeout: Duration,
    reports: Sender<WatchReport>,
    retry: Retry,
    /// The error that was logged last, while it lasts.
    error_message: Option<String>,
}

impl KindWatcher {
    /// `watch_timeout` is a whole number of seconds.
    pub(super) fn new(
        client: ApiClient,
        identity: Option<PodIdentity>,
        kind: WatchedKind,
        watch_timeout: Duration,
        reports: Sender<WatchReport>,
    ) -> Self {
        Self {
            client,
            identity,
            kind,
            watch_timeout,
            reports,
            retry: Retry::new(FIRST_RETRY, watch_timeout * 2),
            error_message: None,
        }
    }

    /// Any error leads to a new list, because a server restored from a backup would silently accept the old resource
    /// version.
    pub(super) async fn run(mut self) {
        loop {
            let Err(fault) = self.list_and_watch().await;
            // Kubernetes below 1.34 does not serve these kinds, and so has no such objects.
            if let (WatchedKind::Device(kind), Some(404)) = (self.kind, fault.code()) {
                self.report(WatchReport::DevicesListed(kind, BTreeSet::new())).await;
                self.report(WatchReport::Confirmed(self.kind, Instant::now())).await;
                sleep(self.watch_timeout).await;
                continue;
            }
            self.report(WatchReport::Lost(self.kind)).await;
            if matches!(fault, ApiError::Unreachable(_) | ApiError::Status { code: 502..=504, .. }) {
                self.report(WatchReport::Unreachable).await;
            }
            let error_message = kinds::error_message(self.kind, &fault);
            if fault.code() == Some(410) || self.error_message.as_ref() == Some(&error_message) {
                tracing::debug!("{error_message}");
            } else {
                tracing::warn!("{error_message}");
                self.error_message = Some(error_message);
            }
            sleep(self.retry.next_delay()).await;
        }
    }

    async fn list_and_watch(&mut self) -> Result<Infallible, ApiError> {
        let collection = self.kind.collection();
        let version = self.list(&collection).await?;
        let mut watcher =
            self.client.watch(&collection, version, self.watch_timeout, self.watch_timeout.max(MIN_GRACE));
        loop {
            match watcher.next().await? {
                WatchEvent::Applied(metadata, object) => {
                    self.forward(self.read(metadata.identity(), object.get())).await
                }
                WatchEvent::Deleted(metadata) => {
                    self.report(match self.kind {
                        WatchedKind::Journalled(kind) => {
                            WatchReport::Observed(Observation::Gone(kind, metadata.identity()))
                        }
                        WatchedKind::Device(kind) => WatchReport::Device(kind, metadata.identity(), None),
                    })
                    .await;
                }
                WatchEvent::Synced(at) => {
                    self.report(WatchReport::Confirmed(self.kind, at)).await;
                    self.retry.reset();
                    if self.error_message.take().is_some() {
                        tracing::info!("following {} again", self.kind.resource());
                    }
                }
            }
        }
    }

    async fn list(&self, collection: &Collection) -> Result<String, ApiError> {
        let began = Instant::now();
        let mut pages = self.client.pages(collection);
        let mut names = BTreeSet::new();
        while let Some(page) = pages.next().await? {
            for object in page {
                let name = Metadata::of(object.get())?.identity();
                let report = self.read(name.clone(), object.get());
                if matches!(report, Some(WatchReport::Observed(Observation::Gone(..)))) {
                    continue;
                }
                names.insert(name);
                self.forward(report).await;
            }
        }
        self.report(match self.kind {
            WatchedKind::Journalled(kind) => WatchReport::Observed(Observation::Listed(kind, names)),
            WatchedKind::Device(kind) => WatchReport::DevicesListed(kind, names),
        })
        .await;
        self.report(WatchReport::Confirmed(self.kind, began)).await;
        Ok(pages.into_resource_version())
    }

    fn read(&self, name: String, object: &str) -> Option<WatchReport> {
        Some(match self.kind {
            WatchedKind::Journalled(kind) => {
                WatchReport::Observed(kinds::observation_with_tenant(self.identity.as_ref(), kind, &name, object)?)
            }
            WatchedKind::Device(kind) => WatchReport::Device(kind, name, Some(parse(object).ok()?)),
        })
    }

    async fn forward(&self, report: Option<WatchReport>) {
        if let Some(report) = report {
            self.report(report).await;
        }
    }

    async fn report(&self, report: WatchReport) {
        // The receiver is dropped only together with this task.
        let _ = self.reports.send(report).await;
    }
}
