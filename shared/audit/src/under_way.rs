//! The scale-ups and disruptions that are in progress.

use loadline_state::{Disruption, Purchase, Purpose, Stage, State, TerminationStep};
use loadline_types::{RemoveReason, Timestamp, counted};
use serde::Serialize;

use crate::{text::some_of, when};

#[derive(Serialize)]
pub(crate) struct Work {
    pub(crate) id: u64,
    pub(crate) what: String,
    pub(crate) stage: String,
    pub(crate) age: String,
}

/// The oldest first.
pub(crate) fn under_way(state: &State, now: Timestamp) -> Vec<Work> {
    let purchases = state.purchases().values().filter(|purchase| purchase.stage != Stage::WouldDo);
    let mut under_way: Vec<Work> = purchases
        .map(|purchase| buying(purchase, now))
        .chain(state.disruptions().values().map(|one| moving(one, now)))
        .collect();
    under_way.sort_by_key(|work| work.id);
    under_way
}

pub(crate) fn stage_of(stage: &Stage) -> &'static str {
    match stage {
        Stage::Proposed => "waiting for approval",
        Stage::Approved => "approved",
        Stage::Ordering => "being ordered",
        Stage::Placed => "being built",
        Stage::Steering { .. } | Stage::Landing { .. } => "taking its pods",
        Stage::WouldDo => "only rehearsed, in a dry run",
    }
}

fn buying(purchase: &Purchase, now: Timestamp) -> Work {
    let buy = &purchase.buy;
    let purpose = match buy.purpose {
        Purpose::Replacement(id) => format!(" for move {id}"),
        _ if buy.pods.is_empty() => String::new(),
        _ => format!(" for {}", counted(buy.pods.len(), "pod")),
    };
    Work {
        id: buy.id.0,
        what: format!("buy one {} in {}{purpose}", buy.size, buy.pool),
        stage: stage_of(&purchase.stage).to_owned(),
        age: when::roughly(now - purchase.since),
    }
}

pub(crate) fn step_of(one: &Disruption) -> &'static str {
    match one.terminations.iter().map(|termination| termination.step).min() {
        _ if !one.started && one.replaces => "waiting for its replacement",
        Some(TerminationStep::Chosen) | None => "chosen",
        Some(TerminationStep::Tainted | TerminationStep::Draining) => "draining",
        Some(TerminationStep::Emptied) => "waiting for volumes to detach",
        Some(TerminationStep::Drained) => "drained",
        Some(TerminationStep::Rebooting | TerminationStep::Rebooted) => "rebooting",
        Some(_) => "being deleted",
    }
}

fn moving(one: &Disruption, now: Timestamp) -> Work {
    let names = some_of(one.terminations.iter().map(|termination| termination.candidate.name()));
    let what = match one.reason {
        RemoveReason::Reboot => format!("reboot {names}"),
        reason => format!("give back {names} ({reason:?})"),
    };
    Work { id: one.id.0, what, stage: step_of(one).to_owned(), age: when::roughly(now - one.since) }
}
