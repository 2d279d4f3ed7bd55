//! Applies manifests to the world, as to an empty cluster.

use std::sync::Arc;

use loadline_manifests::{Input, Template};
use loadline_types::{Key, Kind, Object, Placement, Pod, PodRole, PodShape, Workload};

use super::{World, objects::Deployment};

/// The kinds that describe nodes, or that the world's controllers write themselves.
const NOT_COPIED: [Kind; 6] =
    [Kind::Pod, Kind::Node, Kind::NodeDrivers, Kind::ReplicaSet, Kind::Deployment, Kind::DisruptionBudget];

/// Workloads of different kinds may have one name.
fn key_of(workload: &Workload) -> Key {
    match workload.id.kind.as_str() {
        "ReplicaSet" => workload.id.key.clone(),
        kind => Key::new(workload.id.key.namespace(), &format!("{}-{}", workload.id.key.name(), kind.to_lowercase())),
    }
}

impl World {
    /// Every workload starts with no replicas. A pod that none of them makes runs until it is evicted.
    pub(crate) fn apply_manifests(&mut self, input: &Input) {
        let cluster = &input.cluster;
        for kind in Kind::OF_PODS.iter().filter(|kind| !NOT_COPIED.contains(kind)) {
            cluster.names(*kind).into_iter().filter_map(|name| cluster.get(*kind, name)).for_each(|it| self.put(it));
        }
        for (key, rule) in &input.budget_rules {
            self.budgets.extend(cluster.pdbs.get(key).map(|budget| (key.clone(), (budget.clone(), *rule))));
        }
        for Template { workload, shape, claims, protection } in &input.templates {
            self.cluster.insert_shape(shape.id(), Arc::new(shape.clone()));
            let (claims, protection) = (claims.clone(), protection.clone());
            self.deployments.insert(key_of(workload), Deployment { claims, protection, ..Deployment::new(shape, 0) });
        }
        for (pod, shape) in input.pods_without_template() {
            let (key, claims, protection) = (pod.key.clone(), pod.claims.clone(), pod.protection.clone());
            let new = self.new_pod(key.namespace(), key.name());
            self.tally.created_for_load.insert(key.clone(), (new.created, None));
            // Nothing here would bring it back, so it must not look as if something did.
            let shape = PodShape { owner: None, role: PodRole::Workload, safe_to_evict: false, ..shape.clone() };
            self.put_pod(Pod { key, claims, protection, placement: Placement::Undecided, ..new }, shape);
        }
    }

    pub(crate) fn scale_template(&mut self, input: &Input, template: usize, replicas: u32) {
        let workload = &input.templates[template].workload;
        if let Some(deployment) = self.deployments.get_mut(&key_of(workload)) {
            deployment.rising = (deployment.rising + replicas).saturating_sub(deployment.replicas);
            deployment.replicas = replicas;
        }
        self.put(Object::Workload(Workload { desired: replicas, ..workload.clone() }));
        if let Some(known) = input.cluster.deployments.get(&workload.id.key).filter(|_| workload.deployment.is_some()) {
            self.put(Object::Deployment(loadline_types::Deployment { desired: replicas, ..known.clone() }));
        }
    }
}
