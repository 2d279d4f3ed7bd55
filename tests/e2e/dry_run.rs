//! A dry run decides everything and changes nothing.

use std::{collections::BTreeMap, time::Duration};

use loadline_sandbox::PoolSpec;
use loadline_state::{Event, Stage};
use loadline_tests::{
    Setup, World,
    kube::{items, text},
    objects::{filling, pool, workload},
};
use serde_json::json;

#[tokio::test]
async fn a_dry_run_changes_nothing_records_what_it_would_do_and_leaves_no_backlog() {
    let world = World::without_services(Setup::default()).await;
    let small = world.cloud.small;
    world.existing_pool(PoolSpec::new("idle", small, 1)).await;
    world.kube.create(pool("idle", json!({ "adopt": ["idle"], "scaleDown": { "after": "0s" } }))).await;
    world.kube.create(pool("general", json!({ "sizes": [small] }))).await;
    world.kube.create(json!({ "kind": "SizeCatalog", "metadata": { "name": "prices" }, "spec": {} })).await;
    world.kube.create(filling("passing", 3).in_pool("general")).await;
    world.kube.create(filling("lasting", 1).in_pool("general")).await;
    world.kube.create(workload("huge", 1, "500", "1Gi")).await;
    world
        .eventually("the scheduler has refused every pod", async || {
            world.kube.list("Pod").await.iter().filter(|pod| !items(&pod["status"]["conditions"]).is_empty()).count()
                == 5
        })
        .await;

    let before = versions(&world).await;
    world.reconfigure(|config| config["clusters"][0]["dryRun"] = true.into()).await;
    world
        .eventually("four purchases and a removal are rehearsed, and a reason given", async || {
            let state = world.journal.state();
            let simulated = state.purchases().values().filter(|purchase| purchase.stage == Stage::WouldDo).count();
            (simulated, state.would_remove().len(), state.pending_reasons().len()) == (4, 1, 1)
        })
        .await;
    let last_dry_run_op = world.journal.state().last_op();
    let not_repeated = async || world.journal.state().last_op() == last_dry_run_op;
    world.throughout(Duration::from_secs(3), "nothing is rehearsed twice", not_repeated).await;

    assert_eq!(versions(&world).await, before);
    assert_eq!(world.kube.events().await, []);
    assert!(world.kube.get("CapacityPool", "general").await["status"].is_null());
    assert!(world.cloud.writes().is_empty());
    assert!(world.services.logs().contains("dry run: would carry out"));

    // Of all that the dry run planned for, only one pod still needs a node.
    world.kube.delete("Deployment", "passing").await;
    world.kube.create(filling("settler", 1).selecting(world.cloud.pool_label, "idle")).await;
    world.runs("settler", 1).await;
    world.eventually("the passing pods are gone", async || world.journal.state().cluster.pods().len() == 3).await;
    world.reconfigure(|config| config["clusters"][0]["dryRun"] = false.into()).await;
    world.runs("lasting", 1).await;
    world.kube_event("huge", "TooLarge").await;
    world.settles().await;

    assert_eq!((world.cloud.writes().len(), world.cloud.workers().len()), (1, 2), "{}", world.diagnostics());
    for event in world.journal.events_since(0) {
        match event {
            Event::Ordered(order) => assert!(order.purchases.iter().all(|id| *id > last_dry_run_op), "{order:?}"),
            Event::DisruptionStarted { .. } => panic!("{}", world.diagnostics()),
            _ => {}
        }
    }
    world.finish().await;
}

/// The resource version of every object that loadline could write.
async fn versions(world: &World) -> BTreeMap<String, String> {
    let mut versions = BTreeMap::new();
    for kind in ["Pod", "Node", "CapacityPool", "SizeCatalog"] {
        for object in world.kube.list(kind).await {
            let metadata = &object["metadata"];
            versions.insert(format!("{kind} {}", metadata["name"]), text(&metadata["resourceVersion"]));
        }
    }
    versions
}
