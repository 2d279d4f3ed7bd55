//! A workload's steps: what its autoscaler decided, and the nodes that its pods then needed.

use std::collections::BTreeMap;

use loadline_state::{
    Event, State,
    replicas::{AutoscalerState, Limit, ScalingDecision},
    tenancy::TenancyEvent,
};
use loadline_types::{Key, Money, Object, Offer, Pod, Resources, Snapshot, counted};

use super::{
    priced_option::{PricedOption, chosen, other},
    subject::workload_of,
};
use crate::text::workload;

pub(super) fn has_pod(key: &Key, pod: &Key, state: &State) -> bool {
    let shape = state
        .cluster
        .pod(pod)
        .filter(|_| pod.namespace() == key.namespace())
        .and_then(|pod| state.cluster.shape(pod.shape));
    shape.is_some_and(|shape| workload(shape) == key.as_str())
}

pub(super) fn pods<'a>(key: &'a Key, state: &'a State) -> impl Iterator<Item = &'a Pod> {
    state.cluster.pods().filter(|pod| pod.terminating.is_none() && has_pod(key, &pod.key, state))
}

pub(super) fn autoscalers<'a>(key: &'a Key, state: &'a State) -> impl Iterator<Item = &'a AutoscalerState> {
    let autoscalers = state.replicas().autoscalers().values().map(AsRef::as_ref);
    autoscalers.filter(|scaler: &&AutoscalerState| scaler.spec.as_ref().is_some_and(|spec| spec.target.key == *key))
}

pub(super) fn step(key: &Key, event: &Event, state: &State) -> Option<String> {
    match event {
        Event::Replicas(inner) if !event.is_routine() && workload_of(inner, state) == Some(key) => {
            Some(event.sentence())
        }
        Event::Pending { pods, .. } if pods.iter().any(|pod| has_pod(key, pod, state)) => Some(event.sentence()),
        Event::Tenancy(inner) if event.is_warning() || matches!(inner, TenancyEvent::HeldBack { .. }) => {
            state.pods_of(event).iter().any(|pod| has_pod(key, pod, state)).then(|| event.sentence())
        }
        Event::Seen(Object::Pod(pod)) if pod.terminating.is_some() && has_pod(key, &pod.key, state) => {
            let is_drained = state.terminations().any(|(_, it)| pod.node() == Some(it.candidate.name()));
            let cause = if pod.preempted { "the scheduler has preempted it" } else { "loadline did not evict it" };
            let is_new = state.cluster.pod(&pod.key).is_some_and(|known| known.terminating.is_none());
            (is_new && !is_drained).then(|| format!("pod {} is stopping; {cause}", pod.key))
        }
        Event::Seen(Object::Workload(owner)) if owner.id.key.namespace() == key.namespace() => {
            let suffix = owner.id.key.name().strip_prefix(key.name())?;
            // A Deployment's ReplicaSets have its name and a hash.
            let is_hash =
                |hash: &str| hash.len() >= 5 && hash.chars().all(|c| "bcdfghjklmnpqrstvwxz2456789".contains(c));
            let is_its =
                suffix.is_empty() || owner.id.kind == "ReplicaSet" && suffix.strip_prefix('-').is_some_and(is_hash);
            let before = state.cluster.workloads.get(&owner.id).map(|known| known.desired);
            let was = before.map(|before| format!(", not {before}")).unwrap_or_default();
            (is_its && before != Some(owner.desired)).then(|| {
                format!("{} {} wants {}{was}", owner.id.kind, owner.id.key, counted(owner.desired as usize, "pod"))
            })
        }
        _ => None,
    }
}

/// The autoscaler's status, and what would unblock it.
pub(super) fn status(scaler: &AutoscalerState) -> (String, Option<String>) {
    if let Some(why) = &scaler.halted {
        return (format!("Its autoscaler does nothing: {why}."), Some("fix what its autoscaler names.".to_owned()));
    }
    let Some(scaling_decision) = &scaler.scaling_decision else {
        return ("Its autoscaler has not decided yet.".to_owned(), None);
    };
    let advice = match (scaler.failures.iter().next(), &scaling_decision.withheld, scaling_decision.limited) {
        (Some((cluster, why)), ..) => Some(format!("hpa-federator must be able to write to {cluster}: {why}")),
        (_, Some(why), _) if scaling_decision.replicas != scaling_decision.current => {
            Some(format!("nothing is written while {why}."))
        }
        (.., Some(Limit::TooManyReplicas)) => {
            Some(format!("raise the autoscaler's maximum of {}.", scaling_decision.max))
        }
        _ => None,
    };
    let wants = format!("Its autoscaler wants {}", counted(scaling_decision.desired as usize, "replica"));
    let proposals = &scaling_decision.recommendations;
    if let Some((name, why)) = proposals.iter().find_map(|it| Some((&it.name, it.error.as_ref()?))) {
        let outcome = format!("{wants}. Its provider {name} fails: {why}.");
        return (outcome, advice.or(Some(format!("fix the provider {name}."))));
    }
    let by = scaling_decision.winner.as_ref().map(|winner| format!(", by {winner}")).unwrap_or_default();
    let next = proposals.iter().filter_map(|it| Some((it.until?, &it.name))).min();
    let next = next.map(|(at, name)| format!(" The provider {name} changes next at {at}.")).unwrap_or_default();
    (format!("{wants}{by}.{next}"), advice)
}

/// Each replica count that was considered, priced by its pods' share of the size that suits them best.
pub(super) fn for_scaling(
    scaling_decision: &ScalingDecision,
    state: &State,
    snapshot: &Snapshot<'_>,
) -> Vec<PricedOption> {
    let key = &scaling_decision.target.key;
    let of_pod = pods(key, state).find_map(|pod| Some(&state.cluster.shape(pod.shape)?.requests));
    let of_template =
        || autoscalers(key, state).find_map(|it| Some(&it.federated_workload.as_ref()?.template.as_ref()?.requests));
    let each =
        of_pod.or_else(of_template).and_then(|asked| snapshot.offers.iter().filter_map(|it| share(asked, it)).min());
    let Some(each) = each else { return Vec::new() };
    let mut counts: BTreeMap<u32, Vec<String>> = BTreeMap::from([(scaling_decision.replicas, Vec::new())]);
    counts.entry(scaling_decision.current).or_default().push("as before".to_owned());
    for (bid, count) in scaling_decision.recommendations.iter().filter_map(|bid| Some((bid, bid.replicas?))) {
        counts.entry(count).or_default().push(format!("as {} says", bid.name));
    }
    let option = |(count, whys): (u32, Vec<String>)| {
        let text = [counted(count as usize, "replica")].into_iter().chain(whys).collect::<Vec<_>>().join(", ");
        if count == scaling_decision.replicas {
            chosen(each.times(count), text)
        } else {
            other(each.times(count), text)
        }
    };
    let mut all: Vec<PricedOption> = counts.into_iter().map(option).collect();
    all.sort_by_key(|option| !option.chosen);
    all
}

fn share(asked: &Resources, offer: &Offer) -> Option<Money> {
    let price = i128::from(offer.price?.millionths());
    let mut most = 0;
    for (name, amount) in asked.iter() {
        let room = Some(offer.allocatable.get(name)).filter(|room| *room >= amount)?;
        most = most.max(price * i128::from(amount) / i128::from(room));
    }
    most.try_into().ok().map(Money::from_millionths)
}
