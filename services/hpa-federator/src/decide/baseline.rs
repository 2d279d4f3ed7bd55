//! Remembers the replica count from before a cron window, so that the workload can return to it.

use loadline_state::replicas::{Forecast, Limit, Provider, Scaling, Source};

use super::reconciler::Reconciler;
use crate::rules::{
    choice::{Choice, Timelines},
    timeline::Timeline,
};

impl Reconciler<'_> {
    pub(super) fn track_baseline(&mut self, scaling: &Scaling, timelines: &Timelines, choice: Choice, current: u32) {
        let all = || scaling.providers.iter().zip(timelines);
        let window_value = |(provider, timeline): (&Provider, &Result<Timeline, String>)| {
            timeline.as_ref().ok()?.value.filter(|_| self.has_windows(provider))
        };
        let winning = choice.winner.and_then(|index| window_value(all().nth(index)?));
        let is_capped = choice.limited == Some(Limit::TooManyReplicas)
            && all().filter(|(provider, _)| provider.ceiling).any(|ceiling| window_value(ceiling) == Some(choice.max));
        let has_failed_provider = choice.winner.is_none() && timelines.iter().any(Result::is_err);

        let baseline = self.plan.memory.baseline;
        self.plan.memory.baseline = match winning {
            // A count that already equals the window's, as when the autoscaler is created during it, is no baseline.
            Some(count) if count.clamp(scaling.min, choice.max) == current => baseline.or(Some(scaling.min)),
            Some(_) => baseline.or(Some(current)),
            None if is_capped => baseline.or(Some(current)),
            None => {
                baseline.filter(|baseline| choice.desired != current || (has_failed_provider && *baseline < current))
            }
        };
    }

    /// A forecast that expires does not count as a window: its forecaster may be down, so the count stays.
    fn has_windows(&self, provider: &Provider) -> bool {
        let portrait = || self.autoscaler.portraits.get(&self.portrait_name(&provider.name))?.forecast.as_ref();
        let rules = match &provider.source {
            Source::Cron(rules) => rules,
            Source::Portrait(_) if let Some(Forecast::Cron(rules)) = portrait() => rules,
            _ => return false,
        };
        rules.iter().any(|rule| rule.end.is_some())
    }
}
