//! A controller of any kind, as the pods that it would make.

use k8s_openapi::{
    api::{apps::v1 as apps, batch::v1::Job, core::v1 as core},
    apimachinery::pkg::apis::meta::v1::{LabelSelector, ObjectMeta, OwnerReference},
};
use loadline_kube::convert::{self, list};
use loadline_types::{Claim, Key, Labels, Selector, Workload, WorkloadKey, digest};

use crate::admission::AdmissionDefaults;

#[derive(Clone)]
pub(crate) struct Controller {
    /// What its own pods or ReplicaSets name as their owner.
    pub id: WorkloadKey,
    /// What an autoscaler names as its target, with the bare kind.
    pub scaled_as: WorkloadKey,
    /// The kind of Kubernetes' own that it behaves like.
    pub kind: &'static str,
    pub template: core::PodTemplateSpec,
    /// The workload whose template it uses, and whether that then runs no pods of its own.
    pub template_from: Option<(WorkloadKey, bool)>,
    /// For a Deployment, the ReplicaSet that it would make.
    pub workload: Workload,
    pub owner: Option<WorkloadKey>,
    /// A Deployment's selector, which finds the pods of ReplicaSets that are not in the input.
    pub selector: Option<Selector>,
    pub claim_templates: Vec<core::PersistentVolumeClaim>,
    indexed: bool,
}

pub(crate) fn owner_key(meta: &ObjectMeta) -> Option<WorkloadKey> {
    let owner = convert::owner(meta)?;
    Some(WorkloadKey { kind: owner.kind, key: Key::new(convert::namespace_of(meta), &owner.name) })
}

fn usable(selector: &LabelSelector) -> Option<Selector> {
    convert::selector(selector).ok().filter(|selector| !selector.0.is_empty())
}

impl Controller {
    fn new(kind: &'static str, workload: Workload, template: Option<core::PodTemplateSpec>) -> Self {
        let id = WorkloadKey { kind: kind.to_owned(), key: workload.id.key.clone() };
        let (template_from, owner, selector, claim_templates) = Default::default();
        let template = template.unwrap_or_default();
        Self {
            scaled_as: id.clone(),
            id,
            kind,
            template,
            template_from,
            workload,
            owner,
            selector,
            claim_templates,
            indexed: false,
        }
    }

    /// One that behaves like a Deployment.
    pub(crate) fn without_claims(
        key: &Key,
        replicas: u32,
        template: core::PodTemplateSpec,
        selector: Option<&LabelSelector>,
    ) -> Self {
        let workload = Workload::new(WorkloadKey { kind: "ReplicaSet".to_owned(), key: key.clone() }, replicas);
        Self { selector: selector.and_then(usable), ..Self::new("Deployment", workload, Some(template)) }
    }

    /// One that behaves like a StatefulSet.
    pub(crate) fn with_claims(
        key: &Key,
        replicas: u32,
        template: core::PodTemplateSpec,
        claim_templates: Vec<core::PersistentVolumeClaim>,
    ) -> Self {
        let workload = Workload::new(WorkloadKey { kind: "StatefulSet".to_owned(), key: key.clone() }, replicas);
        Self { claim_templates, ..Self::new("StatefulSet", workload, Some(template)) }
    }

    pub(crate) fn of_deployment(deployment: apps::Deployment) -> Self {
        let (owner, spec) = (owner_key(&deployment.metadata), deployment.spec.unwrap_or_default());
        let workload = convert::workload("ReplicaSet", &deployment.metadata, spec.replicas);
        let workload = Workload { deployment: deployment.metadata.name, ..workload };
        Self { owner, selector: usable(&spec.selector), ..Self::new("Deployment", workload, Some(spec.template)) }
    }

    pub(crate) fn of_replica_set(set: apps::ReplicaSet) -> Self {
        let (workload, owner) = (convert::replica_set(&set), owner_key(&set.metadata));
        Self { owner, ..Self::new("ReplicaSet", workload, set.spec.and_then(|spec| spec.template)) }
    }

    pub(crate) fn of_replication_controller(controller: core::ReplicationController) -> Self {
        let (workload, owner) = (convert::replication_controller(&controller), owner_key(&controller.metadata));
        Self { owner, ..Self::new("ReplicationController", workload, controller.spec.and_then(|spec| spec.template)) }
    }

    pub(crate) fn of_stateful_set(set: apps::StatefulSet) -> Self {
        let (workload, owner, spec) =
            (convert::stateful_set(&set), owner_key(&set.metadata), set.spec.unwrap_or_default());
        let claim_templates = spec.volume_claim_templates.unwrap_or_default();
        Self { owner, claim_templates, ..Self::new("StatefulSet", workload, Some(spec.template)) }
    }

    pub(crate) fn of_job(job: Job) -> Self {
        let (workload, owner, spec) = (convert::job(&job), owner_key(&job.metadata), job.spec.unwrap_or_default());
        let indexed = spec.completion_mode.as_deref() == Some("Indexed");
        Self { owner, indexed, ..Self::new("Job", workload, Some(spec.template)) }
    }

    /// What all its pods have in common, without the claims that each gets for itself.
    pub(crate) fn common_pod(&self, admission: &AdmissionDefaults) -> core::Pod {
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
    pub(crate) fn own_claims(&self) -> Vec<(String, String, Claim)> {
        let kept = (self.claim_templates.iter())
            .map(|claim| (format!("{}-", convert::name(&claim.metadata)), String::new(), convert::claim(claim)));
        let ephemeral = self.template.spec.iter().flat_map(|spec| list(&spec.volumes)).filter_map(|volume| {
            let spec = volume.ephemeral.as_ref()?.volume_claim_template.as_ref().map(|claim| claim.spec.clone());
            let claim = convert::claim(&core::PersistentVolumeClaim { spec, ..Default::default() });
            Some((String::new(), format!("-{}", volume.name), claim))
        });
        kept.chain(ephemeral).collect()
    }

    pub(crate) fn own_labels(&self, name: &str, index: u32) -> Labels {
        let labels = match self.kind {
            "StatefulSet" => vec![(convert::POD_NAME, name.to_owned()), (convert::POD_INDEX, index.to_string())],
            _ if self.indexed => vec![(convert::JOB_INDEX, index.to_string())],
            _ => Vec::new(),
        };
        labels.into_iter().map(|(key, value)| (key.to_owned(), value)).collect()
    }
}
