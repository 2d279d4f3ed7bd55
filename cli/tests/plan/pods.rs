//! What `plan` counts, and what it knows of a real node.

use serde_json::{Value, json};

use super::*;

fn input(name: &str) -> String {
    fs::read_to_string(format!("{}/../tests/plan/inputs/{name}.yaml", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

fn added(input: &str) -> Vec<String> {
    let plan = plan(&["-f", "-"], input);
    assert_eq!(plan["unplaceable"], json!([]));
    plan["add"].as_array().unwrap().iter().map(|node| node["size"].as_str().unwrap().to_owned()).collect()
}

fn daemon_set(name: &str, cpu: &str) -> Value {
    let mut set = deployment(name, 1, cpu);
    set["kind"] = "DaemonSet".into();
    set["metadata"]["namespace"] = "kube-system".into();
    set["spec"].as_object_mut().unwrap().remove("replicas");
    set
}

#[test]
fn a_rollout_and_replicas_above_a_dumps_pods_are_counted() {
    assert_eq!(added(&input("skipped-workload")), ["large"]);
    let plan = plan(
        &["-f", "-"],
        &input("more-replicas-than-pods").replace("spec: {}", "spec: { scaleDown: { policy: Never } }"),
    );
    assert_eq!(plan["add"][0]["pods"].as_array().unwrap().len(), 5);
}

#[test]
fn room_is_left_for_the_clouds_daemon_sets_exactly_once() {
    assert_eq!(added(&input("clouds-own-daemons")), ["s-2vcpu-2gb"]);
    // 1,900m less 512m holds this pod, and less twice that does not.
    let web = deployment("web", 1, "1380m");
    assert_eq!(added(&stream(&[web.clone(), daemon_set("csi-do-node", "512m")])), ["s-2vcpu-2gb"]);
    assert_eq!(added(&stream(&[web.clone(), daemon_set("cilium", "300m")])), ["s-2vcpu-2gb"]);
    assert_eq!(added(&stream(&[deployment("web", 1, "700m"), daemon_set("kube-proxy", "0")])), ["s-2vcpu-2gb"]);
    assert_eq!(added(&stream(&[web, daemon_set("logs", "100m")])), ["s-4vcpu-8gb"]);
}

#[test]
fn a_device_is_learned_from_a_real_node_of_that_size() {
    let input = input("device-plugin-resource");
    assert_eq!(added(&input), ["s-2vcpu-4gb"]);
    let mut plugin = daemon_set("fuse", "0");
    plugin["spec"]["template"]["spec"]["nodeSelector"] = json!({ "loadline.dev/pool": "general" });
    let full = input.replace("[s-2vcpu-4gb] }", "[s-2vcpu-4gb], maxNodes: 1 }") + POOL;
    assert_eq!(added(&full), ["s-2vcpu-4gb"]);
    assert_eq!(plan(&["-f", "-"], &(full + &stream(&[plugin])))["add"], json!([]), "the plugin shuns the other pool");
    let unknown = plan(&["-f", "-"], &input.replace(r#", example.com/fuse: "20""#, ""));
    assert!(unknown["unplaceable"][0]["detail"].as_str().unwrap().contains("SizeCatalog"), "{unknown}");
}

#[test]
fn a_gpu_pod_is_told_that_gpu_sizes_must_be_named() {
    let detail = plan(&["-f", "-"], &input("gpu-advice"))["unplaceable"][0]["detail"].to_string();
    assert!(
        detail.contains("GPU sizes exist, such as gpu-l40sx1-48gb, and must be named in a pool's `sizes`"),
        "{detail}"
    );
}

#[test]
fn a_second_scheduler_needs_the_operators_word() {
    let input = input("second-scheduler");
    assert!(plan(&["-f", "-"], &input)["unplaceable"][0]["detail"].to_string().contains("schedulerNames"));
    assert_eq!(added(&input.replace("spec: {}", "spec: { schedulerNames: [hub-packer] }")), ["small"]);
}

#[test]
fn an_owner_brings_its_pod_back_if_it_is_known_or_vouched_for() {
    let reason = |version: &str, kind: &str, vouched: Value| {
        let mut pod = running("web", "n1", "1");
        pod["metadata"]["ownerReferences"] =
            json!([{ "apiVersion": version, "kind": kind, "name": "web", "controller": true }]);
        let pool = POOL.replace("} }\n", &format!("}}, spec: {{ ownerKinds: {vouched} }} }}\n"));
        let plan = plan(&["-f", "-"], &format!("{CATALOG}{pool}{}", stream(&[pool_node("n1", "six", "6"), pod])));
        assert_eq!(plan["savings"]["noDowntime"], "0.00", "it is its workload's only pod");
        format!("{} {}", plan["remove"][0]["reason"], plan["kept"][0]["reason"])
    };
    assert_eq!(reason("apps.kruise.io/v1alpha1", "CloneSet", json!([])), r#""Replaced" null"#);
    assert_eq!(reason("example.com/v1", "Fleet", json!([])), r#"null "UnmanagedPod""#);
    assert_eq!(reason("example.com/v1", "Fleet", json!(["Fleet.example.com"])), r#""Replaced" null"#);
}

#[test]
fn the_total_has_the_maximum_and_what_is_not_counted_beside_it() {
    let object = |version: &str, kind: &str, spec: Value| json!({ "apiVersion": version, "kind": kind, "metadata": { "name": "web", "namespace": "shop" }, "spec": spec });
    let bounds =
        json!({ "scaleTargetRef": { "kind": "Deployment", "name": "web" }, "minReplicas": 3, "maxReplicas": 6 });
    let hpa = object("autoscaling/v2", "HorizontalPodAutoscaler", bounds);
    let kafka = object("kafka.strimzi.io/v1beta2", "Kafka", json!({ "kafka": {} }));
    let input = CATALOG.to_owned() + &stream(&[deployment("web", 1, "2"), hpa, kafka]);
    let out = run(&["plan", "-f", "-"], &input).out;
    let total = "Monthly cost: $80.64 ($0.12 an hour)
With every autoscaler at its maximum: $161.28 a month, for 3 more pods.
Not counted, and may run pods: Kafka.kafka.strimzi.io shop/web.";
    assert!(out.contains(total), "{out}");
    let plan = plan(&["-f", "-"], &input);
    assert_eq!(plan["atMaximum"], json!({ "hourlyCost": "0.24", "unplaceablePods": 0 }));
    assert_eq!(plan["notCounted"], json!([{ "kind": "Kafka.kafka.strimzi.io", "name": "shop/web" }]));
}
