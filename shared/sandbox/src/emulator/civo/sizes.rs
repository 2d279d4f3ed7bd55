//! Civo's sizes.

use crate::emulator::cloud::{Gpus, Size};

pub(super) const HOURS_A_MONTH: u64 = 730;

/// Takes the allocatable millicores and MiB by Civo's rule, and millionths of a dollar an hour.
const fn size(name: &'static str, cpus: u32, memory_mib: u32, disk_gib: u32, rule: (u32, u32), hourly: u64) -> Size {
    Size {
        name,
        cpus,
        memory_mib,
        disk_gib,
        allocatable_cpu_millis: rule.0,
        // A real medium has 2,308 MiB where the rule says 2,672. Every size here falls as far short.
        allocatable_memory_mib: (rule.1 as u64 * 2308 / 2672) as u32,
        monthly_price: hourly * HOURS_A_MONTH,
        gpus: None,
    }
}

const fn with_gpus(size: Size, count: u32, model: &'static str) -> Size {
    Size { gpus: Some(Gpus { vendor: "nvidia", model, count }), ..size }
}

/// The list of sizes mixes products, and these are of others.
pub(super) static NOT_FOR_KUBERNETES: [(&str, Size); 2] = [
    ("Instance", size("g4s.xsmall", 1, 1024, 25, (0, 0), 0)),
    ("Database", size("g3.db.small", 2, 4096, 40, (0, 0), 0)),
];

/// Prices show only in the bill. Those of GPUs are made up, as is the `x8`.
pub(super) static SIZES: [Size; 19] = [
    size("g4s.kube.xsmall", 1, 1024, 30, (940, 487), 7_440),
    size("g4s.kube.small", 1, 2048, 40, (940, 1336), 14_880),
    size("g4s.kube.medium", 2, 4096, 50, (1930, 2672), 29_760),
    size("g4s.kube.large", 4, 8192, 60, (3920, 5949), 59_520),
    size("g4p.kube.small", 4, 16_384, 60, (3920, 13_322), 119_050),
    size("g4p.kube.medium", 8, 32_768, 80, (7910, 28_723), 238_100),
    size("g4p.kube.large", 16, 65_536, 120, (15_890, 59_525), 476_190),
    size("g4p.kube.xlarge", 32, 131_072, 180, (31_850, 121_129), 952_381),
    size("g4m.kube.small", 2, 16_384, 60, (1930, 13_322), 107_140),
    size("g4m.kube.medium", 4, 32_768, 80, (3920, 28_723), 214_290),
    size("g4m.kube.large", 8, 65_536, 120, (7910, 59_525), 428_571),
    size("g4m.kube.xlarge", 16, 131_072, 180, (15_890, 121_129), 857_143),
    size("g4c.kube.small", 8, 16_384, 60, (7910, 13_322), 190_480),
    size("g4c.kube.medium", 16, 32_768, 80, (15_890, 28_723), 380_950),
    size("g4c.kube.large", 32, 65_536, 120, (31_850, 59_525), 761_905),
    size("g4c.kube.xlarge", 64, 131_072, 180, (63_770, 121_129), 1_523_810),
    with_gpus(size("an.g1.l40s.kube.x1", 12, 131_072, 200, (11_900, 121_129), 1_300_000), 1, "L40S"),
    with_gpus(size("an.g1.l40s.kube.x8", 96, 1_048_565, 200, (95_690, 1_020_272), 10_400_000), 8, "L40S"),
    with_gpus(size("g4g.kube.small", 12, 131_072, 100, (11_900, 121_129), 1_800_000), 1, "A100-80"),
];
