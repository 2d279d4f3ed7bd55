//! Nodes are scaled down, and never at a workload's cost.

use std::time::{Duration, Instant};

use loadline_sandbox::{Effect, PoolSpec, Provider, Removal};
use loadline_state::{Event, Role};
use loadline_tests::{
    Setup, World,
    cloud::Call,
    objects::{filling, pool},
    on_each_cloud,
    relay::Relay,
};
use loadline_types::{KeepReason, keys};
use serde_json::json;

/// Long enough for a removal that was due to have begun several times over.
const A_WHILE: Duration = Duration::from_secs(4);

async fn adopt_eagerly(world: &World, name: &str) {
    world.kube.create(pool(name, json!({ "adopt": [name], "scaleDown": { "after": "0s" } }))).await;
}

on_each_cloud!(a_delete_whose_reply_is_lost_takes_no_second_node);
async fn a_delete_whose_reply_is_lost_takes_no_second_node(provider: Provider) {
    let world = World::start(Setup { periods: &[("doubt", "2s")], ..Setup::on(provider) }).await;
    // The count is still the old one after `periods.doubt`, which invites a second delete.
    world.cloud.set(|cloud| (cloud.count_falls_late, cloud.deletion) = (true, Duration::from_secs(4)));
    world.existing_pool(PoolSpec::new("old", world.cloud.small, 3)).await;
    world.kube.create(filling("web", 2)).await;
    world.runs("web", 2).await;
    let busy = world.kube.nodes_of("web").await;

    world.cloud.inject_once(Call::DeleteNode, Effect::LoseReply);
    adopt_eagerly(&world, "old").await;
    world.recorded(0, "the delete is in doubt", |event| matches!(event, Event::DeleteUnclear { .. })).await;
    world.settles().await;

    assert_eq!(world.cloud.writes().len(), 1, "{}", world.diagnostics());
    assert_eq!(world.cloud.pool("old").unwrap().spec.count, 2);
    assert_eq!(busy, world.cloud.workers().into_iter().map(|machine| machine.name).collect());
    world.finish().await;
}

#[tokio::test]
async fn a_pod_that_lands_after_the_taint_is_not_lost_with_its_node() {
    let world = World::start(Setup { periods: &[("taintSettle", "8s")], ..Setup::default() }).await;
    let node = world.existing_pool(PoolSpec::new("old", world.cloud.small, 1)).await.remove(0);
    adopt_eagerly(&world, "old").await;
    world.recorded(0, "the node is found empty", |event| matches!(event, Event::Drained(_))).await;

    // The journal never hears of this pod, so only the final check against the live API can save it.
    world.services.pause(Role::PodObserver);
    assert_eq!(world.kube.taints(&node).await, [keys::REMOVING]);
    world.kube.create(filling("late", 1).with("nodeName", json!(node)).pod()).await;
    let message = world.kube_event(&node, "RemovalCalledOff").await;
    assert!(message.contains("default/late"), "{message}");
    world.services.resume(Role::PodObserver);

    world.eventually("the taint is lifted", async || world.kube.taints(&node).await.is_empty()).await;
    world.runs("late", 1).await;
    assert!(world.cloud.writes().is_empty());
    world.finish().await;
}

#[tokio::test]
async fn nothing_is_removed_while_pod_observer_is_stopped_or_its_watches_hang() {
    let world = World::start(Setup { periods: &[("alive", "1s"), ("stale", "5s")], ..Setup::default() }).await;
    let nodes = world.existing_pool(PoolSpec::new("old", world.cloud.small, 2)).await;
    for node in &nodes {
        world.kube.annotate(node, keys::DO_NOT_DISRUPT, Some("true")).await;
    }
    let protected =
        async || world.journal.state().cluster.nodes.values().filter(|node| node.protection.is_some()).count();
    world.eventually("both nodes are seen to be protected", async || protected().await == 2).await;
    adopt_eagerly(&world, "old").await;
    world.eventually("both nodes are kept", async || world.journal.state().kept().len() == 2).await;

    world.services.stop(Role::PodObserver).await;
    stays_while_stale(&world, &nodes[0]).await;
    let relay = Relay::to_api_server(world.sandbox.cluster().kubeconfig()).await;
    let config =
        world.services.variant("relayed", |config| config["clusters"][0]["kubeconfig"] = json!(relay.kubeconfig));
    world.services.start_with(Role::PodObserver, &config);
    goes(&world, &nodes[0]).await;

    relay.hang(true);
    stays_while_stale(&world, &nodes[1]).await;
    relay.hang(false);
    goes(&world, &nodes[1]).await;
    world.finish().await;
}

/// Once the watch cache of pods is stale, takes away the only other reason to keep the node.
async fn stays_while_stale(world: &World, node: &str) {
    let stale = async || {
        let state = world.journal.state();
        state.fresh_until(Role::PodObserver).is_none_or(|until| until < state.leaders()[&Role::NodeHealth].now)
    };
    world.eventually("the facts about pods are stale", stale).await;
    let writes = world.cloud.writes().len();
    world.kube.annotate(node, keys::DO_NOT_DISRUPT, None).await;
    let unprotected = async || world.journal.state().cluster.nodes[node].protection.is_none();
    world.eventually("the protection is seen to be gone", unprotected).await;
    let untouched = async || world.kube.taints(node).await.is_empty() && world.cloud.writes().len() == writes;
    world.throughout(A_WHILE, "the node is left alone", untouched).await;
}

async fn goes(world: &World, node: &str) {
    world
        .eventually("the node is deleted", async || {
            world.cloud.deleted_machines().iter().any(|machine| machine.name == node)
        })
        .await;
}

#[tokio::test]
async fn during_an_upgrade_and_for_a_while_after_nothing_is_bought_or_removed() {
    let world = World::start(Setup { periods: &[("afterUpgrade", "4s")], ..Setup::default() }).await;
    world.existing_pool(PoolSpec::new("old", world.cloud.small, 4)).await;
    world.kube.create(filling("web", 3)).await;
    world.runs("web", 3).await;
    world.kube.create(pool("old", json!({ "adopt": ["old"], "scaleDown": { "policy": "Never" } }))).await;
    let kept =
        async || world.journal.state().kept().values().filter(|keep| keep.reason == KeepReason::Policy).count() == 4;
    world.eventually("every node is kept by policy", kept).await;

    world.cloud.set(|cloud| cloud.boot = Duration::from_secs(6));
    world.cloud.upgrade(Duration::from_secs(2)).unwrap();
    world.eventually("the API server is back, and surge nodes boot", async || world.cloud.workers().len() > 4).await;
    world.eventually("the upgrade is noticed", async || world.journal.state().cloud().upgrading()).await;
    let eager = json!({ "policy": "Consolidate", "after": "0s" });
    world.kube.patch("CapacityPool", "old", json!({ "spec": { "scaleDown": eager } })).await;
    let mut still_upgrading = Instant::now();
    world
        .eventually("the upgrade is over", async || {
            let now = Instant::now();
            let upgrading = world.cloud.is_upgrading();
            still_upgrading = if upgrading { now } else { still_upgrading };
            !upgrading
        })
        .await;

    world.eventually("the spare node is given back", async || world.cloud.workers().len() == 3).await;
    world.runs("web", 3).await;
    let writes = world.cloud.writes();
    assert_eq!(writes.len(), 1, "{}", world.diagnostics());
    assert!(writes[0].received >= still_upgrading + Duration::from_secs(4), "{}", world.diagnostics());
    let deleted = world.cloud.deleted_machines();
    let ours: Vec<_> = deleted.iter().filter(|machine| machine.removal != Some(Removal::Upgrade)).collect();
    assert!(ours.len() == 1 && ours[0].pods_at_deletion.is_empty(), "{ours:?}");
    world.finish().await;
}

on_each_cloud!(a_drifted_node_is_replaced_and_each_emptied_node_pool_is_deleted);
async fn a_drifted_node_is_replaced_and_each_emptied_node_pool_is_deleted(provider: Provider) {
    let world = World::start(Setup::on(provider)).await;
    let spec = json!({ "sizes": [world.cloud.small], "labels": { "tier": "one" }, "scaleDown": { "after": "1s" } });
    world.kube.create(pool("general", spec)).await;
    world.kube.create(filling("web", 1)).await;
    world.runs("web", 1).await;
    world.settles().await;
    let first = world.cloud.workers().remove(0);

    world.kube.patch("CapacityPool", "general", json!({ "spec": { "labels": { "tier": "two" } } })).await;
    let message = world.kube_event(&first.name, "Removing").await;
    assert!(message.contains("its pool has changed"), "{message}");
    assert_eq!(world.kube.ready_nodes().await.iter().filter(|node| **node != first.name).count(), 2);
    world.eventually("the first node pool is deleted", async || world.cloud.pool(&first.pool).is_none()).await;
    world.runs("web", 1).await;
    let second = world.kube.nodes_of("web").await.pop_first().unwrap();
    assert_eq!(world.kube.get("Node", &second).await["metadata"]["labels"]["tier"], "two");

    world.kube.scale("web", 0).await;
    world.eventually("only the system pool is left", async || world.cloud.pools().len() == 1).await;
    let deleted = world.cloud.deleted_machines();
    assert_eq!(deleted.len(), 2, "{}", world.diagnostics());
    assert!(
        deleted.iter().all(|machine| machine.removal == Some(Removal::ById) && machine.pods_at_deletion.is_empty())
    );
    world.finish().await;
}
