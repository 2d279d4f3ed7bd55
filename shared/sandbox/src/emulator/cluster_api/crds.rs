//! The definitions of Cluster API's kinds, and of the sandbox's infrastructure template.

use std::fs::File;
use std::io::read_to_string;

use anyhow::{Context, Result};
use flate2::read::GzDecoder;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use serde_json::json;

use super::api::{CORE, INFRASTRUCTURE, TEMPLATE};

/// A gzipped YAML file with Cluster API's own definitions, to use in place of these, which accept any field.
const REAL_DEFINITIONS: &str = "LOADLINE_CLUSTER_API_CRDS";

pub(in crate::emulator) fn crds() -> Result<Vec<CustomResourceDefinition>> {
    let mut all: Vec<CustomResourceDefinition> = match std::env::var(REAL_DEFINITIONS) {
        Ok(path) => read(&path).with_context(|| format!("cannot read {path}, which {REAL_DEFINITIONS} names"))?,
        Err(_) => {
            let kinds = ["Cluster", "MachineDeployment", "MachineSet", "Machine"];
            kinds.into_iter().map(|kind| definition(CORE, kind)).collect::<Result<_>>()?
        }
    };
    all.push(definition(INFRASTRUCTURE, TEMPLATE)?);
    Ok(all)
}

fn read(path: &str) -> Result<Vec<CustomResourceDefinition>> {
    let yaml = read_to_string(GzDecoder::new(File::open(path)?))?;
    let documents = yaml.split("\n---\n").filter(|document| document.contains("kind:"));
    documents.map(|document| Ok(serde_saphyr::from_str(document)?)).collect()
}

fn definition(group: &str, kind: &str) -> Result<CustomResourceDefinition> {
    let plural = format!("{}s", kind.to_lowercase());
    let replicas = json!({ "replicas": { "type": "integer" } });
    let part = json!({ "type": "object", "x-kubernetes-preserve-unknown-fields": true, "properties": replicas });
    let mut version = json!({
        "name": "v1beta2",
        "served": true,
        "storage": true,
        "subresources": { "status": {} },
        "schema": { "openAPIV3Schema": { "type": "object", "properties": { "spec": part, "status": part } } },
    });
    if ["MachineDeployment", "MachineSet"].contains(&kind) {
        version["subresources"]["scale"] =
            json!({ "specReplicasPath": ".spec.replicas", "statusReplicasPath": ".status.replicas" });
        version["additionalPrinterColumns"] = json!([
            { "name": "Desired", "type": "integer", "jsonPath": ".spec.replicas" },
            { "name": "Current", "type": "integer", "jsonPath": ".status.replicas" },
        ]);
    }
    let names = json!({ "kind": kind, "plural": plural });
    let spec = json!({ "group": group, "scope": "Namespaced", "names": names, "versions": [version] });
    Ok(serde_json::from_value(json!({ "metadata": { "name": format!("{plural}.{group}") }, "spec": spec }))?)
}
