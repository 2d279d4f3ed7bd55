//! A hub and two members, each a real control plane.

use loadline_journal::Clock;
use loadline_state::{Event, replicas::ReplicaEvent};
use loadline_tests::{
    Cluster, Setup, World,
    federation::{
        AUTOSCALERS, DEPLOYMENTS, HPAS, MEMBERS, POLICIES, autoscaler, by_cpu, centralized, divided, fixed, hpa, ours,
        reason, start, tiny,
    },
    objects::{pool, workload},
};
use loadline_types::{Object, Period, Timestamp};
use serde_json::{Value, json};

const CLUSTER_POLICIES: &str = "/apis/loadline.dev/v1alpha1/clusterpropagationpolicies";
const EAST: &str = "sandbox-2";
const WEST: &str = "sandbox-3";

#[tokio::test]
async fn workloads_follow_their_load_and_their_schedule_across_two_members() {
    let world = start(Setup { clusters: 3, ..Setup::default() }).await;
    for (name, member) in [EAST, WEST].into_iter().zip(&world.clusters[1..]) {
        member.kube.create(pool("general", json!({ "sizes": ["s-4vcpu-8gb"] }))).await;
        world.add(MEMBERS, ours("MemberCluster", name, json!({ "namespaces": ["default"] }))).await;
    }
    let placement = json!([{ "cluster": EAST, "weight": 1 }, { "cluster": WEST, "weight": 1 }]);
    let mut divide = json!({ "schedulingMode": "Divide", "placement": placement });
    world.add(POLICIES, ours("PropagationPolicy", "divide", divide.clone())).await;
    divide["autoMigration"] = json!({ "podUnschedulableFor": "2s" });
    world.add(POLICIES, ours("PropagationPolicy", "migrate", divide)).await;
    world
        .add(CLUSTER_POLICIES, ours("ClusterPropagationPolicy", "all", json!({ "schedulingMode": "Duplicate" })))
        .await;

    let (waited, ..) = tokio::join!(
        a_cron_rise_finds_its_nodes_ready(&world),
        a_centralized_hpa_follows_the_pooled_load(&world),
        distributed_autoscalers_each_follow_their_own_load(&world),
        replicas_leave_a_member_that_cannot_get_nodes(&world),
    );
    a_stopped_member_keeps_its_share(&world).await;
    deletions_clean_up_what_was_made(&world).await;
    assert_eq!(waited, 0, "pods of the cron rise waited\n{}", world.diagnostics());
    assert!(!world.services.logs().contains("a decision changed nothing"));
    world.finish().await;
}

fn members(world: &World) -> (&Cluster, &Cluster) {
    (&world.clusters[1], &world.clusters[2])
}

/// On the hub, in the east and in the west.
async fn has(world: &World, name: &str, wanted: [u64; 3]) {
    let (east, west) = members(world);
    let counts = async || [world.replicas(name).await, east.replicas(name).await, west.replicas(name).await];
    world.eventually(&format!("{name} has {wanted:?}"), async || counts().await == wanted.map(Some)).await;
}

/// Returns how often one of its pods was seen pending.
async fn a_cron_rise_finds_its_nodes_ready(world: &World) -> usize {
    let (east, west) = members(world);
    world.kube.create(divided(workload("rush", 0, "400m", "64Mi"))).await;
    world.add(AUTOSCALERS, centralized("rush", json!([fixed(5)]))).await;
    world.eventually("five run", async || east.kube.running("rush").await + west.kube.running("rush").await == 5).await;

    let marks = [east.journal.last_seq(), west.journal.last_seq()];
    let minute = (Clock::System.now() + Period::secs(25)).0 / 60_000 + 1;
    let rule = json!({ "start": format!("{} * * * *", minute % 60), "end": format!("{} * * * *", (minute + 30) % 60), "replicas": 50 });
    let providers = json!([fixed(5), { "name": "rush", "cron": { "crons": [rule] } }]);
    world.change(AUTOSCALERS, "rush", json!({ "spec": { "providers": providers } })).await;
    has(world, "rush", [0, 25, 25]).await;
    assert!(Clock::System.now() >= Timestamp(minute * 60_000));

    let mut waits = 0;
    for (member, mark) in [east, west].into_iter().zip(marks) {
        let ready = || {
            member.journal.state().cluster.pods().filter(|pod| pod.key.name().starts_with("rush") && pod.ready).count()
        };
        world.eventually("its share runs", async || ready() == 25).await;
        let waited = |event: &Event| matches!(event, Event::Seen(Object::Pod(pod)) if pod.key.name().starts_with("rush") && pod.pending_since().is_some());
        waits += member.journal.events_since(mark).iter().filter(|event| waited(event)).count();
        assert!(member.kube.nodes_of("rush").await.len() >= 3);
    }
    let is_withdrawn =
        async || world.journal.state().replicas().autoscalers().values().all(|scaler| scaler.announced.is_empty());
    world.eventually("the demands are withdrawn", is_withdrawn).await;
    waits
}

async fn a_centralized_hpa_follows_the_pooled_load(world: &World) {
    let (east, west) = members(world);
    world.kube.create(tiny("shop", 2)).await;
    world.add(HPAS, hpa("shop", json!({ "loadline.dev/hpa-mode": "centralized" }))).await;
    assert!(world.kube_event("shop", "CentralizedHPANotWork").await.contains("NoPolicy"));
    let metadata = async || world.read(HPAS, "shop").await["metadata"].clone();
    let why = async || metadata().await["annotations"]["loadline.dev/fed-hpa-not-work-reason"].clone();
    world.eventually("the HPA says why", async || why().await == "NoPolicy").await;
    assert_eq!(east.replicas("shop").await, None);

    world.change(DEPLOYMENTS, "shop", divided(json!({}))).await;
    has(world, "shop", [0, 1, 1]).await;
    world
        .eventually("the HPA is enabled", async || {
            metadata().await["labels"]["loadline.dev/centralized-hpa-enabled"] == "true"
        })
        .await;
    assert!(why().await.is_null());
    // The load is uneven, and the replicas go by weight all the same.
    west.shared_load("shop", "10m").await;
    east.shared_load("shop", "49m").await;
    has(world, "shop", [0, 3, 3]).await;
    east.shared_load("shop", "9m").await;
    has(world, "shop", [0, 1, 1]).await;
}

async fn distributed_autoscalers_each_follow_their_own_load(world: &World) {
    let (east, west) = members(world);
    let own = autoscaler("cart", json!([{ "name": "cpu", "metrics": by_cpu() }]));
    for (name, collection, object, group, kind) in [
        ("cart", AUTOSCALERS, own, "loadline.dev", "WorkloadAutoscaler"),
        ("feed", HPAS, hpa("feed", json!({})), "autoscaling", "HorizontalPodAutoscaler"),
    ] {
        let (mut workload, followers) =
            (tiny(name, 2), json!([{ "group": group, "kind": kind, "name": name }]).to_string());
        workload["metadata"]["labels"] = json!({ "loadline.dev/cluster-propagation-policy-name": "all" });
        workload["metadata"]["annotations"] =
            json!({ "loadline.dev/retain-replicas": "true", "loadline.dev/followers": followers });
        world.kube.create(workload).await;
        world.add(collection, object).await;
        has(world, name, [2, 2, 2]).await;
        east.shared_load(name, "40m").await;
        west.shared_load(name, "8m").await;
        has(world, name, [2, 4, 1]).await;
    }

    let env = json!([{ "name": "c", "image": "app:2", "env": [{ "name": "KEY", "value": "hush-hush" }] }]);
    east.remove("/api/v1/namespaces/default/configmaps", "cart").await;
    world.change(DEPLOYMENTS, "cart", json!({ "spec": { "template": { "spec": { "containers": env } } } })).await;
    let image =
        async || east.read(DEPLOYMENTS, "cart").await["spec"]["template"]["spec"]["containers"][0]["image"].clone();
    world.eventually("the copy is updated", async || image().await == "app:2").await;
    assert_eq!(east.replicas("cart").await, Some(4));
    east.shared_load("cart", "8m").await;
    has(world, "cart", [2, 1, 1]).await;
    world.assert_never_written("hush-hush").await;
}

async fn replicas_leave_a_member_that_cannot_get_nodes(world: &World) {
    let (east, _) = members(world);
    let system = world.eventually("the system node is ready", async || east.kube.ready_nodes().await.pop()).await;
    east.kube.patch("Node", &system, json!({ "metadata": { "labels": { "rare": "yes" } } })).await;
    let mut picky = tiny("picky", 0);
    picky["metadata"]["labels"] = json!({ "loadline.dev/propagation-policy-name": "migrate" });
    picky["spec"]["template"]["spec"]["nodeSelector"] = json!({ "rare": "yes" });
    world.kube.create(picky).await;
    world.add(AUTOSCALERS, centralized("picky", json!([fixed(4)]))).await;
    has(world, "picky", [0, 4, 0]).await;
    world.remove(AUTOSCALERS, "picky").await;
}

async fn a_stopped_member_keeps_its_share(world: &World) {
    let ((east, west), plane) = (members(world), world.sandbox.clusters()[2].control_plane());
    west.shared_load("shop", "30m").await;
    east.shared_load("shop", "29m").await;
    has(world, "shop", [0, 3, 3]).await;
    let shows = async |wanted: &str| reason(&world.read(MEMBERS, WEST).await, "Ready") == wanted;
    assert!(shows("Reachable").await && world.read(MEMBERS, WEST).await["status"]["available"]["cpu"].is_string());

    // Read as zero, the west would leave a total of 1. As three pods at their target, it leaves 4.
    let since = world.journal.last_seq();
    plane.stop_api_server();
    world.eventually("the west is out of reach", async || shows("Unreachable").await).await;
    east.shared_load("shop", "9m").await;
    world.eventually("the east shrinks", async || east.replicas("shop").await == Some(1)).await;
    for event in world.journal.events_since(since) {
        if let Event::Replicas(ReplicaEvent::Decided { scaling_decision, .. }) = event
            && scaling_decision.target.key.name() == "shop"
        {
            assert!(
                scaling_decision.shares[WEST] == 3 && scaling_decision.replicas >= 4,
                "{}",
                scaling_decision.sentence()
            );
        }
    }

    plane.restart_api_server().await.unwrap();
    world.eventually("the west is back", async || shows("Reachable").await).await;
    west.shared_load("shop", "69m").await;
    has(world, "shop", [0, 4, 4]).await;
}

async fn deletions_clean_up_what_was_made(world: &World) {
    let (east, west) = members(world);
    world.remove(AUTOSCALERS, "cart").await;
    let copies = async || [east.read(AUTOSCALERS, "cart").await, west.read(AUTOSCALERS, "cart").await];
    world.eventually("the autoscaler's copies are gone", async || copies().await.iter().all(Value::is_null)).await;
    has(world, "cart", [2, 1, 1]).await;

    world.remove(AUTOSCALERS, "rush").await;
    world.remove(MEMBERS, WEST).await;
    world.eventually("the member is let go", async || world.read(MEMBERS, WEST).await.is_null()).await;
    assert_eq!(
        [west.replicas("shop").await, west.replicas("feed").await, west.replicas("cart").await],
        [None, None, Some(1)]
    );
    assert!(west.read(HPAS, "feed").await.is_null() && !east.read(HPAS, "feed").await.is_null());
}
