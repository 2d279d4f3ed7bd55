//! `provider.civo` in `loadline.yaml`.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use serde::Deserialize;

use super::{client, info::INFO};
use crate::{BadConfig, Provider, ProviderInfo, Token, config::Section};

#[derive(Clone, Debug, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct Civo {
    cluster_id: String,
    region: String,
    token_file: Option<PathBuf>,
    api_url: Option<String>,
}

impl Section for Civo {
    fn info(&self) -> &'static ProviderInfo {
        &INFO
    }

    fn cluster_id(&self) -> &str {
        &self.cluster_id
    }

    fn token_file(&self) -> Option<&Path> {
        self.token_file.as_deref()
    }

    fn client(&self, token: Token) -> Result<Arc<dyn Provider>, BadConfig> {
        let Self { cluster_id, region, api_url, .. } = self.clone();
        Ok(Arc::new(client::Civo::new(client::CivoConfig { cluster_id, region, token, api_url })?))
    }
}
