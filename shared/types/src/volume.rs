//! Storage, as far as it ties pods to nodes.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{Key, NodeTerm, is_default};

/// The most volumes that one node can attach, by CSI driver.
pub type AttachLimits = BTreeMap<String, u32>;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
pub struct Claim {
    pub key: Key,
    /// The volume that it is bound to.
    pub volume: Option<String>,
    pub class: Option<String>,
    pub bytes: i64,
    /// Where the scheduler has already asked for it to be provisioned.
    pub selected_node: Option<String>,
    /// `ReadWriteOncePod`.
    pub single_pod: bool,
    /// None of its access modes lets several nodes mount it.
    pub single_node: bool,
    pub deleting: bool,
    /// It is a generic ephemeral volume's: it goes with its pod, whose successor gets a new one.
    #[serde(skip_serializing_if = "is_default")]
    pub ephemeral: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
pub struct Volume {
    pub name: String,
    pub class: Option<String>,
    pub bytes: i64,
    /// The claim that the volume is bound to; `None` while it is available.
    pub claim: Option<Key>,
    /// One of the terms must match.
    pub node_affinity: Option<Vec<NodeTerm>>,
    /// Its zone and region labels, each with the values that it allows.
    pub zones: BTreeMap<String, Vec<String>>,
    pub driver: Option<String>,
    /// Its data is on one node's own disk.
    pub node_local: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
pub struct StorageClass {
    pub name: String,
    /// `None` for a class that provisions nothing.
    pub provisioner: Option<String>,
    /// `WaitForFirstConsumer`.
    pub waits_for_pod: bool,
    /// One of the terms must match; with none, any node will do.
    pub allowed_topologies: Vec<NodeTerm>,
}

/// The attach limits in a node's CSINode object.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct NodeDrivers {
    pub node: String,
    pub limits: AttachLimits,
}
