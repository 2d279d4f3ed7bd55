//! Decides when an unneeded node may be removed, and how many may be removed at once.

use std::collections::BTreeMap;

use loadline_planner::PlannedDisruption;
use loadline_state::{NodeTermination, State, tenancy::start_of_month};
use loadline_types::{Host, KeepCause, KeepReason, Money, Period, Pool, RemoveReason, Snapshot, Timestamp};

use crate::pass::SizerPass;

/// Why a node that has been unneeded from `since` may not be removed yet.
pub(crate) fn removal_not_due(pass: &mut SizerPass<'_>, pool: &Pool, since: Timestamp) -> Option<String> {
    let (state, settings) = (pass.state, &pool.scale_down);
    if !pass.is_due(since + settings.after) {
        return Some(format!("it must be unneeded for {} (scaleDown.after)", settings.after));
    }
    let last = state.last_purchase().get(&pool.name).max(state.last_removal().get(&pool.name));
    if last.is_some_and(|last| !pass.is_due(*last + settings.cooldown)) {
        return Some(format!("its pool scaled up or down within {} (scaleDown.cooldown)", settings.cooldown));
    }
    if settings.windows.is_empty() || settings.windows.iter().any(|window| window.is_open(pass.now)) {
        return None;
    }
    if let Some(start) = settings.windows.iter().filter_map(|window| window.next_start(pass.now)).min() {
        pass.wake_at(start);
    }
    Some("none of its pool's scaleDown.windows is open".to_owned())
}

/// Where each started hour is billed, a node is as good as free until the last quarter of its hour.
pub(crate) fn billing_hour_not_over(pass: &mut SizerPass<'_>, host: &Host) -> Option<String> {
    let (inventory, hour) = (&pass.state.inventory, pass.periods.billing_hour.as_millis().max(1));
    let machine = host.member.as_ref()?.machine.as_ref().filter(|_| inventory.capabilities.bills_by_hour)?;
    let created = inventory.node_pools.get(&machine.node_pool)?.machine(&machine.id)?.created?;
    let wait = hour - hour / 4 - (pass.now - created).as_millis().rem_euclid(hour);
    (!pass.is_due(pass.now + Period::millis(wait))).then(|| "its hour is paid for".to_owned())
}

/// Why a replacement waits for next month. A cloud bills a node for only so many hours a month, and a new node starts
/// that count again, so a cheaper one can raise this month's bill.
pub(crate) fn loses_monthly_cap(
    pass: &mut SizerPass<'_>,
    snapshot: &Snapshot<'_>,
    disruption: &PlannedDisruption,
) -> Option<KeepCause> {
    let old = disruption.remove.iter().map(|host| &snapshot.hosts[*host]);
    let is_weighed = |host: &Host| snapshot.pool_of(host).is_some_and(|it| it.scale_down.eviction_cost > Money::ZERO);
    if disruption.reason != RemoveReason::Replaced || snapshot.monthly_hours == 0 || !old.clone().all(is_weighed) {
        return None;
    }
    let (now, cap) = (pass.now, Period::mins(60).times(snapshot.monthly_hours.into()));
    let (month, next_month) = (start_of_month(now, 0), start_of_month(now, 1));
    let rest_of_month = |price: Option<Money>, since: Timestamp| {
        let billed = (next_month - now).min(since.max(month) + cap - now).max(Period::ZERO);
        i128::from(price.unwrap_or_default().millionths()) * i128::from(billed.as_millis())
    };
    let price = |host: &Host| host.member.as_ref().and_then(|member| member.price);
    let kept: i128 = old.map(|host| rest_of_month(price(host), host.node.created.unwrap_or(now))).sum();
    let replaced: i128 = disruption.add.iter().map(|node| rest_of_month(snapshot.offers[node.offer].price, now)).sum();
    (replaced > kept).then(|| {
        pass.wake_at(next_month);
        let hours = snapshot.monthly_hours;
        let detail =
            format!("it is billed for {hours} hours a month at most, so a cheaper node costs more until {next_month}");
        KeepCause::new(KeepReason::EvictionCost, detail)
    })
}

/// How many more nodes each pool may lose now, beyond the terminations in progress that pass `counts`.
pub(crate) fn allowances(
    pass: &mut SizerPass<'_>,
    snapshot: &Snapshot<'_>,
    counts: impl Fn(&NodeTermination) -> bool,
) -> BTreeMap<String, usize> {
    let state = pass.state;
    let mut terminating: BTreeMap<&str, usize> = BTreeMap::new();
    for (disruption, termination) in
        state.terminations().filter(|(_, termination)| termination.candidate.node.is_some() && counts(termination))
    {
        // A drain that is this slow only waits for a grace period or for the cloud, and disturbs nothing more.
        let is_slow = disruption.drain_started && pass.is_due(termination.last_progress_at + pass.periods.drain);
        *terminating.entry(&termination.candidate.pool).or_default() += usize::from(!is_slow);
    }
    let allowance = |pool: &Pool| {
        let members =
            snapshot.hosts.iter().filter(|host| host.member.as_ref().is_some_and(|member| member.pool == pool.name));
        // A dry run disrupts nothing, so it reports all that it would do.
        if state.is_dry_run() {
            return usize::MAX;
        }
        pool.scale_down
            .at_once
            .of(members.count())
            .saturating_sub(terminating.get(pool.name.as_str()).copied().unwrap_or(0))
    };
    state.cluster.pools.values().map(|pool| (pool.name.clone(), allowance(pool))).collect()
}

/// The replacement of an unhealthy or drifted node may exceed the limits by one node. While that is in progress, has
/// been aborted, or its old machine is slow to go, no further one may until the cluster is within its limits.
pub(crate) fn may_replace(state: &State, pool: &str) -> bool {
    let others = state.disruptions().values().any(|disruption| disruption.has_replacements);
    let is_clear = state.removal_backoff().is_empty()
        && state.inventory.node_pools.values().all(|node_pool| node_pool.count().deleting == 0);
    is_clear && !others || state.is_within_limits(|name| others || name == pool)
}
