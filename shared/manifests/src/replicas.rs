//! Creates the pods that each controller wants, and that are not in the input.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use loadline_kube::convert::{self, list};
use loadline_types::{Claim, Cluster, Key, Object, Pod, Workload, WorkloadKey};

use crate::{
    Diagnostic, Template,
    admission::AdmissionDefaults,
    autoscalers::{Bounds, Load},
    controller::{Controller, owner_key},
};

/// Kubernetes itself is tested to 150,000 pods.
const MAX_PODS_AND_CLAIMS: u64 = 1_000_000;

#[derive(Default)]
pub(crate) struct Controllers {
    /// Each controller, with the location of its replica count.
    all: BTreeMap<WorkloadKey, (Controller, Diagnostic)>,
    /// Those that custom resources stand for. They join the others at the end of the input.
    custom: BTreeMap<WorkloadKey, (Controller, Diagnostic)>,
    /// By target, with its bare kind.
    bounds: BTreeMap<WorkloadKey, Bounds>,
    /// The owners of the pods in the input, finished ones included.
    pod_owners: BTreeSet<WorkloadKey>,
    /// The owners of the custom resources that may run pods.
    custom_parents: BTreeSet<WorkloadKey>,
    /// The resources that may run pods which are not known.
    not_counted: BTreeSet<WorkloadKey>,
}

impl Controllers {
    pub(crate) fn add(&mut self, controller: Controller, count_location: Diagnostic) {
        self.all.insert(controller.id.clone(), (controller, count_location));
    }

    pub(crate) fn add_custom(&mut self, controller: Controller, count_location: Diagnostic) {
        self.custom.insert(controller.id.clone(), (controller, count_location));
    }

    pub(crate) fn add_bounds(&mut self, target: WorkloadKey, bounds: Bounds) {
        // In a dump, a ScaledObject counts and not the HPA that KEDA made of it.
        if bounds.wakes || !self.bounds.get(&target).is_some_and(|other| other.wakes) {
            self.bounds.insert(target, bounds);
        }
    }

    /// The autoscalers' targets that are not in the input.
    pub(crate) fn missing_targets(&self) -> impl Iterator<Item = &WorkloadKey> {
        let known: BTreeSet<&WorkloadKey> = self.all.values().map(|(controller, _)| &controller.scaled_as).collect();
        self.bounds.keys().filter(move |target| !known.contains(target))
    }

    pub(crate) fn note_custom_resource(&mut self, meta: &ObjectMeta) {
        self.custom_parents.extend(owner_key(meta));
    }

    /// Whether another resource in the input stands for this one's pods.
    pub(crate) fn has_custom_child(&self, id: &WorkloadKey) -> bool {
        self.custom_parents.contains(id)
    }

    pub(crate) fn add_not_counted(&mut self, id: WorkloadKey) {
        self.not_counted.insert(id);
    }

    pub(crate) fn note_pod(&mut self, meta: &ObjectMeta) {
        self.pod_owners.extend(owner_key(meta));
    }

    /// Lets each custom resource stand for its pods, unless a dump has the workloads that its operator made of it.
    /// Returns the resources whose pods are not known.
    pub(crate) fn settle_custom(&mut self) -> Vec<WorkloadKey> {
        let parents = |is_counted: fn(&Controller) -> bool| -> BTreeSet<WorkloadKey> {
            let owners = self.all.values().filter(|(it, _)| is_counted(it)).filter_map(|(it, _)| it.owner.clone());
            owners.chain(self.custom_parents.iter().cloned()).collect()
        };
        let (with_workloads, with_children) = (parents(|it| it.kind != "ReplicaSet"), parents(|it| it.kind != "Job"));
        self.not_counted
            .retain(|id| !with_children.contains(id) && (id.kind == "CronJob" || !self.pod_owners.contains(id)));
        for (id, (mut controller, location)) in std::mem::take(&mut self.custom) {
            if let Some((from, replaces_it)) = &controller.template_from {
                let Some((lender, _)) = self.all.get_mut(from) else {
                    self.not_counted.insert(id);
                    continue;
                };
                controller.template = lender.template.clone();
                controller.selector = controller.selector.or_else(|| lender.selector.clone());
                lender.workload.desired *= u32::from(!replaces_it);
            }
            if !with_workloads.contains(&id) {
                let (scaled_as, desired) = (controller.scaled_as.clone(), controller.workload.desired);
                let (made, _) = self.all.entry(id).or_insert((controller, location));
                (made.scaled_as, made.workload.desired) = (scaled_as, desired.max(made.workload.desired));
            }
        }
        self.not_counted.iter().cloned().collect()
    }

    /// Each controller that is not another's.
    fn topmost(&self) -> impl Iterator<Item = &(Controller, Diagnostic)> {
        self.all.values().filter(|(it, _)| !it.owner.as_ref().is_some_and(|owner| self.all.contains_key(owner)))
    }

    fn replicas(&self, controller: &Controller, load: Load) -> u32 {
        let written = controller.workload.desired;
        self.bounds.get(&controller.scaled_as).map_or(written, |bounds| bounds.replicas(written, load))
    }

    /// How many more pods there are when every autoscaler is at its maximum.
    pub(crate) fn growth(&self) -> u64 {
        let growth =
            |it: &Controller| self.replicas(it, Load::Maximum).saturating_sub(self.replicas(it, Load::AsWritten));
        self.topmost().map(|(controller, _)| u64::from(growth(controller))).sum()
    }

    /// How many pods of each controller are in the input, through its ReplicaSets too.
    fn pod_counts(&self, cluster: &Cluster) -> BTreeMap<&WorkloadKey, u32> {
        let mut selecting: BTreeMap<&str, Vec<&Controller>> = BTreeMap::new();
        for (controller, _) in self.all.values().filter(|(it, _)| it.selector.is_some()) {
            selecting.entry(controller.id.key.namespace()).or_default().push(controller);
        }
        let mut counts: BTreeMap<&WorkloadKey, u32> = BTreeMap::new();
        for (_, shape, pods) in cluster.shapes() {
            let Some(owner) = shape.owner_key() else { continue };
            let direct = self.all.get(&owner).map(|(controller, _)| controller);
            let parent = direct.and_then(|controller| controller.owner.as_ref());
            let nearby =
                selecting.get(shape.namespace.as_str()).filter(|_| owner.kind == "ReplicaSet" && parent.is_none());
            let selectors =
                nearby.into_iter().flatten().filter(|it| it.selector.iter().any(|own| own.matches(&shape.labels)));
            for id in direct.into_iter().chain(selectors.copied()).map(|controller| &controller.id).chain(parent) {
                *counts.entry(id).or_default() += pods;
            }
        }
        counts
    }

    pub(crate) fn templates(&self, admission: &AdmissionDefaults) -> Vec<Template> {
        let template = |(controller, _): &(Controller, Diagnostic)| {
            let (Pod { claims, protection, .. }, shape) = convert::pod(&controller.common_pod(admission))?;
            let workload =
                Workload { desired: self.replicas(controller, Load::AsWritten), ..controller.workload.clone() };
            Some(Template { workload, shape, claims, protection })
        };
        self.topmost().filter_map(template).collect()
    }

    pub(crate) fn create_pods(
        &self,
        load: Load,
        admission: &AdmissionDefaults,
        cluster: &mut Cluster,
    ) -> Result<(), Diagnostic> {
        for (controller, _) in self.all.values() {
            let (id, desired) = (controller.id.clone(), self.replicas(controller, load));
            match cluster.deployments.get_mut(&id.key).filter(|_| id.kind == "Deployment") {
                Some(deployment) => deployment.desired = desired,
                None => cluster.insert(Object::Workload(Workload { id, desired, ..controller.workload.clone() })),
            }
        }
        let (counts, mut missing, mut total) = (self.pod_counts(cluster), Vec::new(), 0);
        // A Job that has started makes its further pods only as others finish.
        for (controller, location) in
            self.topmost().filter(|(it, _)| it.kind != "Job" || !self.pod_owners.contains(&it.id))
        {
            let pods = self.replicas(controller, load).saturating_sub(counts.get(&controller.id).copied().unwrap_or(0));
            let volumes = controller.template.spec.iter().flat_map(|spec| list(&spec.volumes));
            let claims = volumes.filter(|it| it.persistent_volume_claim.is_some() || it.ephemeral.is_some());
            total += u64::from(pods) * (1 + claims.count() + controller.claim_templates.len()) as u64;
            if total > MAX_PODS_AND_CLAIMS {
                let cause = format!(
                    "this brings the pods and their claims to {total}, over the limit of {MAX_PODS_AND_CLAIMS}"
                );
                return Err(location.clone().with_cause(cause));
            }
            missing.push((controller, pods));
        }
        // A StatefulSet's pods really have these names, so they get the first choice.
        missing.sort_by_key(|(controller, _)| controller.kind != "StatefulSet");
        for (controller, pods) in missing.into_iter().filter(|(_, pods)| *pods > 0) {
            create(controller, pods, admission, cluster);
        }
        Ok(())
    }
}

fn create(controller: &Controller, count: u32, admission: &AdmissionDefaults, cluster: &mut Cluster) {
    let id = &controller.workload.id;
    let Some((common, shape)) = convert::pod(&controller.common_pod(admission)) else { return };
    cluster.workloads.entry(id.clone()).or_insert_with(|| Workload { desired: count, ..controller.workload.clone() });
    cluster.insert_shape(common.shape, Arc::new(shape));
    let (namespace, own_claims) = (id.key.namespace(), controller.own_claims());
    let name_of = |index: u32| format!("{}-{index}", id.key.name());
    let is_in_input = |index: &u32| {
        let owner =
            cluster.pod(&Key::new(namespace, &name_of(*index))).and_then(|pod| cluster.shape(pod.shape)?.owner_key());
        owner.is_some_and(|owner| owner == *id || owner == controller.id)
    };
    let indices: Vec<u32> = (0..u32::MAX).filter(|index| !is_in_input(index)).take(count as usize).collect();
    for index in indices {
        let mut name = name_of(index);
        while cluster.pod(&Key::new(namespace, &name)).is_some() {
            name = format!("{name}.{}", controller.kind.to_ascii_lowercase());
        }
        let key = Key::new(namespace, &name);
        let mut pod = Pod { key, own_labels: controller.own_labels(&name, index), ..common.clone() };
        for (before, after, claim) in &own_claims {
            let key = Key::new(namespace, &format!("{before}{name}{after}"));
            pod.claims.push(key.name().to_owned());
            cluster.claims.entry(key.clone()).or_insert_with(|| Claim { key, ..claim.clone() });
        }
        cluster.insert(Object::Pod(Arc::new(pod)));
    }
}
