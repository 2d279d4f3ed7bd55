//! A client that reads its kubeconfig again after a failed call, so a renewed token or certificate needs no restart.

use std::{
    path::PathBuf,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use http::{Request, Response, StatusCode, Uri};
use kube::{Client, Config, client::Body};

use super::{kubeconfig::read_kubeconfig, transport};

/// Reading a kubeconfig may run its credential plugin, so an outage must not do it at every call.
const MIN_INTERVAL: Duration = Duration::from_secs(5);

struct Reloading {
    /// `None` is the usual kubeconfig.
    path: Option<PathBuf>,
    server: Uri,
    current: Mutex<Current>,
}

struct Current {
    client: Client,
    reloaded: Option<Instant>,
}

/// `config` is what the file at `path` holds now.
pub(super) fn client(path: Option<PathBuf>, config: Config) -> Result<Client> {
    let (server, namespace) = (config.cluster_url.clone(), config.default_namespace.clone());
    let current = Mutex::new(Current { client: transport::from_config(config)?, reloaded: None });
    let reloading = Arc::new(Reloading { path, server, current });
    Ok(Client::new(tower::service_fn(move |request| reloading.clone().send(request)), namespace))
}

impl Reloading {
    fn current(&self) -> MutexGuard<'_, Current> {
        self.current.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// A failed call is never sent again here, since only its caller knows whether that is safe.
    async fn send(self: Arc<Self>, request: Request<Body>) -> kube::Result<Response<Body>> {
        let client = self.current().client.clone();
        let reply = client.send(request).await;
        // A certificate that is refused, by either side, shows as a failed connection.
        let failed = reply.as_ref().map_or(true, |reply| reply.status() == StatusCode::UNAUTHORIZED);
        if failed
            && self.claim_reload()
            && let Err(error) = self.reload().await
        {
            tracing::warn!("the credentials in use are kept: {error:#}");
        }
        reply
    }

    fn claim_reload(&self) -> bool {
        let mut current = self.current();
        let is_due = current.reloaded.is_none_or(|at| at.elapsed() >= MIN_INTERVAL);
        if is_due {
            current.reloaded = Some(Instant::now());
        }
        is_due
    }

    async fn reload(&self) -> Result<()> {
        let config = read_kubeconfig(self.path.as_deref()).await?;
        // `kubectl config use-context` must not move a running service to another cluster.
        ensure!(
            config.cluster_url == self.server,
            "the kubeconfig now names {} and not {}, which takes a restart",
            config.cluster_url,
            self.server
        );
        let client = transport::from_config(config)?;
        self.current().client = client;
        Ok(())
    }
}
