//! One cluster's provider, as `loadline.yaml` sets it up.

use std::{
    fmt::Debug,
    path::{Path, PathBuf},
    sync::Arc,
};

use loadline_kube::client::ApiClient;

use crate::{BadConfig, Provider, ProviderInfo, Token};

/// A provider's section of `loadline.yaml`.
pub(crate) trait ConfigSection: Debug + Send + Sync {
    fn info(&self) -> &'static ProviderInfo;

    /// What tells this cluster from the provider's others.
    fn cluster_id(&self) -> String;

    /// Paths are relative to `folder`. `kubeconfig` is the cluster's own.
    fn login(&self, folder: &Path, kubeconfig: Option<&Path>) -> Login;

    /// Validates the section's values and builds a client, without calling the cloud.
    fn client(&self, login: Login) -> Result<Arc<dyn Provider>, BadConfig>;
}

/// How a client reaches its provider.
#[derive(Clone, Debug)]
pub enum Login {
    Token(Token),
    /// The provider is a Kubernetes API server. `None` is the pod's service account, else the usual kubeconfig.
    Kubeconfig(Option<PathBuf>),
    /// The same, where the caller has a client already.
    Client(ApiClient),
}

impl Login {
    pub(crate) fn token_in(file: Option<&PathBuf>, folder: &Path, variable: &'static str) -> Self {
        Self::Token(file.map_or(Token::Env(variable), |path| Token::File(folder.join(path))))
    }

    pub(crate) fn into_token(self) -> Result<Token, BadConfig> {
        match self {
            Self::Token(token) => Ok(token),
            Self::Kubeconfig(_) | Self::Client(_) => Err(BadConfig("it needs a token".to_owned())),
        }
    }
}

#[derive(Clone, Debug)]
pub struct ProviderConfig {
    pub(crate) section: Arc<dyn ConfigSection>,
    pub(crate) login: Login,
}

impl ProviderConfig {
    pub fn info(&self) -> &'static ProviderInfo {
        self.section.info()
    }

    pub fn cluster_id(&self) -> String {
        self.section.cluster_id()
    }

    pub fn login(&self) -> &Login {
        &self.login
    }

    pub fn client(&self) -> Result<Arc<dyn Provider>, BadConfig> {
        self.client_with(self.login.clone())
    }

    /// With `login` in place of the configured one.
    pub fn client_with(&self, login: Login) -> Result<Arc<dyn Provider>, BadConfig> {
        self.section.client(login).map_err(|error| BadConfig(format!("provider.{}: {error}", self.info().key)))
    }
}
