//! Carries out the emulator's actions as an operator of Cluster API would: by editing its objects.

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::api::{Api, INFRASTRUCTURE, TEMPLATE, name, object, suffix};
use super::{CLUSTER_NAME, HOURS_A_MONTH, SIZES};
use crate::emulator::actions::Action;
use crate::emulator::cloud::{AutoScale, PoolSpec};

pub(super) const ZONE: &str = "topology.kubernetes.io/zone";

/// The Cluster, its system node, and three sizes at zero.
pub(super) async fn seed(api: &Api) -> Result<()> {
    api.create(&object("Cluster", CLUSTER_NAME, None, json!({ "paused": false }))).await?;
    let empty = ["small", "medium", "large"].map(|size| PoolSpec::new(size, size, 0));
    for spec in [PoolSpec::system("small")].into_iter().chain(empty) {
        create_deployment(api, spec).await?;
    }
    Ok(())
}

pub(super) async fn apply(api: &Api, action: Action) -> Result<()> {
    const DEPLOYMENT: &str = "MachineDeployment";
    match action {
        Action::CreatePool(spec) => create_deployment(api, spec).await,
        Action::SetCount { pool, count } => {
            api.patch(DEPLOYMENT, &pool, json!({ "spec": { "replicas": count } })).await
        }
        Action::SetAutoScale { pool, bounds } => {
            api.patch(DEPLOYMENT, &pool, json!({ "metadata": { "annotations": bound_annotations(bounds) } })).await
        }
        Action::DeletePool { pool } => api.delete(DEPLOYMENT, &pool).await,
        Action::RemoveNode { node } => api.delete("Machine", &node).await,
        Action::Upgrade { .. } => {
            let template = json!({ "spec": { "version": format!("v1.34.3+{}", suffix()) } });
            for deployment in api.list(DEPLOYMENT).await? {
                api.patch(DEPLOYMENT, name(&deployment), json!({ "spec": { "template": template } })).await?;
            }
            Ok(())
        }
        Action::Sicken { .. } | Action::Cure { .. } => Ok(()),
    }
}

fn bound_annotations(bounds: Option<AutoScale>) -> Value {
    json!({
        "cluster.x-k8s.io/cluster-api-autoscaler-node-group-min-size": bounds.map(|it| it.min.to_string()),
        "cluster.x-k8s.io/cluster-api-autoscaler-node-group-max-size": bounds.map(|it| it.max.to_string()),
    })
}

/// With its template and its price. A zone label becomes its failure domain.
async fn create_deployment(api: &Api, mut spec: PoolSpec) -> Result<()> {
    let size = SIZES.iter().find(|size| size.name == spec.size).context("there is no such size")?;
    let hourly = size.monthly_price / HOURS_A_MONTH;
    set_price(api, &spec.name, format!("{}.{:06}", hourly / 1_000_000, hourly % 1_000_000)).await?;

    let zone = spec.labels.remove(ZONE);
    let machine = json!({ "size": spec.size, "nodeLabels": spec.labels, "nodeTaints": spec.taints });
    api.create(&object(TEMPLATE, &spec.name, None, json!({ "template": { "spec": machine } }))).await?;

    let labels =
        json!({ "cluster.x-k8s.io/cluster-name": CLUSTER_NAME, "cluster.x-k8s.io/deployment-name": spec.name });
    let mut machine = json!({
        "clusterName": CLUSTER_NAME,
        "version": "v1.34.3",
        "bootstrap": { "dataSecretName": "none" },
        "infrastructureRef": { "apiGroup": INFRASTRUCTURE, "kind": TEMPLATE, "name": spec.name },
    });
    if let Some(zone) = zone {
        machine["failureDomain"] = zone.into();
    }
    let deployment = json!({
        "clusterName": CLUSTER_NAME,
        "replicas": spec.count,
        "selector": { "matchLabels": labels },
        "template": { "metadata": { "labels": labels }, "spec": machine },
    });
    let mut deployment = object("MachineDeployment", &spec.name, None, deployment);
    let annotations = &mut deployment["metadata"]["annotations"];
    *annotations = if spec.auto_scale.is_some() { bound_annotations(spec.auto_scale) } else { json!({}) };
    let labels = spec.labels.iter().map(|(key, value)| format!("{key}={value}"));
    let taints = spec.taints.iter().map(|taint| format!("{}={}:{}", taint.key, taint.value, taint.effect));
    for (key, entries) in [("labels", labels.collect::<Vec<_>>()), ("taints", taints.collect())] {
        if !entries.is_empty() {
            annotations[format!("capacity.cluster-autoscaler.kubernetes.io/{key}")] = entries.join(",").into();
        }
    }
    api.create(&deployment).await
}

/// A cluster without loadline's CRDs gets no prices.
async fn set_price(api: &Api, size: &str, price: String) -> Result<()> {
    let catalog = json!({
        "apiVersion": "loadline.dev/v1alpha1",
        "kind": "SizeCatalog",
        "metadata": { "name": "sandbox" },
        "spec": { "sizes": [{ "name": size, "hourlyPrice": price }] },
    });
    let target = format!("/apis/loadline.dev/v1alpha1/sizecatalogs/sandbox?fieldManager=sandbox-{size}&force=true");
    match api.call("PATCH", &target, "application/apply-patch+yaml", &catalog).await {
        Err(error) if matches!(error.downcast_ref(), Some(kube::Error::Api(status)) if status.code == 404) => Ok(()),
        reply => reply.map(drop),
    }
}
