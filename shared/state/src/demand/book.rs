//! The open demands, and the fold that keeps them.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    sync::Arc,
};

use loadline_types::{Key, Period, Timestamp, demand::Demand};
use serde::{Deserialize, Serialize};

use super::{DemandEvent, Filling, Memory, Position, Progress, Receipt, Status, Token};
use crate::{State, event::At};

/// Beyond this, the oldest news is never sent: the journal still has it.
const MOST_NEWS: usize = 50_000;
/// How many starts of each size are remembered.
const STARTS: usize = 5;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
pub struct Demands {
    open: BTreeMap<Key, Open>,
    /// The open demands by their `until`.
    ends: BTreeSet<(Timestamp, Key)>,
    /// Those that the sizer has yet to look at.
    unplanned: BTreeSet<Key>,
    /// When it last had something to say of one.
    planned: Timestamp,
    headroom: BTreeMap<Key, Progress>,
    packing: Vec<Filling>,
    /// How far the inbox is read.
    read: Position,
    memory: Memory,
    /// What publishers have yet to be told, oldest first.
    news: VecDeque<News>,
    last_news: u64,
    /// By size: how long its last nodes took from the order until they could take pods.
    starts: BTreeMap<String, VecDeque<Period>>,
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

    pub fn news(&self) -> &VecDeque<News> {
        &self.news
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Open {
    pub demand: Arc<Demand>,
    /// Of its message in the inbox.
    pub sequence: u64,
    pub progress: Option<Progress>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct News {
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

    /// The slowest of the last starts of this size.
    pub fn start_time(&self, size: &str) -> Option<Period> {
        self.starts.get(size)?.iter().max().copied()
    }

    pub fn slowest_start(&self) -> Option<Period> {
        self.starts.values().flatten().max().copied()
    }

    pub(crate) fn note_start(&mut self, size: &str, took: Period) {
        let starts = self.starts.entry(size.to_owned()).or_default();
        if starts.len() == STARTS {
            starts.pop_front();
        }
        starts.push_back(took);
    }

    fn received(&mut self, key: &Key, receipt: Receipt) {
        self.read.advance(receipt.position);
        if let Some(event) = receipt.event {
            self.memory.note(key.namespace(), event, receipt.position.sequence);
        }
    }

    fn close(&mut self, key: &Key) -> Option<Open> {
        let open = self.open.remove(key)?;
        self.ends.remove(&(open.demand.until, key.clone()));
        self.unplanned.remove(key);
        Some(open)
    }

    fn remember_revision(&mut self, key: &Key, revision: Option<u64>) {
        if let Some(revision) = revision {
            self.memory.note(key.namespace(), Token::of_demand(key.name()), revision);
        }
    }

    fn announce(&mut self, open: &Open, progress: Progress) {
        if self.news.len() >= MOST_NEWS {
            self.news.pop_front();
        }
        self.last_news += 1;
        let (demand, revision) = (open.demand.key.clone(), open.demand.revision);
        self.news.push_back(News { id: self.last_news, demand, sequence: open.sequence, revision, progress });
    }

    fn accept(&mut self, demand: &Arc<Demand>, receipt: Receipt) {
        let key = &demand.key;
        self.received(key, receipt);
        self.close(key);
        self.ends.insert((demand.until, key.clone()));
        self.unplanned.insert(key.clone());
        let open = Open { demand: Arc::clone(demand), sequence: receipt.position.sequence, progress: None };
        self.open.insert(key.clone(), open);
    }

    fn progressed(&mut self, key: &Key, sequence: u64, progress: &Progress) {
        let Some(open) = self.open.get_mut(key).filter(|open| open.sequence == sequence) else { return };
        open.progress = Some(progress.clone());
        let open = open.clone();
        self.unplanned.remove(key);
        self.announce(&open, progress.clone());
    }
}

impl State {
    pub(crate) fn apply_demand(&mut self, event: &DemandEvent, at: At) {
        let book = &mut self.demands;
        match event {
            DemandEvent::Accepted { demand, receipt } => book.accept(demand, *receipt),
            DemandEvent::Withdrawn { demand, revision, receipt } => {
                book.received(demand, *receipt);
                book.close(demand);
                book.remember_revision(demand, *revision);
            }
            DemandEvent::Read { through, .. } => book.read.advance(*through),
            DemandEvent::Expired { demand } => {
                if let Some(open) = book.close(demand) {
                    book.remember_revision(demand, open.demand.revision);
                    book.announce(&open, Status::Expired.into());
                }
            }
            DemandEvent::Answered { news } => book.news.retain(|waiting| waiting.id > *news),
            DemandEvent::Progress { demand, sequence, progress } => {
                book.planned = at.now;
                book.progressed(demand, *sequence, progress);
            }
            DemandEvent::Packed(fillings) => book.packing.clone_from(fillings),
            DemandEvent::Holding(nodes) => self.tenancy.hold_room(nodes),
            DemandEvent::Headroom(entries) => book.headroom.clone_from(entries),
            DemandEvent::Released { purchases } => self.provisioning.drop_unwanted_rehearsals(purchases),
        }
    }
}
