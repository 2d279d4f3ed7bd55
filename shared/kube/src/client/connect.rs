//! Makes a client from a kubeconfig or from the pod's service account.

use std::{env, path::Path};

use anyhow::{Context, Result};
use kube::{Client, Config};

use super::{kubeconfig::read_kubeconfig, transport::from_config};

pub(super) async fn client(kubeconfig: Option<&Path>) -> Result<Client> {
    let config = match kubeconfig {
        Some(_) => read_kubeconfig(kubeconfig).await?,
        None => match Config::incluster() {
            // kube itself reloads a service account's token and CA.
            Ok(config) => return from_config(config),
            Err(outside) if env::var_os("KUBERNETES_SERVICE_HOST").is_some() => read_kubeconfig(None)
                .await
                .with_context(|| format!("cannot use this pod's service account ({outside})"))?,
            Err(_) => read_kubeconfig(None).await?,
        },
    };
    super::reload::client(kubeconfig.map(Path::to_owned), config)
}
