//! Checks the cloud: the token, the cluster's identity, prices, and other autoscalers.

use std::{collections::BTreeSet, sync::Arc};

use anyhow::Result;
use loadline_cloud::{CloudError, ProviderConfig};
use loadline_runtime::config::ClusterConfig;
use loadline_state::machines_among;
use loadline_types::{CloudInventory, Cluster, counted, keys};

use crate::{
    finding::{Finding, Level, Report},
    init::quoted,
    install::Install,
    other_autoscalers::OtherAutoscaler,
};

pub(super) async fn inventory(
    install: &Install,
    config: &ClusterConfig,
    report: &mut Report,
) -> Option<CloudInventory> {
    let (inventory, finding) = match read(install, config).await {
        Ok((inventory, left)) => {
            let (cloud, pools) = (&inventory.conventions.provider, counted(inventory.node_pools.len(), "pool"));
            let found = format!("{cloud} shows {pools}, and room for {left} more of {}", first_size(&inventory));
            let finding = match left {
                0 => Finding::note("token", found, "Ask the cloud to raise the account's limit."),
                _ => Finding::ok("token", found),
            };
            (Some(inventory), finding)
        }
        Err(error) => {
            let fix = match error.downcast_ref() {
                None | Some(CloudError::Denied(_)) => "Check the token, its scopes and clusterId: see docs/clouds.md.",
                Some(_) => "Check that this machine can reach the cloud, and try again.",
            };
            let mut finding = Finding::wrong("token", format!("{error:#}"), fix);
            finding.fix.push("Prices and the cloud's own autoscaler were not checked.".to_owned());
            (None, finding)
        }
    };
    report.add([finding]);
    inventory
}

/// Between them, these calls need every scope but the one to write.
async fn read(install: &Install, config: &ClusterConfig) -> Result<(CloudInventory, u32)> {
    let cloud = install.cloud(config).await?;
    let pools =
        cloud.list_node_pools().await?.pools.into_iter().map(|pool| (pool.name.clone(), Arc::new(pool))).collect();
    let (conventions, sizes) = cloud.sizes().await?;
    let sizes = sizes.into_iter().map(|size| (size.name.clone(), size)).collect();
    let inventory = CloudInventory { conventions, sizes, node_pools: pools, ..CloudInventory::default() };
    let left = cloud.machines_left(first_size(&inventory)).await?;
    Ok((inventory, left))
}

fn first_size(inventory: &CloudInventory) -> &str {
    inventory.node_pools.values().next().map_or("", |pool| &pool.size)
}

pub(super) fn same_cluster(inventory: &CloudInventory, cluster: &Cluster) -> Finding {
    let pools = || inventory.node_pools.values().map(Arc::as_ref);
    let machines = counted(pools().map(|pool| pool.machines.len()).sum(), "machine");
    match machines_among(pools(), cluster.nodes.values().map(Arc::as_ref)) {
        Ok(ours) => {
            Finding::ok("identity", format!("this cluster's Nodes include {} of the cloud's {machines}", ours.len()))
        }
        Err(error) => Finding::wrong("identity", error.to_string(), "docs/clouds.md shows how to find it."),
    }
}

pub(super) fn prices(inventory: &CloudInventory, cluster: &Cluster) -> Finding {
    let in_use: BTreeSet<&str> = inventory.node_pools.values().map(|pool| pool.size.as_str()).collect();
    let unpriced: Vec<&str> = in_use.iter().copied().filter(|size| inventory.price(cluster, size).is_none()).collect();
    if unpriced.is_empty() {
        return Finding::ok("prices", "every size in use has one");
    }
    let found = format!("no price for {}; a size with none is never bought", unpriced.join(", "));
    let mut finding = Finding::wrong("prices", found, "Fill in what a node costs an hour, and apply this:");
    let name = (1..).map(|number| format!("prices-{number}")).find(|name| !cluster.catalogs.contains_key(name));
    let head = "apiVersion: loadline.dev/v1alpha1\nkind: SizeCatalog\nmetadata: { name: NAME }\nspec:\n  sizes:";
    finding.fix.extend(head.replace("NAME", &name.unwrap_or_default()).lines().map(|line| format!("  {line}")));
    finding.fix.extend(unpriced.iter().map(|size| format!("      - {{ name: {}, hourlyPrice: \"?\" }}", quoted(size))));
    finding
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
            provider.info().autoscaler_command.map(|command| command(Some(provider.cluster_id()), &pool.id, None));
        let fix = format!("To cut over: {}", off.as_deref().unwrap_or("turn it off at the cloud"));
        findings.push(match pool.owner(cluster) {
            None => Finding::note("rivals", found, "To take it over, start with `loadline init`."),
            Some(_) if dry_run => Finding::note("rivals", found, fix),
            Some(owner) => Finding::wrong("rivals", format!("{found}, so CapacityPool {} cannot", owner.name), fix),
        });
    }
    findings
}

pub(super) fn deployments(other_autoscalers: &[OtherAutoscaler], dry_run: bool) -> Vec<Finding> {
    if other_autoscalers.is_empty() {
        return vec![Finding::ok("rivals", "no other autoscaler runs in the cluster")];
    }
    let finding = |autoscaler: &OtherAutoscaler| {
        let (namespace, name) = (&autoscaler.namespace, &autoscaler.name);
        let (level, then) = if dry_run { (Level::Note, "would hold") } else { (Level::Wrong, "holds") };
        let found = format!("the Deployment {namespace}/{name} scales nodes too, so loadline {then} off");
        let ignore =
            format!("If it scales no node here: kubectl label namespace {namespace} {}=true", keys::IGNORE_AUTOSCALERS);
        Finding { level, topic: "rivals", found, fix: vec![format!("To cut over: {}", autoscaler.scale_to(0)), ignore] }
    };
    other_autoscalers.iter().map(finding).collect()
}

#[cfg(test)]
mod tests {
    use loadline_manifests::Reader;
    use loadline_types::NodePool;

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
