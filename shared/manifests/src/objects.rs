//! Converts each object by its kind, and builds the cluster from them.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use k8s_openapi::{
    api::{apps::v1 as apps, batch::v1::Job, core::v1 as core, policy::v1::PodDisruptionBudget},
    apimachinery::pkg::apis::meta::v1::Time,
};
use loadline_kube::devices::{self, DeviceJoin, DeviceKind};
use loadline_kube::{
    convert::{self, list},
    crd::{CapacityPool, SizeCatalog, Tenant},
};
use loadline_types::{Cluster, Key, Kind, Object, Readiness, Timestamp, WorkloadKey};

use crate::{
    Diagnostic, Input,
    admission::AdmissionDefaults,
    assumptions,
    autoscalers::{self, Load},
    controller::Controller,
    custom::{self, Custom},
    replicas::Controllers,
    source::Source,
};

/// An autoscaler's maximum is often far above anything that is meant, and planning for it would take minutes.
const MAX_GROWTH: u64 = 20_000;

#[derive(Default)]
pub(crate) struct Objects {
    cluster: Cluster,
    devices: DeviceJoin,
    admission: AdmissionDefaults,
    controllers: Controllers,
    /// These are converted at the end of the input, as what they depend on may come later.
    new_pods: BTreeMap<Key, core::Pod>,
    daemon_sets: BTreeMap<Key, apps::DaemonSet>,
    custom_daemon_sets: BTreeMap<WorkloadKey, apps::DaemonSet>,
    pdbs: BTreeMap<Key, PodDisruptionBudget>,
    pub(crate) seen: BTreeSet<String>,
    /// By cause, so that each is reported once, at its first location.
    warnings: BTreeMap<String, Diagnostic>,
    taken_at: Option<Timestamp>,
}

impl Objects {
    pub(crate) fn warn(&mut self, warning: Diagnostic) {
        self.warnings.entry(warning.0.cause.clone()).or_insert(warning);
    }

    pub(crate) fn insert(&mut self, kind: &str, source: &mut Source<'_, '_>) -> Result<(), Diagnostic> {
        match kind {
            "Pod" => self.add_pod(source)?,
            "Node" => self.add_node(&source.read()?),
            "Namespace" => self.cluster.insert(Object::Namespace(convert::namespace(&source.read()?))),
            "PersistentVolume" => self.cluster.insert(Object::Volume(convert::volume(&source.read()?))),
            "PersistentVolumeClaim" => self.cluster.insert(Object::Claim(convert::claim(&source.read()?))),
            "CSINode" => self.cluster.insert(Object::NodeDrivers(convert::node_drivers(&source.read()?))),
            "StorageClass" => {
                let class = source.read()?;
                self.admission.add_storage_class(&class);
                self.cluster.insert(Object::StorageClass(convert::storage_class(&class)));
            }
            "LimitRange" => self.admission.add_limit_range(source.read()?),
            "PriorityClass" => self.admission.add_priority_class(&source.read()?),
            "RuntimeClass" => self.admission.add_runtime_class(source.read()?),
            "Deployment" => {
                let deployment = source.read()?;
                self.cluster.insert(Object::Deployment(convert::deployment(&deployment)));
                self.add_controller(Controller::of_deployment(deployment), source)?
            }
            "ReplicaSet" => self.add_controller(Controller::of_replica_set(source.read()?), source)?,
            "ReplicationController" => {
                self.add_controller(Controller::of_replication_controller(source.read()?), source)?
            }
            "StatefulSet" => self.add_controller(Controller::of_stateful_set(source.read()?), source)?,
            "Job" => self.add_controller(Controller::of_job(source.read::<Job>()?), source)?,
            "DaemonSet" => {
                let set: apps::DaemonSet = source.read()?;
                let spec = set.spec.as_ref().and_then(|spec| spec.template.spec.as_ref());
                source.require_containers("spec.template.spec.containers", spec)?;
                self.daemon_sets.insert(convert::key(&set.metadata), set);
            }
            "PodDisruptionBudget" => {
                let budget: PodDisruptionBudget = source.read()?;
                self.cluster.insert(Object::DisruptionBudget(convert::disruption_budget(&budget)));
                self.pdbs.insert(convert::key(&budget.metadata), budget);
            }
            "CapacityPool" => {
                let (metadata, spec) = source.read_loadline_resource()?;
                let pool = convert::pool(&CapacityPool { metadata, spec, status: None });
                source.check_valid(pool.invalid.as_deref())?;
                self.cluster.insert(Object::Pool(Arc::new(pool)));
            }
            "Tenant" => {
                let (metadata, spec) = source.read_loadline_resource()?;
                let tenant = convert::tenant(&Tenant { metadata, spec, status: None });
                source.check_valid(tenant.invalid.as_deref())?;
                self.cluster.insert(Object::Tenant(Arc::new(tenant)));
            }
            "SizeCatalog" => {
                let (metadata, spec) = source.read_loadline_resource()?;
                let catalog = convert::catalog(&SizeCatalog { metadata, spec, status: None });
                source.check_valid(catalog.invalid.as_deref())?;
                self.cluster.insert(Object::Catalog(catalog));
            }
            _ => self.controllers.add_not_counted(WorkloadKey { kind: kind.to_owned(), key: source.key() }),
        }
        Ok(())
    }

    /// An object whose kind has no type here.
    pub(crate) fn insert_other(
        &mut self,
        kind: &str,
        group: &str,
        source: &mut Source<'_, '_>,
    ) -> Result<(), Diagnostic> {
        if autoscalers::is_autoscaler(kind, group) {
            autoscalers::read(kind, source)?
                .into_iter()
                .for_each(|(id, bounds)| self.controllers.add_bounds(id, bounds));
            return Ok(());
        }
        if let Some(kind) = DeviceKind::ALL.into_iter().find(|it| it.name() == kind && group == devices::GROUP) {
            let key = source.key();
            let name = if kind.is_namespaced() { key.as_str() } else { key.name() };
            self.devices.set(kind, name, Some(&source.node.to_json()));
            return Ok(());
        }
        let id = WorkloadKey { kind: format!("{kind}.{group}"), key: source.key() };
        match if group.contains('.') { custom::read(&id, source)? } else { Custom::NoPods } {
            Custom::Controllers(controllers) => {
                for mut controller in controllers {
                    controller.scaled_as = WorkloadKey { kind: kind.to_owned(), key: id.key.clone() };
                    self.controllers.add_custom(controller, source.location_of("spec.replicas"));
                }
            }
            Custom::DaemonSet(set) => drop(self.custom_daemon_sets.insert(id.clone(), *set)),
            Custom::NotCounted => self.controllers.add_not_counted(id.clone()),
            Custom::NoPods => return Ok(()),
        }
        self.controllers.note_custom_resource(&source.field("metadata")?.unwrap_or_default());
        self.seen.insert(format!("{} {}", id.kind, id.key));
        Ok(())
    }

    fn note_time(&mut self, time: &Option<Time>) {
        self.taken_at = self.taken_at.max(time.as_ref().map(|time| time.0.into()));
    }

    fn add_pod(&mut self, source: &mut Source<'_, '_>) -> Result<(), Diagnostic> {
        let pod: core::Pod = source.read()?;
        source.require_containers("spec.containers", pod.spec.as_ref())?;
        self.note_time(&pod.metadata.creation_timestamp);
        self.controllers.note_pod(&pod.metadata);
        let key = convert::key(&pod.metadata);
        self.cluster.remove(Kind::Pod, key.as_str());
        self.new_pods.remove(&key);
        let bound = pod.spec.as_ref().is_some_and(|spec| convert::filled(&spec.node_name).is_some());
        if pod.metadata.creation_timestamp.is_none() && !bound {
            self.new_pods.insert(key, pod);
        } else if let Some((pod, shape)) = convert::pod(&pod) {
            self.cluster.insert_pod(pod, shape);
        }
        Ok(())
    }

    fn add_node(&mut self, written: &core::Node) {
        let conditions = written.status.as_ref().map(|status| list(&status.conditions)).unwrap_or_default();
        self.note_time(&written.metadata.creation_timestamp);
        conditions.iter().for_each(|condition| self.note_time(&condition.last_heartbeat_time));
        let mut node = convert::node(written);
        // Someone who writes a node by hand means a working one.
        if conditions.is_empty() && node.created.is_none() {
            node.readiness = Readiness::Ready;
        }
        self.cluster.insert(Object::Node(Arc::new(node)));
    }

    fn add_controller(&mut self, controller: Controller, source: &Source<'_, '_>) -> Result<(), Diagnostic> {
        source.require_containers("spec.template.spec.containers", controller.template.spec.as_ref())?;
        let spec = source.node.get("spec");
        for count in ["replicas", "parallelism", "completions"] {
            if spec.and_then(|spec| spec.text_of(count)).is_some_and(|text| text.starts_with('-')) {
                return Err(source.error_at(&format!("spec.{count}"), "it is negative"));
            }
        }
        let field = if controller.kind == "Job" { "spec.parallelism" } else { "spec.replicas" };
        self.controllers.add(controller, source.location_of(field));
        Ok(())
    }

    pub(crate) fn finish(mut self) -> Result<Input, Diagnostic> {
        let mut cluster = std::mem::take(&mut self.cluster);
        for mut pod in std::mem::take(&mut self.new_pods).into_values() {
            self.admission.admit(convert::namespace_of(&pod.metadata), pod.spec.as_mut());
            convert::pod(&pod).into_iter().for_each(|(pod, shape)| cluster.insert_pod(pod, shape));
        }
        let mut custom = std::mem::take(&mut self.custom_daemon_sets);
        custom.retain(|id, _| !self.controllers.has_custom_child(id));
        for mut set in custom.into_values().chain(std::mem::take(&mut self.daemon_sets).into_values()) {
            let spec = set.spec.as_mut().and_then(|spec| spec.template.spec.as_mut());
            self.admission.admit(convert::namespace_of(&set.metadata), spec);
            cluster.insert(Object::DaemonSet(Arc::new(convert::daemon_set(&set))));
        }
        let not_counted = self.controllers.settle_custom();

        let mut warnings: Vec<&Diagnostic> = self.warnings.values().collect();
        warnings.sort_by(|a, b| (&a.0.file, a.0.line).cmp(&(&b.0.file, b.0.line)));
        let mut warnings: Vec<String> = warnings.into_iter().map(Diagnostic::to_string).collect();
        if self.seen.is_empty() {
            warnings.push("the input has no pod, workload, node or pool".to_owned());
        }
        warnings.extend(assumptions::missing_nodes(&cluster));
        warnings.extend(self.controllers.missing_targets().map(|WorkloadKey { kind, key }| {
            format!("an autoscaler is left out, as its target, the {kind} {key}, is not in the input")
        }));
        let at_maximum = match self.controllers.growth() {
            0 => None,
            1..=MAX_GROWTH => self.completed(cluster.clone(), Load::Maximum).ok(),
            more => {
                let limit = format!("over the limit of {MAX_GROWTH}");
                warnings.push(format!("the autoscalers' maximum is not priced: it adds {more} pods, {limit}"));
                None
            }
        };
        let rules = self.pdbs.iter().filter_map(|(key, pdb)| Some((key.clone(), assumptions::budget_rule(pdb)?)));
        Ok(Input {
            is_whole_dump: self.seen.contains("Namespace kube-system") && !cluster.nodes.is_empty(),
            cluster: self.completed(cluster, Load::AsWritten)?,
            at_maximum,
            not_counted,
            warnings,
            taken_at: self.taken_at,
            templates: self.controllers.templates(&self.admission),
            budget_rules: rules.collect(),
        })
    }

    /// Adds what the controllers would.
    fn completed(&self, mut cluster: Cluster, load: Load) -> Result<Cluster, Diagnostic> {
        self.controllers.create_pods(load, &self.admission, &mut cluster)?;
        self.devices.clone().add_to(&mut cluster);
        self.admission.default_storage_class(&mut cluster);
        self.pdbs.values().for_each(|budget| assumptions::compute_pdb_status(budget, &mut cluster));
        assumptions::assume_owners_and_namespaces(&mut cluster);
        Ok(cluster)
    }
}
