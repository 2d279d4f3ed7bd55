//! DigitalOcean's paths, and the bodies that they take.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::bodies;
use super::sizes::NOT_FOR_KUBERNETES;
use crate::emulator::cloud::{AutoScale, Cloud, Pool, PoolSpec, Refusal, Removal, Taint};
use crate::emulator::dialect::{Call, Reply};

/// Action ids are far from droplet ids, so that a mix-up finds nothing.
const FIRST_ACTION: usize = 2_000_000_001;

type Answer = Result<Reply, Refusal>;

fn reply(status: u16, key: &str, object: Value) -> Answer {
    Ok(Reply { status, body: Value::Object([(key.to_owned(), object)].into_iter().collect()) })
}

fn not_found(call: &Call) -> Refusal {
    Refusal::NotFound(call.path.clone())
}

fn invalid<T>(why: impl Into<String>) -> Result<T, Refusal> {
    Err(Refusal::Invalid(why.into()))
}

pub(super) fn answer(cloud: &mut Cloud, call: &Call) -> Answer {
    let path: Vec<_> = call.path.strip_prefix("/v2/").ok_or_else(|| not_found(call))?.split('/').collect();
    let droplets = || {
        let machines = cloud.pools.iter().flat_map(|pool| pool.machines.iter().map(move |machine| (pool, machine)));
        machines.filter(|(_, machine)| machine.lifecycle.stage.named)
    };
    match (call.method.as_str(), path.as_slice()) {
        (_, ["kubernetes", "clusters", id, rest @ ..]) if *id == cloud.cluster_id => in_cluster(cloud, call, rest),
        ("GET", ["kubernetes", "options"]) => reply(200, "options", bodies::options(cloud)),
        ("GET", ["account"]) => reply(200, "account", bodies::account(cloud)),
        ("GET", ["sizes"]) => {
            let sizes = [&NOT_FOR_KUBERNETES].into_iter().chain(cloud.rules.sizes).collect();
            page(cloud, call, "sizes", sizes, |size| bodies::size(cloud, size))
        }
        ("GET", ["droplets"]) => {
            let wants_gpus = call.query.get("type").is_some_and(|kind| kind == "gpus");
            let listed = droplets().filter(|(pool, _)| pool.size.gpus.is_some() == wants_gpus).collect();
            page(cloud, call, "droplets", listed, |(pool, machine)| bodies::droplet(cloud, pool, machine))
        }
        ("GET", ["droplets", id]) => {
            let (pool, machine) =
                droplets().find(|(_, m)| id.parse() == Ok(m.number)).ok_or_else(|| not_found(call))?;
            reply(200, "droplet", bodies::droplet(cloud, pool, machine))
        }
        ("POST", ["droplets", id, "actions"]) => {
            let hard = match body::<Value>(call)?["type"].as_str() {
                Some("power_cycle") => true,
                Some("reboot") => false,
                _ => return invalid("the emulator takes the action types power_cycle and reboot"),
            };
            let index = cloud.reboot(id.parse().map_err(|_| not_found(call))?, hard)?;
            reply(201, "action", bodies::action(FIRST_ACTION + index, &cloud.reboots[index]))
        }
        ("GET", ["droplets", droplet, "actions", id]) => {
            action(cloud, id, Some(droplet)).ok_or_else(|| not_found(call))?
        }
        ("GET", ["actions", id]) => action(cloud, id, None).ok_or_else(|| not_found(call))?,
        _ => Err(not_found(call)),
    }
}

fn action(cloud: &Cloud, id: &str, droplet: Option<&str>) -> Option<Answer> {
    let id: usize = id.parse().ok()?;
    let reboot = cloud.reboots.get(id.checked_sub(FIRST_ACTION)?)?;
    let belongs = droplet.is_none_or(|droplet| droplet.parse() == Ok(reboot.machine));
    belongs.then(|| reply(200, "action", bodies::action(id, reboot)))
}

fn in_cluster(cloud: &mut Cloud, call: &Call, path: &[&str]) -> Answer {
    let show = |cloud: &Cloud, status, id: &str| reply(status, "node_pool", bodies::pool(cloud, cloud.pool(id)?));
    match (call.method.as_str(), path) {
        ("GET", []) => reply(200, "kubernetes_cluster", bodies::cluster(cloud)),
        ("GET", ["node_pools"]) => reply(200, "node_pools", bodies::pools(cloud)),
        ("GET", ["node_pools", id]) => show(cloud, 200, id),
        ("POST", ["node_pools"]) => {
            let mut change: PoolChange = body(call)?;
            let (Some(size), Some(_), Some(_)) = (change.size.take(), &change.name, change.count) else {
                return invalid("name, size and count are required");
            };
            let id = cloud.create_pool(change.onto(PoolSpec { size, ..PoolSpec::default() })?)?;
            show(cloud, 201, &id)
        }
        ("PUT", ["node_pools", id]) => {
            let mut spec = cloud.pool(id)?.spec.clone();
            if cloud.settings.wipe_omitted {
                spec.labels.clear();
                spec.tags.clear();
            }
            let (before, spec) = (spec.count, body::<PoolChange>(call)?.onto(spec)?);
            if spec.count > before && spec.size.ends_with("-spot") {
                return invalid("a pool of a spot size cannot be grown");
            }
            if spec.count == 0 && before > 0 {
                keep_a_fixed_node(cloud, id)?;
            }
            cloud.update_pool(id, spec)?;
            show(cloud, 202, id)
        }
        ("DELETE", ["node_pools", id]) => cloud.delete_pool(id).map(|()| Reply { status: 204, body: Value::Null }),
        ("DELETE", ["node_pools", pool, "nodes", id]) => {
            let why = if flag(call, "replace")? { Removal::Replaced } else { Removal::ById };
            let mut staying = cloud.pool(pool)?.machines.iter().filter(|machine| machine.removal.is_none());
            if why == Removal::ById && staying.next().is_some_and(|only| only.id == *id) && staying.next().is_none() {
                keep_a_fixed_node(cloud, pool)?;
            }
            cloud.delete_machine(pool, id, why, !flag(call, "skip_drain")?)?;
            Ok(Reply { status: 202, body: Value::Null })
        }
        ("GET", ["node_pools_template", name]) => match cloud.pool_named(name)? {
            pool if cloud.settings.templates || pool.spec.auto_scale.is_some() => {
                reply(200, "template", bodies::template(cloud, pool))
            }
            _ => Err(not_found(call)),
        },
        ("GET", ["status_messages"]) => match call.query.get("since").map_or(Ok(Timestamp::MIN), |at| at.parse()) {
            Ok(since) => reply(200, "messages", bodies::status_messages(cloud, since)),
            Err(_) => invalid("since must be a time in ISO 8601"),
        },
        _ => Err(not_found(call)),
    }
}

/// A pool without `auto_scale` may be emptied only while another such pool has a node.
fn keep_a_fixed_node(cloud: &Cloud, emptied: &str) -> Result<(), Refusal> {
    let is_fixed = |pool: &&Pool| pool.spec.auto_scale.is_none();
    let another_has_one = cloud.pools.iter().filter(is_fixed).any(|pool| pool.id != emptied && pool.spec.count > 0);
    if another_has_one || !is_fixed(&cloud.pool(emptied)?) { Ok(()) } else { Err(Refusal::LastWorker) }
}

/// The scopes that a token needs for the call.
pub(super) fn scopes(call: &Call) -> Vec<&'static str> {
    let reads = call.method == "GET";
    let sends_tags = body::<Value>(call).is_ok_and(|body| body["tags"].is_array());
    match call.path.split('/').nth(2) {
        Some("kubernetes") if reads => vec!["kubernetes:read", "actions:read"],
        Some("kubernetes") if sends_tags => vec!["kubernetes:update", "tag:read", "tag:create"],
        Some("kubernetes") => vec!["kubernetes:update"],
        Some("sizes") => vec!["sizes:read", "regions:read"],
        Some("account") => vec!["account:read"],
        Some("droplets") if reads => vec!["droplet:read", "image:read"],
        Some("droplets") => vec!["droplet:update"],
        _ => Vec::new(),
    }
}

#[derive(Deserialize)]
struct PoolChange {
    name: Option<String>,
    size: Option<String>,
    count: Option<u32>,
    tags: Option<Vec<String>>,
    labels: Option<BTreeMap<String, String>>,
    taints: Option<Vec<Taint>>,
    auto_scale: Option<bool>,
    min_nodes: Option<u32>,
    max_nodes: Option<u32>,
}

impl PoolChange {
    /// A field that is sent replaces the old value, and one that is left out keeps it.
    fn onto(self, old: PoolSpec) -> Result<PoolSpec, Refusal> {
        if self.size.is_some() {
            return invalid("the size of a node pool cannot be changed");
        }
        for tag in self.tags.iter().flatten() {
            let plain = tag.chars().all(|c| c.is_ascii_alphanumeric() || ":-_".contains(c));
            if !plain || !(1..=255).contains(&tag.len()) || tag.starts_with("k8s") {
                return invalid(format!("invalid tag {tag:?}"));
            }
        }
        let bounds = old.auto_scale.unwrap_or_default();
        let bounds = AutoScale { min: self.min_nodes.unwrap_or(bounds.min), max: self.max_nodes.unwrap_or(bounds.max) };
        Ok(PoolSpec {
            name: self.name.unwrap_or(old.name),
            size: old.size,
            count: self.count.unwrap_or(old.count),
            labels: self.labels.unwrap_or(old.labels),
            taints: self.taints.unwrap_or(old.taints),
            tags: self.tags.unwrap_or(old.tags),
            auto_scale: self.auto_scale.unwrap_or(old.auto_scale.is_some()).then_some(bounds),
        })
    }
}

fn body<T: DeserializeOwned>(call: &Call) -> Result<T, Refusal> {
    if !call.is_json {
        return invalid("the content type must be application/json");
    }
    serde_json::from_slice(&call.body).or_else(|error| invalid(format!("invalid request body: {error}")))
}

fn flag(call: &Call, name: &str) -> Result<bool, Refusal> {
    match call.query.get(name).map(String::as_str) {
        None | Some("0") => Ok(false),
        Some("1") => Ok(true),
        Some(_) => invalid(format!("{name} must be 0 or 1")),
    }
}

fn page<T>(cloud: &Cloud, call: &Call, key: &str, items: Vec<T>, show: impl Fn(T) -> Value) -> Answer {
    let number = |name: &str, default: usize| match call.query.get(name).map_or(Ok(default), |text| text.parse()) {
        Ok(number @ 1..) => Ok(number),
        _ => invalid(format!("{name} must be a positive number")),
    };
    let (page, asked) = (number("page", 1)?, number("per_page", 20)?.min(200));
    let (length, total) = (asked.min(cloud.settings.page_size).max(1), items.len());
    let link = |page: usize| format!("{}{}?page={page}&per_page={asked}", call.base_url, call.path);
    let last = total.div_ceil(length);
    let mut pages = BTreeMap::new();
    if page > 1 {
        pages.extend([("first", link(1)), ("prev", link(page - 1))]);
    }
    if page < last {
        pages.extend([("next", link(page + 1)), ("last", link(last))]);
    }
    let links = if pages.is_empty() { json!({}) } else { json!({ "pages": pages }) };
    let mut body = json!({ "links": links, "meta": { "total": total } });
    body[key] = items.into_iter().skip((page - 1).saturating_mul(length)).take(length).map(show).collect();
    Ok(Reply { status: 200, body })
}
