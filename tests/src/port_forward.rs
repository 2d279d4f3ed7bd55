//! The part of a kubelet that forwards a port, which the operator's commands reach the chart's NATS through.

use std::sync::{Arc, Mutex};

use futures::{SinkExt, StreamExt};
use k8s_openapi::api::core::v1::Node;
use kube::{
    Api, Client,
    api::{Patch, PatchParams},
};
use rustls::pki_types::PrivatePkcs8KeyDer;
use serde_json::json;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
    task::JoinSet,
};
use tokio_rustls::TlsAcceptor;
use tokio_tungstenite::tungstenite::{
    Message,
    handshake::server::{Request, Response},
};

pub const NATS_PORT: u16 = 4222;

pub struct PortForwarder {
    sent: Arc<Mutex<Vec<u8>>>,
    _server: JoinSet<()>,
}

impl PortForwarder {
    /// Serves every node that exists now, and forwards to the address `nats` whichever pod is named.
    pub async fn start(client: Client, nats: String) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let status = Patch::Merge(json!({ "status": {
            "addresses": [{ "type": "InternalIP", "address": "127.0.0.1" }],
            "daemonEndpoints": { "kubeletEndpoint": { "Port": listener.local_addr().unwrap().port() } },
        } }));
        let nodes = Api::<Node>::all(client);
        for node in nodes.list(&Default::default()).await.unwrap() {
            nodes.patch_status(&node.metadata.name.unwrap(), &PatchParams::default(), &status).await.unwrap();
        }
        let (sent, mut server) = (Arc::default(), JoinSet::new());
        server.spawn(serve(listener, nats, Arc::clone(&sent)));
        Self { sent, _server: server }
    }

    /// All that has been sent to NATS.
    pub fn sent(&self) -> String {
        String::from_utf8_lossy(&self.sent.lock().unwrap()).into_owned()
    }
}

/// The API server is given no authority for kubelets, so any certificate will do.
async fn serve(listener: TcpListener, nats: String, sent: Arc<Mutex<Vec<u8>>>) {
    let made = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    let key = PrivatePkcs8KeyDer::from(made.signing_key.serialize_der()).into();
    let provider = rustls::crypto::CryptoProvider::get_default().expect("the sandbox installs one").clone();
    let tls = rustls::ServerConfig::builder_with_provider(provider).with_safe_default_protocol_versions().unwrap();
    let tls = tls.with_no_client_auth().with_single_cert(vec![made.cert.into()], key);
    let (tls, mut connections) = (TlsAcceptor::from(Arc::new(tls.unwrap())), JoinSet::new());
    while let Ok((socket, _)) = listener.accept().await {
        connections.spawn(forward(tls.accept(socket), nats.clone(), Arc::clone(&sent)));
    }
}

/// Each WebSocket message starts with its channel: 0 for data, 1 for errors. Both open with the port's number.
#[allow(clippy::result_large_err, reason = "the handshake's callback has this type")]
async fn forward(tls: tokio_rustls::Accept<TcpStream>, nats: String, sent: Arc<Mutex<Vec<u8>>>) -> anyhow::Result<()> {
    let agree = |request: &Request, mut response: Response| {
        assert_eq!(request.uri().query(), Some(format!("port={NATS_PORT}").as_str()));
        response.headers_mut().insert("sec-websocket-protocol", "v4.channel.k8s.io".parse().unwrap());
        Ok(response)
    };
    let mut socket = tokio_tungstenite::accept_hdr_async(tls.await?, agree).await?;
    for channel in [0, 1] {
        socket.send(Message::binary([&[channel], &NATS_PORT.to_le_bytes()[..]].concat())).await?;
    }
    let (mut nats, mut buffer) = (TcpStream::connect(nats).await?, vec![0; 32 << 10]);
    loop {
        tokio::select! {
            message = socket.next() => {
                let Some(Message::Binary(bytes)) = message.transpose()? else { return Ok(()) };
                sent.lock().unwrap().extend(&bytes[1..]);
                nats.write_all(&bytes[1..]).await?;
            }
            length = nats.read(&mut buffer[1..]) => match length? {
                0 => return Ok(socket.close(None).await?),
                length => socket.send(Message::binary(buffer[..=length].to_vec())).await?,
            },
        }
    }
}
