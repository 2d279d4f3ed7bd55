//! Statuses and marks: as they are written, and the hashes by which a needless write is avoided.

use loadline_state::replicas::{AutoscalerId, Finding, MemberCapacity, Recommendation, Status};
use loadline_types::{Resources, Timestamp, digest};
use serde_json::{Map, Value, json};

use super::{annotation, instant, items, label, number, text, thousandths, without_nulls};
use crate::{keys, pending_effects::MemberStatus};

pub(crate) fn marks_digest(centralized: bool, reasons: &str) -> u64 {
    digest(&(centralized, reasons))
}

/// The hash of what an autoscaler of this kind shows.
pub(crate) fn shown(kind: &str, object: &Value) -> u64 {
    if kind != AutoscalerId::OURS {
        let reasons = annotation(object, keys::NOT_WORKING).unwrap_or_default();
        return marks_digest(label(object, keys::CENTRALIZED).is_some(), reasons);
    }
    let status = &object["status"];
    let count = |value: &Value| (!value.is_null()).then(|| number(value));
    let bid = |bid: &Value| Recommendation {
        name: text(&bid["name"]).to_owned(),
        replicas: count(&bid["replicas"]),
        until: instant(&bid["until"]),
        error: bid["error"].as_str().map(str::to_owned),
    };
    let share = |share: &Value| (text(&share["name"]).to_owned(), number(&share["replicas"]));
    digest(&Status {
        generation: status["observedGeneration"].as_i64().unwrap_or(0),
        current: count(&status["currentReplicas"]),
        desired: count(&status["desiredReplicas"]),
        provider: status["provider"].as_str().map(str::to_owned),
        bids: items(&status["providers"]).iter().map(bid).collect(),
        clusters: items(&status["clusters"]).iter().map(share).collect(),
        unplaced: number(&status["unplaced"]),
        conditions: items(&status["conditions"]).iter().map(finding).collect(),
    })
}

fn finding(condition: &Value) -> Finding {
    let part = |field: &str| text(&condition[field]).to_owned();
    Finding {
        kind: part("type"),
        holds: condition["status"] == "True",
        reason: part("reason"),
        message: part("message"),
    }
}

fn condition(finding: &Finding, object: &Value, now: Timestamp) -> Value {
    let status = if finding.holds { "True" } else { "False" };
    let mut before = items(&object["status"]["conditions"]).iter();
    let since = before.find(|old| old["type"] == *finding.kind && old["status"] == status);
    json!({
        "type": finding.kind, "status": status, "reason": finding.reason, "message": finding.message,
        "lastTransitionTime": since.map_or_else(|| now.to_string().into(), |old| old["lastTransitionTime"].clone()),
    })
}

pub(crate) fn status(status: &Status, object: &Value, now: Timestamp) -> Value {
    let bids = status.bids.iter().map(|bid| {
        json!({ "name": bid.name, "replicas": bid.replicas, "until": bid.until.map(|at| at.to_string()), "error": bid.error })
    });
    let shares: Vec<Value> =
        status.clusters.iter().map(|(name, count)| json!({ "name": name, "replicas": count })).collect();
    without_nulls(json!({
        "observedGeneration": status.generation,
        "currentReplicas": status.current,
        "desiredReplicas": status.desired,
        "provider": status.provider,
        "providers": bids.collect::<Vec<_>>(),
        "unplaced": (!shares.is_empty()).then_some(status.unplaced),
        "clusters": (!shares.is_empty()).then_some(shares),
        "conditions": status.conditions.iter().map(|finding| condition(finding, object, now)).collect::<Vec<_>>(),
    }))
}

pub(super) fn member_shown(object: &Value) -> u64 {
    let status = &object["status"];
    let resources = |amounts: &Value| -> Resources {
        let amount =
            |name: &str, value| if name == Resources::CPU { thousandths(value) } else { text(value).parse().ok() };
        amounts
            .as_object()
            .into_iter()
            .flatten()
            .map(|(name, value)| (name, amount(name, value).unwrap_or(0)))
            .collect()
    };
    let room =
        MemberCapacity { allocatable: resources(&status["allocatable"]), available: resources(&status["available"]) };
    let room = (!status["allocatable"].is_null()).then_some(room);
    MemberStatus { ready: finding(&status["conditions"][0]), room, held: false }.digest()
}

pub(crate) fn member_status(member_status: &MemberStatus, object: &Value, now: Timestamp) -> Value {
    let amounts = |resources: &Resources| -> Map<String, Value> {
        let unit = |name: &str| if name == Resources::CPU { "m" } else { "" };
        resources.iter().map(|(name, amount)| (name.to_owned(), format!("{amount}{}", unit(name)).into())).collect()
    };
    without_nulls(json!({
        "conditions": [condition(&member_status.ready, object, now)],
        "allocatable": member_status.room.as_ref().map(|room| amounts(&room.allocatable)),
        "available": member_status.room.as_ref().map(|room| amounts(&room.available)),
    }))
}
