//! Learns the labels that agents put on a pool's nodes after they have joined.
//!
//! A DaemonSet that selects by such a label needs room on each new node, which a plan would not leave otherwise.

use loadline_types::{Labels, Node, PodShape, declared_keys};

use crate::{State, event::EventPosition};

fn selects_by(shape: &PodShape, key: &str) -> bool {
    let mut rules = shape.node_affinity.iter().flatten().flat_map(|term| &term.labels);
    shape.node_selector.contains_key(key) || rules.any(|rule| rule.key == key)
}

impl State {
    /// Learns only from new nodes: a label that an old node gains is meant for that node alone.
    pub(crate) fn learn_gained_labels(&mut self, node: &Node, at: EventPosition) {
        let (cluster, inventory) = (&self.cluster, &self.inventory);
        let Some(before) = cluster.nodes.get(&node.name).filter(|before| before.labels != node.labels) else { return };
        let Some(pool) = inventory.pool_of(node).and_then(|node_pool| node_pool.owner(cluster)) else { return };
        if node.created.is_none_or(|created| created + pool.scale_up.timeout <= at.now) {
            return;
        }
        let declared = declared_keys(cluster, inventory, &inventory.sizes);
        let is_gained = |key: &String| {
            !before.labels.contains_key(key)
                && !declared.contains(key.as_str())
                && cluster.daemon_sets.values().any(|set| selects_by(&set.shape, key))
        };
        let gained: Labels = node.labels.clone().into_iter().filter(|(key, _)| is_gained(key)).collect();
        if !gained.is_empty() {
            self.inventory.gained_labels.entry(pool.name.clone()).or_default().extend(gained);
        }
    }

    /// The node has had time to gain its labels, so those that it lacks do not come with the pool.
    pub(crate) fn forget_labels_not_gained(&mut self, pool: &str, node: &str) {
        if let Some((gained, node)) = self.inventory.gained_labels.get_mut(pool).zip(self.cluster.nodes.get(node)) {
            gained.retain(|key, _| node.labels.contains_key(key));
        }
    }
}
