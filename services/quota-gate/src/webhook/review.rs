//! What the webhook changes in a new pod.

use k8s_openapi::ByteString;
use loadline_cluster::{claimed_tenant, tenant_toleration};
use loadline_model::{
    Cluster, keys,
    tenancy::{ExemptNamespaces, PodIdentity},
};
use serde::Deserialize;
use serde_json::{Value, json};

/// Only the fields that matter are decoded. A review that fails to decode lets its pod by, and a pod's author can nest
/// other fields beyond any limit.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Review {
    request: Request,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Request {
    uid: String,
    operation: String,
    kind: Value,
    namespace: String,
    object: Option<Pod>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Pod {
    metadata: Metadata,
    spec: Option<Spec>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Metadata {
    labels: Value,
    annotations: Value,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    node_name: Option<String>,
    tolerations: Option<Vec<Value>>,
    scheduling_gates: Option<Vec<Value>>,
}

#[derive(Clone, Copy)]
pub(super) struct Rules<'a> {
    pub(super) gate: bool,
    pub(super) cluster: &'a Cluster,
    pub(super) identity: Option<&'a PodIdentity>,
    pub(super) exempt: &'a ExemptNamespaces,
}

/// The answer to an `AdmissionReview`. It never refuses a pod.
pub(super) fn answer(Review { request }: &Review, rules: Rules<'_>) -> Value {
    let mut response = json!({ "uid": request.uid, "allowed": true });
    let steps = patch(request, rules);
    if !steps.is_empty() {
        response["patchType"] = "JSONPatch".into();
        response["patch"] = json!(ByteString(json!(steps).to_string().into_bytes()));
    }
    json!({ "apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response })
}

fn patch(request: &Request, Rules { gate, cluster, identity, exempt }: Rules<'_>) -> Vec<Value> {
    let Some(Pod { metadata, spec: Some(spec) }) = &request.object else { return Vec::new() };
    if request.operation != "CREATE" || request.kind["kind"] != "Pod" || exempt.contains(&request.namespace) {
        return Vec::new();
    }
    let mut steps = Vec::new();

    let meta = || serde_json::from_value(json!({ "labels": metadata.labels, "annotations": metadata.annotations }));
    let claimed = identity.and_then(|keys| claimed_tenant(&meta().ok()?, keys));
    let id = claimed.as_ref().unwrap_or_else(|| cluster.tenants.of_namespace(&request.namespace));
    // A longer name is no legal value, and the API server would refuse the pod for it.
    if let Some(tenant) = cluster.tenants.get(id).filter(|tenant| tenant.name.len() <= 63) {
        steps.extend(append("tolerations", spec.tolerations.as_deref(), tenant_toleration(&tenant.name)));
    }
    // A pod with a node may not have a gate.
    if gate && spec.node_name.as_ref().is_none_or(String::is_empty) {
        steps.extend(append("schedulingGates", spec.scheduling_gates.as_deref(), json!({ "name": keys::BUDGET_GATE })));
    }
    steps
}

/// The step that adds an item to a list of the spec, unless it is there.
fn append(field: &str, list: Option<&[Value]>, item: Value) -> Option<Value> {
    match list {
        Some(list) if list.contains(&item) => None,
        Some(_) => Some(json!({ "op": "add", "path": format!("/spec/{field}/-"), "value": item })),
        None => Some(json!({ "op": "add", "path": format!("/spec/{field}"), "value": [item] })),
    }
}

#[cfg(test)]
mod tests {
    use loadline_model::{
        Object,
        tenancy::{Tenant, TenantId},
    };

    use super::*;

    fn steps(namespace: &str, pod: Value, identity: Option<&PodIdentity>) -> Vec<Value> {
        let mut cluster = Cluster::default();
        for name in ["shop", "lab"] {
            let id = TenantId::new("acme", name);
            cluster.insert(Object::Tenant(
                Tenant { name: name.into(), id, namespaces: vec![name.into()], ..Tenant::default() }.into(),
            ));
        }
        let request =
            json!({ "operation": "CREATE", "kind": { "kind": "Pod" }, "namespace": namespace, "object": pod });
        let exempt = &ExemptNamespaces(["monitoring".to_owned()].into());
        patch(
            &serde_json::from_str(&request.to_string()).unwrap(),
            Rules { gate: true, cluster: &cluster, identity, exempt },
        )
    }

    #[test]
    fn the_gate_is_added_once_and_beside_others() {
        let added = |gates: Value| steps("other", json!({ "spec": { "schedulingGates": gates } }), None);
        let ours = json!({ "name": "loadline.dev/budget" });
        assert_eq!(added(Value::Null), [json!({ "op": "add", "path": "/spec/schedulingGates", "value": [ours] })]);
        assert_eq!(
            added(json!([{ "name": "theirs" }])),
            [json!({ "op": "add", "path": "/spec/schedulingGates/-", "value": ours })]
        );
        assert!(added(json!([ours])).is_empty());
    }

    #[test]
    fn bound_and_exempt_pods_get_no_gate_and_no_pod_gets_no_patch() {
        for (namespace, pod) in [
            ("other", json!({ "spec": { "nodeName": "n" } })),
            ("kube-system", json!({ "spec": {} })),
            ("monitoring", json!({ "spec": {} })),
            ("other", Value::Null),
        ] {
            assert!(steps(namespace, pod.clone(), None).is_empty(), "{pod}");
        }
    }

    #[test]
    fn neither_a_priority_nor_an_owner_keeps_the_gate_off() {
        let daemon = json!({ "ownerReferences": [{ "kind": "DaemonSet", "controller": true }] });
        for pod in [json!({ "spec": { "priority": 2_000_001_000 } }), json!({ "metadata": daemon, "spec": {} })] {
            assert_eq!(steps("other", pod.clone(), None).len(), 1, "{pod}");
        }
    }

    #[test]
    fn a_pod_with_deeply_nested_fields_gets_the_gate() {
        let nested = (0..200).fold(json!({}), |inner, _| json!({ "f:a": inner }));
        let pod = json!({ "metadata": { "managedFields": [{ "fieldsV1": nested }] }, "spec": {} });
        assert_eq!(steps("other", pod, None).len(), 1);
    }

    #[test]
    fn the_toleration_follows_the_namespace_unless_pods_are_trusted() {
        let pod = json!({ "metadata": { "labels": { keys::ORG: "acme", keys::PROJECT: "lab" } }, "spec": {} });
        let keys = PodIdentity { org_key: keys::ORG.into(), project_key: keys::PROJECT.into() };
        assert_eq!(steps("shop", pod.clone(), None)[0]["value"][0]["value"], "shop");
        assert_eq!(steps("shop", pod, Some(&keys))[0]["value"][0]["value"], "lab");
    }
}
