//! Converts pods and pod templates.

use k8s_openapi::{
    api::core::v1::{self as core, PodSpec, PodStatus},
    apimachinery::pkg::apis::meta::v1::ObjectMeta,
};
use loadline_types::{
    DEPLOYMENT, DeletionCost, DeviceClaim, HostPort, Labels, Owner, Placement, Pod, PodRole, PodShape, Timestamp,
    Toleration, Weighted, keys,
};

use super::{
    annotation, bounds, credits, filled, instant, key, list, name, namespace_of, protection, requests,
    terms::{self, Malformed},
};

pub const POD_NAME: &str = "statefulset.kubernetes.io/pod-name";
pub const POD_INDEX: &str = "apps.kubernetes.io/pod-index";
pub const JOB_INDEX: &str = "batch.kubernetes.io/job-completion-index";
/// Labels that a controller gives each of its pods a different value of.
const OWN_LABELS: [&str; 3] = [POD_NAME, POD_INDEX, JOB_INDEX];
const MAX_DEVICE_CLAIMS: usize = 32;
const SCHEDULERS: [&str; 2] = ["default-scheduler", keys::SCHEDULER];

/// `None` for a pod that has finished. The pod's `shape` is the ID of the shape beside it.
pub fn pod(raw: &core::Pod) -> Option<(Pod, PodShape)> {
    let (no_spec, no_status) = (PodSpec::default(), PodStatus::default());
    let meta = &raw.metadata;
    let spec = raw.spec.as_ref().unwrap_or(&no_spec);
    let status = raw.status.as_ref().unwrap_or(&no_status);
    if matches!(status.phase.as_deref(), Some("Succeeded" | "Failed")) {
        return None;
    }
    let created = instant(&meta.creation_timestamp).unwrap_or_default();
    let placement = placement(spec, status, created);
    let bound = matches!(placement, Placement::Bound { .. });

    let mut shape = shape(meta, namespace_of(meta), spec, bound.then_some(status));
    if annotation(meta, "kubernetes.io/config.mirror").is_some() {
        // Its owner is its node, which would give each such pod a shape of its own.
        (shape.role, shape.owner) = (PodRole::Mirror, None);
    } else if shape.owner.as_ref().is_some_and(Owner::runs_on_each_node)
        || annotation(meta, "cluster-autoscaler.kubernetes.io/daemonset-pod") == Some("true")
    {
        (shape.role, shape.node_affinity) = (PodRole::Daemon, None);
    }
    let released = released_from(meta);
    if let Some((owner, hash)) = &released {
        // loadline still treats a released pod as one of its ReplicaSet's.
        shape.labels.remove(keys::RELEASED);
        shape.labels.insert(keys::TEMPLATE_HASH.to_owned(), (*hash).to_owned());
        shape.owner = Some(Owner { kind: "ReplicaSet".to_owned(), name: bounds::clipped(owner) });
    }
    let mut pod = Pod {
        released: released.is_some(),
        not_started: bound && status.phase.as_deref() == Some("Pending"),
        deletion_cost: deletion_cost(annotation(meta, keys::DELETION_COST), annotation(meta, keys::OWN_DELETION_COST)),
        key: key(meta),
        uid: meta.uid.clone().unwrap_or_default(),
        shape: Default::default(),
        created,
        placement,
        own_labels: OWN_LABELS.iter().filter_map(|key| shape.labels.remove_entry(*key)).collect::<Labels>(),
        claims: claims(name(meta), spec),
        device_claims: device_claims(spec, status),
        nominated: filled(&status.nominated_node_name).filter(|_| !bound).map(str::to_owned),
        ready: condition(status, "Ready").is_some_and(|ready| ready.status == "True"),
        terminating: instant(&meta.deletion_timestamp),
        protection: protection::of_pod(meta, shape.role, instant(&status.start_time)),
        budget_gated: list(&spec.scheduling_gates).iter().any(|gate| gate.name == keys::BUDGET_GATE),
        preempted: condition(status, "DisruptionTarget")
            .is_some_and(|target| target.status == "True" && target.reason.as_deref() == Some("PreemptionByScheduler")),
    };
    if list(&spec.resource_claims).len() > MAX_DEVICE_CLAIMS {
        shape.unsupported = Some(format!("spec.resourceClaims has more than {MAX_DEVICE_CLAIMS} entries"));
    } else if !pod.device_claims.is_empty() {
        shape.unsupported.get_or_insert_with(|| crate::devices::UNRESOLVED.to_owned());
    }
    shape.keeps_node = shape.role != PodRole::Workload && pod.protection.is_some();
    bounds::pod(&mut pod, &mut shape);
    pod.shape = shape.id();
    Some((pod, shape))
}

/// From the values of the annotations [`keys::DELETION_COST`] and [`keys::OWN_DELETION_COST`].
pub fn deletion_cost(cost: Option<&str>, own: Option<&str>) -> Option<DeletionCost> {
    let setter = if cost == own { DeletionCost::Loadline } else { DeletionCost::User };
    Some(setter(cost?.parse().unwrap_or(0)))
}

/// The ReplicaSet that loadline has detached the pod from, and its `pod-template-hash`.
pub fn released_from(meta: &ObjectMeta) -> Option<(String, &str)> {
    let hash = meta.labels.as_ref()?.get(keys::RELEASED)?;
    let deployment = list(&meta.owner_references).iter().find(|owner| owner.kind == DEPLOYMENT)?;
    Some((format!("{}-{hash}", deployment.name), hash))
}

pub fn ready_since(raw: &core::Pod) -> Option<Timestamp> {
    instant(&condition(raw.status.as_ref()?, "Ready")?.last_transition_time)
}

fn condition<'a>(status: &'a PodStatus, kind: &str) -> Option<&'a core::PodCondition> {
    list(&status.conditions).iter().find(|condition| condition.type_ == kind)
}

fn placement(spec: &PodSpec, status: &PodStatus, created: Timestamp) -> Placement {
    if let Some(node) = filled(&spec.node_name) {
        return Placement::Bound { node: node.to_owned() };
    }
    if !list(&spec.scheduling_gates).is_empty() {
        return Placement::Gated;
    }
    match condition(status, "PodScheduled") {
        Some(scheduled) if scheduled.status == "False" && scheduled.reason.as_deref() == Some("Unschedulable") => {
            Placement::Waiting { since: instant(&scheduled.last_transition_time).unwrap_or(created) }
        }
        _ => Placement::Undecided,
    }
}

fn claims(pod: &str, spec: &PodSpec) -> Vec<String> {
    let claim = |volume: &core::Volume| match (&volume.persistent_volume_claim, &volume.ephemeral) {
        (Some(source), _) => Some(source.claim_name.clone()),
        (None, Some(_)) => Some(format!("{pod}-{}", volume.name)),
        (None, None) => None,
    };
    let mut claims: Vec<String> = list(&spec.volumes).iter().filter_map(claim).collect();
    claims.sort();
    claims.dedup();
    claims
}

fn device_claims(spec: &PodSpec, status: &PodStatus) -> Vec<DeviceClaim> {
    let claim = |entry: &core::PodResourceClaim| {
        let made = list(&status.resource_claim_statuses).iter().find(|made| made.name == entry.name);
        let claim = filled(&entry.resource_claim_name).or_else(|| filled(&made?.resource_claim_name));
        let template = filled(&entry.resource_claim_template_name);
        DeviceClaim { claim: claim.map(bounds::clipped), template: template.map(bounds::clipped) }
    };
    // The scheduler makes this claim where a DeviceClass serves an extended resource that the pod requests.
    let implied = status
        .extended_resource_claim_status
        .as_ref()
        .map(|made| DeviceClaim { claim: Some(bounds::clipped(&made.resource_claim_name)), template: None });
    list(&spec.resource_claims).iter().take(MAX_DEVICE_CLAIMS).map(claim).chain(implied).collect()
}

/// Applies the API server's defaults, which changes nothing for a pod that has them already.
pub(super) fn shape(meta: &ObjectMeta, namespace: &str, spec: &PodSpec, status: Option<&PodStatus>) -> PodShape {
    let accepted = annotation(meta, "cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes").unwrap_or_default();
    let volumes = list(&spec.volumes);
    let at_risk = || volumes.iter().filter(|volume| !accepted.split(',').any(|name| name.trim() == volume.name));
    let on_disk = |dir: &core::EmptyDirVolumeSource| dir.medium.as_deref() != Some("Memory");
    // Its emptyDir holds only a socket, and Kubernetes repeats each call that it misses.
    let is_csi_controller = namespace == "kube-system" && spec.containers.iter().any(|it| it.name == "csi-provisioner");
    let mut shape = PodShape {
        namespace: namespace.to_owned(),
        labels: meta.labels.clone().unwrap_or_default(),
        owner: owner(meta),
        requests: requests::effective(spec, status),
        priority: spec.priority.unwrap_or(match spec.priority_class_name.as_deref() {
            Some("system-node-critical") => 2_000_001_000,
            Some("system-cluster-critical") => 2_000_000_000,
            _ => 0,
        }),
        node_selector: spec.node_selector.clone().unwrap_or_default(),
        host_ports: host_ports(spec),
        host_path: at_risk().any(|volume| volume.host_path.is_some()),
        empty_dir: !is_csi_controller && at_risk().any(|volume| volume.empty_dir.as_ref().is_some_and(on_disk)),
        safe_to_evict: annotation(meta, keys::SAFE_TO_EVICT) == Some("true"),
        allows_downtime: is_csi_controller || annotation(meta, keys::ALLOW_DOWNTIME) == Some("true"),
        grace_seconds: spec.termination_grace_period_seconds.unwrap_or(30).max(0),
        unsupported: unsupported_feature(spec),
        scheduler: filled(&spec.scheduler_name).filter(|name| !SCHEDULERS.contains(name)).map(bounds::clipped),
        tenant_scheduled: filled(&spec.scheduler_name) == Some(keys::SCHEDULER),
        container_credits: credits::container_credits(spec),
        ..PodShape::default()
    };
    add_constraints(&mut shape, spec);
    if shape.tenant_scheduled {
        // loadline's scheduler checks which tenant owns a node, so its pods need no toleration from the webhook.
        shape.tolerations.push(Toleration { key: Some(keys::TENANT.to_owned()), ..Toleration::default() });
    }
    shape
}

pub fn owner(meta: &ObjectMeta) -> Option<Owner> {
    let owner = list(&meta.owner_references).iter().find(|owner| owner.controller == Some(true))?;
    let kind = match owner.api_version.split_once('/') {
        None | Some(("apps" | "batch", _)) => owner.kind.clone(),
        Some((group, _)) => format!("{}.{group}", owner.kind),
    };
    Some(Owner { kind: bounds::clipped(&kind), name: bounds::clipped(&owner.name) })
}

fn host_ports(spec: &PodSpec) -> Vec<HostPort> {
    let sidecars = list(&spec.init_containers).iter().filter(|init| requests::is_sidecar(init));
    let host_port = |port: &core::ContainerPort| {
        let implied = (spec.host_network == Some(true)).then_some(port.container_port);
        let number = port.host_port.filter(|number| *number != 0).or(implied)?;
        Some(HostPort {
            port: number.try_into().ok().filter(|number| *number > 0)?,
            protocol: filled(&port.protocol).unwrap_or("TCP").to_owned(),
            ip: filled(&port.host_ip).filter(|ip| *ip != "0.0.0.0").map(str::to_owned),
        })
    };
    let containers = spec.containers.iter().chain(sidecars);
    let mut ports: Vec<_> = containers.flat_map(|container| list(&container.ports)).filter_map(host_port).collect();
    ports.sort();
    ports.dedup();
    ports
}

fn unsupported_feature(spec: &PodSpec) -> Option<String> {
    list(&spec.volumes).iter().enumerate().find_map(|(index, volume)| {
        let disks = [
            ("awsElasticBlockStore", volume.aws_elastic_block_store.is_some()),
            ("azureDisk", volume.azure_disk.is_some()),
            ("cinder", volume.cinder.is_some()),
            ("gcePersistentDisk", volume.gce_persistent_disk.is_some()),
            ("iscsi", volume.iscsi.is_some()),
            ("portworxVolume", volume.portworx_volume.is_some()),
            ("rbd", volume.rbd.is_some()),
            ("vsphereVolume", volume.vsphere_volume.is_some()),
        ];
        let (field, _) = disks.into_iter().find(|(_, present)| *present)?;
        Some(format!("spec.volumes[{index}].{field} attaches a disk without a claim, which is not modelled"))
    })
}

fn add_constraints(shape: &mut PodShape, spec: &PodSpec) {
    let (labels, unsupported) = (&shape.labels, &mut shape.unsupported);
    let pod_term = |term: &core::PodAffinityTerm| terms::pod_term(term, &shape.namespace, labels);
    // A preference that cannot be read rules out no node, so it is left out.
    let preferred = |terms: &[core::WeightedPodAffinityTerm]| {
        let weighted = |preferred: &core::WeightedPodAffinityTerm| {
            Some(Weighted { weight: preferred.weight, term: pod_term(&preferred.pod_affinity_term).ok()? })
        };
        terms.iter().filter_map(weighted).collect()
    };
    shape.tolerations = convert_rules(&spec.tolerations, "tolerations", unsupported, terms::toleration);
    let spread = |rule: &core::TopologySpreadConstraint| terms::spread(rule, labels);
    shape.spread = convert_rules(&spec.topology_spread_constraints, "topologySpreadConstraints", unsupported, spread);

    let Some(affinity) = &spec.affinity else { return };
    if let Some(nodes) = &affinity.node_affinity {
        shape.node_affinity = nodes.required_during_scheduling_ignored_during_execution.as_ref().map(terms::node_terms);
        shape.preferred_nodes = (list(&nodes.preferred_during_scheduling_ignored_during_execution).iter())
            .map(|preferred| Weighted { weight: preferred.weight, term: terms::node_term(&preferred.preference) })
            .collect();
    }
    if let Some(pods) = &affinity.pod_affinity {
        let field = "affinity.podAffinity.requiredDuringSchedulingIgnoredDuringExecution";
        shape.affinity =
            convert_rules(&pods.required_during_scheduling_ignored_during_execution, field, unsupported, pod_term);
        shape.preferred_affinity = preferred(list(&pods.preferred_during_scheduling_ignored_during_execution));
    }
    if let Some(pods) = &affinity.pod_anti_affinity {
        let field = "affinity.podAntiAffinity.requiredDuringSchedulingIgnoredDuringExecution";
        let required = &pods.required_during_scheduling_ignored_during_execution;
        shape.anti_affinity = convert_rules(required, field, unsupported, pod_term);
        shape.preferred_anti_affinity = preferred(list(&pods.preferred_during_scheduling_ignored_during_execution));
    }
}

/// Converts a list of rules. One that cannot be read makes the pod unsupported.
fn convert_rules<T, U>(
    rules: &Option<Vec<T>>,
    field: &str,
    unsupported: &mut Option<String>,
    convert: impl Fn(&T) -> Result<U, Malformed>,
) -> Vec<U> {
    let mut converted = Vec::new();
    for (index, rule) in list(rules).iter().enumerate() {
        match convert(rule) {
            Ok(rule) => converted.push(rule),
            Err(Malformed) => {
                unsupported
                    .get_or_insert_with(|| format!("spec.{field}[{index}] is incomplete, or has an unknown value"));
            }
        }
    }
    converted
}
