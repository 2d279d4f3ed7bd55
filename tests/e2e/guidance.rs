//! Deletion costs make the real ReplicaSet controller empty whole nodes.

use loadline_state::Event;
use loadline_tests::{
    Setup, World,
    objects::{pool, workload},
};
use loadline_types::keys;
use serde_json::{Value, json};

async fn costs(world: &World, app: &str) -> Vec<Value> {
    let pods = world.kube.pods(app).await.into_iter();
    pods.map(|pod| pod["metadata"]["annotations"][keys::DELETION_COST].clone()).filter(Value::is_string).collect()
}

#[tokio::test]
async fn scale_in_empties_a_node_a_users_cost_is_kept_and_handback_removes_the_rest() {
    let world = World::start(Setup::default()).await;
    let scale_down = json!({ "policy": "WhenEmpty", "after": "1s" });
    world.kube.create(pool("general", json!({ "sizes": [world.cloud.small], "scaleDown": scale_down }))).await;
    world.kube.create(workload("web", 12, "600m", "128Mi")).await;
    world.runs("web", 12).await;
    // While only the newest nodes have pods, one of those is ranked last, to keep the workload on two nodes.
    let is_ranked = |costs: Vec<Value>| costs.len() == 6 && !costs.contains(&json!("1"));
    world.eventually("the pods of two nodes of four have a cost", async || is_ranked(costs(&world, "web").await)).await;

    world.kube.scale("web", 9).await;
    world.eventually("one node goes", async || world.cloud.workers().len() == 3).await;
    assert!(!world.journal.events_since(0).iter().any(|event| matches!(event, Event::Evicted { .. })));

    let mut ranked = Value::from(workload("ranked", 6, "10m", "8Mi"));
    ranked["spec"]["template"]["metadata"]["annotations"] = json!({ keys::DELETION_COST: "7" });
    world.kube.create(ranked).await;
    world.runs("ranked", 6).await;
    world.settles().await;
    assert_ne!(costs(&world, "web").await.len(), 0);

    let handback = world.services.command(&["handback"]).await;
    assert_eq!(handback.code, Some(0), "{}", handback.output);
    assert_eq!((costs(&world, "web").await, costs(&world, "ranked").await), (Vec::new(), vec![json!("7"); 6]));
    world.finish().await;
}
