//! The MachineSet controller.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use anyhow::Result;
use serde_json::{Value, json};

use super::api::{Api, annotation, is_deleting, name, object, owned_by, replicas, suffix, text};
use super::controllers::Objects;
use super::deployments::is_current;
use super::machines::{DEPLOYMENT_LABEL, FINALIZER, is_available};
use crate::emulator::cloud::Removal;
use crate::emulator::settings::SoldOut;
use crate::emulator::shared::Shared;

fn is_marked(machine: &Value) -> bool {
    annotation(machine, "cluster.x-k8s.io/delete-machine").is_some()
}

/// Machines that are being deleted still count, so their replacements come only once they are gone.
pub(super) async fn reconcile(
    shared: &Shared,
    api: &Api,
    deployment: &Value,
    set: &Value,
    objects: &Objects,
    chosen: &mut BTreeMap<String, Removal>,
) -> Result<()> {
    let machines: Vec<&Value> = owned_by(set, &objects.machines).collect();
    let (existing, is_current) = (machines.len(), is_current(deployment, set));
    if is_current && !makes_no_machine(shared, name(deployment)) {
        for _ in existing..replicas(set) {
            api.create(&new_machine(deployment, set)).await?;
        }
    }
    let order = text(&deployment["spec"]["deletion"]["order"]);
    for machine in deletion_order(machines, order).into_iter().take(existing.saturating_sub(replicas(set))) {
        if !is_deleting(machine) {
            let unmarked = if is_current { Removal::LowerCount } else { Removal::Upgrade };
            chosen.insert(name(machine).to_owned(), if is_marked(machine) { Removal::ById } else { unmarked });
            api.delete("Machine", name(machine)).await?;
        }
    }
    api.set_status(set, json!({ "replicas": existing, "observedGeneration": set["metadata"]["generation"] })).await
}

/// Nothing refuses a count. A size that the infrastructure refuses just gets no Machine.
fn makes_no_machine(shared: &Shared, pool: &str) -> bool {
    let cloud = shared.cloud();
    let sold_out = cloud.pool_named(pool).ok().and_then(|pool| cloud.settings.sold_out.get(&pool.spec.size));
    matches!(sold_out, Some(SoldOut::Refused | SoldOut::Unavailable))
}

fn new_machine(deployment: &Value, set: &Value) -> Value {
    let own_name = format!("{}-{}", name(set), suffix());
    let mut spec = set["spec"]["template"]["spec"].clone();
    spec["infrastructureRef"]["kind"] = "SandboxMachine".into();
    spec["infrastructureRef"]["name"] = own_name.as_str().into();
    let mut machine = object("Machine", &own_name, Some(set), spec);
    machine["metadata"]["labels"][DEPLOYMENT_LABEL] = name(deployment).into();
    machine["metadata"]["finalizers"] = json!([FINALIZER]);
    machine
}

/// Those that are being deleted, the marked, the unhealthy, and then by `order`. A tie goes by name.
fn deletion_order<'a>(mut machines: Vec<&'a Value>, order: &str) -> Vec<&'a Value> {
    machines.sort_by_key(|machine| {
        let class = [is_deleting(machine), is_marked(machine), !is_available(machine), true].iter().position(|is| *is);
        let created = |wanted: &str| {
            (class == Some(3) && order == wanted).then(|| text(&machine["metadata"]["creationTimestamp"]))
        };
        (class, created("Oldest"), Reverse(created("Newest")), name(machine))
    });
    machines
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mark_comes_after_a_deletion_and_before_sickness_and_marks_tie_by_name() {
        let machine = |name: &str, edit: Value| {
            let mut metadata = edit;
            metadata["name"] = name.into();
            let conditions = json!([{ "type": "NodeHealthy", "status": if name == "b" { "False" } else { "True" } }]);
            json!({ "metadata": metadata, "status": { "conditions": conditions } })
        };
        let marked = || json!({ "annotations": { "cluster.x-k8s.io/delete-machine": "" } });
        let deleting = json!({ "deletionTimestamp": "2026-01-01T00:00:00Z" });
        let all = [
            machine("a", json!({})),
            machine("b", json!({})),
            machine("d", marked()),
            machine("c", marked()),
            machine("e", deleting),
        ];
        let order: String = deletion_order(all.iter().collect(), "").into_iter().map(name).collect();
        assert_eq!(order, "ecdba");
    }
}
