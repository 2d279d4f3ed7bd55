//! Calls the planner, and applies its results to a fixture.

use std::sync::Arc;

use loadline_planner::{NewNode, Request, Rule, ScaleUpPlan, fits, plan_scale_up};
use loadline_types::*;

use crate::fixture::*;

/// A fixed sequence of numbers for each seed.
pub(crate) struct Rng(pub u64);

impl Rng {
    pub(crate) fn below(&mut self, bound: usize) -> usize {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ self.0 >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        ((mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb) >> 33) as usize % bound
    }

    pub(crate) fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }
}

pub(crate) fn request_for_all(snapshot: &Snapshot) -> Request {
    Request { pods: snapshot.cluster.unbound_pods().map(|pod| pod.key.clone()).collect(), ..Request::default() }
}

/// `pool/size` of each new node, in order.
pub(crate) fn size_names(snapshot: &Snapshot, add: &[NewNode]) -> Vec<String> {
    let name = |node: &NewNode| format!("{}/{}", snapshot.offers[node.offer].pool, snapshot.offers[node.offer].size);
    let mut names: Vec<String> = add.iter().map(name).collect();
    names.sort();
    names
}

pub(crate) fn cost(snapshot: &Snapshot, add: &[NewNode]) -> i64 {
    add.iter().filter_map(|node| snapshot.offers[node.offer].price).sum::<Money>().millionths()
}

pub(crate) fn reasons(unplaceable: &[(Key, PendingCause)]) -> Vec<(&str, WaitReason)> {
    unplaceable.iter().map(|(key, wait)| (key.name(), wait.reason)).collect()
}

impl Fixture {
    pub(crate) fn plan_scale_up(&self) -> ScaleUpPlan {
        let snapshot = self.snapshot();
        plan_scale_up(&snapshot, &request_for_all(&snapshot))
    }

    pub(crate) fn provisioned(&self) -> Vec<String> {
        size_names(&self.snapshot(), &self.plan_scale_up().add)
    }

    /// The rule that keeps the pod off the node.
    pub(crate) fn refusal(&self, pod: &str, node: &str) -> Option<Rule> {
        let snapshot = self.snapshot();
        let host = snapshot.hosts.iter().position(|host| host.node.name == node).expect("a known node");
        fits(&snapshot, &key(pod), host).err().map(|misfit| misfit.rule)
    }

    pub(crate) fn hourly_cost(&self) -> i64 {
        self.snapshot().hosts.iter().filter_map(|host| host.member.as_ref()?.price).sum::<Money>().millionths()
    }

    pub(crate) fn daemon_set(&mut self, shape: &PodShape) -> PodShape {
        let name = &shape.labels["app"];
        let owner = Some(Owner { kind: "DaemonSet".into(), name: name.clone() });
        let shape = PodShape { role: PodRole::Daemon, owner, ..shape.clone() };
        let set = DaemonSet { key: key(name), shape: shape.clone(), generation: None };
        self.cluster.insert(Object::DaemonSet(Arc::new(set)));
        shape
    }

    pub(crate) fn bind(&mut self, pod: &Key, node: &str) {
        self.edit_pod(pod, |pod| pod.placement = Placement::Bound { node: node.into() });
    }

    /// Adds a running node of the offer, and returns its name.
    pub(crate) fn add_node_of(&mut self, offer: &Offer) -> String {
        let name =
            (0..).map(|index| format!("new-{index}")).find(|it| !self.cluster.nodes.contains_key(it)).expect("a name");
        self.node(&name, &offer.pool, &offer.size);
        name
    }

    /// Adds the new nodes, and returns each pod's planned node.
    pub(crate) fn apply_plan(
        &mut self,
        asked: &Snapshot,
        add: &[NewNode],
        place: &[(Key, usize)],
    ) -> Vec<(Key, String)> {
        let mut assignments: Vec<_> =
            place.iter().map(|(pod, index)| (pod.clone(), asked.hosts[*index].node.name.clone())).collect();
        for node in add {
            let name = self.add_node_of(&asked.offers[node.offer]);
            assignments.extend(node.pods.iter().map(|pod| (pod.clone(), name.clone())));
        }
        assignments
    }

    /// Binds each pod once the filters pass it on its node. Returns those that they never pass.
    pub(crate) fn bind_all(&mut self, mut assignments: Vec<(Key, String)>) -> Vec<(Key, String)> {
        loop {
            let before = assignments.len();
            assignments.retain(|(pod, node)| {
                let passes = self.refusal(pod.name(), node).is_none();
                if passes {
                    self.bind(pod, node);
                }
                !passes
            });
            if assignments.len() == before {
                return assignments;
            }
        }
    }

    /// Unbinds the node's pods, and returns them.
    pub(crate) fn evict(&mut self, node: &str) -> Vec<Key> {
        let here: Vec<Key> =
            self.cluster.pods().filter(|it| it.node() == Some(node)).map(|it| it.key.clone()).collect();
        here.iter()
            .for_each(|key| self.edit_pod(key, |pod| pod.placement = Placement::Waiting { since: Timestamp(0) }));
        here
    }

    /// Provisions, and checks that the scheduler's filters pass every pod on its planned node.
    pub(crate) fn provision_reachably(&self) -> ScaleUpPlan {
        let (answer, mut after) = (self.plan_scale_up(), self.clone());
        let assignments = after.apply_plan(&self.snapshot(), &answer.add, &answer.on_existing_nodes);
        assert_eq!(after.bind_all(assignments), []);
        answer
    }
}
