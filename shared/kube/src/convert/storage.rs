//! Converts PersistentVolumeClaims, PersistentVolumes and StorageClasses.

use k8s_openapi::{
    api::{core::v1 as core, storage::v1 as storage},
    apimachinery::pkg::apis::meta::v1::ObjectMeta,
};
use loadline_types::{Claim, Key, NodeTerm, Operator, Requirement, StorageClass, Volume};

use super::{annotation, bounds, filled, key, list, name, owner, requests, terms};

const ZONE_LABELS: [&str; 4] = [
    "topology.kubernetes.io/zone",
    "topology.kubernetes.io/region",
    "failure-domain.beta.kubernetes.io/zone",
    "failure-domain.beta.kubernetes.io/region",
];

/// The deprecated annotation still takes precedence over the field.
fn class(meta: &ObjectMeta, field: &Option<String>) -> Option<String> {
    let class = annotation(meta, "volume.beta.kubernetes.io/storage-class").or(field.as_deref());
    class.filter(|class| !class.is_empty()).map(bounds::clipped)
}

pub fn claim(raw: &core::PersistentVolumeClaim) -> Claim {
    let (meta, no_spec) = (&raw.metadata, core::PersistentVolumeClaimSpec::default());
    let spec = raw.spec.as_ref().unwrap_or(&no_spec);
    let requested = spec.resources.as_ref().and_then(|resources| resources.requests.as_ref());
    Claim {
        key: key(meta),
        volume: filled(&spec.volume_name).map(bounds::clipped),
        class: class(meta, &spec.storage_class_name),
        bytes: requests::resources(requested).get("storage"),
        selected_node: annotation(meta, "volume.kubernetes.io/selected-node").map(bounds::clipped),
        single_pod: list(&spec.access_modes).iter().any(|mode| mode == "ReadWriteOncePod"),
        single_node: !spec.access_modes.iter().flatten().any(|mode| mode.ends_with("Many")),
        deleting: meta.deletion_timestamp.is_some(),
        ephemeral: owner(meta).is_some_and(|pod| {
            pod.kind == "Pod" && name(meta).strip_prefix(&pod.name).is_some_and(|volume| volume.starts_with('-'))
        }),
    }
}

pub fn volume(raw: &core::PersistentVolume) -> Volume {
    let (meta, no_spec) = (&raw.metadata, core::PersistentVolumeSpec::default());
    let spec = raw.spec.as_ref().unwrap_or(&no_spec);
    let node_affinity = spec.node_affinity.as_ref().and_then(|nodes| nodes.required.as_ref()).map(terms::node_terms);
    let holder = spec.claim_ref.as_ref().map(|claim| {
        let part = |part: &Option<String>| bounds::clipped(part.as_deref().unwrap_or_default());
        Key::new(&part(&claim.namespace), &part(&claim.name))
    });
    let zones = ZONE_LABELS.iter().filter_map(|key| {
        let values: Vec<_> = meta.labels.as_ref()?.get(*key)?.split("__").map(str::to_owned).collect();
        // The scheduler passes over a label that it cannot parse.
        values.iter().all(|value| !value.is_empty()).then(|| ((*key).to_owned(), values))
    });
    let pinned = node_affinity.as_ref().is_some_and(|terms| !terms.is_empty() && terms.iter().all(names_one_node));
    bounds::volume(Volume {
        name: name(meta).to_owned(),
        class: class(meta, &spec.storage_class_name),
        bytes: requests::resources(spec.capacity.as_ref()).get("storage"),
        // A volume that is being deleted is available to no claim.
        claim: holder.or_else(|| meta.deletion_timestamp.as_ref().map(|_| Key::default())),
        node_affinity,
        zones: zones.collect(),
        driver: spec.csi.as_ref().map(|csi| csi.driver.clone()),
        node_local: spec.local.is_some() || spec.host_path.is_some() || pinned,
    })
}

/// Drivers of local disks each have a key of their own for the node, such as `topology.topolvm.io/node`.
fn names_one_node(term: &NodeTerm) -> bool {
    let is_node_key = |key: &str| {
        let last = key.rsplit('/').next().unwrap_or(key).to_ascii_lowercase().replace('-', "");
        ["hostname", "node", "nodename", "nodeid"].contains(&last.as_str())
    };
    let has_one_value = |rule: &&Requirement| rule.operator == Operator::In && rule.values.len() == 1;
    term.name.iter().any(|rule| has_one_value(&rule))
        || term.labels.iter().filter(has_one_value).any(|rule| is_node_key(&rule.key))
}

pub fn storage_class(raw: &storage::StorageClass) -> StorageClass {
    let term = |term: &core::TopologySelectorTerm| {
        let rule = |rule: &core::TopologySelectorLabelRequirement| Requirement {
            key: rule.key.clone(),
            operator: Operator::In,
            values: rule.values.clone(),
        };
        NodeTerm { labels: list(&term.match_label_expressions).iter().map(rule).collect(), name: Vec::new() }
    };
    let provisions = !["", "kubernetes.io/no-provisioner"].contains(&raw.provisioner.as_str());
    bounds::storage_class(StorageClass {
        name: name(&raw.metadata).to_owned(),
        provisioner: provisions.then(|| raw.provisioner.clone()),
        waits_for_pod: raw.volume_binding_mode.as_deref() == Some("WaitForFirstConsumer"),
        allowed_topologies: list(&raw.allowed_topologies).iter().map(term).collect(),
    })
}
