//! From Kubernetes objects to the journal's facts, and from plans to objects. No object's body enters a fact.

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
    federation::{blueprint, policy},
    metrics::metrics,
};
pub(crate) use self::{
    autoscaler::{central_twin, portrait_for},
    copy::{copy_of, digest, made_from},
    demand::demand,
    federation::{member, pause},
    metrics::thousandths,
    selector::parse as parse_selector,
    status::{marks_digest, member_status, shown, status},
};

pub(crate) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub(crate) fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

pub(crate) fn number(value: &Value) -> u32 {
    crate::rules::count(value.as_i64().unwrap_or(0))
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

/// Its controller's owner reference, or null.
pub(crate) fn controller(object: &Value) -> &Value {
    let mut owners = items(&object["metadata"]["ownerReferences"]).iter();
    owners.find(|owner| owner["controller"] == true).unwrap_or(&Value::Null)
}

/// Text of any length from outside, cut to what a fact may hold.
pub(crate) fn clipped(text: &str) -> String {
    text[..text.floor_char_boundary(400)].to_owned()
}

/// A hash that does not depend on the order of keys.
fn digest_of(value: &Value) -> u64 {
    let mut sorted = value.clone();
    sorted.sort_all_objects();
    loadline_types::digest(&sorted)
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
