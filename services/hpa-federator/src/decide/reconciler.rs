//! Reconciles one autoscaler: reads its state, and builds its plan, status and events.

use std::{
    collections::BTreeMap,
    sync::{Arc, LazyLock},
};

use loadline_state::{
    Role, State,
    replicas::{
        Autoscaler, AutoscalerId, AutoscalerState, Memory, Plan, Presence, Propagation, Reachability, ReplicaEvent,
        Replicas, ScalingDecision, Status, StatusCondition, Task, UpcomingIncrease, WorkloadInCluster,
    },
};
use loadline_types::Timestamp;

use crate::{
    keys,
    rules::{
        federation::{FederationCheck, FederationMode, check_federation},
        pause::changes_cluster,
    },
};

pub(super) struct Reconciler<'a> {
    pub(super) state: &'a State,
    pub(super) replicas: &'a Replicas,
    pub(super) hub: &'a str,
    pub(super) now: Timestamp,
    pub(super) id: &'a AutoscalerId,
    pub(super) autoscaler: &'a AutoscalerState,
    /// Empty if the autoscaler has been deleted.
    pub(super) spec: &'a Autoscaler,
    pub(super) policy: Option<&'a Propagation>,
    pub(super) federation: FederationCheck,

    pub(super) plan: Plan,
    pub(super) status: Status,
    pub(super) decision: Option<ScalingDecision>,
    pub(super) halted: Option<String>,
    /// The increases that should be announced, by cluster.
    pub(super) upcoming_increases: BTreeMap<String, UpcomingIncrease>,
}

/// The decision needs data that has not been read yet.
pub(super) struct AwaitingData;

pub(super) fn federation_of<'a>(
    replicas: &'a Replicas,
    autoscaler: &AutoscalerState,
    spec: &Autoscaler,
) -> (FederationCheck, Option<&'a Propagation>) {
    let hub_workload = autoscaler.federated_workload.as_deref();
    let policy =
        hub_workload.and_then(|hub_workload| replicas.policies().get(hub_workload.policy.as_ref()?)).map(Arc::as_ref);
    (check_federation(spec, hub_workload, policy), policy)
}

impl<'a> Reconciler<'a> {
    pub(super) fn new(state: &'a State, id: &'a AutoscalerId, now: Timestamp) -> Self {
        static EMPTY: LazyLock<(AutoscalerState, Autoscaler)> = LazyLock::new(Default::default);
        let replicas = state.replicas();
        let autoscaler = replicas.autoscalers().get(id).map_or(&EMPTY.0, Arc::as_ref);
        let spec = autoscaler.spec.as_deref().unwrap_or(&EMPTY.1);
        let (federation, policy) = federation_of(replicas, autoscaler, spec);
        let memory = Memory { baseline: autoscaler.plan.memory.baseline, ..Memory::default() };
        Self {
            state,
            replicas,
            hub: replicas.hub(),
            now,
            id,
            autoscaler,
            spec,
            policy,
            federation,
            plan: Plan { read: state.seq, memory, ..Plan::default() },
            status: Status { generation: spec.generation, ..Status::default() },
            decision: None,
            halted: None,
            upcoming_increases: BTreeMap::new(),
        }
    }

    pub(super) fn reconcile(mut self) -> Vec<ReplicaEvent> {
        self.wake_after_pauses();
        let decided = match &self.spec.scaling {
            _ if self.autoscaler.spec.is_none() => {
                self.delete_followers();
                Ok(())
            }
            _ if !self.autoscaler.in_clusters.contains_key(self.hub) => self.request_data(self.hub, Task::ReadWorkload),
            Some(scaling) => self.reconcile_workload_autoscaler(scaling),
            None => self.reconcile_other_kind(),
        };
        let mut events = Vec::new();
        if decided.is_ok() {
            self.carry_over_placement();
            self.announce();
            events = self.change_events();
        } else {
            (self.plan.memory, self.plan.places) = (self.autoscaler.plan.memory.clone(), self.autoscaler.plan.places);
        }
        if self.is_dry_run() {
            self.plan.tasks.retain(|(_, task)| matches!(task, Task::ReadWorkload | Task::Measure));
        }
        events.push(ReplicaEvent::Planned { id: self.id.clone(), plan: Arc::new(self.plan) });
        events
    }

    /// Keeps the last placement when this run places nothing, as in a pause, a preview or a conflict.
    fn carry_over_placement(&mut self) {
        let is_paused = self.replicas.pauses().keys().any(|cluster| self.pause(cluster).is_some());
        let (last, memory) = (&self.autoscaler.plan.memory, &mut self.plan.memory);
        let is_gone =
            self.autoscaler.in_clusters.get(self.hub).is_none_or(|observed| observed.workload == Presence::Absent);
        if is_gone {
            memory.baseline = None;
        }
        if is_gone || self.federation.mode == Some(FederationMode::Local) {
            return;
        }
        if !self.plan.places {
            memory.chosen.clone_from(&last.chosen);
            // The copies must still be deleted if the workload or a member is deleted during the pause.
            self.plan.places = is_paused && self.autoscaler.plan.places;
        }
        if memory.total.is_some()
            || last.receiving.is_empty()
            || self.federation.mode == Some(FederationMode::Distributed)
        {
            return;
        }
        memory.receiving.clone_from(&last.receiving);
        // Migrating replicas run in two clusters, so the last total is kept, unless someone has set a count by hand.
        let is_unchanged = |name: &String| {
            let scale = self.autoscaler.in_clusters.get(name).and_then(WorkloadInCluster::scale);
            scale.is_none_or(|scale| last.shares.get(name) == Some(&scale.replicas))
        };
        if last.receiving.iter().all(is_unchanged) {
            (memory.total, memory.shares) = (last.total, last.shares.clone());
        }
    }

    fn change_events(&mut self) -> Vec<ReplicaEvent> {
        let (id, mut events) = (self.id, Vec::new());
        if self.halted != self.autoscaler.halted && self.autoscaler.spec.is_some() {
            events.push(ReplicaEvent::Halted {
                id: id.clone(),
                target: self.spec.target.clone(),
                why: self.halted.take(),
            });
        }
        let summary = |decision: &ScalingDecision| {
            (
                decision.replicas,
                decision.desired,
                decision.winner.clone(),
                decision.limited,
                decision.withheld.clone(),
                decision.shares.clone(),
            )
        };
        let errors = |decision: &ScalingDecision| {
            decision.recommendations.iter().map(|recommendation| recommendation.error.is_some()).collect::<Vec<_>>()
        };
        let is_known = |decision: &ScalingDecision| {
            self.autoscaler
                .scaling_decision
                .as_ref()
                .is_some_and(|last| summary(last) == summary(decision) && errors(last) == errors(decision))
        };
        if let Some(decision) = self.decision.take().filter(|decision| !is_known(decision)) {
            events.push(ReplicaEvent::Decided { id: id.clone(), scaling_decision: Arc::new(decision) });
        }
        events
    }

    pub(super) fn is_dry_run(&self) -> bool {
        self.state.settings(Role::HpaFederator).dry_run
    }

    pub(super) fn wake_at(&mut self, at: Timestamp) {
        if at > self.now {
            self.plan.wake = Some(self.plan.wake.map_or(at, |wake| wake.min(at)));
        }
    }

    /// Every task is added here, so that none can bypass a member's list of namespaces or a pause.
    pub(super) fn add_task(&mut self, cluster: &str, task: Task) {
        if changes_cluster(&task) && !self.may_use(cluster) {
            return;
        }
        if let Some(paused) = self.paused_by(cluster, &task) {
            return self.report_pause(&paused);
        }
        let not_before = match (&task, self.autoscaler.written.get(cluster)) {
            (Task::DeleteWorkload, _) => Some(self.state.no_removal_until()),
            // Something may be undoing the write, and would do so as fast as it is repeated.
            (Task::Scale { to, .. }, Some((count, at))) if to == count => {
                Some(*at + self.state.settings(Role::HpaFederator).periods.metrics)
            }
            _ => None,
        };
        match not_before.filter(|at| self.now < *at) {
            Some(at) => self.wake_at(at),
            None => self.plan.tasks.push((cluster.to_owned(), task)),
        }
    }

    /// Adds a task that reads what the decision lacks, and always returns the error.
    pub(super) fn request_data(&mut self, cluster: &str, task: Task) -> Result<(), AwaitingData> {
        self.add_task(cluster, task);
        Err(AwaitingData)
    }

    pub(super) fn may_use(&self, cluster: &str) -> bool {
        self.replicas.allows(cluster, self.id)
    }

    /// `None` if the workload cannot be read in this cluster now, which never means that it is absent.
    pub(super) fn readable_in(&self, cluster: &str) -> Option<&'a WorkloadInCluster> {
        let observed = self
            .autoscaler
            .in_clusters
            .get(cluster)
            .filter(|_| self.replicas.is_up(cluster) && self.may_use(cluster))?;
        (!matches!(observed.workload, Presence::Unreadable(_))).then_some(observed)
    }

    /// The members, other than the hub, in which the workload can be read.
    pub(super) fn readable_members(&self) -> Vec<(&'a str, &'a WorkloadInCluster)> {
        let others = self.replicas.members().keys().filter(|name| *name != self.hub);
        others.filter_map(|name| Some((name.as_str(), self.readable_in(name)?))).collect()
    }

    /// Succeeds once every member that the autoscaler may use has been read, or is known to be unreachable.
    pub(super) fn require_members_read(&mut self) -> Result<(), AwaitingData> {
        let mut known = Ok(());
        for name in self.replicas.members().keys() {
            match self.replicas.reach().get(name) {
                _ if !self.may_use(name) => {}
                None => known = Err(AwaitingData),
                Some(Reachability::Up) if !self.autoscaler.in_clusters.contains_key(name) => {
                    known = self.request_data(name, Task::ReadWorkload)
                }
                Some(_) => {}
            }
        }
        known
    }

    /// Deletes the followers, which are the members' copies of the autoscaler.
    pub(super) fn delete_followers(&mut self) {
        for (name, observed) in &self.autoscaler.in_clusters {
            if observed.follower.is_some() && name != self.hub && self.replicas.is_up(name) {
                self.add_task(name, Task::DeleteAutoscaler);
            }
        }
    }

    /// For a workload that is absent from the hub. Its copies are deleted only if this hub was placing it: a hub that
    /// is being restored may not have it yet.
    pub(super) fn delete_copies(&mut self) {
        if !self.autoscaler.plan.places {
            return;
        }
        self.plan.places = true;
        self.delete_followers();
        for (name, observed) in self.readable_members() {
            if observed.scale().is_some_and(|scale| scale.copy.is_some()) {
                self.add_task(name, Task::DeleteWorkload);
            }
        }
    }

    pub(super) fn set_condition(&mut self, kind: &str, holds: bool, reason: &str, message: impl Into<String>) {
        self.status.conditions.retain(|condition| condition.kind != kind);
        self.status.conditions.push(StatusCondition {
            kind: kind.into(),
            holds,
            reason: reason.into(),
            message: message.into(),
        });
    }

    pub(super) fn halt(&mut self, reason: &str, why: impl Into<String>) {
        let why = why.into();
        self.set_condition(keys::ACTIVE, false, reason, &why);
        self.halted = Some(why);
    }

    /// Halts the autoscaler because its federation mode cannot work.
    pub(super) fn halt_federation(&mut self, reason: &str, why: String) {
        self.set_condition(keys::FEDERATED, false, reason, &why);
        self.halt("NotFederated", why);
    }

    /// Halts the autoscaler if its workload or policy does not fit its federation mode.
    pub(super) fn halt_on_mismatch(&mut self) {
        let codes: Vec<String> = self.federation.reasons.iter().map(|reason| format!("{reason:?}")).collect();
        let causes = self.federation.reasons.iter().map(|reason| format!("{reason:?}: {}", reason.sentence()));
        if !codes.is_empty() {
            self.halt_federation(&codes.join(","), causes.collect::<Vec<_>>().join("; "));
        }
    }

    /// The error of the first planned write whose last attempt failed.
    pub(super) fn write_failure(&self) -> Option<String> {
        let writes = self.plan.tasks.iter().filter(|(_, task)| task.is_write());
        writes.filter_map(|(name, _)| Some(format!("in {name}, {}", self.autoscaler.failures.get(name)?))).next()
    }
}
