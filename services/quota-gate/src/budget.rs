//! Checks purchases against the budgets of the tenants that pay for them.

use std::collections::BTreeMap;

use loadline_state::{
    Event, OperationId, Purchase, Purpose, State,
    tenancy::{BudgetStatus, Successors, TenancyEvent},
};
use loadline_types::{
    Key, Money, PodShape,
    tenant::{TenantId, shares},
};

use crate::events::PODS_PER_EVENT;

/// The tenants that one decision has touched, each with what the decision has approved for it so far.
#[derive(Default)]
pub(crate) struct PendingCharges(BTreeMap<TenantId, BudgetStatus>);

/// The result of checking one plan against the tenants' budgets.
#[derive(Default)]
pub(crate) struct BudgetCheck<'a> {
    pub(crate) allowed: Vec<&'a Purchase>,
    pub(crate) refusals: Vec<Event>,
    /// The events that report the purchases that are allowed past a budget.
    pub(crate) exceptions: Vec<Event>,
    /// Each payer's status if the allowed purchases go ahead.
    after: BTreeMap<TenantId, BudgetStatus>,
}

impl PendingCharges {
    /// A purchase is refused if any of its payers cannot afford it, and that refuses no other purchase. `freed` is the
    /// price of the nodes that the plan replaces.
    pub(crate) fn check<'a>(&self, state: &'a State, plan: &[&'a Purchase], freed: Money) -> BudgetCheck<'a> {
        let mut check = BudgetCheck::default();
        let mut refused: BTreeMap<(String, Money), Vec<OperationId>> = BTreeMap::new();
        let mut exceptions: BTreeMap<_, (Vec<OperationId>, Vec<Key>)> = BTreeMap::new();
        let price =
            |purchase: &Purchase| state.inventory.price(&state.cluster, &purchase.spec.size).unwrap_or_default();
        let net = plan.iter().map(|purchase| price(purchase)).sum::<Money>() - freed;
        for &purchase in plan {
            let parts: Vec<(BudgetStatus, Money)> = shares(price(purchase), &purchase.spec.payers)
                .map(|(id, share)| {
                    let known = check.after.get(id).or_else(|| self.0.get(id));
                    (known.cloned().unwrap_or_else(|| state.budget_status(id)), share)
                })
                .collect();
            let exceeded =
                parts.iter().filter(|(status, share)| status.hourly_left().is_some_and(|left| *share > left));
            let exceeded: Vec<_> = exceeded
                .map(|(status, share)| (status, share, exception_reason(state, purchase, status, *share, net)))
                .collect();
            if let Some((status, share, _)) = exceeded.iter().find(|(.., exception)| exception.is_none()) {
                let why =
                    status.shortfall(&format!("its part of a {} costs ${share} an hour", purchase.spec.size)).detail;
                refused.entry((why, status.hourly_left().unwrap_or_default())).or_default().push(purchase.spec.id);
                continue;
            }
            for (status, exception) in
                exceeded.into_iter().filter_map(|(status, _, exception)| Some((status, exception?)))
            {
                let (purchases, pods) = exceptions.entry((status.id.clone(), exception)).or_default();
                purchases.push(purchase.spec.id);
                pods.extend(pods_of(state, purchase, &status.id).map(|(key, _)| key.clone()));
            }
            check.allowed.push(purchase);
            for (mut status, share) in parts {
                status.rate += share;
                check.after.insert(status.id.clone(), status);
            }
        }
        let refusal = |((why, left), purchases)| Event::Refused { purchases, money_left: Some(left), why };
        check.refusals = refused.into_iter().map(refusal).collect();
        for ((tenant, cause), (purchases, mut pods)) in exceptions {
            pods.truncate(PODS_PER_EVENT);
            let why =
                format!("A node is bought over budget, because {cause}: {}", state.budget_status(&tenant).figures());
            check.exceptions.push(Event::Tenancy(TenancyEvent::Excused { tenant, pods, purchases, why }));
        }
        check
    }

    /// Gives the exceptions to report.
    pub(crate) fn accept(&mut self, check: BudgetCheck<'_>) -> Vec<Event> {
        self.0.extend(check.after);
        check.exceptions
    }
}

fn pods_of<'a>(
    state: &'a State,
    purchase: &'a Purchase,
    tenant: &TenantId,
) -> impl Iterator<Item = (&'a Key, &'a PodShape)> {
    let cluster = &state.cluster;
    let pods = purchase.spec.pods.iter().filter_map(|key| Some((key, cluster.shape(cluster.pod(key)?.shape)?)));
    pods.filter(move |(_, shape)| cluster.tenant_of(shape) == tenant)
}

/// Why a purchase may exceed this tenant's budget. The sizer's claim that its pods replace others is checked again.
fn exception_reason(
    state: &State,
    purchase: &Purchase,
    status: &BudgetStatus,
    share: Money,
    net: Money,
) -> Option<&'static str> {
    let mut successors = Successors::waiting(state);
    if !status.budget.enforce {
        Some("the budget is not enforced")
    } else if matches!(purchase.spec.purpose, Purpose::Replacement(_)) {
        (net <= state.budget_status(&status.id).hourly_left().unwrap_or_default()).then_some("it replaces another node")
    } else {
        let bounded = status.rate + share <= status.ceiling;
        let needed = pods_of(state, purchase, &status.id)
            .any(|(_, shape)| state.is_exempt(shape) || bounded && successors.excuses(shape));
        (purchase.spec.budget_exempt && needed).then_some("its pods replace others, or are in an exempt namespace")
    }
}
