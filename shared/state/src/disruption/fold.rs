//! Folding a move, from the choice of its nodes to their end.

use loadline_types::{Keep, KeepReason, Key, MachineRef, Pause, Period, Timestamp, keys};

use super::{Candidate, Disruption, DisruptionProposal, NodeTermination, TerminationStep};
use crate::{Backoff, OpId, Purpose, Role, Stage, State, event::At};

impl State {
    pub fn terminations(&self) -> impl Iterator<Item = (&Disruption, &NodeTermination)> {
        self.disruption
            .disruptions
            .values()
            .flat_map(|one| one.terminations.iter().map(move |termination| (one, termination)))
    }

    /// The operator's brake, if it is on.
    pub fn pause(&self, now: Timestamp) -> Option<Pause> {
        let pause = self.cluster.namespaces.get(keys::PAUSE_NAMESPACE)?.pause?;
        pause.until.is_none_or(|until| now < until).then_some(pause)
    }

    pub fn is_buying_paused(&self, now: Timestamp) -> bool {
        self.pause(now).is_some_and(|pause| !pause.removals_only)
    }

    /// Why nothing may be drained or deleted now, and when that ends by itself, if it does.
    pub fn scale_down_blocker(&self, now: Timestamp) -> Option<(&'static str, Option<Timestamp>)> {
        if self.all_fresh_until().is_none_or(|until| until <= now) {
            Some(("what is known of the pods or the nodes is stale", None))
        } else if let Some(pause) = self.pause(now) {
            Some(("loadline is paused", pause.until))
        } else if self.cloud.upgrading() {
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

    pub(crate) fn block_scale_down(&mut self, length: Period, at: At) {
        self.disruption.no_removal_until = self.disruption.no_removal_until.max(at.now + length);
    }

    pub(crate) fn keep(&mut self, node: &str, keep: &Keep) {
        if !self.cluster.nodes.contains_key(node) {
            return;
        }
        if keep.reason != KeepReason::Waiting {
            self.disruption.unneeded.remove(node);
            self.disruption.would_remove.remove(node);
        }
        if keep.reason == KeepReason::Orphaned {
            self.notice_orphan(node, &keep.detail);
        }
        self.disruption.kept.insert(node.to_owned(), keep.clone());
    }

    pub(crate) fn found_unneeded(&mut self, node: &str, at: At) {
        if self.cluster.nodes.contains_key(node) {
            self.disruption.kept.remove(node);
            self.disruption.unneeded.entry(node.to_owned()).or_insert(at.now);
        }
    }

    pub(crate) fn chosen(&mut self, removal: &DisruptionProposal, at: At) {
        let taken =
            |candidate: &Candidate| self.terminations().any(|(_, other)| other.candidate.machine == candidate.machine);
        let gone = |candidate: &Candidate| !self.cloud.machines().contains_key(&candidate.machine.id);
        // The executor's clean-up takes over the ID of the purchase that failed.
        let fresh = removal.id > self.last_op()
            || at.role == Role::ScalerExecutor && !self.disruption.disruptions.contains_key(&removal.id);
        if !fresh || removal.nodes.iter().any(|candidate| taken(candidate) || gone(candidate)) {
            return;
        }
        self.provisioning.note_op(removal.id);
        let depart = |candidate: &Candidate| NodeTermination {
            candidate: candidate.clone(),
            step: TerminationStep::Chosen,
            since: at.now,
            tainted_at: None,
            excluded_at: None,
            evicted: 0,
            doubt_until: None,
            unclear: 0,
        };
        let chosen = Disruption {
            id: removal.id,
            reason: removal.reason,
            at_once: removal.at_once.max(1),
            dry_run: removal.dry_run,
            since: at.now,
            seq: at.seq,
            started: false,
            vetted: false,
            replaces: !removal.replacements.is_empty(),
            terminations: removal.nodes.iter().map(depart).collect(),
        };
        self.disruption.disruptions.insert(removal.id, chosen);
        removal.replacements.iter().for_each(|buy| self.proposed(buy, at));
    }

    pub(crate) fn move_started(&mut self, id: OpId, at: At) {
        let Some(started) = self.disruption.disruptions.get_mut(&id) else { return };
        (started.started, started.since) = (true, at.now);
        let (reason, terminations) = (started.reason, started.terminations.clone());
        for NodeTermination { candidate, .. } in terminations {
            if candidate.node.is_none() {
                self.advance(&candidate.machine, TerminationStep::Drained, at);
            }
            self.notice_leaving(&candidate, reason);
        }
    }

    fn termination_mut(&mut self, machine: &MachineRef) -> Option<&mut NodeTermination> {
        self.disruption
            .disruptions
            .values_mut()
            .flat_map(|one| &mut one.terminations)
            .find(|one| one.candidate.machine == *machine)
    }

    /// Steps only go forward.
    pub(crate) fn advance(&mut self, machine: &MachineRef, step: TerminationStep, at: At) {
        let Some(termination) = self.termination_mut(machine).filter(|termination| termination.step < step) else {
            return;
        };
        (termination.step, termination.since) = (step, at.now);
        if step == TerminationStep::Tainted {
            termination.tainted_at = Some(at.now);
        }
        if step == TerminationStep::Deleted {
            let pool = termination.candidate.pool.clone();
            self.disruption.last_removal.insert(pool, at.now);
        }
    }

    pub(crate) fn evicted(&mut self, machine: &MachineRef, pods: &[Key], at: At) {
        if let Some(termination) = self.termination_mut(machine) {
            termination.evicted = termination.evicted.saturating_add(pods.len().try_into().unwrap_or(u32::MAX));
            termination.since = at.now;
        }
    }

    pub(crate) fn set_vetted(&mut self, id: OpId, vetted: bool) {
        self.disruption.disruptions.entry(id).and_modify(|one| one.vetted = vetted);
    }

    pub(crate) fn excluded(&mut self, machine: &MachineRef, at: At) {
        if let Some(termination) = self.termination_mut(machine) {
            termination.excluded_at.get_or_insert(at.now);
        }
    }

    pub(crate) fn delete_unclear(&mut self, machine: &MachineRef, at: At) {
        let until = at.now + self.periods(at.role).doubt;
        if let Some(termination) = self.termination_mut(machine) {
            termination.doubt_until = Some(until);
            termination.unclear = termination.unclear.saturating_add(1);
        }
    }

    pub(crate) fn abort(&mut self, id: OpId, why: &str, at: At) {
        let reversible = self
            .terminations()
            .filter(|(one, termination)| one.id == id && termination.step < TerminationStep::Deleting);
        for machine in reversible.map(|(_, termination)| termination.candidate.machine.clone()).collect::<Vec<_>>() {
            self.spare(&machine, why, at);
        }
        self.drop_unordered_replacements(id);
    }

    fn drop_unordered_replacements(&mut self, id: OpId) {
        let unordered = self.purchases().values().filter(|purchase| {
            purchase.buy.purpose == Purpose::Replacement(id)
                && matches!(purchase.stage, Stage::Proposed | Stage::Approved)
        });
        for purchase in unordered.map(|purchase| purchase.buy.id).collect::<Vec<_>>() {
            self.end_purchase(purchase);
        }
    }

    pub(crate) fn spare(&mut self, machine: &MachineRef, why: &str, at: At) {
        let Some((started, unvetted, candidate)) = self
            .terminations()
            .find(|(_, termination)| termination.candidate.machine == *machine)
            .map(|(one, termination)| (one.started, one.awaits_vetting(), termination.candidate.clone()))
        else {
            return;
        };
        self.end_terminations(|termination| termination.candidate.machine == *machine);
        let first = self.periods(Role::Sizer).set_aside;
        if self.cloud.machines().contains_key(&machine.id) {
            self.disruption.removal_backoff.insert(
                machine.id.clone(),
                Backoff::after_failure(self.disruption.removal_backoff.get(&machine.id), first, why, at.now),
            );
        }
        if let Some(node) = candidate.node {
            self.disruption.unneeded.remove(&node);
            if started || unvetted {
                self.notice_spared(&node, why);
            }
            if started {
                self.disruption.pending_untaint.insert(node);
            }
        }
    }

    pub(crate) fn rehearsed_move(&mut self, id: OpId) {
        let Some(rehearsed) = self.disruption.disruptions.remove(&id) else { return };
        let nodes = rehearsed.terminations.into_iter().filter_map(|termination| termination.candidate.node);
        self.disruption.would_remove.extend(nodes.map(|node| (node, id)));
        self.drop_unordered_replacements(id);
    }

    /// The cloud no longer lists this machine.
    pub(crate) fn departed(&mut self, machine: &str, at: At) {
        self.disruption.removal_backoff.remove(machine);
        let found = self.terminations().find(|(_, termination)| termination.candidate.machine.id == machine);
        let Some(NodeTermination { candidate, tainted_at, .. }) = found.map(|(_, termination)| termination.clone())
        else {
            return;
        };
        self.advance(&candidate.machine, TerminationStep::Deleted, at);
        self.advance(&candidate.machine, TerminationStep::Gone, at);
        // A Node that loadline has not yet tainted is for the cloud to clear away.
        if tainted_at.is_none() || candidate.node.is_none_or(|node| !self.cluster.nodes.contains_key(&node)) {
            self.end_terminations(|termination| termination.candidate.machine.id == machine);
        }
    }

    pub(crate) fn node_gone(&mut self, name: &str) {
        self.disruption.kept.remove(name);
        self.disruption.unneeded.remove(name);
        self.disruption.would_remove.remove(name);
        self.disruption.pending_untaint.remove(name);
        self.end_terminations(|termination| {
            termination.candidate.node.as_deref() == Some(name) && termination.step >= TerminationStep::Gone
        });
    }

    pub(crate) fn end_terminations(&mut self, over: impl Fn(&NodeTermination) -> bool) {
        self.disruption.disruptions.retain(|_, one| {
            one.terminations.retain(|termination| !over(termination));
            !one.terminations.is_empty()
        });
    }
}
