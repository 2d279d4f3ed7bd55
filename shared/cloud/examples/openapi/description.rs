//! Checks one recorded call against an OpenAPI 3.0 description.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail, ensure};
use loadline_sandbox::Exchange;
use serde_json::{Value, json};

/// Far deeper than any schema goes, unless it refers to itself.
const MAX_DEPTH: usize = 64;

pub(crate) struct Description(pub(crate) Value);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Side {
    Request,
    Reply,
}

impl Description {
    /// The ID of the operation, if the call and its reply are both valid.
    pub(crate) fn check(&self, exchange: &Exchange) -> Result<&str> {
        let (route, in_path) = self.route(&exchange.path).context("no such route")?;
        let operation = route.get(exchange.method.to_lowercase()).context("no such method on this route")?;

        let mut query = exchange.query.clone();
        for parameter in [route, operation].into_iter().filter_map(|owner| owner["parameters"].as_array()).flatten() {
            let parameter = self.follow(parameter)?;
            let name = parameter["name"].as_str().unwrap_or_default();
            let given = match parameter["in"].as_str() {
                Some("path") => in_path.get(name).map(|text| (*text).to_owned()),
                Some("query") => query.remove(name),
                _ => continue,
            };
            let Some(text) = given else {
                ensure!(parameter["required"] != true, "the parameter {name} is missing");
                continue;
            };
            let is_text = self.follow(&parameter["schema"])?["type"] == "string";
            let value = serde_json::from_str(&text).ok().filter(|_| !is_text).unwrap_or(Value::String(text));
            self.validate(&parameter["schema"], &value, Side::Request).with_context(|| format!("parameter {name}"))?;
        }
        ensure!(query.is_empty(), "unknown parameters {query:?}");
        self.body(&operation["requestBody"], &exchange.request, Side::Request).context("request")?;

        // `default` stands for errors only: a success must have the status that is documented.
        let replies = &operation["responses"];
        let reply =
            replies.get(exchange.status.to_string()).or(replies.get("default").filter(|_| exchange.status >= 400));
        self.body(reply.context("undocumented status")?, &exchange.reply, Side::Reply).context("reply")?;
        operation["operationId"].as_str().context("the operation has no ID")
    }

    /// Of the templates that match, the one with the fewest variables.
    fn route<'p>(&self, path: &'p str) -> Option<(&Value, BTreeMap<&str, &'p str>)> {
        let matching = self.0["paths"].as_object()?.iter().filter_map(|(template, route)| {
            let mut variables = BTreeMap::new();
            for (wanted, given) in template.split('/').zip(path.split('/')) {
                match wanted.strip_prefix('{') {
                    Some(name) => drop(variables.insert(name.trim_end_matches('}'), given)),
                    None if wanted == given => {}
                    None => return None,
                }
            }
            (template.split('/').count() == path.split('/').count()).then_some((route, variables))
        });
        matching.min_by_key(|(_, variables)| variables.len())
    }

    fn body(&self, described: &Value, body: &Value, side: Side) -> Result<()> {
        match &self.follow(described)?["content"]["application/json"]["schema"] {
            Value::Null if body.is_null() => Ok(()),
            Value::Null => bail!("it has a body, where none is documented"),
            schema => self.validate(schema, body, side),
        }
    }

    fn validate(&self, schema: &Value, value: &Value, side: Side) -> Result<()> {
        let mut schema = self.translated(schema, side, 0)?;
        // A server would ignore a misspelt field. Replies are open, as the description leaves out fields that they have.
        if side == Side::Request && value.is_object() {
            schema["unevaluatedProperties"] = false.into();
        }
        let validator = jsonschema::draft202012::options().should_validate_formats(true).build(&schema);
        let validator = validator.map_err(|error| anyhow::anyhow!("its schema is not valid: {error}"))?;
        let mismatches: Vec<String> =
            validator.iter_errors(value).map(|mismatch| format!("{}: {mismatch}", mismatch.instance_path())).collect();
        ensure!(mismatches.is_empty(), "{}", mismatches.join("; "));
        Ok(())
    }

    /// As JSON Schema: references are put in place, and `nullable` and `readOnly` are spelt out.
    fn translated(&self, schema: &Value, side: Side, depth: usize) -> Result<Value> {
        ensure!(depth < MAX_DEPTH, "a schema refers to itself");
        let mut schema = self.follow(schema)?.clone();
        if side == Side::Request && schema["readOnly"] == true {
            return Ok(false.into());
        }
        for (keyword, value) in schema.as_object_mut().into_iter().flatten() {
            let inner: Vec<&mut Value> = match (keyword.as_str(), value) {
                ("properties", Value::Object(fields)) => fields.values_mut().collect(),
                ("allOf" | "anyOf" | "oneOf", Value::Array(choices)) => choices.iter_mut().collect(),
                ("items" | "additionalProperties" | "not", child) => vec![child],
                _ => Vec::new(),
            };
            for inner in inner {
                *inner = self.translated(inner, side, depth + 1)?;
            }
        }
        Ok(if schema["nullable"] == true { json!({ "anyOf": [{ "type": "null" }, schema] }) } else { schema })
    }

    fn follow<'a>(&'a self, mut value: &'a Value) -> Result<&'a Value> {
        for _ in 0..MAX_DEPTH {
            let Some(target) = value["$ref"].as_str() else { return Ok(value) };
            value = self.0.pointer(target.trim_start_matches('#')).with_context(|| format!("{target} is missing"))?;
        }
        bail!("a reference leads to itself")
    }
}
