//! Puts what schemars derives into the plain form that `schemas/` is published in.
//!
//! Doc comments and the order of variants are the code's own affair, so neither may change a published file.

use schemars::{JsonSchema, generate::SchemaSettings};
use serde_json::{Map, Value, json};

pub(crate) type Definitions = Map<String, Value>;

pub(crate) fn reference(name: &str) -> Value {
    json!({ "$ref": format!("#/definitions/{name}") })
}

pub(crate) fn referred_name(schema: &Value) -> Option<&str> {
    schema["$ref"].as_str()?.rsplit('/').next()
}

/// The definitions of `T` and of all the structs and enums in it.
pub(crate) fn definitions<T: JsonSchema>() -> Definitions {
    let mut generator = SchemaSettings::draft07().into_generator();
    generator.subschema_for::<T>();
    let derived = generator.take_definitions(true);
    let mut plain = Definitions::new();
    for (name, schema) in derived.iter().filter(|(_, schema)| is_named(schema)) {
        let schema =
            if is_enum(schema) { enumeration(name, schema, &derived, &mut plain) } else { field(schema, &derived) };
        plain.insert(name.clone(), schema);
    }
    plain
}

fn is_enum(schema: &Value) -> bool {
    schema["oneOf"].is_array() || schema["enum"].is_array()
}

/// A wrapper is written out wherever it is used.
fn is_named(schema: &Value) -> bool {
    is_enum(schema) || schema["properties"].is_object()
}

pub(crate) fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

fn sorted(mut names: Vec<Value>) -> Value {
    names.sort_by_key(Value::to_string);
    names.into()
}

/// The variants without data come first. Each variant with named fields gets a definition of its own.
fn enumeration(name: &str, schema: &Value, derived: &Definitions, plain: &mut Definitions) -> Value {
    let (mut bare, mut with_data) = (items(&schema["enum"]).to_vec(), Vec::new());
    for form in items(&schema["oneOf"]) {
        bare.extend(items(&form["enum"]).iter().chain(form.get("const")).cloned());
        with_data.extend(form["properties"].as_object().into_iter().flatten());
    }
    with_data.sort_by_key(|(variant, _)| *variant);
    let mut forms = Vec::from_iter((!bare.is_empty()).then(|| json!({ "type": "string", "enum": sorted(bare) })));
    for (variant, data) in with_data {
        let mut data = field(data, derived);
        if data["properties"].is_object() {
            let name = format!("{name}.{variant}");
            plain.insert(name.clone(), std::mem::replace(&mut data, reference(&name)));
        }
        let properties = json!({ variant: data });
        forms.push(
            json!({ "type": "object", "properties": properties, "required": [variant], "additionalProperties": false }),
        );
    }
    if forms.len() == 1 { forms.remove(0) } else { json!({ "oneOf": forms }) }
}

fn optional(mut inner: Value) -> Value {
    let unit = inner.as_object_mut().unwrap().remove("description");
    let mut schema = json!({ "anyOf": [inner, { "type": "null" }] });
    schema.as_object_mut().unwrap().extend(unit.map(|unit| ("description".to_owned(), unit)));
    schema
}

fn field(schema: &Value, derived: &Definitions) -> Value {
    let of = |schema: &Value| field(schema, derived);
    if let Some(name) = referred_name(schema) {
        return if is_named(&derived[name]) { reference(name) } else { of(&derived[name]) };
    }
    match (items(&schema["allOf"]), items(&schema["anyOf"]), items(&schema["type"])) {
        ([inner], ..) => return of(inner),
        (_, [inner, _], _) => return optional(of(inner)),
        (.., [kinds @ .., null]) if null == "null" => {
            let mut inner = schema.clone();
            inner["type"] = if let [kind] = kinds { kind.clone() } else { kinds.into() };
            return optional(of(&inner));
        }
        _ => {}
    }
    let mut plain = Map::new();
    for (key, value) in schema.as_object().unwrap() {
        let (key, value) = match (key.as_str(), value) {
            ("type" | "minItems" | "maxItems" | "examples", _) => (key.as_str(), value.clone()),
            // Only the sign is published. The decoder checks the range.
            ("minimum", _) if value.is_u64() => ("minimum", 0.into()),
            ("unit", _) => ("description", value.clone()),
            ("required", Value::Array(names)) => ("required", sorted(names.clone())),
            ("items", Value::Array(parts)) => ("items", parts.iter().map(of).collect()),
            ("items" | "additionalProperties", Value::Object(_)) => (key.as_str(), of(value)),
            ("properties", Value::Object(fields)) => {
                ("properties", fields.iter().map(|(name, it)| (name, of(it))).collect())
            }
            // A map with numbers for keys.
            ("patternProperties", Value::Object(keys)) => ("additionalProperties", of(keys.values().next().unwrap())),
            _ => continue,
        };
        plain.insert(key.to_owned(), value);
    }
    plain.into()
}
