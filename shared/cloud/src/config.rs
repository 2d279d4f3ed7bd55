//! One cluster's provider, as `loadline.yaml` sets it up.

use std::{fmt::Debug, path::Path, sync::Arc};

use crate::{BadConfig, Provider, ProviderInfo, Token};

/// A provider's section of `loadline.yaml`.
pub(crate) trait Section: Debug + Send + Sync {
    fn info(&self) -> &'static ProviderInfo;

    fn cluster_id(&self) -> &str;

    fn token_file(&self) -> Option<&Path>;

    /// Validates the section's values and builds a client, without calling the cloud.
    fn client(&self, token: Token) -> Result<Arc<dyn Provider>, BadConfig>;
}

#[derive(Clone, Debug)]
pub struct ProviderConfig {
    section: Arc<dyn Section>,
    token: Token,
}

impl ProviderConfig {
    /// Paths are relative to `folder`.
    pub(crate) fn new(section: Arc<dyn Section>, folder: &Path) -> Self {
        let file = section.token_file().map(|path| Token::File(folder.join(path)));
        Self { token: file.unwrap_or(Token::Env(section.info().token_variable)), section }
    }

    pub fn info(&self) -> &'static ProviderInfo {
        self.section.info()
    }

    pub fn cluster_id(&self) -> &str {
        self.section.cluster_id()
    }

    pub fn token(&self) -> &Token {
        &self.token
    }

    pub fn client(&self) -> Result<Arc<dyn Provider>, BadConfig> {
        self.client_with(self.token.clone())
    }

    /// With `token` in place of the configured one.
    pub fn client_with(&self, token: Token) -> Result<Arc<dyn Provider>, BadConfig> {
        self.section.client(token).map_err(|error| BadConfig(format!("provider.{}: {error}", self.info().key)))
    }
}
