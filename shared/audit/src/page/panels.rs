//! The page's lists of what keeps nodes, and of the autoscalers.

use std::collections::BTreeMap;

use loadline_state::State;
use loadline_types::{KeepCause, Money};
use serde::Serialize;

use crate::overview::{Cost, price};

const MAX_ROWS: usize = 50;

#[derive(Serialize)]
pub(super) struct Blocker {
    reason: String,
    detail: String,
    /// The first of the nodes that it keeps.
    node: String,
    nodes: usize,
    #[serde(flatten)]
    cost: Cost,
}

/// The dearest first.
pub(super) fn blockers(state: &State) -> Vec<Blocker> {
    let mut by_cause: BTreeMap<&KeepCause, (&String, usize, Money)> = BTreeMap::new();
    for (name, keep) in state.kept().iter().filter(|(_, keep)| keep.reason.is_blocker()) {
        let size = state.cluster.nodes.get(name).and_then(|node| state.inventory.size_of(node));
        let (_, nodes, cost) = by_cause.entry(keep).or_insert((name, 0, Money::ZERO));
        (*nodes, *cost) = (*nodes + 1, *cost + price(state, size.unwrap_or_default()));
    }
    let mut all: Vec<_> = by_cause.into_iter().collect();
    all.sort_by_key(|(_, (.., cost))| std::cmp::Reverse(*cost));
    let rows = all.into_iter().take(MAX_ROWS).map(|(keep, (node, nodes, cost))| Blocker {
        reason: format!("{:?}", keep.reason),
        detail: keep.detail.clone(),
        node: node.clone(),
        nodes,
        cost: Cost::of(cost, state),
    });
    rows.collect()
}

#[derive(Serialize)]
pub(super) struct Autoscaler {
    workload: String,
    text: String,
    failing: bool,
}

/// Those that fail first.
pub(super) fn autoscalers(state: &State) -> Vec<Autoscaler> {
    let rows = state.replicas().autoscalers().values().filter_map(|it| {
        let (spec, decision) = (it.spec.as_ref().filter(|spec| spec.scaling.is_some())?, it.scaling_decision.as_ref());
        let errors = decision.into_iter().flat_map(|it| &it.recommendations).filter_map(|it| it.error.as_ref());
        let failure = it.failures.values().chain(errors).next();
        let counts = || decision.map(|it| format!("has {}, and wants {}", it.current, it.desired));
        let text = failure.or(it.halted.as_ref()).cloned().or_else(counts).unwrap_or("has not decided yet".to_owned());
        Some(Autoscaler { workload: spec.target.key.to_string(), text, failing: failure.is_some() })
    });
    let mut rows: Vec<Autoscaler> = rows.collect();
    rows.sort_by_key(|row| !row.failing);
    rows.truncate(MAX_ROWS);
    rows
}
