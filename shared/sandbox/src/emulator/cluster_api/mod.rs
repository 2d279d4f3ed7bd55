//! A stand-in for Cluster API's controllers, on the real API server, with the emulated cloud as its infrastructure.
//!
//! loadline reaches the objects through the emulator's own port, so faults and records work as for a cloud.

mod api;
mod console;
mod controllers;
mod crds;
mod deployments;
mod machines;
mod sets;

use jiff::Timestamp;
use serde_json::json;

pub(super) use self::api::forward;
pub(super) use self::controllers::start;
pub(super) use self::crds::crds;
use super::cloud::{Cloud, CloudRules, Gpus, Machine, Pool, Size, Taint};
use super::dialect::{Call, Dialect, NodeIdentity, Reply};
use super::limits::RateLimitStatus;

pub const CLUSTER_NAME: &str = "sandbox";
pub const CLUSTER_NAMESPACE: &str = "default";
const HOURS_A_MONTH: u64 = 730;

pub(super) struct ClusterApi;

/// Takes millionths of a dollar an hour. The prices are made up.
const fn size(name: &'static str, cpus: u32, memory_gib: u32, hourly: u64) -> Size {
    Size {
        name,
        cpus,
        memory_mib: memory_gib * 1024,
        disk_gib: 80,
        allocatable_cpu_millis: cpus * 1000 - 60,
        allocatable_memory_mib: memory_gib * 1024 * 94 / 100 - 100,
        monthly_price: hourly * HOURS_A_MONTH,
        gpus: None,
    }
}

static SIZES: [Size; 5] = [
    size("small", 2, 4, 20_000),
    size("medium", 4, 8, 40_000),
    size("large", 8, 16, 75_000),
    size("arm", 4, 8, 30_000),
    Size { gpus: Some(Gpus { vendor: "nvidia", model: "L4", count: 2 }), ..size("gpu", 8, 32, 900_000) },
];

static RULES: CloudRules = CloudRules {
    sizes: &SIZES,
    system_size: None,
    drains: true,
    names_are_ids: true,
    frees_quota_late: false,
    name_suffix: |number, _| number.to_string(),
    removal_priority: |_| 0,
};

fn architecture(size: &str) -> &'static str {
    if size == "arm" { "arm64" } else { "amd64" }
}

pub(super) fn kubeconfig(url: &str, token: &str) -> String {
    let config = json!({
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": "management",
        "contexts": [{ "name": "management", "context": { "cluster": "management", "user": "loadline" } }],
        "clusters": [{ "name": "management", "cluster": { "server": url } }],
        "users": [{ "name": "loadline", "user": { "token": token } }],
    });
    format!("{config:#}\n")
}

impl Dialect for ClusterApi {
    fn rules(&self) -> &'static CloudRules {
        &RULES
    }

    /// No label names the MachineDeployment, and the instance type is the infrastructure's own word.
    fn identity(&self, _: &Pool, machine: &Machine) -> NodeIdentity {
        let (arch, instance_type) = (architecture(&machine.size), format!("vm-{}", machine.size));
        let labels = [
            ("kubernetes.io/arch", arch),
            ("beta.kubernetes.io/arch", arch),
            ("node.kubernetes.io/instance-type", &instance_type),
        ];
        let uninitialized = Taint::no_schedule("node.cluster.x-k8s.io/uninitialized", "");
        NodeIdentity {
            provider_id: format!("sandbox://{}", machine.id),
            labels: labels.into_iter().map(|(key, value)| (key.to_owned(), value.to_owned())).collect(),
            taints: machine.ready_at.is_none().then_some(uninitialized).into_iter().collect(),
            csi_driver: "csi.sandbox.invalid",
            max_volumes: 16,
        }
    }

    fn charge(&self, machine: &Machine, until: Timestamp) -> u64 {
        let seconds = u64::try_from(until.duration_since(machine.created_at).as_secs()).unwrap_or(0);
        machine.lifecycle.size.monthly_price / HOURS_A_MONTH * seconds / 3600
    }

    fn is_authorized(&self, call: &Call, token: &str) -> bool {
        call.authorization.as_deref().and_then(|header| header.strip_prefix("Bearer ")) == Some(token)
    }

    fn is_kubernetes(&self) -> bool {
        true
    }

    fn answer(&self, _: &mut Cloud, _: &Call) -> Reply {
        self.error(503, Some("there is no API server"))
    }

    fn error(&self, status: u16, message: Option<&str>) -> Reply {
        api::failure(status, message.unwrap_or("the request failed"))
    }

    fn limit_headers(&self, _: &RateLimitStatus) -> Vec<(&'static str, u64)> {
        Vec::new()
    }
}
