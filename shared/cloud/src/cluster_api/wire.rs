//! The fields of Cluster API's `v1beta2` objects that are read.

use std::collections::BTreeMap;

use loadline_types::{Labels, digest, printable};
use serde::Deserialize;
use serde_json::Value;

use super::{
    management::{DELETE_MARK, Listing, MachineDeployment, MachineObject, Rollout, SKIP_DRAIN},
    sizes::Declared,
};

const PAUSED: &str = "cluster.x-k8s.io/paused";
const REVISION: &str = "machinedeployment.clusters.x-k8s.io/revision";
const TOPOLOGY_NAME: &str = "topology.cluster.x-k8s.io/deployment-name";
const BOUNDS: [&str; 2] = [
    "cluster.x-k8s.io/cluster-api-autoscaler-node-group-min-size",
    "cluster.x-k8s.io/cluster-api-autoscaler-node-group-max-size",
];
const MESSAGE_BYTES: usize = 300;

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Object {
    pub(super) metadata: Metadata,
    pub(super) spec: Value,
    pub(super) status: Value,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Metadata {
    pub(super) name: String,
    pub(super) namespace: String,
    pub(super) resource_version: String,
    generation: i64,
    labels: Labels,
    pub(super) annotations: Labels,
    deletion_timestamp: Option<String>,
    owner_references: Vec<Owner>,
}

#[derive(Deserialize)]
struct Owner {
    kind: String,
    name: String,
}

fn count(number: &Value) -> u32 {
    number.as_u64().and_then(|count| count.try_into().ok()).unwrap_or(0)
}

impl Object {
    /// A label would not do, as a long name is hashed in it.
    fn owner(&self, kind: &str) -> Option<&str> {
        self.metadata.owner_references.iter().find(|owner| owner.kind == kind).map(|owner| owner.name.as_str())
    }

    fn is_paused(&self) -> bool {
        self.spec["paused"] == true || self.metadata.annotations.contains_key(PAUSED)
    }

    fn revision(&self) -> u64 {
        self.metadata.annotations.get(REVISION).and_then(|revision| revision.parse().ok()).unwrap_or(0)
    }

    pub(super) fn provider_id(&self) -> Option<&str> {
        self.spec["providerID"].as_str().filter(|id| !id.is_empty())
    }

    fn machine(&self) -> MachineObject {
        let mut conditions = self.status["conditions"].as_array().into_iter().flatten();
        let unready = conditions.find(|it| it["type"] == "InfrastructureReady" && it["status"] == "False");
        let delay = unready.filter(|_| self.status["nodeRef"].is_null()).map(|condition| {
            let text = ["message", "reason"].iter().filter_map(|it| condition[it].as_str()).find(|it| !it.is_empty());
            let text = text.unwrap_or("its infrastructure is not ready");
            printable(&text[..text.floor_char_boundary(MESSAGE_BYTES)])
        });
        let mut annotations = self.metadata.annotations.clone();
        annotations.retain(|key, _| key == DELETE_MARK || SKIP_DRAIN.contains(&key.as_str()));
        MachineObject {
            name: self.metadata.name.clone(),
            version: self.metadata.resource_version.clone(),
            annotations,
            provider_id: self.provider_id().map(str::to_owned),
            is_deleting: self.metadata.deletion_timestamp.is_some(),
            delay,
        }
    }
}

pub(super) fn listing(cluster: &Object, deployments: &[Object], sets: &[Object], machines: &[Object]) -> Listing {
    let owners: BTreeMap<&str, &str> =
        sets.iter().filter_map(|set| Some((set.metadata.name.as_str(), set.owner("MachineDeployment")?))).collect();
    let mut by_deployment: BTreeMap<Option<&str>, Vec<MachineObject>> = BTreeMap::new();
    for machine in machines {
        let deployment = machine.owner("MachineSet").and_then(|set| owners.get(set).copied());
        by_deployment.entry(deployment).or_default().push(machine.machine());
    }
    let read = |object: &Object| {
        let name = Some(object.metadata.name.as_str());
        let sets = sets.iter().filter(|set| set.owner("MachineDeployment") == name).collect();
        deployment(cluster, object, sets, by_deployment.get(&name).cloned().unwrap_or_default())
    };
    let deployments = deployments.iter().map(read).collect();
    Listing { deployments, other_machines: by_deployment.remove(&None).unwrap_or_default() }
}

fn deployment(
    cluster: &Object,
    object: &Object,
    mut sets: Vec<&Object>,
    machines: Vec<MachineObject>,
) -> MachineDeployment {
    let (metadata, replicas) = (&object.metadata, count(&object.spec["replicas"]));
    sets.sort_by_key(|set| set.revision());
    let newest = sets.pop();
    let is_rolling = sets.iter().any(|old| count(&old.spec["replicas"]) > 0 || count(&old.status["replicas"]) > 0);
    let on_delete = object.spec["rollout"]["strategy"]["type"] == "OnDelete";
    let bound = |key: &str| metadata.annotations.get(key).map(|text| text.trim().parse().unwrap_or(0));
    let declared = Declared::of(object);
    let provider_resize_blocker =
        provider_resize_blocker(cluster, object, newest).map(str::to_owned).or(declared.as_ref().err().cloned());
    let Declared { labels, taints, .. } = declared.unwrap_or_default();
    MachineDeployment {
        name: metadata.name.clone(),
        version: metadata.resource_version.clone(),
        replicas,
        is_observed: object.status["observedGeneration"] == metadata.generation
            && newest.map_or(0, |set| count(&set.spec["replicas"])) == replicas,
        rollout: is_rolling.then_some(if on_delete { Rollout::OnDelete } else { Rollout::RollingUpdate }),
        provider_resize_blocker,
        bounds: bound(BOUNDS[0]).zip(bound(BOUNDS[1])),
        template: format!(
            "{:x}",
            digest(&["infrastructureRef", "bootstrap"].map(|it| &object.spec["template"]["spec"][it]))
        ),
        labels,
        taints,
        machines,
    }
}

fn provider_resize_blocker(cluster: &Object, deployment: &Object, newest_set: Option<&Object>) -> Option<&'static str> {
    let in_topology = cluster.spec["topology"]["workers"]["machineDeployments"].as_array().into_iter().flatten();
    let own_name = deployment.metadata.labels.get(TOPOLOGY_NAME).map(String::as_str);
    let is_pinned = in_topology.filter(|it| it["name"].as_str() == own_name).any(|it| it["replicas"].is_number());
    [
        (cluster.is_paused(), "its Cluster is paused"),
        (deployment.is_paused() || newest_set.is_some_and(Object::is_paused), "it is paused"),
        (deployment.metadata.deletion_timestamp.is_some(), "it is being deleted"),
        (is_pinned, "its Cluster's topology sets its replicas, and would undo every change"),
        (deployment.spec["replicas"].is_null(), "it has no spec.replicas"),
    ]
    .into_iter()
    .find_map(|(applies, why)| applies.then_some(why))
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    fn set(name: &str, revision: &str, wanted: u32, has: u32) -> Object {
        let owners = json!([{ "kind": "MachineDeployment", "name": "web" }]);
        let metadata = json!({ "name": name, "ownerReferences": owners, "annotations": { REVISION: revision } });
        from_value(json!({ "metadata": metadata, "spec": { "replicas": wanted }, "status": { "replicas": has } }))
            .unwrap()
    }

    fn web(cluster: Value, sets: &[Object]) -> MachineDeployment {
        let metadata = json!({ "name": "web", "generation": 3, "labels": { TOPOLOGY_NAME: "workers" } });
        let web = json!({ "metadata": metadata, "spec": { "replicas": 2 }, "status": { "observedGeneration": 3 } });
        let cluster = from_value(json!({ "spec": cluster })).unwrap();
        listing(&cluster, &[from_value(web).unwrap()], sets, &[]).deployments.remove(0)
    }

    #[test]
    fn a_rollout_lasts_while_an_older_set_wants_or_has_a_machine() {
        let with_old = |wanted, has| web(json!({}), &[set("new", "10", 2, 2), set("old", "9", wanted, has)]);
        assert_eq!([with_old(1, 0).rollout, with_old(0, 1).rollout], [Some(Rollout::RollingUpdate); 2]);
        assert!(with_old(0, 0).rollout.is_none() && with_old(0, 0).is_observed);
        assert!(!web(json!({}), &[set("new", "1", 3, 3)]).is_observed);
    }

    #[test]
    fn replicas_in_the_topology_mean_hands_off() {
        let with = |entry: Value| web(json!({ "topology": { "workers": { "machineDeployments": [entry] } } }), &[]);
        assert!(
            with(json!({ "name": "workers", "replicas": 2 })).provider_resize_blocker.unwrap().contains("topology")
        );
        assert_eq!(with(json!({ "name": "workers" })).provider_resize_blocker, None);
        assert_eq!(with(json!({ "name": "others", "replicas": 2 })).provider_resize_blocker, None);
    }
}
