//! Finds a decision's alternatives, by running the planner again on the state that it read, one size at a time.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use loadline_planner::{NewNode, Request, Scope, consolidate, plan_scale_up};
use loadline_state::{DisruptionProposal, Event, Record, State, replicas::ScalingDecision};
use loadline_types::{Key, Money, Offer, PodShape, RemoveReason, Resources, Snapshot, Timestamp, counted};

use super::{
    priced_option::{PricedOption, chosen, other},
    workload,
};
use crate::text::{some_of, tally};

/// How many sizes are planned with, and how many of those plans are shown.
const TRIED: usize = 8;
const SHOWN: usize = 3;

/// A decision, and the last message that it had read.
pub(super) struct Choice {
    pub(super) read: u64,
    now: Timestamp,
    what: Chosen,
}

pub(super) enum Chosen {
    Plan(Plan),
    Removal(DisruptionProposal),
    Replicas(Arc<ScalingDecision>),
}

#[derive(Default)]
pub(super) struct Plan {
    /// The size and price of each node.
    bought: Vec<(String, Money)>,
    /// The pods that the nodes are for. `reserved` has those that were given room on earlier purchases.
    pods: BTreeSet<Key>,
    reserved: Vec<Key>,
}

impl Plan {
    pub(super) fn of(record: &Record) -> Self {
        let mut plan = Self::default();
        for event in &record.events {
            match event {
                Event::Buy(buy) => {
                    plan.bought.push((buy.size.clone(), buy.price));
                    plan.pods.extend(buy.pods.iter().cloned());
                }
                Event::Reserved { pods, .. } => plan.reserved.extend(pods.iter().cloned()),
                _ => {}
            }
        }
        plan
    }
}

impl Choice {
    pub(super) fn of(record: &Record, what: Chosen) -> Option<Arc<Self>> {
        Some(Arc::new(Self { read: record.basis?.read, now: record.now, what }))
    }
}

pub(super) fn of(choice: &Choice, state: &State) -> Vec<PricedOption> {
    let snapshot = state.projected_snapshot(choice.now);
    match &choice.what {
        Chosen::Plan(plan) => for_purchase(plan, state, &snapshot),
        Chosen::Removal(removal) => for_removal(removal, &snapshot),
        Chosen::Replicas(scaling_decision) => workload::for_scaling(scaling_decision, state, &snapshot),
    }
}

fn for_purchase(choice: &Plan, state: &State, snapshot: &Snapshot<'_>) -> Vec<PricedOption> {
    let pods: BTreeSet<Key> = choice.pods.iter().filter(|key| state.cluster.pod(key).is_some()).cloned().collect();
    if pods.is_empty() {
        return Vec::new();
    }
    let shapes: Vec<&PodShape> =
        pods.iter().filter_map(|key| state.cluster.shape(state.cluster.pod(key)?.shape)).collect();
    let asked: BTreeSet<&Key> = pods.iter().chain(&choice.reserved).chain(state.reserved().keys()).collect();
    let request =
        Request { pods: asked.into_iter().cloned().collect(), not_on_running: pods.clone(), ..Request::default() };
    let (sizes, cost) =
        (tally(choice.bought.iter().map(|(size, _)| size.as_str())), choice.bought.iter().map(|it| it.1).sum());

    let (mut plans, mut blocked) = (Vec::new(), Vec::new());
    for size in likeliest(snapshot, &shapes) {
        let (narrowed, blocker) = with_only(snapshot, size);
        let plan = plan_scale_up(&narrowed, &request);
        let left: Vec<_> = plan.unplaceable.iter().filter(|(pod, _)| pods.contains(pod)).collect();
        let (mut text, price) = bill(&narrowed, &plan.add);
        if plan.add.is_empty() || text == sizes {
            continue;
        }
        if let Some((_, wait)) = left.first() {
            text += &format!(", which leaves {} pending ({:?})", counted(left.len(), "pod"), wait.reason);
        }
        match blocker {
            Some(why) if left.is_empty() && price < cost => blocked.push(other(price, format!("{text}, but {why}"))),
            Some(_) => {}
            None => plans.push((left.len(), price, text)),
        }
    }
    plans.sort();
    let plans = plans.into_iter().take(SHOWN).map(|(_, price, text)| other(price, text));
    let nothing = other(Money::ZERO, format!("nothing, which leaves {} pending", counted(pods.len(), "pod")));
    [chosen(cost, sizes)].into_iter().chain(blocked.into_iter().take(SHOWN)).chain(plans).chain([nothing]).collect()
}

fn for_removal(removal: &DisruptionProposal, snapshot: &Snapshot<'_>) -> Vec<PricedOption> {
    let kept: Money = removal.nodes.iter().map(|candidate| candidate.price).sum();
    let own_sizes = tally(removal.nodes.iter().map(|candidate| candidate.size.as_str()));
    let (new_sizes, cost) = (
        tally(removal.replacements.iter().map(|buy| buy.size.as_str())),
        removal.replacements.iter().map(|buy| buy.price).sum(),
    );
    let names: BTreeSet<String> = removal.nodes.iter().filter_map(|candidate| candidate.node.clone()).collect();
    let scope = Scope { only: Some(names.clone()), ..Scope::default() };
    let all_go = |snapshot: &Snapshot<'_>| {
        let disruptions = consolidate(snapshot, &scope).disruptions;
        (disruptions.iter().map(|disruption| disruption.remove.len()).sum::<usize>() == names.len())
            .then_some(disruptions)
    };
    let leave_unhealthy = || other(kept, format!("leaving it unhealthy, and paying for {own_sizes} all the same"));
    let keep = || other(kept, format!("keeping {own_sizes}"));
    match removal.reason {
        RemoveReason::NeverStarted => Vec::new(),
        RemoveReason::Reboot => {
            let replace = format!("replacing it by {own_sizes}, and paying for both until it is drained");
            vec![
                chosen(kept, "a reboot, which is the first of the pool's repair steps".to_owned()),
                other(kept, replace),
                leave_unhealthy(),
            ]
        }
        RemoveReason::Sick if removal.replacements.is_empty() => {
            vec![
                chosen(Money::ZERO, "removing it, and scaling up only for pods left pending".to_owned()),
                leave_unhealthy(),
            ]
        }
        RemoveReason::Sick => vec![chosen(cost, format!("replacing it by {new_sizes}")), leave_unhealthy()],
        _ if removal.replacements.is_empty() => {
            let disruptions = all_go(&Snapshot { offers: Vec::new(), ..snapshot.clone() }).unwrap_or_default();
            let places = disruptions.iter().flat_map(|disruption| &disruption.on_existing_nodes);
            let hosts: BTreeSet<&str> = places.map(|(_, host)| snapshot.hosts[*host].node.name.as_str()).collect();
            let room = if hosts.is_empty() { String::new() } else { format!(": there is room on {}", some_of(hosts)) };
            vec![chosen(Money::ZERO, format!("no node in its place{room}")), keep()]
        }
        _ => {
            let cluster = snapshot.cluster;
            let on_them = cluster.pods().filter(|pod| pod.node().is_some_and(|node| names.contains(node)));
            let shapes: Vec<&PodShape> = on_them.filter_map(|pod| cluster.shape(pod.shape)).collect();
            let mut plans = BTreeSet::new();
            for (narrowed, blocker) in likeliest(snapshot, &shapes).into_iter().map(|size| with_only(snapshot, size)) {
                let disruptions = if blocker.is_none() { all_go(&narrowed) } else { None };
                let added: Vec<NewNode> =
                    disruptions.into_iter().flatten().flat_map(|disruption| disruption.add).collect();
                let (text, price) = bill(&narrowed, &added);
                plans.extend((!added.is_empty() && text != new_sizes).then_some((price, text)));
            }
            let plans = plans.into_iter().take(SHOWN).map(|(price, text)| other(price, text));
            [chosen(cost, new_sizes)].into_iter().chain(plans).chain([keep()]).collect()
        }
    }
}

/// The snapshot with only this size on offer, made available if it was not. Also returns why it was unavailable.
fn with_only<'a>(snapshot: &Snapshot<'a>, size: &str) -> (Snapshot<'a>, Option<String>) {
    let mut narrowed = snapshot.clone();
    narrowed.offers.retain(|offer| offer.size == size);
    if narrowed.offers.iter().any(|offer| offer.unavailable.is_none()) {
        return (narrowed, None);
    }
    let blockers: Vec<_> = narrowed.offers.iter_mut().filter_map(|offer| offer.unavailable.take()).collect();
    (narrowed, blockers.into_iter().next().map(|wait| wait.detail))
}

fn bill(snapshot: &Snapshot<'_>, added: &[NewNode]) -> (String, Money) {
    let offers = || added.iter().map(|node| &snapshot.offers[node.offer]);
    (tally(offers().map(|offer| offer.size.as_str())), offers().filter_map(|offer| offer.price).sum())
}

/// The sizes that could take most of these pods, and at best cost least.
fn likeliest<'a>(snapshot: &'a Snapshot<'_>, pods: &[&PodShape]) -> Vec<&'a str> {
    let mut total = Resources::default();
    pods.iter().for_each(|shape| total.add(&shape.requests));
    let takes = |offer: &Offer, shape: &PodShape| {
        shape.requests.iter().all(|(name, amount)| amount <= offer.allocatable.get(name))
            && !offer.taints.iter().any(|taint| taint.repels(&shape.tolerations))
            && shape.node_selector.iter().all(|(key, value)| offer.labels.get(key) == Some(value))
    };
    let mut ranks: BTreeMap<&str, (usize, Money)> = BTreeMap::new();
    for offer in &snapshot.offers {
        let misfits = pods.iter().filter(|shape| !takes(offer, shape)).count();
        let Some(price) = offer.price.filter(|_| misfits < pods.len()) else { continue };
        let nodes = total.iter().map(|(name, amount)| (amount - 1) / offer.allocatable.get(name).max(1) + 1).max();
        let rank = (misfits, price.times(nodes.unwrap_or(1)));
        ranks.entry(&offer.size).and_modify(|best| *best = rank.min(*best)).or_insert(rank);
    }
    let mut sizes: Vec<&str> = ranks.keys().copied().collect();
    sizes.sort_by_key(|size| ranks[size]);
    sizes.truncate(TRIED);
    sizes
}
