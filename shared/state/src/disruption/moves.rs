//! Counts each workload's recent evictions, so that none is moved again and again.

use loadline_types::{Controller, Key, Timestamp};
use serde::{Deserialize, Serialize};

use super::Disruptions;
use crate::State;

const ALL_REPLICAS: u32 = 1_000_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub(super) struct Moves {
    /// In millionths of its replicas, as they were at each eviction.
    share: u32,
    /// When the first of them was evicted.
    since: Timestamp,
}

impl Disruptions {
    pub(crate) fn forget_moves_before(&mut self, limit: Timestamp) {
        self.moved.retain(|_, moves| moves.since >= limit);
    }
}

impl State {
    pub(super) fn count_eviction_of_workload(&mut self, pod: &Key, now: Timestamp) {
        let shape = self.cluster.pod(pod).and_then(|pod| self.cluster.shape(pod.shape));
        if let Some(controller) = shape.and_then(|shape| self.cluster.controller_of(shape)) {
            let moves = self.disruption.moved.entry(controller.id.key).or_insert(Moves { share: 0, since: now });
            moves.share = moves.share.saturating_add(ALL_REPLICAS.div_ceil(controller.desired.max(1)));
        }
    }

    /// How many times over the workload's replicas have been evicted, within a day at most.
    pub fn times_moved(&self, controller: &Controller) -> u32 {
        self.disruption.moved.get(&controller.id.key).map_or(0, |moves| moves.share / ALL_REPLICAS)
    }
}
