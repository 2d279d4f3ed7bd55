//! What keeps a hub from writing: a member's list of namespaces, its own objects, and a pause.

use loadline_state::Role;
use loadline_tests::{
    Cluster, Setup, World,
    federation::{
        AUTOSCALERS, DEPLOYMENTS, HPAS, MEMBERS, POLICIES, autoscaler, centralized, divided, fixed, hpa, ours, reason,
        tiny,
    },
};
use serde_json::{Value, json};

const MEMBER: &str = "sandbox-2";

/// With hpa-federator alone, which must keep these promises whatever else is down.
async fn hub_and_member(member: Value) -> World {
    let world = World::without_services(Setup { clusters: 2, ..Setup::default() }).await;
    // It makes the streams.
    world.services.start(Role::PodObserver);
    world.services.start(Role::HpaFederator);
    world.eventually("the hub is in view", async || !world.journal.state().replicas().reach().is_empty()).await;
    world.services.stop(Role::PodObserver).await;
    world.add(MEMBERS, ours("MemberCluster", MEMBER, member)).await;
    world.add(POLICIES, ours("PropagationPolicy", "divide", json!({ "schedulingMode": "Divide" }))).await;
    world
}

async fn has(world: &World, cluster: &Cluster, name: &str, replicas: u64) {
    world.eventually(&format!("{name} has {replicas}"), async || cluster.replicas(name).await == Some(replicas)).await;
}

async fn shows(world: &World, name: &str, condition: &str, wanted: &str) {
    let shown = async || reason(&world.read(AUTOSCALERS, name).await, condition) == wanted;
    world.eventually(&format!("{name} shows {wanted}"), shown).await;
}

async fn ask_for(world: &World, name: &str, replicas: u32) {
    world.change(AUTOSCALERS, name, json!({ "spec": { "providers": [fixed(replicas)] } })).await;
}

#[tokio::test]
async fn a_hub_user_changes_nothing_in_a_member_without_its_namespace_and_its_consent() {
    let world = hub_and_member(json!({})).await;
    let (member, hub) = (&world.clusters[1], world.journal.state().replicas().hub().to_owned());
    let adopt = |hub: &str| json!({ "metadata": { "labels": { "loadline.dev/adopt": hub } } });
    for name in ["theirs", "feed"] {
        member.kube.create(tiny(name, 4)).await;
    }
    for name in ["theirs", "new"] {
        world.kube.create(divided(tiny(name, 0))).await;
        // Only the member's side can consent.
        world.change(DEPLOYMENTS, name, adopt(&hub)).await;
        world.add(AUTOSCALERS, centralized(name, json!([fixed(1)]))).await;
        let judged = async || !reason(&world.read(AUTOSCALERS, name).await, "Federated").is_empty();
        world.eventually("it is judged", judged).await;
        assert_eq!(reason(&world.read(AUTOSCALERS, name).await, "Federated"), "NamespaceNotAllowed");
    }
    assert_eq!([member.replicas("theirs").await, member.replicas("new").await], [Some(4), None]);

    member.change(DEPLOYMENTS, "theirs", adopt("another-hub")).await;
    world.change(MEMBERS, MEMBER, json!({ "spec": { "namespaces": ["default"] } })).await;
    has(&world, member, "new", 1).await;
    shows(&world, "theirs", "Federated", "Conflict").await;
    assert!(world.kube_event("theirs", "Conflict").await.contains(&format!("loadline.dev/adopt={hub}")));

    let (mut feed, followers) =
        (tiny("feed", 1), json!([{ "group": "autoscaling", "kind": "HorizontalPodAutoscaler", "name": "feed" }]));
    feed["metadata"]["labels"] = json!({ "loadline.dev/propagation-policy-name": "all" });
    feed["metadata"]["annotations"] =
        json!({ "loadline.dev/retain-replicas": "true", "loadline.dev/followers": followers.to_string() });
    world.add(POLICIES, ours("PropagationPolicy", "all", json!({}))).await;
    world.kube.create(feed).await;
    world.add(HPAS, hpa("feed", json!({}))).await;
    let why = async || world.read(HPAS, "feed").await["metadata"]["annotations"].clone();
    world
        .eventually("the HPA says why", async || why().await["loadline.dev/fed-hpa-not-work-reason"] == "Conflict")
        .await;
    assert!(member.read(HPAS, "feed").await.is_null());
    assert_eq!(member.replicas("theirs").await, Some(4));

    for name in ["theirs", "feed"] {
        member.change(DEPLOYMENTS, name, adopt(&hub)).await;
    }
    has(&world, member, "theirs", 1).await;
    world.eventually("the HPA is copied", async || !member.read(HPAS, "feed").await.is_null()).await;
    assert!(member.read(DEPLOYMENTS, "theirs").await["metadata"]["labels"]["loadline.dev/hub"].is_null());
    world.finish().await;
}

#[tokio::test]
async fn a_pause_of_the_hub_or_of_a_member_stops_the_writes_there() {
    let world = hub_and_member(json!({ "namespaces": ["default"] })).await;
    let (member, hub) = (&world.clusters[1], world.journal.state().replicas().hub().to_owned());
    let command = async |args: &[&str], cluster: &str| {
        let ended = world.services.command(&[args, &["--cluster", cluster]].concat()).await;
        assert_eq!(ended.code, Some(0), "{}", ended.output);
    };
    world.kube.create(tiny("local", 1)).await;
    world.add(AUTOSCALERS, autoscaler("local", json!([fixed(2)]))).await;
    world.kube.create(divided(tiny("shop", 0))).await;
    world.add(AUTOSCALERS, centralized("shop", json!([fixed(2)]))).await;
    has(&world, &world, "local", 2).await;
    has(&world, member, "shop", 2).await;

    command(&["pause"], &hub).await;
    for name in ["local", "shop"] {
        ask_for(&world, name, 3).await;
        let judged = async || world.read(AUTOSCALERS, name).await["status"]["desiredReplicas"] == 3;
        world.eventually("the new count is judged", judged).await;
        assert_eq!(reason(&world.read(AUTOSCALERS, name).await, "ScalingActive"), "ScalingPaused");
    }
    assert_eq!([world.replicas("local").await, member.replicas("shop").await], [Some(2), Some(2)]);

    command(&["pause"], MEMBER).await;
    command(&["pause", "--removals"], &hub).await;
    has(&world, &world, "local", 3).await;
    shows(&world, "shop", "Federated", "Paused").await;
    ask_for(&world, "local", 1).await;
    shows(&world, "local", "ScalingLimited", "ScaleDownPaused").await;
    assert_eq!([world.replicas("local").await, member.replicas("shop").await], [Some(3), Some(2)]);

    command(&["resume"], MEMBER).await;
    has(&world, member, "shop", 3).await;
    command(&["pause", "--for", "2s"], &hub).await;
    has(&world, &world, "local", 1).await;
    world.finish().await;
}
