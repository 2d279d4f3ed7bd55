//! Converts Kubernetes objects to the journal's types, and plans to objects. No object's body is stored in the journal.

mod autoscaler;
mod copy;
mod demand;
mod federation;
mod metrics;
mod selector;
mod status;

use loadline_types::{Key, Timestamp};
use serde_json::Value;

pub use self::{
    autoscaler::{autoscaler, cron_rules, portrait},
    federation::{federated_workload, policy},
    metrics::metrics,
};
pub(crate) use self::{
    autoscaler::{central_autoscaler_for, portrait_for, portrait_status},
    copy::{copy_of, digest, made_from},
    demand::demand,
    federation::{member, pause},
    metrics::milli_value,
    selector::parse as parse_selector,
    status::{annotations_digest, member_status, status, status_digest},
};

pub(crate) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub(crate) fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

pub(crate) fn number(value: &Value) -> u32 {
    crate::rules::clamp_count(value.as_i64().unwrap_or(0))
}

pub(crate) fn instant(value: &Value) -> Option<Timestamp> {
    text(value).parse::<jiff::Timestamp>().ok().map(Timestamp::from)
}

pub(crate) fn key(object: &Value) -> Key {
    Key::new(text(&object["metadata"]["namespace"]), text(&object["metadata"]["name"]))
}

pub(crate) fn label<'a>(object: &'a Value, key: &str) -> Option<&'a str> {
    object["metadata"]["labels"][key].as_str().filter(|value| !value.is_empty())
}

fn annotation<'a>(object: &'a Value, key: &str) -> Option<&'a str> {
    object["metadata"]["annotations"][key].as_str()
}

pub(crate) fn is_deleting(object: &Value) -> bool {
    !object["metadata"]["deletionTimestamp"].is_null()
}

/// The owner reference of an object's controller, or null.
pub(crate) fn controller(object: &Value) -> &Value {
    let mut owners = items(&object["metadata"]["ownerReferences"]).iter();
    owners.find(|owner| owner["controller"] == true).unwrap_or(&Value::Null)
}

/// Cuts external text to the length that an event may store.
pub(crate) fn truncated(text: &str) -> String {
    text[..text.floor_char_boundary(400)].to_owned()
}

/// A hash that does not depend on the order of keys.
fn digest_of(mut value: Value) -> u64 {
    value.sort_all_objects();
    loadline_types::digest(&value)
}

fn without_nulls(mut value: Value) -> Value {
    match &mut value {
        Value::Object(fields) => {
            fields.retain(|_, field| !field.is_null());
            fields.values_mut().for_each(|field| *field = without_nulls(field.take()));
        }
        Value::Array(items) => items.iter_mut().for_each(|item| *item = without_nulls(item.take())),
        _ => {}
    }
    value
}
