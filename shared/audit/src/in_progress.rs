//! The scale-ups and disruptions that are in progress.

use loadline_state::{Disruption, Purchase, Purpose, Stage, State, TerminationStep};
use loadline_types::{RemoveReason, Timestamp, counted};
use serde::Serialize;

use crate::{text::some_of, when};

#[derive(Serialize)]
pub(crate) struct OperationRow {
    pub(crate) id: u64,
    pub(crate) what: String,
    pub(crate) stage: String,
    pub(crate) age: String,
}

/// Lists the operations in progress, oldest first.
pub(crate) fn in_progress(state: &State, now: Timestamp) -> Vec<OperationRow> {
    let purchases = state.purchases().values().filter(|purchase| purchase.stage != Stage::WouldDo);
    let mut in_progress: Vec<OperationRow> = purchases
        .map(|purchase| purchase_row(purchase, now))
        .chain(state.disruptions().values().map(|disruption| disruption_row(disruption, now)))
        .collect();
    in_progress.sort_by_key(|row| row.id);
    in_progress
}

pub(crate) fn stage_of(stage: &Stage) -> &'static str {
    match stage {
        Stage::Proposed => "waiting for approval",
        Stage::Approved => "approved",
        Stage::Ordering => "being ordered",
        Stage::Placed => "being built",
        Stage::Steering { .. } | Stage::Landing { .. } => "taking its pods",
        Stage::WouldDo => "only planned, in a dry run",
    }
}

fn purchase_row(purchase: &Purchase, now: Timestamp) -> OperationRow {
    let buy = &purchase.spec;
    let purpose = match buy.purpose {
        Purpose::Replacement(id) => format!(" for disruption {id}"),
        _ if buy.pods.is_empty() => String::new(),
        _ => format!(" for {}", counted(buy.pods.len(), "pod")),
    };
    OperationRow {
        id: buy.id.0,
        what: format!("provision one {} in {}{purpose}", buy.size, buy.pool),
        stage: stage_of(&purchase.stage).to_owned(),
        age: when::roughly(now - purchase.since),
    }
}

pub(crate) fn step_of(disruption: &Disruption) -> &'static str {
    match disruption.terminations.iter().map(|termination| termination.step).min() {
        _ if !disruption.drain_started && disruption.has_replacements => "waiting for its replacement",
        Some(TerminationStep::Chosen) | None => "chosen",
        Some(TerminationStep::Tainted | TerminationStep::Draining) => "draining",
        Some(TerminationStep::DetachingVolumes) => "waiting for volumes to detach",
        Some(TerminationStep::Drained) => "drained",
        Some(TerminationStep::Rebooting | TerminationStep::Rebooted) => "rebooting",
        Some(_) => "being deleted",
    }
}

fn disruption_row(disruption: &Disruption, now: Timestamp) -> OperationRow {
    let names = some_of(disruption.terminations.iter().map(|termination| termination.candidate.name()));
    let what = match disruption.reason {
        RemoveReason::Reboot => format!("reboot {names}"),
        reason => format!("remove {names} ({reason:?})"),
    };
    OperationRow {
        id: disruption.id.0,
        what,
        stage: step_of(disruption).to_owned(),
        age: when::roughly(now - disruption.since),
    }
}
