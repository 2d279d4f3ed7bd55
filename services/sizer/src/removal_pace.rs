//! When a node that is not needed may go, and how many may go at once.

use std::collections::BTreeMap;

use loadline_state::{NodeTermination, State};
use loadline_types::{Host, Pool, Snapshot, Timestamp};

use crate::Pass;

/// Why a node that has been unneeded since then may not go yet.
pub(crate) fn not_yet(pass: &mut Pass<'_>, pool: &Pool, since: Timestamp) -> Option<String> {
    let (state, settings) = (pass.state, &pool.scale_down);
    if !pass.is_due(since + settings.after) {
        return Some(format!("it must be unneeded for {} (scaleDown.after)", settings.after));
    }
    let last = state.last_purchase().get(&pool.name).max(state.last_removal().get(&pool.name));
    if last.is_some_and(|last| !pass.is_due(*last + settings.cooldown)) {
        return Some(format!("its pool bought or removed a node within {} (scaleDown.cooldown)", settings.cooldown));
    }
    if settings.windows.is_empty() || settings.windows.iter().any(|window| window.is_open(pass.now)) {
        return None;
    }
    if let Some(start) = settings.windows.iter().filter_map(|window| window.next_start(pass.now)).min() {
        pass.is_due(start);
    }
    Some("none of its pool's scaleDown.windows is open".to_owned())
}

/// Where each started hour is billed, a node is as good as free until the last quarter of its hour.
pub(crate) fn paid_for(pass: &mut Pass<'_>, host: &Host) -> Option<String> {
    let (inventory, hour) = (&pass.state.inventory, pass.periods.billing_hour.as_millis().max(1));
    let machine = host.member.as_ref()?.machine.as_ref().filter(|_| inventory.conventions.bills_by_hour)?;
    let created = inventory.pools.get(&machine.node_pool)?.machine(&machine.id)?.created?;
    let wait = hour - hour / 4 - (pass.now - created).as_millis().rem_euclid(hour);
    (!pass.is_due(pass.now + loadline_types::Period::millis(wait))).then(|| "its hour is paid for".to_owned())
}

/// How many more nodes each pool may lose now, beside those that are leaving and that `count`.
pub(crate) fn allowances(
    pass: &mut Pass<'_>,
    snapshot: &Snapshot<'_>,
    counts: impl Fn(&NodeTermination) -> bool,
) -> BTreeMap<String, usize> {
    let state = pass.state;
    let mut candidate: BTreeMap<&str, usize> = BTreeMap::new();
    for (one, termination) in state.terminations().filter(|(_, it)| it.candidate.node.is_some() && counts(it)) {
        // A drain that is this slow only waits for a grace period or for the cloud, and disturbs nothing more.
        let is_slow = one.started && pass.is_due(termination.since + pass.periods.drain);
        *candidate.entry(&termination.candidate.pool).or_default() += usize::from(!is_slow);
    }
    let allowance = |pool: &Pool| {
        let members = snapshot.hosts.iter().filter(|host| host.member.as_ref().is_some_and(|it| it.pool == pool.name));
        // A dry run disturbs nothing, so it says all that it would do.
        if state.is_dry_run() {
            return usize::MAX;
        }
        pool.scale_down
            .at_once
            .of(members.count())
            .saturating_sub(candidate.get(pool.name.as_str()).copied().unwrap_or(0))
    };
    state.cluster.pools.values().map(|pool| (pool.name.clone(), allowance(pool))).collect()
}

/// The replacement of an unhealthy or drifted node may pass the limits by one node. While that is under way, has been
/// aborted, or its old machine is slow to go, no further one may until the limits hold.
pub(crate) fn may_replace(state: &State, pool: &str) -> bool {
    let others = state.disruptions().values().any(|one| one.replaces);
    let is_clear =
        state.removal_backoff().is_empty() && state.inventory.pools.values().all(|cloud| cloud.count().deleting == 0);
    is_clear && !others || state.is_within_limits(|name| others || name == pool)
}
