//! Learns from real nodes which resources device plugins and DRA drivers give a node of each size.

use std::collections::{BTreeMap, BTreeSet};

use crate::{CloudInventory, Cluster, Node, Operator, Readiness, Requirement, Resources, ScaleUp, Timestamp};

/// By size and pool, or `None` for any pool.
type BySize<'a> = BTreeMap<(&'a str, Option<&'a str>), Resources>;

/// Only the resources that some pod requests are learned.
#[derive(Default)]
pub struct Devices<'a> {
    /// What every node has that has had time to start.
    settled: BySize<'a>,
    /// The most that a younger node has. Its plugins may not all have started.
    young: BySize<'a>,
    /// By node pool: what ResourceSlices have shown, perhaps of nodes that are gone. Another may lack their driver.
    remembered: BTreeMap<&'a str, Resources>,
}

/// Whether a DaemonSet picks the node by a label that another pool's may lack. That could be the plugin's.
fn is_singled_out(cluster: &Cluster, node: &Node) -> bool {
    let is_special = |key: &str| !key.ends_with("kubernetes.io/os") && !key.ends_with("kubernetes.io/arch");
    let picks = |rule: &Requirement| matches!(rule.operator, Operator::In | Operator::Exists) && is_special(&rule.key);
    cluster.daemon_sets.values().map(|set| &set.shape).any(|shape| {
        let mut terms = shape.node_affinity.iter().flatten();
        shape.node_selector.iter().any(|(key, value)| is_special(key) && node.label(key) == Some(value))
            || terms.any(|term| term.labels.iter().any(picks) && term.matches(&node.name, &node.labels))
    })
}

impl<'a> Devices<'a> {
    pub fn learn(cluster: &'a Cluster, inventory: &'a CloudInventory, now: Timestamp) -> Self {
        let requested = cluster.shapes().flat_map(|(_, shape, _)| shape.requests.iter()).map(|(name, _)| name);
        let requested: BTreeSet<&str> = requested.filter(|name| Resources::is_extended(name)).collect();
        let mut devices = Self::default();
        if requested.is_empty() {
            return devices;
        }
        let only_requested =
            |all: &Resources| -> Resources { all.iter().filter(|(name, _)| requested.contains(name)).collect() };
        devices.remembered = inventory.devices.iter().map(|(name, all)| (name.as_str(), only_requested(all))).collect();
        for node in cluster.nodes.values().filter(|node| node.readiness == Readiness::Ready) {
            let Some(size) = inventory.size_of(node) else { continue };
            let own = only_requested(&node.allocatable);
            let pool = inventory.owner_of(cluster, node);
            let timeout = pool.map_or(ScaleUp::default().timeout, |pool| pool.scale_up.timeout);
            let is_young = node.created.is_some_and(|created| now < created + timeout);
            let speaks_for_all = own.is_empty() || !is_singled_out(cluster, node);
            for pool in pool.map(|pool| Some(pool.name.as_str())).into_iter().chain(speaks_for_all.then_some(None)) {
                if is_young {
                    devices.young.entry((size, pool)).or_default().raise_to(&own);
                } else {
                    let least = devices.settled.entry((size, pool)).or_insert_with(|| own.clone());
                    *least = own.iter().map(|(name, amount)| (name, amount.min(least.get(name)))).collect();
                }
            }
        }
        devices
    }

    /// Adds the devices of such a node to what its size states.
    pub fn add_to(&self, allocatable: &mut Resources, pool: &str, size: &str, node_pool: &str) {
        let of = |nodes: &'_ BySize<'_>| nodes.get(&(size, Some(pool))).or_else(|| nodes.get(&(size, None))).cloned();
        let unsettled = || {
            let mut most = of(&self.young).unwrap_or_default();
            self.remembered.get(node_pool).into_iter().for_each(|remembered| most.raise_to(remembered));
            most
        };
        for (name, amount) in of(&self.settled).unwrap_or_else(unsettled).iter() {
            if allocatable.get(name) == 0 {
                allocatable.set(name, amount);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::{Pod, PodShape, keys};

    use super::*;

    #[test]
    fn devices_are_remembered_for_their_own_node_pool_and_end_the_start_of_a_size_with_gpus() {
        let class = Resources::of_device_class("gpu.nvidia.com");
        let (mut cluster, mut inventory) = (Cluster::default(), CloudInventory::default());
        cluster.insert_pod(
            Pod::default(),
            PodShape { requests: [(&class, 1)].into_iter().collect(), ..PodShape::default() },
        );
        inventory.capabilities.pool_label = Some("node-pool".into());
        let node = Node {
            labels: [(keys::SIZE.into(), "big".into()), ("node-pool".into(), "with-driver".into())].into(),
            allocatable: [(&class, 2)].into_iter().collect(),
            devices: [("gpu.nvidia.com", 2)].into_iter().collect(),
            readiness: Readiness::Ready,
            ..Node::default()
        };
        inventory.learn(&node);
        let expected = |node_pool: &str| {
            let mut allocatable = Resources::default();
            Devices::learn(&cluster, &inventory, Timestamp(0)).add_to(&mut allocatable, "pool", "big", node_pool);
            allocatable.get(&class)
        };
        assert_eq!(["with-driver", "plain"].map(expected), [2, 0]);

        let lacks = |gpu: &str| node.still_lacks(&[], &[(gpu, 2)].into_iter().collect()).is_some();
        assert_eq!(["nvidia.com/gpu", "amd.com/gpu"].map(lacks), [false, true]);
    }
}
