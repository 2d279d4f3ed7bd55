//! Chooses sizes for the day. The cheapest node for the pods that are pending now is seldom the cheapest for those that
//! follow them, since DaemonSets take much of a small node.

use std::collections::{BTreeMap, BTreeSet};

use loadline_planner::{Provision, Request};
use loadline_state::{State, forecast::PoolHistory};
use loadline_types::{Key, Load, Money, Offer, PendingCause, Snapshot, WaitReason};

use crate::within_budgets;

/// A larger node takes more pods down with it, so it is chosen only if it saves more than this percentage.
const WORTH_A_LARGER_NODE: i64 = 3;

pub(crate) struct SizedPlan {
    pub plan: Provision,
    /// The pods whose nodes may exceed their tenant's budget.
    pub excused: BTreeSet<Key>,
    /// The plan is not the cheapest packing.
    pub is_for_the_day: bool,
}

/// The offer that would carry the pool's usual load for least, with half a node idle. `None` while the load is steady.
pub(crate) fn usual_offer<'a>(state: &State, offers: &'a [Offer], pool: &str) -> Option<&'a Offer> {
    state.cluster.pools.get(pool).filter(|pool| pool.scale_up.forecast)?;
    best_offer(state.history(pool).filter(|history| history.is_changing())?, offers, pool)
}

pub(crate) fn best_offer<'a>(history: &PoolHistory, offers: &'a [Offer], pool: &str) -> Option<&'a Offer> {
    let load = Some(history.usual_load()).filter(|load| load.size() > 0)?;
    let cost = |offer: &Offer| {
        let nodes = load.share_of(history.usable(Load::of(&offer.allocatable))) + Load::WHOLE / 2;
        Some(offer.price?.times(nodes))
    };
    let open = offers.iter().filter(|it| it.pool == pool && it.unavailable.is_none() && !it.allocatable.has_gpu());
    let limit = open.clone().filter_map(cost).min()?.times(100 + WORTH_A_LARGER_NODE);
    open.filter(|offer| cost(offer).is_some_and(|cost| cost.times(100) <= limit)).min_by_key(|it| (it.price, cost(it)))
}

/// Plans on each pool's usual size, as long as that serves the same pods and costs about one such node more at most.
pub(crate) fn plan(state: &State, snapshot: &Snapshot<'_>, request: &Request) -> SizedPlan {
    let (cheapest, excused) = within_budgets(state, snapshot, request);
    let offers = &snapshot.offers;
    let pools: BTreeSet<&str> = cheapest.add.iter().map(|node| offers[node.offer].pool.as_str()).collect();
    let usual: BTreeMap<&str, &Offer> =
        pools.iter().filter_map(|pool| Some((*pool, usual_offer(state, offers, pool)?))).collect();
    let is_usual = |offer: &Offer| usual.get(offer.pool.as_str()).is_none_or(|usual| usual.size == offer.size);
    if excused.is_empty() && !cheapest.add.iter().all(|node| is_usual(&offers[node.offer])) {
        let price = |plan: &Provision| plan.add.iter().filter_map(|node| offers[node.offer].price).sum::<Money>();
        let spare: Money = usual.values().filter_map(|offer| offer.price).sum();
        let limit = price(&cheapest).times(100 + WORTH_A_LARGER_NODE) + spare.times(100);
        let is_no_smaller = |offer: &Offer| usual.get(offer.pool.as_str()).is_none_or(|it| it.price <= offer.price);
        for is_allowed in [&is_usual as &dyn Fn(&Offer) -> bool, &is_no_smaller] {
            let mut narrowed = snapshot.clone();
            withdraw(&mut narrowed, |offer| !pools.contains(offer.pool.as_str()) || !is_allowed(offer));
            let (plan, also_excused) = within_budgets(state, &narrowed, request);
            if has_same_waits(&plan, &cheapest) && also_excused.is_empty() && price(&plan).times(100) <= limit {
                let is_for_the_day = plan.add != cheapest.add;
                // The reasons of the narrowed plan would blame the sizes that were left out.
                return SizedPlan {
                    plan: Provision { unplaceable: cheapest.unplaceable, ..plan },
                    excused,
                    is_for_the_day,
                };
            }
        }
    }
    SizedPlan { plan: cheapest, excused, is_for_the_day: false }
}

fn has_same_waits(plan: &Provision, other: &Provision) -> bool {
    plan.unplaceable.iter().map(|(pod, _)| pod).eq(other.unplaceable.iter().map(|(pod, _)| pod))
}

/// Keeps consolidation from trading a usual node for a smaller one, which the next rise would outgrow. A drifted node
/// must go even where a limit leaves room only for a small one.
pub(crate) fn withdraw_small_offers(state: &State, snapshot: &mut Snapshot<'_>) {
    let members = snapshot.hosts.iter().filter_map(|host| host.member.as_ref());
    let drifting: BTreeSet<&String> = members.filter(|it| it.drift.is_some()).map(|member| &member.pool).collect();
    let least: BTreeMap<&String, Option<Money>> = (state.cluster.pools.keys().filter(|pool| !drifting.contains(pool)))
        .filter_map(|pool| Some((pool, usual_offer(state, &snapshot.offers, pool)?.price)))
        .collect();
    withdraw(snapshot, |offer| least.get(&offer.pool).is_some_and(|least| offer.price < *least));
}

fn withdraw(snapshot: &mut Snapshot<'_>, is_unsuited: impl Fn(&Offer) -> bool) {
    for offer in snapshot.offers.iter_mut().filter(|offer| offer.unavailable.is_none() && is_unsuited(offer)) {
        offer.unavailable = Some(PendingCause::new(WaitReason::Policy, "it does not suit its pool's usual load"));
    }
}
