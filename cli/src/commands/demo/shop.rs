//! The demo's workload.

use anyhow::{Context, Result};
use k8s_openapi::api::{apps::v1::Deployment, core::v1::Namespace};
use kube::{Api, Client, api::PostParams};
use loadline_kube::CapacityPool;
use loadline_state::State;
use serde_json::{Value, from_value, json};

const NAMESPACE: &str = "shop";

/// Name, replicas, CPU and memory.
const SERVICES: [(&str, usize, &str, &str); 5] = [
    ("web", 12, "250m", "256Mi"),
    ("cart", 4, "200m", "384Mi"),
    ("checkout", 3, "500m", "512Mi"),
    ("search", 2, "1", "3Gi"),
    ("images", 3, "1500m", "1Gi"),
];

pub(super) fn pods() -> usize {
    SERVICES.iter().map(|(_, replicas, ..)| replicas).sum()
}

pub(super) fn running(state: &State) -> usize {
    state.cluster.pods().filter(|pod| pod.key.namespace() == NAMESPACE && pod.ready).count()
}

pub(super) async fn apply(client: Client, state: &State) -> Result<()> {
    let named = |name: &str| json!({ "name": name });
    let create = PostParams::default();
    let mut adopt: Vec<_> =
        state.inventory.node_pools.values().filter(|it| it.target == 0).map(|it| &it.name).collect();
    adopt.retain(|_| state.inventory.capabilities.adopts_only);
    // A short wait before removal, so that scaling down can be watched too.
    let pool = json!({ "metadata": named("general"), "spec": { "adopt": adopt, "scaleDown": { "after": "15s" } } });
    Api::<CapacityPool>::all(client.clone())
        .create(&create, &from_value(pool)?)
        .await
        .context("cannot create the pool")?;
    let namespace = from_value(json!({ "metadata": named(NAMESPACE) }))?;
    Api::<Namespace>::all(client.clone()).create(&create, &namespace).await.context("cannot create the namespace")?;
    let deployments = Api::<Deployment>::namespaced(client, NAMESPACE);
    for (name, replicas, cpu, memory) in SERVICES {
        let labels: Value = json!({ "app": name });
        let container =
            json!({ "name": name, "image": name, "resources": { "requests": { "cpu": cpu, "memory": memory } } });
        let template = json!({ "metadata": { "labels": labels }, "spec": { "containers": [container] } });
        let spec = json!({ "replicas": replicas, "selector": { "matchLabels": labels }, "template": template });
        let deployment = from_value(json!({ "metadata": named(name), "spec": spec }))?;
        deployments
            .create(&create, &deployment)
            .await
            .with_context(|| format!("cannot create the Deployment {name}"))?;
    }
    Ok(())
}
