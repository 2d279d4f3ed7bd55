//! The open demands, their progress, and the status updates that are queued for their publishers.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    sync::Arc,
};

use loadline_types::{Key, Period, Timestamp, demand::Demand};
use serde::{Deserialize, Serialize};

use super::{Filling, Memory, Position, Progress};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
pub struct Demands {
    pub(super) open: BTreeMap<Key, Open>,
    /// The open demands by their `until`.
    pub(super) ends: BTreeSet<(Timestamp, Key)>,
    /// The open demands that the sizer has not planned yet.
    pub(super) unplanned: BTreeSet<Key>,
    /// When the sizer last reported a demand's progress.
    pub(super) planned: Timestamp,
    pub(super) headroom: BTreeMap<Key, Progress>,
    pub(super) packing: Vec<Filling>,
    /// How far the inbox is read.
    pub(super) read: Position,
    pub(super) memory: Memory,
    /// The status updates that have not been sent to publishers yet, oldest first.
    pub(super) news: VecDeque<StatusUpdate>,
    pub(super) last_news: u64,
    /// By size: how long its last nodes took from the order until they could take pods.
    pub(super) starts: BTreeMap<String, VecDeque<Period>>,
}

impl Demands {
    pub fn open(&self) -> &BTreeMap<Key, Open> {
        &self.open
    }

    pub fn ends(&self) -> &BTreeSet<(Timestamp, Key)> {
        &self.ends
    }

    pub fn unplanned(&self) -> &BTreeSet<Key> {
        &self.unplanned
    }

    pub fn planned(&self) -> Timestamp {
        self.planned
    }

    pub fn headroom(&self) -> &BTreeMap<Key, Progress> {
        &self.headroom
    }

    pub fn packing(&self) -> &[Filling] {
        &self.packing
    }

    pub fn read(&self) -> Position {
        self.read
    }

    pub fn memory(&self) -> &Memory {
        &self.memory
    }

    pub fn unsent_updates(&self) -> &VecDeque<StatusUpdate> {
        &self.news
    }
}

/// A demand that has neither expired nor been withdrawn.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Open {
    pub demand: Arc<Demand>,
    /// The sequence number of the demand's message in the inbox.
    pub sequence: u64,
    pub progress: Option<Progress>,
}

/// A status update for the publisher of a demand.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct StatusUpdate {
    pub id: u64,
    pub demand: Key,
    pub sequence: u64,
    pub revision: Option<u64>,
    pub progress: Progress,
}

impl Demands {
    pub fn open_in(&self, namespace: &str) -> usize {
        self.open.range(Key::new(namespace, "")..).take_while(|(key, _)| key.namespace() == namespace).count()
    }

    /// The longest of this size's recent start times.
    pub fn start_time(&self, size: &str) -> Option<Period> {
        self.starts.get(size)?.iter().max().copied()
    }

    pub fn slowest_start(&self) -> Option<Period> {
        self.starts.values().flatten().max().copied()
    }
}
