//! Checks that the CRDs are installed and current, and that the custom resources are valid.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::{Api, Client, ResourceExt};
use loadline_types::{CloudInventory, Cluster, Pool, counted};
use serde_json::{Value, json};

use crate::{api::call, finding::Finding};

const APPLY: &str = "loadline crds | kubectl apply --server-side --force-conflicts -f -";

pub(super) async fn crds(client: &Client) -> Vec<Finding> {
    let (api, mut findings) = (Api::<CustomResourceDefinition>::all(client.clone()), Vec::new());
    for ours in loadline_kube::crds() {
        let name = ours.name_any();
        findings.extend(match call(format!("read the CRD {name}"), api.get_opt(&name)).await {
            Err(error) => Some(Finding::unchecked("CRDs", &error)),
            Ok(None) => Some(Finding::wrong("CRDs", format!("{name} is missing"), APPLY)),
            Ok(Some(theirs)) if !has_fields(&json!(theirs.spec.versions), &json!(ours.spec.versions)) => {
                let found = format!("{name} is older than this program, so the API server drops newer fields");
                Some(Finding::note("CRDs", found, APPLY))
            }
            Ok(Some(_)) => None,
        });
    }
    if findings.is_empty() { vec![Finding::ok("CRDs", "all are installed")] } else { findings }
}

/// Only the shape counts: the API server adds defaults, and rewrites values.
fn has_fields(theirs: &Value, ours: &Value) -> bool {
    match ours {
        Value::Array(versions) => versions.iter().all(|version| {
            let same = theirs.as_array().into_iter().flatten().find(|other| other["name"] == version["name"]);
            same.is_some_and(|same| {
                has_fields(&same["schema"]["openAPIV3Schema"], &version["schema"]["openAPIV3Schema"])
            })
        }),
        schema => {
            let mut fields = schema["properties"].as_object().into_iter().flatten();
            theirs.is_object()
                && fields.all(|(name, field)| has_fields(&theirs["properties"][name], field))
                && (!schema["items"].is_object() || has_fields(&theirs["items"], &schema["items"]))
        }
    }
}

pub(super) fn pools(cluster: &Cluster, inventory: Option<&CloudInventory>, dry_run: bool) -> Vec<Finding> {
    let mut findings = Vec::new();
    let mut report = |kind: &str, name: &str, fault: &str| {
        let fix = format!("kubectl edit {} {name}", kind.to_lowercase());
        findings.push(Finding::wrong("pools", format!("{kind} {name}: {fault}"), fix));
    };
    for pool in cluster.pools.values() {
        // A dry run writes no status, so any status is then stale. Other autoscalers have their own check.
        let shown = pool.status.as_ref().map(|status| &status.condition).filter(|condition| {
            !dry_run
                && !condition.ready
                && condition.generation == pool.generation
                && condition.reason != "OtherAutoscaler"
        });
        let fault = pool.invalid.clone().or_else(|| bad_adoption(pool, cluster, inventory?));
        if let Some(fault) = fault.or_else(|| Some(shown?.message.clone())) {
            report("CapacityPool", &pool.name, &fault);
        }
    }
    for tenant in cluster.tenants.all() {
        let shown = tenant
            .status
            .as_ref()
            .map(|status| &status.ready)
            .filter(|ready| !dry_run && !ready.ready && ready.generation == tenant.generation);
        tenant
            .invalid
            .as_ref()
            .or(shown.map(|ready| &ready.message))
            .into_iter()
            .for_each(|fault| report("Tenant", &tenant.name, fault));
    }
    for catalog in cluster.catalogs.values() {
        catalog.invalid.iter().for_each(|fault| report("SizeCatalog", &catalog.name, fault));
    }
    if cluster.pools.is_empty() {
        let fix = "`loadline init` prints pools that mirror the cloud's.";
        findings.push(Finding::note("pools", "there is no CapacityPool, so loadline has nothing to manage", fix));
    } else if findings.is_empty() {
        findings.push(Finding::ok("pools", counted(cluster.pools.len(), "valid CapacityPool")));
    }
    findings
}

fn bad_adoption(pool: &Pool, cluster: &Cluster, inventory: &CloudInventory) -> Option<String> {
    pool.adopt.iter().find_map(|name| {
        let Some(node_pool) = inventory.node_pools.get(name) else {
            return Some(format!("spec.adopt names {name}, and the cloud has no such pool"));
        };
        let other = node_pool.owner(cluster).filter(|owner| owner.name != pool.name)?;
        Some(format!("the node pool {name} belongs to CapacityPool {}", other.name))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_crd_that_lacks_a_field_is_old() {
        let ours = json!(loadline_kube::crds()[0].spec.versions);
        let mut theirs = ours.clone();
        assert!(has_fields(&theirs, &ours));
        let taint = "/0/schema/openAPIV3Schema/properties/spec/properties/taints/items/properties";
        theirs.pointer_mut(taint).unwrap().as_object_mut().unwrap().remove("effect").unwrap();
        assert!(!has_fields(&theirs, &ours) && has_fields(&ours, &theirs));
    }
}
