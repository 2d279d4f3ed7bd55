//! One message of the journal.

use loadline_types::Timestamp;
use serde::{Deserialize, Serialize};

use super::Event;
use crate::Role;

/// One message of the journal: a batch of observations or results, or one decision.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Record {
    pub seq: u64,
    /// The service whose NATS subject the message is on.
    pub role: Role,
    pub now: Timestamp,
    /// `None` unless the message is a decision.
    pub basis: Option<Basis>,
    pub events: Vec<Event>,
}

/// What a replay needs to repeat a decision.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Basis {
    /// The last sequence that had been folded.
    pub read: u64,
    pub logic: u32,
    pub pass: DecisionKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename = "Pass")]
pub enum DecisionKind {
    Decide,
    Review,
}
