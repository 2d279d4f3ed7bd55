//! Machine sizes and their GPUs.

pub(crate) const MAX_PODS: u32 = 110;

#[derive(Debug, PartialEq)]
pub(crate) struct Size {
    pub name: &'static str,
    pub cpus: u32,
    pub memory_mib: u32,
    pub disk_gib: u32,
    pub allocatable_cpu_millis: u32,
    pub allocatable_memory_mib: u32,
    /// In millionths of a dollar.
    pub monthly_price: u64,
    pub gpus: Option<Gpus>,
}

#[derive(Debug, PartialEq)]
pub(crate) struct Gpus {
    pub vendor: &'static str,
    pub model: &'static str,
    pub count: u32,
}

impl Gpus {
    pub(crate) fn resource(&self) -> String {
        format!("{}.com/gpu", self.vendor)
    }
}
