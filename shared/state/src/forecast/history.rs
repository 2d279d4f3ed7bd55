//! One pool's load over the last eight days, and what can be read from it.

use std::{collections::VecDeque, ops::Range};

use loadline_types::{Load, Money};
use serde::{Deserialize, Serialize};

use super::series::{SLOTS_PER_DAY, SLOTS_PER_HOUR, Series, median};

/// So many rises make a pattern, and fewer are chance.
pub(super) const FEWEST_RISES: usize = 3;

/// The load counts the requests of ordinary pods, and not those of DaemonSets.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
pub struct PoolHistory {
    /// Each slot's highest load.
    millicores: Series,
    mebibytes: Series,
    /// Each slot's largest rise.
    rise_millicores: Series,
    rise_mebibytes: Series,
    rise_pods: Series,
    /// What DaemonSets take of one node.
    pub(super) daemons: Load,
    /// The mean hourly price of one node.
    pub(super) node_price: Money,
    /// The slots of the last day, oldest first.
    pub(super) outcomes: VecDeque<Outcome>,
}

/// Some pods, and what they request together.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename = "forecast.Rise")]
pub(super) struct Rise {
    pub pods: u32,
    pub load: Load,
}

/// How the forecast did in one slot.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename = "forecast.Outcome")]
pub(super) struct Outcome {
    pub expected_rise: bool,
    /// The hourly prices of the nodes that only the forecast kept, and of all the pool's nodes.
    pub kept: Money,
    pub cost: Money,
}

impl PoolHistory {
    pub(super) fn record(&mut self, slots: Range<i64>, load: Load, rise: Rise, outcome: Outcome) {
        self.millicores.record(slots.clone(), load.millicores);
        self.mebibytes.record(slots.clone(), load.mebibytes);
        for (series, amount) in [
            (&mut self.rise_millicores, rise.load.millicores),
            (&mut self.rise_mebibytes, rise.load.mebibytes),
            (&mut self.rise_pods, rise.pods),
        ] {
            // Any further slots passed unseen.
            series.record(slots.start..slots.start + 1, amount);
            series.record(slots.start + 1..slots.end, 0);
        }
        self.outcomes.push_back(outcome);
        self.outcomes.drain(..self.outcomes.len().saturating_sub(SLOTS_PER_DAY as usize));
    }

    pub(super) fn slots(&self) -> Range<i64> {
        self.millicores.slots()
    }

    /// The last so many slots, or as many as there are.
    pub(super) fn last(&self, count: i64) -> Range<i64> {
        let all = self.slots();
        all.start.max(all.end - count)..all.end
    }

    pub(super) fn load_at(&self, slot: i64) -> Option<Load> {
        Some(Load { millicores: self.millicores.get(slot)?, mebibytes: self.mebibytes.get(slot)? })
    }

    /// `None` if the load did not rise in the slot.
    pub(super) fn rise_at(&self, slot: i64) -> Option<Rise> {
        let pods = self.rise_pods.get(slot).filter(|pods| *pods > 0)?;
        let load = Load { millicores: self.rise_millicores.get(slot)?, mebibytes: self.rise_mebibytes.get(slot)? };
        Some(Rise { pods, load }).filter(|_| load.size() > 0)
    }

    pub(super) fn similar_slots(&self, slot: i64) -> Vec<i64> {
        self.millicores.similar_slots(slot)
    }

    /// What a node with these resources has left for ordinary pods.
    pub fn usable(&self, allocatable: Load) -> Load {
        allocatable - self.daemons
    }

    /// The highest millicores of a slot, if it has passed, and those that the days before it lead one to expect.
    pub fn requested_and_expected(&self, slot: i64) -> (Option<u32>, Option<u32>) {
        (self.millicores.get(slot), self.millicores.predict(slot))
    }

    /// The mean load of the last day.
    pub fn usual_load(&self) -> Load {
        let mean = |series: &Series| series.mean(self.last(SLOTS_PER_DAY)).unwrap_or(0);
        Load { millicores: mean(&self.millicores), mebibytes: mean(&self.mebibytes) }
    }

    /// Whether the load has risen again and again in the last day.
    pub fn is_changing(&self) -> bool {
        self.last(SLOTS_PER_DAY).rev().filter_map(|slot| self.rise_at(slot)).nth(FEWEST_RISES - 1).is_some()
    }

    /// For how many slots the load has either been as it is `now`, or within `capacity`. If it always has, or if under
    /// an hour is known, that is taken to be at least a day.
    pub fn slots_within(&self, now: Load, capacity: Load) -> i64 {
        let (low, high) = (now.scaled(98, 100), now.scaled(102, 100));
        let is_within = |load: Load| load.fits_in(capacity) || low.fits_in(load) && load.fits_in(high);
        // The first slot is only a part of one, in which the pool may have been filling.
        let all = self.slots().start + 1..self.slots().end;
        let known = all.end - all.start;
        match all.rev().position(|slot| !self.load_at(slot).is_some_and(is_within)) {
            Some(slots) if known >= SLOTS_PER_HOUR => slots as i64,
            _ => known.max(SLOTS_PER_DAY),
        }
    }

    /// How the load went on from about this time on each similar day, for so many slots. On the first day, how it went on
    /// from each of the last hours.
    pub fn similar_paths(&self, slots: i64) -> Vec<Vec<Load>> {
        let similar = self.similar_slots(self.slots().end);
        let mut starts: Vec<i64> = similar.into_iter().flat_map(|slot| [slot - 3, slot, slot + 3]).collect();
        if starts.is_empty() {
            starts.extend(self.last(3 * SLOTS_PER_HOUR).step_by(SLOTS_PER_HOUR as usize / 2));
        }
        let path = |start: i64| (start..start + slots).map_while(|slot| self.load_at(slot)).collect::<Vec<_>>();
        starts.into_iter().map(path).filter(|path| !path.is_empty()).collect()
    }

    /// In how many slots the load is expected to have grown by more than `growth`, if that is within `horizon`.
    pub fn slots_until_growth(&self, growth: Load, horizon: i64) -> Option<i64> {
        let until = |from: i64| {
            let limit = self.load_at(from - 1)? + growth;
            let passed = (0..horizon).find(|ahead| self.load_at(from + ahead).is_some_and(|it| !it.fits_in(limit)));
            Some(passed.unwrap_or(horizon))
        };
        median(self.similar_slots(self.slots().end).into_iter().filter_map(until)).filter(|slots| *slots < horizon)
    }
}
