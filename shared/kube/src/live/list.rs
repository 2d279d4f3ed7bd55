//! Consistent lists, as observations.

use anyhow::{Result, anyhow};
use futures::future::try_join_all;
use kube::Client;
use loadline_types::{Cluster, Kind, Observation};
use serde_json::value::RawValue;

use super::kinds::{self, WatchedKind};
use crate::{
    client::{ApiClient, ApiError, ClientOptions, Collection, Metadata, parse},
    devices::{DeviceJoin, DeviceKind},
};

/// Returns every object that matches or an error, never a partial list.
pub(super) async fn observations(
    client: &ApiClient,
    kind: Kind,
    collection: &Collection,
) -> Result<Vec<Observation>, ApiError> {
    let mut pages = client.pages(collection);
    let mut all = Vec::new();
    while let Some(page) = pages.next().await? {
        for object in page {
            let name = Metadata::of(object.get())?.identity();
            all.push(kinds::observation(kind, &name, object.get()).ok_or(ApiError::Unreadable)?);
        }
    }
    Ok(all)
}

/// Reads the cluster once. It need not have loadline's custom resources.
pub async fn list_all(client: Client) -> Result<Cluster> {
    let client = ApiClient::new(client, ClientOptions::default());
    let lists = Kind::OF_PODS.iter().chain(Kind::OF_NODES).map(|&kind| {
        let client = &client;
        async move {
            match observations(client, kind, &kinds::collection(kind)).await {
                Err(fault) if kinds::is_missing_crd(kind, &fault) => Ok(Vec::new()),
                other => other.map_err(|fault| anyhow!(kinds::error_message(WatchedKind::Journalled(kind), &fault))),
            }
        }
    });
    let mut cluster = Cluster::default();
    try_join_all(lists).await?.into_iter().flatten().for_each(|observation| observation.add_to(&mut cluster));
    list_devices(&client).await?.add_to(&mut cluster);
    Ok(cluster)
}

/// Someone who may not read these kinds gets the pods with claims as unsupported.
async fn list_devices(client: &ApiClient) -> Result<DeviceJoin> {
    let mut devices = DeviceJoin::default();
    for kind in DeviceKind::ALL {
        let watched = WatchedKind::Device(kind);
        let objects: Vec<Box<RawValue>> = match client.list(&watched.collection()).await {
            Err(fault) if matches!(fault.code(), Some(403 | 404)) => continue,
            listed => listed.map_err(|fault| anyhow!(kinds::error_message(watched, &fault)))?,
        };
        for object in objects {
            devices.set(kind, &Metadata::of(object.get())?.identity(), Some(&parse(object.get())?));
        }
    }
    Ok(devices)
}
