//! Decides which DeviceClasses can be counted as resources.

use std::collections::BTreeMap;

use loadline_types::Resources;

use super::{Objects, selector::DeviceSelector, slices::Slice};

/// By name. The error says why a count would not tell whether a claim fits.
#[derive(Clone, Default, PartialEq)]
pub(super) struct Classes(BTreeMap<String, Result<DeviceSelector, String>>);

impl Classes {
    /// A class must be apart from each earlier one, or a part of it. The class that is named after its driver is first,
    /// so that no class of a user's can displace it.
    pub(super) fn of(objects: &Objects) -> Self {
        let mut by_node: BTreeMap<&str, Vec<&Slice>> = BTreeMap::new();
        Slice::current(objects.slices.values()).for_each(|slice| by_node.entry(&slice.node).or_default().push(slice));
        let mut order: Vec<_> = objects.classes.iter().collect();
        order.sort_by_key(|(name, class)| class.as_ref().ok().map(|it| (it.driver != **name, it.attributes.len())));
        let mut classes = Self::default();
        for (name, class) in order {
            let class = class.clone().and_then(|class| classes.fault_of(&class, &by_node).map_or(Ok(class), Err));
            classes.0.insert(name.clone(), class);
        }
        classes
    }

    fn fault_of(&self, class: &DeviceSelector, by_node: &BTreeMap<&str, Vec<&Slice>>) -> Option<String> {
        for slice in by_node.values().flatten() {
            for device in slice.devices.iter().filter(|device| class.selects(&slice.driver, &device.attributes)) {
                if slice.node.is_empty() {
                    return Some("its devices are in a ResourceSlice with no spec.nodeName".to_owned());
                } else if let Some(field) = device.shared_by {
                    return Some(format!("its devices have {field}"));
                }
            }
        }
        // A claim of the wider class could be given the devices of this one, or the others.
        let is_mixed_with = |wider: &DeviceSelector| {
            by_node.values().any(|slices| (1..count(wider, slices)).contains(&count(class, slices)))
        };
        let (name, _) = self
            .counted()
            .find(|(_, earlier)| !earlier.excludes(class) && (!earlier.contains(class) || is_mixed_with(earlier)))?;
        Some(format!("it shares some of its devices with the DeviceClass {name}"))
    }

    fn counted(&self) -> impl Iterator<Item = (&String, &DeviceSelector)> {
        self.0.iter().filter_map(|(name, class)| Some((name, class.as_ref().ok()?)))
    }

    /// What the slices of one node add to its allocatable.
    pub(super) fn allocatable(&self, slices: &[&Slice]) -> Resources {
        self.counted().map(|(name, class)| (Resources::of_device_class(name), count(class, slices))).collect()
    }

    /// A device of this class is also one of each class that contains it.
    pub(super) fn requests(&self, name: &str, devices: i64) -> Result<Resources, String> {
        let class = self.0.get(name).ok_or_else(|| format!("the DeviceClass {name} does not exist"))?;
        let class = class.as_ref().map_err(|why| format!("the DeviceClass {name} cannot be counted: {why}"))?;
        Ok(self.charge(devices, |other| other.contains(class)))
    }

    /// For a device that is in use and whose class is not known.
    pub(super) fn one_of_driver(&self, driver: &str) -> Resources {
        self.charge(1, |class| class.driver == driver)
    }

    fn charge(&self, devices: i64, applies: impl Fn(&DeviceSelector) -> bool) -> Resources {
        let charged = self.counted().filter(|(_, class)| applies(class));
        charged.map(|(name, _)| (Resources::of_device_class(name), devices)).collect()
    }
}

fn count(class: &DeviceSelector, slices: &[&Slice]) -> i64 {
    let devices = slices.iter().flat_map(|slice| slice.devices.iter().map(move |device| (&slice.driver, device)));
    devices.filter(|(driver, device)| class.selects(driver, &device.attributes)).map(|_| 1).sum()
}
