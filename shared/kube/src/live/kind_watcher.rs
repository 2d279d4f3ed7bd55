//! Lists and watches one kind, and lists again after any error.

use std::{collections::BTreeSet, convert::Infallible, time::Duration};

use loadline_retry::Retry;
use loadline_types::{Kind, Observation, tenant::PodIdentity};
use tokio::{
    sync::mpsc::Sender,
    time::{Instant, sleep},
};

use super::kinds;
use crate::client::{ApiClient, ApiError, Collection, Metadata, WatchEvent};

const FIRST_RETRY: Duration = Duration::from_millis(100);
/// The least time that a busy server is given to end a watch after its timeout.
const MIN_GRACE: Duration = Duration::from_secs(3);

pub(super) enum WatchReport {
    Observed(Observation),
    /// Everything that happened to the kind until then has been reported.
    Confirmed(Kind, Instant),
    Lost(Kind),
    Unreachable,
}

pub(super) struct KindWatcher {
    client: ApiClient,
    identity: Option<PodIdentity>,
    kind: Kind,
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
        kind: Kind,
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
        let collection = kinds::collection(self.kind);
        let version = self.list(&collection).await?;
        let mut watcher =
            self.client.watch(&collection, version, self.watch_timeout, self.watch_timeout.max(MIN_GRACE));
        loop {
            match watcher.next().await? {
                WatchEvent::Applied(metadata, object) => {
                    let name = metadata.identity();
                    self.forward(kinds::observation_with_tenant(
                        self.identity.as_ref(),
                        self.kind,
                        &name,
                        object.get(),
                    ))
                    .await;
                }
                WatchEvent::Deleted(metadata) => {
                    self.report(WatchReport::Observed(Observation::Gone(self.kind, metadata.identity()))).await;
                }
                WatchEvent::Synced(at) => {
                    self.report(WatchReport::Confirmed(self.kind, at)).await;
                    self.retry.reset();
                    if self.error_message.take().is_some() {
                        tracing::info!("following {} again", kinds::resource(self.kind));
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
                let observation =
                    kinds::observation_with_tenant(self.identity.as_ref(), self.kind, &name, object.get());
                if matches!(observation, Some(Observation::Gone(..))) {
                    continue;
                }
                names.insert(name);
                self.forward(observation).await;
            }
        }
        self.forward(Some(Observation::Listed(self.kind, names))).await;
        self.report(WatchReport::Confirmed(self.kind, began)).await;
        Ok(pages.into_resource_version())
    }

    async fn forward(&self, observation: Option<Observation>) {
        if let Some(observation) = observation {
            self.report(WatchReport::Observed(observation)).await;
        }
    }

    async fn report(&self, report: WatchReport) {
        // The receiver is dropped only together with this task.
        let _ = self.reports.send(report).await;
    }
}
