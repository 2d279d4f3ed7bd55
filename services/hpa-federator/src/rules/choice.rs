//! Picks one replica count from the providers' recommendations, for now and for the lead time.

use std::{cmp::Reverse, collections::BTreeSet};

use loadline_state::replicas::{Gray, Limit, Provider, Scaling};
use loadline_types::{Period, Timestamp};

use super::{clamp_count, timeline::Timeline};

/// Each provider's timeline or error, in the order of the providers.
pub type Timelines = [Result<Timeline, String>];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Choice {
    /// An index into the providers.
    pub winner: Option<usize>,
    pub desired: u32,
    pub limited: Option<Limit>,
    /// The maximum, after any ceiling.
    pub max: u32,
}

/// The `baseline` counts only where no provider has a value.
pub fn choose(scaling: &Scaling, timelines: &Timelines, current: u32, baseline: Option<u32>, at: Timestamp) -> Choice {
    let all = || scaling.providers.iter().zip(timelines);
    let value = |timeline: &Result<Timeline, String>| timeline.as_ref().ok()?.at(at);
    let competing = all().enumerate().filter(|(_, (provider, _))| !provider.ceiling);
    let best =
        competing.filter_map(|(index, (p, timeline))| Some((p.priority, value(timeline)?, Reverse(index)))).max();
    let ceilings = all().filter(|(provider, _)| provider.ceiling).filter_map(|(_, timeline)| value(timeline));
    let max = ceilings.fold(scaling.max, u32::min).max(scaling.min);

    let asked = best.map(|(priority, count, _)| (priority, count)).or(baseline.map(|count| (i32::MIN, count)));
    let wanted = asked.map_or(current, |(priority, count)| {
        let outranks = |provider: &Provider| !provider.ceiling && provider.priority >= priority;
        let has_failed_provider = all().any(|(provider, timeline)| timeline.is_err() && outranks(provider));
        if has_failed_provider { count.max(current) } else { count }
    });
    let (desired, limited) = match wanted {
        0 if asked.is_none() => (0, None),
        _ if wanted < scaling.min => (scaling.min, Some(Limit::TooFewReplicas)),
        _ if wanted > max => (max, Some(Limit::TooManyReplicas)),
        _ => (wanted, None),
    };
    let (desired, limited) = match desired {
        _ if desired > current && scaling.up.disabled => (current, Some(Limit::ScaleUpDisabled)),
        _ if desired < current && scaling.down.disabled => (current, Some(Limit::ScaleDownDisabled)),
        _ => (desired, limited),
    };
    Choice { winner: best.map(|(_, _, Reverse(index))| index), desired, limited, max }
}

/// The count at some time into a gradual change.
pub fn gray_step(from: u32, to: u32, gray: Gray, elapsed: Period) -> u32 {
    let steps = i128::from(elapsed.as_millis().max(0) / gray.interval.as_millis().max(1)) + 1;
    let percent = (steps * i128::from(gray.percent)).min(100);
    let moved = clamp_count((i128::from(from.abs_diff(to)) * percent / 100).max(1)).min(from.abs_diff(to));
    if to > from { from + moved } else { from - moved }
}

/// The highest count within the lead time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Peak {
    pub count: u32,
    /// The first instant at which the count is above the current one.
    pub from: Timestamp,
    pub reached: Timestamp,
}

pub fn ahead(
    scaling: &Scaling,
    timelines: &Timelines,
    current: u32,
    baseline: Option<u32>,
    now: Timestamp,
) -> Option<Peak> {
    if scaling.lead <= Period::ZERO {
        return None;
    }
    let changes = timelines.iter().flatten().flat_map(|timeline| &timeline.changes).map(|(at, _)| *at);
    let instants: BTreeSet<Timestamp> = changes.filter(|at| *at <= now + scaling.lead).chain([now]).collect();
    let results = instants.into_iter().map(|at| (at, choose(scaling, timelines, current, baseline, at).desired));
    results.filter(|(_, count)| *count > current).fold(None, |peak: Option<Peak>, (at, count)| match peak {
        Some(peak) if peak.count >= count => Some(peak),
        _ => Some(Peak { count, from: peak.map_or(at, |peak| peak.from), reached: at }),
    })
}
