//! How much each workload has been running, which tells a pod that replaces another from one that adds to it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::weight;
use crate::{Key, Period, Shape, State, Timestamp, WorkloadKey};

/// A workload that stays smaller for this long has been scaled down.
const MEMORY: Period = Period::mins(15);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Place {
    Bound,
    /// Let through, and without a node.
    Loose,
    /// Held, or terminating.
    Aside,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
struct Bulk {
    pods: i64,
    weight: i64,
}

impl Bulk {
    fn add(&mut self, pods: i64, weight: i64) {
        (self.pods, self.weight) = (self.pods + pods, self.weight.wrapping_add(weight));
    }
}

/// A Deployment with all its ReplicaSets, or any other controller.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
struct Family {
    /// Bound and loose pods, by the name of their controller.
    members: BTreeMap<String, [Bulk; 2]>,
    /// All its pods, wherever they are.
    present: i64,
    /// The most that one member has run at once. So the surge of a rollout does not raise it.
    peak: Bulk,
    /// When it last changed while it had that many.
    changed: Timestamp,
}

impl Family {
    fn peak(&self, now: Timestamp) -> Bulk {
        if self.present >= self.peak.pods || now < self.changed + MEMORY {
            return self.peak;
        }
        Bulk { pods: self.present, weight: (self.peak.weight / self.peak.pods.max(1)).saturating_mul(self.present) }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub(super) struct Families(BTreeMap<WorkloadKey, Family>);

/// The family, and the member.
fn family_of(shape: &Shape) -> Option<(WorkloadKey, &str)> {
    let owner = shape.owner.as_ref()?;
    let hash = shape.labels.get("pod-template-hash").filter(|_| owner.kind == "ReplicaSet");
    let name = hash.and_then(|hash| owner.name.strip_suffix(hash.as_str())).unwrap_or(&owner.name);
    Some((WorkloadKey { kind: owner.kind.clone(), key: Key::new(&shape.namespace, name) }, &owner.name))
}

impl Families {
    /// `done` is a pod that has run to its end, whose place passes to no other.
    pub(super) fn count(&mut self, shape: &Shape, place: Place, sign: i64, done: bool, now: Timestamp) {
        let Some((key, name)) = family_of(shape) else { return };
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
        family.peak = Bulk { pods: family.peak.pods.max(bound.pods), weight: family.peak.weight.max(bound.weight) };
        if bound.pods + loose.pods == 0 {
            family.members.remove(name);
        }
    }

    pub(super) fn forget_the_gone(&mut self, now: Timestamp) {
        self.0.retain(|_, family| family.present > 0 || now < family.changed + MEMORY);
    }
}

/// Hands out the places that workloads have lost or are rolling over. Ask for each pod once, the most deserving first.
pub struct Successors<'a> {
    state: &'a State,
    count_loose: bool,
    given: BTreeMap<WorkloadKey, BTreeMap<&'a str, Bulk>>,
}

impl<'a> Successors<'a> {
    /// For pods at the gate, which stand behind those that were let through.
    pub fn at_the_gate(state: &'a State) -> Self {
        Self { state, count_loose: true, given: BTreeMap::new() }
    }

    /// For pods that wait for a node.
    pub fn waiting(state: &'a State) -> Self {
        Self { state, count_loose: false, given: BTreeMap::new() }
    }

    /// Whether no budget or limit may stop a further pod of this shape.
    pub fn excuses(&mut self, shape: &'a Shape) -> bool {
        shape.is_critical() || self.claim(shape).is_some()
    }

    fn claim(&mut self, shape: &'a Shape) -> Option<()> {
        let (key, name) = family_of(shape)?;
        let family = self.state.tenancy.families.0.get(&key)?;
        let (peak, kinds) = (family.peak(self.state.tenancy.now()), 1 + usize::from(self.count_loose));
        let given = self.given.entry(key).or_default();
        let counted = family.members.values().flat_map(|member| &member[..kinds]).chain(given.values());
        let all: i64 = counted.map(|bulk| bulk.pods).sum();
        let given = given.entry(name).or_default();
        let mut own = *given;
        family.members.get(name).iter().flat_map(|member| &member[..kinds]).for_each(|it| own.add(it.pods, it.weight));
        // A rollout may double the pods for a while, and may raise their requests by at most one pod's.
        let most = peak.weight.saturating_add(peak.weight / peak.pods.max(1));
        let lighter = own.weight.saturating_add(weight(&shape.requests)) <= most;
        (own.pods < peak.pods && lighter && all < 2 * peak.pods).then(|| given.add(1, weight(&shape.requests)))
    }
}
