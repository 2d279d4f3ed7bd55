//! Truncates converted objects that are too large for the journal, always in the safe direction.

use std::collections::BTreeMap;

use loadline_types::{
    DaemonSet, Labels, Namespace, Node, NodeDrivers, NodeTerm, Pod, PodShape, Protection, Resources, StorageClass,
    Taint, Toleration, Volume, encoded_len,
};
use serde::Serialize;

/// Under 64 KB, with room for a name, a status and the wrapper that a journal entry adds.
const OBJECT_BYTES: usize = 60_000;
pub(super) const CATALOG_BYTES: usize = 250_000;
/// What each part of an oversized object may keep.
const PART_BYTES: usize = 4_000;
/// More than any name may have.
const TEXT_BYTES: usize = 512;

pub(super) fn is_small(value: &impl Serialize) -> bool {
    encoded_len(value) <= OBJECT_BYTES
}

/// Truncates text whose length the API server does not check.
pub(super) fn clipped(text: &str) -> String {
    text[..text.floor_char_boundary(TEXT_BYTES)].to_owned()
}

/// The leading items that fit in `bytes`.
fn leading<T: Serialize, C: FromIterator<T>>(items: impl IntoIterator<Item = T>, bytes: usize) -> C {
    let mut used = 0;
    let fits = |item: &T| {
        used += encoded_len(item);
        used <= bytes
    };
    items.into_iter().take_while(fits).collect()
}

fn cut_resources(resources: &Resources) -> Resources {
    let mut amounts: Vec<_> = resources.iter().collect();
    let native = [Resources::CPU, Resources::MEMORY, Resources::PODS, Resources::EPHEMERAL_STORAGE];
    amounts.sort_by_key(|(name, _)| (!native.contains(name), !Resources::is_gpu(name)));
    leading(amounts, PART_BYTES)
}

/// loadline's labels come first, and then those of the prefixes that take least room. So a flood of labels from one
/// tool does not push out the few that Kubernetes and the cloud set.
fn cut_labels(labels: Labels, bytes: usize) -> Labels {
    let prefix = |key: &str| key.split_once('/').map_or("", |(prefix, _)| prefix).to_owned();
    let mut bytes_by_prefix = BTreeMap::<String, usize>::new();
    for (key, value) in &labels {
        *bytes_by_prefix.entry(prefix(key)).or_default() += key.len() + value.len();
    }
    let mut labels: Vec<_> = labels.into_iter().collect();
    labels.sort_by_cached_key(|(key, _)| (!key.contains("loadline.dev/"), bytes_by_prefix[&prefix(key)]));
    leading(labels, bytes)
}

/// Keeps the pod's requests, owner, host ports and anti-affinity, as far as they fit.
fn cut_shape(shape: PodShape) -> PodShape {
    PodShape {
        labels: cut_labels(shape.labels, PART_BYTES),
        requests: cut_resources(&shape.requests),
        host_ports: leading(shape.host_ports, PART_BYTES),
        anti_affinity: leading(shape.anti_affinity, PART_BYTES),
        node_selector: Labels::new(),
        node_affinity: None,
        preferred_nodes: Vec::new(),
        tolerations: Vec::new(),
        affinity: Vec::new(),
        preferred_affinity: Vec::new(),
        preferred_anti_affinity: Vec::new(),
        spread: Vec::new(),
        ..shape
    }
}

pub(super) fn pod(pod: &mut Pod, shape: &mut PodShape) {
    if is_small(&(&*pod, &*shape)) {
        return;
    }
    let parts = [
        ("metadata.labels", encoded_len(&shape.labels)),
        ("spec.containers", encoded_len(&(&shape.requests, &shape.host_ports))),
        ("spec.nodeSelector", encoded_len(&shape.node_selector)),
        ("spec.affinity.nodeAffinity", encoded_len(&(&shape.node_affinity, &shape.preferred_nodes))),
        ("spec.affinity.podAffinity", encoded_len(&(&shape.affinity, &shape.preferred_affinity))),
        ("spec.affinity.podAntiAffinity", encoded_len(&(&shape.anti_affinity, &shape.preferred_anti_affinity))),
        ("spec.tolerations", encoded_len(&shape.tolerations)),
        ("spec.topologySpreadConstraints", encoded_len(&shape.spread)),
        ("spec.volumes", encoded_len(&pod.claims)),
    ];
    let largest = parts.into_iter().max_by_key(|(_, bytes)| *bytes).map_or("spec", |(field, _)| field);
    *shape = cut_shape(std::mem::take(shape));
    shape.unsupported = Some(format!("{largest} is too large: a pod's scheduling rules may take 64 KB"));
    pod.claims = leading(std::mem::take(&mut pod.claims), PART_BYTES);
}

/// An oversized DaemonSet is assumed to run on every node.
pub(super) fn daemon_set(mut set: DaemonSet) -> DaemonSet {
    if !is_small(&set) {
        set.shape = PodShape { tolerations: vec![Toleration::default()], ..cut_shape(set.shape) };
    }
    set
}

/// An oversized node does not count as free capacity, and is never removed.
pub(super) fn node(node: Node) -> Node {
    if is_small(&node) {
        return node;
    }
    let mut taints = node.taints;
    taints.sort_by_key(|taint| !taint.key.starts_with("loadline.dev/"));
    taints.insert(0, Taint::no_schedule("loadline.dev/oversized", ""));
    Node {
        labels: cut_labels(node.labels, OBJECT_BYTES / 2),
        taints: leading(taints, PART_BYTES),
        allocatable: cut_resources(&node.allocatable),
        protection: Some(Protection { annotation: "over 64 KB of labels and taints".to_owned(), until: None }),
        ..node
    }
}

/// The lowest limits are the ones that bind.
pub(super) fn node_drivers(drivers: NodeDrivers) -> NodeDrivers {
    let mut limits: Vec<_> = drivers.limits.into_iter().collect();
    limits.sort_by_key(|(_, limit)| *limit);
    NodeDrivers { limits: leading(limits, OBJECT_BYTES), ..drivers }
}

pub(super) fn namespace(namespace: Namespace) -> Namespace {
    Namespace { labels: cut_labels(namespace.labels, OBJECT_BYTES), ..namespace }
}

/// Terms are alternatives, so fewer of them admit fewer nodes. The empty term admits none.
fn fewer_terms(terms: Vec<NodeTerm>) -> Vec<NodeTerm> {
    leading(std::iter::once(NodeTerm::default()).chain(terms), OBJECT_BYTES / 2)
}

pub(super) fn volume(mut volume: Volume) -> Volume {
    if !is_small(&volume) {
        volume.node_affinity = volume.node_affinity.map(fewer_terms);
    }
    volume
}

pub(super) fn storage_class(mut class: StorageClass) -> StorageClass {
    if !is_small(&class) {
        class.allowed_topologies = fewer_terms(class.allowed_topologies);
    }
    class
}
