//! Civo's paths, the bodies that they take, and the codes of their refusals.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Value, json};

use super::bodies;
use super::constants::REGION;
use crate::emulator::cloud::{Cloud, Machine, Pool, PoolSpec, Refusal, Removal, Taint};
use crate::emulator::dialect::{Call, Reply};

type Answer = Result<Value, Reply>;

/// Every field that a write may have.
#[derive(Deserialize)]
struct Write {
    region: Option<String>,
    id: Option<String>,
    size: Option<String>,
    count: Option<u32>,
    labels: Option<BTreeMap<String, String>>,
    taints: Option<Vec<Taint>>,
    hostname: Option<String>,
}

pub(super) fn coded(status: u16, code: &str, reason: &str) -> Reply {
    Reply { status, body: json!({ "code": code, "reason": reason }) }
}

pub(super) fn no_such_page() -> Reply {
    Reply { status: 404, body: json!("404 page not found") }
}

fn missing(code: &str) -> Reply {
    coded(404, code, "It could not be found")
}

fn invalid(reason: &str) -> Reply {
    coded(400, "parameter_invalid", reason)
}

fn ack() -> Value {
    json!({ "result": "success" })
}

impl From<Refusal> for Reply {
    fn from(refusal: Refusal) -> Self {
        let (status, code) = match refusal {
            Refusal::NotFound(_) => (404, "database_cluster_pool_instance_not_found"),
            Refusal::Invalid(_) => (400, "parameter_invalid"),
            Refusal::Quota { .. } => (403, "quota_limit_reached"),
            Refusal::SoldOut(_) => (503, "out_of_capacity"),
            Refusal::LastWorker => (400, "database_cluster_pool_no_sufficient_instances_available"),
        };
        coded(status, code, &refusal.to_string())
    }
}

fn is_here(region: Option<&String>) -> bool {
    region.is_some_and(|region| region.eq_ignore_ascii_case(REGION))
}

fn body(call: &Call) -> Result<Write, Reply> {
    let write = serde_json::from_slice::<Write>(&call.body).ok().filter(|_| call.is_json);
    let write = write.ok_or_else(|| invalid("the body must be a JSON object"))?;
    if is_here(write.region.as_ref()) { Ok(write) } else { Err(invalid("the body must name the region")) }
}

fn find(cloud: &Cloud, wanted: impl Fn(&Machine) -> bool) -> Option<(&Pool, &Machine)> {
    cloud.pools.iter().find_map(|pool| Some((pool, bodies::listed(pool).find(|machine| wanted(machine))?)))
}

pub(super) fn answer(cloud: &mut Cloud, call: &Call) -> Answer {
    let path: Vec<_> = call.path.strip_prefix("/v2/").ok_or_else(no_such_page)?.split('/').collect();
    // Another region has none of this region's objects.
    let here = is_here(call.query.get("region"));
    let instance = |id: &str| {
        let found = find(cloud, |machine| here && machine.id == id);
        found.map(|(_, machine)| machine).ok_or_else(|| missing("database_instance_find"))
    };
    match (call.method.as_str(), path.as_slice()) {
        ("GET", ["sizes"]) => Ok(bodies::sizes(cloud)),
        ("GET", ["quota"]) => Ok(bodies::quota(cloud)),
        ("GET", ["instances", id]) => instance(id).map(bodies::instance),
        ("POST", ["instances", id, kind @ ("hard_reboots" | "reboots" | "soft_reboots")]) => {
            let number = instance(id)?.number;
            body(call)?;
            let in_transition =
                |refusal: Refusal| coded(400, "instance_state_must_be_active_or_shutoff", &refusal.to_string());
            cloud.reboot(number, *kind != "soft_reboots").map(|_| ack()).map_err(in_transition)
        }
        (_, ["kubernetes", "clusters", id, rest @ ..]) if here && *id == cloud.cluster_id => {
            in_cluster(cloud, call, rest)
        }
        (_, ["kubernetes", "clusters", _, ..]) => Err(missing("database_kubernetes_cluster_not_found")),
        _ => Err(no_such_page()),
    }
}

fn in_cluster(cloud: &mut Cloud, call: &Call, path: &[&str]) -> Answer {
    match (call.method.as_str(), path) {
        ("GET", []) => Ok(bodies::cluster(cloud)),
        ("GET", ["instances"]) => Ok(bodies::instances(cloud)),
        ("GET", ["pools"]) => Ok(bodies::pools(cloud)),
        ("POST", ["pools"]) => create_pool(cloud, body(call)?),
        (_, ["pools", id, rest @ ..]) => in_pool(cloud, call, id, rest),
        ("POST", ["recycle"]) => {
            let hostname = body(call)?.hostname.unwrap_or_default();
            let found = find(cloud, |machine| machine.name == hostname);
            let (pool, machine) = found.ok_or_else(|| missing("database_kubernetes_node_not_found"))?;
            let (pool, id) = (pool.id.clone(), machine.id.clone());
            cloud.delete_machine(&pool, &id, Removal::Replaced, false)?;
            Ok(ack())
        }
        _ => Err(no_such_page()),
    }
}

fn create_pool(cloud: &mut Cloud, write: Write) -> Answer {
    let (Some(name), Some(size)) = (write.id, write.size) else { return Err(invalid("id and size are required")) };
    if cloud.rules.sizes.iter().all(|known| known.name != size) {
        return Err(missing("database_size_not_found"));
    }
    refuse_while_scaling(cloud)?;
    // An ID is unique, so a duplicate that is not refused can only be ignored.
    if cloud.settings.refuse_duplicate_names || cloud.pool(&name).is_err() {
        let (labels, taints) = (write.labels.unwrap_or_default(), write.taints.unwrap_or_default());
        cloud.create_pool(PoolSpec { labels, taints, ..PoolSpec::new(&name, &size, write.count.unwrap_or(0)) })?;
    }
    Ok(ack())
}

fn in_pool(cloud: &mut Cloud, call: &Call, id: &str, path: &[&str]) -> Answer {
    let pool = cloud.pool(id).map_err(|_| missing("database_cluster_pool_not_found"))?;
    let before = bodies::pool(pool);
    match (call.method.as_str(), path) {
        ("GET", []) => Ok(before),
        ("PUT", []) => {
            let (write, old) = (body(call)?, pool.spec.clone());
            if write.size.is_some_and(|size| size != old.size) {
                return Err(invalid("the size of a pool cannot be changed"));
            }
            refuse_while_scaling(cloud)?;
            let spec = PoolSpec {
                count: write.count.unwrap_or(old.count),
                labels: write.labels.unwrap_or(old.labels),
                taints: write.taints.unwrap_or(old.taints),
                ..old
            };
            cloud.update_pool(id, spec)?;
            Ok(before)
        }
        ("DELETE", []) => match cloud.delete_pool(id) {
            Ok(()) => Ok(ack()),
            Err(refusal) => Err(coded(400, "database_kubernetes_cluster_no_pools", &refusal.to_string())),
        },
        ("DELETE", ["instances", instance]) => {
            cloud.delete_machine(id, instance, Removal::ById, false)?;
            Ok(ack())
        }
        _ => Err(no_such_page()),
    }
}

fn refuse_while_scaling(cloud: &Cloud) -> Result<(), Reply> {
    if cloud.settings.refuse_while_scaling && bodies::is_scaling(cloud) {
        return Err(coded(409, "cannot_scale_already_rescaling_cluster", "The cluster is already being rescaled"));
    }
    Ok(())
}
