//! Learns from real nodes which resources the device plugins give a node of each size.

use std::collections::{BTreeMap, BTreeSet};

use crate::{CloudInventory, Cluster, Readiness, Resources, ScaleUp, Timestamp};

/// Only the resources that some pod requests are learned.
#[derive(Default)]
pub(crate) struct Devices<'a> {
    /// By size and pool, or `None` for any pool: what every node has that has had time to start.
    settled: BTreeMap<(&'a str, Option<&'a str>), Resources>,
    /// By size: the most that a younger node has. Its plugins may not all have started.
    young: BTreeMap<&'a str, Resources>,
}

impl<'a> Devices<'a> {
    pub(crate) fn learn(cluster: &'a Cluster, inventory: &'a CloudInventory, now: Timestamp) -> Self {
        let requested = cluster.shapes().flat_map(|(_, shape, _)| shape.requests.iter()).map(|(name, _)| name);
        let requested: BTreeSet<&str> = requested.filter(|name| Resources::is_extended(name)).collect();
        let mut devices = Self::default();
        if requested.is_empty() {
            return devices;
        }
        for node in cluster.nodes.values().filter(|node| node.readiness == Readiness::Ready) {
            let Some(size) = inventory.size_of(node) else { continue };
            let own: Resources = node.allocatable.iter().filter(|(name, _)| requested.contains(name)).collect();
            let pool = inventory.owner_of(cluster, node);
            let timeout = pool.map_or(ScaleUp::default().timeout, |pool| pool.scale_up.timeout);
            if node.created.is_some_and(|created| now < created + timeout) {
                devices.young.entry(size).or_default().raise_to(&own);
                continue;
            }
            for key in [(size, None), (size, pool.map(|pool| pool.name.as_str()))] {
                let least = devices.settled.entry(key).or_insert_with(|| own.clone());
                *least = own.iter().map(|(name, amount)| (name, amount.min(least.get(name)))).collect();
            }
        }
        devices
    }

    /// Adds the devices of such a node to what its size states.
    pub(crate) fn add_to(&self, allocatable: &mut Resources, pool: &str, size: &str) {
        let settled = self.settled.get(&(size, Some(pool))).or_else(|| self.settled.get(&(size, None)));
        for (name, amount) in settled.or_else(|| self.young.get(size)).into_iter().flat_map(Resources::iter) {
            if allocatable.get(name) == 0 {
                allocatable.set(name, amount);
            }
        }
    }
}
