//! Centralized mode: decides one total, and divides it among the members.

use std::collections::BTreeMap;

use loadline_state::{
    Role,
    replicas::{Presence, Scaling, Task},
};

use super::{
    placement::Placement,
    reconciler::{AwaitingData, Reconciler},
};
use crate::{
    keys,
    rules::{
        clamp_count,
        divide::{ClusterCandidate, Division, DivisionStrategy, divide},
    },
};

type Shares = BTreeMap<String, u32>;

/// The total and its division before a decision.
pub(super) struct CurrentShares {
    pub(super) total: u32,
    /// The share of every cluster that is counted in the total.
    pub(super) shares: Shares,
}

impl Reconciler<'_> {
    pub(super) fn centralize(&mut self, scaling: &Scaling, conflict: Option<String>) -> Result<(), AwaitingData> {
        self.require_members_read()?;
        let Some(mut placement) = self.usable_placement() else { return Ok(()) };
        let current = self.current_shares(&placement);
        let member_conflict = |cluster: &ClusterCandidate| {
            Some(format!("{} has its own {}", cluster.name, self.readable_in(&cluster.name)?.conflict.as_ref()?))
        };
        let member_conflict = placement.clusters.iter().find_map(member_conflict);
        if let Some(why) = &member_conflict {
            self.set_condition(keys::FEDERATED, false, "Conflict", why);
        }
        let count = self.compute_count(scaling, current.total, conflict.or(member_conflict))?;
        self.report_replicas(current.shares.keys());

        let returning = self.update_capacities(&mut placement);
        let Division { shares, unplaced } = self.divide_total(count.replicas, &placement, &current.shares, &returning);
        let chosen = shares.iter().filter(|(name, _)| placement.has(name));
        self.status.clusters = chosen.map(|(name, share)| (name.clone(), *share)).collect();
        self.status.unplaced = unplaced;
        if let Some(decision) = &mut self.decision {
            (decision.shares, decision.unplaced) = (self.status.clusters.clone(), unplaced);
        }
        if !count.should_write {
            return Ok(());
        }

        if let Some(peak) = count.peak {
            for (name, share) in self.divide_total(peak.count, &placement, &shares, &[]).shares {
                if shares.get(&name).is_some_and(|present| share > *present) {
                    self.plan_increase(&name, share, peak);
                }
            }
        }
        self.delete_followers();
        self.apply_shares(&placement, &current.shares, &shares);
        self.remember_chosen(&placement);
        let still_counts = |name: &String| {
            let is_clear = |observed: &loadline_state::replicas::WorkloadInCluster| {
                observed
                    .scale()
                    .is_none_or(|scale| scale.copy.is_none() && (scale.replicas == 0 || observed.conflict.is_some()))
            };
            name == self.hub || placement.has(name) || !self.readable_in(name).is_some_and(is_clear)
        };
        self.plan.memory.shares = shares.into_iter().filter(|(name, _)| still_counts(name)).collect();
        (self.plan.memory.total, self.plan.places) = (Some(count.replicas), true);
        Ok(())
    }

    /// The status has the replicas that are seen to exist, and not those that are unplaced or out of reach.
    pub(super) fn report_replicas<'n>(&mut self, clusters: impl Iterator<Item = &'n String>) {
        let scales = clusters.filter_map(|name| self.readable_in(name)?.scale());
        let (replicas, ready) = scales.fold((0_u32, 0_u32), |(replicas, ready), scale| {
            (replicas.saturating_add(scale.replicas), ready.saturating_add(scale.ready))
        });
        (self.status.current, self.status.ready) = (Some(replicas), Some(ready));
    }

    /// A cluster's replicas join the total when it is first seen, however late. A workload of the same name in a member
    /// that was never chosen is someone else's.
    pub(super) fn current_shares(&self, placement: &Placement) -> CurrentShares {
        let memory = &self.autoscaler.plan.memory;
        let mut current = CurrentShares { total: memory.total.unwrap_or(0), shares: memory.shares.clone() };
        current.shares.retain(|name, _| name == self.hub || self.replicas.members().contains_key(name));
        for (name, observed) in self.autoscaler.in_clusters.iter().filter(|(name, _)| self.may_use(name)) {
            let is_counted = |copy: Option<u64>| name == self.hub || placement.has(name) || copy.is_some();
            if let Some(scale) =
                observed.scale().filter(|scale| is_counted(scale.copy) && !current.shares.contains_key(name))
            {
                current.shares.insert(name.clone(), scale.replicas);
                current.total = clamp_count(i64::from(current.total) + i64::from(scale.replicas));
            }
        }
        current
    }

    /// Records how many replicas each member has nodes for. Returns the members whose record has just expired.
    fn update_capacities(&mut self, placement: &mut Placement) -> Vec<String> {
        let (mut returning, period) = (Vec::new(), self.state.settings(Role::HpaFederator).periods.migration);
        for cluster in placement.clusters.iter_mut().filter(|_| placement.policy.migrate_after.is_some()) {
            let known = self.autoscaler.plan.memory.capacities.get(&cluster.name).copied();
            let live = known.filter(|(_, until)| self.now < *until);
            let seen = self.readable_in(&cluster.name).and_then(|observed| observed.scale()?.capacity);
            let changed = seen.filter(|seen| live.is_none_or(|(capacity, _)| capacity != *seen));
            match changed.map(|capacity| (capacity, self.now + period)).or(live) {
                Some((capacity, until)) => {
                    cluster.capacity = Some(capacity);
                    self.plan.memory.capacities.insert(cluster.name.clone(), (capacity, until));
                    self.wake_at(until);
                }
                None => returning.extend(known.map(|_| cluster.name.clone())),
            }
        }
        returning
    }

    /// A chosen member that is unreadable or paused keeps its share, and the others divide the rest.
    fn divide_total(&self, total: u32, placement: &Placement, present: &Shares, returning: &[String]) -> Division {
        let (mut adjustable, frozen): (Vec<_>, Vec<_>) =
            placement.clusters.iter().cloned().partition(|cluster| self.is_adjustable(&cluster.name));
        let mut shares: Shares = present.keys().map(|name| (name.clone(), 0)).collect();
        shares.extend(
            frozen.into_iter().filter_map(|cluster| Some((cluster.name.clone(), *present.get(&cluster.name)?))),
        );
        // Pods in an unreadable member may not be serving, so the other members get at least one replica.
        let rest = shares.values().fold(total, |rest, share| rest.saturating_sub(*share)).max(total.min(1));

        let strategy = self.strategy(placement.policy);
        let ideal = (!returning.is_empty())
            .then(|| divide(rest, &adjustable, DivisionStrategy { avoid_disruption: false, ..strategy }));
        for cluster in &mut adjustable {
            let ideal_share = ideal
                .as_ref()
                .filter(|_| returning.contains(&cluster.name))
                .and_then(|ideal| ideal.shares.get(&cluster.name));
            cluster.current = present.get(&cluster.name).max(ideal_share).copied().unwrap_or(0);
        }
        let division = divide(rest, &adjustable, strategy);
        shares.extend(division.shares);
        Division { shares, unplaced: division.unplaced }
    }

    /// Records which members receive migrating replicas, and returns how many of those replicas are not ready yet.
    fn track_migration(&mut self, before: &Shares, shares: &Shares) -> u32 {
        let scale = |name: &str| self.autoscaler.in_clusters.get(name).and_then(|observed| observed.scale());
        let had = |name: &str| before.get(name).copied().unwrap_or(0);
        let may_have_more = |(name, share): (&String, &u32)| match self
            .autoscaler
            .in_clusters
            .get(name)
            .map(|observed| &observed.workload)
        {
            Some(Presence::Present(scale)) => scale.replicas > *share,
            Some(Presence::Unreadable(_)) => true,
            Some(Presence::Absent) | None => false,
        };
        if !shares.iter().any(may_have_more) {
            return 0;
        }
        let some_lose = shares.iter().any(|(name, share)| *share < had(name));
        let receives = |(name, share): &(&String, &u32)| {
            self.autoscaler.plan.memory.receiving.contains(*name) || (some_lose && **share > had(name))
        };
        let receiving: Vec<(&String, &u32)> = shares.iter().filter(receives).collect();
        let unready = receiving.iter().map(|(name, share)| share.saturating_sub(scale(name).map_or(0, |s| s.ready)));
        let unready = unready.fold(0, u32::saturating_add);
        self.plan.memory.receiving = receiving.into_iter().map(|(name, _)| name.clone()).collect();
        unready
    }

    fn apply_shares(&mut self, placement: &Placement, before: &Shares, shares: &Shares) {
        let mut in_transit = self.track_migration(before, shares);
        let digest = self.autoscaler.federated_workload.as_ref().map(|hub_workload| hub_workload.digest);
        for (name, share) in shares {
            // A copy of the autoscaler must be deleted first, and a member's own autoscaler is never overridden.
            let Some(observed) =
                self.readable_in(name).filter(|observed| observed.follower.is_none() && observed.conflict.is_none())
            else {
                continue;
            };
            let is_placed = placement.has(name);
            let Some(scale) = observed.scale() else {
                if is_placed {
                    self.add_task(name, Task::CopyWorkload { replicas: *share });
                }
                continue;
            };
            // Pending pods serve nothing, so they are not kept during the migration.
            let kept = scale.replicas.min(scale.capacity.unwrap_or(u32::MAX)).saturating_sub(*share).min(in_transit);
            in_transit -= kept;
            if kept > 0 && self.spec.runs_hpa && name == self.hub {
                // Kubernetes' own HPA controller runs the hub's workload for as long as it has any replicas.
                continue;
            }
            let (to, copy) = (share + kept, scale.copy.filter(|_| name != self.hub));
            if copy.is_some() && !is_placed && to == 0 {
                self.add_task(name, Task::DeleteWorkload);
                continue;
            }
            if to != scale.replicas {
                self.add_task(name, Task::Scale { from: scale.replicas, to });
            }
            if copy.is_some() && is_placed && copy != digest {
                self.add_task(name, Task::CopyWorkload { replicas: to });
            }
        }
    }
}
