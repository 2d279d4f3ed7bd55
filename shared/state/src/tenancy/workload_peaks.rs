//! How much each workload has been running, which tells a pod that replaces another from one that adds to it.

use std::collections::BTreeMap;

use loadline_types::{Key, Period, Shape, ShapeId, Timestamp, WorkloadKey, tenant::weight};
use serde::{Deserialize, Serialize};

/// A workload that stays smaller for this long has been scaled down.
pub(super) const MEMORY: Period = Period::mins(15);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Place {
    Bound,
    /// Let through, and without a node.
    Loose,
    /// Held, or terminating.
    Aside,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub(super) struct Bulk {
    pub(super) pods: i64,
    pub(super) weight: i64,
}

impl Bulk {
    pub(super) fn add(&mut self, pods: i64, weight: i64) {
        (self.pods, self.weight) = (self.pods + pods, self.weight.wrapping_add(weight));
    }
}

/// A Deployment with all its ReplicaSets, or any other controller.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub(super) struct WorkloadPeak {
    /// Bound and loose pods, by the name of their controller.
    pub(super) members: BTreeMap<String, [Bulk; 2]>,
    /// All its pods, wherever they are.
    present: i64,
    /// The most that one member has run at once. So the surge of a rollout does not raise it.
    peak: Bulk,
    /// When it last changed while it had that many.
    changed: Timestamp,
    /// Of the pod that was bound last.
    #[serde(default)]
    shape: Option<ShapeId>,
}

impl WorkloadPeak {
    pub(super) fn peak(&self, now: Timestamp) -> Bulk {
        if self.present >= self.peak.pods || now < self.changed + MEMORY {
            return self.peak;
        }
        Bulk { pods: self.present, weight: (self.peak.weight / self.peak.pods.max(1)).saturating_mul(self.present) }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(transparent)]
pub(super) struct WorkloadPeaks(BTreeMap<WorkloadKey, WorkloadPeak>);

/// The family, and the member.
pub(super) fn workload_of(shape: &Shape) -> Option<(WorkloadKey, &str)> {
    let owner = shape.owner.as_ref()?;
    let hash = shape.labels.get("pod-template-hash").filter(|_| owner.kind == "ReplicaSet");
    let name = hash.and_then(|hash| owner.name.strip_suffix(hash.as_str())).unwrap_or(&owner.name);
    Some((WorkloadKey { kind: owner.kind.clone(), key: Key::new(&shape.namespace, name) }, &owner.name))
}

impl WorkloadPeaks {
    /// `done` is a pod that has run to its end, whose place passes to no other.
    pub(super) fn count(&mut self, shape: &Shape, place: Place, sign: i64, done: bool, now: Timestamp) {
        let Some((key, name)) = workload_of(shape) else { return };
        let (family, weight) = (self.0.entry(key).or_default(), weight(&shape.requests));
        family.peak = family.peak(now);
        if family.present >= family.peak.pods {
            family.changed = now;
        }
        family.present += sign;
        if place == Place::Aside {
            return;
        }
        let member = family.members.entry(name.to_owned()).or_default();
        member[usize::from(place == Place::Loose)].add(sign, sign * weight);
        if done {
            family.peak.add(-1, -weight);
        }
        let [bound, loose] = *member;
        if bound.pods + loose.pods == 0 {
            family.members.remove(name);
        }
    }

    pub(super) fn get(&self, key: &WorkloadKey) -> Option<&WorkloadPeak> {
        self.0.get(key)
    }

    pub(super) fn raise_peak(&mut self, key: &WorkloadKey) {
        let Some(WorkloadPeak { members, peak, .. }) = self.0.get_mut(key) else { return };
        for [bound, _] in members.values() {
            *peak = Bulk { pods: peak.pods.max(bound.pods), weight: peak.weight.max(bound.weight) };
        }
    }

    pub(super) fn note_shape(&mut self, id: ShapeId, shape: &Shape) {
        if let Some(family) = workload_of(shape).and_then(|(key, _)| self.0.get_mut(&key)) {
            family.shape = Some(id);
        }
    }

    /// Whether a further pod of this shape only restores what its workload was running.
    pub(super) fn has_lost(&self, id: ShapeId, shape: &Shape, now: Timestamp) -> bool {
        workload_of(shape).and_then(|(key, _)| self.0.get(&key)).is_some_and(|family| {
            let bound: i64 = family.members.values().map(|[bound, _]| bound.pods).sum();
            family.shape.is_none_or(|last| last == id) && bound < family.peak(now).pods
        })
    }

    pub(super) fn forget_the_gone(&mut self, now: Timestamp) {
        self.0.retain(|_, family| family.present > 0 || now < family.changed + MEMORY);
    }
}
