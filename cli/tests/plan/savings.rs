//! What `plan` says that a cluster could save.

use loadline_types::Money;
use serde_json::{Value, json};

use super::*;

fn amount(text: &Value) -> Money {
    text.as_str().unwrap().parse().unwrap()
}

/// Three large nodes with a small pod each, and an empty one that is set apart for builds.
fn oversized() -> Vec<Value> {
    let mut builds = cloud_node("ci", "s-8vcpu-16gb", "7900m");
    builds["metadata"]["labels"]["doks.digitalocean.com/node-pool"] = "ci".into();
    builds["spec"] = json!({ "taints": [{ "key": "ci", "effect": "NoSchedule" }] });
    let busy = ["a", "b", "c"].map(|name| [cloud_node(name, "s-8vcpu-16gb", "7900m"), running(name, name, "500m")]);
    busy.into_iter().flatten().chain([builds]).collect()
}

#[test]
fn the_saving_is_the_same_before_and_after_init_and_leaves_out_a_node_that_is_empty_for_now() {
    let before = plan(&["-f", "-", "--all-nodes"], &stream(&oversized()));
    let mirror = |name: &str, nodes: u32| {
        let spec = json!({ "adopt": [name], "minNodes": nodes, "maxNodes": nodes, "labels": { "tier": "web" }, "scaleDown": { "policy": "WhenEmpty" } });
        json!({ "apiVersion": "loadline.dev/v1alpha1", "kind": "CapacityPool", "metadata": { "name": name }, "spec": spec })
    };
    let after =
        plan(&["-f", "-", "--all-nodes"], &(stream(&oversized()) + &stream(&[mirror("workers", 3), mirror("ci", 1)])));
    let (saving, blocker) = (&before["savings"], &after["savings"]["blockers"][0]);
    assert_eq!((&saving["noEviction"], &saving["emptyForNow"]), (&json!("0.00"), &json!(["ci"])));
    assert_eq!(saving["restarts"], json!(["default/a", "default/b", "default/c"]));
    // All three go, for one s-4vcpu-8gb or two smaller nodes.
    assert!(amount(&saving["noDowntime"]) >= "0.35715".parse().unwrap(), "{saving}");
    assert_eq!((&after["savings"]["noDowntime"], &blocker["adds"]), (&json!("0.00"), &saving["noDowntime"]));
    assert!(blocker["detail"].to_string().contains("loosen minNodes, scaleDown.policy, sizes"), "{blocker}");
    assert!(amount(&saving["ownHourlyCost"]) > Money::ZERO);
}

#[test]
fn a_blocker_adds_only_what_lifting_it_saves_and_downtime_is_in_no_saving() {
    let mut guarded = running("db", "n1", "1");
    guarded["metadata"]["annotations"] = json!({ "loadline.dev/do-not-disrupt": "true" });
    let mut set = deployment("queue", 1, "1");
    (set["kind"], set["metadata"]["namespace"]) = ("StatefulSet".into(), "default".into());
    let mut lone = running("queue", "n2", "1");
    lone["metadata"]["ownerReferences"][0]["kind"] = "StatefulSet".into();
    lone["metadata"]["annotations"] = json!({ "loadline.dev/allow-downtime": "true" });
    let objects =
        [pool_node("n1", "six", "6"), pool_node("n2", "two", "2"), pool_node("n3", "two", "2"), guarded, set, lone];
    let plan = plan(&["-f", "-"], &format!("{CATALOG}{POOL}{}", stream(&objects)));
    let savings = &plan["savings"];
    let figures =
        [&plan["removedHourlyCost"], &savings["noEviction"], &savings["noDowntime"], &savings["blockers"][0]["adds"]];
    assert_eq!(json!(figures), json!(["0.10", "0.05", "0.05", "0.12"]));
}

#[test]
fn a_cluster_with_no_pools_costs_what_its_nodes_do() {
    let out = run(&["plan", "-f", "-"], &stream(&oversized())).out;
    assert!(out.contains("Monthly cost: $384.01") && out.contains("4 nodes outside every pool"), "{out}");
    let out = run(&["plan", "-f", "-"], &stream(&[node("n1", "metal", "4", json!({}))])).out;
    assert!(out.contains("Monthly cost: not known") && !out.contains("$0.00"), "{out}");
}
