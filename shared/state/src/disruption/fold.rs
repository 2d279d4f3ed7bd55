//! Folding a move, from the choice of its nodes to their end.

use loadline_types::{Keep, KeepReason, Key, MachineRef, Pause, Period, Timestamp, keys};

use super::{Departure, Leaving, Move, Removal, Step};
use crate::{OpId, Purpose, Role, SetAside, Stage, State, event::At};

impl State {
    pub fn departures(&self) -> impl Iterator<Item = (&Move, &Departure)> {
        self.disruption.moves.values().flat_map(|one| one.departures.iter().map(move |departure| (one, departure)))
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
    pub fn removal_bar(&self, now: Timestamp) -> Option<(&'static str, Option<Timestamp>)> {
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

    pub(crate) fn bar_removals(&mut self, length: Period, at: At) {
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

    pub(crate) fn chosen(&mut self, removal: &Removal, at: At) {
        let taken = |leaving: &Leaving| self.departures().any(|(_, other)| other.leaving.machine == leaving.machine);
        let gone = |leaving: &Leaving| !self.cloud.machines().contains_key(&leaving.machine.id);
        // The executor's clean-up takes over the ID of the purchase that failed.
        let fresh = removal.id > self.last_op()
            || at.role == Role::ScalerExecutor && !self.disruption.moves.contains_key(&removal.id);
        if !fresh || removal.nodes.iter().any(|leaving| taken(leaving) || gone(leaving)) {
            return;
        }
        self.provisioning.note_op(removal.id);
        let depart = |leaving: &Leaving| Departure {
            leaving: leaving.clone(),
            step: Step::Chosen,
            since: at.now,
            tainted_at: None,
            excluded_at: None,
            evicted: 0,
            doubt_until: None,
            unclear: 0,
        };
        let chosen = Move {
            id: removal.id,
            reason: removal.reason,
            at_once: removal.at_once.max(1),
            dry_run: removal.dry_run,
            since: at.now,
            seq: at.seq,
            started: false,
            vetted: false,
            replaces: !removal.replacements.is_empty(),
            departures: removal.nodes.iter().map(depart).collect(),
        };
        self.disruption.moves.insert(removal.id, chosen);
        removal.replacements.iter().for_each(|buy| self.proposed(buy, at));
    }

    pub(crate) fn move_started(&mut self, id: OpId, at: At) {
        let Some(started) = self.disruption.moves.get_mut(&id) else { return };
        (started.started, started.since) = (true, at.now);
        let (reason, departures) = (started.reason, started.departures.clone());
        for Departure { leaving, .. } in departures {
            if leaving.node.is_none() {
                self.advance(&leaving.machine, Step::Drained, at);
            }
            self.notice_leaving(&leaving, reason);
        }
    }

    fn departure_mut(&mut self, machine: &MachineRef) -> Option<&mut Departure> {
        self.disruption
            .moves
            .values_mut()
            .flat_map(|one| &mut one.departures)
            .find(|one| one.leaving.machine == *machine)
    }

    /// Steps only go forward.
    pub(crate) fn advance(&mut self, machine: &MachineRef, step: Step, at: At) {
        let Some(departure) = self.departure_mut(machine).filter(|departure| departure.step < step) else { return };
        (departure.step, departure.since) = (step, at.now);
        if step == Step::Tainted {
            departure.tainted_at = Some(at.now);
        }
        if step == Step::Deleted {
            let pool = departure.leaving.pool.clone();
            self.disruption.last_removal.insert(pool, at.now);
        }
    }

    pub(crate) fn evicted(&mut self, machine: &MachineRef, pods: &[Key], at: At) {
        if let Some(departure) = self.departure_mut(machine) {
            departure.evicted = departure.evicted.saturating_add(pods.len().try_into().unwrap_or(u32::MAX));
            departure.since = at.now;
        }
    }

    pub(crate) fn set_vetted(&mut self, id: OpId, vetted: bool) {
        self.disruption.moves.entry(id).and_modify(|one| one.vetted = vetted);
    }

    pub(crate) fn excluded(&mut self, machine: &MachineRef, at: At) {
        if let Some(departure) = self.departure_mut(machine) {
            departure.excluded_at.get_or_insert(at.now);
        }
    }

    pub(crate) fn delete_unclear(&mut self, machine: &MachineRef, at: At) {
        let until = at.now + self.periods(at.role).doubt;
        if let Some(departure) = self.departure_mut(machine) {
            departure.doubt_until = Some(until);
            departure.unclear = departure.unclear.saturating_add(1);
        }
    }

    pub(crate) fn call_off(&mut self, id: OpId, why: &str, at: At) {
        let reversible = self.departures().filter(|(one, departure)| one.id == id && departure.step < Step::Deleting);
        for machine in reversible.map(|(_, departure)| departure.leaving.machine.clone()).collect::<Vec<_>>() {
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
        let Some((started, unvetted, leaving)) = self
            .departures()
            .find(|(_, departure)| departure.leaving.machine == *machine)
            .map(|(one, departure)| (one.started, one.awaits_vetting(), departure.leaving.clone()))
        else {
            return;
        };
        self.end_departures(|departure| departure.leaving.machine == *machine);
        let first = self.periods(Role::Sizer).set_aside;
        if self.cloud.machines().contains_key(&machine.id) {
            self.disruption.spared.insert(
                machine.id.clone(),
                SetAside::after_failure(self.disruption.spared.get(&machine.id), first, why, at.now),
            );
        }
        if let Some(node) = leaving.node {
            self.disruption.unneeded.remove(&node);
            if started || unvetted {
                self.notice_spared(&node, why);
            }
            if started {
                self.disruption.lifting.insert(node);
            }
        }
    }

    pub(crate) fn rehearsed_move(&mut self, id: OpId) {
        let Some(rehearsed) = self.disruption.moves.remove(&id) else { return };
        let nodes = rehearsed.departures.into_iter().filter_map(|departure| departure.leaving.node);
        self.disruption.would_remove.extend(nodes.map(|node| (node, id)));
        self.drop_unordered_replacements(id);
    }

    /// The cloud no longer lists this machine.
    pub(crate) fn departed(&mut self, machine: &str, at: At) {
        self.disruption.spared.remove(machine);
        let found = self.departures().find(|(_, departure)| departure.leaving.machine.id == machine);
        let Some(Departure { leaving, tainted_at, .. }) = found.map(|(_, departure)| departure.clone()) else { return };
        self.advance(&leaving.machine, Step::Deleted, at);
        self.advance(&leaving.machine, Step::Gone, at);
        // A Node that loadline has not yet tainted is for the cloud to clear away.
        if tainted_at.is_none() || leaving.node.is_none_or(|node| !self.cluster.nodes.contains_key(&node)) {
            self.end_departures(|departure| departure.leaving.machine.id == machine);
        }
    }

    pub(crate) fn node_gone(&mut self, name: &str) {
        self.disruption.kept.remove(name);
        self.disruption.unneeded.remove(name);
        self.disruption.would_remove.remove(name);
        self.disruption.lifting.remove(name);
        self.end_departures(|departure| {
            departure.leaving.node.as_deref() == Some(name) && departure.step >= Step::Gone
        });
    }

    pub(crate) fn end_departures(&mut self, over: impl Fn(&Departure) -> bool) {
        self.disruption.moves.retain(|_, one| {
            one.departures.retain(|departure| !over(departure));
            !one.departures.is_empty()
        });
    }
}
