//! The objects of a generated cluster, and what its controllers and scheduler do to them.

use std::collections::{BTreeMap, BTreeSet};

use loadline_sandbox::{Machine, MachineState};
use loadline_types::keys;
use serde_json::{Value, json};

use crate::objects::{self, PODS_PER_NODE, PODS_PER_OWNER, SIZE};

/// A resource, a watch event's type, and the object.
pub(crate) type Change = (&'static str, &'static str, Value);

pub(crate) struct Store {
    pub(crate) nodes: BTreeMap<String, Value>,
    pub(crate) pool: Value,
    /// The nodes that were there at the start.
    first_nodes: Vec<String>,
    /// By number: each running pod's generation and node. The objects are made when they are asked for.
    pods: Vec<(usize, usize)>,
    /// How many evicted pods have been placed. Each takes the room for one that every first node has.
    placed: usize,
    drained: usize,
    /// For the server to send to its watchers.
    pub(crate) changes: Vec<Change>,
}

fn merge(object: &mut Value, patch: &Value) {
    let Some(fields) = patch.as_object() else { return object.clone_from(patch) };
    for (key, value) in fields {
        match object.as_object_mut().filter(|_| value.is_null()) {
            Some(own) => drop(own.remove(key)),
            None if value.is_null() => {}
            None => merge(&mut object[key], value),
        }
    }
}

impl Store {
    pub(crate) fn new(machines: &[Machine], pool: Value) -> Self {
        Self {
            nodes: machines.iter().map(|machine| (machine.name.clone(), objects::node(machine))).collect(),
            pool,
            first_nodes: machines.iter().map(|machine| machine.name.clone()).collect(),
            pods: (0..machines.len() * PODS_PER_NODE).map(|number| (0, number % machines.len())).collect(),
            placed: 0,
            drained: 0,
            changes: Vec::new(),
        }
    }

    pub(crate) fn pod_count(&self) -> usize {
        self.pods.len()
    }

    pub(crate) fn pod(&self, number: usize) -> Value {
        let (generation, node) = self.pods[number];
        objects::running_pod(number, generation, &self.first_nodes[node])
    }

    pub(crate) fn pods_on(&self, node: &str) -> Vec<Value> {
        let node = self.first_nodes.iter().position(|name| name == node);
        (0..self.pods.len())
            .filter(|number| Some(self.pods[*number].1) == node)
            .map(|number| self.pod(number))
            .collect()
    }

    pub(crate) fn pods_of(&self, owner: usize) -> Vec<Value> {
        (owner * PODS_PER_OWNER..self.pods.len()).take(PODS_PER_OWNER).map(|number| self.pod(number)).collect()
    }

    /// The pod ends, and its successor is made, bound, and becomes ready.
    pub(crate) fn replace_pod(&mut self, number: usize, is_evicted: bool) {
        let mut old = self.pod(number);
        old["metadata"]["deletionTimestamp"] = jiff::Timestamp::now().to_string().into();
        self.pods[number].0 += 1;
        if is_evicted {
            (self.pods[number].1, self.placed) = (self.placed, self.placed + 1);
        }
        let ready = self.pod(number);
        let mut bound = ready.clone();
        bound["status"] = json!({ "phase": "Pending" });
        let mut made = bound.clone();
        made["spec"]["nodeName"].take();
        let events =
            [("MODIFIED", old.clone()), ("ADDED", made), ("DELETED", old), ("MODIFIED", bound), ("MODIFIED", ready)];
        self.changes.extend(events.map(|(kind, pod)| ("pods", kind, pod)));
    }

    pub(crate) fn bind(&mut self, number: usize, node: &Value) {
        let mut pod = objects::pending_pod(number);
        (pod["spec"]["nodeName"], pod["status"]) = (node.clone(), self.pod(0)["status"].take());
        self.changes.push(("pods", "MODIFIED", pod));
    }

    /// As a JSON merge patch.
    pub(crate) fn patch_node(&mut self, name: &str, patch: &Value) {
        if let Some(node) = self.nodes.get_mut(name) {
            merge(node, patch);
            self.changes.push(("nodes", "MODIFIED", node.clone()));
        }
    }

    pub(crate) fn guide_scale_in(&mut self) {
        merge(
            &mut self.pool,
            &json!({ "metadata": { "generation": 2 }, "spec": { "scaleDown": { "guideScaleIn": null } } }),
        );
        self.changes.push(("capacitypools", "MODIFIED", self.pool.clone()));
    }

    /// A kubelet writes its Node's status, though nothing has changed.
    pub(crate) fn report_node(&mut self, turn: usize) {
        self.patch_node(&self.first_nodes[turn % self.first_nodes.len()].clone(), &json!({}));
    }

    /// An operator asks for a node to go, from the last one backwards.
    pub(crate) fn request_drain(&mut self) {
        self.drained += 1;
        let name = self.first_nodes[self.first_nodes.len() - self.drained].clone();
        self.patch_node(&name, &json!({ "metadata": { "annotations": { keys::REQUEST: "remove" } } }));
    }

    /// Gives each running machine a Node, and takes away those of the others.
    pub(crate) fn follow(&mut self, machines: &[Machine]) {
        let names: BTreeSet<&String> = machines.iter().map(|machine| &machine.name).collect();
        let gone = self.nodes.extract_if(.., |name, _| !names.contains(name));
        self.changes.extend(gone.map(|(_, node)| ("nodes", "DELETED", node)));
        for machine in machines.iter().filter(|it| it.size == SIZE && it.state == MachineState::Running) {
            if !self.nodes.contains_key(&machine.name) {
                self.nodes.insert(machine.name.clone(), objects::node(machine));
                self.changes.push(("nodes", "ADDED", objects::node(machine)));
            }
        }
    }
}
