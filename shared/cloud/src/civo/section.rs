//! `provider.civo` in `loadline.yaml`.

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
pub(crate) struct Civo {
    cluster_id: String,
    region: String,
    token_file: Option<PathBuf>,
    api_url: Option<String>,
}

impl ConfigSection for Civo {
    fn info(&self) -> &'static ProviderInfo {
        &INFO
    }

    fn cluster_id(&self) -> String {
        self.cluster_id.clone()
    }

    fn login(&self, folder: &Path, _: Option<&Path>) -> Login {
        Login::token_in(self.token_file.as_ref(), folder, "CIVO_API_KEY")
    }

    fn client(&self, login: Login) -> Result<Arc<dyn Provider>, BadConfig> {
        let token = login.into_token()?;
        let Self { cluster_id, region, api_url, .. } = self.clone();
        Ok(Arc::new(client::Civo::new(client::CivoConfig { cluster_id, region, token, api_url })?))
    }
}
