//! Amounts of CPU, memory and other resources, in the units that kube-scheduler compares.

use std::{collections::BTreeMap, fmt};

use serde::{Deserialize, Serialize};

/// CPU in thousandths of a core, everything else in whole units. Zero is never stored, and sums saturate.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[cfg_attr(feature = "schema", schemars(extend("unit" = "CPU in thousandths of a core, and all else in whole units.")))]
#[serde(transparent)]
pub struct Resources(BTreeMap<String, i64>);

impl Resources {
    pub const CPU: &str = "cpu";
    pub const MEMORY: &str = "memory";
    pub const PODS: &str = "pods";
    pub const EPHEMERAL_STORAGE: &str = "ephemeral-storage";

    /// Kubernetes' own prefix for the resource that counts the devices of a DeviceClass.
    pub const DEVICE_CLASS: &str = "deviceclass.resource.kubernetes.io/";

    pub fn of_device_class(class: &str) -> String {
        format!("{}{class}", Self::DEVICE_CLASS)
    }

    pub fn is_device_class(name: &str) -> bool {
        name.starts_with(Self::DEVICE_CLASS)
    }

    /// DRA drivers for GPUs, and their classes, have names such as `gpu.nvidia.com`.
    pub fn is_gpu_driver(name: &str) -> bool {
        name.starts_with("gpu.")
    }

    pub fn is_gpu(name: &str) -> bool {
        name.ends_with("/gpu") || name.strip_prefix(Self::DEVICE_CLASS).is_some_and(Self::is_gpu_driver)
    }

    /// Whether a device plugin or a DRA driver advertises it, some time after the kubelet has registered.
    pub fn is_extended(name: &str) -> bool {
        name.contains('/')
    }

    pub fn get(&self, name: &str) -> i64 {
        self.0.get(name).copied().unwrap_or(0)
    }

    pub fn set(&mut self, name: &str, amount: i64) {
        if amount > 0 {
            self.0.insert(name.to_owned(), amount);
        } else {
            self.0.remove(name);
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, i64)> {
        self.0.iter().map(|(name, amount)| (name.as_str(), *amount))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn gpus(&self) -> i64 {
        self.iter().filter(|(name, _)| Self::is_gpu(name)).fold(0, |sum, (_, count)| sum.saturating_add(count))
    }

    pub fn has_gpu(&self) -> bool {
        self.0.keys().any(|name| Self::is_gpu(name))
    }

    pub fn add(&mut self, other: &Self) {
        for (name, amount) in other.iter() {
            self.set(name, self.get(name).saturating_add(amount));
        }
    }

    /// Takes the larger amount of each resource.
    pub fn raise_to(&mut self, other: &Self) {
        for (name, amount) in other.iter() {
            self.set(name, self.get(name).max(amount));
        }
    }

    /// Overwrites each amount that `other` has.
    pub fn overlay(&mut self, other: &Self) {
        for (name, amount) in other.iter() {
            self.set(name, amount);
        }
    }

    /// An amount as a person would say it: `1.5 CPUs`, `6Gi of memory`, `2 nvidia.com/gpu`.
    pub fn describe(name: &str, amount: i64) -> String {
        if name == Self::CPU {
            return format!("{} CPU{}", decimal(amount.into(), 1_000), if amount == 1_000 { "" } else { "s" });
        }
        if name != Self::MEMORY && name != Self::EPHEMERAL_STORAGE && !name.starts_with("hugepages-") {
            return format!("{amount} {name}");
        }
        let units = [("Ei", 60), ("Pi", 50), ("Ti", 40), ("Gi", 30), ("Mi", 20), ("Ki", 10)];
        let (unit, shift) = units.into_iter().find(|(_, shift)| amount >> shift > 0).unwrap_or((" bytes", 0));
        format!("{}{unit} of {name}", decimal(amount.into(), 1 << shift))
    }
}

fn decimal(amount: i128, unit: i128) -> String {
    let thousandths = (amount * 1_000 + unit / 2) / unit;
    let text = format!("{}.{:03}", thousandths / 1_000, thousandths % 1_000);
    text.trim_end_matches('0').trim_end_matches('.').to_owned()
}

impl<N: AsRef<str>> FromIterator<(N, i64)> for Resources {
    fn from_iter<I: IntoIterator<Item = (N, i64)>>(amounts: I) -> Self {
        let mut resources = Self::default();
        for (name, amount) in amounts {
            resources.set(name.as_ref(), amount);
        }
        resources
    }
}

impl fmt::Display for Resources {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parts: Vec<String> = self.iter().map(|(name, amount)| Self::describe(name, amount)).collect();
        f.write_str(&if parts.is_empty() { "nothing".to_owned() } else { parts.join(", ") })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn amounts_read_as_a_person_would_say_them() {
        let resources = Resources::from_iter([("cpu", 1_500), ("memory", 2_560 << 20), ("nvidia.com/gpu", 2)]);
        assert_eq!(resources.to_string(), "1.5 CPUs, 2.5Gi of memory, 2 nvidia.com/gpu");
        assert_eq!(Resources::describe("memory", i64::MAX), "8Ei of memory");
        assert_eq!(Resources::describe("cpu", 100_000), "100 CPUs");
    }

    #[test]
    fn sums_saturate() {
        let mut huge = Resources::from_iter([("memory", i64::MAX)]);
        huge.add(&huge.clone());
        assert_eq!(huge.get("memory"), i64::MAX);
    }
}
