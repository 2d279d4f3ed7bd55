//! What the simulated world records for tests to check.

use std::collections::BTreeMap;

use loadline_types::{Key, Money, Period, Timestamp};

/// The world's own record of what was done to it.
#[derive(Clone, Debug, Default)]
pub struct Tally {
    /// The size of each machine ever made, and of each deleted.
    pub bought: Vec<String>,
    pub deleted: Vec<String>,
    /// By node pool: how often its count fell only once a deleted machine had gone.
    pub(super) late_falls: BTreeMap<String, u32>,
    /// The machines that were made because a count fell in that way while a higher one was on its way to the cloud,
    /// or that a rollout may have made.
    pub refills: usize,
    /// By MachineDeployment: when its last rollout ended.
    pub(crate) rolled_out: BTreeMap<String, Timestamp>,
    /// By node.
    pub rebooted: Vec<String>,
    pub cloud_reads: u32,
    pub cloud_writes: u32,
    pub cluster_writes: u32,
    pub evictions: u32,
    /// Has a workload's name for each time that loadline left it with no ready pod in its load balancer.
    pub outages: Vec<String>,
    /// How long each workload had no ready pod, for whatever cause, after it first had one.
    pub downtime: BTreeMap<String, Period>,
    /// Millionths an hour, times milliseconds.
    pub(super) spent: i128,
    /// The most that the machines ever cost an hour.
    pub peak_hourly: Money,
    /// The most machines that the cloud ever had or had on order, by their `CapacityPool`.
    pub peak_machines: BTreeMap<String, usize>,
    /// From creation to binding, for each pod that was bound.
    pub waits: Vec<Period>,
    /// The pods that were made for a rise in replicas: when, and until when they had no node.
    pub(crate) created_for_load: BTreeMap<Key, (Timestamp, Option<Timestamp>)>,
    /// How long each pod had waited that was deleted before it got a node.
    pub(crate) waited_in_vain: Vec<Period>,
    pub deletion_cost_writes: u32,
    /// Kubernetes Events: what each is about, its reason and its message.
    pub events: Vec<(String, String, String)>,
    /// Each thing that happened and never should, such as a node deleted with a pod on it.
    pub safety_violations: Vec<String>,
}

impl Tally {
    pub fn spent(&self) -> Money {
        Money::from_millionths((self.spent / 3_600_000).try_into().unwrap_or(i64::MAX))
    }
}
