//! Pods that ask for GPUs through device claims.

use loadline_sandbox::Sickness;
use loadline_state::Event;
use loadline_tests::{
    Setup, World,
    objects::{Workload, filling, pool},
};
use serde_json::{Value, json};

const SIZE: &str = "gpu-h100x1-80gb";

async fn claiming(world: &World, name: &str, request: Value) -> Workload {
    let spec = json!({ "spec": { "devices": { "requests": [{ "name": "gpu", "exactly": request }] } } });
    world.kube.create(json!({ "kind": "ResourceClaimTemplate", "metadata": { "name": name }, "spec": spec })).await;
    let claims = json!([{ "name": "gpu", "resourceClaimTemplateName": name }]);
    filling(name, 1).with("resourceClaims", claims).tolerating("nvidia.com/gpu")
}

#[tokio::test]
async fn a_pod_with_a_claim_goes_from_zero_nodes_to_running_and_back_and_a_lost_device_is_repaired() {
    let world = World::without_services(Setup { periods: &[("drain", "10s")], ..Setup::default() }).await;
    world.cloud.set(|cloud| (cloud.gpus_by_claims, cloud.gpu_delay) = (true, std::time::Duration::from_secs(4)));
    world.start_services().await;
    let sizes = [SIZE, world.cloud.small];
    let spec = json!({ "sizes": sizes, "scaleDown": { "after": "1s" }, "repair": { "after": "1s" } });
    world.kube.create(pool("general", spec)).await;

    let all = json!({ "deviceClassName": "gpu.nvidia.com", "allocationMode": "All" });
    world.kube.create(claiming(&world, "greedy", all).await.with("nodeSelector", json!({ "a": "b" }))).await;
    let message = world.kube_event("greedy", "Unsupported").await;
    assert!(message.contains("devices.requests[0].exactly.allocationMode: All"), "{message}");

    world.kube.create(claiming(&world, "train", json!({ "deviceClassName": "gpu.nvidia.com" })).await).await;
    world.runs("train", 1).await;
    world.settles().await;
    assert_eq!(world.cloud.ever_made(), [SIZE], "{}", world.diagnostics());

    let node = world.cloud.workers().remove(0).name;
    world.cloud.sicken(&node, Sickness { not_ready: false, lost_gpus: 1, cured_by_reboot: false }).unwrap();
    let lost = |event: &Event| matches!(event, Event::Unhealthy { why, .. } if why.starts_with("has 0 of 1"));
    world.recorded(0, "the device is missed", lost).await;
    let is_gone = async || world.cloud.workers().iter().all(|machine| machine.name != node);
    world.eventually("the node is replaced", is_gone).await;
    world.runs("train", 1).await;

    world.kube.scale("train", 0).await;
    world.eventually("no node is left", async || world.cloud.workers().is_empty()).await;
    assert_eq!(world.cloud.ever_made(), [SIZE; 2], "{}", world.diagnostics());
    world.finish().await;
}
