//! The answer that each pending pod has: a purchase, a reason, or none yet.

use loadline_types::{Key, Pod, Timestamp, Wait, Workload};

use super::{Arrival, Explained};
use crate::{Role, State, event::At};

impl State {
    pub(crate) fn track_pod(&mut self, pod: &Pod, at: At) {
        self.follow_trial(pod, at);
        let same = |known: &Pod| known.uid == pod.uid && known.shape == pod.shape && known.waiting_since().is_some();
        if pod.waiting_since().is_some() && self.cluster.pod(&pod.key).is_some_and(same) {
            return;
        }
        self.stop_waiting(&pod.key);
        if pod.waiting_since().is_some() {
            self.provisioning.unplanned_pods.insert(pod.key.clone(), Arrival { at: at.now, seq: at.seq });
        }
    }

    pub(crate) fn stop_waiting(&mut self, pod: &Key) {
        self.unanswer(pod);
        self.provisioning.landing_backoff.remove(pod);
    }

    /// Takes back whatever answer a pod had.
    pub(crate) fn unanswer(&mut self, pod: &Key) {
        self.provisioning.unplanned_pods.remove(pod);
        self.provisioning.pending_reasons.remove(pod);
        if let Some(purchase) =
            self.provisioning.reserved.remove(pod).and_then(|id| self.provisioning.purchases.get_mut(&id))
        {
            purchase.buy.pods.remove(pod);
        }
    }

    /// Has a pod planned again at once, with no batch to wait for.
    pub(crate) fn ask_again(&mut self, pod: &Key) {
        self.unanswer(pod);
        self.provisioning.unplanned_pods.insert(pod.clone(), Arrival { at: Timestamp::default(), seq: self.seq });
    }

    /// Has the pods planned again whose reason for waiting may have passed.
    pub(crate) fn reopen(&mut self, passed: impl Fn(&Wait) -> bool) {
        let pods: Vec<Key> = self
            .provisioning
            .pending_reasons
            .iter()
            .filter(|(_, explained)| passed(&explained.wait))
            .map(|(pod, _)| pod.clone())
            .collect();
        pods.iter().for_each(|pod| self.ask_again(pod));
    }

    pub(crate) fn is_waiting(&self, pod: &Key) -> bool {
        self.cluster.pod(pod).is_some_and(|pod| pod.waiting_since().is_some())
    }

    pub(crate) fn explain(&mut self, pods: &[Key], wait: &Wait, at: At) {
        let pods: Vec<Key> = pods.iter().filter(|pod| self.is_waiting(pod)).cloned().collect();
        for pod in &pods {
            let known = self.provisioning.pending_reasons.get(pod).filter(|known| known.wait.reason == wait.reason);
            let since = known.map_or(at.now, |known| known.since);
            self.unanswer(pod);
            self.provisioning.pending_reasons.insert(pod.clone(), Explained { wait: wait.clone(), since });
        }
        self.notice_wait(pods, wait);
    }

    /// An owner that has just asked for more pods keeps the batch open for them.
    pub(crate) fn track_growth(&mut self, workload: &Workload, at: At) {
        let before = self.cluster.workloads.get(&workload.id).map_or(0, |known| known.desired);
        if workload.desired > before && !workload.one_by_one {
            let longest = self.periods(Role::Sizer).batch_max;
            self.provisioning.growing.retain(|_, since| at.now < *since + longest);
            self.provisioning.growing.insert(workload.id.clone(), at.now);
        }
    }

    /// Once nothing is wanted, plans need no longer keep within what the gate said was left.
    pub(crate) fn end_cap_if_idle(&mut self) {
        let is_idle = self.provisioning.unplanned_pods.is_empty()
            && self.provisioning.pending_reasons.is_empty()
            && self.provisioning.purchases.is_empty();
        if self.provisioning.capped && is_idle && self.cluster.pools.values().all(|pool| pool.min_nodes == 0) {
            self.provisioning.capped = false;
        }
    }
}
