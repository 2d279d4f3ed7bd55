//! Holds back the purchases that a pool's `scaleUp`, or a pod's past misses, say are not due.

use loadline_model::{Key, Pool, Snapshot, Stage, Wait, WaitReason};
use loadline_planner::{Provision, Request};

use crate::{Pass, buy::not_landing, within_budgets};

/// Each round takes pods out, which may send others to another pool. After these, what is not due is just dropped.
const ROUNDS: usize = 4;

/// A pod waits for the pool that is cheapest for it, and is not sent to a dearer one that could buy at once.
pub(crate) fn plan_what_is_due(
    pass: &mut Pass<'_>,
    snapshot: &Snapshot<'_>,
    request: &mut Request,
) -> (Provision, Vec<(Key, Wait)>) {
    let mut waits: Vec<(Key, Wait)> = Vec::new();
    let mut rounds = 0;
    loop {
        let mut plan;
        (plan, pass.excused) = within_budgets(pass.state, snapshot, request);
        let mut held = std::collections::BTreeMap::new();
        plan.add.retain_mut(|node| {
            let Some(pool) = snapshot.cluster.pools.get(&snapshot.offers[node.offer].pool) else { return false };
            let cooling = cooldown(pass, pool);
            let for_minimum = node.pods.is_empty();
            node.pods.retain(|pod| {
                let wait = cooling.clone().or_else(|| not_due(pass, pool, pod));
                wait.map(|wait| held.insert(pod.clone(), wait)).is_none()
            });
            cooling.is_none() && (for_minimum || !node.pods.is_empty())
        });
        rounds += 1;
        let settled = held.is_empty() || rounds == ROUNDS;
        request.pods.retain(|pod| !held.contains_key(pod));
        waits.extend(held);
        if settled {
            return (plan, waits);
        }
    }
}

pub(crate) fn cooldown(pass: &mut Pass<'_>, pool: &Pool) -> Option<Wait> {
    let state = pass.state;
    let cooldown = pool.scale_up.cooldown;
    if cooldown <= Default::default() {
        return None;
    }
    let proposed = state.purchases.values().any(|one| one.stage == Stage::Proposed && one.buy.pool == pool.name);
    let cooling = proposed || state.last_purchase.get(&pool.name).is_some_and(|last| !pass.is_due(*last + cooldown));
    cooling.then(|| {
        Wait::new(WaitReason::Policy, format!("pool {} buys once in {cooldown} (scaleUp.cooldown)", pool.name))
    })
}

fn not_due(pass: &mut Pass<'_>, pool: &Pool, pod: &Key) -> Option<Wait> {
    let state = pass.state;
    if let Some(misses) = state.misses.get(pod).filter(|misses| !pass.is_due(misses.until)) {
        return Some(not_landing(misses.strikes, &misses.why, misses.until));
    }
    // With no wait asked for, the API server's clock is not compared with ours.
    let pending_for = Some(pool.scale_up.pending_for).filter(|period| *period > Default::default())?;
    let since = state.cluster.pod(pod)?.waiting_since()?;
    let detail = || format!("pool {} buys for pods that have waited {pending_for} (scaleUp.pendingFor)", pool.name);
    (!pass.is_due(since + pending_for)).then(|| Wait::new(WaitReason::Policy, detail()))
}
