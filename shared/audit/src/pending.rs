//! Pending pods, and why each has no node.

use std::collections::BTreeMap;

use loadline_state::{Purchase, Stage, State, tenancy::PodCondition};
use loadline_types::{PendingCause, Placement, Pod, Timestamp};
use serde::Serialize;

use crate::{in_progress::stage_of, when};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct PendingRow {
    pub(crate) reason: String,
    pub(crate) pods: usize,
    /// The pod that has waited longest, for how long, and why.
    pub(crate) longest: String,
    pub(crate) waited: String,
    pub(crate) detail: String,
}

/// One row for each reason, with the most pods first.
pub(crate) fn pending(state: &State, now: Timestamp) -> Vec<PendingRow> {
    let mut by_reason: BTreeMap<String, (Timestamp, PendingRow)> = BTreeMap::new();
    for pod in state.cluster.unbound_pods() {
        let is_gated = pod.placement == Placement::Gated || admission_refusal(state, pod).is_some();
        let gated = (is_gated && pod.terminating.is_none()).then_some(pod.created);
        let Some(since) = pod.pending_since().or(gated) else { continue };
        let (reason, detail) = why_pending(state, pod);
        let (first, row) = by_reason.entry(reason.clone()).or_insert_with(|| {
            let row =
                PendingRow { reason, pods: 0, longest: String::new(), waited: String::new(), detail: String::new() };
            (Timestamp(i64::MAX), row)
        });
        row.pods += 1;
        if since < *first {
            (*first, row.longest, row.waited, row.detail) =
                (since, pod.key.to_string(), when::roughly(now - since), detail);
        }
    }
    let mut rows: Vec<PendingRow> = by_reason.into_values().map(|(_, row)| row).collect();
    rows.sort_by_key(|row| std::cmp::Reverse(row.pods));
    rows
}

/// Why the pod is pending: the sizer's reason, or quota-gate's for a gated pod.
pub(crate) fn pending_reason<'a>(state: &'a State, pod: &Pod) -> Option<&'a PendingCause> {
    let at_gate = || state.tenancy().admissions().queues.get(&pod.shape).filter(|_| pod.budget_gated)?.wait.as_ref();
    state.pending_reasons().get(&pod.key).map(|explained| &explained.wait).or_else(at_gate)
}

/// The code and message, if the credit service or the tenant scheduler has refused the pod. No node is provisioned for
/// such a pod.
fn admission_refusal<'a>(state: &'a State, pod: &Pod) -> Option<(&'a str, &'a str)> {
    let admissions = state.tenancy().admissions();
    let parked = || admissions.parked.get(&pod.key).map(|mark| (mark.reason.as_str(), mark.message.as_str()));
    let refused = admissions.refused.get(&pod.key).map(|why| (PodCondition::CREDITS_REFUSED, why.as_str()));
    refused.or_else(parked).filter(|_| pod.pending_since().is_none())
}

/// A code and a sentence, for a pod that has no node.
pub(crate) fn why_pending(state: &State, pod: &Pod) -> (String, String) {
    if let Some(wait) = pending_reason(state, pod) {
        return (format!("{:?}", wait.reason), wait.detail.clone());
    }
    if let Some((code, why)) = admission_refusal(state, pod) {
        return (code.to_owned(), why.to_owned());
    }
    let (code, detail) = match state.reserved().get(&pod.key).and_then(|id| state.purchases().get(id)) {
        Some(Purchase { spec: buy, stage: Stage::WouldDo, .. }) => {
            ("DryRun", format!("one {} would have been provisioned for it", buy.size))
        }
        Some(purchase) => {
            let Purchase { spec: buy, stage, .. } = purchase;
            ("NodeComing", format!("purchase {}, of one {}, is {}", buy.id, buy.size, stage_of(stage)))
        }
        None if pod.placement == Placement::Gated => ("Gated", "it has a scheduling gate".to_owned()),
        None if pod.placement == Placement::Undecided => {
            ("Undecided", "the scheduler has not looked at it yet".to_owned())
        }
        None => ("Unplanned", "the sizer has not answered yet".to_owned()),
    };
    (code.to_owned(), detail)
}
