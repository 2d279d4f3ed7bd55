//! Remembers the count that a cron window found, so that the workload can return to it.

use loadline_state::replicas::{Forecast, Limit, Provider, Scaling, Source};

use super::case::Case;
use crate::rules::{
    choice::{Choice, Courses},
    course::Course,
};

impl Case<'_> {
    pub(super) fn track_baseline(&mut self, scaling: &Scaling, courses: &Courses, choice: Choice, current: u32) {
        let all = || scaling.providers.iter().zip(courses);
        let window_value = |(provider, course): (&Provider, &Result<Course, String>)| {
            course.as_ref().ok()?.value.filter(|_| self.has_windows(provider))
        };
        let winning = choice.winner.and_then(|index| window_value(all().nth(index)?));
        let is_cut = choice.limited == Some(Limit::TooManyReplicas)
            && all().filter(|(provider, _)| provider.ceiling).any(|ceiling| window_value(ceiling) == Some(choice.max));
        let is_in_doubt = choice.winner.is_none() && courses.iter().any(Result::is_err);

        let baseline = self.plan.memory.baseline;
        self.plan.memory.baseline = match winning {
            // The window's own count, as when the autoscaler is made inside it, says nothing of the hours outside.
            Some(count) if count.clamp(scaling.min, choice.max) == current => baseline.or(Some(scaling.min)),
            Some(_) => baseline.or(Some(current)),
            None if is_cut => baseline.or(Some(current)),
            None => baseline.filter(|baseline| choice.desired != current || (is_in_doubt && *baseline < current)),
        };
    }

    /// A forecast that runs out is no window: its forecaster may be down, so the count stays.
    fn has_windows(&self, provider: &Provider) -> bool {
        let portrait = || self.scaler.portraits.get(&self.portrait_name(&provider.name))?.forecast.as_ref();
        let rules = match &provider.source {
            Source::Cron(rules) => rules,
            Source::Portrait(_) if let Some(Forecast::Cron(rules)) = portrait() => rules,
            _ => return false,
        };
        rules.iter().any(|rule| rule.end.is_some())
    }
}
