//! Reads the CEL selectors of a DeviceClass, as far as they are equalities joined by `&&`.

use std::collections::BTreeMap;

use serde_json::Value;

use super::items;

/// Attributes by `domain/name`.
pub(super) type Attributes = BTreeMap<String, Value>;

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct DeviceSelector {
    pub(super) driver: String,
    pub(super) attributes: Attributes,
}

impl DeviceSelector {
    pub(super) fn of(spec: &Value) -> Result<Self, String> {
        let mut selector = Self::default();
        for (index, rule) in items(&spec["selectors"]).iter().enumerate() {
            let expression = rule["cel"]["expression"].as_str().unwrap_or_default().replace('\'', "\"");
            expression.split("&&").try_for_each(|term| selector.add(term)).ok_or_else(|| {
                format!("spec.selectors[{index}] is more than equalities of device.driver and device.attributes")
            })?;
        }
        if selector.driver.is_empty() { Err("spec.selectors names no device.driver".to_owned()) } else { Ok(selector) }
    }

    /// `None` for any other kind of term, and for one that contradicts an earlier one.
    fn add(&mut self, term: &str) -> Option<()> {
        let term = term.trim();
        let term = term.strip_prefix('(').and_then(|rest| rest.strip_suffix(')')).unwrap_or(term);
        let (field, literal) = term.split_once("==")?;
        let (field, literal): (&str, Value) = (field.trim(), serde_json::from_str(literal).ok()?);
        if field == "device.driver" {
            let driver = literal.as_str()?;
            let earlier = std::mem::replace(&mut self.driver, driver.to_owned());
            return (earlier.is_empty() || earlier == driver).then_some(());
        }
        let (domain, name) = field.strip_prefix("device.attributes[\"")?.split_once("\"].")?;
        let is_name = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_') && !domain.contains('"');
        let earlier = self.attributes.insert(format!("{domain}/{name}"), literal.clone());
        (is_name && earlier.is_none_or(|earlier| earlier == literal)).then_some(())
    }

    pub(super) fn selects(&self, driver: &str, attributes: &Attributes) -> bool {
        self.driver == driver && self.attributes.iter().all(|(name, value)| attributes.get(name) == Some(value))
    }

    /// Whether it selects every device that `other` could.
    pub(super) fn contains(&self, other: &Self) -> bool {
        self.selects(&other.driver, &other.attributes)
    }

    /// Whether no device could be selected by both.
    pub(super) fn excludes(&self, other: &Self) -> bool {
        let differs = |(name, value): (&String, &Value)| other.attributes.get(name).is_some_and(|it| it != value);
        self.driver != other.driver || self.attributes.iter().any(differs)
    }
}
