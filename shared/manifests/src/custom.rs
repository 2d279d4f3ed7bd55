//! Reads other projects' resources: the pods that they stand for, or that those cannot be told.

use k8s_openapi::{
    api::{apps::v1 as apps, core::v1 as core},
    apimachinery::pkg::apis::meta::v1::{LabelSelector, ObjectMeta},
};
use loadline_types::{Key, Owner, WorkloadKey};

use crate::{Diagnostic, controller::Controller, operators, source::Source};

/// The API groups whose resources only configure something, each with its subgroups.
const SETTINGS_GROUPS: &[&str] = &[
    "admissionregistration.k8s.io",
    "apiextensions.k8s.io",
    "apiregistration.k8s.io",
    "apiserver.k8s.io",
    "authorization.k8s.io",
    "autoscaling.k8s.io",
    "bitnami.com",
    "cert-manager.io",
    "certificates.k8s.io",
    "cilium.io",
    "configuration.konghq.com",
    "coordination.k8s.io",
    "discovery.k8s.io",
    "events.k8s.io",
    "external-secrets.io",
    "gatekeeper.sh",
    "kyverno.io",
    "linkerd.io",
    "loadline.dev",
    "metallb.io",
    "metrics.k8s.io",
    "monitoring.coreos.com",
    "networking.istio.io",
    "networking.k8s.io",
    "node.k8s.io",
    "projectcalico.org",
    "resource.k8s.io",
    "route.openshift.io",
    "scheduling.k8s.io",
    "secrets-store.csi.x-k8s.io",
    "security.istio.io",
    "source.toolkit.fluxcd.io",
    "storage.k8s.io",
    "telemetry.istio.io",
    "traefik.containo.us",
    "traefik.io",
];
/// The kinds of those groups that may run pods all the same.
const KINDS_WITH_PODS: [&str; 2] = ["Gateway.gateway.networking.k8s.io", "PrometheusAgent.monitoring.coreos.com"];
/// The kinds of other groups that run none.
const KINDS_WITHOUT_PODS: [&str; 6] = [
    "AppProject.argoproj.io",
    "Backup.postgresql.cnpg.io",
    "ClusterTriggerAuthentication.keda.sh",
    "Database.postgresql.cnpg.io",
    "ScheduledBackup.postgresql.cnpg.io",
    "TriggerAuthentication.keda.sh",
];

pub(crate) enum Custom {
    Controllers(Vec<Controller>),
    DaemonSet(Box<apps::DaemonSet>),
    /// It may run pods, but how many and how large is not known.
    NotCounted,
    NoPods,
}

/// `id.kind` is `Kind.group`.
pub(crate) fn read(id: &WorkloadKey, source: &mut Source<'_, '_>) -> Result<Custom, Diagnostic> {
    if let Some(controllers) = operators::read(id, source)? {
        return Ok(Custom::Controllers(controllers));
    }
    let group = id.kind.split_once('.').map_or("", |(_, group)| group);
    let is_within = |known: &&str| group.strip_suffix(known).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'));
    let is_settings = SETTINGS_GROUPS.iter().any(is_within) && !KINDS_WITH_PODS.contains(&id.kind.as_str());
    if is_settings || KINDS_WITHOUT_PODS.contains(&id.kind.as_str()) {
        return Ok(Custom::NoPods);
    }
    match with_template(id, source) {
        // An unknown project's template may only look like a pod's.
        Err(fault) if !["argoproj.io", "apps.kruise.io"].contains(&group) => {
            source.warnings = vec![fault];
            Ok(Custom::NotCounted)
        }
        read => read,
    }
}

fn with_template(id: &WorkloadKey, source: &mut Source<'_, '_>) -> Result<Custom, Diagnostic> {
    let node = source.node;
    let borrowed = node.text_at("spec.workloadRef.name").filter(|_| id.kind == "Rollout.argoproj.io");
    if borrowed.is_none() && node.at("spec.template.spec.containers").is_none() {
        return Ok(Custom::NotCounted);
    }
    let template: core::PodTemplateSpec = source.field("spec.template")?.unwrap_or_default();
    if (Owner { kind: id.kind.clone(), name: String::new() }).runs_on_each_node() {
        let spec = Some(apps::DaemonSetSpec { template, ..Default::default() });
        return Ok(Custom::DaemonSet(Box::new(apps::DaemonSet { metadata: metadata(&id.key), spec, status: None })));
    }
    // A kind that selects its pods as a Deployment does has one replica by default. Any other may be a kind of job.
    let selector = node.at("spec.selector.matchLabels").or(node.at("spec.selector.matchExpressions"));
    let replicas = source.field("spec.replicas")?.or((selector.is_some() || borrowed.is_some()).then_some(1));
    let Some(replicas) = replicas else { return Ok(Custom::NotCounted) };
    let selector: Option<LabelSelector> = selector.map(|_| source.field("spec.selector")).transpose()?.flatten();
    let mut controller = if id.kind.starts_with("StatefulSet.") {
        Controller::with_claims(
            &id.key,
            replicas,
            template,
            source.field("spec.volumeClaimTemplates")?.unwrap_or_default(),
        )
    } else {
        Controller::without_claims(&id.key, replicas, template, selector.as_ref())
    };
    controller.id = id.clone();
    controller.template_from = borrowed.map(|name| {
        let replaces_it = matches!(node.text_at("spec.workloadRef.scaleDown"), Some("onsuccess" | "progressively"));
        let kind = node.text_at("spec.workloadRef.kind").unwrap_or("Deployment").to_owned();
        (WorkloadKey { kind, key: Key::new(id.key.namespace(), name) }, replaces_it)
    });
    Ok(Custom::Controllers(vec![controller]))
}

fn metadata(key: &Key) -> ObjectMeta {
    ObjectMeta { name: Some(key.name().to_owned()), namespace: Some(key.namespace().to_owned()), ..Default::default() }
}
