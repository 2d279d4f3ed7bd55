//! Port-forwards a loopback port to one of the chart's NATS pods.

use std::net::{Ipv4Addr, SocketAddr};

use anyhow::{Context, Result, anyhow};
use k8s_openapi::api::core::v1::Pod;
use kube::{Api, Client, ResourceExt, api::Portforwarder};
use tokio::{
    net::{TcpListener, TcpStream},
    task::JoinSet,
};

use crate::api::{call, chart_component};

const CLIENT_PORT: u16 = 4222;

/// Dropping it closes the port and its connections.
pub(crate) struct Forward {
    pub(crate) address: SocketAddr,
    /// The pod that the first connection goes to.
    pub(crate) pod: String,
    _listener: JoinSet<()>,
}

struct Tunnel(Portforwarder);

impl Drop for Tunnel {
    fn drop(&mut self) {
        self.0.abort();
    }
}

impl Forward {
    /// The first tunnel is opened here, so that a refused port-forward is not reported as a NATS error.
    pub(crate) async fn open(client: &Client, namespace: &str) -> Result<Self> {
        let pods = Api::<Pod>::namespaced(client.clone(), namespace);
        let (pod, first) = tunnel(&pods).await?;
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.context("cannot listen on loopback")?;
        let address = listener.local_addr()?;
        let mut task = JoinSet::new();
        task.spawn(async move {
            let (mut first, mut connections) = (Some(first), JoinSet::new());
            while let Ok((socket, _)) = listener.accept().await {
                while connections.try_join_next().is_some() {}
                connections.spawn(relay(socket, first.take(), pods.clone()));
            }
        });
        Ok(Self { address, pod, _listener: task })
    }
}

/// If the tunnel fails, the socket closes and the NATS client reconnects, perhaps to another pod.
async fn relay(mut socket: TcpStream, opened: Option<Tunnel>, pods: Api<Pod>) -> Result<()> {
    let mut tunnel = match opened {
        Some(tunnel) => tunnel,
        None => tunnel(&pods).await?.1,
    };
    socket.set_nodelay(true)?;
    let mut stream = tunnel.0.take_stream(CLIENT_PORT).context("the tunnel has no stream")?;
    tokio::io::copy_bidirectional(&mut socket, &mut stream).await?;
    Ok(())
}

/// A pod on a node that has just died still shows as ready, so each is tried.
async fn tunnel(pods: &Api<Pod>) -> Result<(String, Tunnel)> {
    let all = call("list the NATS pods", pods.list(&chart_component("nats"))).await?.items;
    let mut failure = anyhow!("no NATS pod is ready in namespace {}", pods.namespace().unwrap_or_default());
    for name in all.iter().filter(|pod| is_ready(pod)).map(ResourceExt::name_any) {
        match call(format!("forward a port to pod {name}"), pods.portforward(&name, &[CLIENT_PORT])).await {
            Ok(forwarder) => return Ok((name, Tunnel(forwarder))),
            Err(error) => failure = error,
        }
    }
    Err(failure)
}

fn is_ready(pod: &Pod) -> bool {
    let mut conditions = pod.status.iter().flat_map(|status| status.conditions.iter().flatten());
    pod.metadata.deletion_timestamp.is_none()
        && conditions.any(|condition| condition.type_ == "Ready" && condition.status == "True")
}
