//! Simulates kube-scheduler: each pod in turn goes to the emptiest node that it fits, and nodes with a soft taint come
//! last. Of its default spreading, only the strongest case is kept: a node that has all of a workload's replicas comes
//! after the others.

use std::{cmp::Reverse, collections::BTreeMap};

use loadline_types::{
    CloudInventory, Kind, Node, Phase, Placement, Pod, PodShape, Resources, ShapeId, Snapshot, Taint, keys,
};

use super::World;

impl World {
    pub(super) fn schedule(&mut self) {
        let mut queue: Vec<Pod> = self
            .cluster
            .unbound_pods()
            .filter(|pod| pod.placement != Placement::Gated && !self.shape_of(pod).tenant_scheduled)
            .cloned()
            .collect();
        if queue.is_empty() {
            return;
        }
        queue.sort_by_key(|pod| (Reverse(self.shape_of(pod).priority), pod.uid.clone()));
        let mut used = self.usage();
        for pod in queue {
            let shape = self.shape_of(&pod);
            let refused = shape.owner.as_ref().is_some_and(|owner| self.behaviour.unschedulable.contains(&owner.name));
            let candidates =
                self.cluster.nodes.values().filter(|node| !refused && admits(node, &used[&node.name], shape));
            let mut ranked: Vec<&Node> = candidates.map(AsRef::as_ref).collect();
            let crowded = self.only_node_of(pod.shape);
            ranked.sort_by_cached_key(|node| {
                let emptiness = emptiness(node, &used[&node.name], shape);
                (node.has_unneeded_taint(), crowded == Some(&node.name), Reverse(emptiness))
            });
            match ranked.into_iter().find(|node| self.suits_other_pods(&pod, node)).map(|node| node.name.clone()) {
                Some(node) => {
                    used.entry(node.clone()).and_modify(|used| charge(used, shape));
                    self.bind(&pod, node);
                }
                None if pod.placement == Placement::Undecided => {
                    self.update_pod(Pod { placement: Placement::Waiting { since: self.now() }, ..pod });
                }
                None => {}
            }
        }
    }

    /// The node that has all the pods of this shape, if they have a controller and there is one.
    fn only_node_of(&self, shape: ShapeId) -> Option<&str> {
        self.deployments.values().find(|deployment| deployment.shape == shape)?;
        let mut nodes = self
            .cluster
            .pods()
            .filter(|pod| pod.shape == shape && !pod.is_terminating_or_released())
            .filter_map(Pod::node);
        let first = nodes.next()?;
        nodes.all(|node| node == first).then_some(first)
    }

    /// Ends pods of lower priority until the node has room for one of this shape.
    pub fn preempt_for(&mut self, shape: &PodShape, name: &str) {
        while self.cluster.nodes.get(name).is_some_and(|node| !has_room(node, &self.usage()[name], shape)) {
            let Some(victim) = self.pods_on(name).find(|pod| self.shape_of(pod).priority < shape.priority).cloned()
            else {
                return;
            };
            self.update_pod(Pod { preempted: true, ..victim.clone() });
            self.remove(Kind::Pod, victim.key.as_str());
        }
    }

    fn usage(&self) -> BTreeMap<String, Resources> {
        let mut used: BTreeMap<String, Resources> =
            self.cluster.nodes.keys().map(|name| (name.clone(), Resources::default())).collect();
        for pod in self.cluster.pods() {
            if let Some(used) = pod.node().and_then(|node| used.get_mut(node)) {
                charge(used, self.shape_of(pod));
            }
        }
        used
    }

    /// The rules between pods, and those of volumes, are the planner's, which is tested against the real scheduler.
    fn suits_other_pods(&self, pod: &Pod, node: &Node) -> bool {
        let has_rules = |shape: &PodShape| {
            !(shape.affinity.is_empty()
                && shape.anti_affinity.is_empty()
                && shape.spread.is_empty()
                && shape.host_ports.is_empty())
        };
        if pod.claims.is_empty() && !self.cluster.shapes().any(|(_, shape, _)| has_rules(shape)) {
            return true;
        }
        let mut snapshot = Snapshot::new(&self.cluster, &CloudInventory::default(), self.now());
        for (host, real) in snapshot.hosts.iter_mut().zip(self.cluster.nodes.values()) {
            (host.node, host.phase) = (real.clone(), Phase::Running);
        }
        let host = snapshot.hosts.iter().position(|host| host.node.name == node.name);
        host.is_some_and(|host| loadline_planner::fits(&snapshot, &pod.key, host).is_ok())
    }

    /// A binding from outside skips the scheduler, and a kubelet without room would fail the pod.
    pub(super) fn bind_unchecked(&mut self, pod: &Pod, node: &str) {
        let fits = self
            .cluster
            .nodes
            .get(node)
            .is_some_and(|node| has_room(node, &self.usage()[&node.name], self.shape_of(pod)));
        if !fits {
            self.tally.safety_violations.push(format!("{} was bound to {node}, which has no room for it", pod.key));
        }
        self.bind(pod, node.to_owned());
    }

    /// Records that the pod is bound, or is deleted without ever having been.
    pub(super) fn end_wait(&mut self, pod: &Pod) {
        let now = self.now();
        self.tally.created_for_load.entry(pod.key.clone()).and_modify(|(_, until)| *until = Some(now));
    }

    fn bind(&mut self, pod: &Pod, node: String) {
        self.tally.waits.push(self.now() - pod.created);
        self.end_wait(pod);
        self.update_pod(Pod { placement: Placement::Bound { node }, ..pod.clone() });
        let key = pod.key.clone();
        self.after(self.behaviour.pod_start, move |world| {
            if let Some(pod) = world.cluster.pod(&key).filter(|pod| pod.terminating.is_none())
                && !world.shape_of(pod).owner.as_ref().is_some_and(|it| world.behaviour.never_ready.contains(&it.name))
            {
                world.update_pod(Pod { ready: true, ..pod.clone() });
            }
        });
    }
}

fn charge(used: &mut Resources, shape: &PodShape) {
    used.add(&shape.requests);
    used.set(Resources::PODS, used.get(Resources::PODS) + 1);
}

fn has_room(node: &Node, used: &Resources, shape: &PodShape) -> bool {
    let mut needs = shape.requests.iter().chain([(Resources::PODS, 1)]);
    needs.all(|(name, amount)| amount <= node.allocatable.get(name) - used.get(name))
}

fn admits(node: &Node, used: &Resources, shape: &PodShape) -> bool {
    let cordon = node.cordoned.then(|| Taint::no_schedule(keys::UNSCHEDULABLE, ""));
    has_room(node, used, shape) && !cordon.is_some_and(|taint| taint.repels(&shape.tolerations)) && selects(node, shape)
}

pub(super) fn selects(node: &Node, shape: &PodShape) -> bool {
    !node.taints.iter().any(|taint| taint.repels(&shape.tolerations))
        && shape.node_selector.iter().all(|(key, value)| node.label(key) == Some(value))
        && shape
            .node_affinity
            .as_ref()
            .is_none_or(|terms| terms.iter().any(|term| term.matches(&node.name, &node.labels)))
}

/// The share of CPU and memory that would be left, in thousandths.
fn emptiness(node: &Node, used: &Resources, shape: &PodShape) -> i128 {
    let left = |name: &str| {
        let all = i128::from(node.allocatable.get(name));
        (all - i128::from(used.get(name)) - i128::from(shape.requests.get(name))) * 1_000 / all.max(1)
    };
    left(Resources::CPU) + left(Resources::MEMORY)
}
