//! Merges the watches of several kinds, and says when all are up to date.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    time::Duration,
};

use futures::{
    StreamExt,
    stream::{self, BoxStream},
};
use loadline_types::{Kind, Observation, tenant::PodIdentity};
use tokio::{
    sync::{
        mpsc::{self, Receiver},
        watch,
    },
    task::JoinSet,
    time::{Instant, sleep_until},
};
use tracing::{Instrument, Span};

use super::{
    kind_watcher::{KindWatcher, WatchReport},
    kinds::WatchedKind,
};
use crate::{
    client::ApiClient,
    devices::{DeviceJoin, DeviceKind},
};

/// How many observations are buffered before the watches block.
const BACKLOG: usize = 1_024;
const MAX_WATCH_TIMEOUT_SECS: u64 = 120;

pub(super) fn observe(
    client: ApiClient,
    identity: Option<PodIdentity>,
    kinds: &'static [Kind],
    alive: Duration,
) -> BoxStream<'static, Observation> {
    let span = Span::current();
    let start = async move {
        let heartbeat = Heartbeat::new(WatchedKind::for_kinds(kinds), alive);
        let (sender, reports) = mpsc::channel(BACKLOG);
        let (unlisted, all_listed) = watch::channel(heartbeat.kinds.iter().filter_map(device_kind).collect());
        let start_watcher = |&kind: &WatchedKind| {
            let watcher =
                KindWatcher::new(client.clone(), identity.clone(), kind, heartbeat.watch_timeout, sender.clone());
            let mut all_listed: watch::Receiver<BTreeSet<DeviceKind>> = all_listed.clone();
            let run = async move {
                // Otherwise each start would show nodes that have lost their devices.
                if matches!(kind, WatchedKind::Journalled(Kind::Pod | Kind::Node)) {
                    let _ = all_listed.wait_for(BTreeSet::is_empty).await;
                }
                watcher.run().await;
            };
            run.instrument(span.clone())
        };
        let merged = MergedWatches {
            reports,
            _watchers: heartbeat.kinds.iter().map(start_watcher).collect(),
            heartbeat,
            devices: DeviceJoin::default(),
            unlisted,
            ready: VecDeque::new(),
        };
        stream::unfold(merged, |mut merged| async { Some((merged.next().await?, merged)) })
    };
    stream::once(start).flatten().boxed()
}

fn device_kind(kind: &WatchedKind) -> Option<DeviceKind> {
    match kind {
        WatchedKind::Device(kind) => Some(*kind),
        WatchedKind::Journalled(_) => None,
    }
}

struct MergedWatches {
    reports: Receiver<WatchReport>,
    /// Dropping this stops the watches.
    _watchers: JoinSet<()>,
    heartbeat: Heartbeat,
    devices: DeviceJoin,
    unlisted: watch::Sender<BTreeSet<DeviceKind>>,
    ready: VecDeque<Observation>,
}

impl MergedWatches {
    async fn next(&mut self) -> Option<Observation> {
        loop {
            if let Some(observation) = self.ready.pop_front() {
                return Some(observation);
            }
            let now = Instant::now();
            if self.heartbeat.beat(now) {
                return Some(Observation::Alive);
            }
            let due = self.heartbeat.due().filter(|due| *due > now);
            let report = tokio::select! {
                report = self.reports.recv() => report?,
                () = sleep_until(due.unwrap_or(now)), if due.is_some() => continue,
            };
            match report {
                WatchReport::Observed(observation) => self.ready.extend(self.devices.observe(observation)),
                WatchReport::Device(kind, name, object) => {
                    self.ready.extend(self.devices.set(kind, &name, object.as_ref()))
                }
                WatchReport::DevicesListed(kind, names) => {
                    self.ready.extend(self.devices.listed(kind, &names));
                    self.unlisted.send_if_modified(|unlisted| unlisted.remove(&kind));
                }
                WatchReport::Confirmed(kind, at) => drop(self.heartbeat.confirmed.insert(kind, at)),
                WatchReport::Lost(kind) => drop(self.heartbeat.confirmed.remove(&kind)),
                WatchReport::Unreachable => {
                    let is_new = self.heartbeat.record_outage(Instant::now());
                    if is_new {
                        return Some(Observation::Outage);
                    }
                }
            }
        }
    }
}

struct Heartbeat {
    kinds: Vec<WatchedKind>,
    alive: Duration,
    /// How long each watch lasts: half a period, so that every period holds a confirmation.
    watch_timeout: Duration,
    confirmed: BTreeMap<WatchedKind, Instant>,
    last: Option<Instant>,
    last_outage: Option<Instant>,
}

impl Heartbeat {
    fn new(kinds: Vec<WatchedKind>, alive: Duration) -> Self {
        let watch_timeout = Duration::from_secs(alive.as_secs().div_ceil(2).clamp(1, MAX_WATCH_TIMEOUT_SECS));
        Self { kinds, alive, watch_timeout, confirmed: BTreeMap::new(), last: None, last_outage: None }
    }

    fn due(&self) -> Option<Instant> {
        self.last?.checked_add(self.alive)
    }

    /// Records an outage, and returns whether to report it. Every watch hits it at each retry, and one report a period
    /// is enough.
    fn record_outage(&mut self, now: Instant) -> bool {
        let new = self.last_outage.is_none_or(|last| now - last >= self.alive);
        if new {
            self.last_outage = Some(now);
        }
        new
    }

    /// Records a heartbeat if `Alive` is due now, and returns whether it did. No confirmation counts twice, or when it
    /// is old.
    fn beat(&mut self, now: Instant) -> bool {
        let counts = |at: &Instant| self.last.is_none_or(|last| *at > last) && now - *at <= self.watch_timeout * 2;
        let beats = self.last.is_none_or(|last| now - last >= self.alive)
            && self.kinds.iter().all(|kind| self.confirmed.get(kind).is_some_and(counts));
        if beats {
            self.last = Some(now);
        }
        beats
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const NODES: WatchedKind = WatchedKind::Journalled(Kind::Node);
    const DRIVERS: WatchedKind = WatchedKind::Journalled(Kind::NodeDrivers);

    /// The seconds, up to 120, at which a heartbeat of 30 s fires. Nodes are confirmed throughout.
    fn beats(drivers_confirmed: &[u64]) -> Vec<u64> {
        let (mut heartbeat, start) = (Heartbeat::new(vec![NODES, DRIVERS], Duration::from_secs(30)), Instant::now());
        let beat = |second: &u64| {
            let now = start + Duration::from_secs(*second);
            heartbeat.confirmed.insert(NODES, now);
            if drivers_confirmed.contains(second) {
                heartbeat.confirmed.insert(DRIVERS, now);
            }
            heartbeat.beat(now)
        };
        (0..=120).filter(beat).collect()
    }

    #[test]
    fn it_beats_once_all_are_listed_and_then_each_period() {
        assert_eq!(beats(&[2, 17, 32, 47, 62, 77, 92, 107]), [2, 32, 62, 92]);
    }

    #[test]
    fn one_silent_watch_stops_it_within_a_period_until_that_watch_is_back() {
        assert_eq!(beats(&[0, 15, 100]), [0, 30, 100]);
    }

    #[test]
    fn an_outage_is_reported_at_once_and_then_each_period() {
        let (mut heartbeat, start) = (Heartbeat::new(vec![NODES, DRIVERS], Duration::from_secs(30)), Instant::now());
        let reported =
            [0, 0, 29, 31, 60, 61].map(|second| heartbeat.record_outage(start + Duration::from_secs(second)));
        assert_eq!(reported, [true, false, false, true, false, true]);
    }

    #[test]
    fn a_confirmation_that_waited_behind_a_backlog_does_not_count() {
        let (mut heartbeat, start) = (Heartbeat::new(vec![NODES], Duration::from_secs(30)), Instant::now());
        heartbeat.confirmed.insert(NODES, start);
        assert!(!heartbeat.beat(start + Duration::from_secs(31)));
    }
}
