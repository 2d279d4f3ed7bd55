//! Lists one kind, and follows it without end.
//!
//! A quiet watch and a hung one look alike. So the server is asked to end each watch after a short term: an end
//! that comes on time confirms the position, and the next watch carries on from there.

use std::{collections::BTreeSet, convert::Infallible, pin::pin, time::Duration};

use futures::AsyncBufReadExt;
use kube::{Client, api::WatchParams, core::Request};
use loadline_model::{Kind, Observation, tenancy::PodIdentity};
use loadline_retry::Retry;
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::{
    sync::mpsc::Sender,
    time::{Instant, sleep},
};

use super::{
    api::{Fault, parse, within},
    kinds::{self, Head},
    list::Pages,
};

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
    client: Client,
    identity: Option<PodIdentity>,
    kind: Kind,
    term: Duration,
    reports: Sender<Report>,
    retry: Retry,
    /// The trouble that was logged last, while it lasts.
    trouble: Option<String>,
}

#[derive(Deserialize)]
struct Change<'a> {
    r#type: &'a str,
    #[serde(borrow)]
    object: &'a RawValue,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Status {
    code: u16,
    message: String,
}

impl Follower {
    /// `term` is a whole number of seconds.
    pub(super) fn new(
        client: Client,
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
            if matches!(fault, Fault::Unreachable(_) | Fault::Status { code: 502..=504, .. }) {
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

    async fn list_and_watch(&mut self) -> Result<Infallible, Fault> {
        let mut version = self.list().await?;
        loop {
            let opened = Instant::now();
            self.watch(&mut version).await?;
            // A server that is stopping, or that finds us too slow, ends a watch early. That confirms nothing.
            if opened.elapsed() < self.term * 9 / 10 {
                sleep(FIRST_RETRY.saturating_sub(opened.elapsed())).await;
                continue;
            }
            self.report(Report::Confirmed(self.kind, Instant::now().min(opened + self.term))).await;
            self.retry.reset();
            if self.trouble.take().is_some() {
                tracing::info!("following {} again", kinds::resource(self.kind));
            }
        }
    }

    async fn list(&self) -> Result<String, Fault> {
        let began = Instant::now();
        let mut pages = Pages::new(&self.client, kinds::path(self.kind), kinds::fields(self.kind));
        let mut names = BTreeSet::new();
        while let Some(page) = pages.next().await? {
            for object in page {
                let name = Head::of(object.get())?.identity();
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
        Ok(pages.version)
    }

    /// Returns when the server ends the watch in good order.
    async fn watch(&self, version: &mut String) -> Result<(), Fault> {
        let params = WatchParams {
            field_selector: kinds::fields(self.kind).map(str::to_owned),
            timeout: self.term.as_secs().try_into().ok(),
            bookmarks: true,
            ..WatchParams::default()
        };
        let request = Request::new(kinds::path(self.kind)).watch(&params, version).map_err(|_| Fault::Unreadable)?;
        let patience = self.term + self.term.max(LEAST_GRACE);
        let mut lines = pin!(within(patience, self.client.request_stream(request)).await??);
        loop {
            let mut line = String::new();
            if within(patience, lines.read_line(&mut line)).await?.map_err(|error| Fault::unreachable(&error))? == 0 {
                return Ok(());
            }
            let change: Change = parse(&line)?;
            let object = change.object.get();
            if change.r#type == "ERROR" {
                let status: Status = parse(object)?;
                return Err(Fault::status(status.code, &status.message));
            }
            let head = Head::of(object)?;
            let observation = match change.r#type {
                "ADDED" | "MODIFIED" => kinds::trusting(self.identity.as_ref(), self.kind, &head.identity(), object),
                "DELETED" => Some(Observation::Gone(self.kind, head.identity())),
                "BOOKMARK" => None,
                _ => return Err(Fault::Unreadable),
            };
            self.pass_on(observation).await;
            *version = head.resource_version;
        }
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
