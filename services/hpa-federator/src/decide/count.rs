//! Computes the replica count: evaluates the providers, picks one, and spreads the change over time.

use std::{cmp::Ordering, convert::identity};

use loadline_state::replicas::{
    Limit, Metric, MetricSample, Metrics, Mode, Provider, Ramp, Recommendation, Scaling, ScalingDecision, Source, Task,
};
use loadline_types::{Timestamp, digest};

use super::reconciler::{AwaitingData, Reconciler};
use crate::{
    keys,
    rules::{
        choice::{Peak, ahead, choose, gray_step},
        hpa::{Normalized, ScalingContext},
        timeline::{HORIZON, Timeline},
    },
};

pub(super) struct ReplicaCount {
    pub(super) replicas: u32,
    /// False in a conflict, a preview, a pause or a dry run.
    pub(super) should_write: bool,
    pub(super) peak: Option<Peak>,
}

/// A provider's recommendation over time, and the limit that capped it, if any.
type ProviderResult = (Result<Timeline, String>, Option<Limit>);

impl Reconciler<'_> {
    pub(super) fn compute_count(
        &mut self,
        scaling: &Scaling,
        current: u32,
        conflict: Option<String>,
    ) -> Result<ReplicaCount, AwaitingData> {
        let results = scaling.providers.iter().map(|provider| self.evaluate_provider(scaling, provider, current));
        let (timelines, limits): (Vec<_>, Vec<_>) = results.collect::<Result<_, _>>()?;
        let (baseline, pause) = (self.plan.memory.baseline, self.pause(self.hub));
        let choice = choose(scaling, &timelines, current, baseline, self.now);
        let (desired, limited) = match pause {
            Some(pause) if pause.removals_only && choice.desired < current => (current, Some(Limit::ScaleDownPaused)),
            _ => (choice.desired, choice.limited.or_else(|| limits[choice.winner?])),
        };
        let paused = pause.filter(|pause| !pause.removals_only).map(|_| "loadline is paused".to_owned());
        let winner = choice.winner.map(|index| scaling.providers[index].name.clone());
        let recommendation = |(provider, timeline): (&Provider, &Result<Timeline, String>)| Recommendation {
            name: provider.name.clone(),
            replicas: timeline.as_ref().ok().and_then(|timeline| timeline.value),
            until: timeline.as_ref().ok().and_then(Timeline::until),
            error: timeline.as_ref().err().cloned(),
        };
        let recommendations: Vec<Recommendation> =
            scaling.providers.iter().zip(&timelines).map(recommendation).collect();

        // Unlike a metric that cannot be read just now, this lasts until someone edits the autoscaler.
        let invalid = scaling.providers.iter().zip(&timelines).find_map(|(provider, timeline)| {
            let why =
                timeline.as_ref().err().filter(|_| matches!(provider.source, Source::Cron(_) | Source::Invalid(_)))?;
            Some(format!("the provider {} is invalid: {why}", provider.name))
        });

        match (&conflict, &paused, &winner) {
            (Some(why), ..) => self.set_condition(keys::ACTIVE, false, "Conflict", why),
            (_, Some(why), _) => self.set_condition(keys::ACTIVE, false, "ScalingPaused", why),
            _ if let Some(why) = invalid => self.set_condition(keys::ACTIVE, false, "InvalidProvider", why),
            (.., None) => self.set_condition(keys::ACTIVE, false, "NoValidPortraitValue", "no provider has a value"),
            (.., Some(name)) => self.set_condition(keys::ACTIVE, true, "ValidPortraitValue", format!("{name} decides")),
        }
        match limited {
            Some(limit) => self.set_condition(keys::LIMITED, true, &format!("{limit:?}"), limit.sentence()),
            None => self.set_condition(keys::LIMITED, false, "DesiredWithinRange", "the count is within its limits"),
        }
        (self.status.current, self.status.desired) = (Some(current), Some(desired));
        (self.status.provider, self.status.recommendations) = (winner.clone(), recommendations.clone());

        let preview = (scaling.mode == Mode::Preview).then(|| "its mode is Preview".to_owned());
        let withheld =
            conflict.or(preview).or(paused).or_else(|| self.is_dry_run().then(|| "this is a dry run".to_owned()));
        let should_write = withheld.is_none();
        let replicas = if should_write { self.gradual_count(scaling, current, desired) } else { desired };
        if should_write {
            self.track_baseline(scaling, &timelines, choice, current);
        }
        self.decision = Some(ScalingDecision {
            target: self.spec.target.clone(),
            current,
            min: scaling.min,
            max: choice.max,
            recommendations,
            baseline: baseline.filter(|_| winner.is_none()),
            winner,
            desired,
            replicas,
            limited,
            withheld,
            ..ScalingDecision::default()
        });
        // An increase that is written now needs no announcement: its pending pods trigger the scale-up.
        Ok(ReplicaCount {
            replicas,
            should_write,
            peak: ahead(scaling, &timelines, replicas, self.plan.memory.baseline, self.now),
        })
    }

    fn evaluate_provider(
        &mut self,
        scaling: &Scaling,
        provider: &Provider,
        current: u32,
    ) -> Result<ProviderResult, AwaitingData> {
        let timeline = match &provider.source {
            Source::Static(count) => return Ok((Ok(Timeline::constant(Some(*count))), None)),
            Source::Invalid(why) => return Ok((Err(why.clone()), None)),
            Source::Metrics(metrics) => {
                let sample = self.autoscaler.metric_samples.get(&provider.name);
                return match sample.filter(|sample| sample.fresh && sample.reading.spec == digest(metrics)) {
                    Some(sample) => Ok(self.evaluate_metrics(scaling, metrics, sample, current)),
                    None => self.request_data(self.hub, Task::Measure).map(|()| (Ok(Timeline::default()), None)),
                };
            }
            Source::Cron(rules) => Timeline::of_cron(rules, self.now, scaling.lead),
            Source::Portrait(_) | Source::Learned(_) => {
                match self.autoscaler.portraits.get(&self.portrait_name(&provider.name)) {
                    Some(portrait) => Timeline::of_portrait(portrait, self.now, scaling.lead),
                    None => Ok(Timeline::default()),
                }
            }
        };
        if let Ok(timeline) = &timeline {
            // Each change counts twice: when it comes within the lead time, and when it happens.
            let last = timeline.changes.last().map(|(at, _)| *at).filter(|at| *at > self.now + scaling.lead);
            self.wake_at(Timestamp(last.unwrap_or(self.now + HORIZON).0 - scaling.lead.as_millis()));
            timeline.until().into_iter().for_each(|at| self.wake_at(at));
        }
        Ok((timeline, None))
    }

    /// A reading is evaluated at the count it was taken at. Otherwise it would be applied again after each write.
    fn evaluate_metrics(
        &mut self,
        scaling: &Scaling,
        metrics: &Metrics,
        sample: &MetricSample,
        current: u32,
    ) -> ProviderResult {
        let (reading, about_pods) = (&sample.reading, || metrics.metrics.iter().map(Metric::is_about_pods));
        // At zero replicas, per-pod metrics have no samples and could never scale up again.
        let min_pods = u32::from(about_pods().all(identity));
        if about_pods().any(identity) {
            let restart = self.plan.memory.baseline.unwrap_or(0).max(min_pods);
            if current == 0 && scaling.min == 0 && restart > 0 {
                return (Ok(Timeline::constant(Some(restart))), None);
            }
            if current > 0 && reading.current == 0 {
                // The new pods have not been read yet.
                return (Ok(Timeline::constant(Some(current))), None);
            }
        }
        let mut before: Vec<_> = self.autoscaler.changes.iter().filter(|change| change.seq <= reading.seq).collect();
        // The last change may have been planned but not yet applied.
        before.pop_if(|change| change.from == reading.current);
        let changes: Vec<_> =
            before.iter().map(|change| (i64::from(change.to) - i64::from(change.from), change.at)).collect();
        let context = ScalingContext {
            current: if current == 0 && scaling.min > 0 { 0 } else { reading.current },
            min: scaling.min.max(min_pods),
            max: scaling.max,
            behavior: metrics.behavior.as_ref(),
            history: &sample.history,
            changes: &changes,
            now: self.now,
        };
        context.next_change().into_iter().for_each(|at| self.wake_at(at));
        match context.normalize(&reading.proposal) {
            Normalized::Disabled => (Ok(Timeline::constant(None)), None),
            Normalized::Failed(why) => (Err(why), None),
            Normalized::Bounded(count) => (Ok(Timeline::constant(Some(count))), None),
            Normalized::Count(count, limit) => (Ok(Timeline::constant(Some(count))), limit),
        }
    }

    /// The count to write now, which is short of `desired` while a `gray` change is in progress.
    fn gradual_count(&mut self, scaling: &Scaling, current: u32, desired: u32) -> u32 {
        let gray = match desired.cmp(&current) {
            Ordering::Greater => scaling.up.gray,
            Ordering::Less => scaling.down.gray,
            Ordering::Equal => None,
        };
        let Some(gray) = gray else { return desired };
        let is_scale_up = desired > current;
        let ramp =
            self.autoscaler.plan.memory.ramp.filter(|ramp| ramp.to == desired && (ramp.to > ramp.from) == is_scale_up);
        let ramp = ramp.unwrap_or_else(|| {
            let last = self.autoscaler.changes.iter().rfind(|change| (change.to > change.from) == is_scale_up);
            Ramp {
                from: current,
                to: desired,
                since: last.map_or(self.now, |last| self.now.max(last.at + gray.interval)),
            }
        });
        self.plan.memory.ramp = Some(ramp);
        if self.now < ramp.since {
            self.wake_at(ramp.since);
            return current;
        }
        let elapsed = self.now - ramp.since;
        let step = gray_step(ramp.from, ramp.to, gray, elapsed);
        if step != desired {
            self.wake_at(ramp.since + gray.interval.times(elapsed.as_millis() / gray.interval.as_millis().max(1) + 1));
        }
        step.clamp(current.min(desired), current.max(desired))
    }
}
