//! Builds the HTTP client for an API server.

use std::{net::IpAddr, time::Duration};

use anyhow::{Context, Result};
use hyper_util::{
    client::legacy::{self, connect::HttpConnector},
    rt::{TokioExecutor, TokioTimer},
};
use kube::{
    Client, Config,
    client::{Body, ConfigExt},
};
use tower::{BoxError, ServiceBuilder};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

/// Below the minute after which many load balancers silently drop an idle connection.
const IDLE_TIMEOUT: Duration = Duration::from_secs(45);

pub(super) fn from_config(config: Config) -> Result<Client> {
    let server = config.cluster_url.clone();
    build(config).with_context(|| format!("cannot set up a client for {server}"))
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
