//! Pods on their way past the gate, the credit service and the tenant scheduler.

use std::collections::{BTreeMap, BTreeSet};

use loadline_types::{Key, Money, Period, Placement, Pod, Shape, ShapeId, Timestamp, Wait};
use serde::{Deserialize, Serialize};

use super::{Answer, Mark, PodRef, TenancyEvent, workload_peaks::Place};
use crate::{Role, State, event::At};

/// Long enough for the journal to show why a binding failed.
const AFTER_FAILED_BINDING: Period = Period::secs(1);

/// The pods of one shape that have no node.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
pub struct Queue {
    /// At the gate, oldest first.
    pub held: BTreeSet<(Timestamp, Key)>,
    /// Those of them that have not been told why.
    pub untold: BTreeSet<Key>,
    pub wait: Option<Wait>,
    /// How many have been let through.
    pub loose: i64,
    /// Once it has been worked out: what one is taken to cost an hour, if any node for it has a price.
    pub price: Option<Estimate>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename = "tenancy.Estimate")]
pub enum Estimate {
    Hourly(Money),
    Unknown,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub enum Admission {
    Asking,
    /// Its credits are granted.
    Cleared,
    Lifting,
    Binding(String),
    /// The call is made, and the observer has yet to show it.
    Lifted,
    Bound(String),
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
pub struct Admissions {
    pub queues: BTreeMap<ShapeId, Queue>,
    /// The shapes that have pods at the gate.
    pub gated: BTreeSet<ShapeId>,
    pub tickets: BTreeMap<Key, Admission>,
    /// Pods for the tenant scheduler to place.
    pub fresh: BTreeSet<Key>,
    /// Those that it could not place.
    pub parked: BTreeMap<Key, Mark>,
    /// What is still to be written in a pod's status.
    pub marks: BTreeMap<Key, Mark>,
    /// Pods whose last credit check failed, and why.
    pub refused: BTreeMap<Key, String>,
    /// How often each pod's binding has been refused.
    bounced: BTreeMap<Key, u32>,
    resting: BTreeMap<Key, Timestamp>,
    /// When each resting pod is tried again.
    pub wakes: BTreeSet<(Timestamp, Key)>,
    /// The last message that could have made room for a parked pod.
    pub stirred: u64,
    /// Up to which message, and when, the parked pods were last tried.
    pub tried: (u64, Timestamp),
}

impl Admissions {
    /// Enters a pod without a node in the lists, or with a `sign` of -1, takes it out.
    pub(super) fn count(&mut self, pod: &Pod, shape: &Shape, sign: i64) -> Place {
        let (key, ticket) = (&pod.key, self.tickets.get(&pod.key));
        let resting = self.resting.contains_key(key);
        let at_gate = pod.budget_gated && ticket.is_none();
        if pod.terminating.is_some() || at_gate && resting {
            return Place::Aside;
        }
        let queue = self.queues.entry(pod.shape).or_default();
        if !at_gate {
            queue.loose += sign;
        } else if sign > 0 {
            queue.held.insert((pod.created, key.clone()));
            queue.untold.insert(key.clone());
            self.gated.insert(pod.shape);
        } else {
            queue.held.remove(&(pod.created, key.clone()));
            queue.untold.remove(key);
            if queue.held.is_empty() {
                self.gated.remove(&pod.shape);
            }
        }
        if shape.tenant_scheduled {
            let due = !resting && !self.parked.contains_key(key) && matches!(ticket, None | Some(Admission::Cleared));
            if sign > 0 && due && pod.placement != Placement::Gated {
                self.fresh.insert(key.clone());
            } else {
                self.fresh.remove(key);
            }
        }
        if at_gate { Place::Aside } else { Place::Loose }
    }

    /// Only after a pod's change is complete, so that its queue keeps its price meanwhile.
    pub(super) fn tidy(&mut self, shape: ShapeId) {
        if self.queues.get(&shape).is_some_and(|queue| queue.loose == 0 && queue.held.is_empty()) {
            self.queues.remove(&shape);
        }
    }

    /// The pod has got past the gate, has a node, or is gone.
    pub(super) fn forget(&mut self, pod: &Key) {
        self.tickets.remove(pod);
        self.parked.remove(pod);
        self.marks.remove(pod);
        self.bounced.remove(pod);
        self.refused.remove(pod);
        self.wake(pod);
    }

    fn wake(&mut self, pod: &Key) {
        if let Some(until) = self.resting.remove(pod) {
            self.wakes.remove(&(until, pod.clone()));
        }
    }

    fn rest(&mut self, pod: &Key, until: Timestamp) {
        self.tickets.remove(pod);
        self.wake(pod);
        self.resting.insert(pod.clone(), until);
        self.wakes.insert((until, pod.clone()));
    }

    fn issue(&mut self, pod: &Key, ticket: Admission) {
        self.parked.remove(pod);
        self.marks.remove(pod);
        self.tickets.insert(pod.clone(), ticket);
    }

    /// Whether the pod had a ticket that `from` accepts.
    fn has(&self, pod: &Pod, from: impl Fn(&Admission) -> bool) -> bool {
        self.tickets.get(&pod.key).is_some_and(from)
    }

    /// Whether no call has been decided on for the pod.
    fn is_open(&self, pod: &Pod) -> bool {
        !self.has(pod, |ticket| !matches!(ticket, Admission::Asking | Admission::Cleared))
    }
}

impl State {
    /// Changes how each of these pods stands, if it is still that pod and has no node.
    fn restand(&mut self, pods: &[PodRef], mut change: impl FnMut(&mut Admissions, &Pod)) {
        for PodRef { key, uid } in pods {
            let pod = self.cluster.pod(key).filter(|pod| pod.uid == *uid && pod.node().is_none());
            let Some(pod) = pod.filter(|pod| pod.terminating.is_none()) else { continue };
            self.tenancy.count_pod(&self.cluster, pod, -1, false);
            change(&mut self.tenancy.admissions, pod);
            self.tenancy.count_pod(&self.cluster, pod, 1, false);
            self.tenancy.admissions.tidy(pod.shape);
        }
    }

    pub(crate) fn apply_tenancy(&mut self, event: &TenancyEvent, at: At) {
        match event {
            TenancyEvent::Priced { shape, price } => {
                self.tenancy.admissions.queues.entry(*shape).and_modify(|queue| queue.price = Some(*price));
            }
            TenancyEvent::HeldBack { shape, wait, .. } => self.held_back(*shape, wait),
            TenancyEvent::Asking { pods, .. } => self.restand(pods, |all, pod| {
                if !all.tickets.contains_key(&pod.key) {
                    all.issue(&pod.key, Admission::Asking);
                }
            }),
            TenancyEvent::Answered { pods, answer, .. } => self.answered(pods, answer, at),
            TenancyEvent::Admitted { pods, .. } => self.restand(pods, |all, pod| {
                if pod.budget_gated && all.is_open(pod) {
                    all.issue(&pod.key, Admission::Lifting);
                }
            }),
            TenancyEvent::Ungated { pods } => self.restand(pods, |all, pod| {
                if all.has(pod, |ticket| *ticket == Admission::Lifting) {
                    all.issue(&pod.key, Admission::Lifted);
                }
            }),
            TenancyEvent::Assigned { node, pods } => self.restand(pods, |all, pod| {
                if !pod.budget_gated && all.is_open(pod) {
                    all.issue(&pod.key, Admission::Binding(node.clone()));
                }
            }),
            TenancyEvent::Bound { node, pods } => self.restand(pods, |all, pod| {
                if all.has(pod, |ticket| matches!(ticket, Admission::Binding(_))) {
                    all.issue(&pod.key, Admission::Bound(node.clone()));
                }
            }),
            TenancyEvent::NotBound { node, pods, why } => {
                self.not_bound(pods, &format!("It cannot be bound to {node}: {why}"), at)
            }
            TenancyEvent::Parked { pods, mark } => self.parked(pods, mark),
            TenancyEvent::Marked { pods, mark } => self.restand(pods, |all, pod| {
                if all.marks.get(&pod.key) == Some(mark) {
                    all.marks.remove(&pod.key);
                }
            }),
            TenancyEvent::Tried { read } => self.tenancy.admissions.tried = (*read, at.now),
            TenancyEvent::Rested { pods } => self.restand(pods, |all, pod| all.wake(&pod.key)),
            TenancyEvent::Excused { tenant, pods, why, .. } => {
                self.tenancy.ledger.account(tenant).baseline.excused = true;
                self.notice_pods(pods.clone(), "BudgetException", why, true);
            }
            TenancyEvent::WebhookChecked { registered } => self.tenancy.webhook_registered = *registered,
            TenancyEvent::Warned { .. } | TenancyEvent::FailedOpen { .. } => {}
        }
    }

    /// One refusal may be a lost race. After more, the pod is told, and tried ever more slowly.
    fn not_bound(&mut self, pods: &[PodRef], why: &str, at: At) {
        let mut untold = Vec::new();
        self.restand(pods, |all, pod| {
            if all.has(pod, |ticket| matches!(ticket, Admission::Binding(_))) {
                let before = all.bounced.get(&pod.key).copied().unwrap_or(0);
                all.bounced.insert(pod.key.clone(), before.saturating_add(1));
                all.rest(&pod.key, at.now + AFTER_FAILED_BINDING.times(1 << before.min(6)));
                untold.extend((before == 1).then(|| pod.key.clone()));
            }
        });
        self.notice_pods(untold, "FailedScheduling", why, true);
    }

    fn held_back(&mut self, shape: ShapeId, wait: &Wait) {
        let Some(queue) = self.tenancy.admissions.queues.get_mut(&shape) else { return };
        let mut pods = std::mem::take(&mut queue.untold);
        if queue.wait.replace(wait.clone()).is_some_and(|known| known.reason != wait.reason) {
            pods.extend(queue.held.iter().map(|(_, pod)| pod.clone()));
        }
        self.notice_pods(pods, &format!("{:?}", wait.reason), &format!("This pod is held: {}", wait.detail), true);
    }

    fn answered(&mut self, pods: &[PodRef], answer: &Answer, at: At) {
        let retry = self.settings(Role::QuotaGate).credits.map(|policy| policy.retry).unwrap_or_default();
        let (refusal, mut untold) = (answer.refusal(), Vec::new());
        self.restand(pods, |all, pod| match &refusal {
            _ if !all.has(pod, |ticket| *ticket == Admission::Asking) => {}
            None => {
                all.refused.remove(&pod.key);
                all.issue(&pod.key, Admission::Cleared);
            }
            Some(why) => {
                all.rest(&pod.key, at.now + retry);
                if all.refused.insert(pod.key.clone(), why.clone()).as_ref() != Some(why) {
                    untold.push(pod.key.clone());
                    // It takes the place of `Unschedulable`, so that no node is bought for the pod.
                    all.marks
                        .extend((!pod.budget_gated).then(|| (pod.key.clone(), Mark::new(Mark::CREDITS_REFUSED, why))));
                }
            }
        });
        self.notice_pods(untold, Mark::CREDITS_REFUSED, &refusal.unwrap_or_default(), true);
    }

    fn parked(&mut self, pods: &[PodRef], mark: &Mark) {
        let mut untold = Vec::new();
        self.restand(pods, |all, pod| {
            if !pod.budget_gated && all.is_open(pod) {
                all.tickets.remove(&pod.key);
                if all.parked.insert(pod.key.clone(), mark.clone()).as_ref() != Some(mark) {
                    all.marks.insert(pod.key.clone(), mark.clone());
                    untold.push(pod.key.clone());
                }
            }
        });
        self.notice_pods(untold, "FailedScheduling", &mark.message, true);
    }
}
