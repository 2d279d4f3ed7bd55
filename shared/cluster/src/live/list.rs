//! Consistent lists, a page at a time.

use std::time::Duration;

use anyhow::{Result, anyhow};
use futures::future::try_join_all;
use kube::{Client, api::ListParams, core::Request};
use loadline_model::{Cluster, Kind, Object, Observation};
use serde::Deserialize;
use serde_json::value::RawValue;

use super::{
    api::{Fault, parse, within},
    kinds::{self, Head},
};

const PAGE: u32 = 500;
/// The API server's own limit.
const PAGE_TIMEOUT: Duration = Duration::from_secs(60);

pub(super) struct Pages<'a> {
    client: &'a Client,
    path: &'a str,
    /// `None` after the last page.
    next: Option<ListParams>,
    /// Where a watch carries on from.
    pub(super) version: String,
}

#[derive(Deserialize)]
struct Page {
    metadata: Position,
    items: Option<Vec<Box<RawValue>>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Position {
    resource_version: String,
    r#continue: Option<String>,
}

impl<'a> Pages<'a> {
    pub(super) fn new(client: &'a Client, path: &'a str, fields: Option<&str>) -> Self {
        let first = ListParams { field_selector: fields.map(str::to_owned), ..ListParams::default() }.limit(PAGE);
        Self { client, path, next: Some(first), version: String::new() }
    }

    pub(super) fn labelled(self, labels: &str) -> Self {
        Self { next: self.next.map(|params| params.labels(labels)), ..self }
    }

    pub(super) async fn all<T: serde::de::DeserializeOwned>(mut self) -> Result<Vec<T>, Fault> {
        let mut all = Vec::new();
        while let Some(page) = self.next().await? {
            for object in page {
                all.push(parse(object.get())?);
            }
        }
        Ok(all)
    }

    pub(super) async fn next(&mut self) -> Result<Option<Vec<Box<RawValue>>>, Fault> {
        let Some(params) = self.next.take() else { return Ok(None) };
        let request = Request::new(self.path).list(&params).map_err(|_| Fault::BadName(self.path.to_owned()))?;
        let page: Page = parse(&within(PAGE_TIMEOUT, self.client.request_text(request)).await??)?;
        let token = page.metadata.r#continue.filter(|token| !token.is_empty());
        self.next = token.map(|token| params.continue_token(&token));
        self.version = page.metadata.resource_version;
        Ok(Some(page.items.unwrap_or_default()))
    }
}

/// Every object that matches, or an error: never a part.
pub(super) async fn whole(client: &Client, kind: Kind, fields: Option<&str>) -> Result<Vec<Observation>, Fault> {
    let mut pages = Pages::new(client, kinds::path(kind), fields);
    let mut all = Vec::new();
    while let Some(page) = pages.next().await? {
        for object in page {
            let name = Head::of(object.get())?.identity();
            all.push(kinds::observation(kind, &name, object.get()).ok_or(Fault::Unreadable)?);
        }
    }
    Ok(all)
}

/// Reads the cluster once. It need not have loadline's custom resources.
pub async fn list_all(client: Client) -> Result<Cluster> {
    let lists = Kind::OF_PODS.iter().chain(Kind::OF_NODES).map(|&kind| {
        let client = &client;
        async move {
            match whole(client, kind, kinds::fields(kind)).await {
                Err(fault) if kinds::is_missing_crd(kind, &fault) => Ok(Vec::new()),
                other => other.map_err(|fault| anyhow!(kinds::trouble(kind, &fault))),
            }
        }
    });
    let mut cluster = Cluster::default();
    for observation in try_join_all(lists).await?.into_iter().flatten() {
        match observation {
            Observation::Pod(pod, shape) => {
                cluster.insert_shape(pod.shape, shape);
                cluster.insert(Object::Pod(pod));
            }
            Observation::Seen(object) => cluster.insert(object),
            Observation::Gone(..) | Observation::Listed(..) | Observation::Alive | Observation::Outage => {}
        }
    }
    Ok(cluster)
}
