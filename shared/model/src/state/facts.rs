//! Folding what the observers report, and telling how far it can be trusted.

use serde::{Deserialize, Serialize};

use super::{At, Explained, State};
use crate::{Key, Kind, Node, Object, Pod, Role, Timestamp, Wait, WaitReason, snapshot::Machines};

/// When, and in which message, a pod came to need an answer.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Arrival {
    pub at: Timestamp,
    pub seq: u64,
}

impl State {
    /// Until when an observer's facts can be trusted; `None` while it has not listed everything.
    pub fn fresh_until(&self, observer: Role) -> Option<Timestamp> {
        let kinds = if observer == Role::NodeHealth { Kind::OF_NODES } else { Kind::OF_PODS };
        let writer = self.writers.get(&observer)?;
        // A journal of format 1 lists no Deployments. No observer says `Alive` before it has listed all that it watches.
        let complete = kinds.iter().all(|kind| *kind == Kind::Deployment || writer.listed.contains(kind));
        writer.alive.filter(|_| complete).map(|alive| alive + writer.settings.periods.stale)
    }

    /// Until when both observers' facts can be trusted.
    pub fn all_fresh_until(&self) -> Option<Timestamp> {
        Some(self.fresh_until(Role::PodObserver)?.min(self.fresh_until(Role::NodeHealth)?))
    }

    pub(super) fn seen(&mut self, object: &Object, at: At) {
        match object {
            Object::Pod(pod) => self.track_pod(pod, at),
            Object::Node(node) => self.track_node(node, at),
            Object::Namespace(namespace) if namespace.name == crate::keys::PAUSE_NAMESPACE => {
                self.reopen(|wait| wait.reason == WaitReason::Paused);
                // So that their taints are lifted, and their waits begin anew afterwards.
                if namespace.pause.is_some_and(|pause| pause.until.is_none_or(|until| at.now < until)) {
                    self.unneeded.clear();
                }
            }
            Object::NodeDrivers(drivers) => self.market.attach_limits.extend(drivers.limits.clone()),
            Object::Workload(workload) => {
                let before = self.cluster.workloads.get(&workload.id).map_or(0, |known| known.desired);
                let listed =
                    self.writers.get(&at.role).is_some_and(|writer| writer.listed.contains(&object.identity().0));
                if listed && workload.desired > before && !workload.one_by_one {
                    let longest = self.periods(Role::Sizer).batch_max;
                    self.growing.retain(|_, since| at.now < *since + longest);
                    self.growing.insert(workload.id.clone(), at.now);
                }
            }
            Object::Pool(pool)
                if self.cluster.pools.get(&pool.name).is_none_or(|known| known.generation != pool.generation) =>
            {
                self.forget_rehearsals();
                self.forget_lessons_of(&pool.name);
                self.reopen(|wait| wait.reason == WaitReason::NoMatchingPool);
            }
            _ => {}
        }
        self.cluster.insert(object.clone());
    }

    pub(super) fn gone(&mut self, kind: Kind, name: &str, at: At) {
        match kind {
            Kind::Pod => {
                self.released.remove(&name.into());
                self.stop_waiting(&name.into());
            }
            Kind::Node => self.node_gone(name, at),
            Kind::Pool => {
                self.forget_rehearsals();
                self.forget_lessons_of(name);
                self.last_purchase.remove(name);
                self.breakers.remove(name);
                self.last_removal.remove(name);
            }
            _ => {}
        }
        self.cluster.remove(kind, name);
    }

    fn track_pod(&mut self, pod: &Pod, at: At) {
        self.follow_trial(pod, at);
        match pod.node().filter(|_| pod.released && pod.terminating.is_none()) {
            Some(node) => self.released.insert(pod.key.clone(), node.to_owned()),
            None => self.released.remove(&pod.key),
        };
        let same = |known: &Pod| known.uid == pod.uid && known.shape == pod.shape && known.waiting_since().is_some();
        if pod.waiting_since().is_some() && self.cluster.pod(&pod.key).is_some_and(same) {
            return;
        }
        self.stop_waiting(&pod.key);
        if pod.waiting_since().is_some() {
            self.unanswered.insert(pod.key.clone(), Arrival { at: at.now, seq: at.seq });
        }
    }

    /// A node says what it has to give as soon as it registers.
    fn track_node(&mut self, node: &Node, at: At) {
        self.track_health(node);
        self.learn_gained_labels(node, at);
        if !self.cloud.abandoned.is_empty()
            && self.cluster.nodes.get(&node.name).is_none_or(|known| known.provider_id != node.provider_id)
            && let Some((_, machine)) = Machines::new(&self.market).of(node)
        {
            self.cloud.abandoned.remove(&machine.id);
        }
        let known = self.cluster.nodes.get(&node.name);
        if known.is_none_or(|known| known.allocatable != node.allocatable) {
            self.market.learn(node);
        }
    }

    fn stop_waiting(&mut self, pod: &Key) {
        self.unanswer(pod);
        self.misses.remove(pod);
    }

    /// Takes back whatever answer a pod had.
    pub(super) fn unanswer(&mut self, pod: &Key) {
        self.unanswered.remove(pod);
        self.waits.remove(pod);
        if let Some(purchase) = self.reserved.remove(pod).and_then(|id| self.purchases.get_mut(&id)) {
            purchase.buy.pods.remove(pod);
        }
    }

    /// Has a pod planned again at once, with no batch to wait for.
    pub(super) fn ask_again(&mut self, pod: &Key) {
        self.unanswer(pod);
        self.unanswered.insert(pod.clone(), Arrival { at: Timestamp::default(), seq: self.seq });
    }

    /// Has the pods planned again whose reason for waiting may have passed.
    pub(crate) fn reopen(&mut self, passed: impl Fn(&Wait) -> bool) {
        let pods: Vec<Key> =
            self.waits.iter().filter(|(_, explained)| passed(&explained.wait)).map(|(pod, _)| pod.clone()).collect();
        pods.iter().for_each(|pod| self.ask_again(pod));
    }

    pub(super) fn is_waiting(&self, pod: &Key) -> bool {
        self.cluster.pod(pod).is_some_and(|pod| pod.waiting_since().is_some())
    }

    pub(super) fn explain(&mut self, pods: &[Key], wait: &Wait, at: At) {
        let pods: Vec<Key> = pods.iter().filter(|pod| self.is_waiting(pod)).cloned().collect();
        for pod in &pods {
            let known = self.waits.get(pod).filter(|known| known.wait.reason == wait.reason);
            let since = known.map_or(at.now, |known| known.since);
            self.unanswer(pod);
            self.waits.insert(pod.clone(), Explained { wait: wait.clone(), since });
        }
        self.notice_wait(pods, wait);
    }
}
