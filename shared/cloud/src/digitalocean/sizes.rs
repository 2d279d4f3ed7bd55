//! The allocatable resources, labels and built-in prices of DigitalOcean's sizes.

use loadline_types::{Labels, Money, ProviderCapabilities, Resources, Size, Taint, TaintEffect, is_spot};

use crate::pools::capacity;
use crate::{OwnDaemons, StaticPriceList};

const MONTHLY_HOURS: u32 = 672;
const GIB: u32 = 1024;
const LEAST_RESERVED_MILLICORES: i64 = 100;
const MAX_PODS: i64 = 110;
const USABLE_DISK_PERCENT: i64 = 89;
const ATTACH_LIMIT: u32 = 15;
/// What DigitalOcean's own DaemonSets request of each node.
const DAEMON_MILLICORES: i64 = 512;
const DAEMON_MIB: u32 = 500;

/// RAM, and the allocatable memory that real Nodes with that much have shown, in MiB.
const OBSERVED_MEMORY: [(u32, u32); 2] = [(4 * GIB, 3_003), (8 * GIB, 6_694)];

/// RAM, and how much of it DigitalOcean says is left after its own DaemonSets, in MiB.
const MEMORY_CLASSES: [(u32, u32); 12] = [
    (2 * GIB, GIB),
    (3 * GIB, 1699),
    (4 * GIB, 2560),
    (8 * GIB, 6 * GIB),
    (16 * GIB, 13 * GIB),
    (32 * GIB, 28 * GIB),
    (48 * GIB, 43 * GIB),
    (64 * GIB, 58 * GIB),
    (96 * GIB, 88 * GIB + 512),
    (128 * GIB, 119 * GIB + 512),
    (160 * GIB, 151 * GIB),
    (192 * GIB, 182 * GIB),
];

/// Name, CPUs, GiB of RAM, GiB of disk, dollars a month.
const PLAIN: [(&str, u32, u32, u32, i64); 20] = [
    ("s-1vcpu-2gb", 1, 2, 50, 12),
    ("s-2vcpu-2gb", 2, 2, 60, 18),
    ("s-2vcpu-4gb", 2, 4, 80, 24),
    ("s-4vcpu-8gb", 4, 8, 160, 48),
    ("s-8vcpu-16gb", 8, 16, 320, 96),
    ("c-2", 2, 4, 25, 42),
    ("c-4", 4, 8, 50, 84),
    ("c-8", 8, 16, 100, 168),
    ("c-16", 16, 32, 200, 336),
    ("c-32", 32, 64, 400, 672),
    ("g-2vcpu-8gb", 2, 8, 25, 63),
    ("g-4vcpu-16gb", 4, 16, 50, 126),
    ("g-8vcpu-32gb", 8, 32, 100, 252),
    ("g-16vcpu-64gb", 16, 64, 200, 504),
    ("g-32vcpu-128gb", 32, 128, 400, 1008),
    ("g-40vcpu-160gb", 40, 160, 500, 1260),
    ("m-2vcpu-16gb", 2, 16, 50, 84),
    ("m-4vcpu-32gb", 4, 32, 100, 168),
    ("m-8vcpu-64gb", 8, 64, 200, 336),
    ("m-16vcpu-128gb", 16, 128, 400, 672),
];

/// Name, CPUs, GiB of RAM, GiB of disk, GPUs, their model, cents an hour.
const WITH_GPUS: [(&str, u32, u32, u32, u32, &str, i64); 5] = [
    ("gpu-l40sx1-48gb", 8, 64, 500, 1, "nvidia_l40s", 157),
    ("gpu-h100x1-80gb", 20, 240, 720, 1, "nvidia_h100", 441),
    ("gpu-h100x8-640gb", 160, 1920, 2046, 8, "nvidia_h100", 3112),
    ("gpu-mi300x1-192gb", 20, 240, 720, 1, "amd_mi300x", 259),
    ("gpu-mi300x8-1536gb", 160, 1920, 2046, 8, "amd_mi300x", 2072),
];

/// A size as DigitalOcean describes it.
pub(super) struct Hardware<'a> {
    pub(super) cpus: u32,
    pub(super) memory_mib: u32,
    pub(super) disk_gib: u32,
    /// How many, and their brand and model: `nvidia_h100`.
    pub(super) gpus: Option<(u32, &'a str)>,
    /// The brands whose GPUs the cluster offers through a DRA driver, and not a device plugin.
    pub(super) claimed_brands: &'a [&'a str],
}

impl Hardware<'_> {
    pub(super) fn size(&self, name: &str, price: Option<Money>) -> Size {
        let allocatable = Resources::from_iter([
            (Resources::CPU, allocatable_millicores(self.cpus.into())),
            (Resources::MEMORY, i64::from(allocatable_mib(self.memory_mib)) << 20),
            (Resources::EPHEMERAL_STORAGE, (i64::from(self.disk_gib) * USABLE_DISK_PERCENT / 100) << 30),
            (Resources::PODS, MAX_PODS),
        ]);
        let mut size = Size {
            name: name.to_owned(),
            price,
            allocatable,
            capacity: capacity(self.cpus, self.memory_mib),
            ..Size::default()
        };
        if let Some((count, kind)) = self.gpus.filter(|(count, _)| *count > 0) {
            let kind = kind.to_ascii_lowercase();
            let (brand, model) = kind.split_once('_').unwrap_or(("unknown", &kind));
            let resource = format!("{brand}.com/gpu");
            let class =
                self.claimed_brands.contains(&brand).then(|| Resources::of_device_class(&format!("gpu.{brand}.com")));
            size.allocatable.set(class.as_ref().unwrap_or(&resource), count.into());
            size.labels.insert("doks.digitalocean.com/gpu-brand".to_owned(), brand.to_owned());
            size.labels.insert("doks.digitalocean.com/gpu-model".to_owned(), model.to_owned());
            size.taints.push(Taint { key: resource, value: String::new(), effect: TaintEffect::NoSchedule });
        }
        if is_spot(name) {
            size.labels.insert("doks.digitalocean.com/capacity-type".to_owned(), "spot".to_owned());
        }
        size
    }
}

/// A real Node of 160 cores has shown 500m less, and other large ones are taken to lose the same share.
fn allocatable_millicores(cpus: i64) -> i64 {
    cpus * 1000 - (cpus * 500 / 160).max(LEAST_RESERVED_MILLICORES)
}

fn allocatable_mib(ram: u32) -> u32 {
    let observed = OBSERVED_MEMORY.into_iter().find(|(class, _)| *class == ram);
    observed.map_or_else(|| (mib_after_daemons(ram) + DAEMON_MIB).min(ram), |(_, allocatable)| allocatable)
}

/// RAM between two classes loses what the larger one does. Above them all, each further GiB loses 3%.
fn mib_after_daemons(ram: u32) -> u32 {
    let [.., (largest, its_share)] = MEMORY_CLASSES;
    match MEMORY_CLASSES.into_iter().find(|(class, _)| *class >= ram) {
        Some((class, share)) => ram.saturating_sub(class - share),
        None => its_share + (ram - largest) / 100 * 97,
    }
}

pub(super) fn capabilities(region: Option<&str>) -> ProviderCapabilities {
    // Volumes are pinned to the plain key.
    let keys = ["region", "topology.kubernetes.io/region"];
    let labels: Labels =
        region.iter().flat_map(|region| keys.map(|key| (key.to_owned(), (*region).to_owned()))).collect();
    ProviderCapabilities {
        provider: "DigitalOcean".to_owned(),
        labels,
        pool_label: Some("doks.digitalocean.com/node-pool".to_owned()),
        machine_label: Some("doks.digitalocean.com/node-id".to_owned()),
        node_specific_labels: ["node-pool-id", "gpu-brand", "gpu-model", "capacity-type"]
            .map(|key| format!("doks.digitalocean.com/{key}"))
            .into(),
        attach_limits: [("dobs.csi.digitalocean.com".to_owned(), ATTACH_LIMIT)].into(),
        monthly_hours: MONTHLY_HOURS,
        needs_a_non_autoscaled_node: true,
        least_billed: (loadline_types::Period::secs(60), Money::from_millionths(10_000)),
        ..ProviderCapabilities::default()
    }
}

pub(super) fn static_prices() -> StaticPriceList {
    let hours = i64::from(MONTHLY_HOURS);
    let plain = PLAIN.map(|(name, cpus, ram, disk_gib, dollars)| {
        // The API gives hourly prices to five places.
        let price = Money::from_millionths((dollars * 100_000 + hours / 2) / hours * 10);
        Hardware { cpus, memory_mib: ram * GIB, disk_gib, gpus: None, claimed_brands: &[] }.size(name, Some(price))
    });
    let with_gpus = WITH_GPUS.map(|(name, cpus, ram, disk_gib, count, model, cents)| {
        let hardware =
            Hardware { cpus, memory_mib: ram * GIB, disk_gib, gpus: Some((count, model)), claimed_brands: &[] };
        hardware.size(name, Some(Money::from_millionths(cents * 10_000)))
    });
    let mut sizes: Vec<Size> = plain.into_iter().chain(with_gpus).collect();
    sizes.sort_by(|a, b| a.name.cmp(&b.name));
    let requests = [(Resources::CPU, DAEMON_MILLICORES), (Resources::MEMORY, i64::from(DAEMON_MIB) << 20)];
    let (known_by, common) = (&["csi-do-node", "do-node-agent"], &["cilium", "kube-proxy"]);
    let own_daemons = Some(OwnDaemons { known_by, common, requests: Resources::from_iter(requests) });
    StaticPriceList { capabilities: capabilities(None), sizes, priced_on: "autumn 2026", own_daemons }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn listed(name: &str) -> Size {
        static_prices().sizes.into_iter().find(|size| size.name == name).unwrap()
    }

    #[test]
    fn an_hour_costs_a_672nd_of_a_month_to_five_places() {
        let prices =
            ["s-1vcpu-2gb", "s-2vcpu-4gb", "s-4vcpu-8gb", "c-32"].map(|name| listed(name).price.unwrap().to_string());
        assert_eq!(prices, ["0.01786", "0.03571", "0.07143", "1.00"]);
    }

    #[test]
    fn the_estimates_are_what_real_nodes_have_shown() {
        let allocatable = listed("s-2vcpu-4gb").allocatable.to_string();
        assert_eq!(allocatable, "1.9 CPUs, 71Gi of ephemeral-storage, 2.933Gi of memory, 110 pods");
        assert_eq!(listed("s-4vcpu-8gb").allocatable.get(Resources::MEMORY), 6_694 << 20);
        assert_eq!(listed("gpu-h100x8-640gb").allocatable.get(Resources::CPU), 159_500);
    }

    #[test]
    fn ram_outside_the_documented_classes_is_estimated_low() {
        assert_eq!([0, GIB, 24 * GIB, 240 * GIB].map(allocatable_mib), [0, 500, 20 * GIB + 500, 234_495]);
        assert!(allocatable_mib(u32::MAX) < u32::MAX);
    }

    #[test]
    fn a_gpu_size_has_its_resource_labels_and_taint() {
        let size = listed("gpu-mi300x8-1536gb");
        assert_eq!(size.allocatable.get("amd.com/gpu"), 8);
        assert_eq!(size.labels.values().collect::<Vec<_>>(), ["amd", "mi300x"]);
        assert_eq!(size.taints[0].to_string(), "amd.com/gpu:NoSchedule");
    }
}
