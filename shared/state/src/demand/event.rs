//! The events about demands, and what they carry.

use std::{collections::BTreeMap, sync::Arc};

use loadline_types::{Key, Timestamp, WaitReason, counted, demand::Demand, tenant::Payers};
use serde::{Deserialize, Serialize};

use super::Token;
use crate::OpId;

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
    /// The inbox is read up to here. What was not accepted is only counted, so that junk cannot fill the journal.
    Read {
        through: Position,
        refused: Vec<Refusals>,
    },
    Expired {
        demand: Key,
    },
    /// Publishers have been sent the news up to this one.
    Answered {
        news: u64,
    },

    // The sizer.
    Progress {
        demand: Key,
        /// Of the message that it is about, which may have been replaced since.
        sequence: u64,
        progress: Progress,
    },
    /// How every entry of every pool's `headroom` stands, by [`HeadroomEntry::key`].
    Headroom(BTreeMap<Key, Progress>),
    /// How the plan that bought room has filled its nodes. It replaces the last.
    Packed(Vec<Filling>),
    /// Who pays for each node that holds room and runs no pod. It replaces the last.
    Holding(BTreeMap<String, Payers>),
    /// The room that a dry run would have bought with these is not wanted any more.
    Released {
        purchases: Vec<OpId>,
    },
}

/// Some nodes that hold the same room.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename = "demand.Filling")]
pub struct Filling {
    pub pool: String,
    pub size: String,
    /// On each node, by demand or entry of headroom.
    pub pods: BTreeMap<Key, u32>,
    pub nodes: u32,
}

/// A message's place in the inbox.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename = "demand.Position")]
pub struct Position {
    pub sequence: u64,
    /// When NATS stored it, in nanoseconds since the Unix epoch.
    pub nanos: i64,
}

impl Position {
    /// Whether a reader that has come this far has seen that message. An inbox that was made anew counts from 1
    /// again, so the sequence alone cannot tell.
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

/// What tells a message from every other.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename = "demand.Receipt")]
pub struct Receipt {
    pub position: Position,
    /// For a CloudEvent.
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
    /// It is neither JSON nor MessagePack.
    Unreadable,
    /// A field is missing, unknown or wrong.
    Invalid,
    /// Its size, `count` or length of time is past the limit.
    OverLimit,
    TooManyOpen,
    TooFast,
    OldRevision,
    /// It was read before.
    Repeat,
    /// It withdraws a demand that is not open. Only answers have this reason, and the journal never does.
    NotOpen,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename = "demand.Status")]
pub enum Status {
    Accepted,
    Refused,
    Withdrawn,
    /// It is too early to buy.
    Scheduled,
    /// Its nodes are on their way.
    Preparing,
    Ready,
    /// As many pods match it as it asked for.
    UsedUp,
    OverBudget,
    /// Some of its room cannot be had, for a reason other than money.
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
    /// Details carry figures that change with every pod, so they make no difference.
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
                let total = refused.iter().map(|some| some.count as usize).sum();
                let most = refused.iter().max_by_key(|some| some.count);
                let most = most.map(|most| format!("{} in {:?} as {:?}", most.count, most.namespace, most.reason));
                format!("refused {} of the inbox ({})", counted(total, "message"), most.unwrap_or_default())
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
            Self::Packed(fillings) => format!("held room fills its nodes in {}", counted(fillings.len(), "way")),
            Self::Holding(nodes) => format!("tenants pay for the room on {}", counted(nodes.len(), "idle node")),
            Self::Released { purchases } => {
                format!("dry run: no demand needs {} any more", counted(purchases.len(), "purchase"))
            }
        }
    }
}
