//! Builds statuses, and the digests of statuses and annotations by which needless writes are avoided.

use loadline_state::replicas::{AutoscalerId, MemberCapacity, Recommendation, Status, StatusCondition};
use loadline_types::{Resources, Timestamp, digest};
use serde_json::{Map, Value, json};

use super::{annotation, instant, items, label, milli_value, number, text, without_nulls};
use crate::{keys, pending_effects::MemberStatus};

pub(crate) fn annotations_digest(centralized: bool, reasons: &str) -> u64 {
    digest(&(centralized, reasons))
}

/// The digest of an autoscaler's status or, for a kind that another controller runs, of our label and annotation.
pub(crate) fn status_digest(kind: &str, object: &Value) -> u64 {
    if kind != AutoscalerId::OURS {
        let reasons = annotation(object, keys::NOT_WORKING).unwrap_or_default();
        return annotations_digest(label(object, keys::CENTRALIZED).is_some(), reasons);
    }
    let status = &object["status"];
    let count = |value: &Value| (!value.is_null()).then(|| number(value));
    let recommendation = |recommendation: &Value| Recommendation {
        name: text(&recommendation["name"]).to_owned(),
        replicas: count(&recommendation["replicas"]),
        until: instant(&recommendation["until"]),
        error: recommendation["error"].as_str().map(str::to_owned),
    };
    let share = |share: &Value| (text(&share["name"]).to_owned(), number(&share["replicas"]));
    digest(&Status {
        generation: status["observedGeneration"].as_i64().unwrap_or(0),
        current: count(&status["currentReplicas"]),
        ready: count(&status["readyReplicas"]),
        desired: count(&status["desiredReplicas"]),
        provider: status["provider"].as_str().map(str::to_owned),
        recommendations: items(&status["providers"]).iter().map(recommendation).collect(),
        clusters: items(&status["clusters"]).iter().map(share).collect(),
        unplaced: number(&status["unplaced"]),
        conditions: items(&status["conditions"]).iter().map(parse_condition).collect(),
    })
}

fn parse_condition(condition: &Value) -> StatusCondition {
    let part = |field: &str| text(&condition[field]).to_owned();
    StatusCondition {
        kind: part("type"),
        holds: condition["status"] == "True",
        reason: part("reason"),
        message: part("message"),
    }
}

fn condition_json(condition: &StatusCondition, object: &Value, now: Timestamp) -> Value {
    let status = if condition.holds { "True" } else { "False" };
    let mut before = items(&object["status"]["conditions"]).iter();
    let since = before.find(|old| old["type"] == *condition.kind && old["status"] == status);
    json!({
        "type": condition.kind, "status": status, "reason": condition.reason, "message": condition.message,
        "lastTransitionTime": since.map_or_else(|| now.to_string().into(), |old| old["lastTransitionTime"].clone()),
    })
}

pub(crate) fn status(status: &Status, object: &Value, now: Timestamp) -> Value {
    let recommendations = status.recommendations.iter().map(|recommendation| {
        json!({ "name": recommendation.name, "replicas": recommendation.replicas, "until": recommendation.until.map(|at| at.to_string()), "error": recommendation.error })
    });
    let shares: Vec<Value> =
        status.clusters.iter().map(|(name, count)| json!({ "name": name, "replicas": count })).collect();
    without_nulls(json!({
        "observedGeneration": status.generation,
        "currentReplicas": status.current,
        "readyReplicas": status.ready,
        "desiredReplicas": status.desired,
        "provider": status.provider,
        "providers": recommendations.collect::<Vec<_>>(),
        "unplaced": (!shares.is_empty()).then_some(status.unplaced),
        "clusters": (!shares.is_empty()).then_some(shares),
        "conditions": status.conditions.iter().map(|condition| condition_json(condition, object, now)).collect::<Vec<_>>(),
    }))
}

pub(super) fn member_status_digest(object: &Value) -> u64 {
    let status = &object["status"];
    let resources = |amounts: &Value| -> Resources {
        let amount =
            |name: &str, value| if name == Resources::CPU { milli_value(value) } else { text(value).parse().ok() };
        amounts
            .as_object()
            .into_iter()
            .flatten()
            .map(|(name, value)| (name, amount(name, value).unwrap_or(0)))
            .collect()
    };
    let capacity =
        MemberCapacity { allocatable: resources(&status["allocatable"]), available: resources(&status["available"]) };
    let capacity = (!status["allocatable"].is_null()).then_some(capacity);
    MemberStatus { ready: parse_condition(&status["conditions"][0]), capacity, needs_finalizer: false }.digest()
}

pub(crate) fn member_status(member_status: &MemberStatus, object: &Value, now: Timestamp) -> Value {
    let amounts = |resources: &Resources| -> Map<String, Value> {
        let unit = |name: &str| if name == Resources::CPU { "m" } else { "" };
        resources.iter().map(|(name, amount)| (name.to_owned(), format!("{amount}{}", unit(name)).into())).collect()
    };
    without_nulls(json!({
        "conditions": [condition_json(&member_status.ready, object, now)],
        "allocatable": member_status.capacity.as_ref().map(|capacity| amounts(&capacity.allocatable)),
        "available": member_status.capacity.as_ref().map(|capacity| amounts(&capacity.available)),
    }))
}
