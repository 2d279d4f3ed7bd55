//! Checks the cloud: the token, the cluster's identity, prices, and other autoscalers.

use anyhow::Result;
use loadline_cloud::{CloudError, CloudSnapshot, ProviderConfig};
use loadline_runtime::config::ClusterConfig;
use loadline_state::machines_among;
use loadline_types::{CloudInventory, Cluster, NodePool, counted, keys};

use crate::{
    catalog_draft,
    cloud_view::CloudView,
    finding::{Finding, Level, Report},
    install::Install,
    other_autoscalers::OtherAutoscaler,
};

pub(super) async fn view(install: &Install, config: &ClusterConfig, report: &mut Report) -> Option<CloudView> {
    let (view, finding) = match read(install, config).await {
        Ok((view, left)) => {
            let inventory = &view.inventory;
            let (cloud, pools) = (&inventory.capabilities.provider, counted(inventory.node_pools.len(), "pool"));
            let found = format!("{cloud} shows {pools}, and room for {left} more of {}", first_size(inventory));
            let finding = match left {
                0 => Finding::note("token", found, "Ask the cloud to raise the account's limit."),
                u32::MAX => Finding::ok("token", format!("{cloud} shows {pools}")),
                _ => Finding::ok("token", found),
            };
            (Some(view), finding)
        }
        Err(error) => {
            let fix = match error.downcast_ref() {
                None | Some(CloudError::Denied(_)) => {
                    "Check the login, its permissions and the cluster's ID: see docs/reference/providers.md."
                }
                Some(_) => "Check that this machine can reach the cloud, and try again.",
            };
            let mut finding = Finding::wrong("token", format!("{error:#}"), fix);
            finding.fix.push("Prices and the cloud's own autoscaler were not checked.".to_owned());
            (None, finding)
        }
    };
    report.add([finding]);
    view
}

/// Between them, these calls need every scope but the one to write.
async fn read(install: &Install, config: &ClusterConfig) -> Result<(CloudView, u32)> {
    let cloud = install.cloud(config).await?;
    let view = CloudView::read(cloud.as_ref()).await?;
    let left = cloud.machines_left(first_size(&view.inventory)).await?;
    Ok((view, left))
}

fn first_size(inventory: &CloudInventory) -> &str {
    inventory.node_pools.values().next().map_or("", |pool| &pool.size)
}

pub(super) fn same_cluster(cloud: &CloudSnapshot, cluster: &Cluster) -> Finding {
    let machines = counted(cloud.machines().count(), "machine");
    match machines_among(cloud.machines(), cluster.nodes.values().map(AsRef::as_ref)) {
        Ok(ours) => {
            Finding::ok("identity", format!("this cluster's Nodes include {} of the cloud's {machines}", ours.len()))
        }
        Err(error) => {
            Finding::wrong("identity", error.to_string(), "docs/reference/providers.md shows how to find it.")
        }
    }
}

pub(super) fn prices(inventory: &CloudInventory, cluster: &Cluster) -> Finding {
    let Some(draft) = catalog_draft::draft(inventory, cluster) else {
        return Finding::ok("prices", "every size in use has one");
    };
    let found = format!("no price or no CPU and memory for {}; such a size is never used", draft.sizes.join(", "));
    let mut finding = Finding::wrong("prices", found, "Fill in each \"?\" for one node, and apply this:");
    finding.fix.extend(draft.lines.iter().map(|line| format!("  {line}")));
    finding
}

/// The adopted node pools whose counts loadline may not change, or not lower.
pub(super) fn provider_resize_blocker(inventory: &CloudInventory, cluster: &Cluster) -> Vec<Finding> {
    let adopted = inventory.node_pools.values().filter(|pool| pool.owner(cluster).is_some());
    let finding =
        |pool: &std::sync::Arc<NodePool>| match (&pool.provider_resize_blocker, inventory.delete_blocker(pool)) {
            (Some(_), _) => {
                Some(Finding::wrong("pools", pool.resize_blocker()?, "Change that, or take it out of spec.adopt."))
            }
            (_, why) => {
                let found = format!("the node pool {} cannot shrink now because {}", pool.name, why?);
                Some(Finding::note("pools", found, "It can still grow."))
            }
        };
    adopted.filter_map(finding).collect()
}

pub(super) fn autoscaled(
    inventory: &CloudInventory,
    cluster: &Cluster,
    provider: &ProviderConfig,
    dry_run: bool,
) -> Vec<Finding> {
    let mut findings = Vec::new();
    for pool in inventory.node_pools.values().filter(|pool| pool.autoscaled) {
        let found = format!("the cloud's own autoscaler manages {}", pool.name);
        let off =
            provider.info().autoscaler_command.map(|command| command(Some(&provider.cluster_id()), &pool.id, None));
        let fix = format!(
            "To cut over: {}",
            off.as_deref().or(provider.info().cut_over_advice).unwrap_or("turn it off at the cloud")
        );
        findings.push(match pool.owner(cluster) {
            None => Finding::note("conflicts", found, "To take it over, start with `loadline init`."),
            Some(_) if dry_run => Finding::note("conflicts", found, fix),
            Some(owner) => Finding::wrong("conflicts", format!("{found}, so CapacityPool {} cannot", owner.name), fix),
        });
    }
    findings
}

pub(super) fn deployments(other_autoscalers: &[OtherAutoscaler], dry_run: bool) -> Vec<Finding> {
    if other_autoscalers.is_empty() {
        return vec![Finding::ok("conflicts", "no other autoscaler runs in the cluster")];
    }
    let finding = |autoscaler: &OtherAutoscaler| {
        let (namespace, name) = (&autoscaler.namespace, &autoscaler.name);
        let (level, then) = if dry_run { (Level::Note, "would not") } else { (Level::Wrong, "does not") };
        let found = format!("the Deployment {namespace}/{name} scales nodes too, so loadline {then}");
        let ignore =
            format!("If it scales no node here: kubectl label namespace {namespace} {}=true", keys::IGNORE_AUTOSCALERS);
        Finding {
            level,
            topic: "conflicts",
            found,
            fix: vec![format!("To cut over: {}", autoscaler.scale_to(0)), ignore],
        }
    };
    other_autoscalers.iter().map(finding).collect()
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use loadline_manifests::Reader;

    use super::*;

    #[test]
    fn the_catalogue_that_is_offered_fixes_a_missing_price_once_it_is_filled_in() {
        let pool = Arc::new(NodePool { size: "g4s.kube.large".into(), ..NodePool::default() });
        let inventory = CloudInventory { node_pools: [("web".to_owned(), pool)].into(), ..CloudInventory::default() };
        let finding = prices(&inventory, &Cluster::default());
        assert_eq!(finding.level, Level::Wrong);

        let mut reader = Reader::default();
        reader.read("doctor", finding.fix[1..].join("\n").replace('?', "0.06").as_bytes()).unwrap();
        assert_eq!(prices(&inventory, &reader.finish().unwrap().cluster).level, Level::Ok);
    }
}
