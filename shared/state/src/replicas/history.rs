//! Keeps the history of a workload's replica count, for the built-in forecaster.

use std::sync::Arc;

use super::{AutoscalerId, AutoscalerState, Replicas, Source};

impl Replicas {
    /// Gives the count as it stands to the slots that have ended since it was last recorded.
    pub(super) fn extend_history(&mut self, id: &AutoscalerId, slot: i64) {
        let Some(autoscaler) = self.autoscalers.get_mut(id) else { return };
        if !autoscaler.sources().any(|source| matches!(source, Source::Learned(_))) {
            if autoscaler.needed.is_some() {
                Arc::make_mut(autoscaler).needed = None;
            }
            return;
        }
        let known = autoscaler.needed.as_deref();
        let end = known.map_or(slot - 1, |series| series.slots().end);
        let count = autoscaler.needed_now(&self.hub).or_else(|| known?.get(end - 1));
        if let Some(count) = count.filter(|_| end < slot) {
            Arc::make_mut(Arc::make_mut(autoscaler).needed.get_or_insert_default()).record(end..slot, count);
        }
    }
}

impl AutoscalerState {
    fn sources(&self) -> impl Iterator<Item = &Source> {
        let scaling = self.spec.iter().flat_map(|spec| &spec.scaling);
        scaling.flat_map(|scaling| &scaling.providers).map(|provider| &provider.source)
    }

    pub fn has_metrics(&self) -> bool {
        self.sources().any(|source| matches!(source, Source::Metrics(_)))
    }

    /// What the metrics ask for, or else the other providers. A forecast that learned its own counts could never fall.
    fn needed_now(&self, hub: &str) -> Option<u32> {
        if self.has_metrics() {
            self.metric_samples.values().filter_map(|sample| sample.reading.proposal.as_ref().ok().copied()).max()
        } else {
            let observed = || Some(self.in_clusters.get(hub)?.scale()?.replicas);
            self.wanted_by_others().or(self.plan.memory.total).or_else(observed)
        }
    }

    /// The most that the other providers ask for, while this autoscaler sets the count.
    fn wanted_by_others(&self) -> Option<u32> {
        let decision = self.scaling_decision.as_ref().filter(|decision| decision.withheld.is_none())?;
        let providers = self.spec.as_ref()?.scaling.as_ref()?.providers.iter();
        let others = providers.filter(|it| !it.ceiling && !matches!(it.source, Source::Learned(_)));
        others.filter_map(|it| decision.recommendations.iter().find(|bid| bid.name == it.name)?.replicas).max()
    }
}
