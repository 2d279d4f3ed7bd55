//! Lists one kind into the mirror, and follows it without end.

use std::{collections::BTreeMap, convert::Infallible, pin::pin, sync::Arc, time::Duration};

use futures::AsyncBufReadExt;
use http::Method;
use loadline_model::keys::PAUSE_NAMESPACE;
use loadline_retry::Retry;
use tokio::time::{Instant, sleep};

use super::{
    api::{Api, Fault, JSON, encoded, parse, within},
    mirror::{Health, Mirror, Shelf},
};
use crate::convert::{self, items, text};

const FIRST_RETRY: Duration = Duration::from_millis(100);
/// How late a busy server may be in ending a watch.
const GRACE: Duration = Duration::from_secs(10);
/// A starting API server may not serve a custom kind yet. Only so many answers in a row mean that it is gone.
const DENIALS: u32 = 8;

pub(super) struct Watch {
    pub(super) api: Arc<Api>,
    pub(super) mirror: Arc<Mirror>,
    pub(super) shelf: Shelf,
    /// The server is asked to end each watch after this long, which tells a quiet watch from a hung one.
    pub(super) term: Duration,
}

impl Watch {
    pub(super) async fn run(self) {
        let (mut retry, mut denials) = (Retry::new(FIRST_RETRY, self.term.min(GRACE)), 0);
        loop {
            let began = Instant::now();
            match self.list().await {
                Ok((path, version)) => {
                    denials = 0;
                    let Err(fault) = self.follow(&path, version).await;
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

    fn format(&self, suffix: &str) -> String {
        match self.shelf {
            Shelf::Workloads(_) => format!("{JSON};as=PartialObjectMetadata{suffix};g=meta.k8s.io;v=v1"),
            _ => JSON.to_owned(),
        }
    }

    /// RBAC can grant a list or a watch of one name, if the request names it.
    fn filter(&self) -> String {
        match self.shelf {
            Shelf::Pause => format!("&fieldSelector=metadata.name%3D{PAUSE_NAMESPACE}"),
            _ => String::new(),
        }
    }

    /// Gives the path of the collection, and the version to watch it from.
    async fn list(&self) -> Result<(String, String), Fault> {
        let path = self.api.resource_named(self.shelf.kind()).await?.collection("");
        let (mut listed, mut token) = (BTreeMap::new(), String::new());
        loop {
            let page = format!("{path}?limit=250&continue={}{}", encoded(&token), self.filter());
            let page = self.api.call(Api::request(Method::GET, &page, &self.format("List"), Vec::new())?).await?;
            listed.extend(
                items(&page["items"]).iter().filter_map(|one| Some((convert::key(one), self.shelf.hold(one)?))),
            );
            token = text(&page["metadata"]["continue"]).to_owned();
            if token.is_empty() {
                self.mirror.change(|shelves| shelves.restock(&self.shelf, listed));
                return Ok((path, text(&page["metadata"]["resourceVersion"]).to_owned()));
            }
        }
    }

    async fn follow(&self, path: &str, mut version: String) -> Result<Infallible, Fault> {
        let (client, patience) = (self.api.client().await?, self.term + GRACE);
        loop {
            let (seconds, opened) = (self.term.as_secs().max(1), Instant::now());
            let query = format!("watch=true&allowWatchBookmarks=true&timeoutSeconds={seconds}{}", self.filter());
            let path = format!("{path}?{query}&resourceVersion={}", encoded(&version));
            let request = Api::request(Method::GET, &path, &self.format(""), Vec::new())?;
            let mut lines = pin!(within(patience, client.request_stream(request)).await??);
            let mut line = String::new();
            while within(patience, lines.read_line(&mut line)).await?.map_err(|error| Fault::unreachable(&error))? > 0 {
                let change = parse(&std::mem::take(&mut line))?;
                let object = &change["object"];
                let put = |held| self.mirror.change(|shelves| shelves.put(&self.shelf, &convert::key(object), held));
                match text(&change["type"]) {
                    "ADDED" | "MODIFIED" => put(self.shelf.hold(object)),
                    "DELETED" => put(None),
                    "BOOKMARK" => {}
                    _ => return Err(Fault::Unusable(convert::clipped(text(&object["message"])))),
                }
                text(&object["metadata"]["resourceVersion"]).clone_into(&mut version);
            }
            sleep(FIRST_RETRY.saturating_sub(opened.elapsed())).await;
        }
    }
}
