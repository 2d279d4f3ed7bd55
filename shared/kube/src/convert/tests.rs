//! Tests of the conversion from Kubernetes objects to loadline's types.

use std::collections::BTreeMap;

use loadline_types::{Placement, Pod, PodRole, PodShape, Pool, Resources, Selector, Timestamp, encoded_len};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::convert;

const START: &str = "2027-01-01T00:00:00Z";
const STARTED: Timestamp = Timestamp(1_798_761_600_000);

fn typed<T: DeserializeOwned>(value: Value) -> T {
    serde_json::from_value(value).unwrap()
}

fn pod(value: Value) -> (Pod, PodShape) {
    convert::pod(&typed(value)).unwrap()
}

fn cpu(amount: &str) -> Value {
    json!({ "name": "main", "resources": { "requests": { "cpu": amount } } })
}

fn owned_by(version: &str, kind: &str) -> Value {
    json!([{ "apiVersion": version, "kind": kind, "name": "db", "uid": "1", "controller": true }])
}

fn many_values() -> Vec<String> {
    (0..20_000).map(|index| format!("value-{index:025}")).collect()
}

fn many_labels() -> Value {
    many_values().into_iter().map(|key| (key, json!("x"))).collect()
}

#[test]
fn a_sidecar_adds_to_the_init_containers_after_it_and_overhead_comes_on_top() {
    let mut sidecar = cpu("500m");
    sidecar["restartPolicy"] = "Always".into();
    let spec = json!({
        "initContainers": [cpu("2"), sidecar, cpu("1800m")],
        "containers": [cpu("1"), cpu("250m")],
        "overhead": { "cpu": "100m" },
    });
    assert_eq!(pod(json!({ "spec": spec })).1.requests.get("cpu"), 2_400);
}

#[test]
fn a_limit_stands_in_for_a_missing_request_but_not_for_zero() {
    let resources = json!({ "requests": { "cpu": "0" }, "limits": { "cpu": "2", "memory": "1e30" } });
    let (_, shape) = pod(json!({ "spec": { "containers": [{ "resources": resources }] } }));
    assert_eq!(shape.requests, Resources::from_iter([("memory", i64::MAX)]));
}

#[test]
fn a_pod_level_limit_counts_only_where_no_container_requests() {
    let spec = json!({ "containers": [cpu("1")], "resources": { "limits": { "cpu": "4", "memory": "1Ki" } } });
    assert_eq!(pod(json!({ "spec": spec })).1.requests, Resources::from_iter([("cpu", 1_000), ("memory", 1_024)]));
}

#[test]
fn a_resize_reserves_the_larger_amount_unless_it_is_infeasible() {
    let reserved = |wanted: &str, reason: &str| {
        let status = json!({
            "containerStatuses": [{ "name": "main", "resources": { "requests": { "cpu": "2" } } }],
            "conditions": [{ "type": "PodResizePending", "status": "True", "reason": reason }],
        });
        pod(json!({ "spec": { "nodeName": "n", "containers": [cpu(wanted)] }, "status": status })).1.requests.get("cpu")
    };
    assert_eq!(
        [reserved("1", "Deferred"), reserved("3", "Deferred"), reserved("3", "Infeasible")],
        [2_000, 3_000, 2_000]
    );
}

#[test]
fn only_the_schedulers_refusal_makes_a_pod_pending() {
    let placement = |reason: &str| {
        let verdict =
            json!({ "type": "PodScheduled", "status": "False", "reason": reason, "lastTransitionTime": START });
        pod(json!({ "status": { "conditions": [verdict] } })).0.placement
    };
    assert_eq!(placement("Unschedulable"), Placement::Waiting { since: STARTED });
    assert_eq!(placement("SchedulerError"), Placement::Undecided);
    assert!(convert::pod(&typed(json!({ "status": { "phase": "Failed" } }))).is_none());
}

#[test]
fn replicas_share_a_shape_that_holds_no_secret() {
    let replica = |kind: &str, name: &str| {
        let term = json!({ "matchFields": [{ "key": "metadata.name", "operator": "In", "values": [name] }] });
        let pinned = json!({ "requiredDuringSchedulingIgnoredDuringExecution": { "nodeSelectorTerms": [term] } });
        pod(json!({
            "metadata": {
                "name": name,
                "labels": { convert::POD_NAME: name, convert::POD_INDEX: name, convert::JOB_INDEX: name },
                "annotations": { "note": "secret" },
                "ownerReferences": owned_by("apps/v1", kind),
            },
            "spec": {
                "containers": [{ "image": "secret", "command": ["secret"], "env": [{ "name": "A", "value": "secret" }] }],
                "affinity": { "nodeAffinity": if kind == "DaemonSet" { pinned } else { Value::Null } },
            },
        }))
    };
    for kind in ["StatefulSet", "DaemonSet"] {
        let (first, second) = (replica(kind, "a"), replica(kind, "b"));
        assert_eq!(first.0.shape, second.0.shape);
        assert_eq!(first.0.own_labels.len(), 3);
        assert!(!format!("{first:?}").contains("secret"));
    }
}

#[test]
fn another_projects_controller_is_not_taken_for_kubernetes_own() {
    let (_, shape) = pod(json!({ "metadata": { "ownerReferences": owned_by("apps.kruise.io/v1", "DaemonSet") } }));
    assert_eq!((shape.owner.unwrap().kind.as_str(), shape.role), ("DaemonSet.apps.kruise.io", PodRole::Daemon));
}

#[test]
fn the_most_protective_annotation_wins() {
    let (autoscaler, karpenter) = ("cluster-autoscaler.kubernetes.io/safe-to-evict", "karpenter.sh/do-not-disrupt");
    let until = |annotations: Value, kind: &str| {
        let metadata = json!({ "annotations": annotations, "ownerReferences": owned_by("apps/v1", kind) });
        pod(json!({ "metadata": metadata, "status": { "startTime": START } })).0.protection.map(|found| found.until)
    };
    assert_eq!(until(json!({ autoscaler: "true", karpenter: "true" }), "ReplicaSet"), Some(None));
    assert_eq!(until(json!({ karpenter: "1s" }), "ReplicaSet"), Some(Some(Timestamp(STARTED.0 + 1_000))));
    assert_eq!(until(json!({ karpenter: "1s", autoscaler: "on-completion" }), "ReplicaSet"), Some(None));
    assert_eq!(until(json!({ "loadline.dev/do-not-disrupt": "yes" }), "ReplicaSet"), Some(None));
    assert_eq!(until(json!({ "loadline.dev/do-not-disrupt": "false", karpenter: "soon" }), "ReplicaSet"), None);
    assert_eq!(until(json!({ autoscaler: "false" }), "DaemonSet"), None);
    assert_eq!(until(json!({ karpenter: "true" }), "DaemonSet"), Some(None));
}

#[test]
fn local_volumes_count_unless_they_are_in_memory_or_accepted() {
    let at_risk = |accepted: &str| {
        let annotations = json!({ "cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes": accepted });
        let volumes = json!([
            { "name": "a", "hostPath": { "path": "/" } },
            { "name": "b", "emptyDir": {} },
            { "name": "c", "emptyDir": { "medium": "Memory" } },
        ]);
        let (_, shape) = pod(json!({ "metadata": { "annotations": annotations }, "spec": { "volumes": volumes } }));
        (shape.host_path, shape.empty_dir)
    };
    assert_eq!([at_risk(""), at_risk("a"), at_risk("a, b")], [(true, true), (false, true), (false, false)]);
}

#[test]
fn what_cannot_be_modelled_names_its_field() {
    let why = |spec: Value| pod(json!({ "spec": spec })).1.unsupported.unwrap_or_default();
    assert_eq!(why(json!({ "schedulerName": "loadline" })), "");
    assert_eq!(pod(json!({ "spec": { "schedulerName": "volcano" } })).1.scheduler.as_deref(), Some("volcano"));
    assert!(why(json!({ "resourceClaims": [{ "name": "gpu" }] })).starts_with("spec.resourceClaims"));
    assert!(why(json!({ "tolerations": [{}, { "operator": "Gt" }] })).starts_with("spec.tolerations[1]"));
    assert!(why(json!({ "volumes": [{ "name": "a", "iscsi": {} }] })).starts_with("spec.volumes[0].iscsi"));
}

#[test]
fn a_cordon_deadline_counts_only_with_its_cordon_and_an_unreadable_one_has_expired() {
    let deadlines = |cordoned: bool, time: &str| {
        let annotations = json!({ "loadline.dev/held-until": time, "loadline.dev/removing-until": time });
        let taints =
            if cordoned { json!([{ "key": "loadline.dev/removing", "effect": "NoSchedule" }]) } else { json!([]) };
        let spec = json!({ "unschedulable": cordoned, "taints": taints });
        let node = convert::node(&typed(json!({ "metadata": { "annotations": annotations }, "spec": spec })));
        [node.cordoned_until, node.removal_taint_expires_at]
    };
    assert_eq!(deadlines(true, START), [Some(STARTED); 2]);
    assert_eq!(deadlines(true, "soon"), [Some(Timestamp(0)); 2]);
    assert_eq!(deadlines(false, START), [None; 2]);
}

#[test]
fn a_pdb_allows_nothing_while_its_status_is_behind() {
    let allowed = |generation: i64| {
        let status =
            json!({ "observedGeneration": 1, "disruptionsAllowed": 2, "currentHealthy": 3, "desiredHealthy": 1 });
        let budget =
            convert::disruption_budget(&typed(json!({ "metadata": { "generation": generation }, "status": status })));
        (budget.allowed, budget.frees_unready)
    };
    assert_eq!([allowed(1), allowed(2)], [(2, true), (0, false)]);
}

#[test]
fn a_job_wants_only_the_pods_that_it_still_needs() {
    let wanted = |spec: Value, status: Value| convert::job(&typed(json!({ "spec": spec, "status": status }))).desired;
    assert_eq!(wanted(json!({ "parallelism": 5, "completions": 8 }), json!({ "succeeded": 6 })), 2);
    assert_eq!(wanted(json!({ "parallelism": 5, "suspend": true }), json!({})), 0);
    assert_eq!(wanted(json!({}), json!({ "conditions": [{ "type": "Failed", "status": "True" }] })), 0);
}

#[test]
fn an_oversized_pod_keeps_its_requests_owner_and_protection() {
    let term = json!({ "matchExpressions": [{ "key": "a", "operator": "In", "values": many_values() }] });
    let nodes = json!({ "requiredDuringSchedulingIgnoredDuringExecution": { "nodeSelectorTerms": [term] } });
    let (pod, shape) = pod(json!({
        "metadata": { "annotations": { "karpenter.sh/do-not-disrupt": "true" }, "ownerReferences": owned_by("apps/v1", "ReplicaSet") },
        "spec": { "containers": [cpu("1")], "affinity": { "nodeAffinity": nodes } },
    }));
    assert!(encoded_len(&(&pod, &shape)) < 64_000);
    assert!(shape.unsupported.as_ref().unwrap().starts_with("spec.affinity.nodeAffinity is too large"));
    assert!(pod.protection.is_some() && shape.owner.is_some() && pod.shape == shape.id());
    assert_eq!(shape.requests.get("cpu"), 1_000);
}

#[test]
fn other_oversized_objects_are_cut_down_in_the_cautious_direction() {
    let mut labels = many_labels();
    labels["loadline.dev/pool"] = "general".into();
    let node = convert::node(&typed(json!({ "metadata": { "labels": labels } })));
    assert!(node.protection.is_some() && node.taints[0].repels(&[]) && node.label("loadline.dev/pool").is_some());

    let set =
        convert::daemon_set(&typed(json!({ "spec": { "template": { "spec": { "nodeSelector": many_labels() } } } })));
    assert!(set.shape.node_selector.is_empty() && !node.taints[0].repels(&set.shape.tolerations));

    let budget =
        json!({ "spec": { "selector": { "matchLabels": many_labels() } }, "status": { "disruptionsAllowed": 1 } });
    let budget = convert::disruption_budget(&typed(budget));
    assert_eq!((&budget.selector, budget.allowed), (&Some(Selector::default()), 0));

    let topologies = json!([{ "matchLabelExpressions": [{ "key": "zone", "values": many_values() }] }]);
    let class = convert::storage_class(&typed(json!({ "allowedTopologies": topologies })));
    assert!(matches!(&class.allowed_topologies[..], [only] if !only.matches("n", &node.labels)));

    let namespace = convert::namespace(&typed(json!({ "metadata": { "labels": many_labels() } })));
    let own = |kind: &str, spec: Value| json!({ "apiVersion": "loadline.dev/v1alpha1", "kind": kind, "metadata": {}, "spec": spec });
    let pool = convert::pool(&typed(own("CapacityPool", json!({ "sizes": many_values() }))));
    let sizes: Vec<_> = many_values().iter().map(|name| json!({ "name": name })).collect();
    let catalog = convert::catalog(&typed(own("SizeCatalog", json!({ "sizes": sizes }))));
    assert!(pool.invalid.is_some() && catalog.invalid.is_some() && pool.max_nodes == Pool::default().max_nodes);
    for bytes in [encoded_len(&node), encoded_len(&namespace), encoded_len(&(set, budget, class, pool, catalog))] {
        assert!(bytes < 64_000, "{bytes}");
    }
}

#[test]
fn a_flood_of_labels_leaves_a_node_those_of_kubernetes_and_of_any_cloud() {
    let kept = ["topology.kubernetes.io/zone", "doks.digitalocean.com/node-id", "z.example.com/pool"];
    let flood = (0..2_000).map(|n| format!("feature.node.kubernetes.io/feature-{n}"));
    let labels: BTreeMap<_, _> = flood.chain(kept.map(String::from)).map(|key| (key, "true")).collect();
    let node = convert::node(&typed(json!({ "metadata": { "labels": labels } })));
    assert!(node.labels.len() < labels.len());
    assert_eq!(kept.map(|key| node.label(key)), [Some("true"); 3]);
}

#[test]
fn a_pod_that_passes_for_a_daemon_sets_is_known_to_keep_its_node() {
    let keeps = |protected: &str| {
        let annotations = json!({ "cluster-autoscaler.kubernetes.io/daemonset-pod": "true", "loadline.dev/do-not-disrupt": protected });
        pod(json!({ "metadata": { "annotations": annotations }, "spec": { "containers": [cpu("1")] } })).1.keeps_node
    };
    assert_eq!(["true", "false"].map(keeps), [true, false]);
}

#[test]
fn only_the_clusters_own_csi_controller_may_lose_its_empty_dir_and_go_down() {
    let is_free = |namespace: &str, container: &str| {
        let spec = json!({ "containers": [{ "name": container }], "volumes": [{ "name": "socket", "emptyDir": {} }] });
        let (_, shape) = pod(json!({ "metadata": { "namespace": namespace }, "spec": spec }));
        (!shape.empty_dir, shape.accepts_downtime())
    };
    assert_eq!(is_free("kube-system", "csi-provisioner"), (true, true));
    assert_eq!([is_free("shop", "csi-provisioner"), is_free("kube-system", "prometheus")], [(false, false); 2]);
}
