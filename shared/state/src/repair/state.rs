//! Repair's part of the state: each node's health, and the circuit breakers.

use std::collections::BTreeMap;

use loadline_types::{RepairStep, Resources, Timestamp};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
pub(crate) struct Repairs {
    /// By node.
    pub(super) health: BTreeMap<String, Health>,
    /// The pools in which repair has stopped, and why.
    #[serde(rename = "breakers")]
    pub(super) circuit_breakers: BTreeMap<String, String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
pub struct Health {
    pub was_ready: bool,
    /// The most GPUs that the node has advertised.
    pub most_gpus: i64,
    /// By DRA driver: the most devices that it has published for the node.
    pub most_devices: Resources,
    #[serde(rename = "sickness")]
    pub health_problem: Option<HealthProblem>,
    /// When the node's last reboot was sent, and its boot ID before that.
    pub rebooted: Option<Timestamp>,
    pub boot_before: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct HealthProblem {
    pub since: Timestamp,
    pub why: String,
    /// The repair step that is due.
    pub wanted: Option<RepairStep>,
    /// Why no step is due, though the node has been unhealthy for long enough.
    pub withheld: Option<String>,
    /// A replacement has been provisioned, so a retry provisions no second one.
    #[serde(default)]
    pub replaced: bool,
}

impl Repairs {
    /// A copy with only the nodes' health.
    pub(crate) fn subset(&self) -> Self {
        Self { health: self.health.clone(), ..Self::default() }
    }

    /// A reason opens the pool's circuit breaker, and `None` closes it.
    pub(crate) fn set_circuit_breaker(&mut self, pool: &str, why: Option<&String>) {
        match why {
            Some(why) => self.circuit_breakers.insert(pool.to_owned(), why.clone()),
            None => self.circuit_breakers.remove(pool),
        };
    }

    pub(crate) fn forget_node(&mut self, node: &str) {
        self.health.remove(node);
    }
}
