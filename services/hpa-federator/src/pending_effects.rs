//! The work that the plans call for, in a few batches, so that its cost does not grow with each autoscaler.

use std::collections::BTreeMap;

use loadline_state::{
    PendingEffect, Role, State,
    replicas::{AutoscalerId, AutoscalerState, Finding, MemberCapacity, Reachability, Replicas, Task},
};
use loadline_types::{Period, digest};

/// Long enough for a write to come back as a fact.
const BEFORE_REPEAT: Period = Period::secs(2);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Effect {
    /// Reports what has changed in a cluster, or waits a moment for something to. `None` is the hub.
    Look(Option<String>),
    /// Reads the metrics that a decision is waiting for.
    MeasureNew,
    MeasureAll,
    Write(String),
    /// Statuses have a lane of their own, so that they never delay a change of count.
    Report,
    Announce,
    /// Writes a `MemberCluster`'s status and finalizer.
    Tend(String),
}

impl Effect {
    fn of(cluster: &str, task: &Task) -> Option<Self> {
        match task {
            Task::Look => None,
            Task::Measure => Some(Self::MeasureNew),
            Task::Show(_) | Task::Mark(_) => Some(Self::Report),
            Task::Announce(_) => Some(Self::Announce),
            _ => Some(Self::Write(cluster.to_owned())),
        }
    }

    /// The tasks of one autoscaler that this effect carries out.
    pub(crate) fn tasks<'a>(&'a self, scaler: &'a AutoscalerState) -> impl Iterator<Item = &'a (String, Task)> {
        scaler.plan.tasks.iter().filter(move |(cluster, task)| Self::of(cluster, task).as_ref() == Some(self))
    }

    pub(crate) fn queue(&self) -> String {
        match self {
            Self::MeasureNew | Self::MeasureAll => "Measure".to_owned(),
            other => format!("{other:?}"),
        }
    }

    fn pending_effects(self, version: u64, pause: Period) -> PendingEffect<Self> {
        PendingEffect { key: format!("{self:?} {version}"), queue: self.queue(), pause, cause: None, effect: self }
    }
}

/// The autoscalers that have tasks, and whose facts have not changed since those were decided.
pub(crate) fn ready(
    replicas: &Replicas,
) -> impl Iterator<Item = (&AutoscalerId, &std::sync::Arc<AutoscalerState>, u64)> {
    let settled = replicas.busy().iter().filter(|(id, _)| !replicas.touched().contains(id));
    settled.filter_map(|(id, seq)| Some((id, replicas.scalers().get(id)?, *seq)))
}

pub(crate) fn pending_effects(state: &State) -> Vec<PendingEffect<Effect>> {
    let (replicas, settings) = (state.replicas(), state.settings(Role::HpaFederator));
    let mut pending_effects = vec![Effect::Look(None).pending_effects(0, Period::ZERO)];
    if !replicas.is_up(replicas.hub()) {
        return pending_effects;
    }
    let others = replicas.members().keys().filter(|name| **name != replicas.hub());
    pending_effects.extend(others.map(|name| Effect::Look(Some(name.clone())).pending_effects(0, Period::ZERO)));

    // A batch with a newer plan in it is new work, and starts at once.
    let mut batches: BTreeMap<Effect, u64> = BTreeMap::new();
    for (_, scaler, seq) in ready(replicas) {
        for effect in scaler.plan.tasks.iter().filter_map(|(cluster, task)| Effect::of(cluster, task)) {
            batches.entry(effect).and_modify(|newest| *newest = seq.max(*newest)).or_insert(seq);
        }
    }
    if !replicas.scalers().is_empty() {
        pending_effects.push(Effect::MeasureAll.pending_effects(0, settings.periods.metrics));
    }
    pending_effects.extend(batches.into_iter().map(|(effect, newest)| effect.pending_effects(newest, BEFORE_REPEAT)));

    for (name, member) in replicas.members().iter().filter(|_| !settings.dry_run) {
        let Some(member_status) = MemberStatus::of(replicas, name) else { continue };
        if member_status.held != member.held || (member_status.digest() != member.shown && !member.leaving) {
            pending_effects.push(
                Effect::Tend(name.clone())
                    .pending_effects(member_status.digest() ^ u64::from(member_status.held), BEFORE_REPEAT),
            );
        }
    }
    pending_effects
}

/// What a `MemberCluster` should show.
pub(crate) struct MemberStatus {
    pub(crate) ready: Finding,
    pub(crate) room: Option<MemberCapacity>,
    pub(crate) held: bool,
}

impl MemberStatus {
    pub(crate) fn of(replicas: &Replicas, name: &str) -> Option<Self> {
        let (member, reach) = (replicas.members().get(name)?, replicas.reach().get(name)?);
        let (reason, message) = match reach {
            Reachability::Up => ("Reachable", "its API server answers"),
            Reachability::Down(why) => ("Unreachable", why.as_str()),
            Reachability::Barred(why) => ("NotUsable", why.as_str()),
        };
        let holds = *reach == Reachability::Up;
        let ready = Finding { kind: "Ready".into(), holds, reason: reason.into(), message: message.into() };
        let is_clearing = |scaler: &AutoscalerState| {
            let has_copy = |site: &loadline_state::replicas::WorkloadInCluster| {
                site.follower.is_some() || site.scale().is_some_and(|scale| scale.copy.is_some())
            };
            let has_share = name != replicas.hub() && scaler.plan.memory.shares.contains_key(name);
            scaler.plan.places && (has_share || scaler.sites.get(name).is_some_and(has_copy))
        };
        let is_needed = || {
            !replicas.touched().is_empty()
                || replicas.scalers().iter().any(|(id, scaler)| is_clearing(scaler) && replicas.allows(name, id))
        };
        let held = !member.leaving || (member.held && holds && is_needed());
        Some(Self { ready, room: replicas.rooms().get(name).cloned(), held })
    }

    pub(crate) fn digest(&self) -> u64 {
        digest(&(&self.ready, &self.room))
    }
}
