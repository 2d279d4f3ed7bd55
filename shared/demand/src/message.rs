//! A demand, as a publisher writes it.

use std::collections::BTreeMap;

use loadline_types::{Operator, Resources, Selector, Timestamp, Toleration, demand::Room};
use serde_json::{Map, Value, json};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Message(Map<String, Value>);

impl Message {
    pub fn new(id: &str, room: &Room, from: Timestamp, until: Timestamp) -> Self {
        let amount = |(name, amount)| (name, format!("{amount}{}", if name == Resources::CPU { "m" } else { "" }));
        let requests: BTreeMap<&str, String> = room.requests.iter().map(amount).collect();
        let tolerations: Vec<Value> = room.tolerations.iter().map(toleration).collect();
        Self::withdrawal(id)
            .with("count", room.count)
            .with("requests", json!(requests))
            .with("selector", room.selector.as_ref().map(selector))
            .with("nodeSelector", (!room.node_selector.is_empty()).then(|| json!(room.node_selector)))
            .with("tolerations", (!tolerations.is_empty()).then_some(tolerations))
            .with("from", from.to_string())
            .with("until", until.to_string())
    }

    pub fn withdrawal(id: &str) -> Self {
        Self(Map::new()).with("id", id).with("count", 0)
    }

    /// Sets a field, such as `revision`. `None` leaves it out.
    #[must_use]
    pub fn with(mut self, field: &str, value: impl Into<Value>) -> Self {
        match value.into() {
            Value::Null => self.0.remove(field),
            value => self.0.insert(field.to_owned(), value),
        };
        self
    }

    pub fn to_json(&self) -> Vec<u8> {
        serde_json::to_vec(&self.0).unwrap_or_default()
    }
}

fn selector(selector: &Selector) -> Value {
    let rules = selector.0.iter().map(|rule| match rule.operator {
        Operator::Exists | Operator::DoesNotExist => json!({ "key": rule.key, "operator": rule.operator }),
        _ => json!({ "key": rule.key, "operator": rule.operator, "values": rule.values }),
    });
    json!({ "matchExpressions": rules.collect::<Vec<_>>() })
}

fn toleration(toleration: &Toleration) -> Value {
    let Toleration { key, value, effect } = toleration;
    let operator = if value.is_some() { "Equal" } else { "Exists" };
    let mut written = json!({ "key": key, "operator": operator, "value": value, "effect": effect });
    written.as_object_mut().into_iter().for_each(|fields| fields.retain(|_, value| !value.is_null()));
    written
}
