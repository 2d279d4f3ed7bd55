//! `provider.digitalocean` in `loadline.yaml`.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use serde::Deserialize;

use super::{client, info::INFO};
use crate::{BadConfig, Login, Provider, ProviderInfo, config::ConfigSection};

#[derive(Clone, Debug, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct DigitalOcean {
    cluster_id: String,
    token_file: Option<PathBuf>,
    api_url: Option<String>,
}

impl ConfigSection for DigitalOcean {
    fn info(&self) -> &'static ProviderInfo {
        &INFO
    }

    fn cluster_id(&self) -> String {
        self.cluster_id.clone()
    }

    fn login(&self, folder: &Path, _: Option<&Path>) -> Login {
        Login::token_in(self.token_file.as_ref(), folder, "DIGITALOCEAN_TOKEN")
    }

    fn client(&self, login: Login) -> Result<Arc<dyn Provider>, BadConfig> {
        let token = login.into_token()?;
        let Self { cluster_id, api_url, .. } = self.clone();
        Ok(Arc::new(client::DigitalOcean::new(client::DigitalOceanConfig { cluster_id, token, api_url })?))
    }
}
