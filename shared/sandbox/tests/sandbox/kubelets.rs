//! The emulated kubelets, on a real control plane. The stories share one, because it is slow to start.

use std::time::Duration;

use k8s_openapi::api::core::v1::Pod;
use kube::{Api, Client};
use loadline_sandbox::{Allocatable, ControlPlane, Emulator, MachineState, PoolSpec, Removal, Sickness, Taint};
use serde_json::{Value, json};

use crate::support::{Caller, eventually, instant};

const PODS: &str = "/api/v1/namespaces/default/pods";
const APPS: &str = "/apis/apps/v1/namespaces/default";
const BUDGETS: &str = "/apis/policy/v1/namespaces/default/poddisruptionbudgets";
const NOT_READY: &str = "node.kubernetes.io/not-ready";

struct World {
    client: Client,
    cloud: Emulator,
    api: Caller,
}

impl World {
    async fn call(&self, method: &str, path: &str, body: Value) -> kube::Result<Value> {
        let kind = if method == "PATCH" { "application/merge-patch+json" } else { "application/json" };
        let request = axum::http::Request::builder().method(method).uri(path).header("content-type", kind);
        let body = if body.is_null() { Vec::new() } else { body.to_string().into_bytes() };
        self.client.request(request.body(body).unwrap()).await
    }

    async fn send(&self, method: &str, path: &str, body: Value) -> Value {
        self.call(method, path, body).await.unwrap()
    }

    /// The object once it passes the test. A missing one is null.
    async fn until(&self, path: &str, what: &str, holds: impl Fn(&Value) -> bool) -> Value {
        let mut object = Value::Null;
        eventually(&format!("{path} {what}"), async || {
            object = match self.call("GET", path, Value::Null).await {
                Ok(object) => object,
                Err(kube::Error::Api(status)) if status.code == 404 => Value::Null,
                Err(_) => return false,
            };
            holds(&object)
        })
        .await;
        object
    }

    /// Makes a pool whose nodes have the label `pool`, and returns their names.
    fn pool(&self, name: &str, size: &str, count: u32) -> Vec<String> {
        let labels = [("pool".to_owned(), name.to_owned())].into();
        self.cloud.create_pool(PoolSpec { labels, ..PoolSpec::new(name, size, count) }).unwrap();
        self.cloud.pool(name).unwrap().machines.into_iter().map(|machine| machine.name).collect()
    }

    /// Makes a pod that is already bound, and returns its path.
    async fn pod(&self, name: &str, node: &str, requests: Value) -> String {
        let containers = json!([{ "name": "main", "image": "app", "resources": { "requests": requests } }]);
        let spec = json!({ "nodeName": node, "containers": containers, "terminationGracePeriodSeconds": 3600 });
        self.send("POST", PODS, json!({ "metadata": { "name": name }, "spec": spec })).await;
        format!("{PODS}/{name}")
    }

    async fn workload(&self, kind: &str, name: &str, pool: &str, replicas: Option<u32>) {
        let pod = json!({ "nodeSelector": { "pool": pool }, "containers": [{ "name": "main", "image": "app" }] });
        let template = json!({ "metadata": { "labels": { "app": name } }, "spec": pod });
        let spec =
            json!({ "replicas": replicas, "selector": { "matchLabels": { "app": name } }, "template": template });
        self.send("POST", &format!("{APPS}/{kind}"), json!({ "metadata": { "name": name }, "spec": spec })).await;
    }

    async fn pods_on(&self, node: &str, count: usize) {
        let known = || self.cloud.machines().into_iter().find(|machine| machine.name == node).unwrap().pods.len();
        eventually(&format!("{node} has {count} pods"), async || known() == count).await;
    }
}

fn node(name: &str) -> String {
    format!("/api/v1/nodes/{name}")
}

fn ready(object: &Value) -> bool {
    let conditions = object["status"]["conditions"].as_array();
    conditions.is_some_and(|all| all.iter().any(|c| c["type"] == "Ready" && c["status"] == "True"))
}

fn taints(node: &Value) -> Vec<&str> {
    node["spec"]["taints"].as_array().into_iter().flatten().map(|taint| taint["key"].as_str().unwrap()).collect()
}

#[tokio::test]
async fn kubelets_play_the_whole_life_of_nodes_and_pods() {
    let dir = tempfile::tempdir().unwrap();
    let plane = ControlPlane::start(dir.path()).await.unwrap();
    let cloud = Emulator::start_with(instant(), &plane).await.unwrap();
    let world = World { client: plane.client(), api: Caller::new(cloud.clone()), cloud };

    a_node_registers_not_ready_with_the_clouds_labels(&world).await;
    a_pod_that_overfills_its_node_fails_and_slow_pods_stay_slow(&world).await;
    gpus_are_lost_and_a_reboot_brings_them_back(&world).await;
    a_lower_count_takes_the_busy_node_and_its_pods_are_recorded(&world).await;
    kubelets_catch_up_after_the_api_server_was_down(&world, &plane).await;
    an_upgrade_drains_through_evictions(&world).await;
    plane.check().unwrap();
}

async fn a_node_registers_not_ready_with_the_clouds_labels(world: &World) {
    world.cloud.set(|cloud| {
        cloud.boot = Duration::from_secs(2);
        cloud.never_join.insert("c-2".into());
        cloud.startup_taint = Some(Taint::no_schedule("cni", ""));
    });
    let nodes = Api::<k8s_openapi::api::core::v1::Node>::all(world.client.clone());
    let version = nodes.list(&Default::default()).await.unwrap().metadata.resource_version.unwrap();
    let lost = world.pool("lost", "c-2", 1).remove(0);
    let name = world.pool("first", "s-2vcpu-4gb", 1).remove(0);
    let only_it = kube::api::WatchParams::default().fields(&format!("metadata.name={name}"));
    let mut events = std::pin::pin!(nodes.watch(&only_it, &version).await.unwrap());
    let event = futures::StreamExt::next(&mut events).await.unwrap().unwrap();
    let kube::api::WatchEvent::Added(first) = event else { panic!("{event:?}") };
    assert!(!ready(&json!(first)) && taints(&json!(first)).contains(&NOT_READY));

    let node = world.until(&node(&name), "is open", |node| ready(node) && taints(node).is_empty()).await;
    let pool = world.cloud.pool("first").unwrap();
    let labels = &node["metadata"]["labels"];
    assert_eq!(labels["doks.digitalocean.com/node-id"], pool.machines[0].id);
    assert_eq!(labels["doks.digitalocean.com/node-pool-id"], pool.id);
    assert_eq!([&labels["pool"], &labels["region"], &labels["kubernetes.io/hostname"]], ["first", "fra1", &name]);
    assert_eq!(node["spec"]["providerID"], format!("digitalocean://{}", pool.machines[0].number));
    let allocatable = json!({ "cpu": "1900m", "memory": "3003Mi", "pods": "110", "ephemeral-storage": "72908Mi" });
    assert_eq!(node["status"]["allocatable"], allocatable);
    let csi = world.send("GET", &format!("/apis/storage.k8s.io/v1/csinodes/{name}"), Value::Null).await;
    assert_eq!(csi["spec"]["drivers"][0]["allocatable"]["count"], 15);

    world.api.settled("lost", 1).await;
    assert!(nodes.get_opt(&lost).await.unwrap().is_none());
    world.cloud.delete_pool("lost").unwrap();
    world.cloud.set(|cloud| (cloud.boot, cloud.startup_taint) = (Duration::ZERO, None));
}

async fn a_pod_that_overfills_its_node_fails_and_slow_pods_stay_slow(world: &World) {
    world.cloud.set(|cloud| {
        cloud.allocatable.insert("c-4".into(), Allocatable { memory_mib: Some(1000), cpu_millis: None });
        cloud.unready_pods.insert("default/shy".into());
        cloud.pod_termination = Duration::MAX;
    });
    let name = world.pool("tight", "c-4", 1).remove(0);
    let fits = world.pod("fits", &name, json!({ "cpu": "3900m", "memory": "600Mi" })).await;
    world.until(&fits, "is ready", ready).await;
    world.send("DELETE", &fits, Value::Null).await;
    for (resource, amount) in [("cpu", "1m"), ("memory", "401Mi")] {
        let pod = world.pod(resource, &name, json!({ resource: amount })).await;
        let pod = world.until(&pod, "fails", |pod| pod["status"]["phase"] == "Failed").await;
        assert_eq!(pod["status"]["reason"], format!("OutOf{resource}"));
    }
    let shy = world.pod("shy", &name, json!({})).await;
    assert!(!ready(&world.until(&shy, "runs", |pod| pod["status"]["phase"] == "Running").await));

    world.cloud.set(|cloud| (cloud.pod_termination, cloud.unready_pods) = Default::default());
    world.until(&fits, "is gone", Value::is_null).await;
    world.until(&shy, "is ready", ready).await;
}

async fn gpus_are_lost_and_a_reboot_brings_them_back(world: &World) {
    let gpus = |node: &Value| node["status"]["allocatable"]["nvidia.com/gpu"].clone();
    world.cloud.set(|cloud| (cloud.gpus_never_show, cloud.reboot) = (true, Duration::from_millis(200)));
    let name = world.pool("gpu", "gpu-h100x8-640gb", 1).remove(0);
    let path = node(&name);
    let first = world.until(&path, "is ready", |node| ready(node) && taints(node) == ["nvidia.com/gpu"]).await;
    assert!(gpus(&first).is_null());
    world.cloud.sicken(&name, Sickness { lost_gpus: 1, ..Sickness::default() }).unwrap();
    world.until(&path, "has 7 GPUs", |node| gpus(node) == "7").await;
    let pod = world.pod("training", &name, json!({})).await;
    world.until(&pod, "is ready", ready).await;

    let mut others = first["spec"]["taints"].clone();
    others.as_array_mut().unwrap().push(json!({ "key": "someone-elses", "effect": "NoSchedule" }));
    world.send("PATCH", &path, json!({ "spec": { "taints": others } })).await;
    world.cloud.sicken(&name, Sickness { not_ready: true, lost_gpus: 1, cured_by_reboot: true }).unwrap();
    world.until(&path, "is sick", |node| !ready(node) && taints(node).contains(&NOT_READY)).await;
    world.until(&pod, "is not ready", |pod| !ready(pod)).await;

    let actions = format!("/v2/droplets/{}/actions", world.cloud.pool("gpu").unwrap().machines[0].number);
    world.api.call("POST", &actions, json!({ "type": "power_cycle" })).await;
    let cured = world.until(&path, "is cured", |node| gpus(node) == "8" && !taints(node).contains(&NOT_READY)).await;
    assert_ne!(cured["status"]["nodeInfo"]["bootID"], first["status"]["nodeInfo"]["bootID"]);
    assert_eq!(taints(&cured), ["nvidia.com/gpu", "someone-elses"]);
}

async fn a_lower_count_takes_the_busy_node_and_its_pods_are_recorded(world: &World) {
    let names = world.pool("busy", "s-2vcpu-4gb", 3);
    world.workload("daemonsets", "agent", "busy", None).await;
    world.until(&format!("{APPS}/daemonsets/agent"), "runs", |set| set["status"]["numberReady"] == 3).await;
    let pod = world.pod("victim", &names[1], json!({})).await;
    world.pods_on(&names[1], 1).await;

    world.api.resize("busy", 2).await;
    world.until(&node(&names[1]), "is gone", Value::is_null).await;
    world.until(&pod, "is gone", Value::is_null).await;
    let gone = world.cloud.deleted_machines().pop().unwrap();
    assert_eq!((gone.removal, gone.pods_at_deletion), (Some(Removal::LowerCount), ["default/victim".into()].into()));
}

async fn kubelets_catch_up_after_the_api_server_was_down(world: &World, plane: &ControlPlane) {
    let leaving = world.cloud.pool("first").unwrap().machines.remove(0).name;
    plane.stop_api_server();
    assert!(Api::<Pod>::all(plane.client()).list(&Default::default()).await.is_err());
    let name = world.pool("late", "s-2vcpu-4gb", 1).remove(0);
    world.cloud.remove_node(&leaving).unwrap();
    plane.restart_api_server().await.unwrap();
    world.until(&node(&leaving), "is gone", Value::is_null).await;
    world.until(&world.pod("after", &name, json!({})).await, "is ready", ready).await;
}

async fn an_upgrade_drains_through_evictions(world: &World) {
    let old = world.pool("shop", "s-2vcpu-4gb", 1).remove(0);
    world.workload("deployments", "shop", "shop", Some(2)).await;
    let spec = json!({ "minAvailable": 2, "selector": { "matchLabels": { "app": "shop" } } });
    world.send("POST", BUDGETS, json!({ "metadata": { "name": "shop" }, "spec": spec })).await;
    world.until(&format!("{BUDGETS}/shop"), "is met", |budget| budget["status"]["currentHealthy"] == 2).await;

    world.cloud.set(|cloud| cloud.drain_timeout = Duration::MAX);
    world.cloud.upgrade(Duration::from_millis(500)).unwrap();
    eventually("the API server is down", async || world.client.apiserver_version().await.is_err()).await;
    world.until(&node(&old), "is cordoned", |node| node["spec"]["unschedulable"] == true).await;
    let others_are_done = async || world.cloud.machines().iter().filter(|m| m.removal.is_some()).count() == 1;
    eventually("only the budget holds the upgrade up", others_are_done).await;
    let machine = world.cloud.pool("shop").unwrap().machines.remove(0);
    assert_eq!((machine.state, machine.pods.len()), (MachineState::Draining, 2));

    world.send("PATCH", &format!("{BUDGETS}/shop"), json!({ "spec": { "minAvailable": 1 } })).await;
    eventually("the upgrade is over", async || !world.cloud.is_upgrading()).await;
    let new = world.cloud.pool("shop").unwrap().machines.remove(0).name;
    world.pods_on(&new, 2).await;
    let new = world.until(&node(&new), "is ready", ready).await;
    assert_eq!(new["metadata"]["labels"]["doks.digitalocean.com/version"], "1.34.1-do.1");
}
