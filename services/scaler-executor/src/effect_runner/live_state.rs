//! Replaces the watch cache's view of one node and its pods with what the API server says now.
//!
//! Devices are in other objects than these, so what the watch cache says of them stands.

use std::sync::Arc;

use loadline_state::State;
use loadline_types::{Kind, Node, Object, Pod, PodShape, Resources};

pub(super) fn apply_live_node(state: &mut State, mut node: Node, pods: &[(Pod, PodShape)]) {
    let with_devices = |pod: &Pod| {
        let cached = state.cluster.pod(&pod.key).filter(|it| it.uid == pod.uid && !pod.device_claims.is_empty())?;
        state.cluster.shape(cached.shape)
    };
    let shapes: Vec<PodShape> = pods.iter().map(|(pod, shape)| with_devices(pod).unwrap_or(shape).clone()).collect();
    if let Some(cached) = state.cluster.nodes.get(&node.name) {
        node.allocatable
            .overlay(&cached.allocatable.iter().filter(|(name, _)| Resources::is_device_class(name)).collect());
        node.devices.clone_from(&cached.devices);
    }
    let cached = state.cluster.pods().filter(|pod| pod.node() == Some(&node.name));
    for key in cached.map(|pod| pod.key.clone()).collect::<Vec<_>>() {
        state.cluster.remove(Kind::Pod, key.as_str());
    }
    for ((pod, _), shape) in pods.iter().zip(shapes) {
        state.cluster.insert_pod(pod.clone(), shape);
    }
    state.cluster.insert(Object::Node(Arc::new(node)));
}
