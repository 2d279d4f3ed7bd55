//! The API server, with objects as JSON. Those that have a namespace are in `default`, unless they name another.

use std::collections::BTreeSet;

use kube::{
    Api, Client,
    api::{ApiResource, DeleteParams, DynamicObject, GroupVersionKind, ListParams, Patch, PatchParams, PostParams},
};
use serde_json::{Value, json};

/// Kind, API group, version, and whether it has a namespace.
const KINDS: [(&str, &str, &str, bool); 19] = [
    ("Pod", "", "v1", true),
    ("Node", "", "v1", false),
    ("Service", "", "v1", true),
    ("Event", "", "v1", true),
    ("Namespace", "", "v1", false),
    ("PersistentVolume", "", "v1", false),
    ("PersistentVolumeClaim", "", "v1", true),
    ("Deployment", "apps", "v1", true),
    ("ReplicaSet", "apps", "v1", true),
    ("StatefulSet", "apps", "v1", true),
    ("DaemonSet", "apps", "v1", true),
    ("PodDisruptionBudget", "policy", "v1", true),
    ("ValidatingAdmissionPolicy", "admissionregistration.k8s.io", "v1", false),
    ("ValidatingAdmissionPolicyBinding", "admissionregistration.k8s.io", "v1", false),
    ("ResourceClaimTemplate", "resource.k8s.io", "v1", true),
    ("MachineDeployment", "cluster.x-k8s.io", "v1beta2", true),
    ("Machine", "cluster.x-k8s.io", "v1beta2", true),
    ("CapacityPool", "loadline.dev", "v1alpha1", false),
    ("SizeCatalog", "loadline.dev", "v1alpha1", false),
];

pub struct Kube {
    pub client: Client,
}

/// A Kubernetes Event that loadline wrote.
#[derive(Debug, PartialEq, Eq)]
pub struct KubeEvent {
    pub object: String,
    pub reason: String,
    pub message: String,
}

pub fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}

pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// Of a pod or a node. One that is being deleted is not.
pub fn is_ready(object: &Value) -> bool {
    object["metadata"]["deletionTimestamp"].is_null()
        && items(&object["status"]["conditions"])
            .iter()
            .any(|condition| condition["type"] == "Ready" && condition["status"] == "True")
}

fn taints(node: &Value) -> Vec<String> {
    items(&node["spec"]["taints"]).iter().map(|taint| text(&taint["key"])).collect()
}

impl Kube {
    pub(crate) fn new(client: Client) -> Self {
        Self { client }
    }

    pub fn api(&self, kind: &str) -> Api<DynamicObject> {
        self.api_in("default", kind).0
    }

    fn api_in(&self, namespace: &str, kind: &str) -> (Api<DynamicObject>, ApiResource) {
        let (_, group, version, namespaced) = KINDS.into_iter().find(|known| known.0 == kind).expect(kind);
        let (client, resource) =
            (self.client.clone(), ApiResource::from_gvk(&GroupVersionKind::gvk(group, version, kind)));
        let api = if namespaced {
            Api::namespaced_with(client, namespace, &resource)
        } else {
            Api::all_with(client, &resource)
        };
        (api, resource)
    }

    /// The object needs no `apiVersion`.
    pub async fn create(&self, object: impl Into<Value>) {
        let mut object = object.into();
        let namespace = object["metadata"]["namespace"].as_str().unwrap_or("default");
        let (api, resource) = self.api_in(namespace, &text(&object["kind"]));
        object["apiVersion"] = resource.api_version.into();
        api.create(&PostParams::default(), &serde_json::from_value(object).unwrap()).await.unwrap();
    }

    /// As a JSON merge patch.
    pub async fn patch(&self, kind: &str, name: &str, patch: Value) {
        self.api(kind).patch(name, &PatchParams::default(), &Patch::Merge(patch)).await.unwrap();
    }

    pub async fn delete(&self, kind: &str, name: &str) {
        self.api(kind).delete(name, &DeleteParams::background()).await.unwrap();
    }

    pub async fn get(&self, kind: &str, name: &str) -> Value {
        json!(self.api(kind).get(name).await.unwrap())
    }

    pub async fn list(&self, kind: &str) -> Vec<Value> {
        self.select(kind, &ListParams::default()).await
    }

    async fn select(&self, kind: &str, params: &ListParams) -> Vec<Value> {
        self.api(kind).list(params).await.unwrap().iter().map(|object| json!(object)).collect()
    }

    pub async fn scale(&self, deployment: &str, replicas: usize) {
        self.patch("Deployment", deployment, json!({ "spec": { "replicas": replicas } })).await;
    }

    /// `None` takes the annotation off.
    pub async fn annotate(&self, node: &str, key: &str, value: Option<&str>) {
        self.patch("Node", node, json!({ "metadata": { "annotations": { key: value } } })).await;
    }

    pub async fn pods(&self, app: &str) -> Vec<Value> {
        self.select("Pod", &ListParams::default().labels(&format!("app={app}"))).await
    }

    pub async fn running(&self, app: &str) -> usize {
        let running = ListParams::default().labels(&format!("app={app}")).fields("status.phase=Running");
        self.select("Pod", &running).await.iter().filter(|pod| is_ready(pod)).count()
    }

    /// The nodes that a workload's pods are bound to.
    pub async fn nodes_of(&self, app: &str) -> BTreeSet<String> {
        self.pods(app).await.iter().filter_map(|pod| Some(pod["spec"]["nodeName"].as_str()?.to_owned())).collect()
    }

    pub async fn ready_nodes(&self) -> Vec<String> {
        let usable = |node: &&Value| is_ready(node) && !taints(node).iter().any(|key| key.ends_with("/not-ready"));
        self.list("Node").await.iter().filter(usable).map(|node| text(&node["metadata"]["name"])).collect()
    }

    pub async fn taints(&self, node: &str) -> Vec<String> {
        taints(&self.get("Node", node).await)
    }

    pub async fn is_cordoned(&self, node: &str) -> bool {
        self.get("Node", node).await["spec"]["unschedulable"] == true
    }

    pub async fn events(&self) -> Vec<KubeEvent> {
        let convert = |event: &Value| KubeEvent {
            object: text(&event["involvedObject"]["name"]),
            reason: text(&event["reason"]),
            message: text(&event["message"]),
        };
        self.select("Event", &ListParams::default().fields("reportingComponent=loadline"))
            .await
            .iter()
            .map(convert)
            .collect()
    }
}
