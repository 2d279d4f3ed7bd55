//! Finds the existing node pools: from the cloud, or else from the nodes' labels.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use loadline_cloud::provider_of_nodes;
use loadline_types::{Cluster, NodePool, keys};

use super::text::{self, Cloud, ExistingSetup};
use crate::{Target, cloud_view::CloudView, other_autoscalers, target::Server};

/// Returns the YAML to print.
pub async fn run(target: &Target, warn: fn(&str)) -> Result<String> {
    let server = target.server().await?;
    let cluster = loadline_kube::list_all(server.client.clone()).await;
    let cluster = cluster.with_context(|| format!("cannot read {}", server.name))?;
    let other_autoscalers = other_autoscalers::find(&server.client).await?;
    let (mut cloud, mut view) = from_cloud(target, &server).await?;
    if cloud.is_none()
        && let Some((provider, found)) = CloudView::in_cluster(&server.client, &cluster).await
    {
        (cloud, view) = (Some(Cloud { provider: Some(provider), cluster_id: None }), Ok(found));
    }
    let (pools, inventory) = match view.map(|view| view.learning_from(&cluster)) {
        Ok(CloudView { snapshot, inventory }) => (snapshot.pools, Some(inventory)),
        Err(why) => {
            warn(&format!("the pools are taken from the nodes' labels: {why:#}"));
            (from_labels(&cluster), None)
        }
    };
    ensure!(!pools.is_empty(), "no node of {} names a pool of a cloud that loadline knows", server.name);
    let cloud = cloud.unwrap_or_else(|| Cloud { provider: provider_of_nodes(&cluster), cluster_id: None });
    Ok(text::render(&ExistingSetup { cloud, inventory, pools, other_autoscalers }, &cluster))
}

/// The inner error is why the cloud could not be asked.
async fn from_cloud(target: &Target, server: &Server) -> Result<(Option<Cloud>, Result<CloudView>)> {
    let install = match target.install_on(server).await.and_then(|found| found.context("loadline is not installed")) {
        Ok(install) => install,
        Err(why) => return Ok((None, Err(why))),
    };
    let config = target.one_of(&install.config)?;
    let cloud = Cloud { provider: Some(config.provider.info()), cluster_id: Some(config.provider.cluster_id()) };
    Ok((Some(cloud), async { CloudView::read(install.cloud(config).await?.as_ref()).await }.await))
}

fn from_labels(cluster: &Cluster) -> Vec<NodePool> {
    let label = provider_of_nodes(cluster).and_then(|provider| provider.static_prices?().capabilities.pool_label);
    let mut pools: BTreeMap<&str, NodePool> = BTreeMap::new();
    for node in cluster.nodes.values() {
        let Some(name) = label.as_ref().and_then(|label| node.label(label)) else { continue };
        let pool = pools.entry(name).or_insert_with(|| NodePool {
            id: name.to_owned(),
            name: name.to_owned(),
            size: node.label(keys::SIZE).unwrap_or("an unknown size").to_owned(),
            labels: node.label(keys::POOL).map(|own| (keys::POOL.to_owned(), own.to_owned())).into_iter().collect(),
            ..NodePool::default()
        });
        pool.target += 1;
    }
    pools.into_values().collect()
}
