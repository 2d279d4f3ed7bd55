//! Finds workloads with several replicas that the loss of one node would take down.

use std::collections::BTreeMap;

use loadline_types::{Cluster, Controller, Pod};

use crate::finding::Finding;

const MAX_FINDINGS: usize = 10;

pub(super) fn colocated(cluster: &Cluster) -> Vec<Finding> {
    let all = cluster.siblings(|controller| controller.desired > 1).into_values();
    let mut found: Vec<(bool, String)> =
        all.filter_map(|(controller, pods)| crowding(cluster, &controller, &pods)).collect();
    found.sort_by_key(|(is_quorum, _)| !is_quorum);
    let more = found.split_off(found.len().min(MAX_FINDINGS)).len();
    let fix = "Give it a topology spread, and restart one of its pods.";
    let mut findings: Vec<Finding> =
        found.into_iter().map(|(_, found)| Finding::note("replicas", found, fix)).collect();
    findings.extend((more > 0).then(|| Finding::note("replicas", format!("and {more} more workloads"), fix)));
    if findings.is_empty() {
        vec![Finding::ok("replicas", "no workload has all of several on one node")]
    } else {
        findings
    }
}

fn crowding(cluster: &Cluster, controller: &Controller, pods: &[&Pod]) -> Option<(bool, String)> {
    let mut by_node: BTreeMap<&str, u32> = BTreeMap::new();
    pods.iter()
        .filter(|pod| !pod.is_terminating_or_released())
        .filter_map(|pod| pod.node())
        .for_each(|it| *by_node.entry(it).or_default() += 1);
    let (node, count) = by_node.into_iter().max_by_key(|(_, count)| *count)?;
    let is_quorum = cluster.shape(pods[0].shape)?.needs_quorum();
    let (kind, key, desired) = (&controller.id.kind, &controller.id.key, controller.desired);
    (count >= desired || is_quorum && count > 1 && count * 2 >= desired)
        .then(|| (is_quorum, format!("{count} of the {desired} pods of the {kind} {key} are on {node}")))
}

#[cfg(test)]
mod tests {
    use loadline_types::{Key, Object, Owner, Placement, PodShape, Workload};

    use super::*;

    fn found(component: &str, nodes: [&str; 3]) -> String {
        let labels = [("part-of", "loadline"), ("component", component)]
            .map(|(key, it)| (format!("app.kubernetes.io/{key}"), it.into()));
        let owner = Some(Owner { kind: "StatefulSet".into(), name: "it".into() });
        let (shape, mut cluster) = (
            PodShape { namespace: "ns".into(), labels: labels.into(), owner, ..PodShape::default() },
            Cluster::default(),
        );
        cluster.insert(Object::Workload(Workload::new(shape.owner_key().unwrap(), 3)));
        for (number, node) in nodes.into_iter().enumerate() {
            let (key, placement) = (Key::new("ns", &number.to_string()), Placement::Bound { node: node.into() });
            cluster.insert_pod(Pod { key, placement, ..Pod::default() }, shape.clone());
        }
        colocated(&cluster).remove(0).found
    }

    #[test]
    fn all_replicas_on_one_node_are_named_and_so_is_a_quorum_of_nats() {
        assert_eq!(found("web", ["a", "a", "a"]), "3 of the 3 pods of the StatefulSet ns/it are on a");
        assert_eq!(found("nats", ["a", "b", "a"]), "2 of the 3 pods of the StatefulSet ns/it are on a");
        assert!(
            found("web", ["a", "b", "a"]).starts_with("no workload")
                && found("nats", ["a", "b", "c"]).starts_with("no")
        );
    }
}
