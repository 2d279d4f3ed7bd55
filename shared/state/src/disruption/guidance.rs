//! Folds the guidance that lets scale-in empty whole nodes: pod deletion costs, and the nodes to empty next.

use std::collections::BTreeSet;

use loadline_types::{DeletionCost, Key, Pod};
use serde::{Deserialize, Serialize};

use super::Disruptions;
use crate::State;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub(super) struct WantedCost {
    cost: Option<i32>,
    /// A write that was refused or undone stays on record, so that it is not tried again and again.
    tried: bool,
}

impl Disruptions {
    pub(crate) fn on_empty_next(&mut self, nodes: &BTreeSet<String>) {
        self.empty_next.clone_from(nodes);
    }

    /// `pod` is `None` if it has been deleted.
    pub(crate) fn track_deletion_cost(&mut self, key: &Key, pod: Option<&Pod>) {
        let is_settled = |wanted: &WantedCost| match pod.map(|pod| pod.deletion_cost) {
            None | Some(Some(DeletionCost::User(_))) => true,
            Some(cost) => wanted.tried && cost == wanted.cost.map(DeletionCost::Loadline),
        };
        if self.deletion_costs.get(key).is_some_and(is_settled) {
            self.deletion_costs.remove(key);
        }
    }

    pub(crate) fn stop_guiding(&mut self) {
        self.empty_next.clear();
        self.deletion_costs.clear();
    }
}

impl State {
    pub(crate) fn on_deletion_costs(&mut self, pods: &[(Key, Option<i32>)]) {
        for (pod, cost) in pods.iter().filter(|(pod, _)| self.cluster.pod(pod).is_some()) {
            self.disruption.deletion_costs.insert(pod.clone(), WantedCost { cost: *cost, tried: false });
        }
    }

    pub(crate) fn on_deletion_costs_written(&mut self, pods: &[(Key, Option<i32>)]) {
        for (pod, cost) in pods {
            self.disruption.deletion_costs.entry(pod.clone()).and_modify(|wanted| wanted.tried |= wanted.cost == *cost);
            // The watch may have shown the write already.
            self.disruption.track_deletion_cost(pod, self.cluster.pod(pod));
        }
    }

    pub fn empty_next(&self) -> &BTreeSet<String> {
        &self.disruption.empty_next
    }

    /// The deletion cost of loadline's that the pod has, or that has been asked for.
    pub fn own_deletion_cost(&self, pod: &Pod) -> Option<i32> {
        match (self.disruption.deletion_costs.get(&pod.key), pod.deletion_cost) {
            (Some(wanted), _) => wanted.cost,
            (None, Some(DeletionCost::Loadline(cost))) => Some(cost),
            (None, _) => None,
        }
    }

    pub fn unwritten_deletion_costs(&self) -> impl Iterator<Item = (&Key, Option<i32>)> {
        self.disruption
            .deletion_costs
            .iter()
            .filter(|(_, wanted)| !wanted.tried)
            .map(|(pod, wanted)| (pod, wanted.cost))
    }
}
