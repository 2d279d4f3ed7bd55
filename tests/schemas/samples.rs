//! What follows from a schema: a sample of each kind of value, and a list of every field.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::describe::{Definitions, items, referred_name};

/// Each variant of an enum, with the schema of its data if it has any.
pub(crate) fn variants(schema: &Value) -> Vec<(&str, Option<&Value>)> {
    let mut variants = Vec::new();
    for form in schema.get("oneOf").map_or(std::slice::from_ref(schema), items) {
        variants.extend(items(&form["enum"]).iter().map(|name| (name.as_str().unwrap(), None)));
        let tagged = form["properties"].as_object().filter(|_| form["additionalProperties"] == false);
        variants.extend(tagged.into_iter().flatten().map(|(name, data)| (name.as_str(), Some(data))));
    }
    variants
}

/// A value with every field filled in.
fn sample(schema: &Value, all: &Definitions) -> Value {
    let of = |schema: &Value| sample(schema, all);
    if let Some(inner) = referred_name(schema).map(|name| &all[name]).or(items(&schema["anyOf"]).first()) {
        return of(inner);
    }
    if let Some((name, data)) = variants(schema).pop() {
        return data.map_or(name.into(), |data| json!({ name: of(data) }));
    }
    match (schema["type"].as_str().unwrap(), &schema["properties"], &schema["items"]) {
        ("object", Value::Object(fields), _) => fields.iter().map(|(name, field)| (name, of(field))).collect(),
        ("object", ..) => json!({ "a/b": of(&schema["additionalProperties"]) }),
        ("array", _, Value::Array(parts)) => parts.iter().map(of).collect(),
        ("array", _, item) => json!([of(item)]),
        ("string", ..) => "a/b".into(),
        ("boolean", ..) => true.into(),
        _ => 7.into(),
    }
}

/// A sample of each variant of an enum, and of each variant of those enums with data that a variant merely wraps.
pub(crate) fn of_each_kind(name: &str, all: &Definitions) -> Vec<(String, Value)> {
    let mut samples = Vec::new();
    for (variant, data) in variants(&all[name]) {
        let has_kinds = |name: &&str| variants(&all[*name]).iter().any(|(_, data)| data.is_some());
        match data.and_then(referred_name).filter(has_kinds) {
            Some(family) => {
                let wrap = |(kind, inner): (String, Value)| (format!("{variant}.{kind}"), json!({ variant: inner }));
                samples.extend(of_each_kind(family, all).into_iter().map(wrap));
            }
            None => samples
                .push((variant.to_owned(), data.map_or(variant.into(), |it| json!({ variant: sample(it, all) })))),
        }
    }
    samples
}

/// The path and the type of every value in `schema`. The names of types are not stored, and so are left out.
pub(crate) fn leaves(path: &str, schema: &Value, all: &Definitions, found: &mut BTreeSet<String>) {
    if let Some(inner) = referred_name(schema).map(|name| &all[name]).or(items(&schema["anyOf"]).first()) {
        return leaves(path, inner, all, found);
    }
    let mut parts: Vec<(String, Option<&Value>)> =
        variants(schema).into_iter().map(|(name, data)| (format!("::{name}"), data)).collect();
    if parts.is_empty() {
        let fields = schema["properties"].as_object().into_iter().flatten();
        parts.extend(fields.map(|(name, field)| (format!(".{name}"), Some(field))));
        parts.extend(items(&schema["items"]).iter().enumerate().map(|(at, part)| (format!(".{at}"), Some(part))));
        let entries = [&schema["items"], &schema["additionalProperties"]].into_iter().filter(|it| it.is_object());
        parts.extend(entries.map(|entry| ("[]".to_owned(), Some(entry))));
    }
    if parts.is_empty() {
        found.insert(format!("{path}: {}", schema["type"].as_str().unwrap()));
    }
    for (step, part) in parts {
        match part {
            Some(part) => leaves(&format!("{path}{step}"), part, all, found),
            None => drop(found.insert(format!("{path}{step}"))),
        }
    }
}
