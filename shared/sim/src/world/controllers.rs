//! Simulates Kubernetes' controllers for ReplicaSets, DaemonSets and PodDisruptionBudgets.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use loadline_types::{
    DaemonSet, DeletionCost, DisruptionBudget, Key, Kind, Object, Owner, Period, Placement, Pod, PodRole, PodShape,
    Requirement, Selector, ShapeId, Toleration, Workload, WorkloadKey,
};

use super::{World, objects::Deployment, scheduler::selects};

const APP: &str = "app";

fn owned(name: &str, kind: &str, mut shape: PodShape) -> PodShape {
    shape.labels.insert(APP.to_owned(), name.to_owned());
    PodShape { owner: Some(Owner { kind: kind.to_owned(), name: name.to_owned() }), ..shape }
}

impl World {
    /// A Deployment that keeps this many pods of the shape, labelled `app: <name>`.
    pub fn deploy(&mut self, name: &str, replicas: u32, shape: PodShape) {
        self.create_workload(name, replicas, owned(name, "ReplicaSet", shape));
    }

    /// The same, but a pod is made only once the one that it replaces has ended.
    pub fn stateful_set(&mut self, name: &str, replicas: u32, shape: PodShape) {
        self.create_workload(name, replicas, owned(name, "StatefulSet", shape));
    }

    /// One pod, which ends this long after it was made.
    pub fn run_job(&mut self, name: &str, length: Period, shape: PodShape) {
        let pod = self.new_pod(&shape.namespace, name);
        let key = pod.key.clone();
        self.put_pod(pod, owned(name, "Job", shape));
        self.after(length, move |world| world.remove(Kind::Pod, key.as_str()));
    }

    fn create_workload(&mut self, name: &str, replicas: u32, shape: PodShape) {
        self.deployments.insert(Key::new(&shape.namespace, name), Deployment::new(&shape, replicas));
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

    pub fn daemon_set(&mut self, name: &str, shape: PodShape) {
        let shape = PodShape {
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
    pub fn place_pod(&mut self, name: &str, node: &str, shape: PodShape) {
        let pod = Pod {
            placement: Placement::Bound { node: node.to_owned() },
            ready: true,
            ..self.new_pod(&shape.namespace, name)
        };
        self.put_pod(Pod { key: Key::new(&shape.namespace, name), ..pod }, shape);
    }

    pub(super) fn new_pod(&mut self, namespace: &str, owner: &str) -> Pod {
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
        // By shape: its pods, and those of them that are not ending.
        let mut counts: BTreeMap<ShapeId, (u32, u32)> = BTreeMap::new();
        for pod in self.cluster.pods() {
            let (all, active) = counts.entry(pod.shape).or_default();
            (*all, *active) = (*all + 1, *active + u32::from(!pod.is_terminating_or_released()));
        }
        let counts_of = |deployment: &Deployment| counts.get(&deployment.shape).copied().unwrap_or_default();
        let unsettled =
            self.deployments.iter().filter(|(_, deployment)| counts_of(deployment).1 != deployment.replicas);
        for key in unsettled.map(|(key, _)| key.clone()).collect::<Vec<_>>() {
            let deployment = &self.deployments[&key];
            let ((all, active), shape, replicas) = (counts_of(deployment), deployment.shape, deployment.replicas);
            for _ in if deployment.stateful { all } else { active }..replicas {
                self.create_pod_of(&key);
            }
            self.delete_surplus_pods(shape, active.saturating_sub(replicas) as usize);
        }
        self.run_daemon_sets();
        self.update_budgets();
    }

    fn create_pod_of(&mut self, key: &Key) {
        let pod = self.new_pod(key.namespace(), key.name());
        let Some(deployment) = self.deployments.get_mut(key) else { return };
        if deployment.rising > 0 {
            deployment.rising -= 1;
            self.tally.created_for_load.insert(pod.key.clone(), (pod.created, None));
        }
        let (shape, claims, protection) = (deployment.shape, deployment.claims.clone(), deployment.protection.clone());
        self.update_pod(self.admitted(Pod { shape, claims, protection, ..pod }));
    }

    fn run_daemon_sets(&mut self) {
        if !std::mem::take(&mut self.daemons_may_lack) {
            return;
        }
        for set in self.cluster.daemon_sets.values().cloned().collect::<Vec<_>>() {
            let shape = set.shape.id();
            let served: BTreeSet<&str> = self
                .cluster
                .pods()
                .filter(|pod| pod.shape == shape && !pod.is_terminating_or_released())
                .filter_map(Pod::node)
                .collect();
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
    }

    /// Deletes pods in the ReplicaSet controller's order: the unbound, the unready, those of the lowest deletion cost,
    /// those that share a node most, the newest. A StatefulSet goes by the last alone.
    fn delete_surplus_pods(&mut self, shape: ShapeId, surplus: usize) {
        if surplus == 0 {
            return;
        }
        let mut pods: Vec<&Pod> =
            self.cluster.pods().filter(|pod| pod.shape == shape && !pod.is_terminating_or_released()).collect();
        let mut crowding: BTreeMap<Option<&str>, usize> = BTreeMap::new();
        pods.iter().for_each(|pod| *crowding.entry(pod.node()).or_default() += 1);
        let is_stateful = self.deployments.values().any(|it| it.shape == shape && it.stateful);
        pods.sort_by_cached_key(|pod| {
            let cost = pod.deletion_cost.map_or(0, |(DeletionCost::Loadline(cost) | DeletionCost::User(cost))| cost);
            let rank = (pod.node().is_some(), pod.ready, cost, Reverse(crowding[&pod.node()]));
            ((!is_stateful).then_some(rank), Reverse(&pod.key))
        });
        let deleted: Vec<Pod> = pods.into_iter().take(surplus).cloned().collect();
        deleted.iter().for_each(|pod| self.terminate(pod));
    }

    pub(super) fn terminate(&mut self, pod: &Pod) {
        let Some(node) = pod.node().map(str::to_owned) else {
            self.tally.waited_in_vain.push(self.now() - pod.created);
            self.end_wait(pod);
            return self.remove(Kind::Pod, pod.key.as_str());
        };
        let (key, grace) = (pod.key.clone(), Period::secs(self.shape_of(pod).grace_seconds));
        self.update_pod(Pod { terminating: Some(self.now() + grace), ready: false, ..pod.clone() });
        self.after(self.behaviour.pod_stop.map_or(grace, |stop| stop.min(grace)), move |world| {
            world.remove(Kind::Pod, key.as_str());
            world.detaching.insert(node, world.now() + world.behaviour.detach);
        });
    }

    fn update_budgets_by_rule(&mut self) {
        for (budget, rule) in self.budgets.values().cloned().collect::<Vec<_>>() {
            let covers = |shape: &PodShape| {
                shape.namespace == budget.key.namespace()
                    && budget.selector.as_ref().is_some_and(|it| it.matches(&shape.labels))
            };
            let covered =
                self.deployments.values().filter(|deployment| self.cluster.shape(deployment.shape).is_some_and(covers));
            let wanted: BTreeMap<_, u32> = covered.map(|deployment| (deployment.shape, deployment.replicas)).collect();
            let ready: u32 =
                self.cluster.pods().filter(|pod| pod.ready && wanted.contains_key(&pod.shape)).map(|_| 1).sum();
            let least = rule.least_ready(wanted.values().sum());
            self.put(Object::DisruptionBudget(DisruptionBudget {
                allowed: ready.saturating_sub(least),
                frees_unready: ready >= least,
                allows_disruption_after_surge: ready >= least && !rule.means_never(),
                ..budget
            }));
        }
    }

    pub(super) fn update_budgets(&mut self) {
        self.update_budgets_by_rule();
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
