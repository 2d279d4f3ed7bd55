//! Merges the watches of several kinds, and says when all are up to date.

use std::{collections::BTreeMap, time::Duration};

use futures::{
    StreamExt,
    stream::{self, BoxStream},
};
use loadline_types::{Kind, Observation, tenant::PodIdentity};
use tokio::{
    sync::mpsc::{self, Receiver},
    task::JoinSet,
    time::{Instant, sleep_until},
};
use tracing::{Instrument, Span};

use super::follow::{Follower, Report};
use crate::client::ApiClient;

/// How many observations may wait for the reader before the watches do.
const BACKLOG: usize = 1_024;
const LONGEST_TERM_SECS: u64 = 120;

pub(super) fn observe(
    client: ApiClient,
    identity: Option<PodIdentity>,
    kinds: &'static [Kind],
    alive: Duration,
) -> BoxStream<'static, Observation> {
    let span = Span::current();
    let start = async move {
        let pulse = Pulse::new(kinds, alive);
        let (sender, reports) = mpsc::channel(BACKLOG);
        let follow = |&kind| {
            Follower::new(client.clone(), identity.clone(), kind, pulse.term, sender.clone())
                .run()
                .instrument(span.clone())
        };
        let merged = Merged { reports, _followers: kinds.iter().map(follow).collect(), pulse };
        stream::unfold(merged, |mut merged| async { Some((merged.next().await?, merged)) })
    };
    stream::once(start).flatten().boxed()
}

struct Merged {
    reports: Receiver<Report>,
    /// Dropping it ends them.
    _followers: JoinSet<()>,
    pulse: Pulse,
}

impl Merged {
    async fn next(&mut self) -> Option<Observation> {
        loop {
            let now = Instant::now();
            if self.pulse.beat(now) {
                return Some(Observation::Alive);
            }
            let due = self.pulse.due().filter(|due| *due > now);
            let report = tokio::select! {
                report = self.reports.recv() => report?,
                () = sleep_until(due.unwrap_or(now)), if due.is_some() => continue,
            };
            match report {
                Report::Observed(observation) => return Some(observation),
                Report::Confirmed(kind, at) => drop(self.pulse.confirmed.insert(kind, at)),
                Report::Lost(kind) => drop(self.pulse.confirmed.remove(&kind)),
                Report::Unreachable if self.pulse.is_new_outage(Instant::now()) => return Some(Observation::Outage),
                Report::Unreachable => {}
            }
        }
    }
}

struct Pulse {
    kinds: &'static [Kind],
    alive: Duration,
    /// How long each watch lasts: half a period, so that every period holds a confirmation.
    term: Duration,
    confirmed: BTreeMap<Kind, Instant>,
    last: Option<Instant>,
    last_outage: Option<Instant>,
}

impl Pulse {
    fn new(kinds: &'static [Kind], alive: Duration) -> Self {
        let term = Duration::from_secs(alive.as_secs().div_ceil(2).clamp(1, LONGEST_TERM_SECS));
        Self { kinds, alive, term, confirmed: BTreeMap::new(), last: None, last_outage: None }
    }

    fn due(&self) -> Option<Instant> {
        self.last?.checked_add(self.alive)
    }

    /// Every watch finds it at each try, and once a period is enough.
    fn is_new_outage(&mut self, now: Instant) -> bool {
        let new = self.last_outage.is_none_or(|last| now - last >= self.alive);
        if new {
            self.last_outage = Some(now);
        }
        new
    }

    /// Whether to say `Alive` now. No confirmation counts twice, or when it is old.
    fn beat(&mut self, now: Instant) -> bool {
        let counts = |at: &Instant| self.last.is_none_or(|last| *at > last) && now - *at <= self.term * 2;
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

    /// The seconds, up to 120, at which a pulse of 30 s beats. Nodes are confirmed throughout.
    fn beats(drivers_confirmed: &[u64]) -> Vec<u64> {
        let (mut pulse, start) = (Pulse::new(Kind::OF_NODES, Duration::from_secs(30)), Instant::now());
        let beat = |second: &u64| {
            let now = start + Duration::from_secs(*second);
            pulse.confirmed.insert(Kind::Node, now);
            if drivers_confirmed.contains(second) {
                pulse.confirmed.insert(Kind::NodeDrivers, now);
            }
            pulse.beat(now)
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
    fn an_outage_is_told_at_once_and_then_each_period() {
        let (mut pulse, start) = (Pulse::new(Kind::OF_NODES, Duration::from_secs(30)), Instant::now());
        let told = [0, 0, 29, 31, 60, 61].map(|second| pulse.is_new_outage(start + Duration::from_secs(second)));
        assert_eq!(told, [true, false, false, true, false, true]);
    }

    #[test]
    fn a_confirmation_that_waited_behind_a_backlog_does_not_count() {
        let (mut pulse, start) = (Pulse::new(&[Kind::Pod], Duration::from_secs(30)), Instant::now());
        pulse.confirmed.insert(Kind::Pod, start);
        assert!(!pulse.beat(start + Duration::from_secs(31)));
    }
}
