//! Folding what the cloud reports, and the back-offs that its refusals start.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use serde::{Deserialize, Serialize};

use super::{At, State};
use crate::{
    CloudPool, Conventions, Failure, FailureKind, MachineState, Period, Role, SetAside, Size, Stage, Step, Timestamp,
    WaitReason,
};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Cloud {
    /// Its pools have been read in full at least once.
    pub known: bool,
    /// Why the last call failed.
    pub trouble: Option<String>,
    pub upgrading: bool,
    /// Since when each machine has been known, or has been without its Node. By ID.
    pub machines: BTreeMap<String, Timestamp>,
    /// Since when each cloud pool has been empty.
    pub empty: BTreeMap<String, Timestamp>,
    /// Cloud pools in which an earlier call may still take effect, and until when.
    pub unsettled: BTreeMap<String, Timestamp>,
    /// The record of such calls was lost, so any may land until then. The first look after that clears it.
    pub forgotten_calls: Option<Timestamp>,
    pub retiring: BTreeSet<String>,
    /// By size.
    pub set_aside: BTreeMap<String, SetAside>,
    pub denied: Option<SetAside>,
    pub quota: Option<Quota>,
}

/// The most machines that the account's quota leaves this cluster.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Quota {
    pub ceiling: u32,
    pub back_off: SetAside,
}

impl SetAside {
    /// Failures during a back-off belong to the round that started it. After a long calm, the count starts again.
    pub(super) fn after_failure(earlier: Option<&Self>, first: Period, why: &str, now: Timestamp) -> Self {
        let strikes = match earlier {
            Some(earlier) if now < earlier.until => return Self { why: why.to_owned(), ..earlier.clone() },
            Some(earlier) if now < earlier.until + first.times(36) => earlier.strikes.saturating_add(1),
            _ => 1,
        };
        Self { until: now + first.escalated(strikes), strikes, why: why.to_owned() }
    }
}

impl State {
    /// Whether a delete in this cloud pool has yet to show in its count, so that no count may be sent.
    pub fn is_shrinking(&self, cloud_pool: &str) -> bool {
        let mut departures = self.moves.values().flat_map(|one| &one.departures);
        let pool = self.market.pools.get(cloud_pool);
        self.cloud.retiring.contains(cloud_pool)
            || pool.is_some_and(|pool| pool.machines.iter().any(|machine| machine.state == MachineState::Deleting))
            || departures.any(|departure| {
                departure.leaving.machine.cloud_pool == cloud_pool
                    && matches!(departure.step, Step::Deleting | Step::Deleted)
            })
    }

    pub(super) fn sizes(&mut self, conventions: &Conventions, sizes: &[Size]) {
        self.market.conventions = conventions.clone();
        self.market.sizes = sizes.iter().map(|size| (size.name.clone(), size.clone())).collect();
    }

    pub(super) fn cloud_pool_seen(&mut self, pool: &Arc<CloudPool>, at: At) {
        let before = self.market.pools.insert(pool.name.clone(), Arc::clone(pool));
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

        // Before an order may have been sent, a new machine is someone else's.
        let sent = self.orders.get(&pool.name).is_some_and(|order| order.doubt_until.is_some());
        let mut open = self.purchases.values_mut().filter(|purchase| {
            purchase.buy.cloud_pool == pool.name
                && purchase.machine.is_none()
                && (purchase.stage == Stage::Placed || purchase.stage == Stage::Ordering && sent)
        });
        let mut unexpected = false;
        for machine in &pool.machines {
            if self.cloud.machines.contains_key(&machine.id) {
                continue;
            }
            self.cloud.machines.insert(machine.id.clone(), at.now);
            match open.next() {
                Some(purchase) => purchase.machine = Some(machine.id.clone()),
                None => unexpected = true,
            }
        }
        // They may be the very room that a plan still means to buy.
        if unexpected && pool.owner(&self.cluster).is_some() {
            self.plan_again(at);
        }
    }

    pub(super) fn cloud_pool_gone(&mut self, name: &str, at: At) {
        for machine in self.market.pools.remove(name).iter().flat_map(|pool| &pool.machines) {
            self.machine_gone(&machine.id, at);
        }
        // Once a retired pool is gone, it can be made again at once.
        if self.cloud.empty.remove(name).is_some_and(|since| at.now < since) {
            self.cloud.unsettled.remove(name);
        }
    }

    fn machine_gone(&mut self, id: &str, at: At) {
        for purchase in self.purchases.values_mut().filter(|purchase| purchase.machine.as_deref() == Some(id)) {
            purchase.machine = None;
        }
        if self.market.pools.values().any(|pool| pool.machine(id).is_some()) {
            let leaving = self.departures().find(|(_, one)| one.leaving.machine.id == id && one.step < Step::Deleting);
            if let Some(machine) = leaving.map(|(_, one)| one.leaving.machine.clone()) {
                self.spare(&machine, "its cloud pool has been renamed", at);
            }
            return;
        }
        self.cloud.machines.remove(id);
        self.spared.remove(id);
        self.departed(id, at);
    }

    pub(super) fn cloud_answers(&mut self, upgrading: bool, at: At) {
        if self.cloud.upgrading && !upgrading {
            self.bar_removals(self.periods(at.role).after_upgrade, at);
        }
        self.cloud.known = true;
        self.cloud.forgotten_calls.take_if(|until| *until <= at.now);
        self.cloud.trouble = None;
        self.cloud.upgrading = upgrading;
        self.reopen(|wait| wait.reason == WaitReason::CloudUnavailable);
    }

    /// The cloud deletes a pool some time after it accepts the call, and a count sent meanwhile would be lost.
    pub(super) fn retired(&mut self, cloud_pool: &str, at: At) {
        self.cloud.retiring.remove(cloud_pool);
        let periods = self.periods(at.role);
        if let Some(since) = self.cloud.empty.get_mut(cloud_pool) {
            *since = at.now + periods.set_aside;
            self.unsettle(cloud_pool, at.now + periods.doubt, at);
        }
    }

    pub(super) fn unsettle(&mut self, cloud_pool: &str, until: Timestamp, at: At) {
        self.cloud.unsettled.retain(|_, until| at.now < *until);
        let known = self.cloud.unsettled.entry(cloud_pool.to_owned()).or_default();
        *known = until.max(*known);
    }

    /// The journal was wiped or restored. What it now says was true once, and what it proposes may have been done.
    pub(super) fn distrust_the_past(&mut self, at: At) {
        let periods = self.periods(at.role);
        self.bar_removals(periods.after_reset, at);
        self.cloud.forgotten_calls = Some(at.now + periods.doubt);
        self.cloud.known = false;
        self.writers.values_mut().for_each(|writer| writer.alive = None);
        self.plan_again(at);
    }

    /// The replica before may have made any call that it owed, and that call may still be on its way.
    pub(super) fn doubt_calls_in_flight(&mut self, at: At) {
        let until = Some(at.now + self.periods(at.role).doubt);
        for order in self.orders.values_mut() {
            order.doubt_until = until;
        }
        for departure in self.moves.values_mut().flat_map(|one| &mut one.departures) {
            if matches!(departure.step, Step::Deleting | Step::Rebooting) {
                departure.doubt_until = until;
            }
        }
    }

    pub(super) fn back_off(&mut self, size: &str, failure: &Failure, at: At) {
        let first = self.periods(Role::ScalerExecutor).set_aside;
        let next = |earlier: Option<&SetAside>| SetAside::after_failure(earlier, first, &failure.detail, at.now);
        match failure.kind {
            FailureKind::Void => {}
            FailureKind::Size => {
                let back_off = next(self.cloud.set_aside.get(size));
                self.cloud.set_aside.insert(size.to_owned(), back_off);
            }
            FailureKind::Denied => self.cloud.denied = Some(next(self.cloud.denied.as_ref())),
            FailureKind::Quota { left } => {
                let machines = self.market.pools.values().fold(left, |sum, pool| sum.saturating_add(pool.billable()));
                let back_off = next(self.cloud.quota.as_ref().map(|quota| &quota.back_off));
                self.cloud.quota = Some(Quota { ceiling: machines, back_off });
            }
        }
    }
}
