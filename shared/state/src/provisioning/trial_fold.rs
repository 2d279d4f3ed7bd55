//! Judges whether each new node is used.

use loadline_types::{Pod, PodRole, ShapeId, Timestamp};

use super::{Purchase, Purpose, Trial, Trials};
use crate::{Role, State, event::At};

/// A surplus node or two come of ordinary changes in load.
const FREE_UNUSED_ROUNDS: u32 = 2;
/// One wrong estimate explains the first.
const FREE_PREEMPTED_ROUNDS: u32 = 1;

impl State {
    pub fn unused_backoff(&self, pool: &str, namespace: &str) -> Option<(u32, Timestamp)> {
        self.provisioning
            .trials
            .unused
            .get(pool)?
            .get(namespace)?
            .backoff(FREE_UNUSED_ROUNDS, self.periods(Role::Sizer).set_aside)
    }

    pub fn preempted_backoff(&self, shape: ShapeId) -> Option<(u32, Timestamp)> {
        self.provisioning
            .trials
            .preempted
            .get(&shape)?
            .backoff(FREE_PREEMPTED_ROUNDS, self.periods(Role::Sizer).set_aside)
    }

    /// Each pool whose circuit breaker is open, with the namespace that it is open for.
    pub fn slowed_pools(&self, now: Timestamp) -> impl Iterator<Item = (&str, &str)> {
        let all = self.provisioning.trials.unused.iter();
        all.flat_map(|(pool, streaks)| streaks.keys().map(move |namespace| (pool.as_str(), namespace.as_str())))
            .filter(move |(pool, namespace)| self.unused_backoff(pool, namespace).is_some_and(|(_, until)| now < until))
    }

    /// Whether a node that is empty now has done what it was bought for, as it has when short jobs have ended.
    pub fn has_served(&self, trial: &Trial) -> bool {
        trial.had_pod && !self.cluster.unbound_pods().any(|pod| trial.bought_for.shapes.contains_key(&pod.shape))
    }

    pub(crate) fn begin_trial(&mut self, purchase: Purchase, node: &str, at: At) {
        let Purchase { buy, bought_for, .. } = purchase;
        if buy.purpose == Purpose::Pods {
            let (since, had_pod) = (at.now, bought_for.one_is_bound);
            let trial = Trial { pool: buy.pool, node_pool: buy.node_pool, since, bought_for, had_pod };
            self.provisioning.trials.open.insert(node.to_owned(), trial);
        }
    }

    pub(crate) fn follow_trial(&mut self, pod: &Pod, at: At) {
        if let Some(purchase) =
            pod.node().and_then(|_| self.provisioning.purchases.get_mut(self.provisioning.reserved.get(&pod.key)?))
        {
            purchase.bought_for.one_is_bound = true;
        }
        let Some(trial) = pod.node().and_then(|node| self.provisioning.trials.open.get_mut(node)) else { return };
        let Some(shape) = self.cluster.shape(pod.shape).filter(|shape| shape.role == PodRole::Ordinary) else { return };
        trial.had_pod = true;
        // A pod of negative priority holds room for others, and is meant to be preempted.
        if pod.preempted && shape.priority >= 0 && trial.bought_for.shapes.contains_key(&pod.shape) {
            let bought = trial.bought_for.at;
            self.forget_old_streaks(at);
            self.provisioning.trials.preempted.entry(pod.shape).or_default().extend(bought, at.now);
        }
    }

    pub(crate) fn end_trial(&mut self, node: &str, used: bool, at: At) {
        let Some(Trial { pool, since, bought_for, .. }) = self.provisioning.trials.open.remove(node) else { return };
        if since + self.periods(Role::Sizer).trial() <= at.now {
            self.forget_labels_not_gained(&pool, node);
        }
        self.forget_old_streaks(at);
        let Trials { unused, preempted, .. } = &mut self.provisioning.trials;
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

    /// A new node that someone else takes away was bought in vain.
    pub(crate) fn end_trial_of_gone(&mut self, node: &str, at: At) {
        let Some(trial) = self.provisioning.trials.open.get(node) else { return };
        let scaled_down = self.terminations().any(|(_, termination)| termination.candidate.name() == node);
        self.end_trial(node, scaled_down && self.has_served(trial), at);
    }

    /// A change to a pool is the operator's answer to whatever was wrong with it.
    pub(crate) fn forget_lessons_of(&mut self, pool: &str) {
        self.provisioning.trials.unused.remove(pool);
        self.cloud.forget_blame(pool);
        self.inventory.gained_labels.remove(pool);
    }

    fn forget_old_streaks(&mut self, at: At) {
        // Longer than the longest back-off and the trial after it, so that only a loop keeps a streak going.
        let calm = self.periods(Role::Sizer).set_aside.times(12);
        self.provisioning.trials.preempted.retain(|_, streak| at.now < streak.failed + calm);
        self.provisioning.trials.unused.retain(|_, streaks| {
            streaks.retain(|_, streak| at.now < streak.failed + calm);
            !streaks.is_empty()
        });
    }
}
