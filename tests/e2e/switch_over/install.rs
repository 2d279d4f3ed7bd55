//! What the operator's commands see of an installed chart, and a kubelet that forwards a port to NATS.

use std::sync::{Arc, Mutex};

use futures::{SinkExt, StreamExt};
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, Patch, PatchParams};
use loadline_sandbox::Port;
use loadline_tests::{World, kube::is_ready, services::ALL};
use rustls::pki_types::PrivatePkcs8KeyDer;
use serde_json::{Value, json};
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

pub(super) const PASSWORD: &str = "pass,w@rd:%";
const NAMESPACE: &str = "scaling";
const NATS_PORT: u16 = 4222;

pub(super) struct Install {
    /// All that has been sent to NATS through the kubelet.
    sent: Arc<Mutex<Vec<u8>>>,
    /// The configured address of NATS, where nothing listens.
    nowhere: Port,
    _kubelet: JoinSet<()>,
}

/// By server-side apply, as a GitOps sync would.
pub(super) async fn apply(world: &World, object: Value) {
    let object: DynamicObject = serde_json::from_value(object).unwrap();
    let kind = ApiResource::from_gvk(&GroupVersionKind::try_from(object.types.as_ref().unwrap()).unwrap());
    let api: kube::Api<DynamicObject> = match &object.metadata.namespace {
        Some(namespace) => kube::Api::namespaced_with(world.kube.client.clone(), namespace, &kind),
        None => kube::Api::all_with(world.kube.client.clone(), &kind),
    };
    let params = PatchParams::apply("sync").force();
    api.patch(object.metadata.name.as_ref().unwrap(), &params, &Patch::Apply(&object)).await.unwrap();
}

fn object(kind: &str, name: &str, component: &str, mut rest: Value) -> Value {
    let labels = json!({ "app.kubernetes.io/part-of": "loadline", "app.kubernetes.io/component": component });
    (rest["apiVersion"], rest["kind"]) = ("v1".into(), kind.into());
    rest["metadata"] = json!({ "namespace": NAMESPACE, "name": name, "labels": labels });
    rest
}

impl Install {
    /// Its ServiceAccounts have no RBAC permissions yet.
    pub(super) async fn new(world: &World) -> Self {
        apply(world, json!({ "apiVersion": "v1", "kind": "Namespace", "metadata": { "name": NAMESPACE } })).await;
        let node = world.cloud.machines().into_iter().find(|machine| machine.pool == "system").unwrap().name;
        let pod = json!({ "spec": { "nodeName": node, "containers": [{ "name": "nats", "image": "nats" }] } });
        apply(world, object("Pod", "nats-0", "nats", pod)).await;
        apply(world, object("Service", "nats", "nats", json!({ "spec": { "ports": [{ "port": NATS_PORT }] } }))).await;
        apply(world, object("Secret", "users", "nats", json!({ "stringData": { "reader": PASSWORD } }))).await;
        for role in ALL {
            apply(world, object("ServiceAccount", role.name(), role.name(), json!({}))).await;
        }

        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let status = json!({ "status": {
            "addresses": [{ "type": "InternalIP", "address": "127.0.0.1" }],
            "daemonEndpoints": { "kubeletEndpoint": { "Port": listener.local_addr().unwrap().port() } },
        } });
        world.kube.api("Node").patch_status(&node, &PatchParams::default(), &Patch::Merge(status)).await.unwrap();
        let (sent, mut kubelet) = (Arc::default(), JoinSet::new());
        kubelet.spawn(serve(listener, world.sandbox.nats().url().replace("nats://", ""), Arc::clone(&sent)));
        let pods = kube::Api::<k8s_openapi::api::core::v1::Pod>::namespaced(world.kube.client.clone(), NAMESPACE);
        world.eventually("the NATS pod is ready", async || is_ready(&json!(pods.get("nats-0").await.unwrap()))).await;
        Self { sent, nowhere: Port::reserve().unwrap(), _kubelet: kubelet }
    }

    pub(super) async fn grant_rbac(&self, world: &World) {
        let (group, accounts) = ("rbac.authorization.k8s.io", format!("system:serviceaccounts:{NAMESPACE}"));
        let binding = json!({
            "apiVersion": format!("{group}/v1"),
            "kind": "ClusterRoleBinding",
            "metadata": { "name": "loadline" },
            "roleRef": { "apiGroup": group, "kind": "ClusterRole", "name": "cluster-admin" },
            "subjects": [{ "apiGroup": group, "kind": "Group", "name": accounts }],
        });
        apply(world, binding).await;
    }

    pub(super) async fn set_token(&self, world: &World, token: &str) {
        apply(world, object("Secret", "cloud", "token", json!({ "stringData": { "token": token } }))).await;
    }

    /// Restarts the services, and gives the commands the same configuration, with a pod's paths.
    pub(super) async fn set_dry_run(&self, world: &World, dry_run: bool) {
        world.reconfigure(|config| config["clusters"][0]["dryRun"] = dry_run.into()).await;
        let file = world.services.variant("operator", |config| {
            let url = format!("nats://{}", self.nowhere.address());
            config["nats"] = json!({ "url": url, "user": "reader", "passwordFile": "/no/such/password" });
            config["clusters"][0]["kubeconfig"] = Value::Null;
            world.cloud.config(&mut config["clusters"][0])["tokenFile"] = "/no/such/token".into();
        });
        let data = json!({ "data": { "operator.yaml": std::fs::read_to_string(file).unwrap() } });
        let mut map = object("ConfigMap", "config", "config", data);
        map["metadata"]["annotations"] =
            json!({ "loadline.dev/token-secret": "cloud/token", "loadline.dev/nats-secret": "users" });
        apply(world, map).await;
    }

    pub(super) fn sent_to_nats(&self) -> String {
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
        assert_eq!(request.uri().to_string(), format!("/portForward/{NAMESPACE}/nats-0?port={NATS_PORT}"));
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
