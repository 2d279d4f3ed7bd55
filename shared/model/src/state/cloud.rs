//! Folding what the cloud reports, and the back-offs that its refusals start.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use serde::{Deserialize, Serialize};

use super::{At, State};
use crate::{
    Buy, CloudPool, Conventions, Departure, Failure, FailureKind, MachineState, Period, Role, SetAside, Size, Stage,
    Step, Timestamp, WaitReason,
};

pub(super) const UNKNOWN_MACHINES: &str = "the cloud has machines that its plan did not know of";

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Cloud {
    /// Its pools have been read in full at least once.
    pub known: bool,
    /// They have not been read since quota-gate or scaler-executor last took over.
    pub unread: bool,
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
    /// By size, where the quota is on CPUs and memory: no more of it fits, or of any larger one.
    pub over_quota: BTreeMap<String, SetAside>,
    /// By cloud pool: its machines do not become usable nodes. Pods wait for it, and get no dearer size.
    pub not_starting: BTreeMap<String, SetAside>,
    /// By pool: the size that is blamed for machines that never joined, or `None` once a second size has done the same.
    pub(super) never_joined: BTreeMap<String, Option<String>>,
    /// The machines of failed purchases, until they have a Node.
    pub abandoned: BTreeSet<String>,
    /// The cloud pools whose count is above the machines that they list.
    pub unfilled: BTreeMap<String, Unfilled>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Unfilled {
    /// When the gap last grew.
    pub since: Timestamp,
    /// A purchase has given up on it, so it is loadline's to withdraw.
    pub abandoned: bool,
}

/// After this long with no failure, a back-off starts from `first` again.
fn calm(first: Period) -> Period {
    first.times(36)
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
            Some(earlier) if now < earlier.until + calm(first) => earlier.strikes.saturating_add(1),
            _ => 1,
        };
        Self { until: now + first.escalated(strikes), strikes, why: why.to_owned() }
    }
}

impl State {
    /// Whether the cloud has yet to act on a delete in this cloud pool, so that no count may be sent.
    pub fn is_shrinking(&self, cloud_pool: &str) -> bool {
        let pool = self.market.pools.get(cloud_pool);
        let is_under_way =
            |id: &str| pool.and_then(|it| it.machine(id)).is_some_and(|it| it.state == MachineState::Deleting);
        self.cloud.retiring.contains(cloud_pool)
            || self.departures().any(|(_, Departure { leaving, step, .. })| {
                leaving.machine.cloud_pool == cloud_pool
                    && (*step == Step::Deleting || *step == Step::Deleted && !is_under_way(&leaving.machine.id))
            })
    }

    /// Whether the cloud and the pods have been read since a service that spends last took over. Until then, what the
    /// journal says of them may come from a backup.
    pub fn is_read_since_start(&self) -> bool {
        let observed = self.writers.get(&Role::PodObserver).is_some_and(|writer| writer.seq > self.last_start);
        !self.cloud.unread && observed && self.fresh_until(Role::PodObserver).is_some()
    }

    pub(super) fn read_anew(&mut self, at: At) {
        (self.cloud.unread, self.last_start) = (true, at.seq);
        self.plan_again("a service has started since it was planned", at);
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

        let abandoned = self.cloud.unfilled.get(&pool.name).is_some_and(|unfilled| unfilled.abandoned);
        let (unlisted, before) = (pool.count().unlisted, before.unwrap_or_default());
        if unlisted == 0 {
            self.cloud.unfilled.remove(&pool.name);
        } else if unlisted > before.count().unlisted || !self.cloud.unfilled.contains_key(&pool.name) {
            self.cloud.unfilled.insert(pool.name.clone(), Unfilled { since: at.now, abandoned });
        }
        // What was left of the quota is bought, and there may still be room for a smaller size.
        if self.market.conventions.quota_by_size {
            let machines = self.machines_in_the_cloud();
            self.cloud.quota.take_if(|quota| machines >= quota.ceiling);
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
                None => {
                    unexpected = true;
                    self.cloud.abandoned.extend(abandoned.then(|| machine.id.clone()));
                }
            }
        }
        unexpected |= pool.target > before.target && unlisted as usize > open.count();
        // They may be the very room that a plan still means to buy, and they use up what the limits left for it.
        if unexpected {
            self.plan_again(UNKNOWN_MACHINES, at);
        }
    }

    fn machines_in_the_cloud(&self) -> u32 {
        self.market.pools.values().fold(0, |sum, pool| sum.saturating_add(pool.billable()))
    }

    pub(super) fn cloud_pool_gone(&mut self, name: &str, at: At) {
        for machine in self.market.pools.remove(name).iter().flat_map(|pool| &pool.machines) {
            self.machine_gone(&machine.id, at);
        }
        self.cloud.unfilled.remove(name);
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
        self.cloud.abandoned.remove(id);
        self.spared.remove(id);
        self.departed(id, at);
    }

    pub(super) fn cloud_answers(&mut self, upgrading: bool, at: At) {
        if self.cloud.upgrading && !upgrading {
            self.bar_removals(self.periods(at.role).after_upgrade, at);
        }
        (self.cloud.known, self.cloud.unread) = (true, false);
        // A checkpoint of format 1 has no record of these.
        for pool in self.market.pools.values().filter(|pool| pool.count().unlisted > 0) {
            self.cloud.unfilled.entry(pool.name.clone()).or_insert(Unfilled { since: at.now, abandoned: false });
        }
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
        self.plan_again("the journal was wiped or restored", at);
    }

    /// The replica before may have made any call that it owed, and that call may still be on its way.
    pub(super) fn doubt_calls_in_flight(&mut self, at: At) {
        let until = Some(at.now + self.periods(at.role).doubt);
        for order in self.orders.values_mut() {
            order.doubt_until = until;
            // The journal may be a backup, and the order long overtaken. If it did not land, its pods are planned anew.
            order.refusal.get_or_insert(Failure::new(FailureKind::Void, "it was ordered before a takeover"));
        }
        for departure in self.moves.values_mut().flat_map(|one| &mut one.departures) {
            if matches!(departure.step, Step::Deleting | Step::Rebooting) {
                departure.doubt_until = until;
            }
        }
    }

    /// Starts the back-off that the failure calls for. True if its pods are to back off too.
    pub(super) fn back_off(&mut self, buy: &Buy, placed: bool, failure: &Failure, at: At) -> bool {
        let first = self.periods(Role::ScalerExecutor).set_aside;
        let next = |earlier: Option<&SetAside>| SetAside::after_failure(earlier, first, &failure.detail, at.now);
        let extend = |all: &mut BTreeMap<String, SetAside>, key: &String| {
            let back_off = next(all.get(key));
            all.retain(|_, other| at.now < other.until + calm(first));
            all.insert(key.clone(), back_off);
        };
        let (machines, cloud) = (self.machines_in_the_cloud(), &mut self.cloud);
        let kind = match failure.kind {
            FailureKind::NeverJoined => {
                let blamed = cloud.never_joined.entry(buy.pool.clone()).or_insert_with(|| Some(buy.size.clone()));
                blamed.take_if(|size| *size != buy.size);
                if blamed.is_some() { FailureKind::Size } else { FailureKind::NotUsable }
            }
            // Someone has taken its machine away. Once is chance, and twice is a loop.
            FailureKind::Void if placed && cloud.not_starting.contains_key(&buy.cloud_pool) => FailureKind::NotUsable,
            FailureKind::Void if placed => {
                let no_wait = SetAside { until: at.now, strikes: 0, why: failure.detail.clone() };
                cloud.not_starting.insert(buy.cloud_pool.clone(), no_wait);
                FailureKind::Void
            }
            kind => kind,
        };
        match kind {
            FailureKind::Void => {}
            FailureKind::Size => extend(&mut cloud.set_aside, &buy.size),
            FailureKind::NeverJoined | FailureKind::NotUsable => extend(&mut cloud.not_starting, &buy.cloud_pool),
            FailureKind::Denied => cloud.denied = Some(next(cloud.denied.as_ref())),
            FailureKind::Quota { left: 0 } if self.market.conventions.quota_by_size => {
                extend(&mut cloud.over_quota, &buy.size);
            }
            FailureKind::Quota { left } => {
                let back_off = next(cloud.quota.as_ref().map(|quota| &quota.back_off));
                cloud.quota = Some(Quota { ceiling: machines.saturating_add(left), back_off });
            }
        }
        kind == FailureKind::NotUsable
    }

    /// A node of this purchase has started, so its kind of failure is over, once any back-off has run out.
    pub(super) fn end_back_offs(&mut self, buy: &Buy, at: At) {
        let cloud = &mut self.cloud;
        cloud.set_aside.retain(|size, back_off| *size != buy.size || at.now < back_off.until);
        cloud.not_starting.retain(|name, back_off| *name != buy.cloud_pool || at.now < back_off.until);
        cloud.never_joined.remove(&buy.pool);
    }
}
