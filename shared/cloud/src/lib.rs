//! The provider trait, the clouds' clients, and the registry of all that is particular to a provider.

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
mod static_prices;
mod token;

pub use civo::{Civo, CivoConfig};
pub use config::{Login, ProviderConfig};
pub use digitalocean::{DigitalOcean, DigitalOceanConfig};
pub use http::BadConfig;
pub use info::{AutoscalerCommand, ProviderInfo};
pub use provider::{CloudError, CloudSnapshot, Provider};
pub use registry::{
    DEFAULT_PROVIDER, PROVIDERS, ProviderSection, keys_with_static_prices, provider_in_cluster, provider_named,
    provider_of_nodes, static_prices,
};
pub use static_prices::{OwnDaemons, StaticPriceList};
pub use token::Token;
