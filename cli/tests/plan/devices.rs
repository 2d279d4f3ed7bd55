//! Pods with device claims.

use serde_json::{Value, json};

use crate::{POOL, deployment, plan, stream};

const GPUS: &str = "---
apiVersion: loadline.dev/v1alpha1
kind: SizeCatalog
metadata: { name: prices }
spec:
  sizes:
    - name: two-gpus
      hourlyPrice: 2
      allocatable: { cpu: 8, memory: 32Gi, deviceclass.resource.kubernetes.io/gpu.nvidia.com: 2 }
---
apiVersion: resource.k8s.io/v1
kind: DeviceClass
metadata: { name: gpu.nvidia.com }
spec: { selectors: [{ cel: { expression: \"device.driver == 'gpu.nvidia.com'\" } }] }
";

fn input(gpus_each: u32, objects: &[Value]) -> String {
    let request = json!({ "name": "gpu", "exactly": { "deviceClassName": "gpu.nvidia.com", "count": gpus_each } });
    let template = json!({
        "apiVersion": "resource.k8s.io/v1",
        "kind": "ResourceClaimTemplate",
        "metadata": { "name": "gpu", "namespace": "shop" },
        "spec": { "spec": { "devices": { "requests": [request] } } },
    });
    let pool = POOL.replace("} }", "}, spec: { sizes: [two-gpus] } }");
    [GPUS, &pool, &stream(&[template]), &stream(objects)].concat()
}

fn claims() -> Value {
    json!([{ "name": "gpu", "resourceClaimTemplateName": "gpu" }])
}

#[test]
fn a_catalogue_states_the_devices_that_claims_are_packed_on() {
    let mut train = deployment("train", 3, "1");
    train["spec"]["template"]["spec"]["resourceClaims"] = claims();
    let nodes = |gpus_each| plan(&["-f", "-"], &input(gpus_each, &[train.clone()]))["add"].as_array().unwrap().len();
    assert_eq!([1, 2, 3].map(nodes), [2, 3, 0]);
}

#[test]
fn nodes_are_consolidated_only_where_the_devices_suffice() {
    let with_pod = |name: &str| {
        let labels = json!({ "loadline.dev/pool": "main", "node.kubernetes.io/instance-type": "two-gpus" });
        let room = json!({ "cpu": "8", "memory": "32Gi", "pods": "110" });
        let status = json!({ "allocatable": room, "conditions": [{ "type": "Ready", "status": "True" }] });
        let node = json!({ "apiVersion": "v1", "kind": "Node", "metadata": { "name": name, "labels": labels }, "status": status });
        let (pool, devices) = (json!({ "name": name }), json!([{ "name": "a" }, { "name": "b" }]));
        let spec = json!({ "driver": "gpu.nvidia.com", "nodeName": name, "pool": pool, "devices": devices });
        let slice = json!({ "apiVersion": "resource.k8s.io/v1", "kind": "ResourceSlice", "metadata": { "name": name }, "spec": spec });
        let mut pod = crate::running(&format!("train-{name}"), name, "1");
        (pod["metadata"]["namespace"], pod["spec"]["resourceClaims"]) = ("shop".into(), claims());
        pod["metadata"]["annotations"]["loadline.dev/allow-downtime"] = "true".into();
        [node, slice, pod]
    };
    let objects = ["n1", "n2", "n3"].map(with_pod).concat();
    let removed = |gpus_each| plan(&["-f", "-"], &input(gpus_each, &objects))["remove"].as_array().unwrap().len();
    assert_eq!([1, 2].map(removed), [1, 0]);
}
