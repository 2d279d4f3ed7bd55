//! One reading of a provider, for the commands.

use std::sync::Arc;

use anyhow::Result;
use kube::Client;
use loadline_cloud::{CloudSnapshot, Provider, ProviderInfo, provider_in_cluster};
use loadline_kube::client::{ApiClient, ClientOptions};
use loadline_types::{CloudInventory, Cluster};

pub(crate) struct CloudView {
    pub(crate) inventory: CloudInventory,
    pub(crate) snapshot: CloudSnapshot,
}

impl CloudView {
    pub(crate) async fn read(cloud: &dyn Provider) -> Result<Self> {
        let snapshot = cloud.list_node_pools().await?;
        let node_pools = snapshot.pools.iter().map(|pool| (pool.name.clone(), Arc::new(pool.clone()))).collect();
        let (capabilities, sizes) = cloud.capabilities_and_sizes().await?;
        let sizes = sizes.into_iter().map(|size| (size.name.clone(), size)).collect();
        Ok(Self {
            inventory: CloudInventory { capabilities, sizes, node_pools, ..CloudInventory::default() },
            snapshot,
        })
    }

    /// The view of a provider whose objects are in the cluster itself, if there is one that can be read.
    pub(crate) async fn in_cluster(client: &Client, cluster: &Cluster) -> Option<(&'static ProviderInfo, Self)> {
        let (info, cloud) =
            provider_in_cluster(ApiClient::new(client.clone(), ClientOptions::default()), cluster).await?;
        Some((info, Self::read(cloud.as_ref()).await.ok()?.learning_from(cluster)))
    }

    /// Corrects the sizes by the real nodes, newest last.
    pub(crate) fn learning_from(mut self, cluster: &Cluster) -> Self {
        let mut nodes: Vec<_> = cluster.nodes.values().collect();
        nodes.sort_by_key(|node| node.created);
        nodes.into_iter().for_each(|node| self.inventory.learn(node));
        self.snapshot.pools.iter().for_each(|pool| self.inventory.learn_template(cluster, &pool.name, false));
        self
    }
}
