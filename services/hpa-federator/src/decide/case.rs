//! One look at one autoscaler: its facts, and the plan that is being drawn up.

use std::{
    collections::BTreeMap,
    sync::{Arc, LazyLock},
};

use loadline_state::{
    Role, State,
    replicas::{
        Autoscaler, AutoscalerId, AutoscalerState, Finding, Memory, Plan, Presence, Propagation, Reachability,
        ReplicaEvent, Replicas, ScalingDecision, Status, Task, UpcomingIncrease, WorkloadInCluster,
    },
};
use loadline_types::Timestamp;

use crate::{
    keys,
    rules::{
        gate::{Federation, Gate, gate},
        pause::changes_cluster,
    },
};

pub(super) struct Case<'a> {
    pub(super) state: &'a State,
    pub(super) replicas: &'a Replicas,
    pub(super) hub: &'a str,
    pub(super) now: Timestamp,
    pub(super) id: &'a AutoscalerId,
    pub(super) scaler: &'a AutoscalerState,
    /// An empty one, once the autoscaler is deleted.
    pub(super) spec: &'a Autoscaler,
    pub(super) policy: Option<&'a Propagation>,
    pub(super) gate: Gate,

    pub(super) plan: Plan,
    pub(super) status: Status,
    pub(super) ruling: Option<ScalingDecision>,
    pub(super) halted: Option<String>,
    /// The demands that should stand, by cluster.
    pub(super) rises: BTreeMap<String, UpcomingIncrease>,
}

/// A fact that the decision needs is on its way.
pub(super) struct NotYet;

pub(super) fn gate_of<'a>(
    replicas: &'a Replicas,
    scaler: &AutoscalerState,
    spec: &Autoscaler,
) -> (Gate, Option<&'a Propagation>) {
    let blueprint = scaler.blueprint.as_deref();
    let policy = blueprint.and_then(|blueprint| replicas.policies().get(blueprint.policy.as_ref()?)).map(Arc::as_ref);
    (gate(spec, blueprint, policy), policy)
}

impl<'a> Case<'a> {
    pub(super) fn open(state: &'a State, id: &'a AutoscalerId, now: Timestamp) -> Self {
        static NOTHING: LazyLock<(AutoscalerState, Autoscaler)> = LazyLock::new(Default::default);
        let replicas = state.replicas();
        let scaler = replicas.scalers().get(id).map_or(&NOTHING.0, Arc::as_ref);
        let spec = scaler.spec.as_deref().unwrap_or(&NOTHING.1);
        let (gate, policy) = gate_of(replicas, scaler, spec);
        let memory = Memory { baseline: scaler.plan.memory.baseline, ..Memory::default() };
        Self {
            state,
            replicas,
            hub: replicas.hub(),
            now,
            id,
            scaler,
            spec,
            policy,
            gate,
            plan: Plan { read: state.seq, memory, ..Plan::default() },
            status: Status { generation: spec.generation, ..Status::default() },
            ruling: None,
            halted: None,
            rises: BTreeMap::new(),
        }
    }

    pub(super) fn run(mut self) -> Vec<ReplicaEvent> {
        self.wake_after_pauses();
        let decided = match &self.spec.scaling {
            _ if self.scaler.spec.is_none() => {
                self.delete_followers();
                Ok(())
            }
            _ if !self.scaler.sites.contains_key(self.hub) => self.ask(self.hub, Task::Look),
            Some(scaling) => self.run_ours(scaling),
            None => self.run_foreign(),
        };
        let mut events = Vec::new();
        if decided.is_ok() {
            self.carry_over();
            self.announce();
            events = self.news();
        } else {
            (self.plan.memory, self.plan.places) = (self.scaler.plan.memory.clone(), self.scaler.plan.places);
        }
        if self.is_dry_run() {
            self.plan.tasks.retain(|(_, task)| matches!(task, Task::Look | Task::Measure));
        }
        events.push(ReplicaEvent::Planned { id: self.id.clone(), plan: Arc::new(self.plan) });
        events
    }

    /// A look that places nothing, as in a pause, a preview or a conflict, must not forget where things stand.
    fn carry_over(&mut self) {
        let is_paused = self.replicas.pauses().keys().any(|cluster| self.pause(cluster).is_some());
        let (last, memory) = (&self.scaler.plan.memory, &mut self.plan.memory);
        let is_gone = self.scaler.sites.get(self.hub).is_none_or(|site| site.workload == Presence::Absent);
        if is_gone {
            memory.baseline = None;
        }
        if is_gone || self.gate.mode == Some(Federation::Local) {
            return;
        }
        if !self.plan.places {
            memory.chosen.clone_from(&last.chosen);
            // Its copies must still go if the workload or a member is deleted during the pause.
            self.plan.places = is_paused && self.scaler.plan.places;
        }
        if memory.total.is_some() || last.receiving.is_empty() || self.gate.mode == Some(Federation::Distributed) {
            return;
        }
        memory.receiving.clone_from(&last.receiving);
        // Replicas on the move are in two places, so their sum is no total. A count that is set by hand makes it one.
        let is_as_left = |name: &String| {
            let scale = self.scaler.sites.get(name).and_then(WorkloadInCluster::scale);
            scale.is_none_or(|scale| last.shares.get(name) == Some(&scale.replicas))
        };
        if last.receiving.iter().all(is_as_left) {
            (memory.total, memory.shares) = (last.total, last.shares.clone());
        }
    }

    fn news(&mut self) -> Vec<ReplicaEvent> {
        let (id, mut events) = (self.id, Vec::new());
        if self.halted != self.scaler.halted && self.scaler.spec.is_some() {
            events.push(ReplicaEvent::Halted {
                id: id.clone(),
                target: self.spec.target.clone(),
                why: self.halted.take(),
            });
        }
        let gist = |r: &ScalingDecision| {
            (r.replicas, r.desired, r.winner.clone(), r.limited, r.withheld.clone(), r.shares.clone())
        };
        let errors = |ruling: &ScalingDecision| ruling.bids.iter().map(|bid| bid.error.is_some()).collect::<Vec<_>>();
        let is_known = |ruling: &ScalingDecision| {
            self.scaler.ruling.as_ref().is_some_and(|last| gist(last) == gist(ruling) && errors(last) == errors(ruling))
        };
        if let Some(ruling) = self.ruling.take().filter(|ruling| !is_known(ruling)) {
            events.push(ReplicaEvent::Decided { id: id.clone(), ruling: Arc::new(ruling) });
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

    /// Every task passes here, so none can miss a member's list of namespaces or a pause.
    pub(super) fn order(&mut self, cluster: &str, task: Task) {
        if changes_cluster(&task) && !self.may_use(cluster) {
            return;
        }
        if let Some(paused) = self.paused_by(cluster, &task) {
            return self.report_pause(&paused);
        }
        let not_before = match (&task, self.scaler.written.get(cluster)) {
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

    pub(super) fn ask(&mut self, cluster: &str, task: Task) -> Result<(), NotYet> {
        self.order(cluster, task);
        Err(NotYet)
    }

    pub(super) fn may_use(&self, cluster: &str) -> bool {
        self.replicas.allows(cluster, self.id)
    }

    /// `None` where it cannot be seen now. That is never taken to mean that nothing is there.
    pub(super) fn site(&self, cluster: &str) -> Option<&'a WorkloadInCluster> {
        let site = self.scaler.sites.get(cluster).filter(|_| self.replicas.is_up(cluster) && self.may_use(cluster))?;
        (!matches!(site.workload, Presence::Unreadable(_))).then_some(site)
    }

    /// The members that can be seen, but for the hub.
    pub(super) fn other_sites(&self) -> Vec<(&'a str, &'a WorkloadInCluster)> {
        let others = self.replicas.members().keys().filter(|name| *name != self.hub);
        others.filter_map(|name| Some((name.as_str(), self.site(name)?))).collect()
    }

    /// Every member that it may use has been looked at, or is known to be out of reach.
    pub(super) fn know_members(&mut self) -> Result<(), NotYet> {
        let mut known = Ok(());
        for name in self.replicas.members().keys() {
            match self.replicas.reach().get(name) {
                _ if !self.may_use(name) => {}
                None => known = Err(NotYet),
                Some(Reachability::Up) if !self.scaler.sites.contains_key(name) => known = self.ask(name, Task::Look),
                Some(_) => {}
            }
        }
        known
    }

    pub(super) fn delete_followers(&mut self) {
        for (name, site) in &self.scaler.sites {
            if site.follower.is_some() && name != self.hub && self.replicas.is_up(name) {
                self.order(name, Task::DeleteAutoscaler);
            }
        }
    }

    /// The hub's workload is not there. Its copies go only if it was seen to go: a hub that is being restored may
    /// simply not have it yet.
    pub(super) fn delete_copies(&mut self) {
        if !self.scaler.plan.places {
            return;
        }
        self.plan.places = true;
        self.delete_followers();
        for (name, site) in self.other_sites() {
            if site.scale().is_some_and(|scale| scale.copy.is_some()) {
                self.order(name, Task::DeleteWorkload);
            }
        }
    }

    /// Sets a condition.
    pub(super) fn find(&mut self, kind: &str, holds: bool, reason: &str, message: impl Into<String>) {
        self.status.conditions.retain(|finding| finding.kind != kind);
        self.status.conditions.push(Finding {
            kind: kind.into(),
            holds,
            reason: reason.into(),
            message: message.into(),
        });
    }

    pub(super) fn halt(&mut self, reason: &str, why: impl Into<String>) {
        let why = why.into();
        self.find(keys::ACTIVE, false, reason, &why);
        self.halted = Some(why);
    }

    /// The mode cannot work.
    pub(super) fn refuse(&mut self, reason: &str, why: String) {
        self.find(keys::FEDERATED, false, reason, &why);
        self.halt("NotFederated", why);
    }

    /// Whether the mode works. If not, it says why.
    pub(super) fn passes_gate(&mut self) -> bool {
        let codes: Vec<String> = self.gate.reasons.iter().map(|reason| format!("{reason:?}")).collect();
        let causes = self.gate.reasons.iter().map(|reason| format!("{reason:?}: {}", reason.sentence()));
        if !codes.is_empty() {
            self.refuse(&codes.join(","), causes.collect::<Vec<_>>().join("; "));
        }
        codes.is_empty()
    }

    /// The first write that is still to be made, and failed when it was last tried.
    pub(super) fn failure(&self) -> Option<String> {
        let writes = self.plan.tasks.iter().filter(|(_, task)| task.is_write());
        writes.filter_map(|(name, _)| Some(format!("in {name}, {}", self.scaler.failures.get(name)?))).next()
    }
}
