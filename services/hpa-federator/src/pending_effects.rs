//! Groups the plans' tasks into a few effects, so that their number does not grow with the number of autoscalers.

use std::collections::BTreeMap;

use loadline_state::{
    PendingEffect, Role, State,
    replicas::{AutoscalerId, AutoscalerState, MemberCapacity, Reachability, Replicas, StatusCondition, Task},
};
use loadline_types::{Period, digest};

/// Long enough for the watches to report a write.
const REPEAT_DELAY: Period = Period::secs(2);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Effect {
    /// Reports what has changed in a cluster, or waits briefly for a change. `None` is the hub.
    Look(Option<String>),
    /// Reads the metrics that a decision is waiting for.
    MeasureNew,
    MeasureAll,
    /// Scales, copies and deletes objects in one cluster.
    Write(String),
    /// Writes the autoscalers' statuses. They have their own queue, so that they never delay scaling.
    Report,
    /// Sends demand events for upcoming increases.
    Announce,
    /// Writes a `MemberCluster`'s status and finalizer.
    Tend(String),
}

impl Effect {
    fn of(cluster: &str, task: &Task) -> Option<Self> {
        match task {
            Task::ReadWorkload => None,
            Task::Measure => Some(Self::MeasureNew),
            Task::WriteStatus(_) | Task::Annotate(_) => Some(Self::Report),
            Task::Announce(_) => Some(Self::Announce),
            _ => Some(Self::Write(cluster.to_owned())),
        }
    }

    /// The tasks of one autoscaler that this effect carries out.
    pub(crate) fn tasks<'a>(&'a self, autoscaler: &'a AutoscalerState) -> impl Iterator<Item = &'a (String, Task)> {
        autoscaler.plan.tasks.iter().filter(move |(cluster, task)| Self::of(cluster, task).as_ref() == Some(self))
    }

    pub(crate) fn queue(&self) -> String {
        match self {
            Self::MeasureNew | Self::MeasureAll => "Measure".to_owned(),
            other => format!("{other:?}"),
        }
    }

    fn into_pending(self, version: u64, pause: Period) -> PendingEffect<Self> {
        PendingEffect { key: format!("{self:?} {version}"), queue: self.queue(), pause, cause: None, effect: self }
    }
}

/// The autoscalers that have tasks, and whose inputs have not changed since those were planned.
pub(crate) fn runnable(
    replicas: &Replicas,
) -> impl Iterator<Item = (&AutoscalerId, &std::sync::Arc<AutoscalerState>, u64)> {
    let settled = replicas.busy().iter().filter(|(id, _)| !replicas.touched().contains(id));
    settled.filter_map(|(id, seq)| Some((id, replicas.autoscalers().get(id)?, *seq)))
}

pub(crate) fn pending_effects(state: &State) -> Vec<PendingEffect<Effect>> {
    let (replicas, settings) = (state.replicas(), state.settings(Role::HpaFederator));
    let mut effects = vec![Effect::Look(None).into_pending(0, Period::ZERO)];
    if !replicas.is_up(replicas.hub()) {
        return effects;
    }
    let others = replicas.members().keys().filter(|name| **name != replicas.hub());
    effects.extend(others.map(|name| Effect::Look(Some(name.clone())).into_pending(0, Period::ZERO)));

    // A batch with a newer plan in it is new work, and starts at once.
    let mut batches: BTreeMap<Effect, u64> = BTreeMap::new();
    for (_, autoscaler, seq) in runnable(replicas) {
        for effect in autoscaler.plan.tasks.iter().filter_map(|(cluster, task)| Effect::of(cluster, task)) {
            batches.entry(effect).and_modify(|newest| *newest = seq.max(*newest)).or_insert(seq);
        }
    }
    if !replicas.autoscalers().is_empty() {
        effects.push(Effect::MeasureAll.into_pending(0, settings.periods.metrics));
    }
    effects.extend(batches.into_iter().map(|(effect, newest)| effect.into_pending(newest, REPEAT_DELAY)));

    for (name, member) in replicas.members().iter().filter(|_| !settings.dry_run) {
        let Some(member_status) = MemberStatus::of(replicas, name) else { continue };
        if member_status.needs_finalizer != member.has_finalizer
            || (member_status.digest() != member.shown && !member.leaving)
        {
            effects.push(
                Effect::Tend(name.clone())
                    .into_pending(member_status.digest() ^ u64::from(member_status.needs_finalizer), REPEAT_DELAY),
            );
        }
    }
    effects
}

/// The status and finalizer that a `MemberCluster` should have.
pub(crate) struct MemberStatus {
    pub(crate) ready: StatusCondition,
    pub(crate) capacity: Option<MemberCapacity>,
    pub(crate) needs_finalizer: bool,
}

impl MemberStatus {
    pub(crate) fn of(replicas: &Replicas, name: &str) -> Option<Self> {
        let (member, reach) = (replicas.members().get(name)?, replicas.reach().get(name)?);
        let (reason, message) = match reach {
            Reachability::Up => ("Reachable", "its API server answers"),
            Reachability::Down(why) => ("Unreachable", why.as_str()),
            Reachability::Barred(why) => ("NotUsable", why.as_str()),
        };
        let is_up = *reach == Reachability::Up;
        let ready =
            StatusCondition { kind: "Ready".into(), holds: is_up, reason: reason.into(), message: message.into() };
        let is_clearing = |autoscaler: &AutoscalerState| {
            let has_copy = |observed: &loadline_state::replicas::WorkloadInCluster| {
                observed.follower.is_some() || observed.scale().is_some_and(|scale| scale.copy.is_some())
            };
            let has_share = name != replicas.hub() && autoscaler.plan.memory.shares.contains_key(name);
            autoscaler.plan.places && (has_share || autoscaler.in_clusters.get(name).is_some_and(has_copy))
        };
        let is_needed = || {
            !replicas.touched().is_empty()
                || replicas
                    .autoscalers()
                    .iter()
                    .any(|(id, autoscaler)| is_clearing(autoscaler) && replicas.allows(name, id))
        };
        let needs_finalizer = !member.leaving || (member.has_finalizer && is_up && is_needed());
        Some(Self { ready, capacity: replicas.capacities().get(name).cloned(), needs_finalizer })
    }

    pub(crate) fn digest(&self) -> u64 {
        digest(&(&self.ready, &self.capacity))
    }
}
