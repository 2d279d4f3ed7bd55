//! The documents of `schemas/` that describe messages. They are of draft 7, which AsyncAPI builds on.

use loadline_demand::{EVENT_TYPE, FIELDS};
use loadline_state::{
    Basis, Event, Periods, Role,
    demand::{RefusalReason, Status},
};
use loadline_types::{TaintEffect, WaitReason, demand::DemandLimits};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

use crate::{
    describe::{self, reference},
    samples,
};

fn document(title: &str, description: &str, mut schema: Value) -> Value {
    schema["$schema"] = "http://json-schema.org/draft-07/schema#".into();
    (schema["title"], schema["description"]) = (title.into(), description.into());
    schema
}

/// In the order of their declaration.
fn variants<T: JsonSchema + DeserializeOwned + Ord>() -> Vec<String> {
    let definitions = describe::definitions::<T>();
    let names = samples::variants(&definitions[T::schema_name().as_ref()]).into_iter();
    let mut names: Vec<String> = names.map(|(name, _)| name.to_owned()).collect();
    names.sort_by_key(|name| serde_json::from_value::<T>(name.as_str().into()).unwrap());
    names
}

pub(super) fn journal() -> Value {
    let (event, basis, mut definitions) = (reference("Event"), reference("Basis"), describe::definitions::<Event>());
    definitions.extend(describe::definitions::<Basis>());
    // The one published name that no attribute can give.
    let definitions = Value::from(definitions).to_string().replace("Result_of_uint32_or_string", "Resultu32String");
    let definitions: Value = serde_json::from_str(&definitions).unwrap();
    let count = json!({ "type": "integer", "minimum": 0 });
    let text = json!({ "type": "string" });
    let link = json!({
        "type": "object",
        "properties": { "epoch": count, "n": count, "writer": text, "prev": count, "prev_sha256": text, "expired": count },
        "required": ["epoch", "n", "writer", "prev", "prev_sha256"],
    });
    let schema = json!({
        "type": "object",
        "properties": {
            "format": count, "reader": count, "link": link, "basis": basis,
            "now": { "type": "integer", "description": "Milliseconds since the Unix epoch." },
            "events": { "type": "array", "items": event },
        },
        "required": ["format", "reader", "link", "now", "events"],
        "definitions": definitions,
    });
    document("A message of the journal", "It is stored as MessagePack. `definitions/Event` has every event.", schema)
}

pub(super) fn configuration() -> Value {
    let mut definitions = describe::definitions::<loadline_runtime::config::File>();
    // An unknown key is an error.
    let records = definitions.values_mut().filter(|schema| schema["properties"].is_object());
    records.for_each(|schema| schema["additionalProperties"] = false.into());
    let period = |(key, meaning): &(&str, &str)| {
        let usual = Periods::default().by_key(key).map(|period| period.to_string());
        ((*key).to_owned(), json!({ "type": "string", "description": meaning.trim(), "default": usual }))
    };
    let mut schema = definitions.remove("File").unwrap();
    let periods: Map<_, _> = Periods::KEYS.iter().map(period).collect();
    schema["properties"]["periods"] =
        json!({ "type": ["object", "null"], "properties": periods, "additionalProperties": false });
    schema["definitions"] = definitions.into();
    document(
        "loadline.yaml",
        "The configuration of the services. docs/reference/configuration.md explains each key.",
        schema,
    )
}

pub(super) fn demand() -> Value {
    let limits = DemandLimits::default();
    let map = |values: Value| json!({ "type": "object", "maxProperties": 64, "additionalProperties": values });
    let list = |items: Value| json!({ "type": "array", "maxItems": 64, "items": items });
    let closed =
        |properties: Value| json!({ "type": "object", "properties": properties, "additionalProperties": false });
    let (text, time) = (json!({ "type": "string" }), json!({ "type": "string", "format": "date-time" }));
    let operator = json!({ "enum": ["In", "NotIn", "Exists", "DoesNotExist"] });
    let mut rule = closed(json!({ "key": text, "operator": operator, "values": list(text.clone()) }));
    rule["required"] = json!(["key", "operator"]);
    let toleration = closed(json!({
        "key": text, "value": text, "operator": { "enum": ["Equal", "Exists", ""] },
        "effect": { "enum": ([variants::<TaintEffect>(), vec![String::new()]].concat()) },
        "tolerationSeconds": { "type": "integer" },
    }));
    let field = |name: &str| match name {
        "id" => (
            json!({ "type": "string", "minLength": 1, "maxLength": 300 }),
            "The same `id` in a namespace replaces the demand.".into(),
        ),
        "count" => (
            json!({ "type": "integer", "minimum": 0 }),
            format!("How many pods, by default up to {}. 0 withdraws the demand.", limits.max_count),
        ),
        "requests" => (
            map(json!({ "type": ["string", "number"], "minimum": 0, "pattern": "^[0-9.]" })),
            "What each pod requests, as Kubernetes quantities.".into(),
        ),
        "selector" => {
            let long = closed(json!({ "matchLabels": map(text.clone()), "matchExpressions": list(rule.clone()) }));
            (
                json!({ "anyOf": [map(text.clone()), long] }),
                "The pods of the namespace that count toward `count`.".into(),
            )
        }
        "nodeSelector" => (map(text.clone()), "The labels that the nodes must have.".into()),
        "tolerations" => (list(toleration.clone()), "As in a pod.".into()),
        "revision" => {
            (json!({ "type": "integer", "minimum": 0 }), "Only a higher one replaces a demand that has one.".into())
        }
        "from" => (time.clone(), "When the room must be ready. By default, now.".into()),
        "until" => (time.clone(), format!("When it is given up, by default up to {} from now.", limits.max_duration)),
        "ttl" => (
            json!({ "type": ["string", "number"] }),
            "In place of `until`: the time after `from`, such as `90m`, or in seconds.".into(),
        ),
        other => panic!("the field {other} has no schema"),
    };
    let described = |name: &str| {
        let (mut schema, description): (Value, String) = field(name);
        schema["description"] = description.into();
        (name.to_owned(), schema)
    };
    let mut schema = closed(FIELDS.into_iter().map(described).collect::<Map<_, _>>().into());
    schema["required"] = json!(["id", "count"]);
    schema["anyOf"] = json!([
        { "properties": { "count": { "const": 0 } } },
        { "required": ["requests"], "oneOf": [{ "required": ["until"] }, { "required": ["ttl"] }] },
    ]);
    document(
        "A demand",
        &format!("Room for pods that do not exist yet, in up to {} bytes.", DemandLimits::MESSAGE_BYTES),
        schema,
    )
}

pub(super) fn cloud_event() -> Value {
    let (mut data, text) = (demand(), json!({ "type": "string", "minLength": 1, "maxLength": 1_024 }));
    data.as_object_mut().unwrap().remove("$schema");
    let schema = json!({
        "type": "object",
        "properties": {
            "specversion": { "const": "1.0" }, "type": { "const": EVENT_TYPE }, "source": text, "id": text,
            "data": data, "data_base64": { "type": "string", "contentEncoding": "base64" },
        },
        "required": ["specversion", "type", "source", "id"],
        "oneOf": [{ "required": ["data"] }, { "required": ["data_base64"] }],
    });
    document("A demand in a structured CloudEvent", "One with a known `source` and `id` changes nothing.", schema)
}

pub(super) fn answer() -> Value {
    let text = |description: &str| json!({ "type": "string", "description": description });
    let reasons: std::collections::BTreeSet<_> =
        variants::<RefusalReason>().into_iter().chain(variants::<WaitReason>()).collect();
    let schema = json!({
        "type": "object",
        "properties": {
            "id": text("The demand's. Missing only if the message had none that could be read."),
            "status": { "type": "string", "enum": variants::<Status>() },
            "sequence": { "type": "integer", "minimum": 1, "description": "Of the message, as JetStream's ack gives it." },
            "revision": { "type": "integer", "minimum": 0 },
            "eventId": text("The CloudEvent's `id`, in the first answer to one."),
            "reason": { "type": "string", "enum": reasons, "description": "Why it is refused or held up. More may be added." },
            "field": text("The field that was refused, such as `requests.cpu`."),
            "detail": text("A sentence for people."),
        },
        "required": ["status", "sequence"],
    });
    document("An answer to a demand", "A message gets Accepted, Withdrawn or Refused, and then each change.", schema)
}

fn refer(to: impl Into<String>) -> Value {
    json!({ "$ref": to.into() })
}

/// Seen from loadline: it receives demands, and sends the rest.
pub(super) fn async_api() -> Value {
    let message = |summary: &str, media: &str, file: &str| json!({ "summary": summary, "contentType": media, "payload": refer(format!("./{file}.schema.json")) });
    let mut messages = json!({
        "demand": message("A demand in JSON.", "application/json", "demand"),
        "packedDemand": message("A demand in MessagePack.", "application/msgpack", "demand"),
        "structuredDemand": message("A demand in a structured CloudEvent.", "application/cloudevents+json", "demand-cloudevent"),
        "binaryDemand": message("A demand in a binary CloudEvent. Its body may be MessagePack too.", "application/json", "demand"),
        "answer": message("How a demand stands.", "application/json", "answer"),
        "record": message("A batch of facts, or one decision.", "application/msgpack", "journal"),
    });
    let text = json!({ "type": "string" });
    messages["binaryDemand"]["headers"] = json!({
        "type": "object",
        "properties": { "ce-specversion": { "const": "1.0" }, "ce-type": { "const": EVENT_TYPE }, "ce-source": text, "ce-id": text },
        "required": ["ce-specversion", "ce-type", "ce-source", "ce-id"],
    });
    messages["record"]["headers"] = json!({ "type": "object", "properties": { "traceparent": text } });

    let namespace = ("namespace", json!({ "description": "The Kubernetes namespace that the pods will be in." }));
    let subject = ("subject", json!({ "description": "One for each service.", "enum": Role::ALL.map(Role::subject) }));
    let demands = &["demand", "packedDemand", "structuredDemand", "binaryDemand"][..];
    let (mut channels, mut operations) = (Map::new(), Map::new());
    for (name, token, (parameter, about), kinds, action, stored) in [
        ("inbox", "inbox", namespace.clone(), demands, "receive", true),
        ("answers", "demands", namespace, &["answer"], "send", false),
        ("journal", "v1", subject, &["record"], "send", true),
    ] {
        let own = kinds.iter().map(|kind| ((*kind).to_owned(), refer(format!("#/components/messages/{kind}"))));
        let mut channel = json!({
            "address": format!("loadline.{token}.{{cluster}}.{{{parameter}}}"),
            "parameters": { "cluster": { "description": "Its name in loadline.yaml." }, parameter: about },
            "messages": own.collect::<Map<_, _>>(),
        });
        if stored {
            channel["x-jetstream-stream"] = format!("loadline_{name}_{{cluster}}").into();
        }
        channels.insert(name.to_owned(), channel);
        operations.insert(name.to_owned(), json!({ "action": action, "channel": refer(format!("#/channels/{name}")) }));
    }
    json!({
        "asyncapi": "3.0.0",
        "id": "urn:loadline",
        "info": {
            "title": "loadline",
            "version": "1",
            "description": "Demand events, their answers, and the journal of a Kubernetes autoscaler.",
            "license": { "name": "Apache-2.0" },
        },
        "servers": { "nats": { "host": "nats:4222", "protocol": "nats", "description": "With JetStream, 2.10.27 or later." } },
        "defaultContentType": "application/json",
        "channels": channels,
        "operations": operations,
        "components": { "messages": messages },
    })
}
