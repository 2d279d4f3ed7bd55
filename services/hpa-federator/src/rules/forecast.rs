//! The built-in forecaster: a workload's counts for the next hours, from those of similar days.

use loadline_state::{
    Periods,
    forecast::{SLOTS_PER_DAY, SLOTS_PER_HOUR, Series},
};
use loadline_types::{Period, Timestamp};

/// The forecast stands down while it has been wrong by more than this percentage over the last hour.
const MOST_ERROR: u64 = 35;

pub(crate) struct Prediction {
    /// Each count holds until the next, and 0 is no value.
    pub(crate) points: Vec<(Timestamp, u32)>,
    pub(crate) expires: Timestamp,
    /// When it is made anew, if nothing changes before.
    pub(crate) renew: Timestamp,
}

/// The same for a whole hour, so that the portrait is seldom written. With `is_early`, a rise comes one slot ahead, so
/// that its pods are ready in time.
pub(crate) fn predict(
    history: Option<&Series>,
    is_early: bool,
    lead: Period,
    periods: &Periods,
    now: Timestamp,
) -> Prediction {
    let slot = periods.slot_of(now);
    let first = slot - slot.rem_euclid(SLOTS_PER_HOUR);
    let lead_slots = lead.as_millis() / periods.slot().as_millis();
    let end = first + (2 * SLOTS_PER_HOUR + lead_slots).min(SLOTS_PER_DAY - SLOTS_PER_HOUR);
    // A portrait holds whole seconds.
    let start_of = |slot: i64| Timestamp(periods.start_of_slot(slot).0.div_euclid(1_000) * 1_000);
    let history = history.filter(|history| !has_predicted_badly(history, slot));
    let count = |slot: i64| history.and_then(|history| history.predict(slot)).unwrap_or(0);
    let mut points: Vec<(Timestamp, u32)> =
        (first..end).map(|slot| (start_of(slot), count(slot).max(count(slot + i64::from(is_early))))).collect();
    points.dedup_by_key(|(_, count)| *count);
    // While the counts are steady, no reading comes to show that the forecast has gone wrong.
    Prediction { points, expires: start_of(end), renew: periods.start_of_slot(slot + 1) }
}

fn has_predicted_badly(history: &Series, now: i64) -> bool {
    let pairs = (now - SLOTS_PER_HOUR..now).filter_map(|slot| history.predict(slot).zip(history.get(slot)));
    let (error, total) = pairs.fold((0, 0), |(error, total), (predicted, needed)| {
        // One replica more or less is no error, however few there are.
        (error + u64::from(predicted.abs_diff(needed).saturating_sub(1)), total + u64::from(needed))
    });
    error * 100 > total * MOST_ERROR
}
