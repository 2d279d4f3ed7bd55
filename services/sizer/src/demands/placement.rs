//! Binds and unbinds pods in a copy of the cluster that is used for planning.

use std::sync::Arc;

use loadline_types::{Cluster, Key, Object, Placement, Pod};

pub(super) fn set_placement(cluster: &mut Cluster, pod: &Key, node: Option<&str>) {
    let waiting = Placement::Waiting { since: Default::default() };
    let placement = node.map_or(waiting, |node| Placement::Bound { node: node.to_owned() });
    if let Some(pod) = cluster.pod(pod).map(|pod| Pod { placement, ..pod.clone() }) {
        cluster.insert(Object::Pod(Arc::new(pod)));
    }
}
