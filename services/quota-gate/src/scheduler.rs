//! The tenant scheduler: each pod goes to its tenant's ready node with the fewest of its pods, among those that it fits.

use std::{cmp::Reverse, collections::BTreeMap};

use loadline_planner::{Unplaced, spread};
use loadline_state::{
    Decision, Event, Role, State,
    tenancy::{Admission, Mark, PodRef, TenancyEvent},
};
use loadline_types::{Key, Period, Pod, Timestamp, tenant::TenantId};

use crate::{
    gate::{checks_credits, is_cleared},
    record,
};

/// A pass reads the whole cluster, so pods that fit nowhere are not tried more often.
const BETWEEN_RETRIES: Period = Period::secs(1);

pub(crate) fn schedule(state: &State, now: Timestamp, decision: &mut Decision) {
    let admissions = state.tenancy().admissions();
    // Facts that are missing or stale are not taken for an empty cluster.
    if state.settings(Role::QuotaGate).dry_run || state.all_fresh_until().is_none_or(|until| until <= now) {
        return;
    }
    let (read, at) = admissions.tried;
    let retry =
        !admissions.parked.is_empty() && admissions.stirred > read && decision.is_due(at + BETWEEN_RETRIES, now);
    let unasked =
        admissions.tickets.iter().filter(|(_, ticket)| **ticket == Admission::Asking && !checks_credits(state));
    let due = admissions
        .fresh
        .iter()
        .chain(unasked.map(|(key, _)| key))
        .chain(admissions.parked.keys().take_while(|_| retry));
    let queue = in_order(state, due);
    if !queue.is_empty() {
        place(state, now, &queue, decision);
    }
    if retry {
        decision.push(Event::Tenancy(TenancyEvent::Tried { read: state.seq }));
    }
}

struct Entry<'a> {
    pod: &'a Pod,
    tenant: &'a TenantId,
    /// It may be bound with no further credit check.
    cleared: bool,
}

/// The cleared go first, so that a pod that may yet be refused takes no turn from them.
fn in_order<'a>(state: &'a State, keys: impl Iterator<Item = &'a Key>) -> Vec<Entry<'a>> {
    let entry = |key| {
        let pod = state.cluster.pod(key).filter(|pod| !pod.budget_gated)?;
        let shape = state.cluster.shape(pod.shape)?;
        let ticket = state.tenancy().admissions().tickets.get(key);
        let cleared = !checks_credits(state) || ticket.is_some_and(|ticket| is_cleared(state, ticket));
        let tenant = state.cluster.tenant_of(shape);
        Some(((!cleared, tenant, Reverse(shape.priority), pod.created, key), Entry { pod, tenant, cleared }))
    };
    keys.filter_map(entry).collect::<BTreeMap<_, _>>().into_values().collect()
}

fn place(state: &State, now: Timestamp, queue: &[Entry<'_>], decision: &mut Decision) {
    let admissions = state.tenancy().admissions();
    let (snapshot, _) = state.projected_snapshot(now);
    let assigned = admissions.tickets.iter().filter_map(|(key, ticket)| match ticket {
        Admission::Binding(node) | Admission::Bound(node) => Some((key, node.as_str())),
        _ => None,
    });
    let keys: Vec<&Key> = queue.iter().map(|entry| &entry.pod.key).collect();
    let mut asking: BTreeMap<&TenantId, Vec<PodRef>> = BTreeMap::new();
    let mut bindings: BTreeMap<&str, Vec<PodRef>> = BTreeMap::new();
    let mut parking: BTreeMap<Mark, Vec<PodRef>> = BTreeMap::new();
    for (Entry { pod, tenant, cleared }, seat) in queue.iter().zip(spread(&snapshot, assigned, &keys)) {
        match seat {
            Ok(host) if *cleared => bindings.entry(&snapshot.hosts[host].node.name).or_default().push((*pod).into()),
            // A pod that was refused gets no node bought for it until it is allowed.
            Err(why) if *cleared || !admissions.refused.contains_key(&pod.key) => {
                let mark = mark(&state.budget_status(tenant).title(), why);
                if admissions.parked.get(&pod.key) != Some(&mark) {
                    parking.entry(mark).or_default().push((*pod).into());
                }
            }
            _ => asking.entry(tenant).or_default().push((*pod).into()),
        }
    }
    for (node, pods) in bindings {
        record(decision, &pods, |pods| TenancyEvent::Assigned { node: node.to_owned(), pods });
    }
    for (tenant, pods) in asking {
        record(decision, &pods, |pods| TenancyEvent::Asking { tenant: tenant.clone(), pods });
    }
    for (mark, pods) in parking {
        record(decision, &pods, |pods| TenancyEvent::Parked { pods, mark: mark.clone() });
    }
}

fn mark(tenant: &str, why: Unplaced) -> Mark {
    match why {
        Unplaced::NoNodes => Mark::new(Mark::UNSCHEDULABLE, format!("{tenant} has no nodes")),
        Unplaced::NoReadyNodes => Mark::new(Mark::UNSCHEDULABLE, format!("{tenant} has no ready nodes")),
        Unplaced::NoFit(causes) => {
            Mark::new(Mark::UNSCHEDULABLE, format!("it fits no ready node of {tenant}: {causes}"))
        }
        Unplaced::Unsupported(cause) => {
            Mark::new(Mark::UNSUPPORTED, format!("the tenant scheduler cannot place it: {cause}"))
        }
    }
}
