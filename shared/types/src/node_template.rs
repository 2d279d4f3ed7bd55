//! Learns from a node pool's real nodes which labels and taints the next one will get.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::{CloudInventory, Cluster, Labels, Node, Readiness, Taint, keys};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
pub struct NodeTemplate {
    pub labels: Labels,
    pub taints: Vec<Taint>,
}

impl Taint {
    /// Whether it tells the state that a node is in, and not the pool that it is from.
    pub fn is_transient(&self) -> bool {
        let owners =
            ["kubernetes.io/", "k8s.io/", "loadline.dev/", "karpenter.sh/", "ClusterAutoscaler", "node.cilium.io/"];
        let is_a_pools = self.key.starts_with("node-role.") || self.key == keys::TENANT;
        !is_a_pools && owners.iter().any(|owner| self.key.contains(owner))
    }
}

impl NodeTemplate {
    /// What all the nodes have in common.
    fn of<'a>(mut nodes: impl Iterator<Item = &'a Node>) -> Option<Self> {
        let first = nodes.next()?;
        let (mut labels, mut taints) = (first.labels.clone(), first.taints.clone());
        labels.retain(|key, value| {
            ![keys::HOSTNAME, keys::EXCLUDE_FROM_BALANCERS].contains(&key.as_str()) && !value.contains(&first.name)
        });
        taints.retain(|taint| !taint.is_transient());
        for node in nodes {
            labels.retain(|key, value| node.labels.get(key) == Some(value));
            taints.retain(|taint| node.taints.contains(taint));
        }
        Some(Self { labels, taints })
    }
}

impl CloudInventory {
    /// A taint that a working node gains is meant for that node alone. Taken for the node pool's, it would keep pods
    /// from ever asking for another node. So only `has_new_node` lets one in: a node has just started.
    pub fn learn_template(&mut self, cluster: &Cluster, node_pool: &str, has_new_node: bool) {
        let Some(pool) = self.node_pools.get(node_pool).filter(|_| self.capabilities.adopts_only) else { return };
        let ids: BTreeSet<&String> = pool.machines.iter().filter_map(|machine| machine.provider_id.as_ref()).collect();
        let is_member = |node: &&Node| {
            node.readiness == Readiness::Ready && node.provider_id.as_ref().is_some_and(|id| ids.contains(id))
        };
        let Some(mut template) = NodeTemplate::of(cluster.nodes.values().map(AsRef::as_ref).filter(is_member)) else {
            return;
        };
        let known = self.node_templates.get(node_pool);
        template.taints.retain(|taint| has_new_node || known.is_some_and(|known| known.taints.contains(taint)));
        self.node_templates.insert(node_pool.to_owned(), template);
    }

    /// Forgets what real nodes have shown of a size, or of the node pool of that name.
    pub fn forget_size(&mut self, name: &str) {
        self.measured.remove(name);
        self.devices.remove(name);
        self.node_templates.remove(name);
    }
}
