//! The Machine controller and the infrastructure provider, which make and delete the emulated cloud's machines.

use std::collections::BTreeMap;

use anyhow::Result;
use serde::Deserialize;
use serde_json::{Value, json};

use super::api::{Api, annotation, is_deleting, name, replicas, text};
use super::architecture;
use super::console::ZONE;
use super::controllers::Objects;
use crate::emulator::cloud::{MachineState, PoolSpec, Removal};
use crate::emulator::shared::Shared;

pub(super) const FINALIZER: &str = "machine.cluster.x-k8s.io";
pub(super) const DEPLOYMENT_LABEL: &str = "cluster.x-k8s.io/deployment-name";

pub(super) fn is_available(machine: &Value) -> bool {
    let mut conditions = machine["status"]["conditions"].as_array().into_iter().flatten();
    !is_deleting(machine) && conditions.any(|it| it["type"] == "NodeHealthy" && it["status"] == "True")
}

/// Writes the capacity by which a MachineDeployment can be scaled from zero. Not every provider does.
pub(super) async fn describe_template(shared: &Shared, api: &Api, template: &Value) -> Result<()> {
    let (size, settings) = {
        let cloud = shared.cloud();
        (cloud.size_named(text(&template["spec"]["template"]["spec"]["size"])), cloud.settings.clone())
    };
    let Some(size) = size.ok().filter(|_| settings.templates) else { return Ok(()) };
    let mut capacity = json!({ "cpu": size.cpus.to_string(), "memory": format!("{}Mi", size.memory_mib) });
    if let Some(gpus) = size.gpus.as_ref().filter(|_| !settings.gpus_by_claims) {
        capacity[gpus.resource()] = gpus.count.to_string().into();
    }
    let node_info = json!({ "architecture": architecture(size.name), "operatingSystem": "linux" });
    if template["status"].is_null() {
        api.set_status(template, json!({ "capacity": capacity, "nodeInfo": node_info })).await?;
    }
    Ok(())
}

/// Tells the cloud what the MachineDeployment's next machine is like. One with no usable template gets none.
pub(super) fn describe_pool(shared: &Shared, deployment: &Value, objects: &Objects) {
    let machine = &deployment["spec"]["template"]["spec"];
    let Some(template) = objects.templates.iter().find(|it| machine["infrastructureRef"]["name"] == name(it)) else {
        return;
    };
    let template = &template["spec"]["template"]["spec"];
    let mut spec = PoolSpec {
        labels: Deserialize::deserialize(&template["nodeLabels"]).unwrap_or_default(),
        taints: Deserialize::deserialize(&template["nodeTaints"]).unwrap_or_default(),
        ..PoolSpec::new(name(deployment), text(&template["size"]), replicas(deployment).try_into().unwrap_or(u32::MAX))
    };
    spec.labels.extend(machine["failureDomain"].as_str().map(|zone| (ZONE.to_owned(), zone.to_owned())));
    if let Err(refusal) = shared.cloud().describe_pool(spec) {
        tracing::debug!("the MachineDeployment {} gets no machines: {refusal}", name(deployment));
    }
}

pub(super) async fn reconcile(
    shared: &Shared,
    api: &Api,
    machine: &Value,
    chosen: &mut BTreeMap<String, Removal>,
) -> Result<()> {
    let own = name(machine);
    let (found, refusal) = {
        let mut cloud = shared.cloud();
        let mut refusal = None;
        if is_deleting(machine) {
            let drains = annotation(machine, "machine.cluster.x-k8s.io/exclude-node-draining").is_none();
            cloud.remove_machine(own, chosen.remove(own).unwrap_or(Removal::Console), drains);
        } else if cloud.machines().all(|it| it.name != own) {
            refusal = cloud.build_machine(text(&machine["metadata"]["labels"][DEPLOYMENT_LABEL]), own).err();
        }
        let found = cloud.machines().find(|it| it.name == own).cloned();
        let is_sold_out = |size: &String| cloud.settings.sold_out.contains_key(size);
        let sold_out = found.as_ref().filter(|it| is_sold_out(&it.size) && !it.lifecycle.stage.named);
        let refusal = refusal.map(|it| it.to_string()).or(sold_out.map(|it| format!("{} is out of stock", it.size)));
        (found, refusal)
    };
    if is_deleting(machine) {
        let gone = json!({ "metadata": { "finalizers": null } });
        return if found.is_some() {
            api.set_status(machine, json!({ "phase": "Deleting" })).await
        } else {
            api.patch("Machine", own, gone).await
        };
    }
    // The provider ID comes after the Node has registered.
    let built = found.filter(|it| it.state == MachineState::Running);
    if let Some(built) = built.as_ref().filter(|_| machine["spec"]["providerID"].is_null()) {
        api.patch("Machine", own, json!({ "spec": { "providerID": format!("sandbox://{}", built.id) } })).await?;
    }
    let stage = built.as_ref().map(|it| it.lifecycle.stage).unwrap_or_default();
    let condition = |kind: &str, holds: bool, message: &str| {
        let (status, reason) = if holds { ("True", "Ready") } else { ("False", "NotReady") };
        let since = &machine["metadata"]["creationTimestamp"];
        json!({ "type": kind, "status": status, "reason": reason, "message": message, "lastTransitionTime": since })
    };
    let infrastructure = condition("InfrastructureReady", built.is_some(), refusal.as_deref().unwrap_or_default());
    let status = json!({
        "phase": if stage.registered { "Running" } else if built.is_some() { "Provisioned" } else { "Provisioning" },
        "nodeRef": stage.registered.then(|| json!({ "name": own })),
        "conditions": [infrastructure, condition("NodeHealthy", stage.ready, "")],
    });
    api.set_status(machine, status).await
}
