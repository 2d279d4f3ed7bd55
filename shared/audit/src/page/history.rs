//! Follows one cluster's journal, and keeps a bounded chart and timeline of it.

use std::{collections::VecDeque, sync::Arc, time::Duration};

use anyhow::Result;
use loadline_journal::{Clock, Start};
use loadline_retry::Retry;
use loadline_state::{Record, State};
use loadline_types::Timestamp;
use serde::Serialize;
use tokio::sync::{RwLock, watch};

use crate::{
    Journal,
    explain::Subject,
    overview::{self, Leases},
};

const MAX_POINTS: usize = 1_500;
const MAX_ENTRIES: usize = 50_000;
const LEASE_POLL: Duration = Duration::from_secs(3);

pub(super) struct FollowedJournal {
    pub(super) journal: Journal,
    pub(super) history: Arc<RwLock<History>>,
    /// The last message that changed anything.
    pub(super) changed: watch::Sender<u64>,
}

#[derive(Default)]
pub(super) struct History {
    pub(super) state: State,
    pub(super) points: Vec<Point>,
    /// Points are at least this many milliseconds apart, as a power of two.
    grain: u32,
    pub(super) timeline: VecDeque<Entry>,
    pub(super) leases: Leases,
    pub(super) caught_up: bool,
    pub(super) trouble: Option<String>,
}

/// A point of the chart: a time, the hourly cost in millionths from then on, and the number of nodes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub(super) struct Point(Timestamp, i64, usize);

#[derive(Clone, Serialize)]
pub(super) struct Entry {
    /// The event's message, and its position in it.
    id: (u64, usize),
    pub(super) now: Timestamp,
    service: &'static str,
    text: String,
    warning: bool,
    subject: String,
}

impl FollowedJournal {
    pub(super) fn new(mut journal: Journal) -> Self {
        journal.shows_progress = false;
        Self { journal, history: Arc::default(), changed: watch::Sender::new(0) }
    }

    pub(super) async fn follow_with_retries(self: Arc<Self>, since: Option<Timestamp>) {
        let following = async {
            let mut retry = Retry::new(Duration::from_millis(250), Duration::from_secs(10));
            while let Err(error) = self.follow(since).await {
                self.history.write().await.trouble = Some(format!("the journal cannot be read: {error:#}"));
                if self.journal.live().is_none() {
                    break;
                }
                tokio::time::sleep(retry.next_delay()).await;
            }
        };
        let polling_leases = async {
            while self.journal.live().is_some() {
                let (mut leases, now) = (overview::leases(&self.journal).await, Clock::System.now());
                // A short lease would seem to expire between two polls.
                leases.values_mut().flatten().filter(|ends| now < **ends).for_each(|ends| *ends = Timestamp(i64::MAX));
                self.history.write().await.leases = leases;
                tokio::time::sleep(LEASE_POLL).await;
            }
        };
        tokio::join!(following, polling_leases);
    }

    async fn follow(&self, since: Option<Timestamp>) -> Result<()> {
        let mut reading = self.journal.begin(Some(since.map_or(Start::Oldest, Start::Before)), true).await?;
        let last = reading.last_seq();
        *self.history.write().await =
            History { state: reading.take_state(), caught_up: last == Some(0), ..History::default() };
        while let Some(record) = reading.next().await? {
            let mut history = self.history.write().await;
            history.fold(&record, since.is_none_or(|since| since <= record.now));
            history.caught_up = last.is_some_and(|last| record.seq >= last);
            if history.caught_up {
                self.changed.send_if_modified(|changed| std::mem::replace(changed, history.state.changed) != *changed);
            }
        }
        self.history.write().await.caught_up = true;
        self.changed.send_replace(u64::MAX);
        Ok(())
    }
}

impl History {
    fn fold(&mut self, record: &Record, shown: bool) {
        let Record { seq, role, now, .. } = *record;
        for (index, event) in record.events.iter().enumerate().filter(|(_, event)| shown && !event.is_routine()) {
            let (subject, warning) = (Subject::of(event, seq, &self.state).to_string(), event.is_warning());
            let entry = Entry { id: (seq, index), now, service: role.name(), text: event.sentence(), warning, subject };
            if self.timeline.len() == MAX_ENTRIES {
                self.timeline.pop_front();
            }
            self.timeline.push_back(entry);
        }
        self.state.apply(record);
        if shown && (self.state.changed == seq || self.points.is_empty()) {
            self.plot(Point(
                self.state.now(),
                overview::hourly(&self.state).millionths(),
                self.state.cluster.nodes.len(),
            ));
        }
    }

    fn plot(&mut self, point: Point) {
        let together = |grain: u32, first: &Point, second: &Point| first.0.0 >> grain == second.0.0 >> grain;
        match self.points.last_mut() {
            Some(last) if (last.1, last.2) == (point.1, point.2) => {}
            Some(last) if together(self.grain, last, &point) => *last = Point(last.0, point.1, point.2),
            _ => self.points.push(point),
        }
        while self.points.len() > MAX_POINTS {
            self.grain += 1;
            self.points.dedup_by(|later, earlier| {
                let merges = together(self.grain, later, earlier);
                if merges {
                    *earlier = Point(earlier.0, later.1, later.2);
                }
                merges
            });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_chart_stays_small_and_keeps_its_beginning_and_its_last_value() {
        let mut history = History::default();
        (0..100_000).for_each(|step| history.plot(Point(Timestamp(step * 1_000), step, 1)));
        assert!((MAX_POINTS / 3..=MAX_POINTS).contains(&history.points.len()));
        assert_eq!((history.points[0].0, history.points.last().unwrap().1), (Timestamp(0), 99_999));
    }
}
