//! `loadline.yaml`, checked and with its defaults filled in.

use std::{path::PathBuf, sync::Arc};

use anyhow::{Result, anyhow, bail};
use loadline_cloud::{Civo, CivoConfig, DigitalOcean, DigitalOceanConfig, Provider, Token};
use loadline_journal::NatsConfig;
use loadline_model::{Identity, Settings};

use super::tenants::TenantsConfig;

#[derive(Clone, Debug)]
pub struct Config {
    pub nats: NatsConfig,
    pub clusters: Vec<ClusterConfig>,
    pub(crate) hpa_kinds: Vec<hpa_federator::HpaKind>,
}

#[derive(Clone, Debug)]
pub struct ClusterConfig {
    pub name: String,
    pub kubeconfig: Option<PathBuf>,
    pub settings: Settings,
    pub provider: ProviderConfig,
    pub(crate) tenants: TenantsConfig,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ProviderConfig {
    DigitalOcean { cluster_id: String, token_file: Option<PathBuf>, api_url: Option<String> },
    Civo { cluster_id: String, region: String, token_file: Option<PathBuf>, api_url: Option<String> },
}

impl Config {
    /// The cluster of this name, or with none given, all of them.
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
        Identity { kubernetes: uid, cloud: Some(self.provider.identity().1.to_owned()) }
    }
}

impl ProviderConfig {
    pub fn client(&self) -> Result<Arc<dyn Provider>> {
        self.client_with(None)
    }

    /// The provider's key in the file, and the cluster's ID there.
    pub fn identity(&self) -> (&'static str, &str) {
        match self {
            Self::DigitalOcean { cluster_id, .. } => ("digitalocean", cluster_id),
            Self::Civo { cluster_id, .. } => ("civo", cluster_id),
        }
    }

    /// A token that is `given` replaces the configured one.
    pub fn client_with(&self, given: Option<Token>) -> Result<Arc<dyn Provider>> {
        match self.clone() {
            Self::DigitalOcean { cluster_id, token_file, api_url } => {
                let token = given.or(token_file.map(Token::File)).unwrap_or(Token::Env("DIGITALOCEAN_TOKEN"));
                let client = DigitalOcean::new(DigitalOceanConfig { cluster_id, token, api_url });
                Ok(Arc::new(client.map_err(|error| anyhow!("provider.digitalocean: {error}"))?))
            }
            Self::Civo { cluster_id, region, token_file, api_url } => {
                let token = given.or(token_file.map(Token::File)).unwrap_or(Token::Env("CIVO_API_KEY"));
                let client = Civo::new(CivoConfig { cluster_id, region, token, api_url });
                Ok(Arc::new(client.map_err(|error| anyhow!("provider.civo: {error}"))?))
            }
        }
    }
}
