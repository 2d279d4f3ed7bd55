//! Leaves room for the DaemonSets that a cloud runs on every node, where the files do not show them.

use std::{collections::BTreeSet, sync::Arc};

use loadline_cloud::OwnDaemons;
use loadline_types::{
    CloudInventory, Cluster, DaemonSet, Key, NodeTerm, Operator, Owner, PodRole, PodShape, Requirement, Toleration,
    keys,
};

const NAMESPACE: &str = "kube-system";
const NAME: &str = "cloud-daemons";

/// One DaemonSet that stands for them all, less those that the cluster has.
pub(super) fn stand_in(cluster: &Cluster, inventory: &CloudInventory, own: &OwnDaemons) -> Option<Arc<DaemonSet>> {
    let sets = cluster.daemon_sets.keys().cloned();
    let mut seen = sets.chain(cluster.daemon_shapes().filter_map(|(_, shape, _)| Some(shape.owner_key()?.key)));
    if seen.any(|key| key.namespace() == NAMESPACE && own.known_by.contains(&key.name())) {
        return None;
    }
    let values: Vec<String> = estimated_sizes(cluster, inventory).into_iter().map(str::to_owned).collect();
    if values.is_empty() {
        return None;
    }
    let mut requests = own.requests.clone();
    for set in own.common.iter().filter_map(|name| cluster.daemon_sets.get(&Key::new(NAMESPACE, name))) {
        set.shape.requests.iter().for_each(|(name, amount)| requests.set(name, requests.get(name) - amount));
    }
    let of_those_sizes = Requirement { key: keys::SIZE.to_owned(), operator: Operator::In, values };
    let shape = PodShape {
        namespace: NAMESPACE.to_owned(),
        owner: Some(Owner { kind: "DaemonSet".to_owned(), name: NAME.to_owned() }),
        role: PodRole::Daemon,
        requests,
        node_affinity: Some(vec![NodeTerm { labels: vec![of_those_sizes], name: Vec::new() }]),
        tolerations: vec![Toleration::default()],
        ..PodShape::default()
    };
    Some(Arc::new(DaemonSet { key: Key::new(NAMESPACE, NAME), shape, generation: None }))
}

/// The cloud's sizes, less those for which the user has stated the room in a catalogue or a hand-written node.
fn estimated_sizes<'a>(cluster: &'a Cluster, inventory: &'a CloudInventory) -> BTreeSet<&'a str> {
    let mut sizes: BTreeSet<&str> = inventory.sizes.keys().map(String::as_str).collect();
    let entries = cluster.catalogs.values().flat_map(|catalog| &catalog.sizes);
    let stated = entries.filter(|size| !size.allocatable.is_empty()).map(|size| size.name.as_str());
    let pool_label = inventory.capabilities.pool_label.as_deref().unwrap_or_default();
    let hand_written = cluster.nodes.values().filter(|node| node.created.is_none() && node.label(pool_label).is_none());
    for size in stated.chain(hand_written.filter_map(|node| node.label(keys::SIZE))) {
        sizes.remove(size);
    }
    sizes
}
