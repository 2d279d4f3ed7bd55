//! Replaces the watch cache's view of one node and its pods with what the API server says now.

use std::sync::Arc;

use loadline_state::State;
use loadline_types::{Kind, Node, Object, Pod, Shape};

pub(super) fn overlay(state: &mut State, node: Node, pods: &[(Pod, Shape)]) {
    let cached = state.cluster.pods().filter(|pod| pod.node() == Some(&node.name));
    for key in cached.map(|pod| pod.key.clone()).collect::<Vec<_>>() {
        state.cluster.remove(Kind::Pod, key.as_str());
    }
    for (pod, shape) in pods {
        state.cluster.insert_pod(pod.clone(), shape.clone());
    }
    state.cluster.insert(Object::Node(Arc::new(node)));
}
