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
        allocatable_cpu_millis: cpus * 1000 - 100,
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

/// Allocatable memory above 192 GiB is not documented; those figures continue the documented ones.
pub(super) static SIZES: [Size; 25] = [
    size("s-1vcpu-2gb", 1, 2, GIB, 50, 12),
    size("s-2vcpu-2gb", 2, 2, GIB, 60, 18),
    size("s-2vcpu-4gb", 2, 4, 2560, 80, 24),
    size("c-2", 2, 4, 2560, 25, 42),
    size("s-4vcpu-8gb", 4, 8, 6 * GIB, 160, 48),
    size("g-2vcpu-8gb", 2, 8, 6 * GIB, 25, 63),
    size("c-4", 4, 8, 6 * GIB, 50, 84),
    size("m-2vcpu-16gb", 2, 16, 13 * GIB, 50, 84),
    size("s-8vcpu-16gb", 8, 16, 13 * GIB, 320, 96),
    size("g-4vcpu-16gb", 4, 16, 13 * GIB, 50, 126),
    size("c-8", 8, 16, 13 * GIB, 100, 168),
    size("m-4vcpu-32gb", 4, 32, 28 * GIB, 100, 168),
    size("g-8vcpu-32gb", 8, 32, 28 * GIB, 100, 252),
    size("c-16", 16, 32, 28 * GIB, 200, 336),
    size("m-8vcpu-64gb", 8, 64, 58 * GIB, 200, 336),
    size("g-16vcpu-64gb", 16, 64, 58 * GIB, 200, 504),
    size("c-32", 32, 64, 58 * GIB, 400, 672),
    size("m-16vcpu-128gb", 16, 128, 119 * GIB + 512, 400, 672),
    size("g-32vcpu-128gb", 32, 128, 119 * GIB + 512, 400, 1008),
    size("g-40vcpu-160gb", 40, 160, 151 * GIB, 500, 1260),
    with_gpus(size("gpu-l40sx1-48gb", 8, 64, 58 * GIB, 500, 0), 1, "nvidia", "l40s", 157),
    with_gpus(size("gpu-mi300x1-192gb", 20, 240, 229 * GIB, 720, 0), 1, "amd", "mi300x", 199),
    with_gpus(size("gpu-h100x1-80gb", 20, 240, 229 * GIB, 720, 0), 1, "nvidia", "h100", 339),
    with_gpus(size("gpu-mi300x8-1536gb", 160, 1920, 1875 * GIB, 2046, 0), 8, "amd", "mi300x", 1592),
    with_gpus(size("gpu-h100x8-640gb", 160, 1920, 1875 * GIB, 2046, 0), 8, "nvidia", "h100", 2392),
];
