//! Centralized mode: one total, divided among the members.

use std::collections::BTreeMap;

use loadline_state::{
    Role,
    replicas::{Presence, Scaling, Task},
};

use super::{
    case::{Case, NotYet},
    placement::Placement,
};
use crate::{
    keys,
    rules::{
        count,
        divide::{Candidate, Division, Method, divide},
    },
};

type Shares = BTreeMap<String, u32>;

/// How things stand before a decision.
pub(super) struct Ledger {
    pub(super) total: u32,
    /// Of every cluster that is counted in the total.
    pub(super) shares: Shares,
}

impl Case<'_> {
    pub(super) fn centralize(&mut self, scaling: &Scaling, conflict: Option<String>) -> Result<(), NotYet> {
        self.know_members()?;
        let Some(mut placement) = self.usable_placement() else { return Ok(()) };
        let ledger = self.ledger(&placement);
        let rival =
            |one: &Candidate| Some(format!("{} has its own {}", one.name, self.site(&one.name)?.rival.as_ref()?));
        let rival = placement.clusters.iter().find_map(rival);
        if let Some(why) = &rival {
            self.find(keys::FEDERATED, false, "Conflict", why);
        }
        let count = self.count(scaling, ledger.total, conflict.or(rival))?;

        let returning = self.note_capacities(&mut placement);
        let Division { shares, unplaced } = self.share_out(count.replicas, &placement, &ledger.shares, &returning);
        let chosen = shares.iter().filter(|(name, _)| placement.has(name));
        self.status.clusters = chosen.map(|(name, share)| (name.clone(), *share)).collect();
        self.status.unplaced = unplaced;
        if let Some(ruling) = &mut self.ruling {
            (ruling.shares, ruling.unplaced) = (self.status.clusters.clone(), unplaced);
        }
        if !count.acts {
            return Ok(());
        }

        if let Some(peak) = count.peak {
            for (name, share) in self.share_out(peak.count, &placement, &shares, &[]).shares {
                if shares.get(&name).is_some_and(|present| share > *present) {
                    self.foresee(&name, share, peak);
                }
            }
        }
        self.delete_followers();
        self.apply(&placement, &ledger.shares, &shares);
        self.remember(&placement);
        let still_counts = |name: &String| {
            let is_clear = |site: &loadline_state::replicas::WorkloadInCluster| {
                site.scale().is_none_or(|scale| scale.copy.is_none() && (scale.replicas == 0 || site.rival.is_some()))
            };
            name == self.hub || placement.has(name) || !self.site(name).is_some_and(is_clear)
        };
        self.plan.memory.shares = shares.into_iter().filter(|(name, _)| still_counts(name)).collect();
        (self.plan.memory.total, self.plan.places) = (Some(count.replicas), true);
        Ok(())
    }

    /// A cluster's replicas join the total when it is first seen, however late. A workload of the same name in a member
    /// that was never chosen is someone else's.
    pub(super) fn ledger(&self, placement: &Placement) -> Ledger {
        let memory = &self.scaler.plan.memory;
        let mut ledger = Ledger { total: memory.total.unwrap_or(0), shares: memory.shares.clone() };
        ledger.shares.retain(|name, _| name == self.hub || self.replicas.members().contains_key(name));
        for (name, site) in self.scaler.sites.iter().filter(|(name, _)| self.may_use(name)) {
            let ours = |copy: Option<u64>| name == self.hub || placement.has(name) || copy.is_some();
            if let Some(scale) = site.scale().filter(|scale| ours(scale.copy) && !ledger.shares.contains_key(name)) {
                ledger.shares.insert(name.clone(), scale.replicas);
                ledger.total = count(i64::from(ledger.total) + i64::from(scale.replicas));
            }
        }
        ledger
    }

    /// Gives the members whose capacity has just been forgotten.
    fn note_capacities(&mut self, placement: &mut Placement) -> Vec<String> {
        let (mut returning, period) = (Vec::new(), self.state.settings(Role::HpaFederator).periods.migration);
        for one in placement.clusters.iter_mut().filter(|_| placement.policy.migrate_after.is_some()) {
            let known = self.scaler.plan.memory.capacities.get(&one.name).copied();
            let live = known.filter(|(_, until)| self.now < *until);
            let seen = self.site(&one.name).and_then(|site| site.scale()?.capacity);
            let news = seen.filter(|seen| live.is_none_or(|(capacity, _)| capacity != *seen));
            match news.map(|capacity| (capacity, self.now + period)).or(live) {
                Some((capacity, until)) => {
                    one.capacity = Some(capacity);
                    self.plan.memory.capacities.insert(one.name.clone(), (capacity, until));
                    self.wake_at(until);
                }
                None => returning.extend(known.map(|_| one.name.clone())),
            }
        }
        returning
    }

    /// A chosen member that cannot be seen, or is paused, keeps its share, and the others divide the rest.
    fn share_out(&self, total: u32, placement: &Placement, present: &Shares, returning: &[String]) -> Division {
        let (mut seen, unseen): (Vec<_>, Vec<_>) =
            placement.clusters.iter().cloned().partition(|one| self.takes_changes(&one.name));
        let mut shares: Shares = present.keys().map(|name| (name.clone(), 0)).collect();
        shares.extend(unseen.into_iter().filter_map(|one| Some((one.name.clone(), *present.get(&one.name)?))));
        // Pods that cannot be seen may not be serving, so they never stand for the whole workload.
        let rest = shares.values().fold(total, |rest, share| rest.saturating_sub(*share)).max(total.min(1));

        let method = self.method(placement.policy);
        let ideal = (!returning.is_empty()).then(|| divide(rest, &seen, Method { avoid_disruption: false, ..method }));
        for one in &mut seen {
            let pending_effects =
                ideal.as_ref().filter(|_| returning.contains(&one.name)).and_then(|ideal| ideal.shares.get(&one.name));
            one.current = present.get(&one.name).max(pending_effects).copied().unwrap_or(0);
        }
        let division = divide(rest, &seen, method);
        shares.extend(division.shares);
        Division { shares, unplaced: division.unplaced }
    }

    /// How many of the replicas that are moving are not ready yet where they go.
    fn in_transit(&mut self, before: &Shares, shares: &Shares) -> u32 {
        let scale = |name: &str| self.scaler.sites.get(name).and_then(|site| site.scale());
        let had = |name: &str| before.get(name).copied().unwrap_or(0);
        let may_have_more =
            |(name, share): (&String, &u32)| match self.scaler.sites.get(name).map(|site| &site.workload) {
                Some(Presence::Present(scale)) => scale.replicas > *share,
                Some(Presence::Unreadable(_)) => true,
                Some(Presence::Absent) | None => false,
            };
        if !shares.iter().any(may_have_more) {
            return 0;
        }
        let some_lose = shares.iter().any(|(name, share)| *share < had(name));
        let receives = |(name, share): &(&String, &u32)| {
            self.scaler.plan.memory.receiving.contains(*name) || (some_lose && **share > had(name))
        };
        let receiving: Vec<(&String, &u32)> = shares.iter().filter(receives).collect();
        let unready = receiving.iter().map(|(name, share)| share.saturating_sub(scale(name).map_or(0, |s| s.ready)));
        let unready = unready.fold(0, u32::saturating_add);
        self.plan.memory.receiving = receiving.into_iter().map(|(name, _)| name.clone()).collect();
        unready
    }

    fn apply(&mut self, placement: &Placement, before: &Shares, shares: &Shares) {
        let mut in_transit = self.in_transit(before, shares);
        let digest = self.scaler.blueprint.as_ref().map(|blueprint| blueprint.digest);
        for (name, share) in shares {
            // A copy of the autoscaler must be gone first, and a member's own autoscaler is never fought.
            let Some(site) = self.site(name).filter(|site| site.follower.is_none() && site.rival.is_none()) else {
                continue;
            };
            let is_placed = placement.has(name);
            let Some(scale) = site.scale() else {
                if is_placed {
                    self.order(name, Task::CopyWorkload { replicas: *share });
                }
                continue;
            };
            // Pods that have no node are not worth keeping for the move.
            let kept = scale.replicas.min(scale.capacity.unwrap_or(u32::MAX)).saturating_sub(*share).min(in_transit);
            in_transit -= kept;
            if kept > 0 && self.spec.runs_hpa && name == self.hub {
                // Kubernetes' own HPA controller runs the hub's workload for as long as it has any replicas.
                continue;
            }
            let (to, copy) = (share + kept, scale.copy.filter(|_| name != self.hub));
            if copy.is_some() && !is_placed && to == 0 {
                self.order(name, Task::DeleteWorkload);
                continue;
            }
            if to != scale.replicas {
                self.order(name, Task::Scale { from: scale.replicas, to });
            }
            if copy.is_some() && is_placed && copy != digest {
                self.order(name, Task::CopyWorkload { replicas: to });
            }
        }
    }
}
