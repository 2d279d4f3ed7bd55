//! Watches one collection from a resource version on. After any error, the caller lists again.
//!
//! A quiet watch and a hung one look alike. So the server is asked to end each watch after a short timeout: an end
//! that comes on time confirms the position, and the next watch carries on from there. kube's `watcher` does not
//! report those ends, and resumes after most errors, which would miss that a server was restored from a backup.

use std::{pin::Pin, time::Duration};

use futures::{AsyncBufRead, AsyncBufReadExt};
use kube::api::WatchParams;
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::time::{Instant, sleep};

use super::{ApiClient, ApiError, Collection, Metadata, parse, within};

/// Keeps a server that ends every watch at once from being called in a tight loop.
const REOPEN_INTERVAL: Duration = Duration::from_millis(100);

pub enum WatchEvent {
    /// Added or modified.
    Applied(Metadata, Box<RawValue>),
    Deleted(Metadata),
    /// Every change until this time has been returned.
    Synced(Instant),
}

pub struct Watcher<'a> {
    client: &'a ApiClient,
    collection: &'a Collection,
    resource_version: String,
    timeout: Duration,
    /// A watch that is silent for longer is hung.
    idle_limit: Duration,
    open: Option<OpenWatch>,
}

struct OpenWatch {
    opened: Instant,
    lines: Pin<Box<dyn AsyncBufRead + Send>>,
}

#[derive(Deserialize)]
struct RawEvent<'a> {
    r#type: &'a str,
    #[serde(borrow)]
    object: &'a RawValue,
}

impl ApiClient {
    /// `grace` is how long after `timeout` a busy server may end a watch.
    pub fn watch<'a>(
        &'a self,
        collection: &'a Collection,
        resource_version: String,
        timeout: Duration,
        grace: Duration,
    ) -> Watcher<'a> {
        Watcher { client: self, collection, resource_version, timeout, idle_limit: timeout + grace, open: None }
    }
}

impl Watcher<'_> {
    pub async fn next(&mut self) -> Result<WatchEvent, ApiError> {
        loop {
            let mut watch = match self.open.take() {
                Some(watch) => watch,
                None => self.reopen().await?,
            };
            let mut line = String::new();
            let read = within(self.idle_limit, watch.lines.read_line(&mut line)).await?;
            if read.map_err(|error| ApiError::unreachable(&error))? > 0 {
                self.open = Some(watch);
                if let Some(event) = self.decode(&line)? {
                    return Ok(event);
                }
            } else if watch.opened.elapsed() >= self.timeout * 9 / 10 {
                return Ok(WatchEvent::Synced(Instant::now().min(watch.opened + self.timeout)));
            } else {
                // A server that is stopping, or that finds the client too slow, ends a watch early. That confirms
                // nothing.
                sleep(REOPEN_INTERVAL.saturating_sub(watch.opened.elapsed())).await;
            }
        }
    }

    async fn reopen(&mut self) -> Result<OpenWatch, ApiError> {
        let (opened, collection) = (Instant::now(), self.collection);
        let params = WatchParams {
            field_selector: collection.field_selector.clone(),
            label_selector: collection.label_selector.clone(),
            timeout: Some(self.timeout.as_secs().max(1).try_into().unwrap_or(u32::MAX)),
            bookmarks: true,
            ..WatchParams::default()
        };
        let request = match collection.metadata_only {
            true => collection.request.watch_metadata(&params, &self.resource_version),
            false => collection.request.watch(&params, &self.resource_version),
        };
        let request = request.map_err(|_| ApiError::Unreadable)?;
        let lines = within(self.idle_limit, self.client.client.request_stream(request)).await??;
        Ok(OpenWatch { opened, lines: Box::pin(lines) })
    }

    /// `None` for a bookmark, which only moves the resource version.
    fn decode(&mut self, line: &str) -> Result<Option<WatchEvent>, ApiError> {
        let RawEvent { r#type, object } = parse(line)?;
        if r#type == "ERROR" {
            return Err(ApiError::status(parse(object.get())?));
        }
        let metadata = Metadata::of(object.get())?;
        self.resource_version.clone_from(&metadata.resource_version);
        match r#type {
            "ADDED" | "MODIFIED" => Ok(Some(WatchEvent::Applied(metadata, object.to_owned()))),
            "DELETED" => Ok(Some(WatchEvent::Deleted(metadata))),
            "BOOKMARK" => Ok(None),
            _ => Err(ApiError::Unreadable),
        }
    }
}
