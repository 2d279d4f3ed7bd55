//! Pending pods, and why each has no node.

use std::collections::BTreeMap;

use loadline_state::{Purchase, Stage, State, tenancy::Mark};
use loadline_types::{Placement, Pod, Timestamp, Wait};
use serde::Serialize;

use crate::{under_way::stage_of, when};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Waiting {
    pub(crate) reason: String,
    pub(crate) pods: usize,
    /// The pod that has waited longest, for how long, and why.
    pub(crate) longest: String,
    pub(crate) waited: String,
    pub(crate) detail: String,
}

/// The most pods first.
pub(crate) fn waiting(state: &State, now: Timestamp) -> Vec<Waiting> {
    let mut by_reason: BTreeMap<String, (Timestamp, Waiting)> = BTreeMap::new();
    for pod in state.cluster.unbound_pods() {
        let held = pod.placement == Placement::Gated || set_aside_by_gate(state, pod).is_some();
        let gated = (held && pod.terminating.is_none()).then_some(pod.created);
        let Some(since) = pod.waiting_since().or(gated) else { continue };
        let (reason, detail) = why_waiting(state, pod);
        let (first, row) = by_reason.entry(reason.clone()).or_insert_with(|| {
            let row = Waiting { reason, pods: 0, longest: String::new(), waited: String::new(), detail: String::new() };
            (Timestamp(i64::MAX), row)
        });
        row.pods += 1;
        if since < *first {
            (*first, row.longest, row.waited, row.detail) =
                (since, pod.key.to_string(), when::roughly(now - since), detail);
        }
    }
    let mut rows: Vec<Waiting> = by_reason.into_values().map(|(_, row)| row).collect();
    rows.sort_by_key(|row| std::cmp::Reverse(row.pods));
    rows
}

/// The sizer's reason, or for a pod at the gate, the gate's.
pub(crate) fn wait_of<'a>(state: &'a State, pod: &Pod) -> Option<&'a Wait> {
    let at_gate = || state.tenancy().admissions().queues.get(&pod.shape).filter(|_| pod.budget_gated)?.wait.as_ref();
    state.pending_reasons().get(&pod.key).map(|explained| &explained.wait).or_else(at_gate)
}

/// A pod that the credit service or the tenant scheduler has refused, and that no node is bought for.
fn set_aside_by_gate<'a>(state: &'a State, pod: &Pod) -> Option<(&'a str, &'a str)> {
    let admissions = state.tenancy().admissions();
    let parked = || admissions.parked.get(&pod.key).map(|mark| (mark.reason.as_str(), mark.message.as_str()));
    let refused = admissions.refused.get(&pod.key).map(|why| (Mark::CREDITS_REFUSED, why.as_str()));
    refused.or_else(parked).filter(|_| pod.waiting_since().is_none())
}

/// A code and a sentence, for a pod that has no node.
pub(crate) fn why_waiting(state: &State, pod: &Pod) -> (String, String) {
    if let Some(wait) = wait_of(state, pod) {
        return (format!("{:?}", wait.reason), wait.detail.clone());
    }
    if let Some((code, why)) = set_aside_by_gate(state, pod) {
        return (code.to_owned(), why.to_owned());
    }
    let (code, detail) = match state.reserved().get(&pod.key).and_then(|id| state.purchases().get(id)) {
        Some(Purchase { buy, stage: Stage::WouldDo, .. }) => {
            ("DryRun", format!("one {} would have been bought for it", buy.size))
        }
        Some(purchase) => {
            let Purchase { buy, stage, .. } = purchase;
            ("NodeComing", format!("purchase {}, of one {}, is {}", buy.id, buy.size, stage_of(stage)))
        }
        None if pod.placement == Placement::Gated => ("Gated", "a scheduling gate holds it".to_owned()),
        None if pod.placement == Placement::Undecided => {
            ("Undecided", "the scheduler has not looked at it yet".to_owned())
        }
        None => ("Unplanned", "the sizer has not answered yet".to_owned()),
    };
    (code.to_owned(), detail)
}
