//! Folds each node's health, and its reboots.

use loadline_types::{MachineRef, Node, Readiness, RepairStep};

use super::HealthProblem;
use crate::{Purpose, State, TerminationStep, event::EventPosition};

impl State {
    pub fn health_problem(&self, node: &str) -> Option<&HealthProblem> {
        self.repair.health.get(node)?.health_problem.as_ref()
    }

    /// Whether a node lacks what it once had. However young, such a node is not starting.
    pub fn has_degraded(&self, node: &Node) -> bool {
        self.repair.health.get(&node.name).is_some_and(|health| {
            health.was_ready && node.readiness != Readiness::Ready
                || node.gpus() < health.most_gpus
                || health.most_devices.iter().any(|(driver, most)| node.devices.get(driver) < most)
        })
    }

    pub(crate) fn track_health(&mut self, node: &Node) {
        let replaced = self.cluster.nodes.get(&node.name).is_some_and(|known| known.created != node.created);
        if replaced {
            self.repair.health.remove(&node.name);
        }
        let health = self.repair.health.entry(node.name.clone()).or_default();
        // The reboot annotation outlasts the journal, and shows that the node was ready once.
        health.was_ready |= node.readiness == Readiness::Ready || node.rebooted.is_some();
        health.most_gpus = health.most_gpus.max(node.gpus());
        health.most_devices.raise_to(&node.devices);
    }

    pub(crate) fn on_unhealthy(&mut self, node: &str, why: &str, at: EventPosition) {
        let Some(health) = self.repair.health.get_mut(node) else { return };
        let fresh =
            || HealthProblem { since: at.now, why: String::new(), wanted: None, withheld: None, replaced: false };
        why.clone_into(&mut health.health_problem.get_or_insert_with(fresh).why);
        self.queue_node_warning(node, "Sick", &format!("This node {why}"));
    }

    pub(crate) fn on_recovered(&mut self, node: &str) {
        if let Some(health) = self.repair.health.get_mut(node) {
            health.health_problem = None;
        }
        self.disruption.forget_dry_run_removals(Some(node));
    }

    pub(crate) fn on_repair_wanted(&mut self, node: &str, step: RepairStep) {
        self.set_due_repair(node, Some(step), None);
    }

    pub(crate) fn on_repair_withheld(&mut self, node: &str, why: &str) {
        self.set_due_repair(node, None, Some(why));
    }

    fn set_due_repair(&mut self, node: &str, wanted: Option<RepairStep>, withheld: Option<&str>) {
        let Some(health_problem) = self.repair.health.get_mut(node).and_then(|health| health.health_problem.as_mut())
        else {
            return;
        };
        (health_problem.wanted, health_problem.withheld) = (wanted, withheld.map(str::to_owned));
        if let Some(why) = withheld {
            self.queue_node_warning(
                node,
                "RepairWithheld",
                &format!("This node is unhealthy, and is not repaired: {why}"),
            );
        }
    }

    pub(crate) fn note_replacement(&mut self, purpose: Purpose, provisioned: bool) {
        let Purpose::Replacement(id) = purpose else { return };
        let terminations = self.disruptions().get(&id).into_iter().flat_map(|disruption| &disruption.terminations);
        for node in terminations.filter_map(|termination| termination.candidate.node.clone()).collect::<Vec<_>>() {
            if let Some(health_problem) =
                self.repair.health.get_mut(&node).and_then(|health| health.health_problem.as_mut())
            {
                health_problem.replaced = provisioned;
            }
        }
    }

    fn node_of(&self, machine: &MachineRef) -> Option<String> {
        self.terminations().find(|(_, termination)| termination.candidate.machine == *machine)?.1.candidate.node.clone()
    }

    pub(crate) fn on_rebooted(&mut self, machine: &MachineRef, at: EventPosition) {
        let Some(node) = self.node_of(machine) else { return };
        self.advance_termination(machine, TerminationStep::Rebooted, at);
        if let Some(health) = self.repair.health.get_mut(&node) {
            health.rebooted = Some(at.now);
            health.boot_before = self.cluster.nodes.get(&node).and_then(|node| node.boot_id.clone());
        }
        self.set_due_repair(&node, None, None);
    }

    pub(crate) fn on_reboot_over(&mut self, machine: &MachineRef) {
        if let Some(node) = self.node_of(machine) {
            self.disruption.request_untaint(node);
        }
        self.end_terminations(|termination| termination.candidate.machine == *machine);
    }
}
