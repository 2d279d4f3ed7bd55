//! What the webhook changes in a new pod.

use k8s_openapi::ByteString;
use loadline_cluster::claimed_tenant;
use loadline_model::{Cluster, keys, tenancy::PodIdentity};
use serde_json::{Value, json};

/// `system-cluster-critical`.
const CRITICAL: i64 = 2_000_000_000;

/// The answer to an `AdmissionReview`. It never refuses a pod.
pub(super) fn answer(review: &Value, gate: bool, cluster: &Cluster, identity: Option<&PodIdentity>) -> Value {
    let request = &review["request"];
    let mut response = json!({ "uid": request["uid"], "allowed": true });
    let steps = patch(request, gate, cluster, identity);
    if !steps.is_empty() {
        response["patchType"] = "JSONPatch".into();
        response["patch"] = json!(ByteString(json!(steps).to_string().into_bytes()));
    }
    json!({ "apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response })
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

fn patch(request: &Value, gate: bool, cluster: &Cluster, identity: Option<&PodIdentity>) -> Vec<Value> {
    let (meta, spec) = (&request["object"]["metadata"], &request["object"]["spec"]);
    let namespace = request["namespace"].as_str().unwrap_or_default();
    if request["operation"] != "CREATE"
        || request["kind"]["kind"] != "Pod"
        || !spec.is_object()
        || namespace == "kube-system"
    {
        return Vec::new();
    }
    let append = |field: &str, item: Value| match &spec[field] {
        Value::Array(_) => json!({ "op": "add", "path": format!("/spec/{field}/-"), "value": item }),
        _ => json!({ "op": "add", "path": format!("/spec/{field}"), "value": [item] }),
    };
    let mut steps = Vec::new();

    let claimed = identity.and_then(|keys| claimed_tenant(&serde_json::from_value(meta.clone()).ok()?, keys));
    let id = claimed.as_ref().unwrap_or_else(|| cluster.tenants.of_namespace(namespace));
    // A longer name is no legal value, and the API server would refuse the pod for it.
    if let Some(tenant) = cluster.tenants.get(id).filter(|tenant| tenant.name.len() <= 63) {
        let toleration =
            json!({ "key": keys::TENANT, "operator": "Equal", "value": tenant.name, "effect": "NoSchedule" });
        steps.extend((!items(&spec["tolerations"]).contains(&toleration)).then(|| append("tolerations", toleration)));
    }

    // A pod with a node may not have a gate.
    let exempt = spec["nodeName"].as_str().is_some_and(|node| !node.is_empty())
        || spec["priority"].as_i64().is_some_and(|priority| priority >= CRITICAL)
        || items(&meta["ownerReferences"])
            .iter()
            .any(|owner| owner["controller"] == true && owner["kind"] == "DaemonSet");
    if gate && !exempt && items(&spec["schedulingGates"]).iter().all(|gate| gate["name"] != keys::BUDGET_GATE) {
        steps.push(append("schedulingGates", json!({ "name": keys::BUDGET_GATE })));
    }
    steps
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
        patch(
            &json!({ "operation": "CREATE", "kind": { "kind": "Pod" }, "namespace": namespace, "object": pod }),
            true,
            &cluster,
            identity,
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
    fn bound_critical_daemon_and_system_pods_get_no_gate_and_nonsense_is_let_by() {
        let daemon = json!({ "ownerReferences": [{ "kind": "DaemonSet", "controller": true }] });
        for (namespace, pod) in [
            ("other", json!({ "spec": { "nodeName": "n" } })),
            ("other", json!({ "spec": { "priority": CRITICAL } })),
            ("other", json!({ "metadata": daemon, "spec": {} })),
            ("kube-system", json!({ "spec": {} })),
            ("other", json!(7)),
        ] {
            assert!(steps(namespace, pod.clone(), None).is_empty(), "{pod}");
        }
    }

    #[test]
    fn the_toleration_follows_the_namespace_unless_pods_are_trusted() {
        let pod = json!({ "metadata": { "labels": { keys::ORG: "acme", keys::PROJECT: "lab" } }, "spec": {} });
        let keys = PodIdentity { org_key: keys::ORG.into(), project_key: keys::PROJECT.into() };
        assert_eq!(steps("shop", pod.clone(), None)[0]["value"][0]["value"], "shop");
        assert_eq!(steps("shop", pod, Some(&keys))[0]["value"][0]["value"], "lab");
    }
}
