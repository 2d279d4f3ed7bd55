//! Chooses sizes for the day. The cheapest node for the pods that are pending now is seldom the cheapest for those that
//! follow them, since DaemonSets take much of a small node.

use std::collections::{BTreeMap, BTreeSet};

use loadline_planner::{NewNode, Request, ScaleUpPlan, ends_soon};
use loadline_state::{
    State,
    forecast::{PoolHistory, SHORTEST_STAY, SLOTS_PER_HOUR},
};
use loadline_types::{Key, Load, Money, Offer, PendingCause, Snapshot, WaitReason};

use crate::within_budgets;

/// A larger node takes more pods down with it, so it is chosen only if it saves more than this percentage.
const WORTH_A_LARGER_NODE: i64 = 3;
/// How far ahead a new node's use is looked at.
const HORIZON: i64 = 12 * SLOTS_PER_HOUR;
/// Once a node is outgrown, this percentage of the next one's price is taken to be wasted.
const WASTE_IF_OUTGROWN: i64 = 50;

pub(crate) struct SizedPlan {
    pub plan: ScaleUpPlan,
    /// The pods whose nodes may exceed their tenant's budget.
    pub budget_exempt: BTreeSet<Key>,
    /// The plan is not the cheapest packing.
    pub is_for_the_day: bool,
}

fn open_offers<'a>(offers: &'a [Offer], pool: &str) -> impl Iterator<Item = (&'a Offer, Money)> + Clone {
    let is_open = move |it: &&Offer| it.pool == pool && it.unavailable.is_none() && !it.allocatable.has_gpu();
    offers.iter().filter(is_open).filter_map(|offer| Some((offer, offer.price?)))
}

/// The offer that would carry the pool's usual load for least, with half a node idle.
pub(crate) fn best_offer<'a>(history: &PoolHistory, offers: &'a [Offer], pool: &str) -> Option<&'a Offer> {
    let load = Some(history.usual_load()).filter(|load| load.size() > 0)?;
    let costs = open_offers(offers, pool).map(|(offer, price)| {
        let nodes = load.share_of(history.usable(Load::of(&offer.allocatable))) + Load::WHOLE / 2;
        (price, price.times(nodes), offer)
    });
    let limit = costs.clone().map(|(_, cost, _)| cost).min()?.times(100 + WORTH_A_LARGER_NODE);
    let nearly_best = costs.filter(|(_, cost, _)| cost.times(100) <= limit);
    nearly_best.min_by_key(|(price, cost, _)| (*price, *cost)).map(|(.., offer)| offer)
}

/// The offer for pods that need this much: the pool's best, or a smaller one that would have wasted less on similar
/// days, as at the top of a peak. `None` while the load is steady.
fn offer_for<'a>(state: &State, offers: &'a [Offer], pool: &str, need: Load) -> Option<&'a Offer> {
    let history = changing_history(state, pool)?;
    let (best, usual, paths) =
        (best_offer(history, offers, pool)?, history.usual_load(), history.similar_paths(HORIZON));
    let (usable, best_price) = (|offer: &Offer| history.usable(Load::of(&offer.allocatable)), best.price?);
    // Loads are counted in thousandths of the best size, and so are capacities, for pods in the usual mix.
    let size_of = |load: Load| load.share_of(usable(best));
    let waste = |offer: &Offer, price: Money| {
        let capacity = size_of(usual) * Load::WHOLE / usual.share_of(usable(offer)).max(1);
        let wasted = |load: i64| {
            let outgrown = if load > capacity { Load::WHOLE * WASTE_IF_OUTGROWN / 100 } else { 0 };
            price.times(Load::WHOLE) + best_price.times(outgrown - load.clamp(0, capacity))
        };
        let on_path = |path: &Vec<Load>| {
            let loads = path.iter().map(|load| size_of(need) + size_of(*load) - size_of(path[0])).enumerate();
            loads
                .take_while(|(slot, load)| *slot < SHORTEST_STAY as usize || *load > 0)
                .map(|(_, load)| wasted(load))
                .sum()
        };
        paths.iter().map(on_path).sum::<Money>()
    };
    let smaller = open_offers(offers, pool).filter(|(offer, price)| *price < best_price && need.fits_in(usable(offer)));
    [(best, best_price)].into_iter().chain(smaller).min_by_key(|(offer, price)| waste(offer, *price)).map(|it| it.0)
}

/// Where load keeps changing, pods come as others go. No node is provisioned there for want of room that terminating
/// pods free before it could have started.
pub(crate) fn plan(state: &State, snapshot: &Snapshot<'_>, request: &Request) -> SizedPlan {
    let sized = plan_sizes(state, snapshot, request);
    let follows_history = |node: &NewNode| changing_history(state, &snapshot.offers[node.offer].pool).is_some();
    if !sized.plan.add.iter().any(follows_history)
        || !snapshot.cluster.pods_not_plain().any(|it| ends_soon(it, snapshot.now))
    {
        return sized;
    }
    let cluster = snapshot.cluster.with_only(|pod, _| !ends_soon(pod, snapshot.now));
    plan_sizes(state, &Snapshot { cluster: &cluster, ..snapshot.clone() }, request)
}

fn changing_history<'a>(state: &'a State, pool: &str) -> Option<&'a PoolHistory> {
    state.cluster.pools.get(pool).filter(|pool| pool.scale_up.forecast)?;
    state.history(pool).filter(|history| history.is_changing())
}

/// Plans on the size that each pool's history suggests, as long as that serves the same pods and costs about one such
/// node more at most.
fn plan_sizes(state: &State, snapshot: &Snapshot<'_>, request: &Request) -> SizedPlan {
    let (cheapest, budget_exempt) = within_budgets(state, snapshot, request);
    let (cluster, offers) = (snapshot.cluster, &snapshot.offers);
    let mut needs: BTreeMap<&str, Load> = BTreeMap::new();
    for node in &cheapest.add {
        let shapes = node.pods.iter().filter_map(|pod| cluster.shape(cluster.pod(pod)?.shape));
        let need = needs.entry(&offers[node.offer].pool).or_default();
        *need = *need + shapes.map(|shape| Load::of(&shape.requests)).sum();
    }
    let chosen: BTreeMap<&str, &Offer> =
        needs.iter().filter_map(|(pool, need)| Some((*pool, offer_for(state, offers, pool, *need)?))).collect();
    let is_chosen = |offer: &Offer| chosen.get(offer.pool.as_str()).is_none_or(|it| it.size == offer.size);
    let is_no_smaller = |offer: &Offer| chosen.get(offer.pool.as_str()).is_none_or(|it| it.price <= offer.price);
    let price = |plan: &ScaleUpPlan| plan.add.iter().filter_map(|node| offers[node.offer].price).sum::<Money>();
    let spare: Money = chosen.values().filter_map(|offer| offer.price).sum();
    let limit = price(&cheapest).times(100 + WORTH_A_LARGER_NODE) + spare.times(100);
    let plan_on = |is_allowed: &dyn Fn(&Offer) -> bool| {
        let mut narrowed = snapshot.clone();
        for offer in narrowed.offers.iter_mut().filter(|it| !needs.contains_key(it.pool.as_str()) || !is_allowed(it)) {
            offer.unavailable = Some(PendingCause::new(WaitReason::Policy, "it does not suit its pool's load"));
        }
        let (plan, budget_exempt) = within_budgets(state, &narrowed, request);
        let serves_the_same = plan.unplaceable.iter().map(|it| &it.0).eq(cheapest.unplaceable.iter().map(|it| &it.0));
        (serves_the_same && budget_exempt.is_empty() && price(&plan).times(100) <= limit).then_some(plan)
    };
    let may_differ = budget_exempt.is_empty() && !cheapest.add.iter().all(|node| is_chosen(&offers[node.offer]));
    match may_differ.then(|| plan_on(&is_chosen).or_else(|| plan_on(&is_no_smaller))).flatten() {
        Some(plan) => {
            let is_for_the_day = plan.add != cheapest.add;
            // The reasons of the narrowed plan would blame the sizes that were left out.
            SizedPlan { plan: ScaleUpPlan { unplaceable: cheapest.unplaceable, ..plan }, budget_exempt, is_for_the_day }
        }
        None => SizedPlan { plan: cheapest, budget_exempt, is_for_the_day: false },
    }
}
