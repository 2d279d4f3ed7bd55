//! Checks each field of a demand, so that a refusal can name it.

use loadline_state::demand::RefusalReason;
use loadline_types::{
    Key, Labels, Operator, Period, Requirement, Resources, Selector, TaintEffect, Timestamp, Toleration,
    demand::{Demand, DemandLimits, Room},
    names,
    quantity::Quantity,
};
use serde_json::Value;

use crate::{
    envelope::Fields,
    refusal::{Refusal, clipped},
};

/// A demand's fields. Any other is refused: a misspelt `from` would provision nodes at once, and a misspelt `selector`
/// would provision them twice.
pub const FIELDS: [&str; 10] =
    ["id", "count", "requests", "selector", "nodeSelector", "tolerations", "revision", "from", "until", "ttl"];
const MAX_ID_BYTES: usize = 300;
/// The most entries in any list or map.
const MAX_ENTRIES: usize = 64;

type Checked<T> = Result<T, Refusal>;

/// An optional field. Null counts as missing.
struct Field<'a> {
    path: String,
    value: Option<&'a Value>,
}

impl<'a> Field<'a> {
    fn of(fields: &'a Fields, name: &str) -> Self {
        Self { path: name.to_owned(), value: fields.get(name).filter(|value| !value.is_null()) }
    }

    fn inner(&self, name: &str) -> Self {
        let value = self.value.and_then(|value| value.get(name)).filter(|value| !value.is_null());
        Self { path: format!("{}.{name}", self.path), value }
    }

    fn bad(&self, detail: impl Into<String>) -> Refusal {
        Refusal::invalid(&self.path, detail)
    }

    /// `wanted` says what `convert` takes.
    fn get<T>(&self, wanted: &str, convert: impl FnOnce(&'a Value) -> Option<T>) -> Checked<Option<T>> {
        let refusal = |value: &Value| self.bad(format!("{} is not {wanted}", clipped(&value.to_string())));
        self.value.map(|value| convert(value).ok_or_else(|| refusal(value))).transpose()
    }

    fn require<T>(&self, wanted: &str, convert: impl FnOnce(&'a Value) -> Option<T>) -> Checked<T> {
        self.get(wanted, convert)?.ok_or_else(|| self.bad(format!("it is missing; give {wanted}")))
    }

    fn entries(&self) -> Checked<impl Iterator<Item = (&'a str, Self)>> {
        let small = |value: &'a Value| value.as_object().filter(|map| map.len() <= MAX_ENTRIES);
        let names = self.get("an object of up to 64 entries", small)?.into_iter().flat_map(Fields::keys);
        Ok(names.map(|name| (name.as_str(), self.inner(name))))
    }

    fn items(&self) -> Checked<impl Iterator<Item = Self>> {
        let small = |value: &'a Value| value.as_array().filter(|list| list.len() <= MAX_ENTRIES);
        let items = self.get("a list of up to 64 entries", small)?.into_iter().flatten().enumerate();
        Ok(items.map(|(index, value)| Self { path: format!("{}[{index}]", self.path), value: Some(value) }))
    }

    fn has_only(&self, known: &[&str]) -> Checked<()> {
        self.entries()?.find(|(name, _)| !known.contains(name)).map_or(Ok(()), |(_, field)| Err(field.unknown(known)))
    }

    fn unknown(&self, known: &[&str]) -> Refusal {
        self.bad(format!("there is no such field, only {}", known.join(", ")))
    }
}

pub(crate) fn id(fields: &Fields) -> Checked<&str> {
    let valid = |id: &&str| (1..=MAX_ID_BYTES).contains(&id.len()) && !id.chars().any(char::is_control);
    Field::of(fields, "id")
        .require("text of 1 to 300 bytes, without control characters", |id| id.as_str().filter(valid))
}

pub(crate) fn demand(key: Key, fields: &Fields, sent: Timestamp, limits: DemandLimits) -> Checked<Demand> {
    let field = |name| Field::of(fields, name);
    if let Some(name) = fields.keys().find(|name| !FIELDS.contains(&name.as_str())) {
        return Err(field(name).unknown(&FIELDS));
    }
    let revision = field("revision").get("a whole number, 0 or more", whole)?;
    let count = field("count").require("a whole number, 0 or more", whole)?;
    let Some(count) = u32::try_from(count).ok().filter(|count| *count <= limits.max_count) else {
        let detail = format!("it is {count}, and the limit is {}", limits.max_count);
        return Err(Refusal::new(RefusalReason::OverLimit, detail).at("count"));
    };
    if count == 0 {
        return Ok(Demand { key, revision, ..Demand::default() });
    }
    let room = Room {
        count,
        requests: requests(&field("requests"))?,
        selector: selector(&field("selector"))?,
        node_selector: labels(&field("nodeSelector"))?,
        tolerations: field("tolerations").items()?.map(|item| toleration(&item)).collect::<Checked<_>>()?,
    };
    let (from, until) = times(fields, sent, limits.max_duration)?;
    Ok(Demand { key, room, from, until, revision })
}

/// Some languages write every number as a float.
fn whole(value: &Value) -> Option<u64> {
    let exact = |float: &f64| float.fract() == 0.0 && (0.0..9e15).contains(float);
    value.as_u64().or_else(|| value.as_f64().filter(exact).map(|float| float as u64))
}

fn times(fields: &Fields, sent: Timestamp, longest: Period) -> Checked<(Timestamp, Timestamp)> {
    let [from, until, ttl] = ["from", "until", "ttl"].map(|name| Field::of(fields, name));
    let instant = |field: &Field<'_>| {
        let parse = |value: &Value| Some(Timestamp::from(value.as_str()?.parse::<jiff::Timestamp>().ok()?));
        field.get("a time with an offset, such as \"2027-01-08T02:00:00Z\"", parse)
    };
    let length = ttl.get("a length of time such as \"90m\", or a number of seconds", |value| match value {
        Value::String(text) => text.parse().ok(),
        other => other.as_f64().map(|seconds| Period::millis((seconds * 1e3) as i64)),
    })?;
    let start = instant(&from)?.unwrap_or(sent);
    let (end, given) = match (instant(&until)?, length) {
        (Some(end), None) => (end, until),
        (None, Some(length)) => (start + length, ttl),
        (None, None) => return Err(until.bad("it is missing; give until or ttl")),
        (Some(_), Some(_)) => return Err(ttl.bad("give until or ttl, not both")),
    };
    if end <= sent {
        return Err(given.bad(format!("the demand had ended when it was sent, at {sent}")));
    }
    if end <= start {
        return Err(given.bad("the demand must end after from"));
    }
    if end > sent + longest {
        let detail = format!("the demand ends at {end}, and the limit is {longest} from now");
        return Err(Refusal::new(RefusalReason::OverLimit, detail).at(&given.path));
    }
    Ok((start, end))
}

fn requests(field: &Field<'_>) -> Checked<Resources> {
    field.require("an object such as {\"cpu\": \"2\", \"memory\": \"4Gi\"}", Value::as_object)?;
    let amount = |(name, field): (&'_ str, Field<'_>)| {
        if !names::is_request(name) {
            let known = "cpu, memory, ephemeral-storage, hugepages-* or a name such as nvidia.com/gpu";
            return Err(field.bad(format!("there is no such resource, only {known}")));
        }
        let quantity = field.require("a quantity of 0 or more, such as 2, \"500m\" or \"4Gi\"", quantity)?;
        Ok((name.to_owned(), if name == Resources::CPU { quantity.millis() } else { quantity.units() }))
    };
    field.entries()?.map(amount).collect()
}

/// Kubernetes reads a unit without a number as zero, which here could only be a mistake.
fn quantity(value: &Value) -> Option<Quantity> {
    let parse = |text: &str| text.starts_with(|c: char| c.is_ascii_digit() || c == '.').then(|| text.parse().ok())?;
    match value {
        Value::String(text) => parse(text),
        Value::Number(number) => parse(&number.to_string()),
        _ => None,
    }
}

fn label_key(value: &Value) -> Option<String> {
    value.as_str().filter(|text| names::is_label_key(text)).map(str::to_owned)
}

fn label_value(value: &Value) -> Option<String> {
    value.as_str().filter(|text| names::is_label_value(text)).map(str::to_owned)
}

fn labels(field: &Field<'_>) -> Checked<Labels> {
    let pair = |(key, field): (&str, Field<'_>)| {
        if !names::is_label_key(key) {
            return Err(field.bad("this is not a label's key"));
        }
        Ok((key.to_owned(), field.require("a label's value, as text", label_value)?))
    };
    field.entries()?.map(pair).collect()
}

/// Plain labels, or a Kubernetes `LabelSelector`.
fn selector(field: &Field<'_>) -> Checked<Option<Selector>> {
    let equal = |labels: Labels| labels.iter().map(|(key, value)| Requirement::equals(key, value)).collect::<Vec<_>>();
    let (pairs, expressions) = (field.inner("matchLabels"), field.inner("matchExpressions"));
    if [pairs.value, expressions.value].into_iter().flatten().all(Value::is_string) {
        return Ok(Some(Selector(equal(labels(field)?))).filter(|_| field.value.is_some()));
    }
    field.has_only(&["matchLabels", "matchExpressions"])?;
    let rules = equal(labels(&pairs)?).into_iter().map(Ok).chain(expressions.items()?.map(|item| requirement(&item)));
    Ok(Some(Selector(rules.collect::<Checked<_>>()?)))
}

fn requirement(field: &Field<'_>) -> Checked<Requirement> {
    field.has_only(&["key", "operator", "values"])?;
    let key = field.inner("key").require("a label's key", label_key)?;
    let operator =
        field.inner("operator").require("In, NotIn, Exists or DoesNotExist", |name| match name.as_str()? {
            "In" => Some(Operator::In),
            "NotIn" => Some(Operator::NotIn),
            "Exists" => Some(Operator::Exists),
            "DoesNotExist" => Some(Operator::DoesNotExist),
            _ => None,
        })?;
    let list = field.inner("values");
    let values: Vec<String> =
        list.items()?.map(|item| item.require("a label's value, as text", label_value)).collect::<Checked<_>>()?;
    if values.is_empty() == matches!(operator, Operator::In | Operator::NotIn) {
        return Err(list.bad("In and NotIn need values, and the other operators take none"));
    }
    Ok(Requirement { key, operator, values })
}

/// As in a pod's spec, where empty text is the same as none.
fn toleration(field: &Field<'_>) -> Checked<Toleration> {
    field.has_only(&["key", "operator", "value", "effect", "tolerationSeconds"])?;
    let part = |name| {
        let part = field.inner(name);
        Field { value: part.value.filter(|value| value.as_str() != Some("")), ..part }
    };
    let key = part("key").get("a taint's key", label_key)?;
    let value = part("value").get("a taint's value, as text", label_value)?;
    let effect = part("effect").get("NoSchedule, PreferNoSchedule or NoExecute", |name| match name.as_str()? {
        "NoSchedule" => Some(TaintEffect::NoSchedule),
        "PreferNoSchedule" => Some(TaintEffect::PreferNoSchedule),
        "NoExecute" => Some(TaintEffect::NoExecute),
        _ => None,
    })?;
    let known = |name: &Value| (name == "Exists" || name == "Equal").then(|| name == "Exists");
    match part("operator").get("Equal or Exists", known)? {
        Some(true) if value.is_some() => Err(part("value").bad("the operator Exists takes no value")),
        Some(true) => Ok(Toleration { key, value: None, effect }),
        _ if key.is_none() => Err(part("key").bad("it is missing, which only the operator Exists allows")),
        _ => Ok(Toleration { key, value: Some(value.unwrap_or_default()), effect }),
    }
}
