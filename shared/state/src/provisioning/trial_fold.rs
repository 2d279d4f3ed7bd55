//! Folds whether each new node is used, and backs off scale-ups whose nodes are not.

use loadline_types::{Pod, PodRole, ShapeId, Timestamp};

use super::{NodeUsageCheck, NodeUsageChecks, Purchase, Purpose};
use crate::{Role, State, event::EventPosition};

/// Rounds of unused nodes that start no backoff, since ordinary changes in load cause one or two.
const FREE_UNUSED_ROUNDS: u32 = 2;
/// Rounds of preemption that start no backoff, since one wrong estimate explains the first.
const FREE_PREEMPTED_ROUNDS: u32 = 1;

impl State {
    pub fn unused_backoff(&self, pool: &str, namespace: &str) -> Option<(u32, Timestamp)> {
        self.provisioning
            .trials
            .unused
            .get(pool)?
            .get(namespace)?
            .backoff(FREE_UNUSED_ROUNDS, self.periods(Role::Sizer).initial_backoff)
    }

    pub fn preempted_backoff(&self, shape: ShapeId) -> Option<(u32, Timestamp)> {
        self.provisioning
            .trials
            .preempted
            .get(&shape)?
            .backoff(FREE_PREEMPTED_ROUNDS, self.periods(Role::Sizer).initial_backoff)
    }

    /// Each pool whose circuit breaker is open, with the namespace that it is open for.
    pub fn slowed_pools(&self, now: Timestamp) -> impl Iterator<Item = (&str, &str)> {
        let all = self.provisioning.trials.unused.iter();
        all.flat_map(|(pool, streaks)| streaks.keys().map(move |namespace| (pool.as_str(), namespace.as_str())))
            .filter(move |(pool, namespace)| self.unused_backoff(pool, namespace).is_some_and(|(_, until)| now < until))
    }

    /// Whether a node that is empty now has served the pods that it was provisioned for, as when short jobs have ended.
    pub fn has_served(&self, trial: &NodeUsageCheck) -> bool {
        trial.had_pod && !self.cluster.unbound_pods().any(|pod| trial.bought_for.shapes.contains_key(&pod.shape))
    }

    pub(crate) fn begin_trial(&mut self, purchase: Purchase, node: &str, at: EventPosition) {
        let Purchase { spec: buy, bought_for, .. } = purchase;
        if buy.purpose == Purpose::Pods {
            let (since, had_pod) = (at.now, bought_for.any_pod_bound);
            let trial = NodeUsageCheck { pool: buy.pool, node_pool: buy.node_pool, since, bought_for, had_pod };
            self.provisioning.trials.open.insert(node.to_owned(), trial);
        }
    }

    pub(crate) fn track_trial(&mut self, pod: &Pod, at: EventPosition) {
        if let Some(purchase) =
            pod.node().and_then(|_| self.provisioning.purchases.get_mut(self.provisioning.reserved.get(&pod.key)?))
        {
            purchase.bought_for.any_pod_bound = true;
        }
        let Some(trial) = pod.node().and_then(|node| self.provisioning.trials.open.get_mut(node)) else { return };
        let Some(shape) = self.cluster.shape(pod.shape).filter(|shape| shape.role == PodRole::Workload) else { return };
        trial.had_pod = true;
        // A pod of negative priority reserves capacity for others, and is meant to be preempted.
        if pod.preempted && shape.priority >= 0 && trial.bought_for.shapes.contains_key(&pod.shape) {
            let bought = trial.bought_for.at;
            self.forget_old_streaks(at);
            self.provisioning.trials.preempted.entry(pod.shape).or_default().extend(bought, at.now);
        }
    }

    pub(crate) fn on_trial_over(&mut self, node: &str, used: bool, at: EventPosition) {
        let Some(NodeUsageCheck { pool, since, bought_for, .. }) = self.provisioning.trials.open.remove(node) else {
            return;
        };
        if since + self.periods(Role::Sizer).trial() <= at.now {
            self.forget_labels_not_gained(&pool, node);
        }
        self.forget_old_streaks(at);
        let NodeUsageChecks { unused, preempted, .. } = &mut self.provisioning.trials;
        let streaks = unused.entry(pool).or_default();
        for (shape, namespace) in bought_for.shapes {
            if used {
                streaks.retain(|other, streak| *other != namespace || bought_for.at < streak.bought);
                preempted.retain(|other, streak| *other != shape || bought_for.at < streak.failed);
            } else {
                streaks.entry(namespace).or_default().extend(bought_for.at, at.now);
            }
        }
    }

    /// A new node that someone else deletes counts as unused.
    pub(crate) fn end_trial_of_deleted_node(&mut self, node: &str, at: EventPosition) {
        let Some(trial) = self.provisioning.trials.open.get(node) else { return };
        let scaled_down = self.terminations().any(|(_, termination)| termination.candidate.name() == node);
        self.on_trial_over(node, scaled_down && self.has_served(trial), at);
    }

    /// A change to a pool is taken as the operator's fix for whatever was wrong with it.
    pub(crate) fn reset_pool_history(&mut self, pool: &str) {
        self.provisioning.trials.unused.remove(pool);
        self.cloud.forget_never_joined(pool);
        self.inventory.gained_labels.remove(pool);
    }

    fn forget_old_streaks(&mut self, at: EventPosition) {
        // Longer than the longest backoff and the trial after it, so that only a loop keeps a streak going.
        let reset_period = self.periods(Role::Sizer).initial_backoff.times(12);
        self.provisioning.trials.preempted.retain(|_, streak| at.now < streak.failed + reset_period);
        self.provisioning.trials.unused.retain(|_, streaks| {
            streaks.retain(|_, streak| at.now < streak.failed + reset_period);
            !streaks.is_empty()
        });
    }
}
