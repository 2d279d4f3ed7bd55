//! This build takes over from the last release, whose binary `LOADLINE_RELEASED` names.

use std::{process::Command, time::Duration};

use loadline_sandbox::{PoolSpec, Process, Provider, Removal};
use loadline_state::Event;
use loadline_tests::{
    Setup, World,
    kube::text,
    objects::{budget, filling, pool, workload},
    on_each_cloud,
};
use loadline_types::keys;
use serde_json::{Value, json};

fn released(args: &[&str]) -> Command {
    let mut command = Command::new(std::env::var("LOADLINE_RELEASED").expect("LOADLINE_RELEASED names no binary"));
    command.args(args);
    command
}

fn pod_spec(spec: Value) -> Value {
    json!({ "spec": { "template": { "spec": spec } } })
}

on_each_cloud!(a_purchase_and_a_drain_that_the_release_began_are_finished);
async fn a_purchase_and_a_drain_that_the_release_began_are_finished(provider: Provider) {
    let world =
        World::without_services(Setup { periods: &[("drain", "10m"), ("checkpoint", "2s")], ..Setup::on(provider) })
            .await;
    let plane = world.sandbox.cluster().control_plane();
    let crds = String::from_utf8(released(&["crds"]).output().unwrap().stdout).unwrap();
    plane.install_crds(&serde_saphyr::from_multiple(&crds).unwrap()).await.unwrap();
    let (config, log) = (world.sandbox.config(), world.sandbox.dir().join("released.log"));
    let mut release = Process::spawn(released(&["run", "all", "--config"]).arg(config), &log).unwrap();

    let drained = begin_a_drain(&world).await;
    world.cloud.set(|cloud| cloud.boot = Duration::from_secs(30));
    world.kube.create(pool("general", json!({ "sizes": [world.cloud.small] }))).await;
    world.kube.create(filling("web", 1).in_pool("general")).await;
    world.recorded(0, "the order is placed", |event| matches!(event, Event::OrderPlaced { .. })).await;
    let placed = world.journal.last_seq();
    let holds_both = |event: &Event| matches!(event, Event::Checkpoint { seq, .. } if *seq >= placed);
    world.recorded(placed, "a checkpoint holds both", holds_both).await;
    release.kill();

    plane.install_crds(&loadline_kube::crds()).await.unwrap();
    let upgraded = world.journal.last_seq();
    let open = || {
        let state = world.journal.state();
        (state.purchases().len(), state.disruptions().len())
    };
    assert_eq!(open(), (1, 1), "{}", world.diagnostics());
    world.start_services().await;
    let ungated = json!({ "schedulingGates": null });
    world.kube.patch("ReplicaSet", "db", pod_spec(ungated.clone())).await;
    for pod in world.kube.pods("db").await {
        world.kube.patch("Pod", &text(&pod["metadata"]["name"]), json!({ "spec": ungated })).await;
    }

    world.runs("web", 1).await;
    world.eventually("both are over", async || open() == (0, 0)).await;
    world.runs("db", 2).await;
    let [deleted] = &world.cloud.deleted_machines()[..] else { panic!("{}", world.diagnostics()) };
    assert!(deleted.name == drained && deleted.removal == Some(Removal::ById) && deleted.pods_at_deletion.is_empty());
    assert_eq!(world.cloud.ever_made().len(), 3);
    let begins_again = |event: &Event| {
        matches!(event, Event::Buy(_) | Event::Remove(_) | Event::Aborted { .. } | Event::Failed { .. })
    };
    assert!(!world.journal.events_since(upgraded).iter().any(begins_again), "{}", world.diagnostics());
    world.finish().await;
}

/// The first evicted pod's successor is gated, so the PDB holds the drain at the second. Returns the node.
async fn begin_a_drain(world: &World) -> String {
    let nodes = world.existing_pool(PoolSpec::new("old", world.cloud.small, 2)).await;
    world.kube.annotate(&nodes[1], keys::DO_NOT_DISRUPT, Some("true")).await;
    world.kube.create(workload("db", 2, "100m", "64Mi").with("nodeName", json!(nodes[0])).owned_by("ReplicaSet")).await;
    world.runs("db", 2).await;
    let gated = json!({ "nodeName": null, "schedulingGates": [{ "name": "example.com/later" }] });
    world.kube.patch("ReplicaSet", "db", pod_spec(gated)).await;
    world.kube.create(budget("db", 1)).await;
    world.kube.create(pool("old", json!({ "adopt": ["old"], "scaleDown": { "after": "0s" } }))).await;
    world.recorded(0, "a pod is evicted", |event| matches!(event, Event::Evicted { .. })).await;
    nodes[0].clone()
}
