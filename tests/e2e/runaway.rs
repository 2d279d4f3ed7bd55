//! Bills that would run away, where the real scheduler or a cloud's own rules are part of the cause.

use loadline_sandbox::{Provider, SoldOut};
use loadline_state::Event;
use loadline_tests::{
    Setup, World,
    objects::{filling, pool, workload},
};
use serde_json::json;

#[tokio::test]
async fn civo_has_an_unfilled_count_withdrawn_and_a_small_node_bought_within_its_quota_on_cpus() {
    let world =
        World::start(Setup { periods: &[("setAside", "1s"), ("doubt", "2s")], ..Setup::on(Provider::Civo) }).await;
    let small = world.cloud.small;
    world.cloud.set(|cloud| cloud.sold_out = [(small.to_owned(), SoldOut::Stuck)].into());
    world.kube.create(pool("stuck", json!({ "sizes": [small], "maxNodes": 1, "scaleUp": { "timeout": "2s" } }))).await;
    world.kube.create(filling("web", 1).in_pool("stuck")).await;
    let count = || world.cloud.pools().iter().skip(1).map(|pool| pool.spec.count).sum::<u32>();
    let failures =
        || world.journal.events_since(0).iter().filter(|event| matches!(event, Event::Failed { .. })).count();
    let within_max_nodes = async || {
        assert!(count() <= 1, "{}", world.diagnostics());
        failures() >= 2
    };
    world.eventually("two purchases have failed", within_max_nodes).await;
    world.kube.scale("web", 0).await;
    world
        .eventually("the count is withdrawn", async || count() == 0 && world.journal.state().purchases().is_empty())
        .await;

    world.reconfigure(|config| config["periods"]["setAside"] = "5m".into()).await;
    world.cloud.set(|cloud| (cloud.cpu_quota, cloud.sold_out) = (7, Default::default()));
    world.kube.create(pool("general", json!({}))).await;
    world.kube.create(workload("wide", 1, "6", "1Gi").in_pool("general")).await;
    world.kube_event("wide", "CloudQuota").await;
    world.kube.create(workload("narrow", 1, "100m", "64Mi").in_pool("general")).await;
    world.runs("narrow", 1).await;
    world.finish().await;
}

#[tokio::test]
async fn a_daemon_set_that_comes_with_a_late_label_preempts_once_and_then_gets_room() {
    let world = World::start(Setup::default()).await;
    world.kube.create(pool("late", json!({ "sizes": [world.cloud.basic_sizes] }))).await;
    let selector = json!({ "loadline.dev/pool": "late", "example.com/inspected": "true" });
    let agent = workload("agent", 1, "600m", "128Mi").with("nodeSelector", selector);
    world.kube.create(agent.with("priorityClassName", "system-node-critical".into()).owned_by("DaemonSet")).await;
    world.kube.create(workload("web", 1, "1700m", "128Mi").in_pool("late")).await;
    for nodes in 1..=2 {
        let running = async || world.cloud.ever_made().len() == nodes && world.kube.running("web").await == 1;
        world.eventually("the pod runs on the newest node", running).await;
        let node = world.kube.nodes_of("web").await.pop_first().unwrap();
        world.kube.patch("Node", &node, json!({ "metadata": { "labels": { "example.com/inspected": "true" } } })).await;
        world.runs("agent", nodes).await;
    }
    assert_eq!(world.kube.nodes_of("web").await.intersection(&world.kube.nodes_of("agent").await).count(), 1);
    assert_eq!(world.cloud.ever_made().len(), 2, "{}", world.diagnostics());
    let preempted = |event: &Event| matches!(event, Event::Seen(loadline_types::Object::Pod(pod)) if pod.preempted);
    assert!(world.journal.events_since(0).iter().any(preempted));
    world.finish().await;
}

#[tokio::test]
async fn nothing_is_bought_while_an_autoscaler_that_doctor_finds_is_running() {
    let world = World::start(Setup::default()).await;
    world.kube.create(pool("general", json!({ "sizes": [world.cloud.small] }))).await;
    let other = workload("nodes", 1, "100m", "64Mi").tolerating("CriticalAddonsOnly");
    world.kube.create(other.with_container("image", "example.com/karpenter/controller:1".into())).await;
    world.pool_condition("general", "OtherAutoscaler").await;
    world.kube.create(filling("web", 1)).await;
    assert!(world.kube_event("web", "OtherAutoscaler").await.contains("default/nodes"));
    for command in ["doctor", "status"] {
        let output = world.services.command(&[command]).await.output;
        assert!(output.contains("default/nodes scales nodes too, so loadline does not"), "{output}");
    }
    assert!(world.cloud.writes().is_empty());

    world.kube.scale("nodes", 0).await;
    world.runs("web", 1).await;
    world.finish().await;
}
