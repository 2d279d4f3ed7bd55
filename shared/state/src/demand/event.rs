//! The events about demands, and what they carry.

use std::{collections::BTreeMap, sync::Arc};

use loadline_types::{Key, Timestamp, WaitReason, counted, demand::Demand, tenant::Payers};
use serde::{Deserialize, Serialize};

use super::Token;
use crate::OperationId;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename = "demand.DemandEvent")]
pub enum DemandEvent {
    // pod-observer.
    Accepted {
        demand: Arc<Demand>,
        receipt: Receipt,
    },
    Withdrawn {
        demand: Key,
        revision: Option<u64>,
        receipt: Receipt,
    },
    /// The inbox is read up to here. Refused messages are only counted, so that junk cannot fill the journal.
    Read {
        through: Position,
        refused: Vec<Refusals>,
    },
    Expired {
        demand: Key,
    },
    /// Publishers have been sent the status updates up to this ID.
    Answered {
        news: u64,
    },

    // The sizer.
    Progress {
        demand: Key,
        /// The sequence number of the demand's message, which a newer one may have replaced since.
        sequence: u64,
        progress: Progress,
    },
    /// The progress of every entry of every pool's `headroom`, by its `HeadroomEntry::key`.
    Headroom(BTreeMap<Key, Progress>),
    /// How the last plan packed placeholder pods onto its nodes. It replaces the previous packing.
    Packed(Vec<Filling>),
    /// Who pays for each node that provides spare capacity and runs no pod. It replaces the previous map.
    Holding(BTreeMap<String, Payers>),
    /// No demand needs these dry-run purchases any more.
    Released {
        purchases: Vec<OperationId>,
    },
}

/// A group of nodes that each have the same placeholder pods.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename = "demand.Filling")]
pub struct Filling {
    pub pool: String,
    pub size: String,
    /// How many placeholder pods each node has, by demand or entry of headroom.
    pub pods: BTreeMap<Key, u32>,
    pub nodes: u32,
}

/// A message's place in the inbox.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename = "demand.Position")]
pub struct Position {
    pub sequence: u64,
    /// When NATS stored the message, in nanoseconds since the Unix epoch.
    pub nanos: i64,
}

impl Position {
    /// Whether a reader at this position has seen that message. A recreated inbox counts from 1 again, so the sequence
    /// alone cannot tell.
    pub fn covers(self, message: Self) -> bool {
        message.sequence <= self.sequence && message.nanos <= self.nanos
    }

    /// The time never goes back, though the clocks of two servers may differ.
    pub fn advance(&mut self, to: Self) {
        *self = Self { sequence: to.sequence, nanos: self.nanos.max(to.nanos) };
    }

    pub fn time(self) -> Timestamp {
        Timestamp(self.nanos / 1_000_000)
    }
}

/// Identifies a message, so that a repeat of it is recognized.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename = "demand.Receipt")]
pub struct Receipt {
    pub position: Position,
    /// The hash of a CloudEvent's source and ID.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub event: Option<Token>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename = "demand.Refusals")]
pub struct Refusals {
    /// Empty for a subject that names no possible namespace.
    pub namespace: String,
    pub reason: RefusalReason,
    pub count: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename = "demand.RefusalReason")]
pub enum RefusalReason {
    /// The message is neither JSON nor MessagePack.
    Unreadable,
    /// A field is missing, unknown or wrong.
    Invalid,
    /// The message's size, `count` or duration is over the limit.
    OverLimit,
    TooManyOpen,
    TooFast,
    OldRevision,
    /// The message was read before.
    Repeat,
    /// The message withdraws a demand that is not open. Only replies have this reason, and the journal never does.
    NotOpen,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename = "demand.Status")]
pub enum Status {
    Accepted,
    Refused,
    Withdrawn,
    /// It is too early to scale up.
    Scheduled,
    /// The demand's nodes are being provisioned.
    Preparing,
    Ready,
    /// As many pods match the demand as it asked for.
    UsedUp,
    OverBudget,
    /// Some of the capacity cannot be provisioned, for a reason other than money.
    Blocked,
    Expired,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename = "demand.Progress")]
pub struct Progress {
    pub status: Status,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<WaitReason>,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub detail: String,
}

impl From<Status> for Progress {
    fn from(status: Status) -> Self {
        Self { status, reason: None, detail: String::new() }
    }
}

impl Progress {
    /// Compares the status and the reason only, since the detail has figures that change with every pod.
    pub fn is_like(&self, other: &Self) -> bool {
        (self.status, self.reason) == (other.status, other.reason)
    }

    pub(super) fn is_stuck(&self) -> bool {
        matches!(self.status, Status::OverBudget | Status::Blocked)
    }
}

impl std::fmt::Display for Progress {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{:?}{}{}", self.status, if self.detail.is_empty() { "" } else { ": " }, self.detail)
    }
}

impl DemandEvent {
    pub(crate) fn sentence(&self) -> String {
        match self {
            Self::Accepted { demand, .. } => {
                let Demand { key, room, from, until, .. } = demand.as_ref();
                let pods = counted(room.count as usize, "pod");
                format!("demand {key} asks for {pods} of {}, from {from} until {until}", room.requests)
            }
            Self::Withdrawn { demand, .. } => format!("demand {demand} is withdrawn"),
            Self::Read { through, refused } if refused.is_empty() => {
                format!("the inbox is read up to message {}", through.sequence)
            }
            Self::Read { refused, .. } => {
                let total = refused.iter().map(|refusals| refusals.count as usize).sum();
                let largest = refused.iter().max_by_key(|refusals| refusals.count);
                let largest = largest
                    .map(|largest| format!("{} in {:?} as {:?}", largest.count, largest.namespace, largest.reason));
                format!("refused {} of the inbox ({})", counted(total, "message"), largest.unwrap_or_default())
            }
            Self::Expired { demand } => format!("demand {demand} has expired"),
            Self::Answered { news } => format!("told the publishers of demands the news up to {news}"),
            Self::Progress { demand, progress, .. } => format!("demand {demand} is {progress}"),
            Self::Headroom(entries) if entries.is_empty() => "no pool keeps headroom".to_owned(),
            Self::Headroom(entries) => {
                let worst = entries.iter().max_by_key(|(_, progress)| progress.is_stuck());
                let worst = worst.map(|(key, progress)| format!("{key} is {progress}")).unwrap_or_default();
                format!("headroom has changed, and {worst}")
            }
            Self::Packed(fillings) => format!("reserved room fills its nodes in {}", counted(fillings.len(), "way")),
            Self::Holding(nodes) => format!("tenants pay for the room on {}", counted(nodes.len(), "idle node")),
            Self::Released { purchases } => {
                format!("dry run: no demand needs {} any more", counted(purchases.len(), "purchase"))
            }
        }
    }
}
