//! Consistent lists, as observations.

use anyhow::{Result, anyhow};
use futures::future::try_join_all;
use kube::Client;
use loadline_types::{Cluster, Kind, Object, Observation};

use super::kinds;
use crate::client::{ApiClient, ApiError, ClientOptions, Collection, Metadata};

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
                other => other.map_err(|fault| anyhow!(kinds::error_message(kind, &fault))),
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
