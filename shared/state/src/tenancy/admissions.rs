//! The pods that are passing the scheduling gate, the credit service and the tenant scheduler.

use std::collections::{BTreeMap, BTreeSet};

use loadline_types::{Key, PendingCause, Placement, Pod, PodShape, ShapeId, Timestamp};
use serde::{Deserialize, Serialize};

use super::{Estimate, PodCondition, workload_peaks::PodState};

/// The pods of one shape that have no node.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
pub struct Queue {
    /// The gated pods, oldest first.
    #[serde(rename = "held")]
    pub gated: BTreeSet<(Timestamp, Key)>,
    /// The gated pods that have had no Kubernetes Event with the reason yet.
    #[serde(rename = "untold")]
    pub unnotified: BTreeSet<Key>,
    pub wait: Option<PendingCause>,
    /// How many pods are past the gate.
    #[serde(rename = "loose")]
    pub ungated: i64,
    /// What one pod is taken to cost an hour, once that has been worked out.
    pub price: Option<Estimate>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub enum Admission {
    Asking,
    /// The pod's credits are granted.
    Cleared,
    /// The pod is admitted, and its scheduling gate is being removed.
    #[serde(rename = "Lifting")]
    Ungating,
    Binding(String),
    /// The gate is removed, and pod-observer has yet to show it.
    #[serde(rename = "Lifted")]
    Ungated,
    Bound(String),
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
pub struct Admissions {
    pub queues: BTreeMap<ShapeId, Queue>,
    /// The shapes that have pods at the gate.
    pub gated: BTreeSet<ShapeId>,
    #[serde(rename = "tickets")]
    pub by_pod: BTreeMap<Key, Admission>,
    /// Pods for the tenant scheduler to place.
    pub fresh: BTreeSet<Key>,
    /// Pods that the tenant scheduler could not place.
    pub parked: BTreeMap<Key, PodCondition>,
    /// The condition that is still to be written in each pod's status.
    pub marks: BTreeMap<Key, PodCondition>,
    /// Pods whose last credit check failed, and why.
    pub refused: BTreeMap<Key, String>,
    /// How often each pod's binding has been refused.
    #[serde(rename = "bounced")]
    pub(super) failed_bindings: BTreeMap<Key, u32>,
    #[serde(rename = "resting")]
    backoff_until: BTreeMap<Key, Timestamp>,
    /// When each pod that is in backoff is tried again.
    pub wakes: BTreeSet<(Timestamp, Key)>,
    /// The last message that could have made room for a pod in `parked`.
    #[serde(rename = "stirred")]
    pub capacity_changed_seq: u64,
    /// Up to which message, and when, the parked pods were last tried.
    pub tried: (u64, Timestamp),
}

impl Admissions {
    /// Adds a pod that has no node to the queues, or with a `sign` of -1, removes it.
    pub(super) fn count(&mut self, pod: &Pod, shape: &PodShape, sign: i64) -> PodState {
        let (key, admission) = (&pod.key, self.by_pod.get(&pod.key));
        let in_backoff = self.backoff_until.contains_key(key);
        let at_gate = pod.budget_gated && admission.is_none();
        if pod.terminating.is_some() || at_gate && in_backoff {
            return PodState::Uncounted;
        }
        let queue = self.queues.entry(pod.shape).or_default();
        if !at_gate {
            queue.ungated += sign;
        } else if sign > 0 {
            queue.gated.insert((pod.created, key.clone()));
            queue.unnotified.insert(key.clone());
            self.gated.insert(pod.shape);
        } else {
            queue.gated.remove(&(pod.created, key.clone()));
            queue.unnotified.remove(key);
            if queue.gated.is_empty() {
                self.gated.remove(&pod.shape);
            }
        }
        if shape.tenant_scheduled {
            let due =
                !in_backoff && !self.parked.contains_key(key) && matches!(admission, None | Some(Admission::Cleared));
            if sign > 0 && due && pod.placement != Placement::Gated {
                self.fresh.insert(key.clone());
            } else {
                self.fresh.remove(key);
            }
        }
        if at_gate { PodState::Uncounted } else { PodState::Unbound }
    }

    /// Call it only after a pod's change is complete, so that the queue keeps its price meanwhile.
    pub(super) fn drop_queue_if_empty(&mut self, shape: ShapeId) {
        if self.queues.get(&shape).is_some_and(|queue| queue.ungated == 0 && queue.gated.is_empty()) {
            self.queues.remove(&shape);
        }
    }

    /// The pod has got past the gate, has a node, or is gone.
    pub(super) fn forget(&mut self, pod: &Key) {
        self.by_pod.remove(pod);
        self.parked.remove(pod);
        self.marks.remove(pod);
        self.failed_bindings.remove(pod);
        self.refused.remove(pod);
        self.end_backoff(pod);
    }

    pub(super) fn end_backoff(&mut self, pod: &Key) {
        if let Some(until) = self.backoff_until.remove(pod) {
            self.wakes.remove(&(until, pod.clone()));
        }
    }

    pub(super) fn start_backoff(&mut self, pod: &Key, until: Timestamp) {
        self.by_pod.remove(pod);
        self.end_backoff(pod);
        self.backoff_until.insert(pod.clone(), until);
        self.wakes.insert((until, pod.clone()));
    }

    pub(super) fn set_admission(&mut self, pod: &Key, admission: Admission) {
        self.parked.remove(pod);
        self.marks.remove(pod);
        self.by_pod.insert(pod.clone(), admission);
    }

    /// Whether the pod has an admission that `accepts` is true of.
    pub(super) fn has_admission(&self, pod: &Pod, accepts: impl Fn(&Admission) -> bool) -> bool {
        self.by_pod.get(&pod.key).is_some_and(accepts)
    }

    /// Whether neither an ungating nor a binding has been decided on for the pod.
    pub(super) fn is_undecided(&self, pod: &Pod) -> bool {
        !self.has_admission(pod, |admission| !matches!(admission, Admission::Asking | Admission::Cleared))
    }
}
