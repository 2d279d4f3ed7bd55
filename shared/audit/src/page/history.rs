//! Follows one cluster's journal, and keeps a bounded chart and timeline of it.

use std::{
    collections::VecDeque,
    sync::{Arc, Mutex},
    time::Duration,
};

use anyhow::Result;
use loadline_journal::{Clock, Start};
use loadline_retry::Retry;
use loadline_state::{Event, ForecastUse, Record, State};
use loadline_types::{Money, Period, Timestamp};
use serde::Serialize;
use tokio::sync::{RwLock, watch};

use super::nodes::Palette;
use crate::{
    Journal,
    changes::{change, lapsed_pause},
    dry_run::DisruptionPrices,
    explain::Subject,
    overview::{self, Leases},
};

const MAX_POINTS: usize = 1_500;
const MAX_ENTRIES: usize = 50_000;
const LEASE_POLL: Duration = Duration::from_secs(3);
/// After this long with no answer from NATS, what is shown is not live.
const SILENCE: Period = Period::secs(10);
const MAX_MARKS: i64 = 200;

pub(super) struct FollowedJournal {
    pub(super) journal: Journal,
    pub(super) history: Arc<RwLock<History>>,
    /// The last message that changed anything.
    pub(super) changed: watch::Sender<u64>,
    pub(super) palette: Mutex<Palette>,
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
    /// When NATS last answered, with the journal being followed.
    confirmed: Option<Timestamp>,
    prices: DisruptionPrices,
    /// In a dry run: how many nodes would go, how many would be bought, and the hourly saving.
    pub(super) dry_run: Option<(usize, usize, Money)>,
}

/// A time on the chart, with how many pods were evicted and how many nodes bought on a forecast about then.
#[derive(Serialize)]
pub(super) struct Mark(Timestamp, usize, usize);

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
    #[serde(skip)]
    evicted: usize,
    #[serde(skip)]
    on_forecast: bool,
}

impl FollowedJournal {
    pub(super) fn new(mut journal: Journal) -> Self {
        journal.shows_progress = false;
        Self { journal, history: Arc::default(), changed: watch::Sender::new(0), palette: Mutex::default() }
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
                let leases = tokio::time::timeout(SILENCE.into(), overview::leases(&self.journal)).await;
                let (mut leases, now) = (leases.unwrap_or_default(), Clock::System.now());
                // A short lease would seem to expire between two polls.
                leases.values_mut().flatten().filter(|ends| now < **ends).for_each(|ends| *ends = Timestamp(i64::MAX));
                if !leases.is_empty() {
                    let mut history = self.history.write().await;
                    history.confirmed = history.trouble.is_none().then_some(now).or(history.confirmed);
                    history.leases = leases;
                }
                tokio::time::sleep(LEASE_POLL).await;
            }
        };
        tokio::join!(following, polling_leases);
    }

    async fn follow(&self, since: Option<Timestamp>) -> Result<()> {
        let mut reading = self.journal.begin(Some(since.map_or(Start::Oldest, Start::Before)), true).await?;
        let last = reading.last_seq();
        let (state, confirmed) = (reading.take_state(), Some(Clock::System.now()));
        *self.history.write().await = History { state, confirmed, caught_up: last == Some(0), ..History::default() };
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
    /// When NATS last answered, if that is too long ago.
    pub(super) fn silent_since(&self) -> Option<Timestamp> {
        self.confirmed.filter(|at| self.trouble.is_some() || Clock::System.now() - *at > SILENCE)
    }

    /// Where the chart begins.
    pub(super) fn start(&self) -> Option<Timestamp> {
        self.points.first().map(|point| point.0)
    }

    pub(super) fn marks(&self, end: Timestamp) -> Vec<Mark> {
        let start = self.start().unwrap_or(end);
        let width = Period::millis((end - start).as_millis() / MAX_MARKS);
        let mut marks: Vec<Mark> = Vec::new();
        for entry in self.timeline.iter().filter(|entry| entry.evicted > 0 || entry.on_forecast) {
            let bought = usize::from(entry.on_forecast);
            match marks.last_mut().filter(|mark| entry.now - mark.0 <= width) {
                Some(mark) => (mark.1, mark.2) = (mark.1 + entry.evicted, mark.2 + bought),
                None => marks.push(Mark(entry.now, entry.evicted, bought)),
            }
        }
        marks
    }

    fn fold(&mut self, record: &Record, shown: bool) {
        let (Record { seq, role, now, .. }, state) = (record, &self.state);
        let lapse = lapsed_pause(record, state).map(|text| (&Event::Alive, Some(text)));
        let told = lapse.into_iter().chain(record.events.iter().map(|event| (event, change(event, state))));
        for (index, (event, change)) in
            told.enumerate().filter(|(_, it)| shown && (it.1.is_some() || !it.0.is_routine()))
        {
            if self.timeline.len() == MAX_ENTRIES {
                self.timeline.pop_front();
            }
            self.timeline.push_back(Entry {
                id: (*seq, index),
                now: *now,
                service: role.name(),
                text: change.unwrap_or_else(|| state.sentence(event)),
                warning: event.is_warning(),
                subject: Subject::of(event, *seq, state).to_string(),
                evicted: if let Event::Evicted { pods, .. } = event { pods.len() } else { 0 },
                on_forecast: matches!(event, Event::Buy(buy) if buy.forecast == Some(ForecastUse::Room)),
            });
        }
        self.prices.note(record);
        self.state.apply(record);
        let totals = self.prices.totals(&self.state);
        self.dry_run = self.state.is_dry_run().then_some(totals);
        if shown && (self.state.changed == *seq || self.points.is_empty()) {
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
