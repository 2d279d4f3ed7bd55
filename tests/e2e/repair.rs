//! Unhealthy nodes are rebooted or replaced, and no others are touched.

use std::time::{Duration, Instant};

use loadline_sandbox::{Machine, PoolSpec, Provider, Removal, Sickness};
use loadline_state::Event;
use loadline_tests::{
    Setup, World,
    objects::{filling, pool},
};
use loadline_types::keys;
use serde_json::{Value, json};

/// Long enough for a repair that was due to have begun several times over.
const A_WHILE: Duration = Duration::from_secs(5);
const HUNG: Sickness = Sickness { not_ready: true, lost_gpus: 0, cured_by_reboot: true };
const BROKEN: Sickness = Sickness { cured_by_reboot: false, ..HUNG };

/// Makes a node pool, and adopts it for repair alone.
async fn repaired_pool(world: &World, spec: PoolSpec, repair: Value) -> Vec<String> {
    let name = spec.name.clone();
    let nodes = world.existing_pool(spec).await;
    let (up, down) = (json!({ "enabled": false }), json!({ "policy": "Never" }));
    world
        .kube
        .create(pool(&name, json!({ "adopt": [name], "scaleUp": up, "scaleDown": down, "repair": repair })))
        .await;
    for node in &nodes {
        world.eventually(&format!("{node} is seen to be well"), async || is_healthy(world, node)).await;
    }
    nodes
}

fn is_healthy(world: &World, node: &str) -> bool {
    let state = world.journal.state();
    let busy = state.terminations().any(|(_, termination)| termination.candidate.name() == node);
    !busy && state.health().get(node).is_some_and(|health| health.was_ready && health.health_problem.is_none())
}

fn machine(world: &World, node: &str) -> Machine {
    world.cloud.all_machines().into_iter().find(|machine| machine.name == node).unwrap()
}

fn reboots(world: &World, nodes: &[String]) -> Vec<u32> {
    nodes.iter().map(|node| machine(world, node).reboots).collect()
}

async fn becomes_unhealthy(world: &World, node: &str, sickness: Sickness) -> String {
    let before = world.journal.last_seq();
    world.cloud.sicken(node, sickness).unwrap();
    let unhealthy = |event: &Event| match event {
        Event::Unhealthy { node: unhealthy, why } if unhealthy == node => Some(why.clone()),
        _ => None,
    };
    world.recorded(before, &format!("{node} is found sick"), unhealthy).await
}

async fn is_cured_by_a_reboot(world: &World, node: &str) {
    world.eventually(&format!("{node} is rebooted"), async || machine(world, node).reboots > 0).await;
    world.eventually(&format!("{node} is well again"), async || is_healthy(world, node)).await;
    world.eventually(&format!("{node} has no taint"), async || world.kube.taints(node).await.is_empty()).await;
    let metadata = &world.kube.get("Node", node).await["metadata"];
    assert!(metadata["annotations"][keys::REBOOTED].is_string(), "{metadata}");
}

/// Each part has a pool of its own, so none may hold up another.
#[tokio::test]
async fn on_civo_a_reboot_comes_once_and_only_for_a_node_that_needs_it() {
    let world = World::start(Setup { periods: &[("reboot", "2m")], ..Setup::on(Provider::Civo) }).await;
    tokio::join!(
        node_1_is_rebooted_and_never_node_10(&world),
        a_lost_gpu_is_cause_and_a_plugins_restart_is_not(&world),
        nothing_is_rebooted_while_half_a_pool_is_unhealthy(&world),
    );
    assert_eq!(world.cloud.writes().len(), 3, "{}", world.diagnostics());
    world.finish().await;
}

async fn node_1_is_rebooted_and_never_node_10(world: &World) {
    let nodes = repaired_pool(world, PoolSpec::new("node", world.cloud.small, 10), json!({ "after": "1s" })).await;
    assert_eq!([&nodes[0], &nodes[9]], ["node-1", "node-10"]);
    becomes_unhealthy(world, "node-1", HUNG).await;
    is_cured_by_a_reboot(world, "node-1").await;

    // With its machine gone, a search by part of the name would find only node-10.
    let node = world.kube.get("Node", "node-1").await;
    world.cloud.remove_node("node-1").unwrap();
    let is_known = async || world.journal.state().cluster.nodes.contains_key("node-1");
    world.eventually("node-1 is gone", async || !is_known().await).await;
    let left_behind = json!({
        "kind": "Node",
        "metadata": { "name": "node-1", "labels": node["metadata"]["labels"] },
        "spec": { "providerID": node["spec"]["providerID"] },
        "status": { "conditions": [{ "type": "Ready", "status": "Unknown" }] },
    });
    world.kube.create(left_behind).await;
    world.eventually("its Node is back, and silent", is_known).await;
    let once = async || reboots(world, &nodes) == [1, 0, 0, 0, 0, 0, 0, 0, 0, 0];
    world.throughout(A_WHILE, "only node-1 has been rebooted, and once", once).await;
}

async fn a_lost_gpu_is_cause_and_a_plugins_restart_is_not(world: &World) {
    let after = Duration::from_secs(10);
    let nodes = repaired_pool(world, PoolSpec::new("gpus", "an.g1.l40s.kube.x8", 1), json!({ "after": "10s" })).await;
    let node = &nodes[0];
    world.eventually("its GPUs show", async || world.journal.state().cluster.nodes[node].gpus() == 8).await;

    let lost = |lost_gpus| Sickness { not_ready: false, lost_gpus, cured_by_reboot: true };
    assert_eq!(becomes_unhealthy(world, node, lost(8)).await, "has 0 of 8 GPUs");
    world.cloud.cure(node).unwrap();
    world.eventually("the plugin is back", async || is_healthy(world, node)).await;
    world.throughout(A_WHILE, "it is not rebooted", async || reboots(world, &nodes) == [0]).await;

    let lost_at = Instant::now();
    assert_eq!(becomes_unhealthy(world, node, lost(1)).await, "has 7 of 8 GPUs");
    is_cured_by_a_reboot(world, node).await;
    let id = machine(world, node).id;
    let reboot = world.cloud.writes().into_iter().find(|call| call.path.contains(&id)).unwrap();
    assert!(reboot.received >= lost_at + after, "the wait began before the loss\n{}", world.diagnostics());
    assert_eq!(world.kube.get("Node", node).await["status"]["allocatable"]["nvidia.com/gpu"], "8");
}

async fn nothing_is_rebooted_while_half_a_pool_is_unhealthy(world: &World) {
    let nodes = repaired_pool(world, PoolSpec::new("half", world.cloud.small, 4), json!({ "after": "5s" })).await;
    tokio::join!(becomes_unhealthy(world, &nodes[0], HUNG), becomes_unhealthy(world, &nodes[1], HUNG));
    let message = world.kube_event(&nodes[0], "RepairWithheld").await;
    assert!(message.contains("stopAbove"), "{message}");
    world.throughout(A_WHILE, "nothing is rebooted", async || reboots(world, &nodes) == [0; 4]).await;

    world.cloud.cure(&nodes[1]).unwrap();
    is_cured_by_a_reboot(world, &nodes[0]).await;
    assert_eq!(reboots(world, &nodes), [1, 0, 0, 0]);
}

#[tokio::test]
async fn at_max_nodes_and_the_cost_limit_an_incurable_node_is_rebooted_once_and_then_replaced() {
    let periods = &[("reboot", "4s"), ("drain", "10s")];
    let world = World::start(Setup { periods, ..Setup::on(Provider::Civo) }).await;
    let spec = json!({ "sizes": [world.cloud.small], "maxNodes": 2, "repair": { "after": "1s" } });
    world.kube.create(pool("general", spec)).await;
    world.kube.create(filling("web", 2)).await;
    world.runs("web", 2).await;
    world.settles().await;
    let cost = world.journal.buys_since(0)[0].price.times(2);
    world.reconfigure(|config| config["clusters"][0]["maxHourlyCost"] = cost.to_string().into()).await;

    let node = world.cloud.workers().remove(0).name;
    becomes_unhealthy(&world, &node, BROKEN).await;
    is_replaced(&world, &node, "web", 2).await;
    assert_eq!(machine(&world, &node).reboots, 1);
    assert_eq!(world.cloud.ever_made(), [world.cloud.small; 3], "{}", world.diagnostics());
    assert_eq!(world.cloud.workers().len(), 2);
    world.finish().await;
}

async fn is_replaced(world: &World, node: &str, app: &str, pods: usize) {
    world.eventually(&format!("{node} is deleted"), async || machine(world, node).deleted_at.is_some()).await;
    assert_eq!(machine(world, node).removal, Some(Removal::ById));
    world.runs(app, pods).await;
    world.settles().await;
}

#[tokio::test]
async fn on_digitalocean_a_node_is_replaced_unless_a_reboot_is_asked_for_and_that_never_loops() {
    let world = World::start(Setup { periods: &[("reboot", "8s"), ("drain", "10s")], ..Setup::default() }).await;
    tokio::join!(a_flapping_node_is_rebooted_once(&world), by_default_there_is_no_reboot(&world));
    world.finish().await;
}

async fn a_flapping_node_is_rebooted_once(world: &World) {
    let spec = PoolSpec::new("flapping", world.cloud.small, 1);
    let nodes = repaired_pool(world, spec, json!({ "after": "1s", "steps": ["Reboot"] })).await;
    let node = &nodes[0];
    becomes_unhealthy(world, node, HUNG).await;
    is_cured_by_a_reboot(world, node).await;
    for _ in 0..2 {
        becomes_unhealthy(world, node, HUNG).await;
        let withheld = async || world.journal.state().health_problem(node)?.withheld.clone();
        let why = world.eventually("another reboot is withheld", withheld).await;
        assert!(why.contains("a reboot did not cure it"), "{why}");
        world.cloud.cure(node).unwrap();
        world.eventually("it is well for a moment", async || is_healthy(world, node)).await;
    }
    assert_eq!(reboots(world, &nodes), [1]);
}

async fn by_default_there_is_no_reboot(world: &World) {
    world.kube.create(pool("general", json!({ "sizes": [world.cloud.small], "repair": { "after": "1s" } }))).await;
    world.kube.create(filling("web", 1).in_pool("general")).await;
    world.runs("web", 1).await;
    world.settles().await;
    let node = world.kube.nodes_of("web").await.pop_first().unwrap();
    becomes_unhealthy(world, &node, HUNG).await;
    is_replaced(world, &node, "web", 1).await;
    assert_eq!(machine(world, &node).reboots, 0);
}
