//! DigitalOcean's sizes, with the prices of 2026.

use crate::emulator::cloud::{Gpus, Size};

/// DigitalOcean bills no more hours than these in a month.
pub(super) const HOURS_A_MONTH: u64 = 672;

const GIB: u32 = 1024;

const fn size(
    name: &'static str,
    cpus: u32,
    memory_gib: u32,
    allocatable_mib: u32,
    disk_gib: u32,
    dollars: u64,
) -> Size {
    Size {
        name,
        cpus,
        memory_mib: memory_gib * GIB,
        disk_gib,
        allocatable_cpu_millis: cpus * 1000 - if cpus > 32 { cpus * 25 / 8 } else { 100 },
        allocatable_memory_mib: allocatable_mib,
        monthly_price: dollars * 1_000_000,
        gpus: None,
    }
}

const fn with_gpus(size: Size, count: u32, vendor: &'static str, model: &'static str, hourly_cents: u64) -> Size {
    Size { monthly_price: hourly_cents * 10_000 * HOURS_A_MONTH, gpus: Some(Gpus { vendor, model, count }), ..size }
}

/// The cheapest entry in the price list, which a client must notice is not allowed in a pool.
pub(super) static NOT_FOR_KUBERNETES: Size = size("s-1vcpu-1gb", 1, 1, 0, 25, 6);

/// Allocatable memory is that of real Nodes at 4 and 8 GiB. Elsewhere it is the documented figure for pods, plus 520 MiB
/// for DigitalOcean's DaemonSets. The spot size is made up.
pub(super) static SIZES: [Size; 26] = [
    size("s-1vcpu-2gb", 1, 2, 1_544, 50, 12),
    size("s-2vcpu-2gb", 2, 2, 1_544, 60, 18),
    size("s-2vcpu-4gb", 2, 4, 3003, 80, 24),
    size("c-2", 2, 4, 3003, 25, 42),
    size("s-4vcpu-8gb", 4, 8, 6694, 160, 48),
    size("g-2vcpu-8gb", 2, 8, 6694, 25, 63),
    size("c-4", 4, 8, 6694, 50, 84),
    size("m-2vcpu-16gb", 2, 16, 13_832, 50, 84),
    size("s-8vcpu-16gb", 8, 16, 13_832, 320, 96),
    size("g-4vcpu-16gb", 4, 16, 13_832, 50, 126),
    size("c-8", 8, 16, 13_832, 100, 168),
    size("m-4vcpu-32gb", 4, 32, 29_192, 100, 168),
    size("g-8vcpu-32gb", 8, 32, 29_192, 100, 252),
    size("c-16", 16, 32, 29_192, 200, 336),
    size("m-8vcpu-64gb", 8, 64, 59_912, 200, 336),
    size("g-16vcpu-64gb", 16, 64, 59_912, 200, 504),
    size("c-32", 32, 64, 59_912, 400, 672),
    size("m-16vcpu-128gb", 16, 128, 122_888, 400, 672),
    size("g-32vcpu-128gb", 32, 128, 122_888, 400, 1008),
    size("g-40vcpu-160gb", 40, 160, 155_144, 500, 1260),
    with_gpus(size("gpu-l40sx1-48gb", 8, 64, 59_912, 500, 0), 1, "nvidia", "l40s", 157),
    with_gpus(size("gpu-mi300x1-192gb", 20, 240, 235_016, 720, 0), 1, "amd", "mi300x", 259),
    with_gpus(size("gpu-h100x1-80gb", 20, 240, 235_016, 720, 0), 1, "nvidia", "h100", 441),
    with_gpus(size("gpu-mi300x8-1536gb", 160, 1920, 1_920_520, 2046, 0), 8, "amd", "mi300x", 2072),
    with_gpus(size("gpu-h100x8-640gb", 160, 1920, 1_920_520, 2046, 0), 8, "nvidia", "h100", 3112),
    with_gpus(size("gpu-h100x1-80gb-spot", 20, 240, 235_016, 720, 0), 1, "nvidia", "h100", 220),
];
