//! A figure for each slot of the last eight days, and the forecast that follows from their rhythm.

use std::{collections::VecDeque, ops::Range};

use serde::{Deserialize, Serialize};

pub const SLOTS_PER_HOUR: i64 = 12;
pub const SLOTS_PER_DAY: i64 = 24 * SLOTS_PER_HOUR;
const DAYS_PER_WEEK: i64 = 7;
/// A week, and a day more, so that the hours around the same time last week are there too.
const KEPT_SLOTS: i64 = (DAYS_PER_WEEK + 1) * SLOTS_PER_DAY;
/// Two days are alike if their levels differ by at most this percentage.
const ALIKE: u64 = 25;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
pub struct Series {
    /// The slot after the last one recorded.
    end: i64,
    values: VecDeque<u32>,
}

/// The upper of the two middle values, if their number is even.
pub fn median<T: Ord + Copy>(values: impl IntoIterator<Item = T>) -> Option<T> {
    let mut values: Vec<T> = values.into_iter().collect();
    let middle = values.len() / 2;
    (!values.is_empty()).then(|| *values.select_nth_unstable(middle).1)
}

impl Series {
    /// The slots that have a value.
    pub fn slots(&self) -> Range<i64> {
        self.end - self.values.len() as i64..self.end
    }

    pub fn get(&self, slot: i64) -> Option<u32> {
        self.values.get(usize::try_from(slot - self.slots().start).ok()?).copied()
    }

    /// Gives `value` to each of the slots. A series that does not lead up to them starts again.
    pub(crate) fn record(&mut self, slots: Range<i64>, value: u32) {
        if slots.is_empty() {
            return;
        }
        if self.end != slots.start {
            self.values.clear();
        }
        self.end = slots.end;
        self.values.extend(std::iter::repeat_n(value, (slots.end - slots.start).min(KEPT_SLOTS) as usize));
        self.values.drain(..self.values.len().saturating_sub(KEPT_SLOTS as usize));
    }

    /// The mean of those of the slots that have a value.
    pub fn mean(&self, slots: Range<i64>) -> Option<u32> {
        let values = slots.filter_map(|slot| self.get(slot));
        let (sum, count) = values.fold((0, 0), |(sum, count), value| (sum + u64::from(value), count + 1));
        sum.checked_div(count).map(|mean| mean as u32)
    }

    /// The same time as `slot` on each of the last seven days. Once a whole week is known, only the days that were like
    /// the one a week ago count, so that a Saturday is not judged by weekdays.
    pub fn similar_slots(&self, slot: i64) -> Vec<i64> {
        let level = |slot: i64| self.mean(slot..slot + SLOTS_PER_HOUR).map_or(0, u64::from);
        let is_known = |slot: &i64| self.slots().contains(slot);
        let last_week = Some(slot - DAYS_PER_WEEK * SLOTS_PER_DAY).filter(is_known).map(level);
        let is_alike = |slot: &i64| last_week.is_none_or(|usual| level(*slot).abs_diff(usual) * 100 <= usual * ALIKE);
        (1..=DAYS_PER_WEEK).map(|days| slot - days * SLOTS_PER_DAY).filter(is_known).filter(is_alike).collect()
    }

    /// The likeliest value of a slot, by the days before it.
    pub fn predict(&self, slot: i64) -> Option<u32> {
        median(self.similar_slots(slot).into_iter().filter_map(|slot| self.get(slot)))
    }
}
