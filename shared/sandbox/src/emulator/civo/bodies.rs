//! The objects in Civo's replies.

use serde_json::{Value, json};

use super::constants::SECRET_MARK;
use super::sizes::NOT_FOR_KUBERNETES;
use crate::emulator::SoldOut;
use crate::emulator::cloud::{Cloud, Machine, MachineState, Pool, Size};

fn secret(kind: &str) -> String {
    format!("{SECRET_MARK}-{kind}")
}

/// An instance is listed only some time after it is ordered.
pub(super) fn listed(pool: &Pool) -> impl Iterator<Item = &Machine> {
    pool.machines.iter().filter(|machine| machine.lifecycle.stage.named || machine.state == MachineState::Failed)
}

pub(super) fn is_scaling(cloud: &Cloud) -> bool {
    cloud.machines().any(|machine| matches!(machine.state, MachineState::Provisioning | MachineState::Deleting))
}

pub(super) fn cluster(cloud: &Cloud) -> Value {
    let required = cloud.pools.iter().filter(|pool| !pool.deleting).map(|pool| described(pool, pool.spec.count));
    let status = match cloud.upgrade {
        Some(_) => "UPGRADING",
        None if is_scaling(cloud) => "BUILDING",
        None => "ACTIVE",
    };
    json!({
        "id": cloud.cluster_id,
        "name": "sandbox",
        "status": status,
        "ready": status == "ACTIVE",
        "cluster_type": "k3s",
        "kubeconfig": secret("kubeconfig"),
        "num_target_nodes": 1,
        "target_nodes_size": cloud.rules.system_size,
        "conditions": [],
        "installed_applications": [{ "name": "db", "configuration": { "PASSWORD": secret("application") } }],
        "required_pools": required.collect::<Value>(),
        "pools": pools(cloud),
        "instances": instances(cloud),
    })
}

/// A pool's fields. Like Civo, it leaves out those that are empty or zero.
fn described(pool: &Pool, count: u32) -> Value {
    let mut body = json!({ "id": pool.id, "size": pool.spec.size });
    for (key, value) in
        [("count", json!(count)), ("labels", json!(pool.spec.labels)), ("taints", json!(pool.spec.taints))]
    {
        if ![json!(0), json!({}), json!([])].contains(&value) {
            body[key] = value;
        }
    }
    body
}

/// The pools that have a listed instance.
pub(super) fn pools(cloud: &Cloud) -> Value {
    cloud.pools.iter().filter(|each| listed(each).next().is_some()).map(pool).collect()
}

/// A pool's `count` is the instances that exist, not the number asked for.
pub(super) fn pool(pool: &Pool) -> Value {
    let mut body = described(pool, listed(pool).map(|_| 1).sum());
    body["instance_names"] = listed(pool).map(|machine| machine.name.as_str()).collect();
    body["instances"] = listed(pool).map(instance).collect();
    body
}

pub(super) fn instances(cloud: &Cloud) -> Value {
    cloud.pools.iter().flat_map(listed).map(instance).collect()
}

pub(super) fn instance(machine: &Machine) -> Value {
    let size = machine.lifecycle.size;
    json!({
        "id": machine.id,
        "hostname": machine.name,
        "size": size.name,
        "status": match machine.state {
            MachineState::Provisioning => "BUILDING",
            MachineState::Failed => "ERROR",
            MachineState::Running if machine.lifecycle.stage.rebooting => "REBOOTING",
            MachineState::Running => "ACTIVE",
            MachineState::Draining | MachineState::Deleting | MachineState::Deleted => "DELETING",
        },
        "cpu_cores": size.cpus,
        "ram_mb": size.memory_mib,
        "disk_gb": size.disk_gib,
        "created_at": format!("{:.0}", machine.created_at),
        "initial_password": secret("password"),
        "rescue_password": secret("rescue"),
        "civostatsd_token": secret("statsd"),
        "ssh_key": secret("ssh"),
        "script": secret("script"),
    })
}

pub(super) fn sizes(cloud: &Cloud) -> Value {
    let size = |(product, size): (&str, &Size)| {
        json!({
            "type": product,
            "name": size.name,
            "nice_name": size.name.rsplit('.').next(),
            "cpu_cores": size.cpus,
            "ram_mb": size.memory_mib,
            "disk_gb": size.disk_gib,
            "gpu_count": size.gpus.as_ref().map_or(0, |gpus| gpus.count),
            "gpu_type": size.gpus.as_ref().map_or("", |gpus| gpus.model),
            "transfer_tb": 1,
            "description": size.name,
            "selectable": cloud.settings.sold_out.get(size.name) != Some(&SoldOut::Unavailable),
        })
    };
    let others = NOT_FOR_KUBERNETES.iter().map(|(product, size)| (*product, size));
    others.chain(cloud.rules.sizes.iter().map(|size| ("Kubernetes", size))).map(size).collect()
}

pub(super) fn quota(cloud: &Cloud) -> Value {
    let used = |amount: fn(&Size) -> u32| cloud.in_quota().map(|size| u64::from(amount(size))).sum::<u64>();
    json!({
        "instance_count_limit": cloud.settings.quota,
        "instance_count_usage": used(|_| 1),
        "cpu_core_limit": cloud.settings.cpu_quota,
        "cpu_core_usage": used(|size| size.cpus),
        "ram_mb_limit": 1_000_000_000,
        "ram_mb_usage": used(|size| size.memory_mib),
        "disk_gb_limit": 1_000_000,
        "disk_gb_usage": used(|size| size.disk_gib),
        "public_ip_address_limit": 16,
        "public_ip_address_usage": 1,
    })
}
