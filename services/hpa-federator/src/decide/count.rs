//! Asks the providers, chooses, and spreads the change over time.

use std::{cmp::Ordering, convert::identity};

use loadline_state::replicas::{
    Limit, Metric, MetricSample, Metrics, Mode, Provider, Ramp, Recommendation, Scaling, ScalingDecision, Source, Task,
};
use loadline_types::{Timestamp, digest};

use super::case::{Case, NotYet};
use crate::{
    keys,
    rules::{
        choice::{Peak, ahead, choose, gray_step},
        course::{Course, SIGHT},
        hpa::{Outcome, Situation},
    },
};

pub(super) struct Count {
    pub(super) replicas: u32,
    /// It is to be written.
    pub(super) acts: bool,
    pub(super) peak: Option<Peak>,
}

/// What a provider says, and what its own rules have held that to.
type Answer = (Result<Course, String>, Option<Limit>);

impl Case<'_> {
    pub(super) fn count(&mut self, scaling: &Scaling, current: u32, conflict: Option<String>) -> Result<Count, NotYet> {
        let answers = scaling.providers.iter().map(|provider| self.answer(scaling, provider, current));
        let (courses, limits): (Vec<_>, Vec<_>) = answers.collect::<Result<_, _>>()?;
        let (baseline, pause) = (self.plan.memory.baseline, self.pause(self.hub));
        let choice = choose(scaling, &courses, current, baseline, self.now);
        let (desired, limited) = match pause {
            Some(pause) if pause.removals_only && choice.desired < current => (current, Some(Limit::ScaleDownPaused)),
            _ => (choice.desired, choice.limited.or_else(|| limits[choice.winner?])),
        };
        let paused = pause.filter(|pause| !pause.removals_only).map(|_| "loadline is paused".to_owned());
        let winner = choice.winner.map(|index| scaling.providers[index].name.clone());
        let bid = |(provider, course): (&Provider, &Result<Course, String>)| Recommendation {
            name: provider.name.clone(),
            replicas: course.as_ref().ok().and_then(|course| course.value),
            until: course.as_ref().ok().and_then(Course::until),
            error: course.as_ref().err().cloned(),
        };
        let bids: Vec<Recommendation> = scaling.providers.iter().zip(&courses).map(bid).collect();

        match (&conflict, &paused, &winner) {
            (Some(why), ..) => self.find(keys::ACTIVE, false, "Conflict", why),
            (_, Some(why), _) => self.find(keys::ACTIVE, false, "ScalingPaused", why),
            (.., None) => self.find(keys::ACTIVE, false, "NoValidPortraitValue", "no provider has a value"),
            (.., Some(name)) => self.find(keys::ACTIVE, true, "ValidPortraitValue", format!("{name} decides")),
        }
        match limited {
            Some(limit) => self.find(keys::LIMITED, true, &format!("{limit:?}"), limit.sentence()),
            None => self.find(keys::LIMITED, false, "DesiredWithinRange", "the count is within its limits"),
        }
        (self.status.current, self.status.desired) = (Some(current), Some(desired));
        (self.status.provider, self.status.bids) = (winner.clone(), bids.clone());

        let preview = (scaling.mode == Mode::Preview).then(|| "its mode is Preview".to_owned());
        let withheld =
            conflict.or(preview).or(paused).or_else(|| self.is_dry_run().then(|| "this is a dry run".to_owned()));
        let acts = withheld.is_none();
        let replicas = if acts { self.step(scaling, current, desired) } else { desired };
        if acts {
            self.track_baseline(scaling, &courses, choice, current);
        }
        self.ruling = Some(ScalingDecision {
            target: self.spec.target.clone(),
            current,
            min: scaling.min,
            max: choice.max,
            bids,
            baseline: baseline.filter(|_| winner.is_none()),
            winner,
            desired,
            replicas,
            limited,
            withheld,
            ..ScalingDecision::default()
        });
        // What is written now needs no announcement, as its pods ask for themselves.
        Ok(Count { replicas, acts, peak: ahead(scaling, &courses, replicas, self.plan.memory.baseline, self.now) })
    }

    fn answer(&mut self, scaling: &Scaling, provider: &Provider, current: u32) -> Result<Answer, NotYet> {
        let course = match &provider.source {
            Source::Static(count) => return Ok((Ok(Course::steady(Some(*count))), None)),
            Source::Invalid(why) => return Ok((Err(why.clone()), None)),
            Source::Metrics(metrics) => {
                let gauge = self.scaler.gauges.get(&provider.name);
                return match gauge.filter(|gauge| gauge.fresh && gauge.reading.spec == digest(metrics)) {
                    Some(gauge) => Ok(self.by_metrics(scaling, metrics, gauge, current)),
                    None => self.ask(self.hub, Task::Measure).map(|()| (Ok(Course::default()), None)),
                };
            }
            Source::Cron(rules) => Course::of_cron(rules, self.now, scaling.lead),
            Source::Portrait(_) => match self.scaler.portraits.get(&self.portrait_name(&provider.name)) {
                Some(portrait) => Course::of_portrait(portrait, self.now, scaling.lead),
                None => Ok(Course::default()),
            },
        };
        if let Ok(course) = &course {
            // Each change counts twice: when it comes within the lead time, and when it happens.
            let last = course.changes.last().map(|(at, _)| *at).filter(|at| *at > self.now + scaling.lead);
            self.wake_at(Timestamp(last.unwrap_or(self.now + SIGHT).0 - scaling.lead.as_millis()));
            course.until().into_iter().for_each(|at| self.wake_at(at));
        }
        Ok((course, None))
    }

    /// It is judged at the count that it was read at. Otherwise one reading would be applied again after each write.
    fn by_metrics(&mut self, scaling: &Scaling, metrics: &Metrics, gauge: &MetricSample, current: u32) -> Answer {
        let (reading, about_pods) = (&gauge.reading, || metrics.metrics.iter().map(Metric::is_about_pods));
        // With no pod, such metrics could never ask for one.
        let least = u32::from(about_pods().all(identity));
        if about_pods().any(identity) {
            let restart = self.plan.memory.baseline.unwrap_or(0).max(least);
            if current == 0 && scaling.min == 0 && restart > 0 {
                return (Ok(Course::steady(Some(restart))), None);
            }
            if current > 0 && reading.current == 0 {
                // The new pods have not been read yet.
                return (Ok(Course::steady(Some(current))), None);
            }
        }
        let mut before: Vec<_> = self.scaler.changes.iter().filter(|change| change.seq <= reading.seq).collect();
        // The last may have been ordered, and not yet made.
        before.pop_if(|change| change.from == reading.current);
        let changes: Vec<_> = before.iter().map(|one| (i64::from(one.to) - i64::from(one.from), one.at)).collect();
        let situation = Situation {
            current: if current == 0 && scaling.min > 0 { 0 } else { reading.current },
            min: scaling.min.max(least),
            max: scaling.max,
            behavior: metrics.behavior.as_ref(),
            history: &gauge.history,
            changes: &changes,
            now: self.now,
        };
        situation.next_change().into_iter().for_each(|at| self.wake_at(at));
        match situation.settle(&reading.proposal) {
            Outcome::Disabled => (Ok(Course::steady(None)), None),
            Outcome::Failed(why) => (Err(why), None),
            Outcome::Bounded(count) => (Ok(Course::steady(Some(count))), None),
            Outcome::Count(count, limit) => (Ok(Course::steady(Some(count))), limit),
        }
    }

    fn step(&mut self, scaling: &Scaling, current: u32, desired: u32) -> u32 {
        let gray = match desired.cmp(&current) {
            Ordering::Greater => scaling.up.gray,
            Ordering::Less => scaling.down.gray,
            Ordering::Equal => None,
        };
        let Some(gray) = gray else { return desired };
        let rises = desired > current;
        let ramp = self.scaler.plan.memory.ramp.filter(|ramp| ramp.to == desired && (ramp.to > ramp.from) == rises);
        let ramp = ramp.unwrap_or_else(|| {
            let last = self.scaler.changes.iter().rfind(|change| (change.to > change.from) == rises);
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
