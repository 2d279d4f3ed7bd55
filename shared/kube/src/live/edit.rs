//! Edits objects with optimistic concurrency: a write succeeds only if the object is still as it was read.

use std::time::Duration;

use kube::api::{DeleteParams, Patch, Preconditions};
use loadline_retry::Retry;
use loadline_types::{Condition, DeletionCost, Timestamp, keys};
use serde_json::{Value, json};

use crate::{
    client::{ApiClient, ApiError, MANAGER, ObjectPath, cut, parse, unless_gone},
    convert,
};

/// A new node is written to by its kubelet and several controllers at once.
const MAX_CONFLICTS: usize = 10;
/// As much of a condition's message as `convert` reads back.
const CONDITION_BYTES: usize = 2_048;

pub(super) enum Edit {
    None,
    Patch(Value),
    Delete,
}

/// Reads, decides and writes, and starts again if someone else wrote in between.
pub(super) async fn apply(
    client: &ApiClient,
    path: &ObjectPath,
    decide: impl Fn(&Value) -> Edit,
) -> Result<(), ApiError> {
    let mut retry = Retry::new(Duration::from_millis(2), Duration::from_millis(200));
    let mut conflicts = 0;
    loop {
        let Some(object) = client.get(path).await? else {
            return Ok(());
        };
        let object: Value = parse(&object)?;
        let version = object["metadata"]["resourceVersion"].as_str().ok_or(ApiError::Unreadable)?;
        let result = match decide(&object) {
            Edit::None => return Ok(()),
            Edit::Patch(mut patch) => {
                patch["metadata"]["resourceVersion"] = version.into();
                client.patch(path, &Patch::Merge(patch)).await
            }
            Edit::Delete => {
                let unchanged = Preconditions { resource_version: Some(version.to_owned()), uid: None };
                client.delete(path, DeleteParams::default().preconditions(unchanged)).await
            }
        };
        match result {
            Err(fault) if fault.code() == Some(409) && conflicts < MAX_CONFLICTS => conflicts += 1,
            other => return unless_gone(other).map(drop),
        }
        tokio::time::sleep(retry.next_delay()).await;
    }
}

pub(super) fn cordon(node: &Value, until: Timestamp) -> Edit {
    if node["spec"]["unschedulable"] == true {
        return Edit::None;
    }
    Edit::Patch(json!({
        "metadata": { "annotations": { keys::HELD_UNTIL: rfc3339(until) } },
        "spec": { "unschedulable": true },
    }))
}

pub(super) fn taint(node: &Value, until: Timestamp) -> Edit {
    let mut patch = json!({ "metadata": { "annotations": { keys::REMOVING_UNTIL: rfc3339(until) } } });
    if !has_taint(node, keys::REMOVING) {
        let ours = json!({ "key": keys::REMOVING, "effect": "NoSchedule" });
        patch["spec"]["taints"] = items(&node["spec"]["taints"]).iter().cloned().chain([ours]).collect();
    }
    Edit::Patch(patch)
}

pub(super) fn exclude(node: &Value) -> Edit {
    if !has_taint(node, keys::REMOVING) || !node["metadata"]["labels"][keys::EXCLUDE_FROM_BALANCERS].is_null() {
        return Edit::None;
    }
    // Any value excludes the node. This one says whose label it is.
    Edit::Patch(json!({ "metadata": { "labels": { keys::EXCLUDE_FROM_BALANCERS: MANAGER } } }))
}

pub(super) fn deletion_cost(pod: &Value, cost: Option<i32>) -> Edit {
    let annotation = |key: &str| pod["metadata"]["annotations"][key].as_str();
    let (own, cost) = (annotation(keys::OWN_DELETION_COST), cost.map(|cost| cost.to_string()));
    let annotations = match convert::deletion_cost(annotation(keys::DELETION_COST), own) {
        Some(DeletionCost::User(_)) if own.is_some() => json!({ keys::OWN_DELETION_COST: null }),
        Some(DeletionCost::User(_)) => return Edit::None,
        _ if own == cost.as_deref() && annotation(keys::DELETION_COST) == own => return Edit::None,
        _ => json!({ keys::DELETION_COST: cost, keys::OWN_DELETION_COST: cost }),
    };
    Edit::Patch(json!({ "metadata": { "annotations": annotations } }))
}

pub(super) fn soft_taint(node: &Value) -> Edit {
    if has_taint(node, keys::UNNEEDED) {
        return Edit::None;
    }
    let ours = json!({ "key": keys::UNNEEDED, "effect": "PreferNoSchedule" });
    let taints: Value = items(&node["spec"]["taints"]).iter().cloned().chain([ours]).collect();
    Edit::Patch(json!({ "spec": { "taints": taints } }))
}

pub(super) fn untaint(node: &Value) -> Edit {
    let meta = &node["metadata"];
    let mut patch = Value::Null;
    for key in [keys::HELD_UNTIL, keys::REMOVING_UNTIL] {
        if !meta["annotations"][key].is_null() {
            patch["metadata"]["annotations"][key] = Value::Null;
        }
    }
    if !meta["annotations"][keys::HELD_UNTIL].is_null() && !is_cordoned_by_another(node) {
        patch["spec"]["unschedulable"] = Value::Null;
    }
    let ours = [keys::REMOVING, keys::UNNEEDED];
    if ours.iter().any(|key| has_taint(node, key)) {
        let others = items(&node["spec"]["taints"]).iter().filter(|taint| ours.iter().all(|key| taint["key"] != *key));
        patch["spec"]["taints"] = others.cloned().collect();
    }
    if meta["labels"][keys::EXCLUDE_FROM_BALANCERS] == MANAGER {
        patch["metadata"]["labels"][keys::EXCLUDE_FROM_BALANCERS] = Value::Null;
    }
    if patch.is_null() { Edit::None } else { Edit::Patch(patch) }
}

pub(super) fn note_reboot(at: Timestamp) -> Edit {
    Edit::Patch(json!({ "metadata": { "annotations": { keys::REBOOTED: rfc3339(at) } } }))
}

pub(super) fn delete(node: &Value) -> Edit {
    if has_taint(node, keys::REMOVING) { Edit::Delete } else { Edit::None }
}

/// Sets these conditions, by their types, beside the other fields of a status, and leaves others as they are.
pub(super) fn status(object: &Value, mut fields: Value, ours: &[(&str, &Condition)], now: &str) -> Edit {
    let current = &object["status"];
    let (old, mut conditions): (Vec<Value>, Vec<Value>) = items(&current["conditions"])
        .iter()
        .cloned()
        .partition(|condition| ours.iter().any(|(kind, _)| condition["type"] == *kind));
    for (kind, condition) in ours {
        let status = if condition.ready { "True" } else { "False" };
        let same = old.iter().find(|old| old["type"] == *kind && old["status"] == status);
        conditions.push(json!({
            "type": kind,
            "status": status,
            "reason": condition.reason,
            "message": cut(&condition.message, CONDITION_BYTES),
            "observedGeneration": condition.generation,
            "lastTransitionTime": same.and_then(|old| old["lastTransitionTime"].as_str()).unwrap_or(now),
        }));
    }
    fields["conditions"] = conditions.into();
    let same = fields.as_object().is_some_and(|fields| fields.iter().all(|(name, value)| current[name] == *value));
    if same { Edit::None } else { Edit::Patch(json!({ "status": fields })) }
}

fn has_taint(node: &Value, key: &str) -> bool {
    items(&node["spec"]["taints"]).iter().any(|taint| taint["key"] == key)
}

/// loadline's annotation survives if someone uncordons the node and cordons it again. `managedFields` says who set the
/// cordon last.
fn is_cordoned_by_another(node: &Value) -> bool {
    let owns_cordon = |entry: &&Value| !entry["fieldsV1"]["f:spec"]["f:unschedulable"].is_null();
    items(&node["metadata"]["managedFields"]).iter().filter(owns_cordon).any(|entry| entry["manager"] != MANAGER)
}

pub(super) fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

fn rfc3339(time: Timestamp) -> String {
    let nearest = if time.0 < 0 { jiff::Timestamp::UNIX_EPOCH } else { jiff::Timestamp::MAX };
    jiff::Timestamp::from_millisecond(time.0).unwrap_or(nearest).to_string()
}
