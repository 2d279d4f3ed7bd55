//! The open demands, and the fold that keeps them.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    sync::Arc,
};

use serde::{Deserialize, Serialize};

use super::{Demand, DemandEvent, Filling, Memory, Position, Progress, Receipt, Status, Token};
use crate::{Key, Period, Stage, State, Timestamp, state::At};

/// Beyond this, the oldest news is never sent: the journal still has it.
const MOST_NEWS: usize = 50_000;
/// How many starts of each size are remembered.
const STARTS: usize = 5;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Demands {
    pub open: BTreeMap<Key, Open>,
    /// The open demands by their `until`.
    pub ends: BTreeSet<(Timestamp, Key)>,
    /// Those that the sizer has yet to look at.
    pub unplanned: BTreeSet<Key>,
    /// When it last had something to say of one.
    pub planned: Timestamp,
    pub headroom: BTreeMap<Key, Progress>,
    pub packing: Vec<Filling>,
    /// How far the inbox is read.
    pub read: Position,
    pub memory: Memory,
    /// What publishers have yet to be told, oldest first.
    pub news: VecDeque<News>,
    last_news: u64,
    /// By size: how long its last nodes took from the order until they could take pods.
    starts: BTreeMap<String, VecDeque<Period>>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Open {
    pub demand: Arc<Demand>,
    /// Of its message in the inbox.
    pub sequence: u64,
    pub progress: Option<Progress>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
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
            DemandEvent::Released { purchases } => self.purchases.retain(|id, purchase| {
                !(purchases.contains(id) && purchase.stage == Stage::WouldDo && purchase.buy.pods.is_empty())
            }),
        }
    }
}
