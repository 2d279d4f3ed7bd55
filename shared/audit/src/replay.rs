//! `loadline replay`: checks each cluster's hash chain, and makes its decisions again.

use std::{collections::BTreeMap, sync::Arc};

use anyhow::Result;
use loadline_journal::{Cause, Difference, Replay, Report};
use loadline_runtime::logics;
use loadline_state::{Event, Role};
use serde_json::{Value, json};

use crate::{Journal, json::event_json, when::Range};

/// Returns the report, and which messages are changed, missing or out of order.
pub async fn replay(mut journal: Journal, range: Range) -> Result<(Report, Vec<String>)> {
    journal.verifies = true;
    let times = range.times()?;
    let mut reading = journal.read(range.start()).await?;
    let mut replay = Replay::from(&logics(), reading.take_state(), times.clone());
    let mut unrecorded =
        reading.starting_state.checkpoint.take().map(|checkpoint| (checkpoint.seq, checkpoint.sha256()));
    while let Some(record) = reading.next().await? {
        if record.now > *times.end() && unrecorded.is_none() {
            break;
        }
        if let ([Event::Checkpoint { seq, sha256, .. }], Role::QuotaGate) = (&record.events[..], record.role)
            && unrecorded.take_if(|(wanted, _)| wanted == seq).is_some_and(|(_, found)| found != *sha256)
        {
            let by = record.seq;
            reading.fault(format!("the checkpoint of message {seq} was changed: its SHA-256 is not the one in {by}"));
        }
        // From a state that the services never had, every decision would differ.
        if !reading.starting_state.gap {
            replay.read(Arc::new(record));
        }
    }
    if let Some((seq, _)) = unrecorded {
        reading.fault(format!("no message records the checkpoint of message {seq}"));
    }
    Ok((Report { damaged: !reading.faults.is_empty(), ..replay.finish().0 }, reading.faults))
}

pub fn as_json(cluster: &str, report: &Report, faults: &[String]) -> Value {
    let shown = |event: Option<&Event>| event.and_then(|event| event_json(event).ok()).unwrap_or_default();
    let difference = |difference: &Difference| {
        let Difference { seq, role, now, cause } = difference;
        let mut entry =
            json!({ "seq": seq, "service": role.name(), "time": now.to_string(), "text": difference.to_string() });
        if let Cause::Decided { recorded, replayed } = cause {
            entry["recorded"] = shown(recorded.as_deref());
            entry["replayed"] = shown(replayed.as_deref());
        }
        entry
    };
    let by_service: BTreeMap<_, _> = report.by_service.iter().map(|(role, count)| (role.name(), count)).collect();
    json!({
        "cluster": cluster,
        "messages": report.messages,
        "decisions": report.decisions,
        "decisionsByService": by_service,
        "otherLogic": report.other_logic,
        "beforeCheckpoint": report.before_start,
        "differences": report.differences.iter().map(difference).collect::<Vec<_>>(),
        "moreDifferences": report.more_differences,
        "damage": faults,
    })
}
