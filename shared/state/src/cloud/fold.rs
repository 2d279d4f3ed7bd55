//! Folds what the cloud reports.

use std::{collections::BTreeSet, sync::Arc};

use loadline_types::{MachineState, NodePool, ProviderCapabilities, Size, Timestamp, WaitReason};

use super::Unfilled;
use crate::{NodeTermination, Role, State, TerminationStep, event::EventPosition};

pub(crate) const UNKNOWN_MACHINES: &str = "the cloud has machines that its plan did not know of";

impl State {
    /// Whether the cloud has yet to act on a delete in this node pool, so that no count may be sent.
    pub fn is_shrinking(&self, node_pool: &str) -> bool {
        let pool = self.inventory.node_pools.get(node_pool);
        let is_under_way =
            |id: &str| pool.and_then(|it| it.machine(id)).is_some_and(|it| it.state == MachineState::Deleting);
        self.cloud.retiring.contains(node_pool)
            || self.terminations().any(|(_, NodeTermination { candidate, step, .. })| {
                candidate.machine.node_pool == node_pool
                    && (*step == TerminationStep::Deleting
                        || *step == TerminationStep::Deleted && !is_under_way(&candidate.machine.id))
            })
    }

    /// Whether the cloud and the pods have been read since quota-gate or scaler-executor last got a new leader. Until
    /// then, what the journal says of them may come from a backup.
    pub fn has_synced_since_election(&self) -> bool {
        let observed = self.leaders.get(&Role::PodObserver).is_some_and(|leader| leader.seq > self.last_start);
        !self.cloud.unread && observed && self.fresh_until(Role::PodObserver).is_some()
    }

    pub(crate) fn require_fresh_reads(&mut self, at: EventPosition) {
        (self.cloud.unread, self.last_start) = (true, at.seq);
        self.replan_unordered_purchases("a service has started since it was planned", at);
    }

    pub(crate) fn on_sizes(&mut self, capabilities: &ProviderCapabilities, sizes: &[Size]) {
        // A node pool that states another capacity has other nodes from now on.
        for size in sizes.iter().filter(|_| capabilities.adopts_only) {
            if self.inventory.sizes.get(&size.name).is_some_and(|known| known != size && !known.capacity.is_empty()) {
                self.inventory.forget_size(&size.name);
            }
        }
        self.inventory.capabilities = capabilities.clone();
        self.inventory.sizes = sizes.iter().map(|size| (size.name.clone(), size.clone())).collect();
    }

    pub(crate) fn on_node_pool_seen(&mut self, pool: &Arc<NodePool>, at: EventPosition) {
        let before = self.inventory.node_pools.insert(pool.name.clone(), Arc::clone(pool));
        let present: BTreeSet<&str> = pool.machines.iter().map(|machine| machine.id.as_str()).collect();
        for machine in
            before.iter().flat_map(|before| &before.machines).filter(|old| !present.contains(old.id.as_str()))
        {
            self.forget_machine(&machine.id, at);
        }
        if pool.billable() > 0 {
            self.cloud.empty.remove(&pool.name);
        } else {
            self.cloud.empty.entry(pool.name.clone()).or_insert(at.now);
        }

        let abandoned = self.cloud.unfilled.get(&pool.name).is_some_and(|unfilled| unfilled.abandoned);
        let (not_yet_listed, before) = (pool.count().not_yet_listed, before.unwrap_or_default());
        if self.inventory.capabilities.adopts_only {
            self.learn_from_linked_nodes(pool, &before, at.now);
        }
        if not_yet_listed == 0 {
            self.cloud.unfilled.remove(&pool.name);
        } else if not_yet_listed > before.count().not_yet_listed || !self.cloud.unfilled.contains_key(&pool.name) {
            self.cloud.unfilled.insert(pool.name.clone(), Unfilled { since: at.now, abandoned });
        }
        // The rest of the quota is used up for this size, but a smaller size may still fit in it.
        if self.inventory.capabilities.quota_by_size {
            let machines = self.billable_machines();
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
        let unexpected =
            !unassigned.is_empty() || pool.target > before.target && not_yet_listed as usize > still_awaited;
        if abandoned {
            self.cloud.abandoned.extend(unassigned);
        }
        // Unexpected machines may be the very capacity that a plan means to add, and they count against its limits.
        if unexpected {
            self.replan_unordered_purchases(UNKNOWN_MACHINES, at);
        }
    }

    pub(super) fn billable_machines(&self) -> u32 {
        self.inventory.node_pools.values().fold(0, |sum, pool| sum.saturating_add(pool.billable()))
    }

    pub(crate) fn on_node_pool_gone(&mut self, name: &str, at: EventPosition) {
        for machine in self.inventory.node_pools.remove(name).iter().flat_map(|pool| &pool.machines) {
            self.forget_machine(&machine.id, at);
        }
        self.cloud.unfilled.remove(name);
        if self.inventory.capabilities.adopts_only {
            self.inventory.forget_size(name);
        }
        // Once a retired node pool is gone, it can be created again at once.
        if self.cloud.empty.remove(name).is_some_and(|since| at.now < since) {
            self.cloud.calls_in_flight.remove(name);
        }
    }

    fn forget_machine(&mut self, id: &str, at: EventPosition) {
        self.provisioning.unassign_machine(id);
        if self.inventory.node_pools.values().any(|pool| pool.machine(id).is_some()) {
            let reversible = self.terminations().find(|(_, termination)| {
                termination.candidate.machine.id == id && termination.step < TerminationStep::Deleting
            });
            if let Some(machine) = reversible.map(|(_, termination)| termination.candidate.machine.clone()) {
                self.on_termination_aborted(&machine, "its node pool has been renamed", at);
            }
            return;
        }
        self.cloud.machines.remove(id);
        self.cloud.abandoned.remove(id);
        self.finish_termination(id, at);
    }

    pub(crate) fn on_cloud_listed(&mut self, upgrading: bool, at: EventPosition) {
        if self.cloud.upgrading && !upgrading {
            self.block_scale_down(self.periods(at.role).after_upgrade, at);
        }
        (self.cloud.has_been_listed, self.cloud.unread) = (true, false);
        // A checkpoint of format 1 has no record of these.
        for pool in self.inventory.node_pools.values().filter(|pool| pool.count().not_yet_listed > 0) {
            self.cloud.unfilled.entry(pool.name.clone()).or_insert(Unfilled { since: at.now, abandoned: false });
        }
        self.cloud.unknown_calls_until.take_if(|until| *until <= at.now);
        self.cloud.last_error = None;
        self.cloud.upgrading = upgrading;
        self.replan_pods_if(|wait| wait.reason == WaitReason::CloudUnavailable);
    }

    /// The cloud deletes a node pool some time after it accepts the call, and a count sent meanwhile would be lost.
    pub(crate) fn on_retired(&mut self, node_pool: &str, at: EventPosition) {
        self.cloud.retiring.remove(node_pool);
        let periods = self.periods(at.role);
        if let Some(since) = self.cloud.empty.get_mut(node_pool) {
            *since = at.now + periods.initial_backoff;
            self.note_call_in_flight(node_pool, at.now + periods.max_cloud_call_delay, at);
        }
    }

    pub(crate) fn note_call_in_flight(&mut self, node_pool: &str, until: Timestamp, at: EventPosition) {
        self.cloud.calls_in_flight.retain(|_, until| at.now < *until);
        let known = self.cloud.calls_in_flight.entry(node_pool.to_owned()).or_default();
        *known = until.max(*known);
    }

    /// The journal was wiped or restored, so its state may be out of date, and its proposals may have been carried out.
    pub(crate) fn invalidate_after_reset(&mut self, at: EventPosition) {
        let periods = self.periods(at.role);
        self.block_scale_down(periods.after_reset, at);
        self.cloud.unknown_calls_until = Some(at.now + periods.max_cloud_call_delay);
        self.cloud.has_been_listed = false;
        self.leaders.values_mut().for_each(|leader| leader.alive = None);
        self.replan_unordered_purchases("the journal was wiped or restored", at);
    }

    /// The previous leader may have sent the call of any pending effect, and that call may still take effect.
    pub(crate) fn assume_calls_in_flight(&mut self, at: EventPosition) {
        let until = at.now + self.periods(at.role).max_cloud_call_delay;
        self.provisioning.assume_orders_in_flight(until);
        self.disruption.assume_calls_in_flight(until);
    }
}
