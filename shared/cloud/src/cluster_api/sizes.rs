//! Works out what the nodes of a MachineDeployment will be like, before it has one.

use loadline_types::{
    AttachLimits, Labels, ProviderCapabilities, Resources, Size, Taint, keys, printable, quantity::Quantity,
};
use serde::Deserialize;
use serde_json::Value;

use super::wire::Object;
use crate::pools;

const PREFIX: &str = "capacity.cluster-autoscaler.kubernetes.io/";
const ZONE: &str = "topology.kubernetes.io/zone";
/// Of a Machine's labels, only those of these domains reach its Node.
const SYNCED_DOMAINS: [&str; 3] =
    ["node-role.kubernetes.io", "node-restriction.kubernetes.io", "node.cluster.x-k8s.io"];

/// What is taken off a capacity, until a real node tells its allocatable.
const RESERVED_MILLICORES: i64 = 100;
const RESERVED_MEMORY: i64 = 100 << 20;
const USABLE_MEMORY_PERCENT: i64 = 92;
const USABLE_DISK_PERCENT: i64 = 85;

pub fn capabilities() -> ProviderCapabilities {
    ProviderCapabilities {
        provider: "Cluster API".to_owned(),
        // Most infrastructure providers name a host after its Machine, and some tell its provider ID only once it is up.
        machine_label: Some(keys::HOSTNAME.to_owned()),
        monthly_hours: 730,
        adopts_only: true,
        cannot_reboot: true,
        target_drops_before_delete: true,
        upgrades_by_node_pool: true,
        ..ProviderCapabilities::default()
    }
}

/// What a MachineDeployment says of its nodes.
#[derive(Debug, Default)]
pub(super) struct Declared {
    pub(super) labels: Labels,
    pub(super) taints: Vec<Taint>,
    pub(super) attach_limits: AttachLimits,
    capacity: Resources,
}

fn amount(resource: &str, text: &str) -> Option<i64> {
    let quantity: Quantity = text.trim().parse().ok()?;
    Some(if resource == Resources::CPU { quantity.millis() } else { quantity.units() }).filter(|amount| *amount >= 0)
}

fn taint(text: &str) -> Option<Taint> {
    let (pair, effect) = text.rsplit_once(':')?;
    let (key, value) = pair.split_once('=').unwrap_or((pair, ""));
    let effect = Deserialize::deserialize(Value::from(effect)).ok()?;
    Some(Taint { key: key.to_owned(), value: value.to_owned(), effect })
}

impl Declared {
    /// The error names the annotation that cannot be read, and follows "because".
    pub(super) fn of(deployment: &Object) -> Result<Self, String> {
        let annotation =
            |name: &str| deployment.metadata.annotations.get(&format!("{PREFIX}{name}")).map(|it| it.trim());
        let entries =
            |name: &str| annotation(name).unwrap_or_default().split(',').map(str::trim).filter(|it| !it.is_empty());
        let bad = |name: &str, text: &str| {
            format!(
                "its annotation {PREFIX}{name} cannot be read at {:?}",
                printable(&text[..text.floor_char_boundary(64)])
            )
        };
        let (mut declared, template) = (Self::default(), &deployment.spec["template"]);
        let gpus = match annotation("dra-driver") {
            Some(driver) => Resources::of_device_class(driver),
            None => annotation("gpu-type").unwrap_or("nvidia.com/gpu").to_owned(),
        };
        for (name, resource) in [
            ("cpu", Resources::CPU),
            ("memory", Resources::MEMORY),
            ("ephemeral-disk", Resources::EPHEMERAL_STORAGE),
            ("maxPods", Resources::PODS),
            ("gpu-count", &gpus),
        ] {
            if let Some(text) = annotation(name) {
                declared.capacity.set(resource, amount(resource, text).ok_or_else(|| bad(name, text))?);
            }
        }

        let is_synced =
            |key: &str| SYNCED_DOMAINS.iter().any(|it| key.split('/').next().is_some_and(|own| own.ends_with(it)));
        declared.labels = Labels::deserialize(&template["metadata"]["labels"]).unwrap_or_default();
        declared.labels.retain(|key, _| is_synced(key));
        for entry in entries("labels") {
            let (key, value) = entry.split_once('=').ok_or_else(|| bad("labels", entry))?;
            declared.labels.insert(key.to_owned(), value.to_owned());
        }
        let propagated = Vec::<pools::Taint>::deserialize(&template["spec"]["taints"]).unwrap_or_default();
        declared.taints = propagated.into_iter().map(pools::Taint::read).collect();
        for entry in entries("taints") {
            declared.taints.push(taint(entry).ok_or_else(|| bad("taints", entry))?);
        }
        for entry in entries("csi-driver") {
            let limit = entry.split_once('=').and_then(|(driver, most)| Some((driver.to_owned(), most.parse().ok()?)));
            declared.attach_limits.extend([limit.ok_or_else(|| bad("csi-driver", entry))?]);
        }
        Ok(declared)
    }

    /// `template` is the status of the infrastructure template, or null. The annotations override it.
    pub(super) fn size(&self, deployment: &Object, template: &Value) -> Size {
        let stated = template["capacity"].as_object().into_iter().flatten();
        let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        let mut capacity: Resources =
            stated.filter_map(|(name, value)| Some((name, amount(name, &text(value))?))).collect();
        if self.capacity.iter().any(|(name, _)| Resources::is_device_class(name)) {
            capacity = capacity.iter().filter(|(name, _)| !Resources::is_gpu(name)).collect();
        }
        capacity.overlay(&self.capacity);
        let usable = |(name, amount): (&str, i64)| {
            let amount = match name {
                Resources::CPU => amount - RESERVED_MILLICORES,
                Resources::MEMORY => amount / 100 * USABLE_MEMORY_PERCENT - RESERVED_MEMORY,
                Resources::EPHEMERAL_STORAGE => amount / 100 * USABLE_DISK_PERCENT,
                _ => amount,
            };
            (name.to_owned(), amount)
        };
        // These are guesses, which the labels of a real node correct.
        let labels = [
            (keys::ARCH, &template["nodeInfo"]["architecture"]),
            (keys::OS, &template["nodeInfo"]["operatingSystem"]),
            (ZONE, &deployment.spec["template"]["spec"]["failureDomain"]),
        ];
        let label = |(key, value): (&str, &Value)| Some((key.to_owned(), value.as_str()?.to_owned()));
        Size {
            name: deployment.metadata.name.clone(),
            allocatable: capacity.iter().map(usable).collect(),
            capacity,
            labels: labels.into_iter().filter_map(label).collect(),
            ..Size::default()
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn deployment(annotations: &[(&str, &str)]) -> Object {
        let annotations: Labels =
            annotations.iter().map(|(key, it)| (format!("{PREFIX}{key}"), (*it).into())).collect();
        let labels = json!({ "team": "lost", "node-role.kubernetes.io/worker": "", "a.node.cluster.x-k8s.io/b": "c" });
        let template = json!({ "metadata": { "labels": labels }, "spec": { "failureDomain": "nbg1" } });
        let metadata = json!({ "name": "web", "annotations": annotations });
        serde_json::from_value(json!({ "metadata": metadata, "spec": { "template": template } })).unwrap()
    }

    #[test]
    fn annotations_override_the_template_and_a_capacity_is_not_all_allocatable() {
        let web = deployment(&[("memory", "8Gi"), ("gpu-count", "2"), ("dra-driver", "gpu.nvidia.com")]);
        let capacity = json!({ "cpu": 4, "memory": "1Gi", "nvidia.com/gpu": "2" });
        let status = json!({ "capacity": capacity, "nodeInfo": { "architecture": "arm64" } });
        let size = Declared::of(&web).unwrap().size(&web, &status);
        let devices = "2 deviceclass.resource.kubernetes.io/gpu.nvidia.com";
        assert_eq!(size.capacity.to_string(), format!("4 CPUs, {devices}, 8Gi of memory"));
        assert_eq!(size.allocatable.to_string(), format!("3.9 CPUs, {devices}, 7.262Gi of memory"));
        assert_eq!((&size.labels[keys::ARCH][..], &size.labels[ZONE][..]), ("arm64", "nbg1"));
    }

    #[test]
    fn only_the_labels_that_reach_a_node_count() {
        let web = deployment(&[("labels", "tier=one, disk=ssd,"), ("taints", "gpu:NoSchedule,a=b:NoExecute")]);
        let Declared { labels, taints, .. } = Declared::of(&web).unwrap();
        assert_eq!(
            Vec::from_iter(labels.keys()),
            ["a.node.cluster.x-k8s.io/b", "disk", "node-role.kubernetes.io/worker", "tier"]
        );
        assert_eq!((&taints[0], &taints[1].value[..]), (&Taint::no_schedule("gpu", ""), "b"));
    }

    #[test]
    fn an_annotation_that_cannot_be_read_is_named() {
        for (name, text) in [("cpu", "four"), ("labels", "tier"), ("taints", "a=b:Never"), ("csi-driver", "ebs")] {
            let why = Declared::of(&deployment(&[(name, text)])).unwrap_err();
            assert_eq!(why, format!("its annotation {PREFIX}{name} cannot be read at {text:?}"));
        }
    }
}
