//! Simulates Kubernetes' controllers for ReplicaSets, DaemonSets and PodDisruptionBudgets.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use loadline_types::{
    DaemonSet, DisruptionBudget, Key, Kind, Object, Owner, Period, Placement, Pod, PodRole, Requirement, Selector,
    Shape, ShapeId, Toleration, Workload, WorkloadKey,
};

use super::{World, objects::Deployment, scheduler::selects};

const APP: &str = "app";

fn owned(name: &str, kind: &str, mut shape: Shape) -> Shape {
    shape.labels.insert(APP.to_owned(), name.to_owned());
    Shape { owner: Some(Owner { kind: kind.to_owned(), name: name.to_owned() }), ..shape }
}

impl World {
    /// A Deployment that keeps this many pods of the shape, labelled `app: <name>`.
    pub fn deploy(&mut self, name: &str, replicas: u32, shape: Shape) {
        self.create_workload(name, replicas, owned(name, "ReplicaSet", shape));
    }

    /// The same, but a pod is made only once the one that it replaces has ended.
    pub fn stateful_set(&mut self, name: &str, replicas: u32, shape: Shape) {
        self.create_workload(name, replicas, owned(name, "StatefulSet", shape));
    }

    /// One pod, which ends this long after it was made.
    pub fn run_job(&mut self, name: &str, length: Period, shape: Shape) {
        let pod = self.new_pod(&shape.namespace, name);
        let key = pod.key.clone();
        self.put_pod(pod, owned(name, "Job", shape));
        self.after(length, move |world| world.remove(Kind::Pod, key.as_str()));
    }

    fn create_workload(&mut self, name: &str, replicas: u32, shape: Shape) {
        let stateful = shape.owner.as_ref().is_some_and(|owner| owner.kind == "StatefulSet");
        let deployment = Deployment { shape: shape.id(), replicas, min_available: None, stateful, down_since: None };
        self.deployments.insert(Key::new(&shape.namespace, name), deployment);
        self.cluster.insert_shape(shape.id(), Arc::new(shape));
        self.scale(name, replicas);
    }

    fn deployment(&mut self, name: &str) -> (&Key, &mut Deployment) {
        self.deployments.iter_mut().find(|(key, _)| key.name() == name).expect("a deployment of that name")
    }

    pub fn scale(&mut self, name: &str, replicas: u32) {
        let (key, deployment) = self.deployment(name);
        deployment.replicas = replicas;
        let (key, stateful) = (key.clone(), deployment.stateful);
        let id = WorkloadKey { kind: if stateful { "StatefulSet" } else { "ReplicaSet" }.to_owned(), key: key.clone() };
        let deployment = (!stateful).then(|| name.to_owned());
        self.put(Object::Workload(Workload { deployment, ..Workload::new(id, replicas) }));
        if !stateful {
            self.put(Object::Deployment(loadline_types::Deployment { key, desired: replicas, surges: true }));
        }
    }

    /// Gives a deployment a PodDisruptionBudget.
    pub fn add_pdb(&mut self, name: &str, min_available: u32) {
        self.deployment(name).1.min_available = Some(min_available);
        self.changed.notify_one();
    }

    pub fn daemon_set(&mut self, name: &str, shape: Shape) {
        let shape = Shape {
            role: PodRole::Daemon,
            tolerations: vec![Toleration::default()],
            ..owned(name, "DaemonSet", shape)
        };
        self.put(Object::DaemonSet(Arc::new(DaemonSet {
            key: Key::new(&shape.namespace, name),
            shape,
            generation: None,
        })));
    }

    /// Binds a pod with no controller to a node, bypassing the scheduler.
    pub fn place_pod(&mut self, name: &str, node: &str, shape: Shape) {
        let pod = Pod {
            placement: Placement::Bound { node: node.to_owned() },
            ready: true,
            ..self.new_pod(&shape.namespace, name)
        };
        self.put_pod(Pod { key: Key::new(&shape.namespace, name), ..pod }, shape);
    }

    fn new_pod(&mut self, namespace: &str, owner: &str) -> Pod {
        let uid = format!("{:06}", self.next_serial());
        Pod { key: Key::new(namespace, &format!("{owner}-{uid}")), uid, created: self.now(), ..Pod::default() }
    }

    /// How many pods of a deployment are ready.
    pub fn running(&self, name: &str) -> u32 {
        let is_member = |pod: &&Pod| self.shape_of(pod).labels.get(APP).is_some_and(|app| app == name);
        self.cluster.pods().filter(|pod| pod.ready && pod.terminating.is_none()).filter(is_member).map(|_| 1).sum()
    }

    pub fn all_running(&self) -> bool {
        self.deployments.iter().all(|(key, deployment)| self.running(key.name()) == deployment.replicas)
    }

    pub(super) fn run_controllers(&mut self) {
        let mut by_shape: BTreeMap<ShapeId, Vec<Pod>> = BTreeMap::new();
        for pod in self.cluster.pods().filter(|pod| !pod.is_ending()) {
            by_shape.entry(pod.shape).or_default().push(pod.clone());
        }
        let wanted: Vec<_> = self
            .deployments
            .iter()
            .map(|(key, deployment)| (key.clone(), deployment.shape, deployment.replicas as usize, deployment.stateful))
            .collect();
        for (key, shape, replicas, stateful) in wanted {
            let mut pods = by_shape.remove(&shape).unwrap_or_default();
            let present =
                if stateful { self.cluster.pods().filter(|pod| pod.shape == shape).count() } else { pods.len() };
            for _ in present..replicas {
                let pod = Pod { shape, ..self.new_pod(key.namespace(), key.name()) };
                self.update_pod(self.admitted(pod));
            }
            self.delete_surplus_pods(&mut pods, replicas);
        }
        for set in self.cluster.daemon_sets.values().cloned().collect::<Vec<_>>() {
            let served: BTreeSet<&str> =
                by_shape.get(&set.shape.id()).into_iter().flatten().filter_map(Pod::node).collect();
            let lacking = self.cluster.nodes.values().filter(|node| !served.contains(node.name.as_str()));
            for node in
                lacking.filter(|node| selects(node, &set.shape)).map(|node| node.name.clone()).collect::<Vec<_>>()
            {
                if set.shape.priority > 0 {
                    self.preempt_for(&set.shape, &node);
                }
                let pod = Pod {
                    placement: Placement::Bound { node },
                    ready: true,
                    ..self.new_pod(set.key.namespace(), set.key.name())
                };
                self.put_pod(pod, set.shape.clone());
            }
        }
        self.update_budgets();
    }

    /// Deletes surplus pods in the ReplicaSet controller's order: the unbound, the unready, those that share a node
    /// most, the newest.
    fn delete_surplus_pods(&mut self, pods: &mut [Pod], replicas: usize) {
        let mut crowding: BTreeMap<Option<String>, usize> = BTreeMap::new();
        for pod in pods.iter().filter(|_| pods.len() > replicas) {
            *crowding.entry(pod.node().map(str::to_owned)).or_default() += 1;
        }
        if crowding.is_empty() {
            return;
        }
        pods.sort_by_cached_key(|pod| {
            let crowd = crowding[&pod.node().map(str::to_owned)];
            (pod.node().is_some(), pod.ready, Reverse(crowd), Reverse(pod.key.clone()))
        });
        pods[..pods.len() - replicas].iter().for_each(|pod| self.terminate(pod));
    }

    pub(super) fn terminate(&mut self, pod: &Pod) {
        let Some(node) = pod.node().map(str::to_owned) else { return self.remove(Kind::Pod, pod.key.as_str()) };
        let (key, grace) = (pod.key.clone(), Period::secs(self.shape_of(pod).grace_seconds));
        self.update_pod(Pod { terminating: Some(self.now() + grace), ready: false, ..pod.clone() });
        self.after(grace, move |world| {
            world.remove(Kind::Pod, key.as_str());
            world.detaching.insert(node, world.now() + world.behaviour.detach);
        });
    }

    pub(super) fn update_budgets(&mut self) {
        self.update_recorded_budgets();
        let guarded =
            self.deployments.iter().filter_map(|(key, deployment)| Some((key.clone(), deployment.min_available?)));
        for (key, least) in guarded.collect::<Vec<_>>() {
            let running = self.running(key.name());
            let selector = Some(Selector(vec![Requirement::equals(APP, key.name())]));
            let budget = DisruptionBudget {
                key,
                selector,
                allowed: running.saturating_sub(least),
                frees_unready: running >= least,
                allows_disruption_after_surge: running >= least,
            };
            self.put(Object::DisruptionBudget(budget));
        }
    }
}
