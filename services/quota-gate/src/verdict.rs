//! Approves or refuses proposed purchases: by their payers' budgets, then by the pools' `maxNodes` and the cluster's
//! `maxHourlyCost`.

use std::collections::BTreeMap;

use loadline_state::{CostAllowance, Decision, Disruption, Event, OperationId, Purchase, Purpose, Role, Stage, State};
use loadline_types::{Money, Timestamp};

use crate::budget::PendingCharges;

struct Refusal {
    money_left: Option<Money>,
    why: String,
}

/// The purchases of one plan are approved or refused together, so that the sizer, which knows the pods' priorities,
/// chooses what to do with the money that is left. Each disruption's replacements are a plan of their own.
pub(crate) fn decide_purchases(state: &State, now: Timestamp) -> Decision {
    let mut plans: BTreeMap<(u64, Option<OperationId>), Vec<&Purchase>> = BTreeMap::new();
    for purchase in state.purchases().values().filter(|purchase| purchase.stage == Stage::Proposed) {
        plans.entry((purchase.seq, replaced_disruption(purchase))).or_default().push(purchase);
    }
    let mut decision = Decision::default();
    if plans.is_empty() || !state.has_synced_since_election() {
        return decision;
    }
    let (mut allowance, mut machines) = (state.cost_allowance(), state.machines_by_pool());
    let under_way = state.disruptions().values().filter(|it| it.has_replacements).map(|it| it.id);
    let others_under_way = under_way.into_iter().any(|id| plans.keys().all(|(_, replaced)| *replaced != Some(id)));
    // Only one replacement at a time may exceed a limit.
    let mut exception_taken = others_under_way && !state.is_within_limits(|_| true);
    let mut charges = PendingCharges::default();
    for ((seq, replaced), plan) in plans {
        decision.caused_by(seq);
        let mut check =
            charges.check(state, &plan, replaced.map(|id| price_of_replaced_nodes(state, id)).unwrap_or_default());
        decision.events.append(&mut check.refusals);
        // A refused replacement aborts its whole disruption.
        if check.allowed.is_empty() || replaced.is_some() && check.allowed.len() < plan.len() {
            continue;
        }
        let plan = std::mem::take(&mut check.allowed);

        let may_exceed =
            |id: &OperationId| !exception_taken && state.disruptions().get(id).is_some_and(may_exceed_limits);
        let freed = replaced.filter(may_exceed).map(|id| price_of_replaced_nodes(state, id));
        let purchases = plan.iter().map(|purchase| purchase.spec.id).collect();
        let cost = within_max_nodes(state, &machines, &plan, freed.is_some())
            .and_then(|()| not_timed_out(state, &plan, now))
            .and_then(|()| cost_of(state, &plan));
        match cost.and_then(|cost| spend(&mut allowance, cost, freed)) {
            Ok(()) => {
                plan.iter().for_each(|purchase| *machines.entry(&purchase.spec.pool).or_default() += 1);
                exception_taken |= replaced.is_some();
                decision.push(Event::Approved { purchases });
                decision.events.extend(charges.accept(check));
            }
            Err(Refusal { money_left, why }) => decision.push(Event::Refused { purchases, money_left, why }),
        }
    }
    decision
}

fn replaced_disruption(purchase: &Purchase) -> Option<OperationId> {
    match purchase.spec.purpose {
        Purpose::Replacement(id) => Some(id),
        Purpose::Pods | Purpose::MinNodes | Purpose::SpareCapacity => None,
    }
}

fn may_exceed_limits(disruption: &Disruption) -> bool {
    disruption.reason.may_exceed_limits() && disruption.terminations.len() == 1
}

fn within_max_nodes(
    state: &State,
    machines: &BTreeMap<&str, u32>,
    plan: &[&Purchase],
    may_exceed: bool,
) -> Result<(), Refusal> {
    for pool in state.cluster.pools.values() {
        let nodes_left = pool.max_nodes.saturating_sub(machines.get(pool.name.as_str()).copied().unwrap_or(0));
        if plan.iter().filter(|purchase| purchase.spec.pool == pool.name).count()
            > nodes_left as usize + usize::from(may_exceed)
        {
            let why = format!("it would take pool {} past its maxNodes of {}", pool.name, pool.max_nodes);
            return Err(Refusal { money_left: None, why });
        }
    }
    Ok(())
}

fn price_of_replaced_nodes(state: &State, id: OperationId) -> Money {
    let terminations = state.disruptions().get(&id).into_iter().flat_map(|it| &it.terminations);
    terminations.filter_map(|termination| state.inventory.price(&state.cluster, &termination.candidate.size)).sum()
}

fn not_timed_out(state: &State, plan: &[&Purchase], now: Timestamp) -> Result<(), Refusal> {
    if plan.iter().any(|purchase| state.purchase_times_out_at(purchase).is_some_and(|deadline| deadline <= now)) {
        let approval = state.settings(Role::QuotaGate).periods.plan_valid_for;
        return Err(Refusal { money_left: None, why: format!("it was proposed over {approval} ago") });
    }
    Ok(())
}

/// Uses the current prices, not those in the proposal.
fn cost_of(state: &State, plan: &[&Purchase]) -> Result<Money, Refusal> {
    let price = |purchase: &&Purchase| {
        let size = &purchase.spec.size;
        let unpriced = || Refusal { money_left: None, why: format!("{size} has no price") };
        state.inventory.price(&state.cluster, size).ok_or_else(unpriced)
    };
    plan.iter().map(price).sum()
}

/// The replacement of an unhealthy or drifted node may exceed the limit if it costs no more than it frees.
/// `freed` is given for only one replacement at a time.
fn spend(allowance: &mut CostAllowance, cost: Money, freed: Option<Money>) -> Result<(), Refusal> {
    let pays_for_itself = freed.is_some_and(|freed| cost <= freed);
    match allowance {
        CostAllowance::Left { left, .. } if cost <= *left || pays_for_itself => {
            *left = (*left - cost).max(Money::ZERO);
            Ok(())
        }
        CostAllowance::Left { left, limit } => Err(Refusal {
            money_left: Some(*left),
            why: format!("it costs ${cost} an hour, and only ${left} of maxHourlyCost (${limit}) is left"),
        }),
        CostAllowance::Unknown { size } if !pays_for_itself => {
            Err(Refusal { money_left: Some(Money::ZERO), why: CostAllowance::unknown_cost(size) })
        }
        CostAllowance::Unknown { .. } | CostAllowance::Unlimited => Ok(()),
    }
}
