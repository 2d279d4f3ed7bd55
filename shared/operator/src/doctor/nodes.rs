//! Checks for nodes that are billed and run nothing.

use loadline_types::{Cluster, Pod, PodRole, Readiness, Timestamp, counted};

use crate::finding::Finding;

pub(super) fn check(cluster: &Cluster, now: Timestamp) -> Vec<Finding> {
    let is_ordinary = |pod: &Pod| cluster.shape(pod.shape).is_some_and(|shape| shape.role == PodRole::Workload);
    let down = cluster.nodes.values().filter_map(|node| {
        let fix = format!("Give its pool `repair: {{}}`, or run `loadline node replace {}`.", node.name);
        // A node that has been given a pod is not starting, however young it is.
        let has_run = node.readiness != Readiness::Ready
            && cluster.pods().any(|pod| pod.node() == Some(&node.name) && is_ordinary(pod));
        let why = node.why_down(if has_run { Timestamp(i64::MAX) } else { now })?;
        Some(Finding::wrong("nodes", format!("{} {why}", node.name), fix))
    });
    let drained = cluster.drained_nodes().into_iter().map(|node| {
        let fix = format!("Uncordon it, or run `loadline node remove {}`.", node.name);
        Finding::note("nodes", format!("someone has drained {}, which is still billed", node.name), fix)
    });
    let findings: Vec<Finding> = down.chain(drained).collect();
    if findings.is_empty() {
        return vec![Finding::ok("nodes", format!("{}, and none is down", counted(cluster.nodes.len(), "node")))];
    }
    findings
}
