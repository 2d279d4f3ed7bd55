//! Objects by their paths, and builders for loads and autoscalers.

use http::Request;
use loadline_state::Role;
use serde_json::{Value, json};

use crate::{
    Cluster, Setup, World,
    kube::{items, text},
    objects::workload,
};

pub const AUTOSCALERS: &str = "/apis/loadline.dev/v1alpha1/namespaces/default/workloadautoscalers";
pub const HPAS: &str = "/apis/autoscaling/v2/namespaces/default/horizontalpodautoscalers";
pub const DEPLOYMENTS: &str = "/apis/apps/v1/namespaces/default/deployments";
pub const POLICIES: &str = "/apis/loadline.dev/v1alpha1/namespaces/default/propagationpolicies";
pub const MEMBERS: &str = "/apis/loadline.dev/v1alpha1/memberclusters";
const CONFIG_MAPS: &str = "/api/v1/namespaces/default/configmaps";

/// With all six services, and the metrics APIs.
pub async fn start(setup: Setup) -> World {
    let world = World::without_services(setup).await;
    world.sandbox.serve_metrics().await.unwrap();
    world.start_services().await;
    world.services.start(Role::HpaFederator);
    world
}

impl Cluster {
    pub async fn call(&self, method: &str, path: &str, body: &Value) -> kube::Result<Value> {
        let format = if method == "PATCH" { "application/merge-patch+json" } else { "application/json" };
        let body = if body.is_null() { Vec::new() } else { body.to_string().into_bytes() };
        let request = Request::builder().method(method).uri(path).header("content-type", format).body(body);
        self.kube.client.request(request.unwrap()).await
    }

    /// Null if there is no such object.
    pub async fn read(&self, collection: &str, name: &str) -> Value {
        match self.call("GET", &format!("{collection}/{name}"), &Value::Null).await {
            Err(kube::Error::Api(status)) if status.code == 404 => Value::Null,
            object => object.unwrap(),
        }
    }

    pub async fn add(&self, collection: &str, object: Value) {
        self.call("POST", collection, &object).await.unwrap();
    }

    pub async fn change(&self, collection: &str, name: &str, patch: Value) {
        self.call("PATCH", &format!("{collection}/{name}"), &patch).await.unwrap();
    }

    pub async fn remove(&self, collection: &str, name: &str) {
        self.call("DELETE", &format!("{collection}/{name}"), &Value::Null).await.unwrap();
    }

    pub async fn replicas(&self, deployment: &str) -> Option<u64> {
        self.read(DEPLOYMENTS, deployment).await["spec"]["replicas"].as_u64()
    }

    /// Makes or changes a load of the sandbox. It has its name as the label `name`.
    pub async fn load(&self, name: &str, data: Value) {
        let metadata = json!({ "name": name, "labels": { "sandbox.loadline.dev/load": "", "name": name } });
        let load = json!({ "metadata": metadata, "data": data });
        if self.call("POST", CONFIG_MAPS, &load).await.is_err() {
            self.change(CONFIG_MAPS, name, load).await;
        }
    }

    /// CPU that an app's pods share among them.
    pub async fn shared_load(&self, app: &str, cpu: &str) {
        self.load(app, json!({ "pods": format!("app={app}"), "shared": "true", "cpu": cpu })).await;
    }

    /// The writes to workloads, autoscalers and Events that the API server has counted, whoever made them.
    pub async fn writes(&self) -> u64 {
        let metrics = self.kube.client.request_text(Request::get("/metrics").body(Vec::new()).unwrap()).await.unwrap();
        let has = |line: &str, label: &str, values: &[&str]| {
            values.iter().any(|value| line.contains(&format!("{label}=\"{value}\"")))
        };
        let counted = metrics.lines().filter(|line| {
            line.starts_with("apiserver_request_total")
                && has(line, "verb", &["POST", "PUT", "PATCH", "APPLY", "DELETE"])
                && (has(line, "group", &["loadline.dev", "apps", "autoscaling"]) || has(line, "resource", &["events"]))
        });
        counted.map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap() as u64).sum()
    }
}

pub fn ours(kind: &str, name: &str, spec: Value) -> Value {
    json!({ "apiVersion": "loadline.dev/v1alpha1", "kind": kind, "metadata": { "name": name }, "spec": spec })
}

pub fn deployment_named(name: &str) -> Value {
    json!({ "apiVersion": "apps/v1", "kind": "Deployment", "name": name })
}

/// For the Deployment of the same name.
pub fn autoscaler(name: &str, providers: Value) -> Value {
    ours(
        "WorkloadAutoscaler",
        name,
        json!({ "scaleTargetRef": deployment_named(name), "maxReplicas": 60, "providers": providers }),
    )
}

pub fn fixed(replicas: u32) -> Value {
    json!({ "name": "base", "static": { "replicas": replicas } })
}

/// One replica for each 10m of CPU, and no wait before a fall.
pub fn by_cpu() -> Value {
    let target = json!({ "type": "AverageValue", "averageValue": "10m" });
    let metrics = json!([{ "type": "Resource", "resource": { "name": "cpu", "target": target } }]);
    json!({ "metrics": metrics, "behavior": { "scaleDown": { "stabilizationWindowSeconds": 0 } } })
}

/// Its pods run on the system node, and so need no purchase.
pub fn tiny(name: &str, replicas: usize) -> Value {
    workload(name, replicas, "10m", "1Mi").with("tolerations", json!([{ "operator": "Exists" }])).into()
}

pub fn divided(workload: impl Into<Value>) -> Value {
    let mut workload = workload.into();
    workload["metadata"]["labels"] = json!({ "loadline.dev/propagation-policy-name": "divide" });
    workload
}

pub fn centralized(name: &str, providers: Value) -> Value {
    let mut autoscaler = autoscaler(name, providers);
    autoscaler["spec"]["federation"] = "centralized".into();
    autoscaler
}

pub fn hpa(name: &str, labels: Value) -> Value {
    let mut spec = by_cpu();
    (spec["scaleTargetRef"], spec["maxReplicas"]) = (deployment_named(name), 20.into());
    json!({ "metadata": { "name": name, "labels": labels }, "spec": spec })
}

/// The reason of a condition.
pub fn reason(object: &Value, condition: &str) -> String {
    let found = items(&object["status"]["conditions"]).iter().find(|it| it["type"] == condition);
    found.map(|found| text(&found["reason"])).unwrap_or_default()
}
