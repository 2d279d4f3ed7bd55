//! The algorithm of Kubernetes' HPA, in whole numbers.

use std::{cmp::Ordering, collections::BTreeMap};

use loadline_state::replicas::{Aggregation, Behavior, Goal, Limit, Metric, MetricSource, Metrics, Pace, Select, Sums};
use loadline_types::{Period, Timestamp};

use super::clamp_count;

pub(crate) const DEFAULT_TOLERANCE: i64 = 100;
pub(crate) const DEFAULT_DOWN_WINDOW: Period = Period::secs(300);

/// A measured level over its target. The denominator is above zero.
#[derive(Clone, Copy)]
struct Ratio {
    numerator: i128,
    denominator: i128,
}

impl Ratio {
    fn direction(self) -> Ordering {
        self.numerator.cmp(&self.denominator)
    }

    fn is_within_tolerance(self, behavior: Option<&Behavior>) -> bool {
        let (down, up) =
            behavior.map_or((DEFAULT_TOLERANCE, DEFAULT_TOLERANCE), |b| (b.down.tolerance, b.up.tolerance));
        let bound = |tolerance: i128| self.denominator.saturating_mul(1_000 + tolerance);
        (bound(-i128::from(down))..=bound(up.into())).contains(&self.numerator.saturating_mul(1_000))
    }

    fn times(self, pods: i128) -> u32 {
        clamp_count(self.numerator.saturating_mul(pods).saturating_add(self.denominator - 1) / self.denominator)
    }
}

/// The count that the metrics ask for, given each one's sums by cluster.
pub fn propose(spec: &Metrics, sums: &[BTreeMap<String, Sums>], current: u32) -> Result<u32, String> {
    let behavior = spec.behavior.as_ref();
    let propose_for = |(metric, sums): (&Metric, &BTreeMap<String, Sums>)| {
        let proposal = match metric.is_about_pods() {
            true => by_pods(metric.goal, sums, current, behavior),
            false => by_value(metric, sums, current, behavior),
        };
        proposal.map_err(|why| format!("{}: {why}", metric.name))
    };
    let proposals: Vec<Result<u32, String>> = spec.metrics.iter().zip(sums).map(propose_for).collect();
    let largest = proposals.iter().flatten().copied().max();
    match (largest, proposals.into_iter().find_map(Result::err)) {
        (Some(largest), Some(why)) if largest < current => Err(why),
        (Some(largest), _) => Ok(largest),
        (None, why) => Err(why.unwrap_or_else(|| "there are no metrics".to_owned())),
    }
}

fn sum_clusters<T: Into<i128>>(sums: &BTreeMap<String, Sums>, part: impl Fn(&Sums) -> T) -> i128 {
    sums.values().map(|sums| part(sums).into()).sum()
}

fn first_error(sums: &BTreeMap<String, Sums>, otherwise: &str) -> String {
    sums.values().find_map(|sums| sums.last_error.clone()).unwrap_or_else(|| otherwise.to_owned())
}

fn by_pods(
    goal: Goal,
    sums: &BTreeMap<String, Sums>,
    current: u32,
    behavior: Option<&Behavior>,
) -> Result<u32, String> {
    let (ready, unready) = (sum_clusters(sums, |s| s.ready.pods), sum_clusters(sums, |s| s.unready.pods));
    if ready == 0 {
        return Err(first_error(sums, "no ready pod has a sample"));
    }
    let (usage, requests) = (sum_clusters(sums, |s| s.value.unwrap_or(0)), sum_clusters(sums, |s| s.ready.requests));
    if matches!(goal, Goal::Utilization(_)) && (requests <= 0 || sums.values().any(|sums| sums.lacks_request)) {
        return Err("a container has no request, so there is no utilization".to_owned());
    }
    // The pods of an unreachable cluster are assumed to have the same requests as the others.
    let unseen = sum_clusters(sums, |s| s.unseen);
    let missing = sum_clusters(sums, |s| s.missing.pods) + unseen;
    let missing_requests = sum_clusters(sums, |s| s.missing.requests) + unseen * requests / ready;
    let ratio = |usage: i128, pods: i128, requests: i128| match goal {
        Goal::Utilization(target) => {
            Ratio { numerator: usage.saturating_mul(100) / requests.max(1), denominator: target.max(1).into() }
        }
        Goal::Average(target) | Goal::Value(target) => {
            Ratio { numerator: usage / pods, denominator: target.max(1).into() }
        }
    };

    let first = ratio(usage, ready, requests);
    if missing == 0 && (unready == 0 || first.direction().is_le()) {
        return Ok(if first.is_within_tolerance(behavior) { current } else { first.times(ready) });
    }
    let (usage, pods, requests) = match first.direction() {
        Ordering::Equal => return Ok(current),
        Ordering::Greater => {
            (usage, ready + missing + unready, requests + missing_requests + sum_clusters(sums, |s| s.unready.requests))
        }
        Ordering::Less => {
            let assumed = match goal {
                Goal::Utilization(target) => missing_requests.saturating_mul(target.max(100).into()) / 100,
                Goal::Average(target) | Goal::Value(target) => missing * i128::from(target),
            };
            (usage.saturating_add(assumed), ready + missing, requests + missing_requests)
        }
    };
    let second = ratio(usage, pods, requests);
    let proposal = second.times(pods);
    let keeps_current = second.is_within_tolerance(behavior)
        || second.direction() != first.direction()
        || proposal.cmp(&current) != second.direction();
    Ok(if keeps_current { current } else { proposal })
}

/// By default an external metric counts once, as every member may see the same queue, and object metrics are summed.
fn across_clusters(metric: &Metric, sums: &BTreeMap<String, Sums>) -> Option<i128> {
    let is_external = !matches!(metric.source, MetricSource::Object { .. });
    let values = sums.values().filter_map(|sums| sums.value).map(i128::from);
    match metric.across_clusters.unwrap_or(if is_external { Aggregation::Max } else { Aggregation::Sum }) {
        Aggregation::Max => values.max(),
        Aggregation::Sum => values.reduce(i128::saturating_add),
    }
}

fn by_value(
    metric: &Metric,
    sums: &BTreeMap<String, Sums>,
    current: u32,
    behavior: Option<&Behavior>,
) -> Result<u32, String> {
    let numerator =
        across_clusters(metric, sums).ok_or_else(|| first_error(sums, "the metrics API has no such series"))?;
    let unseen = sum_clusters(sums, |s| s.unseen);
    let proposal = match metric.goal {
        Goal::Utilization(_) => return Err("its target must be a value or an average value".to_owned()),
        Goal::Value(target) => {
            let ratio = Ratio { numerator, denominator: target.max(1).into() };
            match current {
                0 => ratio.times(1),
                _ if ratio.is_within_tolerance(behavior) => current,
                _ if sums.values().all(|s| s.serving + s.missing.pods + s.unready.pods == 0) => {
                    return Err("the workload has no pods".to_owned());
                }
                _ => ratio.times(sum_clusters(sums, |s| s.serving)),
            }
        }
        Goal::Average(target) => {
            let (replicas, denominator) = (sum_clusters(sums, |s| s.replicas) + unseen, i128::from(target.max(1)));
            let is_within_tolerance =
                replicas > 0 && Ratio { numerator, denominator: denominator * replicas }.is_within_tolerance(behavior);
            if is_within_tolerance { clamp_count(replicas) } else { Ratio { numerator, denominator }.times(1) }
        }
    };
    if proposal < current && sums.values().any(|sums| sums.last_error.is_some()) {
        return Err(first_error(sums, ""));
    }
    Ok(proposal)
}

/// The inputs for normalizing a proposal with the stabilization windows, the rate limits and the bounds.
pub struct ScalingContext<'a> {
    pub current: u32,
    pub min: u32,
    pub max: u32,
    pub behavior: Option<&'a Behavior>,
    /// Earlier proposals, each with the last time at which it was current.
    pub history: &'a [(u32, Timestamp)],
    /// Signed changes of the count.
    pub changes: &'a [(i64, Timestamp)],
    pub now: Timestamp,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Normalized {
    /// Zero replicas with a minimum above zero switch autoscaling off.
    Disabled,
    /// The count is outside its bounds, so the metrics do not matter.
    Bounded(u32),
    Failed(String),
    Count(u32, Option<Limit>),
}

impl ScalingContext<'_> {
    pub fn normalize(&self, proposal: &Result<u32, String>) -> Normalized {
        match proposal {
            _ if self.current == 0 && self.min > 0 => Normalized::Disabled,
            _ if self.current > self.max => Normalized::Bounded(self.max),
            _ if self.current < self.min => Normalized::Bounded(self.min),
            Err(why) => Normalized::Failed(why.clone()),
            Ok(proposal) => match self.behavior {
                Some(behavior) => self.normalize_with_behavior(behavior, *proposal),
                None => {
                    let recent = self.history.iter().filter(|(_, at)| self.now <= *at + DEFAULT_DOWN_WINDOW);
                    let stabilized = recent.map(|(count, _)| *count).fold(*proposal, u32::max);
                    self.clamp_to_limits(stabilized, 0, self.current.saturating_mul(2).max(4))
                }
            },
        }
    }

    fn normalize_with_behavior(&self, behavior: &Behavior, proposal: u32) -> Normalized {
        let within = |window: Period| {
            self.history.iter().filter(move |(_, at)| self.now < *at + window).map(|(count, _)| *count)
        };
        let low = within(behavior.up.window).fold(proposal, u32::min);
        let high = within(behavior.down.window).fold(proposal, u32::max);
        self.clamp_to_limits(
            self.current.max(low).min(high),
            self.rate_limit(&behavior.down, -1),
            self.rate_limit(&behavior.up, 1),
        )
    }

    /// The furthest count that the scaling policies allow, in the direction of `sign`.
    fn rate_limit(&self, pace: &Pace, sign: i128) -> u32 {
        let current = i128::from(self.current);
        let allowed_changes = pace.limits.iter().map(|limit| {
            let recent = self.changes.iter().filter(|(_, at)| self.now < *at + limit.period);
            let start = current - recent.map(|(change, _)| i128::from(*change)).sum::<i128>();
            // A percentage rounds toward the greater change, either way.
            let value = i128::from(limit.value);
            let step = if limit.percent { (start * value + 99).div_euclid(100) } else { value };
            (start - current) * sign + step
        });
        let allowed = match pace.select {
            Select::Max => allowed_changes.max(),
            Select::Min => allowed_changes.min(),
            Select::Disabled => None,
        };
        clamp_count(current + sign * allowed.unwrap_or(0).max(0))
    }

    fn clamp_to_limits(&self, stabilized: u32, lowest: u32, highest: u32) -> Normalized {
        let floor = if lowest > self.min { (lowest, Limit::ScaleDownLimit) } else { (self.min, Limit::TooFewReplicas) };
        let ceiling =
            if highest < self.max { (highest, Limit::ScaleUpLimit) } else { (self.max, Limit::TooManyReplicas) };
        match stabilized {
            _ if stabilized < floor.0 => Normalized::Count(floor.0, Some(floor.1)),
            _ if stabilized > ceiling.0 => Normalized::Count(ceiling.0, Some(ceiling.1)),
            _ => Normalized::Count(stabilized, None),
        }
    }

    /// The next time at which a proposal leaves a stabilization window, or a change leaves a policy's period.
    pub(crate) fn next_change(&self) -> Option<Timestamp> {
        let paces = || self.behavior.into_iter().flat_map(|behavior| [&behavior.up, &behavior.down]);
        let default_window = self.behavior.is_none().then(|| DEFAULT_DOWN_WINDOW + Period::millis(1));
        let windows = paces().map(|pace| pace.window).chain(default_window);
        let lapses = windows.flat_map(|window| self.history.iter().map(move |(_, at)| *at + window));
        let periods = paces().flat_map(|pace| &pace.limits).map(|limit| limit.period);
        let releases = periods.flat_map(|period| self.changes.iter().map(move |(_, at)| *at + period));
        lapses.chain(releases).filter(|at| *at > self.now).min()
    }
}

#[cfg(test)]
mod tests {
    use serde::Deserialize;
    use serde_json::{Value, json};

    use super::*;
    use crate::convert;

    /// At a target of 10 for each replica, where east reads 100 and west 90.
    fn proposal(kind: &str, across_clusters: Value) -> Result<u32, String> {
        let block = json!({
            "metric": { "name": "jobs" }, "describedObject": { "kind": "Service", "name": "door" },
            "target": { "type": "AverageValue", "averageValue": "10" }, "acrossClusters": across_clusters,
        });
        let spec = json!({ "metrics": [{ "type": kind, kind.to_lowercase(): block }] });
        let spec = convert::metrics(&Deserialize::deserialize(&spec).unwrap(), "default").unwrap();
        let sums = |value| Sums { value: Some(value), replicas: 2, ..Sums::default() };
        propose(&spec, &[[("east".to_owned(), sums(100_000)), ("west".to_owned(), sums(90_000))].into()], 4)
    }

    #[test]
    fn an_external_metric_that_every_member_sees_counts_once_unless_a_sum_is_asked_for() {
        assert_eq!(proposal("External", Value::Null), Ok(10));
        assert_eq!(proposal("External", "Sum".into()), Ok(19));
    }

    #[test]
    fn the_pods_are_listed_for_just_those_metrics_whose_proposal_depends_on_them() {
        for target in
            [json!({ "type": "AverageValue", "averageValue": "10" }), json!({ "type": "Value", "value": "10" })]
        {
            let external = json!({ "metric": { "name": "jobs" }, "target": target });
            let spec = json!({ "metrics": [{ "type": "External", "external": external }] });
            let spec = convert::metrics(&Deserialize::deserialize(&spec).unwrap(), "default").unwrap();
            let with = |serving| {
                let sums = Sums { value: Some(100_000), replicas: 2, serving, ..Sums::default() };
                propose(&spec, &[[("east".to_owned(), sums)].into()], 2)
            };
            assert_eq!(spec.metrics[0].needs_pod_list(), with(0) != with(2), "{target}");
        }
    }

    #[test]
    fn each_member_has_its_own_object_unless_the_largest_is_asked_for() {
        assert_eq!(proposal("Object", Value::Null), Ok(19));
        assert_eq!(proposal("Object", "Max".into()), Ok(10));
    }
}
