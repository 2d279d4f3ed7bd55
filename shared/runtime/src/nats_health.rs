//! Answers the probes of the chart's NATS pods.
//!
//! NATS serves its health on a port with no login that also lists users, subjects and streams. The chart keeps that
//! port on the pod's loopback, and this passes on the status alone.

use std::{net::SocketAddr, sync::Arc, time::Duration};

use anyhow::{Context, Result};
use axum::{Router, extract::State, http::StatusCode, routing::get};
use futures::future::join_all;
use tokio::{
    io::AsyncReadExt,
    net::{TcpListener, TcpStream, lookup_host},
};
use tokio_util::sync::CancellationToken;

const ALIVE: &str = "/healthz?js-enabled-only=true";
const TIMEOUT: Duration = Duration::from_secs(5);
const GREETING_TIMEOUT: Duration = Duration::from_secs(1);

pub struct Options {
    pub listen: SocketAddr,
    /// NATS's monitoring port.
    pub monitor: SocketAddr,
    /// This server's name and port in the cluster's DNS.
    pub own: String,
    /// The name and port of every server, including this one.
    pub servers: Vec<String>,
}

struct Relay {
    client: reqwest::Client,
    options: Options,
}

type Shared = State<Arc<Relay>>;

pub async fn serve(options: Options, stop: CancellationToken) -> Result<()> {
    let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).timeout(TIMEOUT).build()?;
    let listener =
        TcpListener::bind(options.listen).await.with_context(|| format!("cannot listen on {}", options.listen))?;
    let routes = Router::new()
        .route("/started", get(async |State(relay): Shared| relay.in_cluster("/healthz").await))
        .route("/ready", get(async |State(relay): Shared| relay.in_cluster("/healthz?js-server-only=true").await))
        .route("/alive", get(async |State(relay): Shared| relay.ask(ALIVE).await))
        .with_state(Arc::new(Relay { client, options }));
    stop.run_until_cancelled(axum::serve(listener, routes).into_future()).await.transpose()?;
    Ok(())
}

impl Relay {
    async fn ask(&self, question: &str) -> StatusCode {
        let reply = self.client.get(format!("http://{}{question}", self.options.monitor)).send().await;
        reply.map_or(StatusCode::SERVICE_UNAVAILABLE, |reply| reply.status())
    }

    /// A StatefulSet replaces its next pod only once this one is ready. Waiting for a quorum would stop that for ever if
    /// the others are pending, as after a dry run on a full cluster, or do not have TLS yet.
    async fn in_cluster(&self, question: &str) -> StatusCode {
        let status = self.ask(question).await;
        if !status.is_success() && self.most_cannot_join().await { self.ask(ALIVE).await } else { status }
    }

    /// A pod has a name in DNS once it is on a node, ready or not. Its own name shows that DNS works.
    async fn most_cannot_join(&self) -> bool {
        let Options { own, servers, .. } = &self.options;
        let can_join = async |server: &String| server == own || is_in_dns(server).await && !lacks_tls(server).await;
        is_in_dns(own).await
            && join_all(servers.iter().map(can_join)).await.into_iter().filter(|can| *can).count() * 2 < servers.len()
    }
}

async fn is_in_dns(server: &str) -> bool {
    lookup_host(server).await.is_ok()
}

/// A route port with TLS says nothing before the handshake.
async fn lacks_tls(server: &str) -> bool {
    let mut greeting = [0; 4];
    let read = async { TcpStream::connect(server).await?.read_exact(&mut greeting).await };
    tokio::time::timeout(GREETING_TIMEOUT, read).await.is_ok_and(|read| read.is_ok()) && &greeting == b"INFO"
}
