//! The tenant scheduler: each pod goes to its tenant's ready node with the fewest of that tenant's pods, among
//! the nodes that it fits.

use std::{cmp::Reverse, collections::BTreeMap};

use loadline_planner::{Unplaced, spread};
use loadline_state::{
    Decision, Event, Role, State,
    tenancy::{Admission, PodCondition, PodRef, TenancyEvent},
};
use loadline_types::{Key, Period, Pod, Timestamp, tenant::TenantId};

use crate::{
    events::push_chunked,
    gate::{checks_credits, is_cleared},
};

/// Scheduling reads the whole cluster, so unschedulable pods are retried no more often than this.
const RETRY_INTERVAL: Period = Period::secs(1);

pub(crate) fn schedule(state: &State, now: Timestamp, decision: &mut Decision) {
    let admissions = state.tenancy().admissions();
    // A watch cache that is missing or stale must not be taken for an empty cluster.
    if state.settings(Role::QuotaGate).dry_run || state.watch_cache_fresh_until().is_none_or(|until| until <= now) {
        return;
    }
    let (tried_seq, tried_at) = admissions.tried;
    let retry = !admissions.parked.is_empty()
        && admissions.capacity_changed_seq > tried_seq
        && decision.is_due(tried_at + RETRY_INTERVAL, now);
    let check_skipped =
        admissions.by_pod.iter().filter(|(_, admission)| **admission == Admission::Asking && !checks_credits(state));
    let due = admissions
        .fresh
        .iter()
        .chain(check_skipped.map(|(key, _)| key))
        .chain(admissions.parked.keys().take_while(|_| retry));
    let queue = in_order(state, due);
    if !queue.is_empty() {
        place(state, now, &queue, decision);
    }
    if retry {
        decision.push(Event::Tenancy(TenancyEvent::Tried { read: state.seq }));
    }
}

struct QueuedPod<'a> {
    pod: &'a Pod,
    tenant: &'a TenantId,
    /// It may be bound with no further credit check.
    cleared: bool,
}

/// Pods whose credits are granted go first, so that a pod that may yet be refused takes no turn from them.
fn in_order<'a>(state: &'a State, keys: impl Iterator<Item = &'a Key>) -> Vec<QueuedPod<'a>> {
    let entry = |key| {
        let pod = state.cluster.pod(key).filter(|pod| !pod.budget_gated)?;
        let shape = state.cluster.shape(pod.shape)?;
        let admission = state.tenancy().admissions().by_pod.get(key);
        let cleared = !checks_credits(state) || admission.is_some_and(|admission| is_cleared(state, admission));
        let tenant = state.cluster.tenant_of(shape);
        Some(((!cleared, tenant, Reverse(shape.priority), pod.created, key), QueuedPod { pod, tenant, cleared }))
    };
    keys.filter_map(entry).collect::<BTreeMap<_, _>>().into_values().collect()
}

fn place(state: &State, now: Timestamp, queue: &[QueuedPod<'_>], decision: &mut Decision) {
    let admissions = state.tenancy().admissions();
    let snapshot = state.projected_snapshot(now);
    let assigned = admissions.by_pod.iter().filter_map(|(key, admission)| match admission {
        Admission::Binding(node) | Admission::Bound(node) => Some((key, node.as_str())),
        _ => None,
    });
    let keys: Vec<&Key> = queue.iter().map(|entry| &entry.pod.key).collect();
    let mut asking: BTreeMap<&TenantId, Vec<PodRef>> = BTreeMap::new();
    let mut bindings: BTreeMap<&str, Vec<PodRef>> = BTreeMap::new();
    let mut unschedulable: BTreeMap<PodCondition, Vec<PodRef>> = BTreeMap::new();
    for (QueuedPod { pod, tenant, cleared }, placement) in queue.iter().zip(spread(&snapshot, assigned, &keys)) {
        match placement {
            Ok(host) if *cleared => bindings.entry(&snapshot.hosts[host].node.name).or_default().push((*pod).into()),
            // A pod that was refused triggers no scale-up until its credits are granted.
            Err(why) if *cleared || !admissions.refused.contains_key(&pod.key) => {
                let condition = pod_condition(&state.budget_status(tenant).title(), why);
                if admissions.parked.get(&pod.key) != Some(&condition) {
                    unschedulable.entry(condition).or_default().push((*pod).into());
                }
            }
            _ => asking.entry(tenant).or_default().push((*pod).into()),
        }
    }
    for (node, pods) in bindings {
        push_chunked(decision, &pods, |pods| TenancyEvent::Assigned { node: node.to_owned(), pods });
    }
    for (tenant, pods) in asking {
        push_chunked(decision, &pods, |pods| TenancyEvent::Asking { tenant: tenant.clone(), pods });
    }
    for (condition, pods) in unschedulable {
        push_chunked(decision, &pods, |pods| TenancyEvent::Parked { pods, mark: condition.clone() });
    }
}

fn pod_condition(tenant: &str, why: Unplaced) -> PodCondition {
    match why {
        Unplaced::NoNodes => PodCondition::new(PodCondition::UNSCHEDULABLE, format!("{tenant} has no nodes")),
        Unplaced::NoReadyNodes => {
            PodCondition::new(PodCondition::UNSCHEDULABLE, format!("{tenant} has no ready nodes"))
        }
        Unplaced::NoFit(causes) => {
            PodCondition::new(PodCondition::UNSCHEDULABLE, format!("it fits no ready node of {tenant}: {causes}"))
        }
        Unplaced::Unsupported(cause) => {
            PodCondition::new(PodCondition::UNSUPPORTED, format!("the tenant scheduler cannot place it: {cause}"))
        }
    }
}
