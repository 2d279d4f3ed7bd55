//! Builders that take only the fields a test cares about.

use serde_json::{Value, json};

/// A Deployment, unless it is made into something else. Its pods have the label `app`, with its name.
#[derive(Clone)]
pub struct Workload {
    name: String,
    replicas: usize,
    template: Value,
}

pub fn workload(name: &str, replicas: usize, cpu: &str, memory: &str) -> Workload {
    let container =
        json!({ "name": "c", "image": "app", "resources": { "requests": { "cpu": cpu, "memory": memory } } });
    let template = json!({ "metadata": { "labels": { "app": name } }, "spec": { "containers": [container] } });
    Workload { name: name.to_owned(), replicas, template }
}

/// Pods that each need a small node to themselves, so the right number of nodes does not depend on packing.
pub fn filling(name: &str, replicas: usize) -> Workload {
    workload(name, replicas, "1500m", "2Gi")
}

impl Workload {
    /// Sets a field of the pods' spec.
    pub fn with(mut self, field: &str, value: Value) -> Self {
        self.template["spec"][field] = value;
        self
    }

    pub fn with_container(mut self, field: &str, value: Value) -> Self {
        self.template["spec"]["containers"][0][field] = value;
        self
    }

    pub fn selecting(self, label: &str, value: &str) -> Self {
        self.with("nodeSelector", json!({ label: value }))
    }

    pub fn in_pool(self, pool: &str) -> Self {
        self.selecting(loadline_types::keys::POOL, pool)
    }

    pub fn tolerating(self, key: &str) -> Self {
        self.with("tolerations", json!([{ "key": key, "operator": "Exists" }]))
    }

    /// One pod with no owner.
    pub fn pod(self) -> Value {
        let mut pod = self.template;
        (pod["kind"], pod["metadata"]["name"]) = ("Pod".into(), self.name.into());
        pod
    }

    /// As a kind of the `apps` group.
    pub fn owned_by(self, kind: &str) -> Value {
        let selector = json!({ "matchLabels": { "app": self.name } });
        let spec = json!({ "replicas": self.replicas, "selector": selector, "template": self.template });
        json!({ "apiVersion": "apps/v1", "kind": kind, "metadata": { "name": self.name }, "spec": spec })
    }
}

impl From<Workload> for Value {
    fn from(workload: Workload) -> Self {
        workload.owned_by("Deployment")
    }
}

pub fn pool(name: &str, spec: Value) -> Value {
    json!({ "apiVersion": "loadline.dev/v1alpha1", "kind": "CapacityPool", "metadata": { "name": name }, "spec": spec })
}

pub fn budget(app: &str, min_available: usize) -> Value {
    let spec = json!({ "minAvailable": min_available, "selector": { "matchLabels": { "app": app } } });
    json!({ "kind": "PodDisruptionBudget", "metadata": { "name": app }, "spec": spec })
}
