//! Creates the pods of each controller that has none in the input.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use k8s_openapi::{
    api::{apps::v1 as apps, batch::v1::Job, core::v1 as core},
    apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference},
};
use loadline_kube::convert::{self, list};
use loadline_types::{Claim, Cluster, Key, Labels, Object, Pod, Selector, Workload, WorkloadKey, digest};

use crate::{Diagnostic, Template, admission::AdmissionDefaults};

/// Kubernetes itself is tested to 150,000 pods.
const MAX_PODS_AND_CLAIMS: u64 = 1_000_000;

pub(crate) struct Controller {
    pub kind: &'static str,
    pub template: core::PodTemplateSpec,
    /// For a Deployment, the ReplicaSet that it would make.
    workload: Workload,
    /// The Deployment of a ReplicaSet.
    owner: Option<WorkloadKey>,
    /// A Deployment's selector, which finds the pods of ReplicaSets that are not in the input.
    selector: Option<Selector>,
    claim_templates: Vec<core::PersistentVolumeClaim>,
    indexed: bool,
}

fn owner_key(meta: &ObjectMeta) -> Option<WorkloadKey> {
    let owner = convert::owner(meta)?;
    Some(WorkloadKey { kind: owner.kind, key: Key::new(convert::namespace_of(meta), &owner.name) })
}

impl Controller {
    fn new(kind: &'static str, workload: Workload, template: Option<core::PodTemplateSpec>) -> Self {
        let template = template.unwrap_or_default();
        Self { kind, template, workload, owner: None, selector: None, claim_templates: Vec::new(), indexed: false }
    }

    pub(crate) fn of_deployment(deployment: apps::Deployment) -> Self {
        let spec = deployment.spec.unwrap_or_default();
        let workload = convert::workload("ReplicaSet", &deployment.metadata, spec.replicas);
        let workload = Workload { deployment: deployment.metadata.name, ..workload };
        let selector = convert::selector(&spec.selector).ok().filter(|selector| !selector.0.is_empty());
        Self { selector, ..Self::new("Deployment", workload, Some(spec.template)) }
    }

    pub(crate) fn of_replica_set(set: apps::ReplicaSet) -> Self {
        let (workload, owner) = (convert::replica_set(&set), owner_key(&set.metadata));
        Self { owner, ..Self::new("ReplicaSet", workload, set.spec.and_then(|spec| spec.template)) }
    }

    pub(crate) fn of_replication_controller(controller: core::ReplicationController) -> Self {
        let workload = convert::replication_controller(&controller);
        Self::new("ReplicationController", workload, controller.spec.and_then(|spec| spec.template))
    }

    pub(crate) fn of_stateful_set(set: apps::StatefulSet) -> Self {
        let (workload, spec) = (convert::stateful_set(&set), set.spec.unwrap_or_default());
        let claim_templates = spec.volume_claim_templates.unwrap_or_default();
        Self { claim_templates, ..Self::new("StatefulSet", workload, Some(spec.template)) }
    }

    pub(crate) fn of_job(job: Job) -> Self {
        let (workload, spec) = (convert::job(&job), job.spec.unwrap_or_default());
        Self {
            indexed: spec.completion_mode.as_deref() == Some("Indexed"),
            ..Self::new("Job", workload, Some(spec.template))
        }
    }

    fn id(&self) -> WorkloadKey {
        WorkloadKey { kind: self.kind.to_owned(), key: self.workload.id.key.clone() }
    }

    /// What all its pods have in common, without the claims that each gets for itself.
    fn common_pod(&self, admission: &AdmissionDefaults) -> core::Pod {
        let WorkloadKey { kind, key } = &self.workload.id;
        let mut metadata = self.template.metadata.clone().unwrap_or_default();
        metadata.namespace = Some(key.namespace().to_owned());
        let owner = OwnerReference { kind: kind.clone(), name: key.name().to_owned(), ..OwnerReference::default() };
        metadata.owner_references = Some(vec![OwnerReference { controller: Some(true), ..owner }]);
        let (revision, name) = (format!("{:010x}", digest(key) >> 24), key.name().to_owned());
        let added = match self.kind {
            "Deployment" => vec![("pod-template-hash", revision)],
            "StatefulSet" => vec![("controller-revision-hash", revision)],
            "Job" => vec![("job-name", name.clone()), ("batch.kubernetes.io/job-name", name)],
            _ => Vec::new(),
        };
        for (label, value) in added {
            metadata.labels.get_or_insert_default().entry(label.to_owned()).or_insert(value);
        }
        let mut spec = self.template.spec.clone();
        admission.admit(key.namespace(), spec.as_mut());
        if let Some(volumes) = spec.as_mut().and_then(|spec| spec.volumes.as_mut()) {
            let replaced = |name: &str| self.claim_templates.iter().any(|claim| convert::name(&claim.metadata) == name);
            volumes.retain(|volume| volume.ephemeral.is_none() && !replaced(&volume.name));
        }
        core::Pod { metadata, spec, status: None }
    }

    /// The claims that each pod gets for itself, with the prefix and suffix that their names add to the pod's.
    fn own_claims(&self) -> Vec<(String, String, Claim)> {
        let kept = (self.claim_templates.iter())
            .map(|claim| (format!("{}-", convert::name(&claim.metadata)), String::new(), convert::claim(claim)));
        let ephemeral = self.template.spec.iter().flat_map(|spec| list(&spec.volumes)).filter_map(|volume| {
            let spec = volume.ephemeral.as_ref()?.volume_claim_template.as_ref().map(|claim| claim.spec.clone());
            let claim = convert::claim(&core::PersistentVolumeClaim { spec, ..Default::default() });
            Some((String::new(), format!("-{}", volume.name), claim))
        });
        kept.chain(ephemeral).collect()
    }

    fn own_labels(&self, name: &str, index: u32) -> Labels {
        let labels = match self.kind {
            "StatefulSet" => vec![(convert::POD_NAME, name.to_owned()), (convert::POD_INDEX, index.to_string())],
            _ if self.indexed => vec![(convert::JOB_INDEX, index.to_string())],
            _ => Vec::new(),
        };
        labels.into_iter().map(|(key, value)| (key.to_owned(), value)).collect()
    }
}

#[derive(Default)]
pub(crate) struct Controllers {
    /// Each controller, with the location of its replica count.
    all: BTreeMap<WorkloadKey, (Controller, Diagnostic)>,
    /// The owners of the pods in the input, each with the labels of one pod.
    owners: BTreeMap<WorkloadKey, Labels>,
}

impl Controllers {
    pub(crate) fn add(&mut self, controller: Controller, count_location: Diagnostic) {
        self.all.insert(controller.id(), (controller, count_location));
    }

    pub(crate) fn note_pod(&mut self, meta: &ObjectMeta) {
        if let Some(owner) = owner_key(meta) {
            self.owners.entry(owner).or_insert_with(|| meta.labels.clone().unwrap_or_default());
        }
    }

    /// The controllers whose pods must be created. A ReplicaSet is left out if its Deployment is in the input.
    fn without_pods(&self) -> Vec<&(Controller, Diagnostic)> {
        let mut with_pods: BTreeSet<&WorkloadKey> = self.owners.keys().collect();
        let mut unclaimed: BTreeMap<&str, Vec<&Labels>> = BTreeMap::new();
        for (id, labels) in self.owners.iter().filter(|(id, _)| id.kind == "ReplicaSet") {
            match self.all.get(id).and_then(|(set, _)| set.owner.as_ref()) {
                Some(deployment) => drop(with_pods.insert(deployment)),
                None => unclaimed.entry(id.key.namespace()).or_default().push(labels),
            }
        }
        let needs_pods = |id: &WorkloadKey, controller: &Controller| {
            let mut nearby = unclaimed.get(id.key.namespace()).into_iter().flatten();
            let selects = controller.selector.as_ref().is_some_and(|own| nearby.any(|labels| own.matches(labels)));
            let has_deployment = controller.owner.as_ref().is_some_and(|owner| self.all.contains_key(owner));
            !with_pods.contains(id) && !selects && !has_deployment
        };
        self.all.iter().filter(|(id, (controller, _))| needs_pods(id, controller)).map(|(_, entry)| entry).collect()
    }

    pub(crate) fn templates(&self, admission: &AdmissionDefaults) -> Vec<Template> {
        let is_owned = |controller: &Controller| controller.owner.as_ref().is_some_and(|it| self.all.contains_key(it));
        let template = |controller: &Controller| {
            let (Pod { claims, protection, .. }, shape) = convert::pod(&controller.common_pod(admission))?;
            Some(Template { workload: controller.workload.clone(), shape, claims, protection })
        };
        self.all.values().map(|(controller, _)| controller).filter(|it| !is_owned(it)).filter_map(template).collect()
    }

    pub(crate) fn create_pods(&self, admission: &AdmissionDefaults, cluster: &mut Cluster) -> Result<(), Diagnostic> {
        for (controller, _) in self.all.values().filter(|(controller, _)| controller.kind != "Deployment") {
            cluster.insert(Object::Workload(controller.workload.clone()));
        }
        let mut without_pods = self.without_pods();
        let mut total = 0;
        for (controller, count_location) in &without_pods {
            let volumes = controller.template.spec.iter().flat_map(|spec| list(&spec.volumes));
            let claims =
                volumes.filter(|volume| volume.persistent_volume_claim.is_some() || volume.ephemeral.is_some());
            total +=
                u64::from(controller.workload.desired) * (1 + claims.count() + controller.claim_templates.len()) as u64;
            if total > MAX_PODS_AND_CLAIMS {
                let cause = format!(
                    "this brings the pods and their claims to {total}, over the limit of {MAX_PODS_AND_CLAIMS}"
                );
                return Err(count_location.clone().with_cause(cause));
            }
        }
        // A StatefulSet's pods really have these names, so they get the first choice.
        without_pods.sort_by_key(|(controller, _)| controller.kind != "StatefulSet");
        for (controller, _) in without_pods {
            create(controller, admission, cluster);
        }
        Ok(())
    }
}

fn create(controller: &Controller, admission: &AdmissionDefaults, cluster: &mut Cluster) {
    let Workload { id, desired, .. } = &controller.workload;
    let common = convert::pod(&controller.common_pod(admission)).filter(|_| *desired > 0);
    let Some((common, shape)) = common else { return };
    cluster.workloads.entry(id.clone()).or_insert_with(|| controller.workload.clone());
    cluster.insert_shape(common.shape, Arc::new(shape));
    let (namespace, own_claims) = (id.key.namespace(), controller.own_claims());
    for index in 0..*desired {
        let mut name = format!("{}-{index}", id.key.name());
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
