//! Reads the autoscalers' metrics. A reading is reported only if its spec, count or proposal has changed.

use std::{collections::BTreeMap, sync::Arc};

use futures::{FutureExt, future::BoxFuture};
use loadline_journal::{Context, Outcome};
use loadline_state::replicas::{AutoscalerId, AutoscalerState, Metrics, Reading, ReplicaEvent, Source, Sums};
use loadline_types::digest;

use super::{runner_state::RunnerState, samples::Sampler};
use crate::{
    Effect,
    decide::{MetricScope, metric_scope},
    rules::hpa::propose,
};

fn providers(autoscaler: &AutoscalerState) -> impl Iterator<Item = (&str, &Metrics)> {
    let providers = autoscaler.spec.iter().flat_map(|spec| &spec.scaling).flat_map(|scaling| &scaling.providers);
    providers.filter_map(|provider| match &provider.source {
        Source::Metrics(metrics) => Some((provider.name.as_str(), metrics)),
        _ => None,
    })
}

pub(super) fn round<'a>(
    runner_state: Arc<RunnerState>,
    ids: impl Iterator<Item = &'a AutoscalerId>,
    context: &Context<'_>,
) -> BoxFuture<'static, Outcome> {
    let (state, clock, seq) = (context.state, context.clock, context.state.seq);
    let sampler = Arc::new(Sampler::new(clock, runner_state.fleet.prometheus.clone()));
    let job = |id: &AutoscalerId| {
        let autoscaler =
            state.replicas().autoscalers().get(id).filter(|autoscaler| providers(autoscaler).next().is_some())?.clone();
        let (metric_scope, runner_state, sampler, owned_id) =
            (metric_scope(state, id, clock.now())?, runner_state.clone(), sampler.clone(), id.clone());
        Some((
            id.clone(),
            async move { (measure(&runner_state, &sampler, owned_id, autoscaler, metric_scope, seq).await, false) }
                .boxed(),
        ))
    };
    let jobs = ids.filter_map(job).collect();
    async move { runner_state.run(&Effect::MeasureAll, jobs).await }.boxed()
}

async fn measure(
    runner_state: &RunnerState,
    sampler: &Sampler,
    id: AutoscalerId,
    autoscaler: Arc<AutoscalerState>,
    metric_scope: MetricScope,
    seq: u64,
) -> Vec<ReplicaEvent> {
    let Some(spec) = &autoscaler.spec else { return Vec::new() };
    let metrics: Vec<_> = providers(&autoscaler).flat_map(|(_, spec)| &spec.metrics).collect();
    let mut sums = vec![BTreeMap::new(); metrics.len()];
    for (cluster, share, is_visible) in metric_scope.clusters {
        let unseen =
            |why: String| Sums { unseen: share, last_error: Some(why).filter(|_| share > 0), ..Sums::default() };
        let read = match is_visible {
            true => sampler
                .read(&runner_state.watcher(&cluster), &spec.target, &metrics)
                .await
                .map_err(|error| error.to_string()),
            false => Err(format!("{cluster} is out of reach")),
        };
        let read = read.unwrap_or_else(|why| vec![unseen(why); metrics.len()]);
        sums.iter_mut().zip(read).for_each(|(by_cluster, sums)| drop(by_cluster.insert(cluster.clone(), sums)));
    }

    let (mut sums, current) = (sums.into_iter(), metric_scope.current);
    let changed_reading = |(provider, metrics): (&str, &Metrics)| {
        let sums: Vec<_> = sums.by_ref().take(metrics.metrics.len()).collect();
        let reading = Reading { spec: digest(metrics), current, seq, proposal: propose(metrics, &sums, current), sums };
        let known = autoscaler.metric_samples.get(provider).filter(|sample| sample.fresh).map(|sample| &sample.reading);
        let is_known = known
            .is_some_and(|old| (old.spec, old.current, &old.proposal) == (reading.spec, current, &reading.proposal));
        (!is_known).then(|| ReplicaEvent::Measured {
            id: id.clone(),
            provider: provider.to_owned(),
            reading: Box::new(reading),
        })
    };
    providers(&autoscaler).filter_map(changed_reading).collect()
}
