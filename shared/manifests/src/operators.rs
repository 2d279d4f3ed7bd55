//! The workloads that the Prometheus and CloudNativePG operators make of their resources.

use std::collections::BTreeMap;

use k8s_openapi::{
    api::core::v1 as core,
    apimachinery::pkg::{
        api::resource::Quantity,
        apis::meta::v1::{LabelSelector, ObjectMeta},
    },
};
use loadline_types::{Key, Labels, WorkloadKey, keys};

use crate::{Diagnostic, controller::Controller, source::Source};

/// What the Prometheus operator requests for its sidecar, unless its own flags say otherwise.
const RELOADER_REQUESTS: [(&str, &str); 2] = [("cpu", "10m"), ("memory", "50Mi")];
const MAX_SHARDS: u32 = 1_000;
const ALERTMANAGER_MEMORY: &str = "200Mi";

/// `None` for any other kind.
pub(crate) fn read(id: &WorkloadKey, source: &mut Source<'_, '_>) -> Result<Option<Vec<Controller>>, Diagnostic> {
    let controllers = match id.kind.as_str() {
        "Prometheus.monitoring.coreos.com" => monitoring("prometheus", "prometheus", source),
        "PrometheusAgent.monitoring.coreos.com" if source.node.text_at("spec.mode") != Some("DaemonSet") => {
            monitoring("prom-agent", "prometheus", source)
        }
        "Alertmanager.monitoring.coreos.com" => monitoring("alertmanager", "alertmanager", source),
        "ThanosRuler.monitoring.coreos.com" => monitoring("thanos-ruler", "thanos-ruler", source),
        "Cluster.postgresql.cnpg.io" => postgres(id, source).map(|it| vec![it]),
        "Pooler.postgresql.cnpg.io" => pooler(source).map(|it| vec![it]),
        _ => return Ok(None),
    };
    controllers.map(Some)
}

fn container(name: &str, resources: Option<core::ResourceRequirements>) -> core::Container {
    core::Container { name: name.to_owned(), resources, ..Default::default() }
}

fn labels<const N: usize>(pairs: [(&str, &str); N]) -> Labels {
    pairs.map(|(key, value)| (key.to_owned(), value.to_owned())).into()
}

fn template(labels: Labels, spec: core::PodSpec) -> core::PodTemplateSpec {
    core::PodTemplateSpec {
        metadata: Some(ObjectMeta { labels: Some(labels), ..Default::default() }),
        spec: Some(spec),
    }
}

fn claim(name: &str, spec: Option<core::PersistentVolumeClaimSpec>) -> core::PersistentVolumeClaim {
    let metadata = ObjectMeta { name: Some(name.to_owned()), ..Default::default() };
    core::PersistentVolumeClaim { metadata, spec, status: None }
}

/// A StatefulSet for each shard, whose name is the resource's after a prefix.
fn monitoring(prefix: &str, program: &str, source: &mut Source<'_, '_>) -> Result<Vec<Controller>, Diagnostic> {
    let mut main: core::ResourceRequirements = source.field("spec.resources")?.unwrap_or_default();
    if program == "alertmanager" {
        let memory = main.requests.get_or_insert_default().entry("memory".to_owned());
        memory.or_insert_with(|| Quantity(ALERTMANAGER_MEMORY.to_owned()));
    }
    let requests = RELOADER_REQUESTS.map(|(name, amount)| (name.to_owned(), Quantity(amount.to_owned())));
    let reloader = core::ResourceRequirements { requests: Some(BTreeMap::from(requests)), ..Default::default() };
    let mut containers = vec![container(program, Some(main)), container("config-reloader", Some(reloader))];
    if source.node.at("spec.thanos").is_some() {
        containers.push(container("thanos-sidecar", source.field("spec.thanos.resources")?));
    }
    // A container with one of the operator's own names is a patch of it.
    for given in source.field::<Vec<core::Container>>("spec.containers")?.unwrap_or_default() {
        match containers.iter_mut().find(|own| own.name == given.name) {
            Some(own) => k8s_openapi::DeepMerge::merge_from(own, given),
            None => containers.push(given),
        }
    }
    let spec = core::PodSpec {
        containers,
        init_containers: source.field("spec.initContainers")?,
        node_selector: source.field("spec.nodeSelector")?,
        affinity: source.field("spec.affinity")?,
        tolerations: source.field("spec.tolerations")?,
        topology_spread_constraints: source.field("spec.topologySpreadConstraints")?,
        priority_class_name: source.field("spec.priorityClassName")?,
        volumes: source.field("spec.volumes")?,
        ..Default::default()
    };
    let name = source.name.clone();
    let mut all: Labels = source.field("spec.podMetadata.labels")?.unwrap_or_default();
    all.extend(labels([("app.kubernetes.io/name", program), ("app.kubernetes.io/instance", &name), (program, &name)]));
    let storage = "spec.storage.volumeClaimTemplate.spec";
    let claims: Vec<_> = source.field(storage)?.map(|spec| claim("db", Some(spec))).into_iter().collect();
    let [replicas, shards] =
        [source.field::<u32>("spec.replicas")?, source.field("spec.shards")?].map(|it| it.unwrap_or(1));
    if shards > MAX_SHARDS {
        return Err(source.error_at("spec.shards", &format!("it is over the limit of {MAX_SHARDS}")));
    }
    let template = template(all, spec);
    let of_shard = |shard: u32| {
        let suffix = if shard == 0 { String::new() } else { format!("-shard-{shard}") };
        let key = Key::new(source.key().namespace(), &format!("{prefix}-{name}{suffix}"));
        Controller::with_claims(&key, replicas, template.clone(), claims.clone())
    };
    Ok((0..shards.max(1)).map(of_shard).collect())
}

/// The operator makes each instance's pod and claims itself.
fn postgres(id: &WorkloadKey, source: &mut Source<'_, '_>) -> Result<Controller, Diagnostic> {
    let own = labels([("cnpg.io/cluster", &source.name), ("cnpg.io/podRole", "instance")]);
    let mut apart: core::PodAntiAffinity = source.field("spec.affinity.additionalPodAntiAffinity")?.unwrap_or_default();
    let is_required = source.node.text_at("spec.affinity.podAntiAffinityType") == Some("required");
    if is_required && source.field("spec.affinity.enablePodAntiAffinity")? != Some(false) {
        apart.required_during_scheduling_ignored_during_execution.get_or_insert_default().push(core::PodAffinityTerm {
            label_selector: Some(LabelSelector { match_labels: Some(own.clone()), ..Default::default() }),
            topology_key: source.node.text_at("spec.affinity.topologyKey").unwrap_or(keys::HOSTNAME).to_owned(),
            ..Default::default()
        });
    }
    let spec = core::PodSpec {
        containers: vec![container("postgres", source.field("spec.resources")?)],
        node_selector: source.field("spec.affinity.nodeSelector")?,
        tolerations: source.field("spec.affinity.tolerations")?,
        affinity: Some(core::Affinity {
            node_affinity: source.field("spec.affinity.nodeAffinity")?,
            pod_affinity: source.field("spec.affinity.additionalPodAffinity")?,
            pod_anti_affinity: Some(apart),
        }),
        topology_spread_constraints: source.field("spec.topologySpreadConstraints")?,
        priority_class_name: source.field("spec.priorityClassName")?,
        ..Default::default()
    };
    let volume = |(name, path): (&str, &str)| {
        let storage_class_name = source.node.at(path)?.text_of("storageClass").map(str::to_owned);
        Some(claim(name, Some(core::PersistentVolumeClaimSpec { storage_class_name, ..Default::default() })))
    };
    let claims = [("data", "spec.storage"), ("wal", "spec.walStorage")].into_iter().filter_map(volume).collect();
    let mut controller =
        Controller::with_claims(&id.key, source.field("spec.instances")?.unwrap_or(1), template(own, spec), claims);
    controller.id = id.clone();
    Ok(controller)
}

/// A Deployment with the resource's name.
fn pooler(source: &mut Source<'_, '_>) -> Result<Controller, Diagnostic> {
    let mut spec: core::PodSpec = source.field("spec.template.spec")?.unwrap_or_default();
    if spec.containers.iter().all(|it| it.name != "pgbouncer") {
        spec.containers.push(container("pgbouncer", None));
    }
    let own = labels([("cnpg.io/poolerName", &source.name)]);
    let mut all: Labels = source.field("spec.template.metadata.labels")?.unwrap_or_default();
    all.extend(own.clone());
    let (key, selector) = (source.key(), LabelSelector { match_labels: Some(own), ..Default::default() });
    let instances = source.field("spec.instances")?.unwrap_or(1);
    Ok(Controller::without_claims(&key, instances, template(all, spec), Some(&selector)))
}
