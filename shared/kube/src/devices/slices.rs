//! Reads ResourceSlices.

use std::collections::BTreeMap;

use serde_json::Value;

use super::{items, name, selector::Attributes};

#[derive(Clone, PartialEq)]
pub(super) struct Slice {
    pub(super) driver: String,
    /// Empty if its devices are not those of one node.
    pub(super) node: String,
    pool: String,
    generation: i64,
    /// Without the tainted ones, which no new pod gets.
    pub(super) devices: Vec<Device>,
}

#[derive(Clone, PartialEq)]
pub(super) struct Device {
    pub(super) attributes: Attributes,
    /// The field by which it is not simply one device for one claim.
    pub(super) shared_by: Option<&'static str>,
}

impl Slice {
    pub(super) fn of(spec: &Value) -> Self {
        let driver = name(&spec["driver"]);
        let repels = |taint: &Value| taint["effect"] == "NoSchedule" || taint["effect"] == "NoExecute";
        let usable = items(&spec["devices"]).iter().filter(|device| !items(&device["taints"]).iter().any(repels));
        Self {
            node: name(&spec["nodeName"]),
            pool: name(&spec["pool"]["name"]),
            generation: spec["pool"]["generation"].as_i64().unwrap_or(0),
            devices: usable.map(|device| Device::of(&driver, device)).collect(),
            driver,
        }
    }

    /// Leaves out the slices that a newer generation of their pool has replaced.
    pub(super) fn current<'a>(slices: impl Iterator<Item = &'a Self> + Clone) -> impl Iterator<Item = &'a Self> {
        let mut newest = BTreeMap::new();
        for slice in slices.clone() {
            let generation = newest.entry((&slice.driver, &slice.pool)).or_insert(slice.generation);
            *generation = slice.generation.max(*generation);
        }
        slices.filter(move |slice| newest[&(&slice.driver, &slice.pool)] == slice.generation)
    }
}

impl Device {
    fn of(driver: &str, device: &Value) -> Self {
        let attribute = |(name, typed): (&String, &Value)| {
            let name = if name.contains('/') { name.clone() } else { format!("{driver}/{name}") };
            Some((name, ["string", "int", "bool"].iter().find_map(|kind| typed.get(kind))?.clone()))
        };
        let has_counters = !items(&device["consumesCounters"]).is_empty();
        let is_shared = device["allowMultipleAllocations"] == true;
        Self {
            attributes: device["attributes"].as_object().into_iter().flatten().filter_map(attribute).collect(),
            shared_by: has_counters.then_some("consumesCounters").or(is_shared.then_some("allowMultipleAllocations")),
        }
    }
}
