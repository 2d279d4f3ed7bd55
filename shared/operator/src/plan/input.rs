//! Reads the cluster to plan for, from manifests or from the API server.

use std::{
    io::{self, IsTerminal},
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context, anyhow};
use kube::config::{KubeConfigOptions, Kubeconfig, KubeconfigError};
use loadline_manifests::{Input, Reader};
use loadline_types::{CloudInventory, Cluster, Object, Placement, Pod, Timestamp};

use crate::cloud_view::CloudView;

pub(super) fn read(files: &[PathBuf], report: fn(&str, &str)) -> anyhow::Result<Input> {
    let mut reader = Reader::default();
    for file in files {
        if file.as_os_str() != "-" {
            reader.read_path(file)?;
            continue;
        }
        if io::stdin().is_terminal() {
            report("note", "reading manifests from the terminal; end them with Ctrl-D");
        }
        reader.read("<stdin>", io::stdin().lock())?;
    }
    Ok(reader.finish()?)
}

/// Also returns the inventory, if the provider's objects are in the cluster.
pub(super) async fn list(
    kubeconfig: Option<&Path>,
    context: Option<String>,
) -> anyhow::Result<(Input, Option<CloudInventory>)> {
    let options = KubeConfigOptions { context, ..KubeConfigOptions::default() };
    let config = async {
        Ok(match kubeconfig {
            Some(path) => kube::Config::from_custom_kubeconfig(Kubeconfig::read_from(path)?, &options).await?,
            None => kube::Config::from_kubeconfig(&options).await?,
        })
    };
    let config = config.await.map_err(|cause| match cause {
        // The parser's own message quotes the lines around the fault, which may hold a key.
        KubeconfigError::Parse(cause) => {
            let line = cause.location().map(|place| format!(" at line {}", place.line()));
            anyhow!("the kubeconfig is not valid{}", line.unwrap_or_default())
        }
        // Each of kube's errors repeats its cause, so the chain is dropped.
        other => anyhow!("{other}"),
    });
    let config = config.context("cannot tell which cluster to read (give manifests with -f, or a kubeconfig)")?;
    let address = config.cluster_url.to_string();
    let client = kube::Client::try_from(config).with_context(|| format!("cannot set up a client for {address}"))?;
    let cluster = loadline_kube::list_all(client.clone()).await;
    let cluster = cluster.with_context(|| format!("cannot read the cluster at {address}"))?;
    let inventory = CloudView::in_cluster(&client, &cluster).await.map(|(_, view)| view.inventory);
    Ok((Input { cluster, ..Input::default() }, inventory))
}

/// Shifts the nodes' creation times, so that a node that was starting when a dump was taken is still starting.
pub(super) fn keep_ages(cluster: &mut Cluster, taken_at: Option<Timestamp>, now: Timestamp) {
    let Some(taken_at) = taken_at else { return };
    for node in cluster.nodes.values_mut().map(Arc::make_mut) {
        node.created = node.created.map(|created| created + (now - taken_at));
    }
}

/// A plan does not wait for the scheduler's verdict: every pod without a node counts as pending.
pub(super) fn mark_pending(cluster: &mut Cluster) {
    let undecided = cluster.unbound_pods().filter(|pod| pod.placement == Placement::Undecided);
    let pending = undecided.map(|pod| Pod { placement: Placement::Waiting { since: pod.created }, ..pod.clone() });
    for pod in pending.collect::<Vec<_>>() {
        cluster.insert(Object::Pod(Arc::new(pod)));
    }
}
