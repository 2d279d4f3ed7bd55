//! The resource, custom and external metrics APIs, served behind the real API server as an adapter would be.

mod answers;

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;

use anyhow::{Context, Result};
use axum::http::Request;
use kube::Client;
use rustls::pki_types::PrivatePkcs8KeyDer;
use serde_json::{Value, json};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::server::TlsStream;

use self::answers::APIS;
use crate::ControlPlane;

const SERVICE: &str = "sandbox-metrics";

/// Dropping it ends the server.
pub(crate) struct MetricsServer {
    _task: JoinSet<io::Result<()>>,
}

impl MetricsServer {
    /// Returns once the API server passes requests on.
    pub(crate) async fn start(plane: &ControlPlane) -> Result<Self> {
        let (listener, client, mut task) = (TlsListener::bind().await?, plane.client(), JoinSet::new());
        let port = listener.tcp.local_addr()?.port();
        task.spawn(axum::serve(listener, answers::routes(client.clone())).into_future());

        let spec = json!({ "type": "ExternalName", "externalName": Ipv4Addr::LOCALHOST });
        create(&client, "/api/v1/namespaces/kube-system/services", SERVICE, spec).await?;
        for (group, version, ..) in APIS {
            let spec = json!({
                "group": group, "version": version, "groupPriorityMinimum": 100, "versionPriority": 100,
                "service": { "namespace": "kube-system", "name": SERVICE, "port": port },
                // Its certificate is its own, and it listens on loopback alone.
                "insecureSkipTLSVerify": true,
            });
            create(&client, "/apis/apiregistration.k8s.io/v1/apiservices", &format!("{version}.{group}"), spec).await?;
        }
        for (group, version, ..) in APIS {
            let answers = || async {
                Ok(client
                    .request_text(Request::get(format!("/apis/{group}/{version}")).body(Vec::new())?)
                    .await
                    .map(drop)?)
            };
            plane.api_server.until_ready(answers).await?;
        }
        Ok(Self { _task: task })
    }
}

async fn create(client: &Client, collection: &str, name: &str, spec: Value) -> Result<()> {
    let body = json!({ "metadata": { "name": name }, "spec": spec }).to_string().into_bytes();
    let request = Request::post(collection).header("content-type", "application/json").body(body)?;
    client.request_text(request).await.map(drop).with_context(|| format!("cannot create {collection}/{name}"))
}

struct TlsListener {
    tcp: TcpListener,
    acceptor: TlsAcceptor,
    handshakes: JoinSet<io::Result<(TlsStream<TcpStream>, SocketAddr)>>,
}

impl TlsListener {
    #[allow(deprecated, reason = "it takes the provider that has just been installed")]
    async fn bind() -> Result<Self> {
        crate::install_tls_provider();
        let own = rcgen::generate_simple_self_signed([Ipv4Addr::LOCALHOST.to_string()])?;
        let key = PrivatePkcs8KeyDer::from(own.signing_key.serialize_der());
        let config = rustls::ServerConfig::builder()
            .with_no_client_auth()
            .with_single_cert(vec![own.cert.der().clone()], key.into())?;
        let tcp = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        Ok(Self { tcp, acceptor: Arc::new(config).into(), handshakes: JoinSet::new() })
    }
}

impl axum::serve::Listener for TlsListener {
    type Io = TlsStream<TcpStream>;
    type Addr = SocketAddr;

    async fn accept(&mut self) -> (Self::Io, Self::Addr) {
        loop {
            tokio::select! {
                (stream, peer) = axum::serve::Listener::accept(&mut self.tcp) => {
                    let acceptor = self.acceptor.clone();
                    self.handshakes.spawn(async move {
                        stream.set_nodelay(true)?;
                        Ok((acceptor.accept(stream).await?, peer))
                    });
                }
                Some(shaken) = self.handshakes.join_next() => if let Ok(Ok(accepted)) = shaken {
                    return accepted;
                },
            }
        }
    }

    fn local_addr(&self) -> io::Result<Self::Addr> {
        self.tcp.local_addr()
    }
}
