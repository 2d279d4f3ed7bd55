//! Rebuilds a world from a journal. Its pods keep their recorded labels and owners.

use std::{collections::BTreeMap, sync::Arc};

use loadline_manifests::BudgetRule;
use loadline_state::State;
use loadline_types::{
    DisruptionBudget, Key, Kind, MachineState, NodePool, Object, Period, Placement, Pod, PodRole, PodShape, Share,
};

use super::{World, objects::Deployment};

impl World {
    /// Makes the recorded machines, already running, with the recorded pods on them.
    pub(crate) fn recreate(&mut self, state: &State) {
        let usual = self.behaviour.clone();
        (self.behaviour.boot, self.behaviour.gpus_after) = (Period::ZERO, Some(Period::ZERO));
        let (real, mut names) = (state.nodes_by_machine(), BTreeMap::new());
        for pool in state.inventory.node_pools.values() {
            let staying = || pool.machines.iter().filter(|machine| machine.state != MachineState::Deleting);
            let target = pool.target.max(staying().count().try_into().unwrap_or(u32::MAX));
            self.create_pool(NodePool { target, machines: Vec::new(), autoscaled: false, ..NodePool::clone(pool) });
            for (recorded, made) in staying().zip(&self.pools[&pool.name].machines) {
                names.extend(
                    real.get(recorded.id.as_str()).map(|node| (&node.name, format!("{}-{}", pool.name, made.id))),
                );
            }
        }
        while let Some(timer) = self.timers.first_entry().filter(|timer| timer.key().0 <= self.clock.now()) {
            timer.remove()(self);
        }
        self.behaviour = usual;
        let in_the_cloud: std::collections::BTreeSet<&String> = real.values().map(|node| &node.name).collect();
        for node in state.cluster.nodes.values().filter(|node| !in_the_cloud.contains(&node.name)) {
            self.put(Object::Node(Arc::new(node.without_own_taints())));
            names.insert(&node.name, node.name.clone());
        }
        for pod in state.cluster.pods().filter(|pod| pod.terminating.is_none()) {
            let shape = state.cluster.shape(pod.shape).filter(|shape| shape.role == PodRole::Workload);
            let node = pod.node().and_then(|node| names.get(&node.to_owned()));
            if let Some((shape, node)) = shape.zip(node) {
                let placement = Placement::Bound { node: node.clone() };
                self.put_pod(Pod { placement, ready: true, claims: Vec::new(), ..pod.clone() }, shape.clone());
            }
        }
    }

    /// Keeps this many pods of exactly this shape.
    pub(crate) fn set_replicas(&mut self, shape: &Arc<PodShape>, replicas: u32) {
        let id = shape.id();
        let key = Key::new(&shape.namespace, &format!("{:x}", loadline_types::digest(&id)));
        self.cluster.insert_shape(id, shape.clone());
        self.deployments.insert(key, Deployment::new(shape, replicas));
        self.changed.notify_one();
    }

    /// Lets `tolerated` of the PDB's pods be unavailable at a time.
    pub(crate) fn set_recorded_budget(&mut self, budget: &DisruptionBudget, tolerated: u32) {
        if budget.selector.is_some() {
            self.budgets
                .insert(budget.key.clone(), (budget.clone(), BudgetRule::MaxUnavailable(Share::Nodes(tolerated))));
            self.changed.notify_one();
        } else {
            self.budgets.remove(&budget.key);
            self.remove(Kind::DisruptionBudget, budget.key.as_str());
        }
    }
}
