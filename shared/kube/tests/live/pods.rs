//! Bindings and evictions.

use loadline_kube::{Eviction, KubeWriter};
use serde_json::json;

use crate::support::{TestPod, World, eventually, shared};

async fn running(world: &World, name: &str) -> TestPod {
    world.node(name).await;
    let pod = world.pod(name, json!({ "nodeName": name })).await;
    world.set_status(&pod, json!({ "phase": "Running", "conditions": [{ "type": "Ready", "status": "True" }] })).await;
    pod
}

/// Creates a PodDisruptionBudget, and waits until the controller has filled in its status.
async fn budget(world: &World, name: &str, pod: &TestPod, least: u32) -> String {
    let budgets = "/apis/policy/v1/namespaces/default/poddisruptionbudgets";
    let spec = json!({ "minAvailable": least, "selector": { "matchLabels": { "app": pod.key.name() } } });
    world.create(budgets, json!({ "metadata": { "name": name }, "spec": spec })).await;
    let path = format!("{budgets}/{name}");
    eventually(async || world.get(&path).await["status"]["currentHealthy"] == 1).await;
    path
}

#[test]
fn a_pod_is_bound_once_even_to_a_cordoned_node_and_never_in_place_of_a_namesake() {
    shared(async |world| {
        world.patch(&world.node("planned").await, json!({ "spec": { "unschedulable": true } })).await;
        let pod = world.pod("steered", json!({})).await;
        assert!(!world.cluster.bind(&pod.key, "an-older-uid", "planned").await.unwrap());
        assert!(!world.unauthorized().await.bind(&pod.key, &pod.uid, "planned").await.unwrap());
        assert!(!world.cluster.bind(&"default/absent".into(), &pod.uid, "planned").await.unwrap());
        assert!(world.cluster.bind(&pod.key, &pod.uid, "planned").await.unwrap());
        assert!(!world.cluster.bind(&pod.key, &pod.uid, "elsewhere").await.unwrap());

        let pods = world.cluster.pods_on("planned").await.unwrap();
        assert_eq!(pods.into_iter().map(|(pod, _)| pod.key).collect::<Vec<_>>(), [pod.key]);
    });
}

#[test]
fn an_eviction_waits_for_its_pdb() {
    shared(async |world| {
        let pod = running(world, "guarded").await;
        let budget = budget(world, "keep-one", &pod, 1).await;
        let answer = world.cluster.evict(&pod.key, &pod.uid).await.unwrap();
        assert!(matches!(&answer, Eviction::RefusedForNow(why) if why.contains("keep-one")), "{answer:?}");
        assert_eq!(world.cluster.evict(&pod.key, "an-older-uid").await.unwrap(), Eviction::Gone);

        world.patch(&budget, json!({ "spec": { "minAvailable": 0 } })).await;
        eventually(async || world.cluster.evict(&pod.key, &pod.uid).await.unwrap() == Eviction::Accepted).await;
        assert!(world.cluster.pods_on("guarded").await.unwrap()[0].0.terminating.is_some());
        world.delete(&pod.path).await;
        assert_eq!(world.cluster.evict(&pod.key, &pod.uid).await.unwrap(), Eviction::Gone);
    });
}

#[test]
fn a_namesake_is_not_evicted() {
    shared(async |world| {
        let pod = running(world, "successor").await;
        assert_eq!(world.cluster.evict(&pod.key, "an-older-uid").await.unwrap(), Eviction::Gone);
        assert_eq!(world.cluster.pods_on("successor").await.unwrap()[0].0.terminating, None);
    });
}

#[test]
fn overlapping_pdbs_can_never_be_met() {
    shared(async |world| {
        let pod = running(world, "overlapped").await;
        for name in ["first", "second"] {
            budget(world, name, &pod, 0).await;
        }
        let answer = world.cluster.evict(&pod.key, &pod.uid).await.unwrap();
        assert!(matches!(answer, Eviction::RefusedForGood(_)), "{answer:?}");
    });
}
