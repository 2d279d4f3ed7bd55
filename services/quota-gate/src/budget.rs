//! Judges purchases against the budgets of those who pay for them.

use std::collections::BTreeMap;

use loadline_state::{
    Event, OpId, Purchase, Purpose, State,
    tenancy::{BudgetStatus, Successors, TenancyEvent},
};
use loadline_types::{
    Key, Money,
    tenant::{TenantId, shares},
};

/// The tenants that one decision has touched, each with what the decision has approved for it so far.
#[derive(Default)]
pub(crate) struct PendingCharges(BTreeMap<TenantId, BudgetStatus>);

/// One plan, as the tenants' budgets leave it.
#[derive(Default)]
pub(crate) struct Ruling<'a> {
    pub(crate) allowed: Vec<&'a Purchase>,
    pub(crate) refusals: Vec<Event>,
    /// The exceptions among the allowed.
    pub(crate) excuses: Vec<Event>,
    /// The standings, if the allowed go ahead.
    after: BTreeMap<TenantId, BudgetStatus>,
}

impl PendingCharges {
    /// A purchase stands or falls with all its payers, and takes no other purchase with it. `freed` is the price of the
    /// nodes that the plan replaces.
    pub(crate) fn rule<'a>(&self, state: &'a State, plan: &[&'a Purchase], freed: Money) -> Ruling<'a> {
        let mut ruling = Ruling::default();
        let mut refused: BTreeMap<(String, Money), Vec<OpId>> = BTreeMap::new();
        let mut excused: BTreeMap<_, (Vec<OpId>, Vec<Key>)> = BTreeMap::new();
        let price = |purchase: &Purchase| state.inventory.price(&state.cluster, &purchase.buy.size).unwrap_or_default();
        let net = plan.iter().map(|purchase| price(purchase)).sum::<Money>() - freed;
        for &purchase in plan {
            let parts: Vec<(BudgetStatus, Money)> = shares(price(purchase), &purchase.buy.payers)
                .map(|(id, share)| {
                    let known = ruling.after.get(id).or_else(|| self.0.get(id));
                    (known.cloned().unwrap_or_else(|| state.budget_status(id)), share)
                })
                .collect();
            let over =
                parts.iter().filter(|(standing, share)| standing.hourly_left().is_some_and(|left| *share > left));
            let over: Vec<_> = over
                .map(|(standing, share)| (standing, share, excuse(state, purchase, standing, *share, net)))
                .collect();
            if let Some((standing, share, _)) = over.iter().find(|(.., excuse)| excuse.is_none()) {
                let why = standing.shortfall(&format!("its part of a {} costs {share}", purchase.buy.size)).detail;
                refused.entry((why, standing.hourly_left().unwrap_or_default())).or_default().push(purchase.buy.id);
                continue;
            }
            for (standing, excuse) in over.into_iter().filter_map(|(standing, _, excuse)| Some((standing, excuse?))) {
                let (purchases, pods) = excused.entry((standing.id.clone(), excuse)).or_default();
                purchases.push(purchase.buy.id);
                pods.extend(pods_of(state, purchase, &standing.id).map(|(key, _)| key.clone()));
            }
            ruling.allowed.push(purchase);
            for (mut standing, share) in parts {
                standing.rate += share;
                ruling.after.insert(standing.id.clone(), standing);
            }
        }
        let refusal = |((why, left), purchases)| Event::Refused { purchases, money_left: Some(left), why };
        ruling.refusals = refused.into_iter().map(refusal).collect();
        for ((tenant, cause), (purchases, mut pods)) in excused {
            pods.truncate(crate::PODS_PER_EVENT);
            let why = format!("A node is bought although {}, because {cause}", state.budget_status(&tenant).figures());
            ruling.excuses.push(Event::Tenancy(TenancyEvent::Excused { tenant, pods, purchases, why }));
        }
        ruling
    }

    /// Gives the exceptions to report.
    pub(crate) fn accept(&mut self, ruling: Ruling<'_>) -> Vec<Event> {
        self.0.extend(ruling.after);
        ruling.excuses
    }
}

fn pods_of<'a>(
    state: &'a State,
    purchase: &'a Purchase,
    tenant: &TenantId,
) -> impl Iterator<Item = (&'a Key, &'a loadline_types::Shape)> {
    let cluster = &state.cluster;
    let pods = purchase.buy.pods.iter().filter_map(|key| Some((key, cluster.shape(cluster.pod(key)?.shape)?)));
    pods.filter(move |(_, shape)| cluster.tenant_of(shape) == tenant)
}

/// Why a purchase may pass this tenant's budget. The sizer's word that its pods are successors is checked.
fn excuse(
    state: &State,
    purchase: &Purchase,
    standing: &BudgetStatus,
    share: Money,
    net: Money,
) -> Option<&'static str> {
    let mut successors = Successors::waiting(state);
    if !standing.budget.enforce {
        Some("the budget is not enforced")
    } else if matches!(purchase.buy.purpose, Purpose::Replacement(_)) {
        (net <= state.budget_status(&standing.id).hourly_left().unwrap_or_default())
            .then_some("it replaces another node")
    } else {
        let bounded = standing.rate + share <= standing.ceiling;
        let needed = pods_of(state, purchase, &standing.id)
            .any(|(_, shape)| state.is_exempt(shape) || bounded && successors.excuses(shape));
        (purchase.buy.excused && needed).then_some("its pods replace others, or are in an exempt namespace")
    }
}
