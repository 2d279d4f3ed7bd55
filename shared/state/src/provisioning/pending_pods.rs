//! Tracks each pending pod: it has a purchase, a reason to wait, or no plan yet.

use loadline_types::{Key, PendingCause, Pod, Timestamp, Workload};

use super::{PendingReason, UnplannedSince};
use crate::{Role, State, event::EventPosition};

impl State {
    pub(crate) fn track_pod(&mut self, known: Option<&Pod>, pod: &Pod, at: EventPosition) {
        self.track_trial(pod, at);
        let same = |known: &Pod| known.uid == pod.uid && known.shape == pod.shape && known.pending_since().is_some();
        if pod.pending_since().is_some() && known.is_some_and(same) {
            return;
        }
        self.forget_pending_pod(&pod.key);
        if pod.pending_since().is_some() {
            self.provisioning.unplanned_pods.insert(pod.key.clone(), UnplannedSince { at: at.now, seq: at.seq });
        }
    }

    pub(crate) fn forget_pending_pod(&mut self, pod: &Key) {
        self.clear_pod_plan(pod);
        self.provisioning.landing_backoff.remove(pod);
    }

    /// Drops the pod's reservation or its reason to wait, and takes it off the unplanned pods.
    pub(crate) fn clear_pod_plan(&mut self, pod: &Key) {
        self.provisioning.unplanned_pods.remove(pod);
        self.provisioning.pending_reasons.remove(pod);
        if let Some(purchase) =
            self.provisioning.reserved.remove(pod).and_then(|id| self.provisioning.purchases.get_mut(&id))
        {
            purchase.spec.pods.remove(pod);
        }
    }

    /// Queues a pod to be planned again at once, with no batch to wait for.
    pub(crate) fn replan_pod(&mut self, pod: &Key) {
        self.clear_pod_plan(pod);
        self.provisioning
            .unplanned_pods
            .insert(pod.clone(), UnplannedSince { at: Timestamp::default(), seq: self.seq });
    }

    /// Queues the pods to be planned again whose reason to wait may have passed.
    pub(crate) fn replan_pods_if(&mut self, may_have_passed: impl Fn(&PendingCause) -> bool) {
        let pods: Vec<Key> = self
            .provisioning
            .pending_reasons
            .iter()
            .filter(|(_, reason)| may_have_passed(&reason.wait))
            .map(|(pod, _)| pod.clone())
            .collect();
        pods.iter().for_each(|pod| self.replan_pod(pod));
    }

    pub(crate) fn is_pending(&self, pod: &Key) -> bool {
        self.cluster.pod(pod).is_some_and(|pod| pod.pending_since().is_some())
    }

    pub(crate) fn on_pending(&mut self, pods: &[Key], wait: &PendingCause, at: EventPosition) {
        let pods: Vec<Key> = pods.iter().filter(|pod| self.is_pending(pod)).cloned().collect();
        for pod in &pods {
            let known = self.provisioning.pending_reasons.get(pod).filter(|known| known.wait.reason == wait.reason);
            let since = known.map_or(at.now, |known| known.since);
            self.clear_pod_plan(pod);
            self.provisioning.pending_reasons.insert(pod.clone(), PendingReason { wait: wait.clone(), since });
        }
        self.queue_pending_event(pods, wait);
    }

    /// An owner that has just asked for more pods keeps the batch open for them.
    pub(crate) fn track_growth(&mut self, workload: &Workload, at: EventPosition) {
        let before = self.cluster.workloads.get(&workload.id).map_or(0, |known| known.desired);
        if workload.desired > before && !workload.one_by_one {
            let longest = self.periods(Role::Sizer).batch_max;
            self.provisioning.growing.retain(|_, since| at.now < *since + longest);
            self.provisioning.growing.insert(workload.id.clone(), at.now);
        }
    }

    /// Once no node is needed, plans no longer have to keep within the money that quota-gate said was left.
    pub(crate) fn clear_cost_cap_if_idle(&mut self) {
        let is_idle = self.provisioning.unplanned_pods.is_empty()
            && self.provisioning.pending_reasons.is_empty()
            && self.provisioning.purchases.is_empty();
        if self.provisioning.capped && is_idle && self.cluster.pools.values().all(|pool| pool.min_nodes == 0) {
            self.provisioning.capped = false;
        }
    }
}
