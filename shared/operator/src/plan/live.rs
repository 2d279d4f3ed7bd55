//! Runs the planner for one pod of a live cluster, for when the sizer's answer cannot be read from the journal.

use anyhow::{Context, Result};
use loadline_journal::Clock;
use loadline_types::{CloudInventory, Cluster, Key, PendingCause, Snapshot};

use super::{input::mark_pending, inventory};
use crate::cloud_view::CloudView;

/// What the cloud would say of a live cluster, as far as the cluster itself tells.
pub(crate) async fn inventory_of(client: &kube::Client, cluster: &mut Cluster) -> CloudInventory {
    if let Some((_, view)) = CloudView::in_cluster(client, cluster).await {
        return view.inventory;
    }
    let (pools, provider) = (cluster.pools.clone(), inventory::provider_of(cluster));
    let inventory = inventory::build(cluster, provider, true, false);
    // A plan assumes a pool where there is none, and the sizer does not.
    cluster.pools = pools;
    inventory
}

/// Returns a sentence, and the reason if no node can be provisioned.
pub async fn answer_for(client: kube::Client, key: &Key) -> Result<(String, Option<PendingCause>)> {
    let mut cluster = loadline_kube::list_all(client.clone()).await.context("cannot read the cluster")?;
    if let Some(node) = cluster.pod(key).with_context(|| format!("the cluster has no unfinished pod {key}"))?.node() {
        return Ok((format!("Pod {key} is on {node}."), None));
    }
    let inventory = inventory_of(&client, &mut cluster).await;
    mark_pending(&mut cluster);
    let snapshot = Snapshot::new(&cluster, &inventory, Clock::System.now());
    let plan = loadline_planner::plan(&snapshot);
    if let Some((_, wait)) = plan.unplaceable.iter().find(|(pod, _)| pod == key) {
        return Ok((format!("Pod {key} is pending ({:?}): {}.", wait.reason, wait.detail), Some(wait.clone())));
    }
    let placed =
        plan.on_existing_nodes.iter().find(|(pod, _)| pod == key).map(|(_, host)| &snapshot.hosts[*host].node.name);
    let bought = plan.add.iter().find(|node| node.pods.contains(key)).map(|node| &snapshot.offers[node.offer]);
    let sentence = match (placed, bought) {
        (Some(node), _) => format!("Pod {key} is pending, and {node} has room for it."),
        (_, Some(offer)) => format!(
            "Pod {key} is pending. One {} in pool {}, at ${} an hour, would take it. Scale-up waits for NATS.",
            offer.size,
            offer.pool,
            offer.price.unwrap_or_default()
        ),
        _ => format!("Pod {key} has no node, and is not one that triggers a scale-up."),
    };
    Ok((sentence, None))
}
