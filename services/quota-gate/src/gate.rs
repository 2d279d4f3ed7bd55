//! Admits gated pods, by priority and then age, as far as their tenant's budget and limits allow.

use std::{cmp::Reverse, collections::BTreeMap};

use loadline_state::{
    Decision, Event, Role, State,
    tenancy::{Admission, PodRef, Queue, Successors, TenancyEvent},
};
use loadline_types::{PodShape, ShapeId, Snapshot, tenant::TenantId};

use crate::{
    events::push_chunked,
    remaining_budget::{RemainingBudget, estimate},
};

/// A tenant's unbound pods of one shape.
type ShapeQueue<'a> = (ShapeId, &'a PodShape, &'a Queue);

/// Its cost grows with the number of gated shapes, not of pods.
pub(crate) fn admit(state: &State, decision: &mut Decision) {
    admit_cleared(state, decision);
    let (admissions, cluster) = (state.tenancy().admissions(), &state.cluster);
    // Until every Tenant is listed, a pod could be taken for the default tenant's.
    if admissions.gated.is_empty() || state.fresh_until(Role::PodObserver).is_none() {
        return;
    }
    let mut tenants: BTreeMap<&TenantId, Vec<ShapeQueue>> = BTreeMap::new();
    for (id, queue) in &admissions.queues {
        if let Some(shape) = cluster.shape(*id) {
            tenants.entry(cluster.tenant_of(shape)).or_default().push((*id, shape, queue));
        }
    }
    let mut snapshot = None;
    for (tenant, shape_queues) in
        tenants.iter().filter(|(_, shape_queues)| shape_queues.iter().any(|(.., queue)| !queue.gated.is_empty()))
    {
        let has_budget = state.budget_status(tenant).enforced_hourly_left().is_some();
        let before = decision.events.len();
        for (id, shape, _) in shape_queues.iter().filter(|(.., queue)| has_budget && queue.price.is_none()) {
            let snapshot =
                snapshot.get_or_insert_with(|| Snapshot::new(cluster, &state.inventory, state.tenancy().now()));
            decision.push(Event::Tenancy(TenancyEvent::Priced { shape: *id, price: estimate(state, snapshot, shape) }));
        }
        if decision.events.len() == before {
            admit_for_tenant(state, tenant, shape_queues, decision);
        }
    }
}

/// A dry run gates nothing, so it also admits the pods that a live run has left gated.
fn admits_all(state: &State) -> bool {
    state.settings(Role::QuotaGate).dry_run
}

pub(crate) fn checks_credits(state: &State) -> bool {
    state.settings(Role::QuotaGate).credits.is_some() && !admits_all(state)
}

/// Whether the pod needs no further answer from the credit service.
pub(crate) fn is_cleared(state: &State, admission: &Admission) -> bool {
    *admission == Admission::Cleared || *admission == Admission::Asking && !checks_credits(state)
}

fn admit_cleared(state: &State, decision: &mut Decision) {
    let cleared = state.tenancy().admissions().by_pod.iter().filter(|(_, admission)| is_cleared(state, admission));
    let mut tenants: BTreeMap<&TenantId, Vec<PodRef>> = BTreeMap::new();
    for pod in cleared.filter_map(|(key, _)| state.cluster.pod(key)).filter(|pod| pod.budget_gated) {
        if let Some(shape) = state.cluster.shape(pod.shape) {
            tenants.entry(state.cluster.tenant_of(shape)).or_default().push(pod.into());
        }
    }
    for (tenant, pods) in tenants {
        push_chunked(decision, &pods, |pods| TenancyEvent::Admitted { tenant: tenant.clone(), pods });
    }
}

/// A gated pod that is over budget blocks only pods of the same shape.
fn admit_for_tenant<'a>(state: &'a State, tenant: &TenantId, shape_queues: &[ShapeQueue<'a>], decision: &mut Decision) {
    let queues: Vec<_> = shape_queues.iter().map(|(_, shape, queue)| (*shape, *queue)).collect();
    let (mut remaining_budget, mut successors) =
        (RemainingBudget::new(state, tenant, &queues), Successors::at_the_gate(state, &queues));
    let mut remaining: Vec<_> = shape_queues.iter().map(|(.., queue)| queue.gated.iter()).collect();
    let mut next =
        |index: usize| remaining[index].next().map(|pod| ((Reverse(shape_queues[index].1.priority), pod), index));
    let mut heads: BTreeMap<_, usize> = (0..shape_queues.len()).filter_map(&mut next).collect();
    let (mut admitted, mut excused, mut still_gated) = (Vec::new(), Vec::new(), Vec::new());
    let mut cause = None;
    while let Some(((_, (_, key)), index)) = heads.pop_first() {
        let (id, shape, queue) = shape_queues[index];
        let is_excused = successors.excuses(shape);
        match remaining_budget.refusal(shape, queue).filter(|_| !admits_all(state)) {
            Some(wait) if is_excused => {
                cause.get_or_insert(wait.detail);
                excused.push(key.clone());
            }
            Some(wait) => {
                if !queue.unnotified.is_empty() || queue.wait.as_ref().is_none_or(|known| known.reason != wait.reason) {
                    still_gated.push(Event::Tenancy(TenancyEvent::HeldBack {
                        tenant: tenant.clone(),
                        shape: id,
                        wait,
                    }));
                }
                continue;
            }
            None => {}
        }
        remaining_budget.charge(shape, queue, 1);
        admitted.extend(state.cluster.pod(key).map(PodRef::from));
        heads.extend(next(index));
    }
    if let Some(cause) = cause {
        let why =
            format!("This pod is let through, as it replaces another or its namespace is exempt, although {cause}");
        let tenant = || tenant.clone();
        push_chunked(decision, &excused, |pods| TenancyEvent::Excused {
            tenant: tenant(),
            pods,
            purchases: Vec::new(),
            why: why.clone(),
        });
    }
    push_chunked(decision, &admitted, |pods| match tenant.clone() {
        tenant if checks_credits(state) => TenancyEvent::Asking { tenant, pods },
        tenant => TenancyEvent::Admitted { tenant, pods },
    });
    // These go last, so that the pods admitted above get no Event that says they are gated.
    decision.events.extend(still_gated);
}
