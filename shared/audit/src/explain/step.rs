//! One step of an explanation, and the sentences for those that no event states.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use loadline_state::{DisruptionProposal, Event, PurchaseSpec, Record, State};
use loadline_types::{Key, Money, Node, Period, Placement, Pod, Readiness, Resources, Timestamp, counted};
use serde::Serialize;

use super::{
    alternatives::{Choice, Chosen, Plan},
    priced_option::PricedOption,
};
use crate::{
    overview::price,
    text::{some_of, tally},
    when,
};

#[derive(Clone, Serialize)]
pub(super) struct ExplanationStep {
    pub(super) seq: u64,
    pub(super) time: String,
    pub(super) now: Timestamp,
    pub(super) service: &'static str,
    pub(super) text: String,
    pub(super) warning: bool,
    /// What was chosen, and what else was possible.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(super) options: Vec<PricedOption>,
    #[serde(skip)]
    pub(super) choice: Option<Arc<Choice>>,
}

/// Keyed by message and position in it, so a step that several operations share appears once.
pub(super) type ExplanationSteps = BTreeMap<(u64, usize), ExplanationStep>;

pub(super) fn step(record: &Record, text: String, warning: bool) -> ExplanationStep {
    let Record { seq, now, role, .. } = *record;
    ExplanationStep {
        seq,
        time: now.to_string(),
        now,
        service: role.name(),
        text,
        warning,
        options: Vec::new(),
        choice: None,
    }
}

pub(super) fn pod_change(known: Option<&Pod>, pod: &Pod, state: &State, record: &Record) -> Option<String> {
    let known = known.filter(|known| known.uid == pod.uid);
    let mut changes = Vec::new();
    if known.is_none() {
        let in_message = record.events.iter().find_map(|event| match event {
            Event::Shape(id, shape) if *id == pod.shape => Some(shape.as_ref()),
            _ => None,
        });
        let requests = state.cluster.shape(pod.shape).or(in_message).map(|shape| shape.requests.clone());
        changes.push(format!("is new, and asks for {}", requests.unwrap_or_default()));
    }
    if known.is_none_or(|known| known.placement != pod.placement) {
        changes.extend(match &pod.placement {
            Placement::Gated => Some("has a scheduling gate".to_owned()),
            Placement::Waiting { .. } => Some("has no node that kube-scheduler can put it on".to_owned()),
            Placement::Bound { node } => Some(format!("is bound to {node}")),
            Placement::Undecided => known.map(|_| "is free to be scheduled".to_owned()),
        });
    }
    if pod.ready && known.is_none_or(|known| !known.ready) {
        changes.push("is ready".to_owned());
    }
    if pod.terminating.is_some() && known.is_none_or(|known| known.terminating.is_none()) {
        changes.push("is stopping".to_owned());
    }
    (!changes.is_empty()).then(|| format!("the pod {}", changes.join("; it ")))
}

pub(super) fn node_change(known: Option<&Node>, node: &Node) -> Option<&'static str> {
    // A cloud cordons the node that loadline has asked it to delete.
    let by_others = |node: &Node| node.is_cordoned_by_others() && node.removal_taint_expires_at.is_none();
    match known {
        None => Some("the node has joined the cluster"),
        Some(known) if known.readiness != node.readiness => Some(match node.readiness {
            Readiness::Ready => "the node is ready",
            Readiness::NotReady => "the node is not ready",
            Readiness::Unknown => "the node's kubelet has gone silent",
        }),
        Some(known) if by_others(node) && !by_others(known) => Some("someone else has cordoned the node"),
        Some(_) => None,
    }
}

/// The steps that show a purchase's cause, and the whole plan that it is part of.
pub(super) fn planned(state: &State, record: &Record) -> ExplanationSteps {
    let buys: Vec<&PurchaseSpec> =
        record.events.iter().filter_map(|it| if let Event::Buy(buy) = it { Some(buy) } else { None }).collect();
    let keys: BTreeSet<&Key> = buys.iter().flat_map(|buy| &buy.pods).collect();
    let pods = || keys.iter().filter_map(|key| state.cluster.pod(key));
    let mut steps = ExplanationSteps::new();
    if let Some(since) = pods().filter_map(Pod::pending_since).min() {
        let mut requests = Resources::default();
        pods().filter_map(|pod| state.cluster.shape(pod.shape)).for_each(|shape| requests.add(&shape.requests));
        let (count, waited) = (counted(keys.len(), "pod"), record.now - since);
        let waited = if waited < Period::secs(1) { String::new() } else { format!(", for {}", when::roughly(waited)) };
        let text = format!("no room for {count} ({}), asking for {requests}{waited}", some_of(&keys));
        steps.insert((record.seq, 0), step(record, text, false));
    }
    let (sizes, cost) =
        (tally(buys.iter().map(|buy| buy.size.as_str())), buys.iter().map(|buy| buy.price).sum::<Money>());
    let plan = step(record, format!("planned {sizes}, at ${cost} an hour"), false);
    steps.insert(
        (record.seq, 1),
        ExplanationStep { choice: Choice::of(record, Chosen::Plan(Plan::of(record))), ..plan },
    );
    steps
}

pub(super) fn why_removed(state: &State, removal: &DisruptionProposal, now: Timestamp) -> Option<String> {
    let names = || removal.nodes.iter().filter_map(|candidate| candidate.node.as_deref());
    if let Some((name, health_problem)) = names().find_map(|name| Some((name, state.health_problem(name)?))) {
        return Some(format!(
            "{name} has been unhealthy for {}: it {}",
            when::roughly(now - health_problem.since),
            health_problem.why
        ));
    }
    let since = names().filter_map(|name| state.unneeded().get(name)).max()?;
    let cost: Money = removal.nodes.iter().map(|candidate| price(state, &candidate.size)).sum();
    let pods = counted(removal.nodes.iter().map(|candidate| candidate.pods_to_evict as usize).sum(), "pod");
    let (names, time) = (some_of(names()), when::roughly(now - *since));
    Some(format!("not needed for {time}: {names}, at ${cost} an hour, with {pods} to evict"))
}
