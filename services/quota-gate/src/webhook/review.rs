//! Answers an `AdmissionReview` with the JSON patch for a new pod.

use json_patch::{AddOperation, Patch, PatchOperation, jsonptr::PointerBuf};
use k8s_openapi::api::core::v1 as core;
use kube::core::{
    DynamicObject, ObjectMeta,
    admission::{AdmissionRequest, AdmissionResponse, AdmissionReview, Operation},
};
use loadline_kube::{claimed_tenant, tenant_toleration};
use loadline_types::{
    Cluster, keys,
    tenant::{ExemptNamespaces, PodIdentity},
};
use serde::{Deserialize, Deserializer};
use serde_json::{Value, json};

pub(super) type Review = AdmissionReview<Pod>;

/// Only the fields that matter are decoded. A review that fails to decode leaves its pod ungated, and a pod's
/// author can nest other fields beyond any limit.
#[derive(Default, Deserialize, kube::Resource)]
#[resource(inherit = core::Pod)]
#[serde(default)]
pub(super) struct Pod {
    #[serde(deserialize_with = "labels_and_annotations")]
    metadata: ObjectMeta,
    spec: Option<Spec>,
}

fn labels_and_annotations<'de, D: Deserializer<'de>>(deserializer: D) -> Result<ObjectMeta, D::Error> {
    #[derive(Default, Deserialize)]
    #[serde(default)]
    struct Metadata {
        labels: Value,
        annotations: Value,
    }
    let Metadata { labels, annotations } = Metadata::deserialize(deserializer)?;
    Ok(serde_json::from_value(json!({ "labels": labels, "annotations": annotations })).unwrap_or_default())
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    node_name: Option<String>,
    tolerations: Option<Vec<Value>>,
    scheduling_gates: Option<Vec<Value>>,
}

#[derive(Clone, Copy)]
pub(super) struct PatchRules<'a> {
    pub(super) gate: bool,
    pub(super) cluster: &'a Cluster,
    pub(super) identity: Option<&'a PodIdentity>,
    pub(super) exempt: &'a ExemptNamespaces,
}

/// The answer to an `AdmissionReview`. It never refuses a pod.
pub(super) fn answer(review: Review, rules: PatchRules<'_>) -> AdmissionReview<DynamicObject> {
    let request: AdmissionRequest<Pod> = match review.try_into() {
        Ok(request) => request,
        Err(error) => return AdmissionResponse::invalid(error).into_review(),
    };
    let (allowed, operations) = (AdmissionResponse::from(&request), patch(&request, rules));
    if operations.is_empty() {
        return allowed.into_review();
    }
    allowed.clone().with_patch(Patch(operations)).unwrap_or(allowed).into_review()
}

fn patch(
    request: &AdmissionRequest<Pod>,
    PatchRules { gate, cluster, identity, exempt }: PatchRules<'_>,
) -> Vec<PatchOperation> {
    let Some(Pod { metadata, spec: Some(spec) }) = &request.object else { return Vec::new() };
    let namespace = request.namespace.as_deref().unwrap_or_default();
    if request.operation != Operation::Create || request.kind.kind != "Pod" || exempt.contains(namespace) {
        return Vec::new();
    }
    let mut operations = Vec::new();

    let claimed = identity.and_then(|keys| claimed_tenant(metadata, keys));
    let id = claimed.as_ref().unwrap_or_else(|| cluster.tenants.of_namespace(namespace));
    // A longer name is no legal value, and the API server would refuse the pod for it.
    if let Some(tenant) = cluster.tenants.get(id).filter(|tenant| tenant.name.len() <= 63) {
        operations.extend(append("tolerations", spec.tolerations.as_deref(), tenant_toleration(&tenant.name)));
    }
    // A pod with a node may not have a gate.
    if gate && spec.node_name.as_ref().is_none_or(String::is_empty) {
        operations.extend(append(
            "schedulingGates",
            spec.scheduling_gates.as_deref(),
            json!({ "name": keys::BUDGET_GATE }),
        ));
    }
    operations
}

/// The operation that adds an item to a list of the spec, unless it is there.
fn append(field: &str, list: Option<&[Value]>, item: Value) -> Option<PatchOperation> {
    let (path, value) = match list {
        Some(list) if list.contains(&item) => return None,
        Some(_) => (PointerBuf::from_tokens(["spec", field, "-"]), item),
        None => (PointerBuf::from_tokens(["spec", field]), json!([item])),
    };
    Some(PatchOperation::Add(AddOperation { path, value }))
}

#[cfg(test)]
mod tests {
    use loadline_types::{
        Object,
        tenant::{Tenant, TenantId},
    };

    use super::*;

    fn operations(namespace: &str, pod: Value, identity: Option<&PodIdentity>) -> Vec<Value> {
        let mut cluster = Cluster::default();
        for name in ["shop", "lab"] {
            let id = TenantId::new("acme", name);
            cluster.insert(Object::Tenant(
                Tenant { name: name.into(), id, namespaces: vec![name.into()], ..Tenant::default() }.into(),
            ));
        }
        let request = json!({
            "uid": "42",
            "operation": "CREATE",
            "kind": { "group": "", "version": "v1", "kind": "Pod" },
            "resource": { "group": "", "version": "v1", "resource": "pods" },
            "userInfo": {},
            "namespace": namespace,
            "object": pod,
        });
        let review = json!({ "apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request });
        let exempt = &ExemptNamespaces(["monitoring".to_owned()].into());
        let rules = PatchRules { gate: true, cluster: &cluster, identity, exempt };
        let response = answer(serde_json::from_str(&review.to_string()).unwrap(), rules).response.unwrap();
        assert_eq!((response.uid.as_str(), response.allowed), ("42", true));
        response.patch.map_or_else(Vec::new, |patch| serde_json::from_slice(&patch).unwrap())
    }

    #[test]
    fn the_gate_is_added_once_and_beside_others() {
        let added = |gates: Value| operations("other", json!({ "spec": { "schedulingGates": gates } }), None);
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
            assert!(operations(namespace, pod.clone(), None).is_empty(), "{pod}");
        }
    }

    #[test]
    fn neither_a_priority_nor_an_owner_keeps_the_gate_off() {
        let daemon = json!({ "ownerReferences": [{ "kind": "DaemonSet", "controller": true }] });
        for pod in [json!({ "spec": { "priority": 2_000_001_000 } }), json!({ "metadata": daemon, "spec": {} })] {
            assert_eq!(operations("other", pod.clone(), None).len(), 1, "{pod}");
        }
    }

    #[test]
    fn a_pod_with_deeply_nested_fields_gets_the_gate() {
        let nested = (0..200).fold(json!({}), |inner, _| json!({ "f:a": inner }));
        let pod = json!({ "metadata": { "managedFields": [{ "fieldsV1": nested }] }, "spec": {} });
        assert_eq!(operations("other", pod, None).len(), 1);
    }

    #[test]
    fn the_toleration_follows_the_namespace_unless_pods_are_trusted() {
        let pod = json!({ "metadata": { "labels": { keys::ORG: "acme", keys::PROJECT: "lab" } }, "spec": {} });
        let keys = PodIdentity { org_key: keys::ORG.into(), project_key: keys::PROJECT.into() };
        assert_eq!(operations("shop", pod.clone(), None)[0]["value"][0]["value"], "shop");
        assert_eq!(operations("shop", pod, Some(&keys))[0]["value"][0]["value"], "lab");
    }
}
