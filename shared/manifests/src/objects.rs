//! Sorts documents by kind, and converts each as it comes.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use k8s_openapi::{
    api::{apps::v1 as apps, batch::v1::Job, core::v1 as core, policy::v1::PodDisruptionBudget},
    apimachinery::pkg::apis::meta::v1::{ObjectMeta, Time},
};
use loadline_kube::{
    convert::{self, list},
    crd::{CapacityPool, SizeCatalog, Tenant},
};
use loadline_types::{Cluster, Key, Kind, Object, Readiness, Timestamp};
use serde::{
    Deserialize,
    de::{DeserializeOwned, IgnoredAny},
};

use crate::{
    Fault, Input,
    admission::Admission,
    fields, gaps,
    replicas::{Controller, Controllers},
    tree::{Node, Value},
};

/// The kinds that bear on a plan: each with its version, and whether it lives in a namespace.
const KINDS: [(&str, &str, bool); 21] = [
    ("Pod", "v1", true),
    ("Node", "v1", false),
    ("Namespace", "v1", false),
    ("PersistentVolume", "v1", false),
    ("PersistentVolumeClaim", "v1", true),
    ("ReplicationController", "v1", true),
    ("LimitRange", "v1", true),
    ("Deployment", "apps/v1", true),
    ("ReplicaSet", "apps/v1", true),
    ("StatefulSet", "apps/v1", true),
    ("DaemonSet", "apps/v1", true),
    ("Job", "batch/v1", true),
    ("CronJob", "batch/v1", true),
    ("PodDisruptionBudget", "policy/v1", true),
    ("StorageClass", "storage.k8s.io/v1", false),
    ("CSINode", "storage.k8s.io/v1", false),
    ("PriorityClass", "scheduling.k8s.io/v1", false),
    ("RuntimeClass", "node.k8s.io/v1", false),
    ("CapacityPool", "loadline.dev/v1alpha1", false),
    ("SizeCatalog", "loadline.dev/v1alpha1", false),
    ("Tenant", "loadline.dev/v1alpha1", false),
];
/// Lines that `helm` and `kubectl` print around their output, and that happen to be YAML.
const CHATTER: [&str; 4] = ["Pulled", "Digest", "Warning", "WARNING"];
const NAME_BYTES: usize = 253;

#[derive(Default)]
pub(crate) struct Objects {
    cluster: Cluster,
    admission: Admission,
    controllers: Controllers,
    /// These wait for the end of the input, as what they depend on may come later.
    new_pods: BTreeMap<Key, core::Pod>,
    daemon_sets: BTreeMap<Key, apps::DaemonSet>,
    new_budgets: BTreeMap<Key, PodDisruptionBudget>,
    seen: BTreeSet<String>,
    /// The first place of each cause.
    warnings: BTreeMap<String, Fault>,
    taken_at: Option<Timestamp>,
}

/// One object, and where it stands.
struct Source<'t, 'a> {
    node: &'t Node<'a>,
    name: String,
    /// A fault without a cause.
    place: Fault,
    notes: Vec<Fault>,
}

/// loadline's own resources. A status is no part of a plan.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Own<S: Default> {
    #[serde(rename = "apiVersion")]
    _api_version: Option<IgnoredAny>,
    #[serde(rename = "kind")]
    _kind: Option<IgnoredAny>,
    #[serde(rename = "status")]
    _status: Option<IgnoredAny>,
    metadata: ObjectMeta,
    #[serde(default)]
    spec: S,
}

impl Source<'_, '_> {
    fn read<T: DeserializeOwned + k8s_openapi::Metadata<Ty = ObjectMeta>>(&mut self) -> Result<T, Fault> {
        let mut object: T = fields::read(self.node, false, &mut self.notes)?;
        object.metadata_mut().name = Some(self.name.clone());
        Ok(object)
    }

    fn read_own<S: DeserializeOwned + Default>(&mut self) -> Result<(ObjectMeta, S), Fault> {
        let own: Own<S> = fields::read(self.node, true, &mut self.notes)?;
        Ok((ObjectMeta { name: Some(self.name.clone()), ..own.metadata }, own.spec))
    }

    fn fault(&self, field: &str, cause: &str) -> Fault {
        Fault::new(cause).under(field).at(self.node.line_of(field))
    }

    /// Turns a `field: cause` of the conversion into an error.
    fn valid(&self, invalid: Option<&str>) -> Result<(), Fault> {
        let Some(invalid) = invalid else { return Ok(()) };
        let (field, cause) = invalid.split_once(": ").unwrap_or(("spec", invalid));
        Err(self.fault(field, cause))
    }

    fn has_containers(&self, field: &str, spec: Option<&core::PodSpec>) -> Result<(), Fault> {
        let has = spec.is_some_and(|spec| !spec.containers.is_empty());
        if has { Ok(()) } else { Err(self.fault(field, "a pod needs at least one container")) }
    }
}

fn group(version: &str) -> &str {
    version.split_once('/').map_or("", |(group, _)| group)
}

impl Objects {
    pub(crate) fn take(&mut self, file: &str, document: &Node<'_>, in_folder: bool) -> Result<(), Fault> {
        let refuse = |cause: &str| Fault::new(cause).at(document.line).within(file);
        let (kind, version) = (document.text_of("kind"), document.text_of("apiVersion"));
        match (&document.value, kind) {
            (Value::Null, _) => Ok(()),
            (Value::List(items), _) => items.iter().try_for_each(|item| self.take(file, item, in_folder)),
            (Value::Scalar { text, .. }, _) if text.starts_with("No resources found") => Ok(()),
            (Value::Map(_), Some(kind)) => match (kind.strip_suffix("List"), document.get("items").map(|i| &i.value)) {
                // The API server leaves the kind out of the items of a list such as PodList.
                (Some(of), Some(Value::List(items))) => items.iter().try_for_each(|item| match &item.value {
                    Value::Map(_) if !of.is_empty() && item.get("kind").is_none() => {
                        self.object(file, item, of, version)
                    }
                    _ => self.take(file, item, in_folder),
                }),
                (Some(""), Some(Value::Map(_) | Value::Scalar { .. })) => Err(refuse("expected a list").under("items")),
                _ => self.object(file, document, kind, version),
            },
            (Value::Map(entries), _) if entries.iter().all(|(key, _)| CHATTER.contains(&key.as_ref())) => Ok(()),
            // A folder may also hold a chart's values, or other settings.
            _ if in_folder && document.get("metadata").is_none() => {
                self.warn(refuse(&format!("{file} has a document that is not a Kubernetes object; it is skipped")));
                Ok(())
            }
            (Value::Map(_), _) => Err(refuse("missing, so this is not a Kubernetes object").under("kind")),
            (Value::Scalar { text, .. }, _) => {
                let start = &text[..text.floor_char_boundary(24)];
                Err(refuse(&format!("expected a Kubernetes object, found text that starts {start:?}")))
            }
        }
    }

    pub(crate) fn warn(&mut self, warning: Fault) {
        self.warnings.entry(warning.0.cause.clone()).or_insert(warning);
    }

    fn object(&mut self, file: &str, node: &Node<'_>, kind: &str, version: Option<&str>) -> Result<(), Fault> {
        let Some((known, usual, namespaced)) = KINDS.into_iter().find(|(known, ..)| known.eq_ignore_ascii_case(kind))
        else {
            if !kind.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-') {
                return Err(Fault::new(format!("{kind:?} is not a kind")).under("kind").at(node.line_of("kind")));
            }
            // These groups have few other kinds, so this may be a slip.
            let few = ["apps", "batch", "loadline.dev"].contains(&group(version.unwrap_or_default()));
            if few && kind != "ControllerRevision" {
                self.warn(Fault::new(format!("a {kind} is not taken into account")).at(node.line).within(file));
            }
            return Ok(());
        };
        // Another project's kind of the same name.
        if version
            .map(group)
            .is_some_and(|own| own.contains('.') && own != group(usual) && !own.starts_with("loadline."))
        {
            return Ok(());
        }
        let meta = |key: &str| node.get("metadata")?.text_of(key);
        let generated = || meta("generateName").map(|stem| format!("{stem}{}", self.seen.len()));
        let name = meta("name").map(str::to_owned).or_else(generated).unwrap_or_default();
        let namespace = meta("namespace").unwrap_or("default");
        let title = match () {
            () if name.is_empty() || name.len() > NAME_BYTES || namespace.len() > NAME_BYTES => known.to_owned(),
            () if namespaced => format!("{known} {namespace}/{name}"),
            () => format!("{known} {name}"),
        };
        let place = Fault::default().at(node.line).of(&title).within(file);
        let mut source = Source { node, name, place, notes: Vec::new() };

        let version = version.unwrap_or_default();
        let older = group(usual) != "loadline.dev" && version.contains("/v1beta") || version.starts_with("apps/v1beta");
        let is_name = |name: &str| name.len() <= NAME_BYTES && !name.contains('/');
        let read = if kind != known {
            Err(source.fault("kind", &format!("expected {known}, found {kind:?}")))
        } else if version != usual && !older {
            Err(source.fault("apiVersion", &format!("expected {usual}, found {version:?}")))
        } else if source.name.is_empty() {
            Err(source.fault("metadata.name", "missing"))
        } else if let Some((field, _)) =
            [("name", &*source.name), ("namespace", namespace)].iter().find(|n| !is_name(n.1))
        {
            Err(source.fault(&format!("metadata.{field}"), "a name may have 253 characters, and no slash"))
        } else {
            self.insert(known, &mut source)
        };
        read.map_err(|fault| fault.at(node.line).of(&title))?;
        if !self.seen.insert(title.clone()) {
            self.warn(source.place.because("an object of this name came earlier; the last counts"));
        }
        source.notes.into_iter().for_each(|note| self.warn(note.of(&title).within(file)));
        Ok(())
    }

    fn insert(&mut self, kind: &str, source: &mut Source<'_, '_>) -> Result<(), Fault> {
        match kind {
            "Pod" => self.pod(source)?,
            "Node" => self.node(&source.read()?),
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
                self.controller(Controller::of_deployment(deployment), source)?
            }
            "ReplicaSet" => self.controller(Controller::of_replica_set(source.read()?), source)?,
            "ReplicationController" => {
                self.controller(Controller::of_replication_controller(source.read()?), source)?
            }
            "StatefulSet" => self.controller(Controller::of_stateful_set(source.read()?), source)?,
            "Job" => self.controller(Controller::of_job(source.read::<Job>()?), source)?,
            "DaemonSet" => {
                let set: apps::DaemonSet = source.read()?;
                let spec = set.spec.as_ref().and_then(|spec| spec.template.spec.as_ref());
                source.has_containers("spec.template.spec.containers", spec)?;
                self.daemon_sets.insert(convert::key(&set.metadata), set);
            }
            "PodDisruptionBudget" => {
                let budget: PodDisruptionBudget = source.read()?;
                self.cluster.insert(Object::DisruptionBudget(convert::disruption_budget(&budget)));
                self.new_budgets.insert(convert::key(&budget.metadata), budget);
            }
            "CapacityPool" => {
                let (metadata, spec) = source.read_own()?;
                let pool = convert::pool(&CapacityPool { metadata, spec, status: None });
                source.valid(pool.invalid.as_deref())?;
                self.cluster.insert(Object::Pool(Arc::new(pool)));
            }
            "Tenant" => {
                let (metadata, spec) = source.read_own()?;
                let tenant = convert::tenant(&Tenant { metadata, spec, status: None });
                source.valid(tenant.invalid.as_deref())?;
                self.cluster.insert(Object::Tenant(Arc::new(tenant)));
            }
            "SizeCatalog" => {
                let (metadata, spec) = source.read_own()?;
                let catalog = convert::catalog(&SizeCatalog { metadata, spec, status: None });
                source.valid(catalog.invalid.as_deref())?;
                self.cluster.insert(Object::Catalog(catalog));
            }
            _ => source.notes.push(Fault::new(format!("the pods of a {kind} are not counted")).at(source.node.line)),
        }
        Ok(())
    }

    fn note_time(&mut self, time: &Option<Time>) {
        self.taken_at = self.taken_at.max(time.as_ref().map(|time| time.0.into()));
    }

    fn pod(&mut self, source: &mut Source<'_, '_>) -> Result<(), Fault> {
        let pod: core::Pod = source.read()?;
        source.has_containers("spec.containers", pod.spec.as_ref())?;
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

    fn node(&mut self, written: &core::Node) {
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

    fn controller(&mut self, controller: Controller, source: &Source<'_, '_>) -> Result<(), Fault> {
        source.has_containers("spec.template.spec.containers", controller.template.spec.as_ref())?;
        let spec = source.node.get("spec");
        for count in ["replicas", "parallelism", "completions"] {
            if spec.and_then(|spec| spec.text_of(count)).is_some_and(|text| text.starts_with('-')) {
                return Err(source.fault(&format!("spec.{count}"), "it is negative"));
            }
        }
        let field = if controller.kind == "Job" { "spec.parallelism" } else { "spec.replicas" };
        let count_place = source.fault(field, "").of(&source.place.0.object).within(&source.place.0.file);
        self.controllers.add(controller, count_place);
        Ok(())
    }

    pub(crate) fn finish(mut self) -> Result<Input, Fault> {
        let cluster = &mut self.cluster;
        for mut pod in self.new_pods.into_values() {
            self.admission.admit(convert::namespace_of(&pod.metadata), pod.spec.as_mut());
            convert::pod(&pod).into_iter().for_each(|(pod, shape)| cluster.insert_pod(pod, shape));
        }
        for mut set in self.daemon_sets.into_values() {
            let spec = set.spec.as_mut().and_then(|spec| spec.template.spec.as_mut());
            self.admission.admit(convert::namespace_of(&set.metadata), spec);
            cluster.insert(Object::DaemonSet(Arc::new(convert::daemon_set(&set))));
        }
        self.controllers.create_pods(&self.admission, cluster)?;
        self.admission.default_storage_class(cluster);
        self.new_budgets.values().for_each(|budget| gaps::judge_budget(budget, cluster));
        gaps::assume_owners_and_namespaces(cluster);

        let mut warnings: Vec<Fault> = self.warnings.into_values().collect();
        warnings.sort_by(|a, b| (&a.0.file, a.0.line).cmp(&(&b.0.file, b.0.line)));
        let mut warnings: Vec<String> = warnings.iter().map(Fault::to_string).collect();
        if self.seen.is_empty() {
            warnings.push("the input has no pod, workload, node or pool".to_owned());
        }
        warnings.extend(gaps::missing_nodes(cluster));
        Ok(Input { cluster: self.cluster, warnings, taken_at: self.taken_at })
    }
}
