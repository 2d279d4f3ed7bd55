//! Removes loadline's expired cordons and taints without the journal, so that a NATS outage leaves no node unusable.

use anyhow::Result;
use loadline_kube::KubeWriter;
use loadline_types::Timestamp;

pub async fn remove_lapsed_taints(cluster: &dyn KubeWriter, now: Timestamp) -> Result<()> {
    for node in cluster.nodes().await? {
        if node.cordoned_until.max(node.removal_taint_expires_at).is_some_and(|until| until <= now) {
            cluster.untaint(&node.name).await?;
            tracing::warn!("the journal is unreachable, so node {} loses its expired taint or cordon", node.name);
        }
    }
    Ok(())
}
