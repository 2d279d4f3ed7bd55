//! Nodes and pods, of about the size that real ones have.

use loadline_sandbox::Machine;
use serde_json::{Value, json};

pub(crate) const SIZE: &str = "s-8vcpu-16gb";
pub(crate) const PODS_PER_NODE: usize = 30;
pub(crate) const PODS_PER_OWNER: usize = 50;
/// Prime, so that each node has pods of them all.
pub(crate) const NAMESPACES: usize = 23;
const LONG_AGO: &str = "2026-01-01T00:00:00Z";

pub(crate) fn node(machine: &Machine) -> Value {
    let condition = |kind: &str, status: &str| json!({ "type": kind, "status": status, "lastHeartbeatTime": LONG_AGO });
    let room = json!({ "cpu": "7900m", "memory": "13Gi", "pods": "110", "ephemeral-storage": "280Gi" });
    let images: Vec<Value> =
        (0..20).map(|n| json!({ "names": [format!("example.com/app-{n}@sha256:{n:064}")] })).collect();
    json!({
        "metadata": {
            "name": machine.name, "uid": machine.id, "resourceVersion": "1", "creationTimestamp": LONG_AGO,
            "labels": {
                "kubernetes.io/hostname": machine.name, "kubernetes.io/os": "linux", "kubernetes.io/arch": "amd64",
                "node.kubernetes.io/instance-type": machine.size, "topology.kubernetes.io/region": "fra1", "region": "fra1",
                "doks.digitalocean.com/node-id": machine.id, "doks.digitalocean.com/node-pool": machine.pool,
            },
        },
        "spec": { "providerID": format!("digitalocean://{}", machine.number) },
        "status": {
            "allocatable": room, "capacity": room, "images": images,
            "conditions": [condition("MemoryPressure", "False"), condition("DiskPressure", "False"), condition("Ready", "True")],
        },
    })
}

fn owner(number: usize) -> (String, String) {
    (format!("team-{}", number % NAMESPACES), format!("service-{number}-7d9f8c6b54"))
}

pub(crate) fn replica_set(number: usize) -> Value {
    let (namespace, name) = owner(number);
    let spec = json!({ "replicas": PODS_PER_OWNER, "selector": { "matchLabels": { "app": name } } });
    json!({ "metadata": { "namespace": namespace, "name": name }, "spec": spec })
}

/// The number of a ReplicaSet, from its name or a pod's.
pub(crate) fn owner_number(name: &str) -> Option<usize> {
    name.strip_prefix("service-")?.split('-').next()?.parse().ok()
}

/// The number of a running pod, from its name.
pub(crate) fn pod_number(name: &str) -> Option<usize> {
    usize::from_str_radix(name.split('-').nth(3)?, 16).ok()
}

/// Thirty of them fill 95% of a node. A pod's successor has the next `generation`.
pub(crate) fn running_pod(number: usize, generation: usize, node: &str) -> Value {
    let (namespace, owner) = owner(number / PODS_PER_OWNER);
    let uid = format!("{number:08x}-{generation:04x}-4000-8000-000000000000");
    let env: Vec<Value> =
        (0..10).map(|n| json!({ "name": format!("SETTING_{n}"), "value": format!("{n:040}") })).collect();
    let requests = json!({ "cpu": "250m", "memory": format!("{}Mi", 64 << (number / PODS_PER_OWNER % 3)) });
    let tolerate =
        |key: &str| json!({ "key": key, "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 300 });
    json!({
        "metadata": {
            "namespace": namespace, "name": format!("{owner}-{number:05x}-{generation}"), "uid": uid, "creationTimestamp": LONG_AGO,
            "labels": { "app": owner, "pod-template-hash": "7d9f8c6b54" },
            "ownerReferences": [{ "apiVersion": "apps/v1", "kind": "ReplicaSet", "name": owner, "uid": uid, "controller": true }],
        },
        "spec": {
            "nodeName": node,
            "containers": [{ "name": "app", "image": "example.com/app:1", "env": env, "resources": { "requests": requests } }],
            "tolerations": [tolerate("node.kubernetes.io/not-ready"), tolerate("node.kubernetes.io/unreachable")],
        },
        "status": { "phase": "Running", "conditions": [{ "type": "Ready", "status": "True", "lastTransitionTime": LONG_AGO }] },
    })
}

/// It needs a node to itself, in the node pool that is never drained.
pub(crate) fn pending_pod(number: usize) -> Value {
    let name = format!("waiting-{number}");
    json!({
        "metadata": { "namespace": "default", "name": name, "uid": name, "creationTimestamp": LONG_AGO },
        "spec": {
            "schedulerName": "default-scheduler",
            "nodeSelector": { "doks.digitalocean.com/node-pool": "workers-0" },
            "containers": [{ "name": "app", "image": "app", "resources": { "requests": { "cpu": "7" } } }],
        },
        "status": { "phase": "Pending", "conditions": [{ "type": "PodScheduled", "status": "False", "reason": "Unschedulable" }] },
    })
}

/// Scale-in is not guided at first: the first deletion costs of 150,000 pods would take 50 minutes to write.
pub(crate) fn pool(adopt: &[String]) -> Value {
    let scale_down = json!({ "after": "24h", "below": { "cpu": 90, "memory": 90 }, "guideScaleIn": false });
    json!({
        "apiVersion": "loadline.dev/v1alpha1", "kind": "CapacityPool",
        "metadata": { "name": "general", "generation": 1, "resourceVersion": "1" },
        "spec": { "adopt": adopt, "maxNodes": 10_000, "scaleDown": scale_down },
    })
}

/// The discovery document of any group, with the kinds that hpa-federator looks for.
pub(crate) fn served(group_version: &str) -> Value {
    let kinds = "Namespace HorizontalPodAutoscaler WorkloadAutoscaler HorizontalPortrait PropagationPolicy \
                 ClusterPropagationPolicy MemberCluster";
    let resource = |kind: &str| {
        let name = format!("{}s", kind.to_lowercase());
        json!({ "kind": kind, "name": name, "singularName": "", "namespaced": false, "verbs": ["list", "watch"] })
    };
    json!({ "groupVersion": group_version, "resources": kinds.split(' ').map(resource).collect::<Value>() })
}
