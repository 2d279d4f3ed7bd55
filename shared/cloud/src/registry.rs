//! The one list of providers. A new one is a folder of this crate that has:
//!
//! 1. a client that implements [`crate::Provider`], and passes `tests/provider/contract.rs`;
//! 2. a [`ProviderInfo`]: its key, static price list, labels and commands;
//! 3. its section of `loadline.yaml`, which implements [`ConfigSection`].
//!
//! Add it to [`PROVIDERS`], [`ProviderSection`] and [`ProviderSection::checked`] below, and run `schemas/update`.
//! Outside this crate it needs only an emulator in `shared/sandbox`, with its routes and sizes for the tests in
//! `tests/src/cloud.rs`; its values and their checks in the chart; and a section in `docs/reference/providers.md`.

use std::{path::Path, sync::Arc};

use loadline_kube::client::ApiClient;
use loadline_types::Cluster;
use serde::Deserialize;

use crate::{
    BadConfig, Provider, ProviderConfig, ProviderInfo, StaticPriceList, civo, cluster_api, config::ConfigSection,
    digitalocean,
};

pub const PROVIDERS: &[&ProviderInfo] = &[&digitalocean::INFO, &civo::INFO, &cluster_api::INFO];

/// Whose prices a plan uses if nothing names a provider.
pub const DEFAULT_PROVIDER: &ProviderInfo = &digitalocean::INFO;

// A cluster's `provider` in `loadline.yaml`. The JSON Schema and serde's errors call it `Provider`.
#[derive(Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[cfg_attr(feature = "schema", schemars(rename = "Provider"))]
#[serde(rename = "Provider")]
#[serde(deny_unknown_fields, rename_all = "camelCase", expecting = "struct Provider")]
pub struct ProviderSection {
    digitalocean: Option<digitalocean::section::DigitalOcean>,
    civo: Option<civo::section::Civo>,
    cluster_api: Option<cluster_api::section::ClusterApi>,
}

impl ProviderSection {
    /// Paths are relative to `folder`, and `kubeconfig` is the cluster's. The error follows the cluster's name.
    pub fn checked(self, folder: &Path, kubeconfig: Option<&Path>) -> Result<ProviderConfig, BadConfig> {
        let Self { digitalocean, civo, cluster_api } = self;
        let mut given =
            [digitalocean.map(into_dyn), civo.map(into_dyn), cluster_api.map(into_dyn)].into_iter().flatten();
        match (given.next(), given.next()) {
            (Some(section), None) => Ok(ProviderConfig { login: section.login(folder, kubeconfig), section }),
            (Some(_), Some(_)) => Err(BadConfig("names two providers: give only one".to_owned())),
            (None, _) => Err(BadConfig(format!("names no provider: give {}", keys(|_| true)))),
        }
    }
}

fn into_dyn(section: impl ConfigSection + 'static) -> Arc<dyn ConfigSection> {
    Arc::new(section)
}

pub fn provider_named(key: &str) -> Option<&'static ProviderInfo> {
    PROVIDERS.iter().copied().find(|provider| provider.key == key)
}

/// The provider of the first Node that has a provider ID.
pub fn provider_of_nodes(cluster: &Cluster) -> Option<&'static ProviderInfo> {
    provider_named(cluster.nodes.values().find_map(|node| Some(node.provider_id.as_ref()?.split_once("://")?.0))?)
}

/// A provider whose objects for this cluster are on the cluster's own API server, and that so needs no configuration.
pub async fn provider_in_cluster(
    api: ApiClient,
    cluster: &Cluster,
) -> Option<(&'static ProviderInfo, Arc<dyn Provider>)> {
    Some((&cluster_api::INFO, cluster_api::find(api, cluster).await?))
}

/// The providers that have a static price list, as `a or b`.
pub fn keys_with_static_prices() -> String {
    keys(|provider| provider.static_prices.is_some())
}

fn keys(wanted: fn(&&&ProviderInfo) -> bool) -> String {
    PROVIDERS.iter().filter(wanted).map(|provider| provider.key).collect::<Vec<_>>().join(" or ")
}

pub fn static_prices(key: &str) -> Option<StaticPriceList> {
    Some(provider_named(key)?.static_prices?())
}
