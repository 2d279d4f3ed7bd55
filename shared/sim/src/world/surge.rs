//! Serves a drain's reads of workloads, and records when a workload has no ready pod.

use std::collections::{BTreeMap, BTreeSet};

use loadline_types::{Key, Pod, Siblings, WorkloadKey, keys};

use super::World;

impl World {
    pub(super) fn siblings(&self, id: &WorkloadKey) -> Option<Siblings> {
        let found = self.cluster.siblings(|it| it.id == *id && !self.behaviour.hides_workloads);
        let (controller, pods) = found.into_values().next()?;
        let pods = pods.into_iter().cloned().collect();
        Some(Siblings { controller, pods, ready_since: BTreeMap::new() })
    }

    pub(super) fn set_released(&mut self, key: &Key, released: bool) {
        if let Some(pod) = self.cluster.pod(key).filter(|pod| pod.released != released) {
            self.update_pod(Pod { released, ..pod.clone() });
        }
    }

    /// The workloads that have a ready pod on a node that is in the load balancers.
    fn served(&self) -> BTreeSet<Key> {
        let is_in = |node: &str| {
            self.cluster.nodes.get(node).is_some_and(|it| it.label(keys::EXCLUDE_FROM_BALANCERS).is_none())
        };
        let serving =
            self.cluster.pods().filter(|pod| pod.ready && pod.terminating.is_none() && pod.node().is_some_and(is_in));
        let shapes: BTreeSet<_> = serving.map(|pod| pod.shape).collect();
        self.deployments
            .iter()
            .filter(|(_, deployment)| shapes.contains(&deployment.shape))
            .map(|(key, _)| key.clone())
            .collect()
    }

    /// Does what loadline asks, and records each workload that this takes down.
    pub(super) fn tracking_outages(&mut self, act: impl FnOnce(&mut Self)) {
        let before = self.served();
        act(self);
        let after = self.served();
        let wanted = before.difference(&after).filter(|key| self.deployments[*key].replicas > 0);
        self.tally.outages.extend(wanted.map(|key| key.name().to_owned()).collect::<Vec<_>>());
    }

    pub(super) fn count_downtime(&mut self) {
        let (served, now) = (self.served(), self.now());
        for (key, deployment) in &mut self.deployments {
            if let Some(Some(since)) = deployment.down_since {
                let total = self.tally.downtime.entry(key.name().to_owned()).or_default();
                *total = *total + (now - since);
            }
            deployment.down_since = match () {
                () if served.contains(key) => Some(None),
                () if deployment.replicas == 0 => None,
                () => deployment.down_since.map(|_| Some(now)),
            };
        }
    }
}
