//! Folds quota-gate's events about budget exceptions, the scheduling gate, credits and the tenant scheduler.

use loadline_types::{PendingCause, Period, Pod, ShapeId};

use super::{Admission, Admissions, Answer, PodCondition, PodRef, TenancyEvent};
use crate::{Role, State, event::EventPosition};

/// Long enough for the journal to show why a binding failed.
const AFTER_FAILED_BINDING: Period = Period::secs(1);

impl State {
    /// Applies `change` to each of these pods that still has the same UID, has no node, and is not terminating.
    fn update_admissions(&mut self, pods: &[PodRef], mut change: impl FnMut(&mut Admissions, &Pod)) {
        for PodRef { key, uid } in pods {
            let pod = self.cluster.pod(key).filter(|pod| pod.uid == *uid && pod.node().is_none());
            let Some(pod) = pod.filter(|pod| pod.terminating.is_none()) else { continue };
            self.tenancy.count_pod(&self.cluster, pod, -1, false);
            change(&mut self.tenancy.admissions, pod);
            self.tenancy.count_pod(&self.cluster, pod, 1, false);
            self.tenancy.admissions.drop_queue_if_empty(pod.shape);
        }
    }

    pub(crate) fn on_tenancy(&mut self, event: &TenancyEvent, at: EventPosition) {
        match event {
            TenancyEvent::Priced { shape, price } => {
                self.tenancy.admissions.queues.entry(*shape).and_modify(|queue| queue.price = Some(*price));
            }
            TenancyEvent::HeldBack { shape, wait, .. } => self.on_held_back(*shape, wait),
            TenancyEvent::Asking { pods, .. } => self.update_admissions(pods, |admissions, pod| {
                if !admissions.by_pod.contains_key(&pod.key) {
                    admissions.set_admission(&pod.key, Admission::Asking);
                }
            }),
            TenancyEvent::Answered { pods, answer, .. } => self.on_answered(pods, answer, at),
            TenancyEvent::Admitted { pods, .. } => self.update_admissions(pods, |admissions, pod| {
                if pod.budget_gated && admissions.is_undecided(pod) {
                    admissions.set_admission(&pod.key, Admission::Ungating);
                }
            }),
            TenancyEvent::Ungated { pods } => self.update_admissions(pods, |admissions, pod| {
                if admissions.has_admission(pod, |admission| *admission == Admission::Ungating) {
                    admissions.set_admission(&pod.key, Admission::Ungated);
                }
            }),
            TenancyEvent::Assigned { node, pods } => self.update_admissions(pods, |admissions, pod| {
                if !pod.budget_gated && admissions.is_undecided(pod) {
                    admissions.set_admission(&pod.key, Admission::Binding(node.clone()));
                }
            }),
            TenancyEvent::Bound { node, pods } => self.update_admissions(pods, |admissions, pod| {
                if admissions.has_admission(pod, |admission| matches!(admission, Admission::Binding(_))) {
                    admissions.set_admission(&pod.key, Admission::Bound(node.clone()));
                }
            }),
            TenancyEvent::NotBound { node, pods, why } => {
                self.on_not_bound(pods, &format!("It cannot be bound to {node}: {why}"), at)
            }
            TenancyEvent::Parked { pods, mark } => self.on_parked(pods, mark),
            TenancyEvent::Marked { pods, mark } => self.update_admissions(pods, |admissions, pod| {
                if admissions.marks.get(&pod.key) == Some(mark) {
                    admissions.marks.remove(&pod.key);
                }
            }),
            TenancyEvent::Tried { read } => self.tenancy.admissions.tried = (*read, at.now),
            TenancyEvent::BackoffExpired { pods } => {
                self.update_admissions(pods, |admissions, pod| admissions.end_backoff(&pod.key))
            }
            TenancyEvent::Excused { tenant, pods, why, .. } => {
                self.tenancy.ledger.account(tenant).baseline.excused = true;
                self.queue_pod_event(pods.clone(), "BudgetException", why, true);
            }
            TenancyEvent::WebhookChecked { registered } => self.tenancy.webhook_registered = *registered,
            TenancyEvent::Warned { .. } | TenancyEvent::FailedOpen { .. } => {}
        }
    }

    /// One refusal may be a lost race. The second gets a Kubernetes Event, and each one doubles the backoff.
    fn on_not_bound(&mut self, pods: &[PodRef], why: &str, at: EventPosition) {
        let mut to_notify = Vec::new();
        self.update_admissions(pods, |admissions, pod| {
            if admissions.has_admission(pod, |admission| matches!(admission, Admission::Binding(_))) {
                let before = admissions.failed_bindings.get(&pod.key).copied().unwrap_or(0);
                admissions.failed_bindings.insert(pod.key.clone(), before.saturating_add(1));
                admissions.start_backoff(&pod.key, at.now + AFTER_FAILED_BINDING.times(1 << before.min(6)));
                to_notify.extend((before == 1).then(|| pod.key.clone()));
            }
        });
        self.queue_pod_event(to_notify, "FailedScheduling", why, true);
    }

    fn on_held_back(&mut self, shape: ShapeId, wait: &PendingCause) {
        let Some(queue) = self.tenancy.admissions.queues.get_mut(&shape) else { return };
        let mut pods = std::mem::take(&mut queue.unnotified);
        if queue.wait.replace(wait.clone()).is_some_and(|known| known.reason != wait.reason) {
            pods.extend(queue.gated.iter().map(|(_, pod)| pod.clone()));
        }
        self.queue_pod_event(pods, &format!("{:?}", wait.reason), &format!("This pod is gated: {}", wait.detail), true);
    }

    fn on_answered(&mut self, pods: &[PodRef], answer: &Answer, at: EventPosition) {
        let retry = self.settings(Role::QuotaGate).credits.map(|policy| policy.retry).unwrap_or_default();
        let (refusal, mut to_notify) = (answer.refusal(), Vec::new());
        self.update_admissions(pods, |admissions, pod| match &refusal {
            _ if !admissions.has_admission(pod, |admission| *admission == Admission::Asking) => {}
            None => {
                admissions.refused.remove(&pod.key);
                admissions.set_admission(&pod.key, Admission::Cleared);
            }
            Some(why) => {
                admissions.start_backoff(&pod.key, at.now + retry);
                if admissions.refused.insert(pod.key.clone(), why.clone()).as_ref() != Some(why) {
                    to_notify.push(pod.key.clone());
                    // This condition replaces `Unschedulable`, so that no node is provisioned for the pod.
                    admissions.marks.extend(
                        (!pod.budget_gated)
                            .then(|| (pod.key.clone(), PodCondition::new(PodCondition::CREDITS_REFUSED, why))),
                    );
                }
            }
        });
        self.queue_pod_event(to_notify, PodCondition::CREDITS_REFUSED, &refusal.unwrap_or_default(), true);
    }

    fn on_parked(&mut self, pods: &[PodRef], mark: &PodCondition) {
        let mut to_notify = Vec::new();
        self.update_admissions(pods, |admissions, pod| {
            if !pod.budget_gated && admissions.is_undecided(pod) {
                admissions.by_pod.remove(&pod.key);
                if admissions.parked.insert(pod.key.clone(), mark.clone()).as_ref() != Some(mark) {
                    admissions.marks.insert(pod.key.clone(), mark.clone());
                    to_notify.push(pod.key.clone());
                }
            }
        });
        self.queue_pod_event(to_notify, "FailedScheduling", &mark.message, true);
    }
}
