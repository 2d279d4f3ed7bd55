//! Node pools, and the validation of their specs.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::machine::Machine;
use super::refusal::Refusal;
use super::size::Size;
use super::taint::Taint;

/// The bounds within which the cloud's own autoscaler keeps a pool.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct AutoScale {
    pub min: u32,
    pub max: u32,
}

/// What the owner of a pool decides.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default, deny_unknown_fields)]
pub struct PoolSpec {
    pub name: String,
    pub size: String,
    /// The target, which the machines follow.
    pub count: u32,
    pub labels: BTreeMap<String, String>,
    pub taints: Vec<Taint>,
    pub tags: Vec<String>,
    pub auto_scale: Option<AutoScale>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Pool {
    pub id: String,
    #[serde(flatten)]
    pub spec: PoolSpec,
    /// Oldest first, with those that are starting or being deleted.
    pub machines: Vec<Machine>,
    pub deleting: bool,
    #[serde(skip)]
    pub(crate) size: &'static Size,
}

impl PoolSpec {
    pub fn new(name: &str, size: &str, count: u32) -> Self {
        Self { name: name.to_owned(), size: size.to_owned(), count, ..Self::default() }
    }

    /// One node that takes no ordinary pods.
    pub(crate) fn system(size: &str) -> Self {
        Self { taints: vec![Taint::no_schedule("CriticalAddonsOnly", "true")], ..Self::new("system", size, 1) }
    }

    /// Refuses what Kubernetes would refuse on a Node.
    pub(crate) fn validate(&self) -> Result<(), Refusal> {
        let require = |holds: bool, what: String| if holds { Ok(()) } else { Err(Refusal::Invalid(what)) };
        require(self.name.len() <= 63 && is_dns_label(&self.name), format!("invalid pool name {:?}", self.name))?;
        for (key, value) in &self.labels {
            require(is_key(key) && is_value(value), format!("invalid label {key:?}: {value:?}"))?;
        }
        for (index, Taint { key, value, effect }) in self.taints.iter().enumerate() {
            let known = ["NoSchedule", "PreferNoSchedule", "NoExecute"].contains(&effect.as_str());
            require(known && is_key(key) && is_value(value), format!("invalid taint {key:?}={value:?}:{effect:?}"))?;
            let repeated = self.taints[..index].iter().any(|other| other.key == *key && other.effect == *effect);
            require(!repeated, format!("duplicate taint {key:?}"))?;
        }
        require(self.auto_scale.is_none_or(|b| b.min <= b.max), "the minimum is above the maximum".to_owned())
    }
}

fn is_dns_label(text: &str) -> bool {
    !text.is_empty() && is_value(text) && !text.contains(|c: char| c.is_ascii_uppercase() || c == '_' || c == '.')
}

fn is_value(text: &str) -> bool {
    let edge = |c: Option<char>| c.is_none_or(|c| c.is_ascii_alphanumeric());
    text.len() <= 63
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
        && edge(text.chars().next())
        && edge(text.chars().next_back())
}

fn is_key(key: &str) -> bool {
    let (prefix, name) = key.split_once('/').map_or((None, key), |(prefix, name)| (Some(prefix), name));
    !name.is_empty() && is_value(name) && prefix.is_none_or(|p| p.len() <= 253 && p.split('.').all(is_dns_label))
}
