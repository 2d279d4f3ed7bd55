//! `loadline.yaml`, checked and with its defaults filled in.

use std::path::PathBuf;

use anyhow::{Result, bail};
use loadline_cloud::ProviderConfig;
use loadline_journal::NatsConfig;
use loadline_state::{Identity, Settings};

use super::tenants::TenantsConfig;

#[derive(Clone, Debug)]
pub struct Config {
    pub nats: NatsConfig,
    pub clusters: Vec<ClusterConfig>,
    pub(crate) hpa_kinds: Vec<hpa_federator::HpaKind>,
    pub(crate) prometheus: Vec<hpa_federator::PrometheusServer>,
}

#[derive(Clone, Debug)]
pub struct ClusterConfig {
    pub name: String,
    pub kubeconfig: Option<PathBuf>,
    pub settings: Settings,
    pub provider: ProviderConfig,
    pub(crate) tenants: TenantsConfig,
}

impl Config {
    /// The cluster with this name, or all clusters if no name is given.
    pub fn select(&self, name: Option<&str>) -> Result<Vec<&ClusterConfig>> {
        let chosen: Vec<_> =
            self.clusters.iter().filter(|cluster| name.is_none_or(|name| cluster.name == name)).collect();
        if chosen.is_empty() {
            let known: Vec<&str> = self.clusters.iter().map(|cluster| cluster.name.as_str()).collect();
            bail!("there is no cluster {:?}; the configuration has {}", name.unwrap_or_default(), known.join(", "));
        }
        Ok(chosen)
    }
}

impl ClusterConfig {
    pub fn identity(&self, uid: Option<String>) -> Identity {
        Identity { kubernetes: uid, cloud: Some(self.provider.cluster_id()) }
    }
}
