//! Folds a disruption, from its proposal until its nodes are gone or it is aborted.

use loadline_types::{KeepCause, KeepReason, Key, MachineRef, Pause, Period, Timestamp, keys};

use super::{Candidate, Disruption, DisruptionProposal, NodeTermination, TerminationStep};
use crate::{Backoff, OperationId, Purchase, Purpose, Role, Stage, State, event::EventPosition};

impl State {
    pub fn terminations(&self) -> impl Iterator<Item = (&Disruption, &NodeTermination)> {
        self.disruption
            .disruptions
            .values()
            .flat_map(|disruption| disruption.terminations.iter().map(move |termination| (disruption, termination)))
    }

    /// The operator's pause, if one is in force.
    pub fn pause(&self, now: Timestamp) -> Option<Pause> {
        let pause = self.cluster.namespaces.get(keys::PAUSE_NAMESPACE)?.pause?;
        pause.until.is_none_or(|until| now < until).then_some(pause)
    }

    pub fn is_buying_paused(&self, now: Timestamp) -> bool {
        self.pause(now).is_some_and(|pause| !pause.removals_only)
    }

    /// Why nothing may be drained or deleted now, and when that ends by itself, if it does.
    pub fn scale_down_blocker(&self, now: Timestamp) -> Option<(&'static str, Option<Timestamp>)> {
        self.blocker(self.cloud.upgrading(), now)
    }

    /// The same for lowering a count that the cloud has not filled. That moves no pod, so it need not wait for the
    /// upgrade of another node pool, which may take hours.
    pub fn lower_target_blocker(&self, now: Timestamp) -> Option<(&'static str, Option<Timestamp>)> {
        self.blocker(self.cloud.upgrading() && !self.inventory.capabilities.upgrades_by_node_pool, now)
    }

    fn blocker(&self, upgrading: bool, now: Timestamp) -> Option<(&'static str, Option<Timestamp>)> {
        if self.watch_cache_fresh_until().is_none_or(|until| until <= now) {
            Some(("what is known of the pods or the nodes is stale", None))
        } else if let Some(pause) = self.pause(now) {
            Some(("loadline is paused", pause.until))
        } else if upgrading {
            Some(("the cloud is upgrading the cluster", None))
        } else if now < self.disruption.no_removal_until {
            Some((
                "the cluster was upgraded or out of reach, or the journal reset, a short while ago",
                Some(self.disruption.no_removal_until),
            ))
        } else {
            None
        }
    }

    pub(crate) fn block_scale_down(&mut self, length: Period, at: EventPosition) {
        self.disruption.no_removal_until = self.disruption.no_removal_until.max(at.now + length);
    }

    pub(crate) fn on_kept(&mut self, node: &str, keep: &KeepCause) {
        if !self.cluster.nodes.contains_key(node) {
            return;
        }
        if keep.reason != KeepReason::Waiting {
            self.disruption.unneeded.remove(node);
            self.disruption.would_remove.remove(node);
        }
        if keep.reason == KeepReason::Orphaned {
            self.queue_orphan_event(node, &keep.detail);
        }
        self.disruption.kept.insert(node.to_owned(), keep.clone());
    }

    pub(crate) fn on_unneeded(&mut self, node: &str, at: EventPosition) {
        if self.cluster.nodes.contains_key(node) {
            self.disruption.kept.remove(node);
            self.disruption.unneeded.entry(node.to_owned()).or_insert(at.now);
        }
    }

    pub(crate) fn on_remove(&mut self, proposal: &DisruptionProposal, at: EventPosition) {
        let is_taken =
            |candidate: &Candidate| self.terminations().any(|(_, other)| other.candidate.machine == candidate.machine);
        let is_gone = |candidate: &Candidate| !self.cloud.machines().contains_key(&candidate.machine.id);
        // scaler-executor's clean-up reuses the ID of the purchase that failed.
        let is_new = proposal.id > self.last_op()
            || at.role == Role::ScalerExecutor && !self.disruption.disruptions.contains_key(&proposal.id);
        if !is_new || proposal.nodes.iter().any(|candidate| is_taken(candidate) || is_gone(candidate)) {
            return;
        }
        self.provisioning.advance_last_op(proposal.id);
        let new_termination = |candidate: &Candidate| NodeTermination {
            candidate: candidate.clone(),
            step: TerminationStep::Chosen,
            last_progress_at: at.now,
            tainted_at: None,
            left_load_balancers_at: None,
            evicted: 0,
            in_flight_until: None,
            unanswered_deletes: 0,
        };
        let disruption = Disruption {
            id: proposal.id,
            reason: proposal.reason,
            at_once: proposal.at_once.max(1),
            dry_run: proposal.dry_run,
            since: at.now,
            seq: at.seq,
            drain_started: false,
            eviction_dry_run_passed: false,
            has_replacements: !proposal.replacements.is_empty(),
            terminations: proposal.nodes.iter().map(new_termination).collect(),
        };
        self.disruption.disruptions.insert(proposal.id, disruption);
        proposal.replacements.iter().for_each(|buy| self.on_buy(buy, at));
    }

    pub(crate) fn on_disruption_started(&mut self, id: OperationId, at: EventPosition) {
        let Some(started) = self.disruption.disruptions.get_mut(&id) else { return };
        (started.drain_started, started.since) = (true, at.now);
        let (reason, terminations) = (started.reason, started.terminations.clone());
        for NodeTermination { candidate, .. } in terminations {
            if candidate.node.is_none() {
                self.advance_termination(&candidate.machine, TerminationStep::Drained, at);
            }
            self.queue_disruption_event(&candidate, reason);
        }
    }

    fn termination_mut(&mut self, machine: &MachineRef) -> Option<&mut NodeTermination> {
        self.disruption
            .disruptions
            .values_mut()
            .flat_map(|disruption| &mut disruption.terminations)
            .find(|termination| termination.candidate.machine == *machine)
    }

    /// Steps only go forward.
    pub(crate) fn advance_termination(&mut self, machine: &MachineRef, step: TerminationStep, at: EventPosition) {
        let Some(termination) = self.termination_mut(machine).filter(|termination| termination.step < step) else {
            return;
        };
        (termination.step, termination.last_progress_at) = (step, at.now);
        if step == TerminationStep::Tainted {
            termination.tainted_at = Some(at.now);
        }
        if step == TerminationStep::Deleted {
            let pool = termination.candidate.pool.clone();
            self.disruption.last_removal.insert(pool, at.now);
        }
    }

    pub(crate) fn on_detached(&mut self, machine: &MachineRef, pods: &[Key], at: EventPosition) {
        pods.iter().for_each(|pod| self.expect_successor(pod));
        self.on_evicted(machine, &[], at);
    }

    pub(crate) fn on_evicted(&mut self, machine: &MachineRef, pods: &[Key], at: EventPosition) {
        for pod in pods {
            self.count_eviction_of_workload(pod, at.now);
            if self.cluster.pod(pod).is_some_and(|pod| !pod.released) {
                self.expect_successor(pod);
            }
        }
        if let Some(termination) = self.termination_mut(machine) {
            termination.evicted = termination.evicted.saturating_add(pods.len().try_into().unwrap_or(u32::MAX));
            termination.last_progress_at = at.now;
        }
    }

    pub(crate) fn set_eviction_dry_run_passed(&mut self, id: OperationId, eviction_dry_run_passed: bool) {
        self.disruption
            .disruptions
            .entry(id)
            .and_modify(|disruption| disruption.eviction_dry_run_passed = eviction_dry_run_passed);
    }

    pub(crate) fn on_left_load_balancers(&mut self, machine: &MachineRef, at: EventPosition) {
        if let Some(termination) = self.termination_mut(machine) {
            termination.left_load_balancers_at.get_or_insert(at.now);
        }
    }

    pub(crate) fn on_delete_unclear(&mut self, machine: &MachineRef, at: EventPosition) {
        let until = at.now + self.periods(at.role).max_cloud_call_delay;
        if let Some(termination) = self.termination_mut(machine) {
            termination.in_flight_until = Some(until);
            termination.unanswered_deletes = termination.unanswered_deletes.saturating_add(1);
        }
    }

    pub(crate) fn on_aborted(&mut self, id: OperationId, why: &str, at: EventPosition) {
        let is_on_its_way = |purchase: &Purchase| {
            purchase.spec.purpose == Purpose::Replacement(id)
                && !matches!(purchase.stage, Stage::Proposed | Stage::Approved)
        };
        if self.purchases().values().any(is_on_its_way) {
            self.prevent_repeat_replacement(id, at.now);
        }
        let reversible = self
            .terminations()
            .filter(|(disruption, termination)| disruption.id == id && termination.step < TerminationStep::Deleting);
        for machine in reversible.map(|(_, termination)| termination.candidate.machine.clone()).collect::<Vec<_>>() {
            self.on_termination_aborted(&machine, why, at);
        }
        self.drop_unordered_replacements(id);
    }

    fn drop_unordered_replacements(&mut self, id: OperationId) {
        let unordered = self.purchases().values().filter(|purchase| {
            purchase.spec.purpose == Purpose::Replacement(id)
                && matches!(purchase.stage, Stage::Proposed | Stage::Approved)
        });
        for purchase in unordered.map(|purchase| purchase.spec.id).collect::<Vec<_>>() {
            self.end_purchase(purchase);
        }
    }

    pub(crate) fn on_termination_aborted(&mut self, machine: &MachineRef, why: &str, at: EventPosition) {
        let Some((started, awaiting_dry_run, candidate)) = self
            .terminations()
            .find(|(_, termination)| termination.candidate.machine == *machine)
            .map(|(disruption, termination)| {
                (disruption.drain_started, disruption.awaits_eviction_dry_run(), termination.candidate.clone())
            })
        else {
            return;
        };
        self.end_terminations(|termination| termination.candidate.machine == *machine);
        let first = self.periods(Role::Sizer).initial_backoff;
        if self.cloud.machines().contains_key(&machine.id) {
            self.disruption.removal_backoff.insert(
                machine.id.clone(),
                Backoff::after_failure(self.disruption.removal_backoff.get(&machine.id), first, why, at.now),
            );
        }
        if let Some(node) = candidate.node {
            self.disruption.unneeded.remove(&node);
            if started || awaiting_dry_run {
                self.queue_aborted_event(&node, why);
            }
            if started {
                self.disruption.pending_untaint.insert(node);
            }
        }
    }

    pub(crate) fn end_dry_run_disruption(&mut self, id: OperationId) {
        let Some(disruption) = self.disruption.disruptions.remove(&id) else { return };
        let nodes = disruption.terminations.into_iter().filter_map(|termination| termination.candidate.node);
        self.disruption.would_remove.extend(nodes.map(|node| (node, id)));
        self.drop_unordered_replacements(id);
    }

    /// The cloud no longer lists this machine.
    pub(crate) fn finish_termination(&mut self, machine: &str, at: EventPosition) {
        self.disruption.removal_backoff.remove(machine);
        self.disruption.replacement_backoff.remove(machine);
        self.disruption.already_replaced.remove(machine);
        let found = self.terminations().find(|(_, termination)| termination.candidate.machine.id == machine);
        let Some(NodeTermination { candidate, tainted_at, .. }) = found.map(|(_, termination)| termination.clone())
        else {
            return;
        };
        self.advance_termination(&candidate.machine, TerminationStep::Deleted, at);
        self.advance_termination(&candidate.machine, TerminationStep::Gone, at);
        // If loadline never tainted the Node, deleting it is left to the cloud.
        if tainted_at.is_none() || candidate.node.is_none_or(|node| !self.cluster.nodes.contains_key(&node)) {
            self.end_terminations(|termination| termination.candidate.machine.id == machine);
        }
    }

    pub(crate) fn forget_disruption_of_node(&mut self, name: &str) {
        self.disruption.kept.remove(name);
        self.disruption.unneeded.remove(name);
        self.disruption.would_remove.remove(name);
        self.disruption.pending_untaint.remove(name);
        self.disruption.empty_next.remove(name);
        self.end_terminations(|termination| {
            termination.candidate.node.as_deref() == Some(name) && termination.step >= TerminationStep::Gone
        });
    }

    pub(crate) fn end_terminations(&mut self, is_over: impl Fn(&NodeTermination) -> bool) {
        self.disruption.disruptions.retain(|_, disruption| {
            disruption.terminations.retain(|termination| !is_over(termination));
            !disruption.terminations.is_empty()
        });
    }
}
