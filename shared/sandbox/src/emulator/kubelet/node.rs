//! Registers and updates a machine's Node object.

use std::collections::BTreeMap;

use anyhow::Result;
use serde_json::{Value, json};

use super::api::{Api, condition_status, now};
use super::devices;
use crate::emulator::cloud::{MAX_PODS, Machine, Pool, Size, Stage, Taint};
use crate::emulator::dialect::{Dialect, NodeIdentity};

const NODES: &str = "/api/v1/nodes";
const CSI_NODES: &str = "/apis/storage.k8s.io/v1/csinodes";
const NOT_READY: &str = "node.kubernetes.io/not-ready";

/// What a machine's Node should say.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct DesiredNode {
    pub stage: Stage,
    /// With every label and taint, not only the cloud's.
    identity: NodeIdentity,
    size: &'static Size,
    cpu_millis: u32,
    memory_mib: u32,
    has_device_plugin: bool,
}

impl DesiredNode {
    pub(super) fn new(dialect: &dyn Dialect, pool: &Pool, machine: &Machine) -> Self {
        let (lifecycle, mut identity) = (&machine.lifecycle, dialect.identity(pool, machine));
        let own = [
            ("kubernetes.io/hostname", machine.name.as_str()),
            ("kubernetes.io/os", "linux"),
            ("kubernetes.io/arch", "amd64"),
            ("beta.kubernetes.io/os", "linux"),
            ("beta.kubernetes.io/arch", "amd64"),
        ];
        for (key, value) in own {
            identity.labels.entry(key.to_owned()).or_insert_with(|| value.to_owned());
        }
        identity.labels.extend(pool.spec.labels.clone());
        let startup = lifecycle.startup_taint.clone().filter(|_| lifecycle.stage.startup_taint);
        for taint in pool.spec.taints.iter().cloned().chain(startup).chain((!lifecycle.stage.ready).then(not_ready)) {
            identity.taints.retain(|other| !same(other, &taint));
            identity.taints.push(taint);
        }
        Self {
            stage: lifecycle.stage,
            identity,
            size: lifecycle.size,
            cpu_millis: lifecycle.cpu_millis,
            memory_mib: lifecycle.memory_mib,
            has_device_plugin: lifecycle.has_device_plugin,
        }
    }

    pub(super) fn allocatable(&self) -> BTreeMap<String, String> {
        // The file system takes a little of the disk, and a kubelet keeps a tenth of it free.
        self.resources(format!("{}m", self.cpu_millis), self.memory_mib, self.size.disk_gib * 1024 * 89 / 100)
    }

    fn resources(&self, cpu: String, memory_mib: u32, disk_mib: u32) -> BTreeMap<String, String> {
        let mut resources = BTreeMap::from([
            ("cpu".to_owned(), cpu),
            ("memory".to_owned(), format!("{memory_mib}Mi")),
            ("ephemeral-storage".to_owned(), format!("{disk_mib}Mi")),
            ("pods".to_owned(), MAX_PODS.to_string()),
        ]);
        let plugin = self.size.gpus.as_ref().filter(|_| self.has_device_plugin);
        resources.extend(plugin.map(|gpus| (gpus.resource(), self.stage.gpus.to_string())));
        resources
    }

    /// A status patch with only what changed since `before`, so that conditions keep their times.
    fn status(&self, before: Option<&Stage>) -> Value {
        let mut capacity = self.resources(self.size.cpus.to_string(), self.size.memory_mib, self.size.disk_gib * 1024);
        let mut allocatable = self.allocatable();
        // The resource is unknown until the device plugin has first shown a GPU.
        if let Some(gpus) = &self.size.gpus
            && self.stage.gpus == 0
            && before.is_none_or(|before| before.gpus == 0)
        {
            capacity.remove(&gpus.resource());
            allocatable.remove(&gpus.resource());
        }
        let mut status = json!({ "capacity": capacity, "allocatable": allocatable });
        let condition = |kind: &str, holds: bool, reason: &str| {
            json!({ "type": kind, "status": condition_status(holds), "reason": reason,
                    "lastHeartbeatTime": now(), "lastTransitionTime": now() })
        };
        let ready = self.stage.ready;
        let mut conditions = vec![condition("Ready", ready, if ready { "KubeletReady" } else { "KubeletNotReady" })];
        if before.is_none() {
            let pressures = ["MemoryPressure", "DiskPressure", "PIDPressure"];
            conditions.extend(pressures.map(|kind| condition(kind, false, &format!("KubeletHasNo{kind}"))));
        }
        if before.is_none_or(|before| before.ready != ready) {
            status["conditions"] = conditions.into();
        }
        if before.is_none_or(|before| before.boots != self.stage.boots) {
            status["nodeInfo"] = json!({
                "bootID": uuid::Uuid::new_v4().to_string(),
                "architecture": self.identity.labels["kubernetes.io/arch"],
                "operatingSystem": "linux",
                "kubeletVersion": "v1.34.1",
            });
        }
        status
    }
}

fn not_ready() -> Taint {
    Taint::no_schedule(NOT_READY, "")
}

fn same(taint: &Taint, other: &Taint) -> bool {
    taint.key == other.key && taint.effect == other.effect
}

/// Writes only what has changed on the machine, so that others' edits to the Node are kept.
pub(super) struct NodeSyncer {
    name: String,
    /// What was last written: the labels and spec, and the status.
    written: Option<(DesiredNode, Stage)>,
}

impl NodeSyncer {
    pub(super) fn new(name: String) -> Self {
        Self { name, written: None }
    }

    pub(super) async fn sync(&mut self, api: &Api, wanted: &DesiredNode) -> Result<()> {
        let path = format!("{NODES}/{}", self.name);
        let (spec, status) = match &mut self.written {
            Some(written) => written,
            None => {
                let first = self.register(api, wanted).await?;
                self.written.insert((first.clone(), first.stage))
            }
        };
        let stage = wanted.stage;
        if (status.ready, status.gpus, status.boots) != (stage.ready, stage.gpus, stage.boots) {
            let patch = json!({ "status": wanted.status(Some(status)) });
            let missing = api.call("PATCH", &format!("{path}/status"), &patch).await?.is_none();
            // A kubelet whose Node was deleted registers again only when it restarts.
            if missing && status.boots != stage.boots {
                self.written = None;
                anyhow::bail!("the Node must register again");
            }
            if let Some(gpus) =
                wanted.size.gpus.as_ref().filter(|_| !wanted.has_device_plugin && status.gpus != stage.gpus)
            {
                devices::publish(api, &self.name, gpus, stage.gpus).await?;
            }
            *status = stage;
        }
        if spec.identity != wanted.identity || spec.stage.cordoned != stage.cordoned {
            if let Some(node) = api.call("GET", &path, &Value::Null).await? {
                api.call("PATCH", &path, &spec_patch(&serde_json::from_str(&node)?, spec, wanted)).await?;
            }
            *spec = wanted.clone();
        }
        Ok(())
    }

    /// A Node always starts out not ready. Returns what was written.
    async fn register(&self, api: &Api, wanted: &DesiredNode) -> Result<DesiredNode> {
        let mut first = wanted.clone();
        first.stage = Stage { ready: false, gpus: 0, cordoned: false, ..first.stage };
        let identity = &mut first.identity;
        if !identity.taints.contains(&not_ready()) {
            identity.taints.push(not_ready());
        }
        let NodeIdentity { provider_id, labels, taints, csi_driver, max_volumes } = &first.identity;
        let node = json!({
            "metadata": { "name": self.name, "labels": labels },
            "spec": { "providerID": provider_id, "taints": taints },
            "status": first.status(None),
        });
        api.call("POST", NODES, &node).await?;
        let driver = json!({
            "name": csi_driver,
            "nodeID": provider_id.rsplit('/').next(),
            "topologyKeys": ["region"],
            "allocatable": { "count": max_volumes },
        });
        api.call("POST", CSI_NODES, &json!({ "metadata": { "name": self.name }, "spec": { "drivers": [driver] } }))
            .await?;
        Ok(first)
    }

    pub(super) async fn remove(&self, api: &Api) -> Result<()> {
        for kind in [NODES, CSI_NODES, devices::SLICES] {
            api.call("DELETE", &format!("{kind}/{}", self.name), &Value::Null).await?;
        }
        Ok(())
    }
}

/// A label that the pool has lost stays on the Node; a taint goes.
fn spec_patch(node: &Value, before: &DesiredNode, wanted: &DesiredNode) -> Value {
    let (old, new) = (&before.identity, &wanted.identity);
    let added: Vec<_> = new.taints.iter().filter(|taint| !old.taints.contains(taint)).collect();
    let changed: Vec<_> = old.taints.iter().filter(|taint| !new.taints.contains(taint)).chain(added.clone()).collect();
    let mut taints = node["spec"]["taints"].as_array().cloned().unwrap_or_default();
    taints.retain(|taint| !changed.iter().any(|gone| taint["key"] == *gone.key && taint["effect"] == *gone.effect));
    taints.extend(added.into_iter().map(|taint| json!(taint)));
    let labels: BTreeMap<_, _> = new.labels.iter().filter(|(key, value)| old.labels.get(*key) != Some(value)).collect();
    let mut patch = json!({
        "metadata": { "resourceVersion": node["metadata"]["resourceVersion"], "labels": labels },
        "spec": { "taints": taints },
    });
    if wanted.stage.cordoned {
        patch["spec"]["unschedulable"] = true.into();
    }
    patch
}
