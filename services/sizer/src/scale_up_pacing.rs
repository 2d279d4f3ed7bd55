//! Defers scale-ups that are not due, because of a pool's `scaleUp` settings or a backoff after earlier ones failed.

use std::collections::BTreeMap;

use loadline_planner::{Request, ScaleUpPlan};
use loadline_state::{Backoff, Stage};
use loadline_types::{Key, Offer, PendingCause, Pool, Snapshot, Timestamp, WaitReason, counted};

use crate::{
    pass::SizerPass,
    sizing::{self, SizedPlan},
};

/// Each round takes pods out, which may send others to another pool. After these, what is not due is just dropped.
const ROUNDS: usize = 4;

/// A pod waits for the pool that is cheapest for it, and is not sent to a more expensive one that could scale up now.
pub(crate) fn plan_what_is_due(
    pass: &mut SizerPass<'_>,
    snapshot: &Snapshot<'_>,
    request: &mut Request,
) -> (ScaleUpPlan, Vec<(Key, PendingCause)>) {
    let mut waits: Vec<(Key, PendingCause)> = Vec::new();
    let mut rounds = 0;
    loop {
        let mut plan;
        SizedPlan { plan, budget_exempt: pass.budget_exempt, is_for_the_day: pass.is_for_the_day } =
            sizing::plan(pass.state, snapshot, request);
        let mut deferred = BTreeMap::new();
        plan.add.retain_mut(|node| {
            let offer = &snapshot.offers[node.offer];
            let Some(pool) = snapshot.cluster.pools.get(&offer.pool) else { return false };
            let offer_wait = offer_not_due(pass, offer);
            let for_minimum = node.pods.is_empty();
            for pod in std::mem::take(&mut node.pods) {
                match offer_wait.clone().or_else(|| pod_not_due(pass, pool, &pod)) {
                    Some(wait) => drop(deferred.insert(pod, wait)),
                    None => node.pods.push(pod),
                }
            }
            offer_wait.is_none() && (for_minimum || !node.pods.is_empty())
        });
        rounds += 1;
        let settled = deferred.is_empty() || rounds == ROUNDS;
        request.pods.retain(|pod| !deferred.contains_key(pod));
        waits.extend(deferred);
        if settled {
            return (plan, waits);
        }
    }
}

/// Why no node of this offer is provisioned now, for whatever purpose.
pub(crate) fn offer_not_due(pass: &mut SizerPass<'_>, offer: &Offer) -> Option<PendingCause> {
    not_starting(pass, offer).or_else(|| cooldown(pass, pass.state.cluster.pools.get(&offer.pool)?))
}

pub(crate) fn not_starting(pass: &mut SizerPass<'_>, offer: &Offer) -> Option<PendingCause> {
    let backoff = pass.state.cloud().not_starting().get(&offer.node_pool).filter(|it| !pass.is_due(it.until))?;
    let Backoff { why, until, .. } = backoff;
    let detail = format!("the last {} did not become usable: {why}; the next try is at {until}", offer.size);
    Some(PendingCause::new(WaitReason::NotStarting, detail))
}

fn cooldown(pass: &mut SizerPass<'_>, pool: &Pool) -> Option<PendingCause> {
    let state = pass.state;
    let cooldown = pool.scale_up.cooldown;
    if cooldown <= Default::default() {
        return None;
    }
    let proposed =
        state.purchases().values().any(|purchase| purchase.stage == Stage::Proposed && purchase.spec.pool == pool.name);
    let cooling = proposed || state.last_purchase().get(&pool.name).is_some_and(|last| !pass.is_due(*last + cooldown));
    cooling.then(|| {
        PendingCause::new(
            WaitReason::Policy,
            format!("pool {} scales up once in {cooldown} (scaleUp.cooldown)", pool.name),
        )
    })
}

fn pod_not_due(pass: &mut SizerPass<'_>, pool: &Pool, pod: &Key) -> Option<PendingCause> {
    let state = pass.state;
    if let Some(backoff) = state.landing_backoff().get(pod).filter(|backoff| !pass.is_due(backoff.until)) {
        return Some(not_landing(backoff.failures, &backoff.why, backoff.until));
    }
    let preempted = state.cluster.pod(pod).and_then(|pod| state.preempted_backoff(pod.shape));
    if let Some((rounds, until)) = preempted.filter(|(_, until)| !pass.is_due(*until)) {
        return Some(not_landing(rounds, "pods like it were preempted there", until));
    }
    let unused = state.unused_backoff(&pool.name, pod.namespace());
    if let Some((rounds, until)) = unused.filter(|(_, until)| !pass.is_due(*until)) {
        let detail = format!(
            "pool {}'s new nodes for this namespace went unused {rounds} times in a row; the next try is at {until}",
            pool.name
        );
        return Some(PendingCause::new(WaitReason::UnusedNodes, detail));
    }
    // Without a `pendingFor`, the API server's clock is not compared with ours.
    let pending_for = Some(pool.scale_up.pending_for).filter(|period| *period > Default::default())?;
    let since = state.cluster.pod(pod)?.pending_since()?;
    let detail = || format!("pool {} scales up for pods pending for {pending_for} (scaleUp.pendingFor)", pool.name);
    (!pass.is_due(since + pending_for)).then(|| PendingCause::new(WaitReason::Policy, detail()))
}

fn not_landing(failures: u32, why: &str, until: Timestamp) -> PendingCause {
    let nodes = counted(failures as usize, "node");
    PendingCause::new(
        WaitReason::NotLanding,
        format!("it has not landed on the {nodes} provisioned for it ({why}); the next try is at {until}"),
    )
}
