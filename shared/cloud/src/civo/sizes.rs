//! The prices and allocatable resources of Civo's sizes, neither of which its API gives.

use loadline_types::{Money, ProviderCapabilities, Resources, Size};

use crate::StaticPriceList;
use crate::pools::capacity;

pub(super) const SIZE_LABEL: &str = "kubernetes.civo.com/civo-node-size";
const MONTHLY_HOURS: u32 = 730;
const GIB: u32 = 1024;
const MAX_PODS: i64 = 110;
/// Real nodes have been seen with 14% less memory than Civo's rule gives.
const TRUSTED_MEMORY_PERCENT: i64 = 85;
/// The file system takes some of the disk, and the kubelet keeps some of the rest free.
const USABLE_DISK_PERCENT: i64 = 75;

const RESERVED_MIB: i64 = 400;
/// The width of each band of RAM in MiB, and the percentage of it that Civo reserves.
const MEMORY_BANDS: [(u32, u32); 5] = [(4 * GIB, 25), (4 * GIB, 20), (8 * GIB, 10), (112 * GIB, 6), (u32::MAX, 2)];
/// The width of each band of cores, and the tenths of a millicore that Civo reserves of each.
const CPU_BANDS: [(u32, u32); 4] = [(1, 600), (1, 100), (2, 50), (u32::MAX, 25)];

/// Name, CPUs, GiB of RAM, GB of disk, GPUs, and millionths of a dollar an hour where a price is known.
type KnownSize = (&'static str, u32, u32, u32, u32, Option<i64>);

const KNOWN_SIZES: [KnownSize; 18] = [
    ("an.g1.l40s.kube.x1", 12, 128, 200, 1, None),
    ("g4c.kube.large", 32, 64, 120, 0, Some(761_905)),
    ("g4c.kube.medium", 16, 32, 80, 0, Some(380_950)),
    ("g4c.kube.small", 8, 16, 60, 0, Some(190_480)),
    ("g4c.kube.xlarge", 64, 128, 180, 0, Some(1_523_810)),
    ("g4g.kube.small", 12, 128, 100, 1, None),
    ("g4m.kube.large", 8, 64, 120, 0, Some(428_571)),
    ("g4m.kube.medium", 4, 32, 80, 0, Some(214_290)),
    ("g4m.kube.small", 2, 16, 60, 0, Some(107_140)),
    ("g4m.kube.xlarge", 16, 128, 180, 0, Some(857_143)),
    ("g4p.kube.large", 16, 64, 120, 0, Some(476_190)),
    ("g4p.kube.medium", 8, 32, 80, 0, Some(238_100)),
    ("g4p.kube.small", 4, 16, 60, 0, Some(119_050)),
    ("g4p.kube.xlarge", 32, 128, 180, 0, Some(952_381)),
    ("g4s.kube.large", 4, 8, 60, 0, Some(59_520)),
    ("g4s.kube.medium", 2, 4, 50, 0, Some(29_760)),
    ("g4s.kube.small", 1, 2, 40, 0, Some(14_880)),
    ("g4s.kube.xsmall", 1, 1, 30, 0, Some(7_440)),
];

/// A size as Civo describes it.
#[derive(Default)]
pub(super) struct Hardware<'a> {
    pub(super) name: &'a str,
    pub(super) cpus: u32,
    pub(super) memory_mib: u32,
    pub(super) disk_gib: u32,
    pub(super) gpus: u32,
}

impl Hardware<'_> {
    pub(super) fn size(&self) -> Size {
        let mut allocatable = Resources::from_iter([
            (Resources::CPU, millicores_by_rule(self.cpus)),
            (Resources::MEMORY, (mib_by_rule(self.memory_mib) * TRUSTED_MEMORY_PERCENT / 100) << 20),
            (Resources::EPHEMERAL_STORAGE, (i64::from(self.disk_gib) * USABLE_DISK_PERCENT / 100) << 30),
            (Resources::PODS, MAX_PODS),
        ]);
        allocatable.set("nvidia.com/gpu", self.gpus.into());
        let price = KNOWN_SIZES.iter().find(|known| known.0 == self.name).and_then(|known| known.5);
        Size {
            name: self.name.to_owned(),
            price: price.map(Money::from_millionths),
            allocatable,
            capacity: capacity(self.cpus, self.memory_mib),
            labels: [(SIZE_LABEL.to_owned(), self.name.to_owned())].into(),
            ..Size::default()
        }
    }
}

/// The sum of each band's part of `amount`, times that band's rate.
fn banded(mut amount: u32, bands: &[(u32, u32)]) -> i64 {
    let weighed = bands.iter().map(|(width, rate)| {
        let part = amount.min(*width);
        amount -= part;
        i64::from(part) * i64::from(*rate)
    });
    weighed.sum()
}

fn millicores_by_rule(cpus: u32) -> i64 {
    (i64::from(cpus) * 10_000 - banded(cpus, &CPU_BANDS)) / 10
}

/// The two smallest sizes have fixed figures.
fn mib_by_rule(ram: u32) -> i64 {
    let reserved = match ram {
        ..=1_024 => 537,
        1_025..=2_048 => 712,
        _ => RESERVED_MIB + banded(ram, &MEMORY_BANDS) / 100,
    };
    (i64::from(ram) - reserved).max(0)
}

/// The labels that tell a node's region, and its limit on volumes, are learned from real nodes.
pub(super) fn capabilities() -> ProviderCapabilities {
    ProviderCapabilities {
        provider: "Civo".to_owned(),
        pool_label: Some("kubernetes.civo.com/civo-node-pool".to_owned()),
        node_specific_labels: vec![SIZE_LABEL.to_owned()],
        monthly_hours: MONTHLY_HOURS,
        bills_by_hour: true,
        quota_by_size: true,
        reboots_first: true,
        cloud_autoscaler_deployment: Some("cluster-autoscaler".to_owned()),
        ..ProviderCapabilities::default()
    }
}

pub(super) fn static_prices() -> StaticPriceList {
    let sizes = KNOWN_SIZES.map(|(name, cpus, ram, disk_gib, gpus, _)| {
        Hardware { name, cpus, memory_mib: ram * GIB, disk_gib, gpus }.size()
    });
    StaticPriceList { capabilities: capabilities(), sizes: sizes.into(), priced_on: "2026", own_daemons: None }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_rule_gives_the_figures_that_civo_prints() {
        assert_eq!(
            [0, 1, 2, 4, 8, 16, 128].map(|gib| mib_by_rule(gib * GIB)),
            [0, 487, 1336, 2672, 5949, 13_322, 121_129]
        );
        assert_eq!([0, 1, 2, 4, 8, 16].map(millicores_by_rule), [0, 940, 1930, 3920, 7910, 15_890]);
    }

    #[test]
    fn a_medium_is_planned_with_no_more_memory_than_a_real_one_had() {
        let medium = static_prices().sizes.into_iter().find(|size| size.name == "g4s.kube.medium").unwrap();
        assert!((2_200 << 20..=2_308 << 20).contains(&medium.allocatable.get(Resources::MEMORY)));
        assert!(!medium.allocatable.has_gpu());
    }

    #[test]
    fn a_size_that_is_not_in_the_list_has_no_price_however_large_it_is() {
        let most = u32::MAX;
        let size = Hardware { name: "new", cpus: most, memory_mib: most, disk_gib: most, gpus: 8 }.size();
        assert_eq!((size.price, size.allocatable.get("nvidia.com/gpu")), (None, 8));
    }
}
