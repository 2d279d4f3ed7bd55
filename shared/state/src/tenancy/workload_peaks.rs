//! How much each workload has been running, which tells a pod that replaces another from one that adds to it.

use std::collections::BTreeMap;

use loadline_types::{Key, Period, PodShape, ShapeId, Timestamp, WorkloadKey, tenant::weight};
use serde::{Deserialize, Serialize};

/// A workload that stays smaller for this long has been scaled down.
pub(super) const PEAK_RETENTION: Period = Period::mins(15);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum PodState {
    Bound,
    /// Past the gate, and without a node.
    Unbound,
    /// Gated, or terminating.
    Uncounted,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub(super) struct PodTotals {
    pub(super) pods: i64,
    pub(super) weight: i64,
}

impl PodTotals {
    pub(super) fn add(&mut self, pods: i64, weight: i64) {
        (self.pods, self.weight) = (self.pods + pods, self.weight.wrapping_add(weight));
    }
}

/// A Deployment with all its ReplicaSets, or any other controller.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub(super) struct WorkloadPeak {
    /// The bound pods and the unbound pods, by the name of their controller.
    #[serde(rename = "members")]
    pub(super) by_controller: BTreeMap<String, [PodTotals; 2]>,
    /// All its pods, wherever they are.
    present: i64,
    /// The most that one controller has run at once, so the surge of a rollout does not raise it.
    peak: PodTotals,
    /// When the workload last changed while it had that many pods.
    changed: Timestamp,
    /// The shape of the pod that was bound last.
    #[serde(default)]
    shape: Option<ShapeId>,
}

impl WorkloadPeak {
    pub(super) fn peak(&self, now: Timestamp) -> PodTotals {
        if self.present >= self.peak.pods || now < self.changed + PEAK_RETENTION {
            return self.peak;
        }
        PodTotals {
            pods: self.present,
            weight: (self.peak.weight / self.peak.pods.max(1)).saturating_mul(self.present),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(transparent)]
pub(super) struct WorkloadPeaks(BTreeMap<WorkloadKey, WorkloadPeak>);

/// The pod's workload, which spans a Deployment's ReplicaSets, and the name of the pod's own controller.
pub(super) fn workload_of(shape: &PodShape) -> Option<(WorkloadKey, &str)> {
    let owner = shape.owner.as_ref()?;
    let hash = shape.labels.get("pod-template-hash").filter(|_| owner.kind == "ReplicaSet");
    let name = hash.and_then(|hash| owner.name.strip_suffix(hash.as_str())).unwrap_or(&owner.name);
    Some((WorkloadKey { kind: owner.kind.clone(), key: Key::new(&shape.namespace, name) }, &owner.name))
}

impl WorkloadPeaks {
    /// `completed` means that the pod has run to its end, so no other pod counts as its replacement.
    pub(super) fn count(&mut self, shape: &PodShape, pod_state: PodState, sign: i64, completed: bool, now: Timestamp) {
        let Some((key, name)) = workload_of(shape) else { return };
        let (workload, weight) = (self.0.entry(key).or_default(), weight(&shape.requests));
        workload.peak = workload.peak(now);
        if workload.present >= workload.peak.pods {
            workload.changed = now;
        }
        workload.present += sign;
        if pod_state == PodState::Uncounted {
            return;
        }
        let controller = workload.by_controller.entry(name.to_owned()).or_default();
        controller[usize::from(pod_state == PodState::Unbound)].add(sign, sign * weight);
        if completed {
            workload.peak.add(-1, -weight);
        }
        let [bound, unbound] = *controller;
        if bound.pods + unbound.pods == 0 {
            workload.by_controller.remove(name);
        }
    }

    pub(super) fn get(&self, key: &WorkloadKey) -> Option<&WorkloadPeak> {
        self.0.get(key)
    }

    pub(super) fn raise_peak(&mut self, key: &WorkloadKey) {
        let Some(WorkloadPeak { by_controller, peak, .. }) = self.0.get_mut(key) else { return };
        for [bound, _] in by_controller.values() {
            *peak = PodTotals { pods: peak.pods.max(bound.pods), weight: peak.weight.max(bound.weight) };
        }
    }

    pub(super) fn note_shape(&mut self, id: ShapeId, shape: &PodShape) {
        if let Some(workload) = workload_of(shape).and_then(|(key, _)| self.0.get_mut(&key)) {
            workload.shape = Some(id);
        }
    }

    /// Whether one more pod of this shape only restores what its workload was running.
    pub(super) fn has_lost(&self, id: ShapeId, shape: &PodShape, now: Timestamp) -> bool {
        workload_of(shape).and_then(|(key, _)| self.0.get(&key)).is_some_and(|workload| {
            let bound: i64 = workload.by_controller.values().map(|[bound, _]| bound.pods).sum();
            workload.shape.is_none_or(|last| last == id) && bound < workload.peak(now).pods
        })
    }

    pub(super) fn forget_deleted(&mut self, now: Timestamp) {
        self.0.retain(|_, workload| workload.present > 0 || now < workload.changed + PEAK_RETENTION);
    }
}
