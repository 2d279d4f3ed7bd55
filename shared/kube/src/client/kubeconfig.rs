//! Reads a kubeconfig, and never quotes it in an error.

use std::path::Path;

use anyhow::{Context, Result, anyhow};
use kube::{
    Config,
    config::{KubeConfigOptions, Kubeconfig, KubeconfigError},
};

pub(super) async fn read_kubeconfig(path: Option<&Path>) -> Result<Config> {
    from_file(path.map_or_else(Kubeconfig::read, Kubeconfig::read_from)).await.with_context(|| match path {
        Some(path) => format!("cannot use the kubeconfig {}", path.display()),
        None => "cannot use the usual kubeconfig ($KUBECONFIG, else ~/.kube/config)".to_owned(),
    })
}

async fn from_file(read: Result<Kubeconfig, KubeconfigError>) -> Result<Config> {
    let config = async { Config::from_custom_kubeconfig(read?, &KubeConfigOptions::default()).await };
    config.await.map_err(|error| match error {
        // The parser's own message quotes the lines around the error, which may hold a key.
        KubeconfigError::Parse(error) => match error.location() {
            Some(place) => anyhow!("it is not a valid kubeconfig, at line {}", place.line()),
            None => anyhow!("it is not a valid kubeconfig"),
        },
        KubeconfigError::ReadConfig(cause, _) => cause.into(),
        other => anyhow!("{other}"),
    })
}
