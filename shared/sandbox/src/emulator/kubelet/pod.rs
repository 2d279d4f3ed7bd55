//! The little that a kubelet reads of a pod.

use std::collections::BTreeMap;

use serde::Deserialize;

/// By resource, in thousandths of its unit.
pub(super) type Amounts = BTreeMap<String, i128>;

type Quantities = BTreeMap<String, String>;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct Pod {
    pub metadata: Metadata,
    pub spec: Spec,
    pub status: Status,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Metadata {
    pub namespace: String,
    pub name: String,
    pub uid: String,
    pub resource_version: String,
    /// Set once the pod is deleted.
    pub deletion_grace_period_seconds: Option<u64>,
    owner_references: Vec<Owner>,
}

#[derive(Clone, Debug, Deserialize)]
struct Owner {
    kind: String,
    name: String,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Spec {
    pub node_name: String,
    pub containers: Vec<Container>,
    init_containers: Vec<Container>,
    overhead: Quantities,
    resources: Resources,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Container {
    pub name: String,
    pub image: String,
    resources: Resources,
    restart_policy: String,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct Resources {
    requests: Quantities,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct Status {
    phase: String,
    conditions: Vec<Condition>,
}

#[derive(Clone, Debug, Deserialize)]
struct Condition {
    r#type: String,
    status: String,
}

impl Pod {
    pub(super) fn full_name(&self) -> String {
        format!("{}/{}", self.metadata.namespace, self.metadata.name)
    }

    pub(super) fn path(&self) -> String {
        format!("/api/v1/namespaces/{}/pods/{}", self.metadata.namespace, self.metadata.name)
    }

    pub(super) fn is_finished(&self) -> bool {
        matches!(self.status.phase.as_str(), "Succeeded" | "Failed")
    }

    /// `namespace/name` of its Deployment or StatefulSet.
    pub(super) fn workload(&self) -> Option<String> {
        let name = self.metadata.owner_references.iter().find_map(|owner| match owner.kind.as_str() {
            "ReplicaSet" => Some(owner.name.rsplit_once('-').map_or(owner.name.as_str(), |(name, _)| name)),
            "Deployment" | "StatefulSet" => Some(owner.name.as_str()),
            _ => None,
        })?;
        Some(format!("{}/{name}", self.metadata.namespace))
    }

    pub(super) fn serves(&self) -> bool {
        let is_ready = self.status.conditions.iter().any(|it| it.r#type == "Ready" && it.status == "True");
        is_ready && self.metadata.deletion_grace_period_seconds.is_none()
    }

    /// A DaemonSet's pod or a mirror pod.
    pub(super) fn belongs_to_node(&self) -> bool {
        self.metadata.owner_references.iter().any(|owner| owner.kind == "DaemonSet" || owner.kind == "Node")
    }

    /// The most that its containers ask for at any one time, as kube-scheduler counts it.
    pub(super) fn requests(&self) -> Amounts {
        let (mut running, mut peak) = (Amounts::new(), Amounts::new());
        for container in &self.spec.init_containers {
            let mut during = running.clone();
            add(&mut during, &amounts(&container.resources.requests));
            raise(&mut peak, &during);
            if container.restart_policy == "Always" {
                running = during;
            }
        }
        for container in &self.spec.containers {
            add(&mut running, &amounts(&container.resources.requests));
        }
        raise(&mut peak, &running);
        peak.extend(amounts(&self.spec.resources.requests));
        add(&mut peak, &amounts(&self.spec.overhead));
        peak.insert("pods".to_owned(), 1000);
        peak
    }
}

pub(super) fn add(total: &mut Amounts, more: &Amounts) {
    for (resource, amount) in more {
        let sum = total.entry(resource.clone()).or_default();
        *sum = sum.saturating_add(*amount);
    }
}

fn raise(peak: &mut Amounts, level: &Amounts) {
    for (resource, amount) in level {
        let highest = peak.entry(resource.clone()).or_default();
        *highest = (*highest).max(*amount);
    }
}

pub(super) fn amounts(quantities: &Quantities) -> Amounts {
    quantities.iter().map(|(resource, quantity)| (resource.clone(), thousandths(quantity))).collect()
}

/// A float is exact enough for anything that could fit on a node, and the cast saturates.
pub(crate) fn thousandths(quantity: &str) -> i128 {
    let binary = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"].into_iter().zip(1..).map(|(unit, n)| (unit, 1024f64.powi(n)));
    let decimal = ["n", "u", "m", "k", "M", "G", "T", "P", "E"].into_iter().zip([-3, -2, -1, 1, 2, 3, 4, 5, 6]);
    let mut units = binary.chain(decimal.map(|(unit, n)| (unit, 1000f64.powi(n))));
    let (number, scale) =
        units.find_map(|(unit, scale)| Some((quantity.strip_suffix(unit)?, scale))).unwrap_or((quantity, 1.0));
    number.parse::<f64>().map_or(i128::MAX, |number| (number * scale * 1000.0).round() as i128)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn quantities_are_read_in_every_notation_and_saturate() {
        let cases = [("100m", 100), ("2", 2000), ("1.5Gi", 1_610_612_736_000), ("1e3", 1_000_000), ("3k", 3_000_000)];
        for (text, expected) in cases {
            assert_eq!(thousandths(text), expected, "{text}");
        }
        assert_eq!(thousandths("1e300"), i128::MAX);
    }

    #[test]
    fn sidecars_count_throughout_and_other_init_containers_only_while_they_run() {
        let asks = |cpu, memory| json!({ "requests": { "cpu": cpu, "memory": memory } });
        let pod: Pod = serde_json::from_value(json!({ "spec": {
            "initContainers": [
                { "restartPolicy": "Always", "resources": asks("100m", "1") },
                { "resources": asks("1", "1") },
            ],
            "containers": [{ "resources": asks("200m", "2") }, { "resources": asks("200m", "2") }],
            "overhead": { "cpu": "10m" },
        }}))
        .unwrap();
        let expected =
            [("cpu", 1110), ("memory", 5000), ("pods", 1000)].map(|(name, amount)| (name.to_owned(), amount));
        assert_eq!(pod.requests(), expected.into());
    }
}
