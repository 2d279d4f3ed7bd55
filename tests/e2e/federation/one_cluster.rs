//! Providers, modes and portraits in one cluster.

use std::time::Duration;

use loadline_journal::Clock;
use loadline_state::{Event, Role, replicas::ReplicaEvent};
use loadline_tests::{
    Setup, World,
    federation::{AUTOSCALERS, HPAS, autoscaler, deployment_named, fixed, reason, start, tiny},
};
use loadline_types::Period;
use serde_json::json;

use super::parity;

const PORTRAITS: &str = "/apis/loadline.dev/v1alpha1/namespaces/default/horizontalportraits";

#[tokio::test]
async fn providers_scale_a_workload_and_metrics_agree_with_kubernetes() {
    let world = start(Setup::default()).await;
    let cases = parity::set_up(&world).await;
    a_portrait_rules_until_it_expires(&world).await;
    a_preview_and_a_conflict_write_nothing(&world).await;
    parity::compare(&world, &cases).await;
    a_restart_cleans_up_and_writes_nothing_else(&world).await;
    world.finish().await;
}

#[tokio::test]
async fn the_built_in_generator_fills_in_its_portrait_from_the_day_before() {
    let world = start(Setup { periods: &[("day", "24s")], ..Setup::default() }).await;
    world.kube.create(tiny("shop", 1)).await;
    let usual = json!({ "name": "usual", "portrait": { "generator": "loadline" } });
    world.add(AUTOSCALERS, autoscaler("shop", json!([fixed(3), usual]))).await;
    let says_three = async || {
        let status = &world.read(AUTOSCALERS, "shop").await["status"];
        status["providers"][1]["name"] == "usual" && status["providers"][1]["replicas"] == 3
    };
    world.eventually("the forecast has the count of the day before", says_three).await;
    assert_eq!(world.read(PORTRAITS, "shop-usual").await["status"]["portraitData"]["type"], "TimeSeries");
    world.finish().await;
}

async fn has(world: &World, deployment: &str, replicas: u64) {
    world
        .eventually(&format!("{deployment} has {replicas}"), async || {
            world.replicas(deployment).await == Some(replicas)
        })
        .await;
}

async fn shows(world: &World, autoscaler: &str, wanted: &str) {
    let shown = async || reason(&world.read(AUTOSCALERS, autoscaler).await, "ScalingActive") == wanted;
    world.eventually(&format!("{autoscaler} shows {wanted}"), shown).await;
}

async fn a_portrait_rules_until_it_expires(world: &World) {
    let forecast = json!({ "name": "forecast", "priority": 1, "portrait": { "generator": "g", "config": { "key": "hush-hush" } } });
    world.add(AUTOSCALERS, autoscaler("shop", json!([fixed(2), forecast]))).await;
    shows(world, "shop", "TargetNotFound").await;
    world.kube.create(tiny("shop", 1)).await;
    has(world, "shop", 2).await;
    world
        .eventually("the portrait is made", async || {
            world.read(PORTRAITS, "shop-forecast").await["spec"]["generator"] == "g"
        })
        .await;

    let series = json!({ "timeSeries": [{ "timestamp": 0, "replicas": 6 }] });
    let data = json!({ "type": "TimeSeries", "timeSeries": series });
    world.change(PORTRAITS, "shop-forecast/status", json!({ "status": { "portraitData": data } })).await;
    has(world, "shop", 6).await;
    let (since, expiry) = (world.journal.last_seq(), Clock::System.now() + Period::secs(3));
    let data = json!({ "expireTime": expiry.to_string() });
    world.change(PORTRAITS, "shop-forecast/status", json!({ "status": { "portraitData": data } })).await;
    has(world, "shop", 2).await;
    assert!(Clock::System.now() + Period::secs(1) >= expiry);
    let decided = |event: &Event| match event {
        Event::Replicas(ReplicaEvent::Decided { scaling_decision, .. })
            if scaling_decision.target.key.name() == "shop" =>
        {
            Some(scaling_decision.sentence())
        }
        _ => None,
    };
    assert_eq!(
        world.recorded(since, "the fall is decided", decided).await,
        "Deployment default/shop goes from 6 to 2 replicas, by base (base says 2, forecast has no value; bounds 1 to 60)"
    );
    world.assert_never_written("hush-hush").await;
}

async fn a_preview_and_a_conflict_write_nothing(world: &World) {
    world.kube.create(tiny("cart", 1)).await;
    let mut cart = autoscaler("cart", json!([fixed(4)]));
    cart["spec"]["mode"] = "Preview".into();
    world.add(AUTOSCALERS, cart.clone()).await;
    world
        .eventually("the preview shows", async || {
            world.read(AUTOSCALERS, "cart").await["status"]["desiredReplicas"] == 4
        })
        .await;

    let spec = json!({ "scaleTargetRef": deployment_named("cart"), "maxReplicas": 9 });
    world.add(HPAS, json!({ "metadata": { "name": "old" }, "spec": spec })).await;
    shows(world, "cart", "Conflict").await;
    world.change(AUTOSCALERS, "cart", json!({ "spec": { "mode": "Auto" } })).await;
    assert!(world.kube_event("cart", "Conflict").await.contains("HorizontalPodAutoscaler default/old"));
    world
        .eventually("the new mode is judged", async || {
            world.read(AUTOSCALERS, "cart").await["status"]["observedGeneration"] == 2
        })
        .await;
    assert_eq!(world.replicas("cart").await, Some(1));
    world.remove(HPAS, "old").await;
    has(world, "cart", 4).await;

    cart["metadata"]["name"] = "bad".into();
    for (field, value, cause) in
        [("minReplicas", json!(99), "minReplicas"), ("providers", json!([{ "name": "a" }]), "exactly one")]
    {
        let mut bad = cart.clone();
        bad["spec"][field] = value;
        assert!(world.call("POST", AUTOSCALERS, &bad).await.unwrap_err().to_string().contains(cause));
    }
}

async fn a_restart_cleans_up_and_writes_nothing_else(world: &World) {
    world.services.stop(Role::HpaFederator).await;
    world.change(AUTOSCALERS, "shop", json!({ "spec": { "providers": [fixed(2)] } })).await;
    world.services.start(Role::HpaFederator);
    world.eventually("the portrait is gone", async || world.read(PORTRAITS, "shop-forecast").await.is_null()).await;
    let is_idle = async || {
        world.journal.state().replicas().busy().is_empty() && world.journal.state().replicas().touched().is_empty()
    };
    world.eventually("nothing is left to do", is_idle).await;
    let writes = world.writes().await;
    world.throughout(Duration::from_secs(5), "nothing is to be done", is_idle).await;
    assert_eq!(world.writes().await, writes);
}
