//! The same pods and metrics, given to kube-controller-manager's HPA and to a `WorkloadAutoscaler`.
//!
//! Each scales a `Widget` of its own. A Widget has no controller, so the pods stay as they are made, and it accepts one
//! change of count only, so the first change of each can be compared however often each has run.

use std::collections::BTreeSet;

use futures::{StreamExt, stream};
use loadline_journal::Clock;
use loadline_tests::{
    World,
    federation::{AUTOSCALERS, HPAS, ours, reason},
    kube::items,
};
use loadline_types::{Period, Timestamp};
use serde_json::{Value, json};

const WIDGETS: &str = "/apis/example.com/v1/namespaces/default/widgets";
const PODS: &str = "/api/v1/namespaces/default/pods";

pub(super) struct Case {
    current: u64,
    bounds: (u64, u64),
    /// How many, their state, and what each uses of every metric. Containers `a` and `b` ask for 500m each.
    pods: Vec<(usize, &'static str, &'static str)>,
    metrics: Vec<Value>,
    behavior: Value,
}

fn case(current: u64, pods: &[(usize, &'static str, &'static str)], metrics: &[Value]) -> Case {
    let behavior = json!({ "scaleDown": { "stabilizationWindowSeconds": 0 } });
    Case { current, bounds: (1, 100), pods: pods.to_vec(), metrics: metrics.to_vec(), behavior }
}

fn all(current: u64, usage: &'static str, metrics: &[Value]) -> Case {
    case(current, &[(current as usize, "ready", usage)], metrics)
}

fn cases() -> Vec<Case> {
    let percent = |percent: u32| json!({ "type": "Utilization", "averageUtilization": percent });
    let average = |value: &str| json!({ "type": "AverageValue", "averageValue": value });
    let value = |value: &str| json!({ "type": "Value", "value": value });
    let resource =
        |name: &str, target: Value| json!({ "type": "Resource", "resource": { "name": name, "target": target } });
    let container = |name: &str, target: Value| json!({ "type": "ContainerResource", "containerResource": { "name": "cpu", "container": name, "target": target } });
    let pods =
        |target: &str| json!({ "type": "Pods", "pods": { "metric": { "name": "rps" }, "target": average(target) } });
    let object = |target: Value| {
        let about = json!({ "apiVersion": "apps/v1", "kind": "Deployment", "name": "door" });
        json!({ "type": "Object", "object": { "metric": { "name": "hits" }, "describedObject": about, "target": target } })
    };
    let external = |metric: Value, target: Value| json!({ "type": "External", "external": { "metric": metric, "target": target } });
    let (queues, lost) = (json!({ "name": "jobs" }), json!({ "name": "lost" }));
    let one_queue = json!({ "name": "jobs", "selector": { "matchLabels": { "name": "queue-a" } } });
    let cpu = &[resource("cpu", percent(50))];
    let paced = |select: &str| {
        let policy = |kind: &str, value: u32| json!({ "type": kind, "value": value, "periodSeconds": 600 });
        let rules = json!({ "stabilizationWindowSeconds": 0, "selectPolicy": select, "policies": [policy("Percent", 35), policy("Pods", 1)] });
        json!({ "scaleUp": rules, "scaleDown": rules })
    };
    vec![
        all(4, "800m", cpu),
        all(6, "100m", cpu),
        all(3, "540m", cpu),
        all(3, "560m", cpu),
        all(5, "380m", cpu),
        all(2, "4", cpu),
        all(3, "900m", &[]),
        all(3, "900m", &[resource("cpu", average("400m"))]),
        all(4, "600m", &[resource("memory", percent(40))]),
        all(5, "200m", &[resource("memory", average("700m"))]),
        all(3, "400m", &[container("a", percent(50))]),
        all(4, "400m", &[container("b", percent(50))]),
        all(3, "25", &[pods("12")]),
        all(6, "4", &[pods("10")]),
        all(3, "1", &[object(value("200"))]),
        all(5, "1", &[object(average("110"))]),
        all(2, "1", &[external(queues.clone(), value("40"))]),
        all(3, "1", &[external(queues.clone(), average("15"))]),
        all(6, "1", &[external(one_queue, average("10"))]),
        case(4, &[(2, "ready", "900m"), (2, "pending", "")], cpu),
        case(4, &[(3, "ready", "1500m"), (1, "pending", "")], cpu),
        case(8, &[(7, "ready", "100m"), (1, "ready", "")], cpu),
        case(4, &[(3, "ready", "100m"), (1, "ready", "")], &[resource("cpu", percent(150))]),
        case(4, &[(3, "ready", "1"), (1, "ready", "")], cpu),
        case(5, &[(4, "ready", "2"), (1, "ready", "")], &[pods("10")]),
        case(4, &[(3, "ready", "200m"), (1, "starting", "3"), (1, "failed", "5")], cpu),
        case(4, &[(3, "ready", "200m"), (1, "starting", "3")], &[resource("memory", percent(50))]),
        case(3, &[(2, "ready", "300m"), (1, "lapsed", "2")], cpu),
        case(3, &[(3, "unlimited", "900m")], cpu),
        all(4, "200m", &[cpu[0].clone(), external(queues, average("16"))]),
        all(4, "100m", &[cpu[0].clone(), external(lost.clone(), value("1"))]),
        all(3, "800m", &[cpu[0].clone(), external(lost, value("1"))]),
        Case { behavior: Value::Null, ..all(3, "4", cpu) },
        Case { behavior: Value::Null, ..all(4, "100m", cpu) },
        Case { behavior: paced("Max"), ..all(6, "2", cpu) },
        Case { behavior: paced("Min"), ..all(4, "2", cpu) },
        Case { behavior: paced("Max"), ..all(7, "50m", cpu) },
        Case { behavior: paced("Disabled"), ..all(3, "2", cpu) },
        Case { bounds: (1, 5), ..all(4, "2", cpu) },
        Case { bounds: (3, 9), ..all(5, "10m", cpu) },
        Case { bounds: (1, 2), ..all(4, "500m", cpu) },
        case(0, &[], cpu),
    ]
}

fn widgets() -> Value {
    let once = json!([{ "rule": "self.replicas == oldSelf.replicas || oldSelf.replicas == oldSelf.first" }]);
    let (number, text) = (json!({ "type": "integer" }), json!({ "type": "string" }));
    let spec = json!({ "type": "object", "properties": { "replicas": number, "first": number }, "x-kubernetes-validations": once });
    let status = json!({ "type": "object", "properties": { "replicas": number, "selector": text } });
    let scale = json!({ "specReplicasPath": ".spec.replicas", "statusReplicasPath": ".status.replicas", "labelSelectorPath": ".status.selector" });
    let version = json!({
        "name": "v1", "served": true, "storage": true, "subresources": { "scale": scale },
        "schema": { "openAPIV3Schema": { "type": "object", "properties": { "spec": spec, "status": status } } },
    });
    let names = json!({ "kind": "Widget", "plural": "widgets" });
    let spec = json!({ "group": "example.com", "scope": "Namespaced", "names": names, "versions": [version] });
    json!({ "metadata": { "name": "widgets.example.com" }, "spec": spec })
}

async fn add_pod(world: &World, name: &str, labels: Value, state: &str) {
    let requests = if state == "unlimited" { json!({}) } else { json!({ "cpu": "500m", "memory": "500m" }) };
    let containers =
        ["a", "b"].map(|name| json!({ "name": name, "image": "app", "resources": { "requests": requests } }));
    let spec = json!({ "schedulerName": "nobody", "containers": containers });
    world.add(PODS, json!({ "metadata": { "name": name, "labels": labels }, "spec": spec })).await;
    let (phase, ready, started, changed) = match state {
        "pending" => return,
        "failed" => ("Failed", "False", 3_600, 60),
        "starting" => ("Running", "False", 5, 5),
        "lapsed" => ("Running", "False", 3_600, 600),
        _ => ("Running", "True", 3_600, 3_500),
    };
    let ago = |seconds: i64| Timestamp(Clock::System.now().0 - Period::secs(seconds).as_millis()).to_string();
    let conditions = json!([{ "type": "Ready", "status": ready, "lastTransitionTime": ago(changed) }]);
    let status = json!({ "phase": phase, "startTime": ago(started), "conditions": conditions });
    world.change(PODS, &format!("{name}/status"), json!({ "status": status })).await;
}

async fn add_case(world: &World, number: usize, case: &Case) {
    for (group, (count, state, usage)) in case.pods.iter().enumerate() {
        let group = format!("case-{number}-{group}");
        for pod in 0..*count {
            add_pod(world, &format!("{group}-{pod}"), json!({ "case": number.to_string(), "group": group }), state)
                .await;
        }
        if !usage.is_empty() {
            world
                .load(&group, json!({ "pods": format!("group={group}"), "cpu": usage, "memory": usage, "rps": usage }))
                .await;
        }
    }
    for whose in ["theirs", "ours"] {
        let widget = json!({
            "apiVersion": "example.com/v1", "kind": "Widget", "metadata": { "name": format!("{whose}-{number}") },
            "spec": { "replicas": case.current, "first": case.current },
            "status": { "replicas": case.current, "selector": format!("case={number}") },
        });
        world.add(WIDGETS, widget).await;
    }
}

/// It is apart from the comparison, as kube-controller-manager takes up to 30 s to learn of a new kind.
pub(super) async fn set_up(world: &World) -> Vec<Case> {
    let crd = serde_json::from_value(widgets()).unwrap();
    world.sandbox.cluster().control_plane().install_crds(&[crd]).await.unwrap();
    world.load("door", json!({ "object": "deployments.apps/door", "hits": "330" })).await;
    world.load("queue-a", json!({ "jobs": "30" })).await;
    world.load("queue-b", json!({ "jobs": "60" })).await;
    let cases = cases();
    stream::iter(cases.iter().enumerate()).for_each_concurrent(8, |(number, case)| add_case(world, number, case)).await;
    cases
}

pub(super) async fn compare(world: &World, cases: &[Case]) {
    for (number, case) in cases.iter().enumerate() {
        let spec = |whose: &str| {
            let target =
                json!({ "apiVersion": "example.com/v1", "kind": "Widget", "name": format!("{whose}-{number}") });
            json!({ "scaleTargetRef": target, "minReplicas": case.bounds.0, "maxReplicas": case.bounds.1 })
        };
        let (mut theirs, mut own) = (spec("theirs"), spec("ours"));
        (theirs["metrics"], theirs["behavior"]) = (json!(case.metrics), case.behavior.clone());
        own["providers"] = json!([{ "name": "m", "metrics": { "metrics": case.metrics, "behavior": case.behavior } }]);
        world.add(HPAS, json!({ "metadata": { "name": format!("case-{number}") }, "spec": theirs })).await;
        world.add(AUTOSCALERS, ours("WorkloadAutoscaler", &format!("case-{number}"), own)).await;
    }

    let results = world.eventually("both have judged every case", async || {
        // In this order, since each writes its count before it says that it has judged.
        let (hpas, own) = (world.read(HPAS, "").await, world.read(AUTOSCALERS, "").await);
        let widgets = world.read(WIDGETS, "").await;
        let named = |list: &Value, name: String| {
            items(&list["items"]).iter().find(|item| item["metadata"]["name"] == name).unwrap().clone()
        };
        let result = |(number, case): (usize, &Case)| {
            let (hpa, own) = (named(&hpas, format!("case-{number}")), named(&own, format!("case-{number}")));
            let count =
                |whose: &str| named(&widgets, format!("{whose}-{number}"))["spec"]["replicas"].as_u64().unwrap();
            let has_tried = !["", "FailedGetScale"].contains(&reason(&hpa, "AbleToScale").as_str());
            let is_done = own["status"]["desiredReplicas"] == case.current || count("ours") != case.current;
            (has_tried && is_done).then(|| (case.current, count("theirs"), count("ours")))
        };
        cases.iter().enumerate().map(result).collect::<Option<Vec<_>>>()
    });
    let results = results.await;
    let differing: Vec<_> = results.iter().enumerate().filter(|(_, (_, theirs, own))| theirs != own).collect();
    assert!(differing.is_empty(), "(case, (from, Kubernetes, loadline)): {differing:?}");
    let changes: Vec<_> = results.iter().filter(|(from, to, _)| from != to).collect();
    assert!(changes.len() >= 30 && changes.iter().collect::<BTreeSet<_>>().len() >= 15, "{results:?}");

    for collection in [HPAS, AUTOSCALERS] {
        for number in 0..cases.len() {
            world.remove(collection, &format!("case-{number}")).await;
        }
    }
}
