//! A purchase: what is proposed, and how far it has come.

use std::collections::{BTreeMap, BTreeSet};

use loadline_types::{Key, MachineRef, Money, ShapeId, Timestamp, tenant::Payers};
use serde::{Deserialize, Serialize};

use crate::OperationId;

/// A proposal to provision one node.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema), schemars(rename = "Buy"))]
#[serde(default)]
pub struct PurchaseSpec {
    pub id: OperationId,
    pub pool: String,
    pub size: String,
    #[serde(rename = "cloud_pool")]
    pub node_pool: String,
    pub adopted: bool,
    pub price: Money,
    pub purpose: Purpose,
    /// The pending pods that it is for.
    pub pods: BTreeSet<Key>,
    pub payers: Payers,
    /// The node is only for pods that no budget may refuse: successors, and those of exempt namespaces.
    #[serde(rename = "excused")]
    pub budget_exempt: bool,
    /// Proposed in a dry run, and so never to be carried out.
    pub dry_run: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub forecast: Option<ForecastUse>,
}

/// What a pool's forecast decided about a purchase.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub enum ForecastUse {
    /// Only its size, which is not that of the cheapest packing.
    Size,
    /// That it is made at all: its pods do not exist yet.
    Room,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub enum Purpose {
    #[default]
    Pods,
    MinNodes,
    /// Ahead of its pods, for a demand or for headroom.
    #[serde(rename = "Room")]
    SpareCapacity,
    /// To take the pods of this disruption.
    Replacement(OperationId),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Purchase {
    #[serde(rename = "buy")]
    pub spec: PurchaseSpec,
    pub stage: Stage,
    /// When it reached this stage, and in which message. While it is `Ordering`, these are its approval's.
    pub since: Timestamp,
    pub seq: u64,
    pub machine: Option<String>,
    #[serde(rename = "hold")]
    pub cordon: Cordon,
    #[serde(default)]
    pub bought_for: BoughtFor,
}

/// What a purchase was proposed for. Unlike `PurchaseSpec::pods`, this is kept when the pods are no longer pending.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
pub struct BoughtFor {
    pub at: Timestamp,
    /// The shapes of the pods, each with its namespace.
    pub shapes: BTreeMap<ShapeId, String>,
    #[serde(rename = "one_is_bound")]
    pub any_pod_bound: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub enum Stage {
    Proposed,
    Approved,
    /// Part of a [`ResizeOrder`] that the cloud has not confirmed.
    Ordering,
    /// The cloud is building the machine.
    Placed,
    /// The node is usable, and scaler-executor is binding the planned pods to it.
    Steering {
        node: String,
    },
    /// The node's capacity stays reserved until pod-observer shows the pods on it.
    Landing {
        node: String,
    },
    /// Ended by a dry run. The purchase stays as a placeholder node, so that it is not proposed again.
    WouldDo,
}

/// The cordon that keeps a new node empty until its pods can be bound.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub enum Cordon {
    NotYet,
    Since(Timestamp),
    Over,
}

impl Purchase {
    pub fn machine_ref(&self) -> Option<MachineRef> {
        Some(MachineRef { node_pool: self.spec.node_pool.clone(), id: self.machine.clone()? })
    }
}

/// Why a purchase did not end in a node.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Failure {
    pub kind: FailureKind,
    pub detail: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub enum FailureKind {
    /// Nothing is wrong with the size: the approval lapsed, or things changed. Plan again.
    Void,
    /// Sold out, rejected or never built. The size is backed off.
    Size,
    /// The account has room for only so many more machines.
    Quota { left: u32 },
    /// The cloud token lacks the permission. Nothing is provisioned for a while.
    Denied,
    /// The machine runs, but has no Node. The size is blamed until a second size does the same.
    NeverJoined,
    /// The Node did not become usable, which a more expensive size would not change.
    NotUsable,
}

impl Failure {
    pub fn new(kind: FailureKind, detail: impl Into<String>) -> Self {
        Self { kind, detail: detail.into() }
    }
}
