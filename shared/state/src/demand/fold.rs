//! Folds the events about demands.

use std::sync::Arc;

use loadline_types::{Key, Period, demand::Demand};

use super::{DemandEvent, Demands, Open, Progress, Receipt, Status, StatusUpdate, Token};
use crate::{State, event::EventPosition};

/// Beyond this many, the oldest status update is dropped unsent. The journal still has it.
const MAX_QUEUED_NEWS: usize = 50_000;
/// How many start times are remembered for each size.
const START_TIMES_KEPT: usize = 5;

impl State {
    pub(crate) fn on_demand(&mut self, event: &DemandEvent, at: EventPosition) {
        let demands = &mut self.demands;
        match event {
            DemandEvent::Accepted { demand, receipt } => demands.on_accepted(demand, *receipt),
            DemandEvent::Withdrawn { demand, revision, receipt } => {
                demands.record_receipt(demand, *receipt);
                demands.close(demand);
                demands.remember_revision(demand, *revision);
            }
            DemandEvent::Read { through, .. } => demands.read.advance(*through),
            DemandEvent::Expired { demand } => {
                if let Some(open) = demands.close(demand) {
                    demands.remember_revision(demand, open.demand.revision);
                    demands.queue_news(&open, Status::Expired.into());
                }
            }
            DemandEvent::Answered { news } => demands.news.retain(|queued| queued.id > *news),
            DemandEvent::Progress { demand, sequence, progress } => {
                demands.planned = at.now;
                demands.on_progress(demand, *sequence, progress);
            }
            DemandEvent::Packed(fillings) => demands.packing.clone_from(fillings),
            DemandEvent::Holding(nodes) => self.tenancy.set_room_payers(nodes),
            DemandEvent::Headroom(entries) => demands.headroom.clone_from(entries),
            DemandEvent::Released { purchases } => self.provisioning.drop_dry_run_purchases(purchases),
        }
    }
}

impl Demands {
    pub(crate) fn record_start_time(&mut self, size: &str, took: Period) {
        let starts = self.starts.entry(size.to_owned()).or_default();
        if starts.len() == START_TIMES_KEPT {
            starts.pop_front();
        }
        starts.push_back(took);
    }

    fn record_receipt(&mut self, key: &Key, receipt: Receipt) {
        self.read.advance(receipt.position);
        if let Some(event) = receipt.event {
            self.memory.remember(key.namespace(), event, receipt.position.sequence);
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
            self.memory.remember(key.namespace(), Token::of_demand(key.name()), revision);
        }
    }

    fn queue_news(&mut self, open: &Open, progress: Progress) {
        if self.news.len() >= MAX_QUEUED_NEWS {
            self.news.pop_front();
        }
        self.last_news += 1;
        let (demand, revision) = (open.demand.key.clone(), open.demand.revision);
        self.news.push_back(StatusUpdate { id: self.last_news, demand, sequence: open.sequence, revision, progress });
    }

    fn on_accepted(&mut self, demand: &Arc<Demand>, receipt: Receipt) {
        let key = &demand.key;
        self.record_receipt(key, receipt);
        self.close(key);
        self.ends.insert((demand.until, key.clone()));
        self.unplanned.insert(key.clone());
        let open = Open { demand: Arc::clone(demand), sequence: receipt.position.sequence, progress: None };
        self.open.insert(key.clone(), open);
    }

    fn on_progress(&mut self, key: &Key, sequence: u64, progress: &Progress) {
        let Some(open) = self.open.get_mut(key).filter(|open| open.sequence == sequence) else { return };
        open.progress = Some(progress.clone());
        let open = open.clone();
        self.unplanned.remove(key);
        self.queue_news(&open, progress.clone());
    }
}
