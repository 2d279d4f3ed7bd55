//! Tracks which pod is on which simulated node. Every change can be undone, so a search never copies the cluster.

mod accounting;
mod binding_order;
mod counts;
mod fit;
mod replica_spread;

use std::collections::{BTreeMap, BTreeSet};

use loadline_types::{Key, Phase, PlainLoad};

use self::counts::{Counts, Multiset};
use crate::world::{Constraint, NodeInfo, NodeView, World};

pub(crate) use self::fit::fits_within;

/// The index of a pod, and that of its node in the layout.
pub(crate) type Assignment = (usize, usize);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum NodeState {
    Schedulable,
    /// It takes no pods, for a cause outside this plan.
    Unschedulable,
    /// This plan removes it. Until it is deleted, the scheduler still counts it as a domain.
    Draining,
    Gone,
}

/// A node in a layout. The first nodes are the snapshot's hosts, in order.
#[derive(Clone)]
pub(crate) struct SimulatedNode<'w> {
    /// Index into `World::node_infos`.
    pub node_info: usize,
    pub state: NodeState,
    /// By dimension. Wide enough that no sum of requests overflows.
    pub free: Vec<i128>,
    pub pods: Vec<usize>,
    /// The classes of the DaemonSet pods that capacity is reserved for.
    daemons: &'w [usize],
    with_ports: Vec<usize>,
    shared_claims: Vec<&'w Key>,
}

#[derive(Clone)]
enum Change<'w> {
    Assigned(usize),
    Unassigned { pod: usize, node: usize, class: usize },
    NodeAdded,
    StateChanged(usize, NodeState),
    VolumeTaken(&'w str),
    VolumeReleased(&'w str, usize),
    PreferenceHardened((usize, usize)),
}

/// A position in the undo log to roll back to.
#[derive(Clone, Copy)]
pub(crate) struct Savepoint(usize);

/// The simulated cluster that a search changes. A `node` is an index into `nodes`.
#[derive(Clone)]
pub(crate) struct Layout<'w> {
    pub world: &'w World<'w>,
    pub nodes: Vec<SimulatedNode<'w>>,
    /// By pod: its node, and the class that it is counted as.
    assignments: Vec<Option<(u32, u32)>>,
    /// By counter.
    pub counts: Vec<Counts>,
    /// By node set: the number of nodes in each domain.
    domains: Vec<Multiset>,
    /// Free volumes that planned pods will take, with the pod.
    taken: BTreeMap<&'w str, usize>,
    /// Preferences, by class and position, that an evicted pod met and so must meet again.
    hardened_preferences: BTreeSet<(usize, usize)>,
    undo_log: Vec<Change<'w>>,
}

impl<'w> Layout<'w> {
    pub(crate) fn new(world: &'w World<'w>) -> Self {
        let mut layout = Self {
            world,
            nodes: Vec::with_capacity(world.hosts()),
            assignments: vec![None; world.pods.len()],
            counts: vec![Counts::default(); world.topology.counters.len()],
            domains: vec![Multiset::default(); world.topology.node_sets.len()],
            taken: BTreeMap::new(),
            hardened_preferences: BTreeSet::new(),
            undo_log: Vec::new(),
        };
        for (index, host) in world.snapshot.hosts.iter().enumerate() {
            let state = match host.phase {
                Phase::Coming if world.node_view == NodeView::Now => NodeState::Gone,
                Phase::Coming | Phase::Starting | Phase::Running => NodeState::Schedulable,
                Phase::Down | Phase::Leaving => NodeState::Unschedulable,
            };
            layout.push_node(index, state);
            if matches!(host.phase, Phase::Coming | Phase::Starting) {
                layout.reserve_for_daemons(index);
            }
        }
        let dimensions = PlainLoad::RESOURCES.map(|name| world.dimensions.resources.iter().position(|it| *it == name));
        for (node, load) in layout.nodes.iter_mut().zip(&world.background) {
            for (dimension, amount) in dimensions.into_iter().zip(load.amounts()) {
                dimension.into_iter().for_each(|dimension| node.free[dimension] -= amount);
            }
        }
        for (pod, pod_info) in world.pods.iter().enumerate() {
            if let Some(bound_host) = pod_info.bound_host {
                layout.add_pod(pod, bound_host, pod_info.bound_class);
            }
        }
        layout
    }

    pub(crate) fn node_info(&self, node: usize) -> &'w NodeInfo<'w> {
        &self.world.node_infos[self.nodes[node].node_info]
    }

    pub(crate) fn node_of(&self, pod: usize) -> Option<usize> {
        self.assignments[pod].map(|(node, _)| node as usize)
    }

    pub(crate) fn schedulable_nodes(&self) -> impl Iterator<Item = usize> {
        (0..self.nodes.len()).filter(|node| self.nodes[*node].state == NodeState::Schedulable)
    }

    /// The schedulable nodes from this index on.
    pub(crate) fn added_since(&self, first_new: usize) -> impl Iterator<Item = usize> {
        (first_new..self.nodes.len()).filter(|node| self.nodes[*node].state == NodeState::Schedulable)
    }

    /// The pods on a node that need another if it goes.
    pub(crate) fn pods_to_reschedule(&self, node: usize) -> impl Iterator<Item = usize> {
        self.nodes[node].pods.iter().copied().filter(|pod| self.world.needs_rescheduling(*pod))
    }

    /// Reserves capacity for the DaemonSet pods that a node lacks. This is never undone.
    pub(crate) fn reserve_for_daemons(&mut self, node: usize) {
        if self.nodes[node].daemons.is_empty() {
            let daemons = &self.node_info(node).daemons;
            self.nodes[node].daemons = daemons;
            daemons.iter().for_each(|class| self.charge(*class, node, 1));
        }
    }

    /// Adds a node of an offer.
    pub(crate) fn add_node(&mut self, node_info: usize) -> usize {
        let node = self.push_node(node_info, NodeState::Schedulable);
        self.reserve_for_daemons(node);
        self.undo_log.push(Change::NodeAdded);
        node
    }

    /// Assigns an unassigned pod to a node, whether it fits or not.
    pub(crate) fn assign(&mut self, pod: usize, node: usize) {
        let class = self.world.pods[pod].class;
        if !self.world.classes[class].storage.unbound_claims.is_empty() {
            for volume in self.free_volumes(&self.world.classes[class], node).unwrap_or_default() {
                self.taken.insert(volume, pod);
                self.undo_log.push(Change::VolumeTaken(volume));
            }
        }
        self.add_pod(pod, node, class);
        self.undo_log.push(Change::Assigned(pod));
    }

    pub(crate) fn unassign(&mut self, pod: usize) {
        let Some((node, class)) = self.remove_pod(pod) else { return };
        self.undo_log.push(Change::Unassigned { pod, node, class });
        for (volume, _) in self.taken.extract_if(.., |_, holder| *holder == pod) {
            self.undo_log.push(Change::VolumeReleased(volume, pod));
        }
    }

    /// Unassigns the pods that must leave these nodes. Their soft anti-affinity and spread, where met now, become hard.
    pub(crate) fn evict(&mut self, nodes: &[usize]) -> Vec<usize> {
        let world = self.world;
        let assignments: Vec<Assignment> =
            nodes.iter().flat_map(|node| self.pods_to_reschedule(*node).map(|pod| (pod, *node))).collect();
        for &(pod, node) in assignments.iter().filter(|(pod, _)| !world.class_of(*pod).soft.is_empty()) {
            let savepoint = self.savepoint();
            self.unassign(pod);
            let soft = world.class_of(pod).soft.iter().enumerate();
            let met = soft.filter(|(_, (check, _))| {
                !matches!(check.constraint, Constraint::Affinity { .. }) && self.passes(check, node)
            });
            let met: Vec<_> = met.map(|(index, _)| (world.pods[pod].class, index)).collect();
            self.undo(savepoint);
            for preference in met {
                if self.hardened_preferences.insert(preference) {
                    self.undo_log.push(Change::PreferenceHardened(preference));
                }
            }
        }
        assignments.iter().for_each(|(pod, _)| self.unassign(*pod));
        assignments.into_iter().map(|(pod, _)| pod).collect()
    }

    /// Charges each pod that requests nothing its assumed requests where it is, so that such pods cannot pile up.
    pub(crate) fn assume_requests(&mut self) {
        for (pod, pod_info) in self.world.pods.iter().enumerate().filter(|(_, info)| info.class != info.bound_class) {
            if let Some(node) = self.node_of(pod).filter(|node| pod_info.bound_host == Some(*node)) {
                self.unassign(pod);
                self.assign(pod, node);
            }
        }
    }

    pub(crate) fn set_state(&mut self, node: usize, state: NodeState) {
        self.undo_log.push(Change::StateChanged(node, self.nodes[node].state));
        self.apply_state(node, state);
    }

    pub(crate) fn savepoint(&self) -> Savepoint {
        Savepoint(self.undo_log.len())
    }

    /// Makes every change so far final.
    pub(crate) fn commit(&mut self) {
        self.undo_log.clear();
        self.hardened_preferences.clear();
    }

    pub(crate) fn undo(&mut self, savepoint: Savepoint) {
        self.undo_and_report(savepoint, |_| {});
    }

    /// Rolls back, and calls `changed` with each node that this affects.
    pub(crate) fn undo_and_report(&mut self, savepoint: Savepoint, mut changed: impl FnMut(usize)) {
        while self.undo_log.len() > savepoint.0
            && let Some(change) = self.undo_log.pop()
        {
            match change {
                Change::Assigned(pod) => self.remove_pod(pod).into_iter().for_each(|(node, _)| changed(node)),
                Change::Unassigned { pod, node, class } => {
                    self.add_pod(pod, node, class);
                    changed(node);
                }
                Change::NodeAdded => {
                    self.apply_state(self.nodes.len() - 1, NodeState::Gone);
                    self.nodes.pop();
                    changed(self.nodes.len());
                }
                Change::StateChanged(node, state) => {
                    self.apply_state(node, state);
                    changed(node);
                }
                Change::VolumeTaken(volume) => drop(self.taken.remove(volume)),
                Change::VolumeReleased(volume, pod) => drop(self.taken.insert(volume, pod)),
                Change::PreferenceHardened(preference) => drop(self.hardened_preferences.remove(&preference)),
            }
        }
    }
}
