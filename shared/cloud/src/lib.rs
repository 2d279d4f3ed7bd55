//! The provider trait, the clouds' clients, and the registry of all that is particular to a provider.

mod built_in;
mod civo;
pub mod cluster_api;
mod config;
mod digitalocean;
mod http;
mod info;
mod lock;
mod pools;
mod price_list;
mod provider;
mod registry;
mod token;

pub use built_in::{BuiltInSizes, OwnDaemons};
pub use civo::{Civo, CivoConfig};
pub use config::{Login, ProviderConfig};
pub use digitalocean::{DigitalOcean, DigitalOceanConfig};
pub use http::BadConfig;
pub use info::{AutoscalerCommand, ProviderInfo};
pub use provider::{CloudError, CloudSnapshot, Provider};
pub use registry::{
    DEFAULT_PROVIDER, PROVIDERS, ProviderSection, built_in, built_in_keys, provider_in_cluster, provider_named,
    provider_of_nodes,
};
pub use token::Token;
