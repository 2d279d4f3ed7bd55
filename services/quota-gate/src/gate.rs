//! Lets held pods through, by priority and then age, as far as their tenant's budget and limits allow.

use std::{cmp::Reverse, collections::BTreeMap};

use loadline_state::{
    Decision, Event, Role, State,
    tenancy::{Admission, PodRef, Queue, Successors, TenancyEvent},
};
use loadline_types::{Shape, ShapeId, Snapshot, tenant::TenantId};

use crate::{
    record,
    remaining_budget::{RemainingBudget, estimate},
};

type Line<'a> = (ShapeId, &'a Shape, &'a Queue);

/// It looks at each shape that is held, and not at each pod.
pub(crate) fn admit(state: &State, decision: &mut Decision) {
    admit_the_cleared(state, decision);
    let (admissions, cluster) = (state.tenancy().admissions(), &state.cluster);
    // Until every Tenant is listed, a pod could pass as the default tenant's.
    if admissions.gated.is_empty() || state.fresh_until(Role::PodObserver).is_none() {
        return;
    }
    let mut tenants: BTreeMap<&TenantId, Vec<Line>> = BTreeMap::new();
    for (id, queue) in &admissions.queues {
        if let Some(shape) = cluster.shape(*id) {
            tenants.entry(cluster.tenant_of(shape)).or_default().push((*id, shape, queue));
        }
    }
    let mut snapshot = None;
    for (tenant, lines) in tenants.iter().filter(|(_, lines)| lines.iter().any(|line| !line.2.held.is_empty())) {
        let has_budget = state.budget_status(tenant).headroom().is_some();
        let before = decision.events.len();
        for (id, shape, _) in lines.iter().filter(|line| has_budget && line.2.price.is_none()) {
            let snapshot =
                snapshot.get_or_insert_with(|| Snapshot::new(cluster, &state.inventory, state.tenancy().now()));
            decision.push(Event::Tenancy(TenancyEvent::Priced { shape: *id, price: estimate(state, snapshot, shape) }));
        }
        if decision.events.len() == before {
            admit_of(state, tenant, lines, decision);
        }
    }
}

/// A dry run holds nothing, so it also frees what a live run has left.
fn is_open(state: &State) -> bool {
    state.settings(Role::QuotaGate).dry_run
}

pub(crate) fn checks_credits(state: &State) -> bool {
    state.settings(Role::QuotaGate).credits.is_some() && !is_open(state)
}

/// Whether the pod needs no further word from the credit service.
pub(crate) fn is_cleared(state: &State, ticket: &Admission) -> bool {
    *ticket == Admission::Cleared || *ticket == Admission::Asking && !checks_credits(state)
}

fn admit_the_cleared(state: &State, decision: &mut Decision) {
    let cleared = state.tenancy().admissions().tickets.iter().filter(|(_, ticket)| is_cleared(state, ticket));
    let mut tenants: BTreeMap<&TenantId, Vec<PodRef>> = BTreeMap::new();
    for pod in cleared.filter_map(|(key, _)| state.cluster.pod(key)).filter(|pod| pod.budget_gated) {
        if let Some(shape) = state.cluster.shape(pod.shape) {
            tenants.entry(state.cluster.tenant_of(shape)).or_default().push(pod.into());
        }
    }
    for (tenant, pods) in tenants {
        record(decision, &pods, |pods| TenancyEvent::Admitted { tenant: tenant.clone(), pods });
    }
}

/// A pod that cannot pass stops those of its shape, and no others.
fn admit_of<'a>(state: &'a State, tenant: &TenantId, lines: &[Line<'a>], decision: &mut Decision) {
    let queues: Vec<_> = lines.iter().map(|(_, shape, queue)| (*shape, *queue)).collect();
    let (mut remaining_budget, mut successors) =
        (RemainingBudget::new(state, tenant, &queues), Successors::at_the_gate(state, &queues));
    let mut rests: Vec<_> = lines.iter().map(|(.., queue)| queue.held.iter()).collect();
    let mut next = |at: usize| rests[at].next().map(|pod| ((Reverse(lines[at].1.priority), pod), at));
    let mut heads: BTreeMap<_, usize> = (0..lines.len()).filter_map(&mut next).collect();
    let (mut admitted, mut excused, mut waits) = (Vec::new(), Vec::new(), Vec::new());
    let mut cause = None;
    while let Some(((_, (_, key)), at)) = heads.pop_first() {
        let (id, shape, queue) = lines[at];
        let is_excused = successors.excuses(shape);
        match remaining_budget.refusal(shape, queue).filter(|_| !is_open(state)) {
            Some(wait) if is_excused => {
                cause.get_or_insert(wait.detail);
                excused.push(key.clone());
            }
            Some(wait) => {
                if !queue.untold.is_empty() || queue.wait.as_ref().is_none_or(|known| known.reason != wait.reason) {
                    waits.push(Event::Tenancy(TenancyEvent::HeldBack { tenant: tenant.clone(), shape: id, wait }));
                }
                continue;
            }
            None => {}
        }
        remaining_budget.take(shape, queue, 1);
        admitted.extend(state.cluster.pod(key).map(PodRef::from));
        heads.extend(next(at));
    }
    if let Some(cause) = cause {
        let why =
            format!("This pod is let through, as it replaces another or its namespace is exempt, although {cause}");
        let tenant = || tenant.clone();
        record(decision, &excused, |pods| TenancyEvent::Excused {
            tenant: tenant(),
            pods,
            purchases: Vec::new(),
            why: why.clone(),
        });
    }
    record(decision, &admitted, |pods| match tenant.clone() {
        tenant if checks_credits(state) => TenancyEvent::Asking { tenant, pods },
        tenant => TenancyEvent::Admitted { tenant, pods },
    });
    // Last, so that those admitted above are not told that they are held.
    decision.events.extend(waits);
}
