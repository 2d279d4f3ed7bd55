//! A few random nodes with their pods and volumes. Worlds share a cluster, and cannot affect one another.

use rand::{Rng, rngs::StdRng};
use serde_json::{Value, json};

use crate::plane::pick;

pub(crate) const ZONE: &str = "topology.kubernetes.io/zone";
pub(crate) const HOSTNAME: &str = "kubernetes.io/hostname";
pub(crate) const DRIVER: &str = "disk.example.com";
pub(crate) const EFFECTS: [&str; 3] = ["NoSchedule", "NoExecute", "PreferNoSchedule"];
/// Nodes below this number are ordinary. This one has few pod slots.
pub(crate) const CROWDED: usize = 3;
/// A pod is nominated to this one, and waits for a victim that never ends.
pub(crate) const PROMISED: usize = 4;
/// Bound claims of the driver, and claims whose volumes only some nodes can reach.
pub(crate) const DISKS: usize = 3;
pub(crate) const PINNED: usize = 2;

#[derive(Clone, Copy)]
pub(crate) struct World(pub usize);

/// What makes a world, in the order in which it is created.
#[derive(Default)]
pub(crate) struct Furniture {
    pub settings: Vec<Value>,
    pub nodes: Vec<Value>,
    pub volumes: Vec<Value>,
    pub claims: Vec<Value>,
    pub pods: Vec<Value>,
    pub finished: Vec<Value>,
    pub terminating: Vec<Value>,
    pub nominees: Vec<Value>,
}

pub(crate) fn object(version: &str, kind: &str, name: &str, mut rest: Value) -> Value {
    rest["apiVersion"] = version.into();
    rest["kind"] = kind.into();
    rest["metadata"]["name"] = name.into();
    rest
}

pub(crate) fn push(list: &mut Value, item: Value) {
    match list.as_array_mut() {
        Some(items) => items.push(item),
        None => *list = json!([item]),
    }
}

pub(crate) fn container(name: &str, resources: Value) -> Value {
    json!({ "name": name, "image": "none", "resources": resources })
}

/// Only node `index` of each world has this resource. It aims a pod without touching affinity or spread.
pub(crate) fn slot(index: usize) -> String {
    format!("example.com/node-{index}")
}

pub(crate) fn cluster_wide() -> Vec<Value> {
    let priority = |name: &str, value: i32, policy: &str| {
        object("scheduling.k8s.io/v1", "PriorityClass", name, json!({ "value": value, "preemptionPolicy": policy }))
    };
    let overhead = json!({ "handler": "heavy", "overhead": { "podFixed": { "cpu": "2", "memory": "1Gi" } } });
    vec![
        priority("victim", -5, "Never"),
        priority("low", 0, "Never"),
        priority("nominee", 100, "PreemptLowerPriority"),
        priority("equal", 100, "Never"),
        priority("high", 1_000, "Never"),
        object("node.k8s.io/v1", "RuntimeClass", "heavy", overhead),
    ]
}

pub(crate) fn random_port(random: &mut StdRng) -> Value {
    let (port, ip) = (pick(random, &[80, 80, 80, 443]), pick(random, &["", "", "0.0.0.0", "10.0.0.1", "10.0.0.2"]));
    json!({ "containerPort": port, "hostPort": port, "hostIP": ip, "protocol": pick(random, &["TCP", "TCP", "TCP", "UDP"]) })
}

impl World {
    /// A name or label value that no other world has.
    pub(crate) fn own(self, name: impl std::fmt::Display) -> String {
        format!("w{}-{name}", self.0)
    }

    pub(crate) fn random_zone(self, random: &mut StdRng) -> String {
        self.own(pick(random, &["a", "b"]))
    }

    pub(crate) fn random_app(self, random: &mut StdRng) -> String {
        self.own(pick(random, &["red", "blue"]))
    }

    /// It tolerates everything, and asks for nothing.
    pub(crate) fn pod(self, name: &str) -> Value {
        let spec = json!({ "containers": [container("main", json!({}))], "tolerations": [{ "operator": "Exists" }] });
        object("v1", "Pod", name, json!({ "metadata": { "namespace": self.own("main") }, "spec": spec }))
    }

    /// It can run on one node only.
    pub(crate) fn aimed_pod(self, name: &str, node: usize) -> Value {
        let mut pod = self.pod(name);
        pod["spec"]["nodeSelector"] = json!({ "world": self.own("nodes") });
        push(&mut pod["spec"]["containers"], container("aim", json!({ "limits": { slot(node): 1 } })));
        pod
    }

    pub(crate) fn random_node_rule(self, random: &mut StdRng) -> Value {
        let (key, value) = match random.random_range(0..3) {
            0 => (ZONE, self.random_zone(random)),
            1 => ("disk", pick(random, &["ssd", "hdd"]).to_owned()),
            _ => ("generation", pick(random, &["4", "5", "05", "10"]).to_owned()),
        };
        let numeric: &[&str] = if key == "generation" { &["Gt", "Lt", "Gt", "Lt"] } else { &["In"] };
        match pick(random, &[&["In", "NotIn", "Exists", "DoesNotExist"], numeric].concat()) {
            operator @ ("Exists" | "DoesNotExist") => json!({ "key": key, "operator": operator }),
            operator => json!({ "key": key, "operator": operator, "values": [value] }),
        }
    }

    /// A term of pod affinity that selects by `key`, in namespaces of this world.
    pub(crate) fn random_pod_term(self, random: &mut StdRng, key: &str, value: &str) -> Value {
        let mut term = json!({ "topologyKey": pick(random, &[ZONE, ZONE, HOSTNAME]) });
        let expression = |rule: Value| json!({ "matchExpressions": [rule] });
        term["labelSelector"] = match random.random_range(0..12) {
            0 => Value::Null,
            1 if key == "app" => json!({}),
            2 if key == "app" => expression(json!({ "key": key, "operator": "NotIn", "values": [value] })),
            3 => expression(json!({ "key": key, "operator": "Exists" })),
            4 => expression(json!({ "key": key, "operator": "In", "values": ["other", value] })),
            _ => json!({ "matchLabels": { key: value } }),
        };
        match random.random_range(0..8) {
            0 => term["namespaces"] = json!([self.own("side")]),
            1 => term["namespaces"] = json!([self.own("main"), self.own("side")]),
            2 => {
                term["namespaceSelector"] =
                    json!({ "matchLabels": { "team": self.own(pick(random, &["main", "side"])) } })
            }
            3 if term["labelSelector"].get("matchLabels").is_some() => term["namespaceSelector"] = json!({}),
            _ => {}
        }
        if !term["labelSelector"].is_null() && random.random_bool(0.25) {
            term[pick(random, &["matchLabelKeys", "mismatchLabelKeys"])] = json!(["revision"]);
        }
        term
    }

    pub(crate) fn furnish(self, random: &mut StdRng, all: &mut Furniture) {
        for name in [self.own("main"), self.own("side")] {
            all.settings.push(object("v1", "Namespace", &name, json!({ "metadata": { "labels": { "team": name } } })));
        }
        for index in 0..=PROMISED {
            all.nodes.push(self.node(index, random));
            let limit = json!({ "count": random.random_range(1..=2) });
            let allocatable = if random.random_bool(0.9) { limit } else { Value::Null };
            let spec =
                json!({ "drivers": [{ "name": DRIVER, "nodeID": self.own(index), "allocatable": allocatable }] });
            all.settings.push(object("storage.k8s.io/v1", "CSINode", &self.own(index), json!({ "spec": spec })));
        }
        self.furnish_storage(random, all);
        for index in 0..7 {
            let mut pod = self.resident(index, random);
            match random.random_range(0..8) {
                0 => {
                    // The scheduler keeps ports as a set, so a pod that ends would free a neighbour's equal port.
                    // No kubelet lets two such pods run.
                    pod["spec"]["containers"][0]["ports"][0]["hostIP"] = "10.0.0.9".into();
                    all.finished.push(pod.clone());
                }
                1 => all.terminating.push(pod.clone()),
                _ => {}
            }
            all.pods.push(pod);
        }

        let seat = json!({ "limits": { "example.com/seat": 1 } });
        let mut victim = self.pod("victim");
        victim["spec"]["containers"][0]["resources"] = seat.clone();
        victim["spec"]["nodeName"] = self.own(PROMISED).into();
        victim["spec"]["priorityClassName"] = "victim".into();
        all.pods.push(victim);
        let mut nominee = self.aimed_pod("nominee", PROMISED);
        nominee["spec"]["containers"][0]["resources"] = seat;
        nominee["spec"]["containers"][0]["resources"]["requests"] = json!({ "cpu": "3" });
        nominee["spec"]["priorityClassName"] = "nominee".into();
        all.nominees.push(nominee);
    }

    fn node(self, index: usize, random: &mut StdRng) -> Value {
        let mut labels = json!({ HOSTNAME: self.own(index), "world": self.own("nodes") });
        let (disk, generation) = (pick(random, &["ssd", "hdd"]), pick(random, &["4", "5", "10", "new"]));
        for (key, value) in [(ZONE, self.random_zone(random).as_str()), ("disk", disk), ("generation", generation)] {
            if random.random_bool(0.85) {
                labels[key] = value.into();
            }
        }
        let mut taints = Vec::new();
        for key in ["spot", "team"] {
            if random.random_bool(0.55) {
                taints.push(json!({ "key": key, "value": pick(random, &["", "x"]), "effect": pick(random, &EFFECTS) }));
            }
        }
        let allocatable = json!({
            "cpu": "4",
            "memory": pick(random, &["4Gi", "4G"]),
            "ephemeral-storage": pick(random, &["0", "4Gi", "4Gi"]),
            "hugepages-2Mi": pick(random, &["0", "4Mi", "8Mi"]),
            "nvidia.com/gpu": pick(random, &[0, 2, 4]),
            "pods": if index == CROWDED { random.random_range(1..=2) } else { 110 },
            "example.com/seat": 1,
            slot(index): 10,
        });
        let status = json!({ "allocatable": allocatable, "conditions": [{ "type": "Ready", "status": "True" }] });
        let spec = json!({ "taints": taints, "unschedulable": random.random_bool(0.55) });
        object(
            "v1",
            "Node",
            &self.own(index),
            json!({ "metadata": { "labels": labels }, "spec": spec, "status": status }),
        )
    }

    fn resident(self, index: usize, random: &mut StdRng) -> Value {
        let mut pod = self.pod(&format!("resident-{index}"));
        pod["metadata"]["labels"] = json!({ "app": self.random_app(random), "revision": pick(random, &["1", "2"]) });
        pod["spec"]["nodeName"] = self.own(if index == 0 { CROWDED } else { index % CROWDED }).into();
        let requests =
            json!({ "cpu": pick(random, &["0", "500m", "1", "2500m"]), "memory": pick(random, &["0", "1Gi"]) });
        let limits =
            json!({ "nvidia.com/gpu": pick(random, &[0, 0, 1]), "ephemeral-storage": pick(random, &["0", "1Gi"]) });
        pod["spec"]["containers"][0]["resources"] = json!({ "requests": requests, "limits": limits });
        pod["spec"]["containers"][0]["ports"] = json!([random_port(random)]);
        if random.random_bool(0.6) {
            let term = self.random_pod_term(random, "role", &self.own("noisy"));
            pod["spec"]["affinity"]["podAntiAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"] =
                json!([term]);
        }
        let claim = if index == 1 { "exclusive".to_owned() } else { format!("disk-{}", random.random_range(0..DISKS)) };
        if index != 1 && random.random_bool(0.2) {
            pod["metadata"]["namespace"] = self.own("side").into();
        } else if index <= CROWDED {
            pod["spec"]["volumes"] = json!([{ "name": "data", "persistentVolumeClaim": { "claimName": claim } }]);
        }
        pod
    }

    fn furnish_storage(self, random: &mut StdRng, all: &mut Furniture) {
        let volume = |name: &str, driver: &str, mode: &str, class: &str| {
            let csi = json!({ "driver": driver, "volumeHandle": self.own(name) });
            let spec = json!({ "accessModes": [mode], "capacity": { "storage": "2Gi" }, "csi": csi, "storageClassName": class });
            object("v1", "PersistentVolume", &self.own(name), json!({ "spec": spec }))
        };
        let claim = |name: &str, mode: &str, class: &str, size: &str| {
            let spec = json!({ "accessModes": [mode], "resources": { "requests": { "storage": size } }, "storageClassName": class });
            object(
                "v1",
                "PersistentVolumeClaim",
                name,
                json!({ "metadata": { "namespace": self.own("main") }, "spec": spec }),
            )
        };
        let reach = |random: &mut StdRng| json!({ "required": { "nodeSelectorTerms": [{ "matchExpressions": [self.random_node_rule(random)] }] } });

        let disks = (0..DISKS).map(|index| (format!("disk-{index}"), DRIVER, "ReadWriteOnce"));
        let pinned = (0..PINNED).map(|index| (format!("pinned-{index}"), "unlimited.example.com", "ReadWriteOnce"));
        let exclusive = ("exclusive".to_owned(), "unlimited.example.com", "ReadWriteOncePod");
        for (name, driver, mode) in disks.chain(pinned).chain([exclusive]) {
            let (mut volume, mut claim) = (volume(&name, driver, mode, "given"), claim(&name, mode, "given", "1Gi"));
            if name == "pinned-0" {
                volume["spec"]["nodeAffinity"] = reach(random);
            } else if name == "pinned-1" {
                let zones = format!("{}{}", self.random_zone(random), pick(random, &["", "__elsewhere"]));
                volume["metadata"]["labels"][pick(random, &[ZONE, "failure-domain.beta.kubernetes.io/zone"])] =
                    zones.into();
            }
            claim["spec"]["volumeName"] = self.own(&name).into();
            claim["metadata"]["labels"] = json!({ "binds": "yes" });
            all.volumes.push(volume);
            all.claims.push(claim);
        }
        all.claims.push(claim("unbound", "ReadWriteOnce", "", "1Gi"));

        // One claim waits for its pod, and gets either a new volume or a free one.
        let name = self.own("class");
        let mut class = json!({ "provisioner": "unlimited.example.com", "volumeBindingMode": "WaitForFirstConsumer" });
        if random.random_bool(0.5) {
            class["allowedTopologies"] =
                json!([{ "matchLabelExpressions": [{ "key": ZONE, "values": [self.random_zone(random)] }] }]);
        } else {
            class["provisioner"] = "kubernetes.io/no-provisioner".into();
            let mut free = volume("free", "unlimited.example.com", "ReadWriteOnce", &name);
            free["spec"]["nodeAffinity"] = reach(random);
            all.volumes.push(free);
        }
        all.settings.push(object("storage.k8s.io/v1", "StorageClass", &name, class));
        all.claims.push(claim("later", "ReadWriteOnce", &name, pick(random, &["1Gi", "2Gi", "3Gi"])));
    }
}
