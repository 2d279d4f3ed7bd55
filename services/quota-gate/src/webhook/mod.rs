//! The mutating webhook, which adds to new pods the scheduling gate and the toleration for their tenant's nodes.
//!
//! Every replica serves it, leader or not, so it reads tenants and namespaces from the API server and not the journal.

mod certificate;
mod review;

use std::{
    convert::Infallible,
    io,
    net::SocketAddr,
    sync::{Arc, PoisonError, RwLock},
    time::Duration,
};

use anyhow::{Context, Result};
use axum::{
    Json, Router,
    extract::{DefaultBodyLimit, State},
    routing::post,
};
use futures::StreamExt;
use kube::core::{DynamicObject, admission::AdmissionReview};
use loadline_kube::{Kubernetes, Watch};
use loadline_retry::Retry;
use loadline_types::{
    Cluster, Kind, Observation,
    tenant::{ExemptNamespaces, PodIdentity},
};
use tokio::{
    net::{TcpListener, TcpStream},
    sync::watch,
    task::JoinSet,
};
use tokio_rustls::{TlsAcceptor, rustls::ServerConfig, server::TlsStream};

use self::review::{PatchRules, Review};

pub use self::certificate::Certificate;

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_HANDSHAKES: usize = 256;
/// The API server takes a pod of up to 3 MB, and may escape each byte as six. A pod that is refused here gets no gate.
const MAX_BODY_BYTES: usize = 20 << 20;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Config {
    pub listen: SocketAddr,
    pub certificate: Certificate,
    /// Pods are gated even while nothing can remove the gate.
    pub fail_closed: bool,
}

pub struct Webhook {
    pub config: Config,
    pub cluster: Kubernetes,
    pub identity: Option<PodIdentity>,
    pub exempt: ExemptNamespaces,
    /// How often the certificate is checked.
    pub period: Duration,
    /// Whether quota-gate has its journal, and so can remove a gate.
    pub is_working: Box<dyn Fn() -> bool + Send + Sync>,
}

type SharedState = Arc<(Webhook, RwLock<Cluster>)>;

impl Webhook {
    /// It ends only if it cannot listen.
    pub async fn serve(self) -> Result<Infallible> {
        let address = self.config.listen;
        let socket =
            TcpListener::bind(address).await.with_context(|| format!("the webhook cannot listen on {address}"))?;
        tracing::info!("serving the webhook on {address}");
        let shared: SharedState = Arc::new((self, RwLock::default()));
        let (renew, certificate) = watch::channel(None);
        let routes = Router::new()
            .route("/gate", post(async |State(shared), Json(review)| answer(&shared, review, true)))
            .route("/tolerate", post(async |State(shared), Json(review)| answer(&shared, review, false)))
            .layer(DefaultBodyLimit::max(MAX_BODY_BYTES))
            .with_state(Arc::clone(&shared));
        let listener = TlsListener { socket, certificate, handshakes: JoinSet::new() };
        tokio::select! {
            _ = axum::serve(listener, routes).into_future() => {}
            () = shared.0.renew_certificate(renew) => {}
            () = shared.0.watch_tenants(&shared.1) => {}
        }
        anyhow::bail!("the webhook has stopped")
    }

    async fn renew_certificate(&self, renew: watch::Sender<Option<Arc<ServerConfig>>>) {
        let (mut self_signed, mut retry) = (None, Retry::new(Duration::from_millis(250), self.period));
        loop {
            let pause = match self.config.certificate.current(&self.cluster, &mut self_signed).await {
                Ok(current) => {
                    renew.send_replace(Some(current));
                    retry.reset();
                    self.period
                }
                Err(error) => {
                    tracing::warn!("the webhook's certificate cannot be set up: {error:#}");
                    retry.next_delay()
                }
            };
            tokio::time::sleep(pause).await;
        }
    }

    async fn watch_tenants(&self, known: &RwLock<Cluster>) {
        let mut observations = self.cluster.observe(&[Kind::Namespace, Kind::Tenant], self.period);
        while let Some(observation) = observations.next().await {
            let mut known = known.write().unwrap_or_else(PoisonError::into_inner);
            match observation {
                Observation::Seen(object) => known.insert(object),
                Observation::Gone(kind, name) => known.remove(kind, &name),
                Observation::Listed(kind, names) => {
                    let gone = known.names(kind).into_iter().filter(|name| !names.contains(*name));
                    gone.map(str::to_owned).collect::<Vec<_>>().iter().for_each(|name| known.remove(kind, name));
                }
                _ => {}
            }
        }
    }
}

fn answer(shared: &SharedState, review: Review, gate: bool) -> Json<AdmissionReview<DynamicObject>> {
    let (webhook, cluster) = &**shared;
    let gate = gate && (webhook.config.fail_closed || (webhook.is_working)());
    let cluster = &cluster.read().unwrap_or_else(PoisonError::into_inner);
    Json(review::answer(
        review,
        PatchRules { gate, cluster, identity: webhook.identity.as_ref(), exempt: &webhook.exempt },
    ))
}

/// Handshakes run in tasks of their own, so that a silent client delays no other.
struct TlsListener {
    socket: TcpListener,
    certificate: watch::Receiver<Option<Arc<ServerConfig>>>,
    handshakes: JoinSet<Option<(TlsStream<TcpStream>, SocketAddr)>>,
}

impl axum::serve::Listener for TlsListener {
    type Io = TlsStream<TcpStream>;
    type Addr = SocketAddr;

    async fn accept(&mut self) -> (Self::Io, SocketAddr) {
        loop {
            tokio::select! {
                (stream, peer) = axum::serve::Listener::accept(&mut self.socket), if self.handshakes.len() < MAX_HANDSHAKES => {
                    let Some(config) = self.certificate.borrow().clone() else { continue };
                    let _ = stream.set_nodelay(true);
                    let handshake = tokio::time::timeout(HANDSHAKE_TIMEOUT, TlsAcceptor::from(config).accept(stream));
                    self.handshakes.spawn(async move { Some((handshake.await.ok()?.ok()?, peer)) });
                }
                Some(done) = self.handshakes.join_next() => {
                    if let Ok(Some(connection)) = done {
                        return connection;
                    }
                }
            }
        }
    }

    fn local_addr(&self) -> io::Result<SocketAddr> {
        self.socket.local_addr()
    }
}
