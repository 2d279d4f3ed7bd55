//! Simulates Cluster API's objects and controllers. The real client runs against them.

mod controllers;
mod management;

use std::collections::{BTreeMap, BTreeSet};

use loadline_types::{Labels, Timestamp};

pub(crate) use self::management::InMemory;

/// What a MachineDeployment has beside its node pool.
#[derive(Default)]
pub(super) struct Objects {
    /// The resource versions, by the name of a MachineDeployment or the ID of a Machine.
    versions: BTreeMap<String, u64>,
    annotations: BTreeMap<String, Labels>,
    /// The MachineDeployments whose controller has not seen their last change.
    unobserved: BTreeSet<String>,
    /// The Machines of older MachineSets.
    outdated: BTreeSet<String>,
    /// Since when each MachineDeployment that is being rolled out has made no progress.
    rollouts: BTreeMap<String, Timestamp>,
    /// The Machines that Cluster API drains before it deletes them.
    draining: BTreeSet<String>,
    /// The MachineDeployments whose controllers are due to run.
    queued: BTreeSet<String>,
    /// A rollout begins after this many further writes of a scale-down.
    rolls_after_write: Option<u32>,
}
