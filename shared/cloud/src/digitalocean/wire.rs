//! The parts of DigitalOcean's replies that loadline reads. What is optional here may be absent or null.

use std::collections::BTreeSet;

use jiff::Timestamp;
use loadline_types as types;
use loadline_types::{Labels, Machine, MachineState, Money, NodePool};
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use serde_json::Value;

use super::sizes::Hardware;
use crate::{
    http::sanitized,
    pools::{Taint, count_not_deleting},
};

#[derive(Deserialize)]
pub(super) struct ClusterReply {
    pub(super) kubernetes_cluster: Cluster,
}

#[derive(Deserialize)]
pub(super) struct Cluster {
    pub(super) region: String,
    status: Option<Status>,
    pub(super) node_pools: Vec<Pool>,
    nvidia_gpu_dra_driver: Option<Addon>,
    amd_gpu_dra_driver: Option<Addon>,
}

#[derive(Deserialize)]
struct Addon {
    enabled: Option<bool>,
}

#[derive(Default, Deserialize)]
struct Status {
    state: Option<String>,
    message: Option<String>,
}

#[derive(Deserialize)]
pub(super) struct PoolReply {
    pub(super) node_pool: Pool,
}

#[derive(Deserialize)]
pub(super) struct Pool {
    pub(super) id: String,
    name: String,
    size: String,
    count: Option<u32>,
    tags: Option<Vec<String>>,
    labels: Option<Labels>,
    taints: Option<Vec<Taint>>,
    auto_scale: Option<bool>,
    min_nodes: Option<u32>,
    max_nodes: Option<u32>,
    nodes: Option<Vec<Node>>,
}

#[derive(Deserialize)]
struct Node {
    id: String,
    status: Option<Status>,
    /// A string, and blank until the droplet exists.
    #[serde(default)]
    droplet_id: Value,
    created_at: Option<String>,
}

#[derive(Deserialize)]
pub(super) struct OptionsReply {
    pub(super) options: Options,
}

#[derive(Deserialize)]
pub(super) struct Options {
    pub(super) sizes: Vec<Slug>,
}

#[derive(Deserialize)]
pub(super) struct Slug {
    pub(super) slug: String,
}

#[derive(Deserialize)]
pub(super) struct SizesReply {
    pub(super) sizes: Vec<Size>,
    #[serde(default)]
    links: Value,
}

#[derive(Deserialize)]
pub(super) struct Size {
    slug: String,
    vcpus: Option<u32>,
    memory: Option<u32>,
    disk: Option<u32>,
    price_hourly: Option<f64>,
    regions: Option<Vec<String>>,
    available: Option<bool>,
    gpu_info: Option<Gpus>,
}

#[derive(Deserialize)]
struct Gpus {
    count: Option<u32>,
    model: Option<String>,
}

impl Cluster {
    pub(super) fn state(&self) -> &str {
        self.status.as_ref().and_then(|status| status.state.as_deref()).unwrap_or_default()
    }

    /// The brands of GPU that have a DRA driver in place of a device plugin.
    pub(super) fn claimed_brands(&self) -> Vec<&'static str> {
        let drivers = [("nvidia", &self.nvidia_gpu_dra_driver), ("amd", &self.amd_gpu_dra_driver)];
        let is_on = |driver: &Option<Addon>| driver.as_ref().is_some_and(|driver| driver.enabled == Some(true));
        drivers.into_iter().filter(|(_, driver)| is_on(driver)).map(|(brand, _)| brand).collect()
    }
}

impl Pool {
    /// The pool's tags without those that DigitalOcean adds, which it rejects in a request.
    pub(super) fn own_tags(&self) -> Vec<String> {
        self.tags.iter().flatten().filter(|tag| !tag.starts_with("k8s")).cloned().collect()
    }

    pub(super) fn read(self, token: &SecretString) -> NodePool {
        let mut nodes = self.nodes.unwrap_or_default();
        nodes.sort_by_cached_key(|node| {
            let created = node.created_at.as_ref().and_then(|at| at.parse().ok());
            (created.unwrap_or(Timestamp::MAX), node.id.clone())
        });
        let machines: Vec<Machine> = nodes.into_iter().map(|node| node.read(token)).collect();
        NodePool {
            id: self.id,
            name: self.name,
            size: self.size,
            // Taking a missing count for 0 would make the next order shrink the pool.
            target: self.count.unwrap_or_else(|| count_not_deleting(&machines)),
            labels: self.labels.unwrap_or_default(),
            taints: self.taints.into_iter().flatten().map(Taint::read).collect(),
            autoscaled: self.auto_scale.unwrap_or(false),
            bounds: self.min_nodes.or(Some(0)).zip(self.max_nodes).filter(|_| self.auto_scale == Some(true)),
            machines,
            ..NodePool::default()
        }
    }
}

impl Node {
    fn read(self, token: &SecretString) -> Machine {
        let droplet = self.droplet_id.as_u64().or_else(|| self.droplet_id.as_str()?.trim().parse().ok());
        let status = self.status.unwrap_or_default();
        let state = match status.state.as_deref().unwrap_or_default() {
            "" | "provisioning" => MachineState::Provisioning,
            "running" => MachineState::Running,
            "draining" | "deleting" => MachineState::Deleting,
            other => {
                let detail = status.message.as_deref().filter(|detail| !detail.trim().is_empty()).unwrap_or(other);
                MachineState::Failed(sanitized(detail, &[token.expose_secret()]))
            }
        };
        Machine {
            id: self.id,
            provider_id: droplet.filter(|id| *id > 0).map(|id| format!("digitalocean://{id}")),
            state,
            ..Machine::default()
        }
    }
}

impl SizesReply {
    pub(super) fn has_next(&self) -> bool {
        self.links["pages"]["next"].as_str().is_some_and(|link| !link.is_empty())
    }
}

impl Size {
    pub(super) fn read(&self, region: &str, for_kubernetes: &BTreeSet<String>, claimed_brands: &[&str]) -> types::Size {
        let hardware = Hardware {
            claimed_brands,
            cpus: self.vcpus.unwrap_or(0),
            memory_mib: self.memory.unwrap_or(0),
            disk_gib: self.disk.unwrap_or(0),
            gpus: self
                .gpu_info
                .as_ref()
                .map(|gpus| (gpus.count.unwrap_or(1), gpus.model.as_deref().unwrap_or_default())),
        };
        let sold = for_kubernetes.contains(&self.slug)
            && self.available.unwrap_or(true)
            && self.regions.iter().flatten().any(|listed| listed == region);
        types::Size { withdrawn: !sold, ..hardware.size(&self.slug, self.price_hourly.and_then(price)) }
    }
}

/// Rounded as a decimal, since the API has sent 0.00744 as 0.00743999984115362. No machine is free: 0 is no price.
fn price(dollars: f64) -> Option<Money> {
    format!("{dollars:.6}").parse().ok().filter(|price| *price > Money::ZERO)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn read(mut pool: Value) -> NodePool {
        for field in ["id", "name", "size"] {
            pool[field] = field.into();
        }
        serde_json::from_value::<Pool>(pool).unwrap().read(&"secret".into())
    }

    #[test]
    fn every_price_of_five_places_is_read_exactly() {
        for units in (1..3_000_000).step_by(37) {
            let sent: f64 = serde_json::from_str(&format!("{}.{:05}", units / 100_000, units % 100_000)).unwrap();
            assert_eq!(price(sent), Some(Money::from_millionths(units * 10)));
        }
        assert_eq!(price(0.007_439_999_841_153_62), Some(Money::from_millionths(7_440)));
        assert_eq!([0.0, -1.0, 1e30].map(price), [None; 3]);
    }

    #[test]
    fn machines_come_oldest_first_whatever_their_fields_lack() {
        let pool = read(json!({ "labels": null, "nodes": [
            { "id": "d", "droplet_id": " ", "status": null },
            { "id": "c", "droplet_id": 7, "status": { "state": "draining" }, "created_at": "2026-03-01T11:00:00Z" },
            { "id": "b", "status": { "state": "melted", "message": "secret!" }, "created_at": "2026-03-01T11:00:00Z" },
            { "id": "e", "droplet_id": "9", "status": { "state": "running" }, "created_at": "2026-03-01T12:00:00+02:00" },
        ] }));
        let machines: Vec<_> =
            pool.machines.iter().map(|m| (&*m.id, m.provider_id.as_deref(), m.state.clone())).collect();
        let expected = [
            ("e", Some("digitalocean://9"), MachineState::Running),
            ("b", None, MachineState::Failed("[hidden]!".to_owned())),
            ("c", Some("digitalocean://7"), MachineState::Deleting),
            ("d", None, MachineState::Provisioning),
        ];
        assert_eq!(machines, expected);
        assert_eq!(pool.target, 3);
    }

    #[test]
    fn a_size_is_sold_only_if_it_is_for_kubernetes_available_and_in_the_region() {
        let withdrawn = |(slug, available, region): (&str, bool, &str)| {
            let size = json!({ "slug": slug, "available": available, "regions": [region] });
            serde_json::from_value::<Size>(size).unwrap().read("fra1", &["a".to_owned()].into(), &[]).withdrawn
        };
        let sizes = [("a", true, "fra1"), ("b", true, "fra1"), ("a", false, "fra1"), ("a", true, "nyc3")];
        assert_eq!(sizes.map(withdrawn), [false, true, true, true]);
    }
}
