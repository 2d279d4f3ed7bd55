//! `loadline node`: an annotation by which an operator asks for nodes to be replaced or removed.

use anyhow::{Context, Result, ensure};
use k8s_openapi::api::core::v1::Node;
use kube::{
    Api,
    api::{Patch, PatchParams},
};
use loadline_types::{NodeRequest, counted, keys};
use serde_json::json;

use crate::{Target, api::call, cloud_view::CloudView, plan::inventory_of};

pub enum Nodes {
    Named(Vec<String>),
    OfPool(String),
}

/// `None` withdraws a request. No node is annotated unless all can be. Returns what happens next, as text.
pub async fn ask(target: &Target, nodes: Nodes, request: Option<NodeRequest>) -> Result<String> {
    let server = target.server_without_install().await?;
    let mut cluster = loadline_kube::list_all(server.client.clone()).await.context("cannot read the cluster")?;
    // Where no label names a node's node pool, only the install's provider can.
    let install = target.install_on(&server).await.ok().flatten();
    let config = install.as_ref().and_then(|install| target.one_of(&install.config).ok());
    let inventory = match install.as_ref().zip(config.filter(|config| config.provider.info().static_prices.is_none())) {
        Some((install, config)) => CloudView::read(install.cloud(config).await?.as_ref()).await?.inventory,
        None => inventory_of(&server.client, &mut cluster).await,
    };
    let names = match nodes {
        Nodes::Named(names) => names,
        Nodes::OfPool(name) => {
            ensure!(cluster.pools.contains_key(&name), "{} has no CapacityPool {name}", server.name);
            let is_member = |node: &&_| inventory.owner_of(&cluster, node).is_some_and(|pool| pool.name == name);
            cluster.nodes.values().map(AsRef::as_ref).filter(is_member).map(|node| node.name.clone()).collect()
        }
    };
    for name in &names {
        let node = cluster.nodes.get(name).with_context(|| format!("{} has no node {name}", server.name))?;
        let is_managed = request.is_none() || inventory.owner_of(&cluster, node).is_some();
        ensure!(is_managed, "{name} is in no CapacityPool; name its node pool in the `adopt` of one");
    }
    let (value, outcome) = match request {
        Some(NodeRequest::Replace) => (Some("replace"), "to be replaced, as `atOnce` and PDBs allow"),
        Some(NodeRequest::Remove) => (Some("remove"), "to be removed, as `atOnce` and PDBs allow"),
        None => (None, "no longer asked to go"),
    };
    let patch = Patch::Merge(json!({ "metadata": { "annotations": { keys::REQUEST: value } } }));
    let params = PatchParams { field_manager: Some("loadline-node".to_owned()), ..PatchParams::default() };
    let api = Api::<Node>::all(server.client.clone());
    for name in &names {
        call(format!("annotate the node {name}"), api.patch(name, &params, &patch)).await?;
    }
    let verb = if names.len() == 1 { "is" } else { "are" };
    Ok(format!("{} {verb} {outcome}. `loadline status` shows what waits.", counted(names.len(), "node")))
}
