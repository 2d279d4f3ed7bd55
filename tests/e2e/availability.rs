//! Saving money takes no workload down, by the word of the real API server and its controllers.

use std::time::Duration;

use loadline_sandbox::PoolSpec;
use loadline_state::{Event, Role};
use loadline_tests::{
    Setup, TIMEOUT, World,
    history::History,
    kube::{is_ready, items},
    objects::{budget, pool, workload},
};
use loadline_types::{KeepReason, Money, keys};
use serde_json::{Value, json};

const NEVER: Duration = Duration::from_secs(3_600);

fn evictions(world: &World) -> usize {
    let evicted = |event: &Event| if let Event::Evicted { pods, .. } = event { pods.len() } else { 0 };
    world.journal.events_since(0).iter().map(evicted).sum()
}

fn monthly_cost(world: &World) -> Money {
    let state = world.journal.state();
    let hourly: Money =
        world.cloud.workers().iter().map(|it| state.inventory.price(&state.cluster, &it.size).unwrap()).sum();
    hourly.times(state.inventory.capabilities.monthly_hours)
}

#[tokio::test]
async fn twenty_four_workloads_with_no_budget_consolidate_and_none_goes_down() {
    let world = World::start(Setup { timeout: TIMEOUT * 5, ..Setup::default() }).await;
    world.existing_pool(PoolSpec::new("old", world.cloud.medium, 7)).await;
    let mut cache = Value::from(workload("cache", 1, "250m", "512Mi"));
    cache["spec"]["strategy"] = json!({ "type": "Recreate" });
    let mut apps = vec![workload("postgres", 1, "500m", "1Gi").owned_by("StatefulSet"), cache];
    apps.extend((0..14).map(|number| workload(&format!("lone{number}"), 1, "200m", "256Mi").into()));
    apps.extend((0..8).map(|number| workload(&format!("web{number}"), 2 + number % 2, "200m", "256Mi").into()));
    let all_run = async || {
        for app in &apps {
            world
                .runs(app["metadata"]["name"].as_str().unwrap(), app["spec"]["replicas"].as_u64().unwrap() as usize)
                .await;
        }
    };
    for app in &apps {
        world.kube.create(app.clone()).await;
    }
    all_run().await;
    assert!(world.cloud.workers().iter().all(|machine| !machine.pods.is_empty()));

    world.cloud.set(|cloud| cloud.pod_start = Duration::from_secs(20));
    let (before, mut history) = (monthly_cost(&world), History::watch(&world.kube).await);
    // Only the wait before a node may go is not the default.
    world.kube.create(pool("general", json!({ "adopt": ["old"], "scaleDown": { "after": "1s" } }))).await;
    world.eventually("three nodes are left", async || world.cloud.workers().len() == 3).await;
    world.settles().await;
    all_run().await;

    let (after, evictions) = (monthly_cost(&world).to_cents_string(), evictions(&world));
    println!("7 nodes at ${} a month became 3 at ${after}, with {evictions} evictions", before.to_cents_string());
    assert_eq!((history.outages(), world.cloud.downtime()), Default::default(), "{}", world.diagnostics());
    assert_eq!(world.kube.list("Pod").await.len(), 36);
    assert!(evictions < 36, "pods were moved again and again\n{}", world.diagnostics());
    world.finish().await;
}

/// With one large node outside every pool, which takes the pods that move.
async fn with_room_to_spare() -> World {
    let world = World::start(Setup { periods: &[("lease", "1s")], ..Setup::default() }).await;
    world.existing_pool(PoolSpec::new("spare", world.cloud.medium, 1)).await;
    world
}

/// Runs the workloads on a new node of the node pool `name`, which is in no CapacityPool yet.
async fn on_a_new_node(world: &World, name: &str, apps: Vec<Value>) -> String {
    world.cloud.set(|cloud| cloud.pod_start = Duration::ZERO);
    let mut spec = PoolSpec::new(name, world.cloud.small, 1);
    spec.labels.insert("home".into(), name.into());
    let node = world.existing_pool(spec).await.remove(0);
    let home = json!({ "matchExpressions": [{ "key": "home", "operator": "In", "values": [name] }] });
    let prefers = json!({ "preferredDuringSchedulingIgnoredDuringExecution": [{ "weight": 100, "preference": home }] });
    for mut app in apps {
        app["spec"]["template"]["spec"]["affinity"] = json!({ "nodeAffinity": prefers });
        let name = app["metadata"]["name"].as_str().unwrap().to_owned();
        world.kube.create(app).await;
        world.runs(&name, 1).await;
        assert_eq!(world.kube.nodes_of(&name).await, [node.clone()].into());
    }
    node
}

fn lone(name: &str) -> Value {
    workload(name, 1, "100m", "64Mi").into()
}

async fn adopt(world: &World, name: &str) {
    world.kube.create(pool(name, json!({ "adopt": [name], "scaleDown": { "after": "0s" } }))).await;
}

async fn goes(world: &World, node: &str) {
    world.eventually("the node goes", async || world.cloud.workers().iter().all(|it| it.name != node)).await;
}

async fn surges(world: &World, app: &str) {
    let has_two = async || {
        let pods = world.kube.pods(app).await;
        pods.len() == 2 && pods.iter().any(|pod| pod["metadata"]["labels"][keys::RELEASED].is_string())
    };
    world.eventually(&format!("{app} has a successor"), has_two).await;
}

/// It has so many pods and no more, each ready and with its ReplicaSet as its only owner.
async fn has_no_stray(world: &World, app: &str, replicas: usize) {
    let is_owned =
        |pod: &Value| matches!(items(&pod["metadata"]["ownerReferences"]), [it] if it["kind"] == "ReplicaSet");
    let is_whole = async || {
        let pods = world.kube.pods(app).await;
        pods.len() == replicas && pods.iter().all(|pod| is_ready(pod) && is_owned(pod))
    };
    world.eventually(&format!("{app} has {replicas} pods of its own"), is_whole).await;
}

#[tokio::test]
async fn killing_the_executor_at_each_step_of_a_surge_leaves_no_stray_pod() {
    let world = with_room_to_spare().await;
    let node = on_a_new_node(&world, "old", vec![lone("web")]).await;
    world.cloud.set(|cloud| cloud.pod_start = Duration::from_secs(8));
    let mut history = History::watch(&world.kube).await;
    let crash = async || {
        let before = world.journal.last_seq();
        world.services.kill(Role::ScalerExecutor);
        world.services.start(Role::ScalerExecutor);
        world.eventually("it is back", async || world.journal.became_leader_since(Role::ScalerExecutor, before)).await;
    };
    adopt(&world, "old").await;
    world.recorded(0, "the move is proposed", |event| matches!(event, Event::Remove(_))).await;
    crash().await;
    world.recorded(0, "the node is tainted", |event| matches!(event, Event::Tainted(_))).await;
    crash().await;
    surges(&world, "web").await;
    crash().await;
    let has_moved =
        async || world.kube.pods("web").await.iter().any(|pod| is_ready(pod) && pod["spec"]["nodeName"] != *node);
    world.eventually("the successor is ready", has_moved).await;
    crash().await;
    world.eventually("the old pod has gone", async || !world.kube.nodes_of("web").await.contains(&node)).await;
    crash().await;
    world
        .recorded(0, "the node is out of the load balancers", |event| matches!(event, Event::LeftLoadBalancers(_)))
        .await;
    crash().await;

    goes(&world, &node).await;
    has_no_stray(&world, "web", 1).await;
    assert_eq!(history.outages(), [""; 0], "{}", world.diagnostics());
    assert_eq!(world.kube.get("Deployment", "web").await["metadata"]["generation"], 1, "GitOps would see a change");
    world.finish().await;
}

#[tokio::test]
async fn a_surge_outlasts_what_its_owner_does_meanwhile_and_handback_undoes_it() {
    let world = with_room_to_spare().await;
    let apps = ["scaled", "rolled", "deleted"];
    let node = on_a_new_node(&world, "first", apps.map(lone).into()).await;
    let mut history = History::watch(&world.kube).await;
    world.cloud.set(|cloud| cloud.pod_start = Duration::from_secs(10));
    adopt(&world, "first").await;
    for app in apps {
        surges(&world, app).await;
    }
    let release = json!({ "spec": { "template": { "metadata": { "annotations": { "release": "2" } } } } });
    world.kube.patch("Deployment", "rolled", release).await;
    world.kube.delete("Deployment", "deleted").await;
    world.kube.scale("scaled", 2).await;
    for (app, replicas) in apps.into_iter().zip([2, 1, 0]) {
        has_no_stray(&world, app, replicas).await;
    }
    assert_eq!(history.outages(), ["deleted"], "{}", world.diagnostics());
    world.kube.delete("CapacityPool", "first").await;
    assert!(!world.kube.nodes_of("rolled").await.contains(&node));

    let node = on_a_new_node(&world, "second", vec![lone("kept")]).await;
    world.cloud.set(|cloud| cloud.pod_start = NEVER);
    adopt(&world, "second").await;
    surges(&world, "kept").await;
    world.services.kill(Role::ScalerExecutor);
    let handback = world.services.command(&["handback"]).await;
    assert_eq!(handback.code, Some(0), "{}", handback.output);
    has_no_stray(&world, "kept", 1).await;
    assert_eq!((world.kube.nodes_of("kept").await, history.outages().len()), ([node].into(), 1));
    world.finish().await;
}

#[tokio::test]
async fn what_an_owner_or_admission_has_said_about_evictions_is_kept_to() {
    let world = with_room_to_spare().await;
    let rule =
        json!({ "apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods/eviction"] });
    let by_hand = json!({ "expression": "!request.name.startsWith('queue')", "message": "ask its team" });
    let policy = json!({ "matchConstraints": { "resourceRules": [rule] }, "validations": [by_hand] });
    let binding = json!({ "policyName": "queues", "validationActions": ["Deny"] });
    for (kind, spec) in [("ValidatingAdmissionPolicy", policy), ("ValidatingAdmissionPolicyBinding", binding)] {
        world.kube.create(json!({ "kind": kind, "metadata": { "name": "queues" }, "spec": spec })).await;
    }
    let mut database = workload("database", 1, "100m", "64Mi").owned_by("StatefulSet");
    database["spec"]["template"]["metadata"]["annotations"] = json!({ keys::ALLOW_DOWNTIME: "true" });
    let mut never = budget("never", 0);
    never["spec"] = json!({ "maxUnavailable": 0, "selector": never["spec"]["selector"] });

    let refused = on_a_new_node(&world, "refused", vec![lone("queue"), lone("beside")]).await;
    let pinned = on_a_new_node(&world, "pinned", vec![lone("never")]).await;
    let selected = on_a_new_node(&world, "selected", vec![lone("blue"), lone("near")]).await;
    let selector = &world.kube.pods("blue").await[0]["metadata"]["labels"];
    let service = json!({ "selector": selector, "clusterIP": "None" });
    world.kube.create(json!({ "kind": "Service", "metadata": { "name": "blue" }, "spec": service })).await;
    let movable = on_a_new_node(&world, "movable", vec![lone("least"), database]).await;
    world.kube.create(never).await;
    world.kube.create(budget("least", 1)).await;
    // Successors must find room on the spare node alone.
    for node in [&refused, &pinned, &selected] {
        let taints = json!([{ "key": "full", "effect": "NoSchedule" }]);
        world.kube.patch("Node", node, json!({ "spec": { "taints": taints } })).await;
    }
    let mut history = History::watch(&world.kube).await;
    world.cloud.set(|cloud| cloud.pod_start = Duration::from_secs(2));
    for name in ["refused", "pinned", "selected", "movable"] {
        adopt(&world, name).await;
    }

    goes(&world, &movable).await;
    assert!(world.kube_event(&refused, "RemovalCalledOff").await.contains("ask its team"));
    assert!(world.kube_event(&selected, "RemovalCalledOff").await.contains("the Service blue selects it"));
    world.runs("database", 1).await;
    assert_eq!(world.journal.state().kept()[&pinned].reason, KeepReason::DisruptionBudget);
    assert_eq!(evictions(&world), 2, "{}", world.diagnostics());
    // The one outage that was allowed shows that both measures can see one.
    assert_eq!(history.outages(), ["database"]);
    world.eventually("its kubelet has seen it", async || world.cloud.downtime().keys().eq(["default/database"])).await;
    world.finish().await;
}
