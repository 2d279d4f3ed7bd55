//! Converts workloads, propagation policies and member clusters.

use loadline_kube::crd::workloads::{
    self, ClusterTerm, MemberClusterSpec, PropagationPolicySpec, ReplicasStrategy, SchedulingMode, TolerationSpec,
    template_shape,
};
use loadline_state::replicas::{AutoscalerId, FederatedWorkload, MemberCluster, Preference, Propagation, Template};
use loadline_types::{Key, Labels, Operator, Pause, Period, PodShape, Selector, Taint, TaintEffect, Toleration};
use serde::Deserialize;
use serde_json::Value;

use super::{annotation, copy, is_deleting, items, key, label, selector, status, text};
use crate::{keys, rules::clamp_count};

const DEFAULT_MIGRATION_WAIT: Period = Period::mins(1);
const MAX_LABELS: usize = 256;

pub fn federated_workload(workload: &Value, autoscaler: &AutoscalerId) -> FederatedWorkload {
    let namespaced = label(workload, keys::POLICY).map(|name| Key::new(key(workload).namespace(), name));
    let followers: Value =
        serde_json::from_str(annotation(workload, keys::FOLLOWERS).unwrap_or_default()).unwrap_or_default();
    let is_autoscaler = |follower: &Value| {
        format!("{}.{}", text(&follower["kind"]), text(&follower["group"])) == autoscaler.kind()
            && follower["name"] == autoscaler.key().name()
    };
    FederatedWorkload {
        policy: namespaced.or_else(|| label(workload, keys::CLUSTER_POLICY).map(|name| Key::new("", name))),
        retains_replicas: annotation(workload, keys::RETAIN_REPLICAS) == Some("true"),
        followed: items(&followers).iter().any(is_autoscaler),
        digest: copy::digest(workload),
        template: template(&workload["spec"]),
    }
}

fn template(spec: &Value) -> Option<Template> {
    let shape = template_shape(&spec["template"])?;
    // Where the selector is more than plain labels, the template's own labels pick out the same pods.
    let is_plain = items(&spec["selector"]["matchExpressions"]).is_empty();
    let plain =
        Labels::deserialize(&spec["selector"]["matchLabels"]).ok().filter(|labels| is_plain && !labels.is_empty());
    let node_selector = required_labels(&shape);
    let selector = plain.unwrap_or(shape.labels);
    let is_usable = !shape.requests.is_empty() && (1..=MAX_LABELS).contains(&selector.len());
    is_usable.then_some(Template { selector, requests: shape.requests, node_selector, tolerations: shape.tolerations })
}

/// The labels that every node of these pods must have. A demand has no affinity, so they keep it from provisioning
/// other nodes.
fn required_labels(shape: &PodShape) -> Labels {
    let terms = shape.node_affinity.as_deref().unwrap_or_default();
    let rules = terms.iter().take(1).flat_map(|term| &term.labels);
    let pinned = rules.filter_map(|rule| match (rule.operator, rule.values.as_slice()) {
        (Operator::In, [value]) if terms.iter().all(|term| term.labels.contains(rule)) => {
            Some((rule.key.clone(), value.clone()))
        }
        _ => None,
    });
    pinned.chain(shape.node_selector.clone()).collect()
}

fn effect(name: &str) -> Option<TaintEffect> {
    TaintEffect::deserialize(&Value::from(name)).ok()
}

/// `None` if the spec cannot be parsed.
pub fn policy(object: &Value) -> Option<Propagation> {
    let spec = PropagationPolicySpec::deserialize(&object["spec"]).ok()?;
    let term = |term: &ClusterTerm| selector::of(&Labels::new(), &term.match_expressions);
    let toleration = |spec: &TolerationSpec| Toleration {
        key: spec.key.clone().filter(|key| !key.is_empty()),
        value: (spec.operator.as_deref() != Some("Exists")).then(|| spec.value.clone().unwrap_or_default()),
        effect: spec.effect.as_deref().and_then(effect),
    };
    let placement = spec.placement.iter().map(|entry| {
        let (weight, max) = (entry.weight.map(clamp_count), entry.max_replicas.map(clamp_count));
        let (priority, min) = (entry.priority.unwrap_or(0), entry.min_replicas.map_or(0, clamp_count));
        (entry.cluster.clone(), Preference { weight, priority, min, max })
    });
    let wait = |text: Option<String>| text.and_then(|text| text.parse().ok()).unwrap_or(DEFAULT_MIGRATION_WAIT);
    Some(Propagation {
        divide: spec.scheduling_mode == SchedulingMode::Divide,
        binpack: spec.replicas_strategy == ReplicasStrategy::Binpack,
        avoid_disruption: spec.avoid_disruption,
        no_followers: spec.disable_follower_scheduling,
        placement: placement.collect(),
        selector: selector::of(&spec.cluster_selector, &[]),
        affinity: spec.cluster_affinity.iter().map(term).collect::<Vec<Selector>>(),
        tolerations: spec.tolerations.iter().map(toleration).collect(),
        max_clusters: spec.max_clusters.map(clamp_count),
        migrate_after: spec.auto_migration.map(|migration| wait(migration.pod_unschedulable_for)),
    })
}

pub(crate) fn member(object: &Value) -> MemberCluster {
    let spec = MemberClusterSpec::deserialize(&object["spec"]).unwrap_or_default();
    let taints = spec.taints.into_iter().map(|taint| Taint {
        effect: effect(&taint.effect).unwrap_or(TaintEffect::NoSchedule),
        key: taint.key,
        value: taint.value,
    });
    let labels = Labels::deserialize(&object["metadata"]["labels"]).unwrap_or_default();
    MemberCluster {
        labels: labels.into_iter().take(MAX_LABELS).collect(),
        taints: taints.collect(),
        namespaces: spec.namespaces.into_iter().collect(),
        leaving: is_deleting(object),
        has_finalizer: items(&object["metadata"]["finalizers"]).iter().any(|finalizer| finalizer == keys::FINALIZER),
        shown: status::member_status_digest(object),
    }
}

pub(crate) fn pause(namespace: &Value) -> Option<Pause> {
    workloads::pause(Deserialize::deserialize(&namespace["metadata"]["annotations"]).ok()?)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_demand_asks_for_the_labels_that_the_node_affinity_requires() {
        let rule = |key: &str, value: &str| json!({ "key": key, "operator": "In", "values": [value] });
        let terms = ["a", "b"].map(|zone| json!({ "matchExpressions": [rule("tier", "fast"), rule("zone", zone)] }));
        let spec = json!({
            "containers": [{ "name": "c", "resources": { "requests": { "cpu": "1" } } }],
            "nodeSelector": { "team": "shop" },
            "affinity": { "nodeAffinity": { "requiredDuringSchedulingIgnoredDuringExecution": { "nodeSelectorTerms": terms } } },
        });
        let template = template(&json!({ "template": { "metadata": { "labels": { "app": "shop" } }, "spec": spec } }));
        assert_eq!(json!(template.unwrap().node_selector), json!({ "team": "shop", "tier": "fast" }));
    }
}
