//! The client for Civo Kubernetes.

use std::collections::BTreeMap;

use async_trait::async_trait;
use loadline_state::ResizeOrder;
use loadline_types::{Machine, NodePool, ProviderCapabilities, Size};
use reqwest::Method;
use serde_json::json;

use super::{api::Api, sizes, wire};
use crate::{
    BadConfig, CloudError, CloudSnapshot, Provider, Token,
    http::{Http, is_id},
    pools,
    price_list::PriceList,
};

const API_URL: &str = "https://api.civo.com";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CivoConfig {
    pub cluster_id: String,
    pub region: String,
    pub token: Token,
    pub api_url: Option<String>,
}

pub struct Civo {
    api: Api,
    price_list: PriceList,
}

impl Civo {
    /// Does not call the cloud or read the token.
    pub fn new(config: CivoConfig) -> Result<Self, BadConfig> {
        if !is_id(&config.cluster_id) {
            return Err(BadConfig(
                "clusterId must be the cluster's UUID, as `civo kubernetes list` shows it".to_owned(),
            ));
        }
        if !is_id(&config.region) {
            return Err(BadConfig("region must be the code of the cluster's region, such as LON1".to_owned()));
        }
        let http = Http::new("Civo", config.api_url.as_deref().unwrap_or(API_URL))?.with_scheme("bearer");
        let api = Api { http, token: config.token, cluster: config.cluster_id, region: config.region };
        Ok(Self { api, price_list: PriceList::default() })
    }

    async fn fetch_sizes(&self) -> Result<(ProviderCapabilities, Vec<Size>), CloudError> {
        let listed: Vec<wire::Size> = self.api.read(&["sizes"]).await?;
        let read = |size: &wire::Size| Some(Size { withdrawn: !size.is_sold(), ..size.hardware()?.size() });
        let sizes: BTreeMap<_, _> = listed.iter().filter_map(read).map(|size| (size.name.clone(), size)).collect();
        if sizes.values().all(|size| size.withdrawn) {
            return Err(CloudError::Unclear("Civo lists no size for Kubernetes in this region.".to_owned()));
        }
        Ok((sizes::capabilities(), sizes.into_values().collect()))
    }
}

#[async_trait]
impl Provider for Civo {
    async fn capabilities_and_sizes(&self) -> Result<(ProviderCapabilities, Vec<Size>), CloudError> {
        self.price_list.get(self.fetch_sizes()).await
    }

    async fn list_node_pools(&self) -> Result<CloudSnapshot, CloudError> {
        let cluster: wire::Cluster = self.api.read(&self.api.in_cluster(&[])).await?;
        let status = cluster.status();
        if status == "DELETING" {
            return Err(CloudError::Denied(format!("The cluster {} is being deleted at Civo.", self.api.cluster)));
        }
        let lacking = || CloudError::Unclear("Civo lists no pool or no node, though every cluster has one.".to_owned());
        Ok(CloudSnapshot {
            upgrading: status.contains("UPGRAD"),
            pools: cluster.pools().ok_or_else(lacking)?,
            ..CloudSnapshot::default()
        })
    }

    async fn create_pool(&self, order: &ResizeOrder) -> Result<NodePool, CloudError> {
        let body = json!({
            "id": order.node_pool,
            "size": order.size,
            "count": order.target_count,
            "labels": order.labels,
            "taints": pools::taints_json(&order.taints),
        });
        self.api.write(Method::POST, &self.api.in_cluster(&["pools"]), Some(body)).await?;
        Ok(NodePool {
            id: order.node_pool.clone(),
            name: order.node_pool.clone(),
            size: order.size.clone(),
            target: order.target_count,
            labels: order.labels.clone(),
            taints: order.taints.clone(),
            ..NodePool::default()
        })
    }

    async fn set_target(&self, pool: &NodePool, target: u32) -> Result<NodePool, CloudError> {
        pools::refuse_target_below_machines("Civo", pool, target)?;
        // Nothing else is sent: even an empty list of taints would clear them.
        let body = json!({ "count": target });
        self.api.write(Method::PUT, &self.api.in_cluster(&["pools", &pool.id]), Some(body)).await?;
        Ok(NodePool { target, ..pool.clone() })
    }

    async fn delete_machine(&self, pool: &NodePool, machine: &str) -> Result<(), CloudError> {
        if pools::is_deleting(pool, machine) {
            return Ok(());
        }
        self.api.write(Method::DELETE, &self.api.in_cluster(&["pools", &pool.id, "instances", machine]), None).await
    }

    async fn reboot(&self, pool: &NodePool, machine: &Machine) -> Result<(), CloudError> {
        pools::ensure_machine_in_pool(pool, machine)?;
        self.api.write(Method::POST, &["instances", &machine.id, "hard_reboots"], Some(json!({}))).await
    }

    async fn delete_pool(&self, pool: &NodePool) -> Result<(), CloudError> {
        self.api.write(Method::DELETE, &self.api.in_cluster(&["pools", &pool.id]), None).await
    }

    async fn machines_left(&self, size: &str) -> Result<u32, CloudError> {
        let listed: Vec<wire::Size> = self.api.read(&["sizes"]).await?;
        let hardware = listed.iter().filter_map(wire::Size::hardware).find(|hardware| hardware.name == size);
        let quota: wire::Quota = self.api.read(&["quota"]).await?;
        let remaining = quota.machines_left(&hardware.unwrap_or_default());
        let remaining =
            remaining.ok_or_else(|| CloudError::Unclear("Civo does not say how much quota is left.".to_owned()))?;
        Ok(remaining.try_into().unwrap_or(u32::MAX))
    }
}
