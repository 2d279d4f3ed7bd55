//! Lists one kind, and follows it without end.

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
/// How late a busy server may be in ending a watch, at the least.
const LEAST_GRACE: Duration = Duration::from_secs(3);

pub(super) enum Report {
    Observed(Observation),
    /// Everything that happened to the kind until then has been reported.
    Confirmed(Kind, Instant),
    Lost(Kind),
    Unreachable,
}

pub(super) struct Follower {
    client: ApiClient,
    identity: Option<PodIdentity>,
    kind: Kind,
    term: Duration,
    reports: Sender<Report>,
    retry: Retry,
    /// The trouble that was logged last, while it lasts.
    trouble: Option<String>,
}

impl Follower {
    /// `term` is a whole number of seconds.
    pub(super) fn new(
        client: ApiClient,
        identity: Option<PodIdentity>,
        kind: Kind,
        term: Duration,
        reports: Sender<Report>,
    ) -> Self {
        Self { client, identity, kind, term, reports, retry: Retry::new(FIRST_RETRY, term * 2), trouble: None }
    }

    /// Any fault leads to a new list. A server restored from a backup would accept the old position, and say nothing.
    pub(super) async fn run(mut self) {
        loop {
            let Err(fault) = self.list_and_watch().await;
            self.report(Report::Lost(self.kind)).await;
            if matches!(fault, ApiError::Unreachable(_) | ApiError::Status { code: 502..=504, .. }) {
                self.report(Report::Unreachable).await;
            }
            let trouble = kinds::trouble(self.kind, &fault);
            if fault.code() == Some(410) || self.trouble.as_ref() == Some(&trouble) {
                tracing::debug!("{trouble}");
            } else {
                tracing::warn!("{trouble}");
                self.trouble = Some(trouble);
            }
            sleep(self.retry.next_delay()).await;
        }
    }

    async fn list_and_watch(&mut self) -> Result<Infallible, ApiError> {
        let collection = kinds::collection(self.kind);
        let version = self.list(&collection).await?;
        let mut watcher = self.client.watch(&collection, version, self.term, self.term.max(LEAST_GRACE));
        loop {
            match watcher.next().await? {
                WatchEvent::Applied(metadata, object) => {
                    let name = metadata.identity();
                    self.pass_on(kinds::trusting(self.identity.as_ref(), self.kind, &name, object.get())).await;
                }
                WatchEvent::Deleted(metadata) => {
                    self.report(Report::Observed(Observation::Gone(self.kind, metadata.identity()))).await;
                }
                WatchEvent::Synced(at) => {
                    self.report(Report::Confirmed(self.kind, at)).await;
                    self.retry.reset();
                    if self.trouble.take().is_some() {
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
                let observation = kinds::trusting(self.identity.as_ref(), self.kind, &name, object.get());
                if matches!(observation, Some(Observation::Gone(..))) {
                    continue;
                }
                names.insert(name);
                self.pass_on(observation).await;
            }
        }
        self.pass_on(Some(Observation::Listed(self.kind, names))).await;
        self.report(Report::Confirmed(self.kind, began)).await;
        Ok(pages.into_resource_version())
    }

    async fn pass_on(&self, observation: Option<Observation>) {
        if let Some(observation) = observation {
            self.report(Report::Observed(observation)).await;
        }
    }

    async fn report(&self, report: Report) {
        // The receiver goes only together with this task.
        let _ = self.reports.send(report).await;
    }
}
