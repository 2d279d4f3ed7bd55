//! Pending pods get nodes.

use std::time::Duration;

use loadline_sandbox::Provider;
use loadline_tests::{
    Setup, World,
    kube::text,
    objects::{filling, pool, workload},
    on_each_cloud,
};
use serde_json::json;

on_each_cloud!(two_hundred_replicas_all_run_and_nothing_is_bought_twice_while_nodes_boot);
async fn two_hundred_replicas_all_run_and_nothing_is_bought_twice_while_nodes_boot(provider: Provider) {
    let world = World::start(Setup { boot: Duration::from_secs(8), ..Setup::on(provider) }).await;
    let medium = world.cloud.medium;
    world.kube.create(pool("general", json!({ "sizes": [medium] }))).await;
    world.kube.create(workload("web", 200, "250m", "256Mi")).await;
    world.runs("web", 200).await;
    world.settles().await;

    // 15 fit on a node.
    assert_eq!(world.cloud.ever_made(), [medium; 14], "{}", world.diagnostics());
    let buys = world.journal.buys_since(0);
    assert_eq!(buys.len(), 14, "{}", world.diagnostics());
    for node in world.kube.nodes_of("web").await {
        assert!(!world.kube.is_cordoned(&node).await, "{node} is still held");
    }

    let price = buys[0].price;
    let message = world.kube_event("web", "NodeBought").await;
    assert!(message.contains(&format!("{medium} in pool general, at ${price} an hour")), "{message}");
    assert_eq!(world.pool_condition("general", "Ready").await["status"], "True");
    world
        .eventually("the pool's status shows its nodes and their cost", async || {
            let status = &world.kube.get("CapacityPool", "general").await["status"];
            status["nodes"] == 14
                && status["arriving"] == 0
                && text(&status["hourlyCost"]).parse() == Ok(price.times(14))
        })
        .await;
    for line in world.services.logs().lines() {
        assert!(
            serde_json::from_str::<serde_json::Value>(line).is_ok_and(|entry| entry["level"].is_string()),
            "{line}"
        );
    }
    world.finish().await;
}

#[tokio::test]
async fn a_pod_whose_volume_requires_the_region_gets_a_node_from_zero() {
    let world = World::start(Setup::default()).await;
    let (key, region) = world.cloud.volume_topology;
    world.kube.create(pool("general", json!({ "sizes": [world.cloud.small] }))).await;
    for (name, region) in [("near", region), ("far", "elsewhere")] {
        let required = json!([{ "matchExpressions": [{ "key": key, "operator": "In", "values": [region] }] }]);
        let (modes, size) = (json!(["ReadWriteOnce"]), json!({ "storage": "1Gi" }));
        let volume = json!({
            "accessModes": modes,
            "capacity": size,
            "claimRef": { "namespace": "default", "name": name },
            "csi": { "driver": world.cloud.volume_driver, "volumeHandle": name },
            "nodeAffinity": { "required": { "nodeSelectorTerms": required } },
        });
        let claim = json!({ "accessModes": modes, "resources": { "requests": size }, "volumeName": name });
        for (kind, spec) in [("PersistentVolume", volume), ("PersistentVolumeClaim", claim)] {
            world.kube.create(json!({ "kind": kind, "metadata": { "name": name }, "spec": spec })).await;
        }
        let volumes = json!([{ "name": "data", "persistentVolumeClaim": { "claimName": name } }]);
        world.kube.create(filling(name, 1).with("volumes", volumes)).await;
    }

    world.runs("near", 1).await;
    let message = world.kube_event("far", "NoMatchingPool").await;
    assert!(message.contains("volume"), "{message}");
    world.settles().await;
    assert_eq!(world.cloud.ever_made(), [world.cloud.small]);
    world.finish().await;
}

#[tokio::test]
async fn nodes_are_bought_on_three_nats_servers_and_still_when_one_is_lost() {
    let world = World::start(Setup { nats_servers: 3, ..Setup::default() }).await;
    world.kube.create(pool("general", json!({ "sizes": [world.cloud.small] }))).await;
    world.kube.create(filling("web", 2)).await;
    world.runs("web", 2).await;

    world.sandbox.nats().kill(0);
    world.kube.scale("web", 3).await;
    world.runs("web", 3).await;
    world.settles().await;
    assert_eq!(world.cloud.ever_made(), [world.cloud.small; 3]);
    world.finish().await;
}
