//! Converts workloads and PodDisruptionBudgets.

use k8s_openapi::{
    api::{apps::v1 as apps, batch::v1::Job, core::v1 as core, policy::v1::PodDisruptionBudget},
    apimachinery::pkg::{apis::meta::v1::ObjectMeta, util::intstr::IntOrString},
};
use loadline_types::{
    DEPLOYMENT, DaemonSet, Deployment, DisruptionBudget, Owner, PodRole, Resources, Selector, TaintEffect, Toleration,
    Workload, WorkloadKey, keys,
};

use super::{
    annotation, autoscalers::is_node_autoscaler, bounds, count, filled, key, list, name, namespace_of, pod, requests,
    terms,
};

pub fn workload(kind: &str, meta: &ObjectMeta, replicas: Option<i32>) -> Workload {
    let desired = if meta.deletion_timestamp.is_some() { 0 } else { replicas.map_or(1, count) };
    Workload::new(WorkloadKey { kind: kind.to_owned(), key: key(meta) }, desired)
}

pub fn replica_set(set: &apps::ReplicaSet) -> Workload {
    let spec = set.spec.as_ref();
    let deployment = list(&set.metadata.owner_references).iter().find(|owner| owner.kind == "Deployment");
    let autoscaler = (deployment.zip(spec.and_then(|spec| spec.template.as_ref())))
        .filter(|(deployment, template)| is_node_autoscaler(&deployment.name, template))
        .map(|(deployment, _)| bounds::clipped(&deployment.name));
    let workload = workload("ReplicaSet", &set.metadata, spec.and_then(|spec| spec.replicas));
    let deployment = deployment.map(|deployment| bounds::clipped(&deployment.name));
    Workload { autoscaler, deployment, ..with_requests(workload, spec.and_then(|spec| spec.template.as_ref())) }
}

/// Adds the template's requests, except at zero replicas: old ReplicaSets are many, and make no pods.
fn with_requests(workload: Workload, template: Option<&core::PodTemplateSpec>) -> Workload {
    let spec = template.and_then(|template| template.spec.as_ref()).filter(|_| workload.desired > 0);
    let all = spec.map(|spec| requests::effective(spec, None)).unwrap_or_default();
    // Only these can be resized in place.
    let requests = all.iter().filter(|(name, _)| [Resources::CPU, Resources::MEMORY].contains(name)).collect();
    Workload { requests, ..workload }
}

pub fn deployment(deployment: &apps::Deployment) -> Deployment {
    let (meta, spec) = (&deployment.metadata, deployment.spec.as_ref());
    let strategy = spec.and_then(|spec| spec.strategy.as_ref());
    let recreates = strategy.is_some_and(|strategy| strategy.type_.as_deref() == Some("Recreate"));
    let max_surge = strategy.and_then(|strategy| strategy.rolling_update.as_ref()?.max_surge.as_ref());
    let Workload { id, desired, .. } = workload(DEPLOYMENT, meta, spec.and_then(|spec| spec.replicas));
    Deployment { key: id.key, desired, surges: !recreates && !max_surge.is_some_and(is_zero) }
}

fn is_zero(amount: &IntOrString) -> bool {
    *amount == IntOrString::Int(0) || *amount == IntOrString::String("0%".to_owned())
}

pub fn replication_controller(controller: &core::ReplicationController) -> Workload {
    let spec = controller.spec.as_ref();
    let workload = workload("ReplicationController", &controller.metadata, spec.and_then(|spec| spec.replicas));
    with_requests(workload, spec.and_then(|spec| spec.template.as_ref()))
}

pub fn stateful_set(set: &apps::StatefulSet) -> Workload {
    let spec = set.spec.as_ref();
    let one_by_one = spec.and_then(|spec| spec.pod_management_policy.as_deref()) != Some("Parallel");
    let workload = workload("StatefulSet", &set.metadata, spec.and_then(|spec| spec.replicas));
    Workload { one_by_one, ..with_requests(workload, spec.map(|spec| &spec.template)) }
}

pub fn job(job: &Job) -> Workload {
    let (spec, status) = (job.spec.as_ref(), job.status.as_ref());
    let succeeded = status.and_then(|status| status.succeeded).unwrap_or(0);
    let ended = status.into_iter().flat_map(|status| list(&status.conditions)).any(|condition| {
        let ends = ["Complete", "Failed", "SuccessCriteriaMet", "FailureTarget"];
        condition.status == "True" && ends.contains(&condition.type_.as_str())
    });
    let parallelism = spec.and_then(|spec| spec.parallelism).unwrap_or(1);
    let wanted = match spec.and_then(|spec| spec.completions) {
        _ if ended || spec.is_some_and(|spec| spec.suspend == Some(true)) => 0,
        Some(completions) => parallelism.min(completions.saturating_sub(succeeded)),
        // A work queue starts no more pods once one has succeeded.
        None if succeeded > 0 => status.and_then(|status| status.active).unwrap_or(0),
        None => parallelism,
    };
    workload("Job", &job.metadata, Some(wanted))
}

pub fn daemon_set(set: &apps::DaemonSet) -> DaemonSet {
    let (no_meta, no_spec) = (ObjectMeta::default(), core::PodSpec::default());
    let template = set.spec.as_ref().map(|spec| &spec.template);
    let meta = template.and_then(|template| template.metadata.as_ref()).unwrap_or(&no_meta);
    let spec = template.and_then(|template| template.spec.as_ref()).unwrap_or(&no_spec);
    let mut shape = pod::shape(meta, namespace_of(&set.metadata), spec, None);
    shape.role = PodRole::Daemon;
    shape.owner = Some(Owner { kind: "DaemonSet".to_owned(), name: name(&set.metadata).to_owned() });

    let added = [
        (keys::NOT_READY, TaintEffect::NoExecute),
        ("node.kubernetes.io/unreachable", TaintEffect::NoExecute),
        ("node.kubernetes.io/disk-pressure", TaintEffect::NoSchedule),
        ("node.kubernetes.io/memory-pressure", TaintEffect::NoSchedule),
        ("node.kubernetes.io/pid-pressure", TaintEffect::NoSchedule),
        (keys::UNSCHEDULABLE, TaintEffect::NoSchedule),
    ];
    let without_network = ("node.kubernetes.io/network-unavailable", TaintEffect::NoSchedule);
    for (key, effect) in added.into_iter().chain((spec.host_network == Some(true)).then_some(without_network)) {
        shape.tolerations.push(Toleration { key: Some(key.to_owned()), value: None, effect: Some(effect) });
    }
    let generation = annotation(&set.metadata, "deprecated.daemonset.template.generation").map(bounds::clipped);
    bounds::daemon_set(DaemonSet { key: key(&set.metadata), shape, generation })
}

pub fn disruption_budget(budget: &PodDisruptionBudget) -> DisruptionBudget {
    let (meta, spec) = (&budget.metadata, budget.spec.as_ref());
    let status =
        budget.status.as_ref().filter(|status| status.observed_generation.unwrap_or(0) >= meta.generation.unwrap_or(0));
    let frees_unready = match spec.and_then(|spec| filled(&spec.unhealthy_pod_eviction_policy)) {
        Some("AlwaysAllow") => true,
        None | Some("IfHealthyBudget") => {
            status.is_some_and(|status| status.desired_healthy > 0 && status.current_healthy >= status.desired_healthy)
        }
        Some(_) => false,
    };
    let allowed = status.map_or(0, |status| count(status.disruptions_allowed));
    let means_never = spec.is_some_and(|spec| {
        spec.max_unavailable.as_ref().is_some_and(is_zero)
            || spec.min_available == Some(IntOrString::String("100%".to_owned()))
    });
    let allows_disruption_after_surge =
        !means_never && status.is_some_and(|status| status.current_healthy >= status.desired_healthy);
    let key = key(meta);
    match spec.and_then(|spec| spec.selector.as_ref()).map(terms::selector).transpose() {
        Ok(selector) if bounds::is_small(&selector) => {
            DisruptionBudget { key, selector, allowed, frees_unready, allows_disruption_after_surge }
        }
        // The PDB's selector cannot be used, so it is taken to block the eviction of every pod.
        _ => DisruptionBudget {
            key,
            selector: Some(Selector::default()),
            allowed: 0,
            frees_unready: false,
            allows_disruption_after_surge: false,
        },
    }
}
