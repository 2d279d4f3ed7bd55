//! loadline removes its own taints and cordons from a node, and nobody else's.

use std::time::Duration;

use loadline_sandbox::PoolSpec;
use loadline_state::{Event, Role};
use loadline_tests::{
    Setup, World,
    objects::{budget, filling, pool, workload},
};
use loadline_types::keys;
use serde_json::json;

async fn cordon(world: &World, node: &str) {
    world.kube.patch("Node", node, json!({ "spec": { "unschedulable": true } })).await;
}

#[tokio::test]
async fn a_drain_that_stalls_is_aborted_and_its_taint_removed_also_after_a_crash() {
    let world = World::start(Setup { periods: &[("drain", "6s"), ("lease", "2s")], ..Setup::default() }).await;
    // Outside every pool: the pods could move here.
    world.existing_pool(PoolSpec::new("spare", world.cloud.medium, 1)).await;

    let node = stall(&world, "first").await;
    is_aborted(&world, "first", &node).await;

    let node = stall(&world, "second").await;
    world.services.kill(Role::ScalerExecutor);
    assert!(world.kube.taints(&node).await.contains(&keys::REMOVING.to_owned()));
    cordon(&world, &node).await;
    world.services.start(Role::ScalerExecutor);
    is_aborted(&world, "second", &node).await;
    assert!(world.kube.is_cordoned(&node).await, "someone else's cordon was lifted");
    world.finish().await;
}

/// Starts the drain of a node with two pods. The first one's successor never runs, so the PDB blocks the second.
async fn stall(world: &World, name: &str) -> String {
    let node = world.existing_pool(PoolSpec::new(name, world.cloud.small, 1)).await.remove(0);
    world.kube.create(workload(name, 2, "100m", "64Mi").with("nodeName", json!(node)).owned_by("ReplicaSet")).await;
    world.runs(name, 2).await;
    let gated = json!({ "nodeName": null, "schedulingGates": [{ "name": "example.com/never" }] });
    world.kube.patch("ReplicaSet", name, json!({ "spec": { "template": { "spec": gated } } })).await;
    world.kube.create(budget(name, 1)).await;

    let before = world.journal.last_seq();
    world.kube.create(pool(name, json!({ "adopt": [name], "scaleDown": { "after": "0s" } }))).await;
    world.recorded(before, "a pod is evicted", |event| matches!(event, Event::Evicted { .. })).await;
    node
}

async fn is_aborted(world: &World, app: &str, node: &str) {
    let message = world.kube_event(node, "RemovalCalledOff").await;
    assert!(message.contains("made no progress") && message.contains("budget"), "{message}");
    let untainted = async || !world.kube.taints(node).await.iter().any(|taint| taint == keys::REMOVING);
    world.eventually("the taint is lifted", untainted).await;
    let metadata = &world.kube.get("Node", node).await["metadata"];
    assert!(metadata["labels"][keys::EXCLUDE_FROM_BALANCERS].is_null(), "{metadata}");
    assert_eq!(world.kube.running(app).await, 1);
    assert!(world.cloud.writes().is_empty());
}

#[tokio::test]
async fn a_new_node_that_someone_else_has_cordoned_stays_cordoned() {
    let world = World::start(Setup { boot: Duration::from_secs(4), ..Setup::default() }).await;
    world.kube.create(pool("general", json!({ "sizes": [world.cloud.small] }))).await;
    world.kube.create(filling("web", 1)).await;
    world.recorded(0, "the order is placed", |event| matches!(event, Event::OrderPlaced { .. })).await;
    world.services.pause(Role::ScalerExecutor);
    let node = world.cloud.workers().remove(0).name;
    world.eventually("its Node registers", async || world.journal.state().cluster.nodes.contains_key(&node)).await;
    cordon(&world, &node).await;
    world.services.resume(Role::ScalerExecutor);

    world.eventually("the node is ready", async || world.kube.ready_nodes().await.contains(&node)).await;
    world.throughout(Duration::from_secs(4), "it is cordoned", async || world.kube.is_cordoned(&node).await).await;
    assert!(
        !world.kube.nodes_of("web").await.contains(&node),
        "a pod was bound past the cordon\n{}",
        world.diagnostics()
    );
    world.finish().await;
}
