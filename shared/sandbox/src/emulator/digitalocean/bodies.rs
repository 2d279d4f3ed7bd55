//! The objects in DigitalOcean's replies.

use jiff::Timestamp;
use serde_json::{Value, json};

use super::sizes::HOURS_A_MONTH;
use crate::emulator::SoldOut;
use crate::emulator::cloud::{Cloud, MAX_PODS, Machine, MachineState, Pool, Reboot, Size};

pub(super) const REGION: &str = "fra1";
const REGION_NAME: &str = "Frankfurt 1";

pub(super) fn version(release: u32) -> String {
    format!("1.34.1-do.{release}")
}

fn time(at: Timestamp) -> String {
    format!("{at:.0}")
}

pub(super) fn cluster(cloud: &Cloud) -> Value {
    let mut cluster = json!({
        "id": cloud.cluster_id,
        "name": "sandbox",
        "region": REGION,
        "version": version(cloud.release),
        "tags": ["k8s", format!("k8s:{}", cloud.cluster_id)],
        "node_pools": pools(cloud),
        "auto_upgrade": false,
        "surge_upgrade": true,
        "ha": false,
        "status": { "state": if cloud.upgrade.is_some() { "upgrading" } else { "running" } },
        "created_at": time(cloud.created_at),
        "updated_at": time(cloud.created_at),
    });
    for brand in ["nvidia", "amd"].into_iter().filter(|_| cloud.settings.gpus_by_claims) {
        cluster[format!("{brand}_gpu_dra_driver")] = json!({ "enabled": true });
        cluster[format!("{brand}_gpu_device_plugin")] = json!({ "enabled": false });
    }
    cluster
}

pub(super) fn pools(cloud: &Cloud) -> Value {
    cloud.pools.iter().map(|each| pool(cloud, each)).collect()
}

fn tags(cloud: &Cloud, pool: &Pool) -> Vec<String> {
    let automatic = ["k8s".to_owned(), format!("k8s:{}", cloud.cluster_id), "k8s:worker".to_owned()];
    pool.spec.tags.iter().cloned().chain(automatic).collect()
}

pub(super) fn pool(cloud: &Cloud, pool: &Pool) -> Value {
    let spec = &pool.spec;
    let bounds = spec.auto_scale.unwrap_or_default();
    let mut body = json!({
        "id": pool.id,
        "name": spec.name,
        "size": spec.size,
        "count": spec.count,
        "tags": tags(cloud, pool),
        "labels": Some(&spec.labels).filter(|labels| !labels.is_empty()),
        "taints": spec.taints,
        "auto_scale": spec.auto_scale.is_some(),
        "min_nodes": bounds.min,
        "max_nodes": bounds.max,
    });
    body["nodes"] = pool.machines.iter().map(node).collect();
    body
}

fn node(machine: &Machine) -> Value {
    let status = match machine.state {
        MachineState::Provisioning => json!({ "state": "provisioning" }),
        MachineState::Failed => json!({ "state": "error", "message": out_of_capacity(machine) }),
        MachineState::Running => json!({ "state": "running" }),
        MachineState::Draining => json!({ "state": "draining" }),
        MachineState::Deleting | MachineState::Deleted => json!({ "state": "deleting" }),
    };
    // The real API shows a blank as nothing, or as one space.
    let blank = if machine.number.is_multiple_of(2) { "" } else { " " };
    let named = machine.lifecycle.stage.named;
    json!({
        "id": machine.id,
        "name": if named { &machine.name } else { blank },
        "status": status,
        "droplet_id": if named { machine.number.to_string() } else { blank.to_owned() },
        "created_at": time(machine.created_at),
        "updated_at": time(machine.lifecycle.updated_at),
    })
}

fn out_of_capacity(machine: &Machine) -> String {
    format!("The region has no capacity for a droplet of size {}.", machine.size)
}

pub(super) fn status_messages(cloud: &Cloud, since: Timestamp) -> Value {
    let failed = cloud.machines().filter(|m| m.state == MachineState::Failed && m.lifecycle.updated_at >= since);
    failed.map(|m| json!({ "message": out_of_capacity(m), "timestamp": time(m.lifecycle.updated_at) })).collect()
}

/// A pool's node template. It has the documented figures, whatever real nodes turn out to have.
pub(super) fn template(cloud: &Cloud, pool: &Pool) -> Value {
    let (spec, size) = (&pool.spec, pool.size);
    let resources = |millis: u32, memory: u32| json!({ "cpu": size.cpus, "cpu_milli_cores": millis, "memory": format!("{memory}Mi"), "pods": MAX_PODS });
    let taints: Vec<_> = spec.taints.iter().map(|t| format!("{}={}:{}", t.key, t.value, t.effect)).collect();
    let mut template = json!({
        "cluster_uuid": cloud.cluster_id,
        "name": spec.name,
        "slug": spec.size,
        "labels": spec.labels,
        "taints": taints,
        "capacity": resources(size.cpus * 1000, size.memory_mib),
        "allocatable": resources(size.allocatable_cpu_millis, size.allocatable_memory_mib),
    });
    if let Some(gpus) = &size.gpus {
        template["gpu"] = json!({ "vendor": gpus.vendor, "model": gpus.model, "count": gpus.count });
    }
    template
}

pub(super) fn options(cloud: &Cloud) -> Value {
    let slug = version(cloud.release);
    json!({
        "regions": [{ "name": REGION_NAME, "slug": REGION }],
        "versions": [{ "kubernetes_version": slug.split('-').next(), "slug": slug, "supported_features": [] }],
        "sizes": cloud.rules.sizes.iter().map(|size| json!({ "name": size.name, "slug": size.name })).collect::<Value>(),
    })
}

pub(super) fn size(cloud: &Cloud, size: &Size) -> Value {
    let monthly = size.monthly_price as f64 / 1e6;
    let is_sold = cloud.settings.sold_out.get(size.name) != Some(&SoldOut::Unavailable);
    let mut body = json!({
        "slug": size.name,
        "memory": size.memory_mib,
        "vcpus": size.cpus,
        "disk": size.disk_gib,
        "transfer": 4.0,
        "price_monthly": monthly,
        "price_hourly": (monthly / HOURS_A_MONTH as f64 * 1e5).round() / 1e5,
        // A GPU size stays available, and its regions follow what is in stock.
        "regions": if is_sold || size.gpus.is_none() { json!(["ams3", REGION, "nyc3"]) } else { json!([]) },
        "available": is_sold || size.gpus.is_some(),
        "description": match size.name.split('-').next() {
            Some("c") => "CPU-Optimized",
            Some("g") => "General Purpose",
            Some("m") => "Memory-Optimized",
            Some("gpu") => "GPU",
            _ => "Basic",
        },
    });
    if let Some(gpus) = &size.gpus {
        body["gpu_info"] = json!({ "count": gpus.count, "model": format!("{}_{}", gpus.vendor, gpus.model) });
    }
    body
}

pub(super) fn account(cloud: &Cloud) -> Value {
    json!({
        "droplet_limit": cloud.settings.quota,
        "floating_ip_limit": 5,
        "email": "sandbox@example.com",
        "uuid": cloud.cluster_id.replace('-', ""),
        "email_verified": true,
        "status": "active",
        "status_message": "",
    })
}

pub(super) fn droplet(cloud: &Cloud, pool: &Pool, machine: &Machine) -> Value {
    json!({
        "id": machine.number,
        "name": machine.name,
        "memory": pool.size.memory_mib,
        "vcpus": pool.size.cpus,
        "disk": pool.size.disk_gib,
        "locked": machine.lifecycle.stage.rebooting,
        "status": match machine.state {
            MachineState::Provisioning | MachineState::Failed => "new",
            _ if machine.lifecycle.stage.rebooting => "off",
            _ => "active",
        },
        "created_at": time(machine.created_at),
        "features": ["private_networking"],
        "backup_ids": [],
        "next_backup_window": null,
        "snapshot_ids": [],
        "image": { "name": format!("do-kube-{}", version(machine.lifecycle.release)), "distribution": "Debian" },
        "volume_ids": [],
        "size": size(cloud, pool.size),
        "size_slug": machine.size,
        "networks": { "v4": [], "v6": [] },
        "region": { "name": REGION_NAME, "slug": REGION, "features": [], "available": true, "sizes": [machine.size] },
        "tags": tags(cloud, pool),
    })
}

pub(super) fn action(id: usize, reboot: &Reboot) -> Value {
    json!({
        "id": id,
        "status": if reboot.completed_at.is_some() { "completed" } else { "in-progress" },
        "type": if reboot.hard { "power_cycle" } else { "reboot" },
        "started_at": time(reboot.started_at),
        "completed_at": reboot.completed_at.map(time),
        "resource_id": reboot.machine,
        "resource_type": "droplet",
        "region_slug": REGION,
    })
}
