//! `provider.clusterApi` in `loadline.yaml`.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use serde::Deserialize;

use super::{INFO, ManagementCluster, client};
use crate::{BadConfig, Login, Provider, ProviderInfo, config::ConfigSection};

#[derive(Clone, Debug, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct ClusterApi {
    cluster_name: String,
    namespace: String,
    kubeconfig: Option<PathBuf>,
    #[serde(default)]
    ignore_autoscaler_annotations: bool,
}

impl ConfigSection for ClusterApi {
    fn info(&self) -> &'static ProviderInfo {
        &INFO
    }

    fn cluster_id(&self) -> String {
        format!("{}/{}", self.namespace, self.cluster_name)
    }

    fn login(&self, folder: &Path, kubeconfig: Option<&Path>) -> Login {
        Login::Kubeconfig(self.kubeconfig.as_ref().map(|path| folder.join(path)).or(kubeconfig.map(Path::to_owned)))
    }

    fn client(&self, login: Login) -> Result<Arc<dyn Provider>, BadConfig> {
        let management = ManagementCluster::new(login, &self.namespace, &self.cluster_name)?;
        Ok(Arc::new(client::ClusterApi::new(management, self.ignore_autoscaler_annotations)))
    }
}
