//! What the API server's built-in admission adds to new pods and claims, from objects in the same input.

use std::collections::BTreeMap;

use k8s_openapi::api::{
    core::v1::{LimitRange, PodSpec},
    node::v1::RuntimeClass,
    scheduling::v1::PriorityClass,
    storage::v1::StorageClass,
};
use loadline_kube::convert::{annotation, filled, list, name, namespace_of};
use loadline_types::Cluster;

#[derive(Default)]
pub(crate) struct AdmissionDefaults {
    /// By namespace, then name.
    limit_ranges: BTreeMap<String, BTreeMap<String, LimitRange>>,
    priorities: BTreeMap<String, i32>,
    default_priority: Option<i32>,
    runtime_classes: BTreeMap<String, RuntimeClass>,
    default_storage_class: Option<String>,
}

impl AdmissionDefaults {
    pub(crate) fn add_limit_range(&mut self, range: LimitRange) {
        let ranges = self.limit_ranges.entry(namespace_of(&range.metadata).to_owned()).or_default();
        ranges.insert(name(&range.metadata).to_owned(), range);
    }

    pub(crate) fn add_priority_class(&mut self, class: &PriorityClass) {
        self.priorities.insert(name(&class.metadata).to_owned(), class.value);
        if class.global_default == Some(true) {
            self.default_priority = Some(self.default_priority.map_or(class.value, |other| other.min(class.value)));
        }
    }

    pub(crate) fn add_runtime_class(&mut self, class: RuntimeClass) {
        self.runtime_classes.insert(name(&class.metadata).to_owned(), class);
    }

    pub(crate) fn add_storage_class(&mut self, class: &StorageClass) {
        if annotation(&class.metadata, "storageclass.kubernetes.io/is-default-class") == Some("true") {
            self.default_storage_class = Some(name(&class.metadata).to_owned());
        }
    }

    pub(crate) fn default_storage_class(&self, cluster: &mut Cluster) {
        for claim in cluster.claims.values_mut().filter(|claim| claim.class.is_none() && claim.volume.is_none()) {
            claim.class.clone_from(&self.default_storage_class);
        }
    }

    pub(crate) fn admit(&self, namespace: &str, spec: Option<&mut PodSpec>) {
        let Some(spec) = spec else { return };
        let priority =
            filled(&spec.priority_class_name).map_or(self.default_priority, |c| self.priorities.get(c).copied());
        spec.priority = spec.priority.or(priority);

        if let Some(class) = filled(&spec.runtime_class_name).and_then(|class| self.runtime_classes.get(class)) {
            spec.overhead = spec.overhead.take().or_else(|| class.overhead.as_ref()?.pod_fixed.clone());
            if let Some(scheduling) = &class.scheduling {
                spec.node_selector.get_or_insert_default().extend(scheduling.node_selector.clone().unwrap_or_default());
                spec.tolerations.get_or_insert_default().extend_from_slice(list(&scheduling.tolerations));
            }
        }

        let ranges = self.limit_ranges.get(namespace).into_iter().flat_map(BTreeMap::values);
        let limits = ranges.filter_map(|range| range.spec.as_ref()).flat_map(|spec| &spec.limits);
        for limit in limits.filter(|limit| limit.type_ == "Container") {
            for container in spec.containers.iter_mut().chain(spec.init_containers.iter_mut().flatten()) {
                let resources = container.resources.get_or_insert_default();
                let sources = [&resources.limits, &limit.default_request, &limit.default, &limit.max, &limit.min];
                for (name, amount) in sources.into_iter().flatten().flatten() {
                    resources.requests.get_or_insert_default().entry(name.clone()).or_insert_with(|| amount.clone());
                }
            }
        }
    }
}
