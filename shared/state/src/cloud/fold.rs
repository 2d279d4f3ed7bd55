//! Folds what the cloud reports.

use std::{collections::BTreeSet, sync::Arc};

use loadline_types::{Conventions, MachineState, NodePool, Size, Timestamp, WaitReason};

use super::Unfilled;
use crate::{NodeTermination, Role, State, TerminationStep, event::At};

pub(crate) const UNKNOWN_MACHINES: &str = "the cloud has machines that its plan did not know of";

impl State {
    /// Whether the cloud has yet to act on a delete in this cloud pool, so that no count may be sent.
    pub fn is_shrinking(&self, node_pool: &str) -> bool {
        let pool = self.inventory.pools.get(node_pool);
        let is_under_way =
            |id: &str| pool.and_then(|it| it.machine(id)).is_some_and(|it| it.state == MachineState::Deleting);
        self.cloud.retiring.contains(node_pool)
            || self.terminations().any(|(_, NodeTermination { candidate, step, .. })| {
                candidate.machine.node_pool == node_pool
                    && (*step == TerminationStep::Deleting
                        || *step == TerminationStep::Deleted && !is_under_way(&candidate.machine.id))
            })
    }

    /// Whether the cloud and the pods have been read since a service that spends last took over. Until then, what the
    /// journal says of them may come from a backup.
    pub fn is_read_since_start(&self) -> bool {
        let observed = self.leaders.get(&Role::PodObserver).is_some_and(|writer| writer.seq > self.last_start);
        !self.cloud.unread && observed && self.fresh_until(Role::PodObserver).is_some()
    }

    pub(crate) fn read_anew(&mut self, at: At) {
        (self.cloud.unread, self.last_start) = (true, at.seq);
        self.plan_again("a service has started since it was planned", at);
    }

    pub(crate) fn sizes(&mut self, conventions: &Conventions, sizes: &[Size]) {
        self.inventory.conventions = conventions.clone();
        self.inventory.sizes = sizes.iter().map(|size| (size.name.clone(), size.clone())).collect();
    }

    pub(crate) fn node_pool_seen(&mut self, pool: &Arc<NodePool>, at: At) {
        let before = self.inventory.pools.insert(pool.name.clone(), Arc::clone(pool));
        let present: BTreeSet<&str> = pool.machines.iter().map(|machine| machine.id.as_str()).collect();
        for machine in
            before.iter().flat_map(|before| &before.machines).filter(|old| !present.contains(old.id.as_str()))
        {
            self.machine_gone(&machine.id, at);
        }
        if pool.billable() > 0 {
            self.cloud.empty.remove(&pool.name);
        } else {
            self.cloud.empty.entry(pool.name.clone()).or_insert(at.now);
        }

        let abandoned = self.cloud.unfilled.get(&pool.name).is_some_and(|unfilled| unfilled.abandoned);
        let (unlisted, before) = (pool.count().unlisted, before.unwrap_or_default());
        if unlisted == 0 {
            self.cloud.unfilled.remove(&pool.name);
        } else if unlisted > before.count().unlisted || !self.cloud.unfilled.contains_key(&pool.name) {
            self.cloud.unfilled.insert(pool.name.clone(), Unfilled { since: at.now, abandoned });
        }
        // What was left of the quota is bought, and there may still be room for a smaller size.
        if self.inventory.conventions.quota_by_size {
            let machines = self.machines_in_the_cloud();
            self.cloud.quota.take_if(|quota| machines >= quota.ceiling);
        }

        let mut new = Vec::new();
        for machine in &pool.machines {
            if !self.cloud.machines.contains_key(&machine.id) {
                self.cloud.machines.insert(machine.id.clone(), at.now);
                new.push(machine.id.clone());
            }
        }
        let (unassigned, still_awaited) = self.provisioning.assign_machines(&pool.name, new);
        let unexpected = !unassigned.is_empty() || pool.target > before.target && unlisted as usize > still_awaited;
        if abandoned {
            self.cloud.abandoned.extend(unassigned);
        }
        // They may be the very room that a plan still means to buy, and they use up what the limits left for it.
        if unexpected {
            self.plan_again(UNKNOWN_MACHINES, at);
        }
    }

    pub(super) fn machines_in_the_cloud(&self) -> u32 {
        self.inventory.pools.values().fold(0, |sum, pool| sum.saturating_add(pool.billable()))
    }

    pub(crate) fn node_pool_gone(&mut self, name: &str, at: At) {
        for machine in self.inventory.pools.remove(name).iter().flat_map(|pool| &pool.machines) {
            self.machine_gone(&machine.id, at);
        }
        self.cloud.unfilled.remove(name);
        // Once a retired pool is gone, it can be made again at once.
        if self.cloud.empty.remove(name).is_some_and(|since| at.now < since) {
            self.cloud.unsettled.remove(name);
        }
    }

    fn machine_gone(&mut self, id: &str, at: At) {
        self.provisioning.unassign_machine(id);
        if self.inventory.pools.values().any(|pool| pool.machine(id).is_some()) {
            let candidate = self
                .terminations()
                .find(|(_, one)| one.candidate.machine.id == id && one.step < TerminationStep::Deleting);
            if let Some(machine) = candidate.map(|(_, one)| one.candidate.machine.clone()) {
                self.spare(&machine, "its cloud pool has been renamed", at);
            }
            return;
        }
        self.cloud.machines.remove(id);
        self.cloud.abandoned.remove(id);
        self.departed(id, at);
    }

    pub(crate) fn cloud_answers(&mut self, upgrading: bool, at: At) {
        if self.cloud.upgrading && !upgrading {
            self.block_scale_down(self.periods(at.role).after_upgrade, at);
        }
        (self.cloud.known, self.cloud.unread) = (true, false);
        // A checkpoint of format 1 has no record of these.
        for pool in self.inventory.pools.values().filter(|pool| pool.count().unlisted > 0) {
            self.cloud.unfilled.entry(pool.name.clone()).or_insert(Unfilled { since: at.now, abandoned: false });
        }
        self.cloud.forgotten_calls.take_if(|until| *until <= at.now);
        self.cloud.trouble = None;
        self.cloud.upgrading = upgrading;
        self.reopen(|wait| wait.reason == WaitReason::CloudUnavailable);
    }

    /// The cloud deletes a pool some time after it accepts the call, and a count sent meanwhile would be lost.
    pub(crate) fn retired(&mut self, node_pool: &str, at: At) {
        self.cloud.retiring.remove(node_pool);
        let periods = self.periods(at.role);
        if let Some(since) = self.cloud.empty.get_mut(node_pool) {
            *since = at.now + periods.set_aside;
            self.unsettle(node_pool, at.now + periods.doubt, at);
        }
    }

    pub(crate) fn unsettle(&mut self, node_pool: &str, until: Timestamp, at: At) {
        self.cloud.unsettled.retain(|_, until| at.now < *until);
        let known = self.cloud.unsettled.entry(node_pool.to_owned()).or_default();
        *known = until.max(*known);
    }

    /// The journal was wiped or restored. What it now says was true once, and what it proposes may have been done.
    pub(crate) fn distrust_the_past(&mut self, at: At) {
        let periods = self.periods(at.role);
        self.block_scale_down(periods.after_reset, at);
        self.cloud.forgotten_calls = Some(at.now + periods.doubt);
        self.cloud.known = false;
        self.leaders.values_mut().for_each(|writer| writer.alive = None);
        self.plan_again("the journal was wiped or restored", at);
    }

    /// The replica before may have made any call that it owed, and that call may still be on its way.
    pub(crate) fn doubt_calls_in_flight(&mut self, at: At) {
        let until = at.now + self.periods(at.role).doubt;
        self.provisioning.doubt_orders(until);
        self.disruption.doubt_calls(until);
    }
}
