//! The cached objects of one Kubernetes cluster, with its pods indexed.

use std::{
    collections::{BTreeMap, BTreeSet, btree_map::Entry},
    sync::Arc,
};

use crate::{
    Catalog, Claim, DaemonSet, Deployment, DisruptionBudget, Key, Kind, Namespace, Node, NodeDrivers, Object, Pod,
    PodRole, PodShape, Pool, ShapeId, StorageClass, Volume, Workload, WorkloadKey,
    pod_index::{PlainLoad, PodIndex},
    tenant::Tenants,
};

/// Pods and their shapes are indexed, so they change only through methods.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Cluster {
    pods: BTreeMap<Key, Arc<Pod>>,
    unbound: BTreeSet<Key>,
    with_claims: BTreeSet<Key>,
    index: PodIndex,
    /// Each shape, with the number of pods that have it.
    shapes: BTreeMap<ShapeId, (Arc<PodShape>, u32)>,
    unused_shapes: Vec<ShapeId>,
    daemon_shapes: BTreeSet<ShapeId>,
    /// How many pods each custom resource owns. Those are not watched, so this stands for what they want.
    pods_by_custom_owner: BTreeMap<WorkloadKey, u32>,
    pub daemon_sets: BTreeMap<Key, Arc<DaemonSet>>,
    pub workloads: BTreeMap<WorkloadKey, Workload>,
    pub deployments: BTreeMap<Key, Deployment>,
    pub pdbs: BTreeMap<Key, DisruptionBudget>,
    pub claims: BTreeMap<Key, Claim>,
    pub volumes: BTreeMap<String, Volume>,
    pub storage_classes: BTreeMap<String, StorageClass>,
    pub namespaces: BTreeMap<String, Namespace>,
    pub pools: BTreeMap<String, Arc<Pool>>,
    pub catalogs: BTreeMap<String, Catalog>,
    pub tenants: Tenants,
    pub nodes: BTreeMap<String, Arc<Node>>,
    pub node_drivers: BTreeMap<String, NodeDrivers>,
}

fn custom_owner(shape: &PodShape) -> Option<WorkloadKey> {
    shape.owner.as_ref().filter(|owner| owner.is_custom()).and_then(|_| shape.owner_key())
}

impl Cluster {
    pub fn pod(&self, key: &Key) -> Option<&Pod> {
        self.pods.get(key).map(Arc::as_ref)
    }

    pub fn shared_pod(&self, key: &Key) -> Option<Arc<Pod>> {
        self.pods.get(key).cloned()
    }

    pub fn pods(&self) -> impl ExactSizeIterator<Item = &Pod> {
        self.pods.values().map(Arc::as_ref)
    }

    /// The pods without a node, from an index.
    pub fn unbound_pods(&self) -> impl Iterator<Item = &Pod> {
        self.unbound.iter().filter_map(|key| self.pod(key))
    }

    /// The pods that have volume claims, from an index.
    pub fn pods_with_claims(&self) -> impl Iterator<Item = &Pod> {
        self.with_claims.iter().filter_map(|key| self.pod(key))
    }

    pub fn pods_in<'a>(&'a self, namespace: &str) -> impl Iterator<Item = &'a Pod> {
        let from_first = self.pods.range(Key::new(namespace, "")..).map(|(_, pod)| pod.as_ref());
        from_first.take_while(move |pod| pod.key.namespace() == namespace)
    }

    /// What the plain pods take of each node, by its name.
    pub fn plain_loads(&self) -> &BTreeMap<String, PlainLoad> {
        &self.index.by_node
    }

    /// The pods that [`Self::plain_loads`] leaves out, from an index.
    pub fn pods_not_plain(&self) -> impl Iterator<Item = &Pod> {
        self.index.not_plain.iter().filter_map(|key| self.pod(key))
    }

    pub(crate) fn pods_of_custom_owner(&self, owner: &WorkloadKey) -> Option<u32> {
        self.pods_by_custom_owner.get(owner).copied()
    }

    /// The claimed volumes whose data is on one node's own disk, and is meant to outlive a pod.
    pub fn local_volumes(&self) -> impl Iterator<Item = &Volume> {
        let lasts = |claim: &Key| !self.claims.get(claim).is_some_and(|claim| claim.ephemeral);
        self.volumes.values().filter(move |volume| volume.node_local && volume.claim.as_ref().is_some_and(lasts))
    }

    pub fn local_volume_on(&self, node: &Node) -> Option<&Volume> {
        self.local_volumes()
            .find(|volume| volume.node_affinity.iter().flatten().any(|term| term.matches(&node.name, &node.labels)))
    }

    /// The nodes that someone has cordoned and drained. They are still billed.
    pub fn drained_nodes(&self) -> Vec<&Node> {
        let is_left =
            |node: &&Node| node.is_cordoned_by_others() && node.requested_disruption.is_none() && !node.deleting;
        let mut nodes: Vec<&Node> = self.nodes.values().map(Arc::as_ref).filter(is_left).collect();
        if !nodes.is_empty() {
            let ordinary =
                self.pods().filter(|pod| self.shape(pod.shape).is_some_and(|it| it.role == PodRole::Workload));
            let in_use: BTreeSet<&str> = ordinary.filter_map(Pod::node).collect();
            nodes.retain(|node| !in_use.contains(node.name.as_str()));
        }
        nodes
    }

    /// The pod's claim of this name, if it goes with the pod.
    pub fn ephemeral_claim(&self, pod: &Pod, name: &str) -> Option<&Claim> {
        self.claims.get(&Key::new(pod.key.namespace(), name)).filter(|claim| claim.ephemeral)
    }

    /// Why the planner cannot model where such a pod fits.
    pub fn why_unsupported(&self, shape: &PodShape) -> Option<String> {
        let is_vouched_for = |name: &String| self.pools.values().any(|pool| pool.scheduler_names.contains(name));
        let unknown = shape.scheduler.as_ref().filter(|name| !is_vouched_for(name)).map(|name| {
            format!(
                "spec.schedulerName is {name}, whose rules are not known; if it places pods as kube-scheduler does, list it in a pool's schedulerNames"
            )
        });
        shape.unsupported.clone().or(unknown)
    }

    pub fn shape(&self, id: ShapeId) -> Option<&PodShape> {
        self.shapes.get(&id).map(|(shape, _)| shape.as_ref())
    }

    /// Each shape, with the number of pods that have it.
    pub fn shapes(&self) -> impl Iterator<Item = (ShapeId, &PodShape, u32)> {
        self.shapes.iter().map(|(id, (shape, pods))| (*id, shape.as_ref(), *pods))
    }

    /// The shapes of DaemonSet and mirror pods with their pod counts, from an index.
    pub fn daemon_shapes(&self) -> impl Iterator<Item = (ShapeId, &PodShape, u32)> {
        self.daemon_shapes.iter().filter_map(|id| self.shapes.get(id).map(|(shape, pods)| (*id, &**shape, *pods)))
    }

    /// Whether the pod's controller is a DaemonSet that exists.
    pub fn has_daemon_set_of(&self, shape: &PodShape) -> bool {
        let owner = shape.owner.as_ref().filter(|owner| owner.kind == "DaemonSet");
        owner.is_some_and(|owner| self.daemon_sets.contains_key(&Key::new(&shape.namespace, &owner.name)))
    }

    /// Adds or replaces a pod, and gives it this shape.
    pub fn insert_pod(&mut self, pod: Pod, shape: PodShape) {
        let id = shape.id();
        self.insert_shape(id, Arc::new(shape));
        self.insert(Object::Pod(Arc::new(Pod { shape: id, ..pod })));
    }

    pub fn insert_shape(&mut self, id: ShapeId, shape: Arc<PodShape>) {
        if self.shapes.entry(id).or_insert((shape, 0)).0.role != PodRole::Workload {
            self.daemon_shapes.insert(id);
        }
    }

    /// Adds or replaces an object. A pod's shape must have come first, or it gets one that is unsupported.
    pub fn insert(&mut self, object: Object) {
        match object {
            Object::Pod(pod) => self.replace_pod(&pod),
            Object::DaemonSet(set) => drop(self.daemon_sets.insert(set.key.clone(), set)),
            Object::Workload(workload) => drop(self.workloads.insert(workload.id.clone(), workload)),
            Object::Deployment(deployment) => drop(self.deployments.insert(deployment.key.clone(), deployment)),
            Object::DisruptionBudget(budget) => drop(self.pdbs.insert(budget.key.clone(), budget)),
            Object::Claim(claim) => drop(self.claims.insert(claim.key.clone(), claim)),
            Object::Volume(volume) => drop(self.volumes.insert(volume.name.clone(), volume)),
            Object::StorageClass(class) => drop(self.storage_classes.insert(class.name.clone(), class)),
            Object::Namespace(namespace) => {
                self.tenants.namespace_changed(&namespace.name, Some(&namespace));
                self.namespaces.insert(namespace.name.clone(), namespace);
            }
            Object::Tenant(tenant) => self.tenants.insert(tenant, &self.namespaces),
            Object::Pool(pool) => drop(self.pools.insert(pool.name.clone(), pool)),
            Object::Catalog(catalog) => drop(self.catalogs.insert(catalog.name.clone(), catalog)),
            Object::Node(node) => drop(self.nodes.insert(node.name.clone(), node)),
            Object::NodeDrivers(drivers) => drop(self.node_drivers.insert(drivers.node.clone(), drivers)),
        }
    }

    pub fn remove(&mut self, kind: Kind, name: &str) {
        match kind {
            Kind::Pod => self.remove_pod(&name.into()),
            Kind::DaemonSet => drop(self.daemon_sets.remove(&name.into())),
            Kind::ReplicaSet | Kind::ReplicationController | Kind::StatefulSet | Kind::Job => {
                drop(kind.workload_key(name).and_then(|key| self.workloads.remove(&key)));
            }
            Kind::Deployment => drop(self.deployments.remove(&name.into())),
            Kind::DisruptionBudget => drop(self.pdbs.remove(&name.into())),
            Kind::Claim => drop(self.claims.remove(&name.into())),
            Kind::Volume => drop(self.volumes.remove(name)),
            Kind::StorageClass => drop(self.storage_classes.remove(name)),
            Kind::Namespace => {
                self.tenants.namespace_changed(name, None);
                self.namespaces.remove(name);
            }
            Kind::Tenant => self.tenants.remove(name),
            Kind::Pool => drop(self.pools.remove(name)),
            Kind::Catalog => drop(self.catalogs.remove(name)),
            Kind::Node => drop(self.nodes.remove(name)),
            Kind::NodeDrivers => drop(self.node_drivers.remove(name)),
        }
    }

    fn replace_pod(&mut self, pod: &Arc<Pod>) {
        fn indexed_fields(pod: &Pod) -> impl PartialEq {
            (pod.shape, pod.node(), pod.is_terminating_or_released(), pod.claims.is_empty())
        }
        match self.pods.insert(pod.key.clone(), Arc::clone(pod)) {
            // Most changes are to a pod's status, which no index holds.
            Some(old) if indexed_fields(&old) == indexed_fields(pod) => {}
            old => {
                old.into_iter().for_each(|old| self.unindex(&old));
                self.index(pod);
            }
        }
    }

    fn index(&mut self, pod: &Pod) {
        let unknown = || PodShape { unsupported: Some("its shape is not on record".into()), ..PodShape::default() };
        let (shape, pods) = self.shapes.entry(pod.shape).or_insert_with(|| (Arc::new(unknown()), 0));
        *pods += 1;
        self.index.insert(pod, shape);
        if let Some(owner) = custom_owner(shape) {
            *self.pods_by_custom_owner.entry(owner).or_default() += 1;
        }
        if pod.node().is_none() {
            self.unbound.insert(pod.key.clone());
        }
        if !pod.claims.is_empty() {
            self.with_claims.insert(pod.key.clone());
        }
    }

    fn remove_pod(&mut self, key: &Key) {
        if let Some(pod) = self.pods.remove(key) {
            self.unindex(&pod);
        }
    }

    fn unindex(&mut self, pod: &Pod) {
        if pod.node().is_none() {
            self.unbound.remove(&pod.key);
        }
        if !pod.claims.is_empty() {
            self.with_claims.remove(&pod.key);
        }
        if let Some((shape, pods)) = self.shapes.get_mut(&pod.shape) {
            self.index.remove(pod, shape);
            if let Some(Entry::Occupied(mut owned)) = custom_owner(shape).map(|it| self.pods_by_custom_owner.entry(it))
            {
                *owned.get_mut() -= 1;
                if *owned.get() == 0 {
                    owned.remove();
                }
            }
            *pods -= 1;
            if *pods == 0 {
                self.unused_shapes.push(pod.shape);
            }
        }
    }

    /// A copy with only the pods that `keep` accepts. Its shapes keep the pod counts of the whole cluster.
    pub fn with_only(&self, keep: impl Fn(&Pod, &PodShape) -> bool) -> Self {
        let mut copy = self.clone();
        let mut sums_hold = true;
        copy.pods.retain(|_, pod| {
            let dropped = self.shape(pod.shape).filter(|shape| !keep(pod, shape));
            sums_hold = sums_hold && dropped.is_none_or(|shape| PlainLoad::of(pod, shape).is_none());
            dropped.is_none()
        });
        if !sums_hold {
            copy.index = PodIndex::default();
            for pod in copy.pods.values() {
                self.shape(pod.shape).into_iter().for_each(|shape| copy.index.insert(pod, shape));
            }
        }
        copy
    }

    /// Runs between messages only: within one, a shape may lose its last pod and then gain another.
    pub fn forget_unused_shapes(&mut self) {
        for id in self.unused_shapes.drain(..) {
            if self.shapes.get(&id).is_some_and(|(_, pods)| *pods == 0) {
                self.shapes.remove(&id);
                self.daemon_shapes.remove(&id);
            }
        }
    }

    pub fn get(&self, kind: Kind, name: &str) -> Option<Object> {
        match kind {
            Kind::Pod => self.shared_pod(&name.into()).map(Object::Pod),
            Kind::DaemonSet => self.daemon_sets.get(&name.into()).cloned().map(Object::DaemonSet),
            Kind::ReplicaSet | Kind::ReplicationController | Kind::StatefulSet | Kind::Job => {
                self.workloads.get(&kind.workload_key(name)?).cloned().map(Object::Workload)
            }
            Kind::Deployment => self.deployments.get(&name.into()).cloned().map(Object::Deployment),
            Kind::DisruptionBudget => self.pdbs.get(&name.into()).cloned().map(Object::DisruptionBudget),
            Kind::Claim => self.claims.get(&name.into()).cloned().map(Object::Claim),
            Kind::Volume => self.volumes.get(name).cloned().map(Object::Volume),
            Kind::StorageClass => self.storage_classes.get(name).cloned().map(Object::StorageClass),
            Kind::Namespace => self.namespaces.get(name).cloned().map(Object::Namespace),
            Kind::Pool => self.pools.get(name).cloned().map(Object::Pool),
            Kind::Catalog => self.catalogs.get(name).cloned().map(Object::Catalog),
            Kind::Tenant => self.tenants.named(name).cloned().map(Object::Tenant),
            Kind::Node => self.nodes.get(name).cloned().map(Object::Node),
            Kind::NodeDrivers => self.node_drivers.get(name).cloned().map(Object::NodeDrivers),
        }
    }

    /// The name of every object of a kind, as [`Object::identity`] gives it.
    pub fn names(&self, kind: Kind) -> Vec<&str> {
        match kind {
            Kind::Pod => self.pods.keys().map(Key::as_str).collect(),
            Kind::DaemonSet => self.daemon_sets.keys().map(Key::as_str).collect(),
            Kind::ReplicaSet | Kind::ReplicationController | Kind::StatefulSet | Kind::Job => {
                let wanted = kind.workload_key("").map(|id| id.kind);
                self.workloads.keys().filter(|id| Some(&id.kind) == wanted.as_ref()).map(|id| id.key.as_str()).collect()
            }
            Kind::Deployment => self.deployments.keys().map(Key::as_str).collect(),
            Kind::DisruptionBudget => self.pdbs.keys().map(Key::as_str).collect(),
            Kind::Claim => self.claims.keys().map(Key::as_str).collect(),
            Kind::Volume => self.volumes.keys().map(String::as_str).collect(),
            Kind::StorageClass => self.storage_classes.keys().map(String::as_str).collect(),
            Kind::Namespace => self.namespaces.keys().map(String::as_str).collect(),
            Kind::Pool => self.pools.keys().map(String::as_str).collect(),
            Kind::Catalog => self.catalogs.keys().map(String::as_str).collect(),
            Kind::Tenant => self.tenants.all().map(|tenant| tenant.name.as_str()).collect(),
            Kind::Node => self.nodes.keys().map(String::as_str).collect(),
            Kind::NodeDrivers => self.node_drivers.keys().map(String::as_str).collect(),
        }
    }
}
