//! Folding each node's health, and its reboots.

use loadline_types::{MachineRef, Node, Readiness, RepairStep};

use super::HealthProblem;
use crate::{Purpose, State, TerminationStep, event::At};

impl State {
    pub fn health_problem(&self, node: &str) -> Option<&HealthProblem> {
        self.repair.health.get(node)?.health_problem.as_ref()
    }

    /// Whether a node lacks what it once had. However young, such a node is not starting.
    pub fn has_degraded(&self, node: &Node) -> bool {
        self.repair.health.get(&node.name).is_some_and(|health| {
            health.was_ready && node.readiness != Readiness::Ready || node.gpus() < health.most_gpus
        })
    }

    pub(crate) fn track_health(&mut self, node: &Node) {
        let replaced = self.cluster.nodes.get(&node.name).is_some_and(|known| known.created != node.created);
        if replaced {
            self.repair.health.remove(&node.name);
        }
        let health = self.repair.health.entry(node.name.clone()).or_default();
        // The mark of a reboot outlasts the journal.
        health.was_ready |= node.readiness == Readiness::Ready || node.rebooted.is_some();
        health.most_gpus = health.most_gpus.max(node.gpus());
    }

    pub(crate) fn fell_sick(&mut self, node: &str, why: &str, at: At) {
        let Some(health) = self.repair.health.get_mut(node) else { return };
        let fresh =
            || HealthProblem { since: at.now, why: String::new(), wanted: None, withheld: None, replaced: false };
        why.clone_into(&mut health.health_problem.get_or_insert_with(fresh).why);
        self.notice_node(node, "Sick", &format!("This node {why}"));
    }

    pub(crate) fn recovered(&mut self, node: &str) {
        if let Some(health) = self.repair.health.get_mut(node) {
            health.health_problem = None;
        }
        self.disruption.forget_rehearsed_removals(Some(node));
    }

    pub(crate) fn prescribe(&mut self, node: &str, wanted: Option<RepairStep>, withheld: Option<&String>) {
        let Some(health_problem) = self.repair.health.get_mut(node).and_then(|health| health.health_problem.as_mut())
        else {
            return;
        };
        (health_problem.wanted, health_problem.withheld) = (wanted, withheld.cloned());
        if let Some(why) = withheld {
            self.notice_node(node, "RepairWithheld", &format!("This node is sick, and is not repaired: {why}"));
        }
    }

    pub(crate) fn note_replacement(&mut self, purpose: Purpose, bought: bool) {
        let Purpose::Replacement(id) = purpose else { return };
        let terminations = self.disruptions().get(&id).into_iter().flat_map(|disruption| &disruption.terminations);
        for node in terminations.filter_map(|termination| termination.candidate.node.clone()).collect::<Vec<_>>() {
            if let Some(health_problem) =
                self.repair.health.get_mut(&node).and_then(|health| health.health_problem.as_mut())
            {
                health_problem.replaced = bought;
            }
        }
    }

    fn node_of(&self, machine: &MachineRef) -> Option<String> {
        self.terminations().find(|(_, termination)| termination.candidate.machine == *machine)?.1.candidate.node.clone()
    }

    pub(crate) fn rebooted(&mut self, machine: &MachineRef, at: At) {
        let Some(node) = self.node_of(machine) else { return };
        self.advance(machine, TerminationStep::Rebooted, at);
        if let Some(health) = self.repair.health.get_mut(&node) {
            health.rebooted = Some(at.now);
            health.boot_before = self.cluster.nodes.get(&node).and_then(|node| node.boot_id.clone());
        }
        self.prescribe(&node, None, None);
    }

    pub(crate) fn reboot_over(&mut self, machine: &MachineRef) {
        if let Some(node) = self.node_of(machine) {
            self.disruption.request_untaint(node);
        }
        self.end_terminations(|termination| termination.candidate.machine == *machine);
    }
}
