//! Counts each workload's recent evictions, so that none is moved again and again.

use loadline_types::{Controller, Key, Timestamp};
use serde::{Deserialize, Serialize};

use super::Disruptions;
use crate::State;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub(super) struct Moves {
    pods: u32,
    /// When the first of them was evicted.
    since: Timestamp,
}

impl Disruptions {
    pub(crate) fn forget_moves_before(&mut self, limit: Timestamp) {
        self.moved.retain(|_, moves| moves.since >= limit);
    }
}

impl State {
    pub(super) fn count_move(&mut self, pod: &Key, now: Timestamp) {
        let shape = self.cluster.pod(pod).and_then(|pod| self.cluster.shape(pod.shape));
        if let Some(controller) = shape.and_then(|shape| self.cluster.controller_of(shape)) {
            let moves = self.disruption.moved.entry(controller.id.key).or_insert(Moves { pods: 0, since: now });
            moves.pods = moves.pods.saturating_add(1);
        }
    }

    /// How many times over the workload's replicas have been evicted, within a day at most.
    pub fn times_moved(&self, controller: &Controller) -> u32 {
        self.disruption.moved.get(&controller.id.key).map_or(0, |moves| moves.pods / controller.desired.max(1))
    }
}
