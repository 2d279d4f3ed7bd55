//! An operator's day on an adopted pool: a patch, a change, a pause, a dead node, and the bill.

use loadline_sandbox::{PoolSpec, Sickness};
use loadline_tests::{
    Setup, World,
    objects::{filling, pool},
};
use loadline_types::Money;
use serde_json::{Value, json};

async fn says(world: &World, args: &[&str], wanted: &str) -> String {
    let has_it = async || Some(world.services.command(args).await.output).filter(|output| output.contains(wanted));
    world.eventually(&format!("{args:?} says {wanted}"), has_it).await
}

async fn are_gone(world: &World, nodes: &[String]) {
    let gone = async || world.cloud.machines().iter().all(|machine| !nodes.contains(&machine.name));
    world.eventually("the nodes are gone", gone).await;
    world.runs("web", 2).await;
}

#[tokio::test]
async fn nodes_go_on_request_and_each_command_tells_who_did_what() {
    let world = World::start(Setup::default()).await;
    let old = world.existing_pool(PoolSpec::new("web", world.cloud.small, 2)).await;
    let (scale_down, no_repair) = (json!({ "policy": "WhenEmpty" }), json!({ "after": "1s", "steps": [] }));
    let spec = json!({ "adopt": ["web"], "minNodes": 2, "scaleDown": scale_down, "repair": no_repair });
    world.kube.create(pool("web", spec)).await;
    world.kube.create(filling("web", 2)).await;
    world.runs("web", 2).await;

    let refused = world.services.command(&["node", "replace", &old[0], "nowhere"]).await;
    assert!(refused.code == Some(2) && refused.output.contains("has no node nowhere"), "{}", refused.output);
    says(&world, &["node", "replace", "--pool", "web"], "2 nodes are to be replaced").await;
    are_gone(&world, &old).await;
    let story = says(&world, &["explain", "deployment/default/web"], &format!("from node {}", old[1])).await;
    assert!(story.contains("(Requested)"), "{story}");

    world.kube.patch("CapacityPool", "web", json!({ "spec": { "maxNodes": 9 } })).await;
    let events = says(&world, &["events"], "maxNodes from 50 to 9").await;
    assert!(
        events.contains("pool web was changed by ") && events.contains(&format!("deleting node {}", old[0])),
        "{events}"
    );
    says(&world, &["explain", "pool/web"], "Pool web has 2 nodes, and may have 2 to 9").await;
    says(&world, &["pause", "--reason", "moving house"], "(moving house)").await;
    says(&world, &["status"], "(moving house)").await;
    says(&world, &["resume"], "not paused").await;
    assert!(says(&world, &["events"], "the pause was ended").await.contains("(moving house)"));

    let dead = world.kube.nodes_of("web").await.pop_first().unwrap();
    world.cloud.sicken(&dead, Sickness { not_ready: true, lost_gpus: 0, cured_by_reboot: false }).unwrap();
    says(&world, &["status"], &format!("1 node unhealthy: {dead}")).await;
    says(&world, &["explain", &format!("node/{dead}")], "is not being repaired").await;
    world.pool_condition("web", "UnhealthyNodes").await;
    says(&world, &["doctor"], &format!("loadline node replace {dead}")).await;
    says(&world, &["node", "replace", &dead], "1 node is to be replaced").await;
    are_gone(&world, &[dead]).await;

    world.services.stop_all().await;
    let cost = async |by: &str| {
        let output = world.services.command(&["cost", "--from", "yesterday", "--by", by, "-o", "json"]).await.output;
        serde_json::from_str::<Value>(&output).unwrap()
    };
    let whole = cost("namespace").await["sum"]["total"].clone();
    for (by, name) in [("workload", "default/web"), ("label:app", "web")] {
        let report = cost(by).await;
        let row = report["rows"].as_array().unwrap().iter().find(|row| row["name"] == name).expect(name);
        assert!(row["total"].as_str().unwrap().parse::<Money>().unwrap() > Money::ZERO);
        assert_eq!(report["sum"]["total"], whole);
    }
}
