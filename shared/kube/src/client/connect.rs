//! From a kubeconfig, or a pod's service account, to a client.

use std::{env, net::IpAddr, path::Path, time::Duration};

use anyhow::{Context, Result, anyhow};
use hyper_util::{
    client::legacy::{self, connect::HttpConnector},
    rt::{TokioExecutor, TokioTimer},
};
use kube::{
    Client, Config,
    client::{Body, ConfigExt},
    config::{KubeConfigOptions, Kubeconfig, KubeconfigError},
};
use tower::{BoxError, ServiceBuilder};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// Below the minute after which many load balancers forget an idle connection without a word.
const IDLE_TIMEOUT: Duration = Duration::from_secs(45);

pub(super) async fn client(kubeconfig: Option<&Path>) -> Result<Client> {
    let config = match kubeconfig {
        Some(_) => read_kubeconfig(kubeconfig).await?,
        None => match Config::incluster() {
            // kube itself reads a service account's token and authority again.
            Ok(config) => return from_config(config),
            Err(outside) if env::var_os("KUBERNETES_SERVICE_HOST").is_some() => read_kubeconfig(None)
                .await
                .with_context(|| format!("cannot use this pod's service account ({outside})"))?,
            Err(_) => read_kubeconfig(None).await?,
        },
    };
    super::reload::client(kubeconfig.map(Path::to_owned), config)
}

pub(super) async fn read_kubeconfig(path: Option<&Path>) -> Result<Config> {
    from_file(path.map_or_else(Kubeconfig::read, Kubeconfig::read_from)).await.with_context(|| match path {
        Some(path) => format!("cannot use the kubeconfig {}", path.display()),
        None => "cannot use the usual kubeconfig ($KUBECONFIG, else ~/.kube/config)".to_owned(),
    })
}

pub(super) fn from_config(config: Config) -> Result<Client> {
    let server = config.cluster_url.clone();
    build(config).with_context(|| format!("cannot set up a client for {server}"))
}

async fn from_file(read: Result<Kubeconfig, KubeconfigError>) -> Result<Config> {
    let config = async { Config::from_custom_kubeconfig(read?, &KubeConfigOptions::default()).await };
    config.await.map_err(|error| match error {
        // The parser's own message quotes the lines around the fault, which may hold a key.
        KubeconfigError::Parse(error) => match error.location() {
            Some(place) => anyhow!("it is not a valid kubeconfig, at line {}", place.line()),
            None => anyhow!("it is not a valid kubeconfig"),
        },
        KubeconfigError::ReadConfig(cause, _) => cause.into(),
        other => anyhow!("{other}"),
    })
}

/// Unlike kube's own client, this one turns Nagle's algorithm off, and does not retry a refused eviction.
fn build(mut config: Config) -> kube::Result<Client> {
    if config.proxy_url.is_some() && !config.cluster_url.host().is_some_and(is_loopback) {
        config.default_retry = false;
        return Client::try_from(config);
    }
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    tcp.set_connect_timeout(Some(CONNECT_TIMEOUT));
    let http: legacy::Client<_, Body> = legacy::Client::builder(TokioExecutor::new())
        .pool_timer(TokioTimer::new())
        .pool_idle_timeout(IDLE_TIMEOUT)
        .build(config.rustls_https_connector_with_connector(tcp)?);
    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .option_layer(config.auth_layer()?)
        .layer(config.extra_headers_layer()?)
        .map_err(BoxError::from)
        .service(http);
    Ok(Client::new(service, config.default_namespace))
}

fn is_loopback(host: &str) -> bool {
    host == "localhost" || host.trim_matches(['[', ']']).parse().is_ok_and(|address: IpAddr| address.is_loopback())
}
