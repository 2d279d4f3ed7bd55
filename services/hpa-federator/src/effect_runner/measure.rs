//! One round of reading metrics. A reading is reported only when it proposes something new.

use std::{collections::BTreeMap, sync::Arc};

use futures::{FutureExt, future::BoxFuture};
use loadline_journal::{Context, Outcome};
use loadline_state::replicas::{AutoscalerId, AutoscalerState, Metrics, Reading, ReplicaEvent, Source, Sums};
use loadline_types::digest;

use super::{Shared, samples::Sampler};
use crate::{
    Effect,
    decide::{Survey, survey},
    rules::hpa::propose,
};

fn providers(scaler: &AutoscalerState) -> impl Iterator<Item = (&str, &Metrics)> {
    let providers = scaler.spec.iter().flat_map(|spec| &spec.scaling).flat_map(|scaling| &scaling.providers);
    providers.filter_map(|provider| match &provider.source {
        Source::Metrics(metrics) => Some((provider.name.as_str(), metrics)),
        _ => None,
    })
}

pub(super) fn round<'a>(
    shared: Arc<Shared>,
    ids: impl Iterator<Item = &'a AutoscalerId>,
    context: &Context<'_>,
) -> BoxFuture<'static, Outcome> {
    let (state, clock, seq) = (context.state, context.clock, context.state.seq);
    let sampler = Arc::new(Sampler::new(clock));
    let job = |id: &AutoscalerId| {
        let scaler = state.replicas().scalers().get(id).filter(|scaler| providers(scaler).next().is_some())?.clone();
        let (survey, shared, sampler, own) =
            (survey(state, id, clock.now())?, shared.clone(), sampler.clone(), id.clone());
        Some((id.clone(), async move { (measure(&shared, &sampler, own, scaler, survey, seq).await, false) }.boxed()))
    };
    let jobs = ids.filter_map(job).collect();
    async move { shared.run(&Effect::MeasureAll, jobs).await }.boxed()
}

async fn measure(
    shared: &Shared,
    sampler: &Sampler,
    id: AutoscalerId,
    scaler: Arc<AutoscalerState>,
    survey: Survey,
    seq: u64,
) -> Vec<ReplicaEvent> {
    let Some(spec) = &scaler.spec else { return Vec::new() };
    let metrics: Vec<_> = providers(&scaler).flat_map(|(_, spec)| &spec.metrics).collect();
    let mut sums = vec![BTreeMap::new(); metrics.len()];
    for (cluster, share, is_visible) in survey.clusters {
        let unseen = |why: String| Sums { unseen: share, trouble: Some(why).filter(|_| share > 0), ..Sums::default() };
        let read = match is_visible {
            true => {
                sampler.read(&shared.eye(&cluster), &spec.target, &metrics).await.map_err(|fault| fault.to_string())
            }
            false => Err(format!("{cluster} is out of reach")),
        };
        let read = read.unwrap_or_else(|why| vec![unseen(why); metrics.len()]);
        sums.iter_mut().zip(read).for_each(|(by_cluster, sums)| drop(by_cluster.insert(cluster.clone(), sums)));
    }

    let (mut sums, current) = (sums.into_iter(), survey.current);
    let news = |(provider, metrics): (&str, &Metrics)| {
        let sums: Vec<_> = sums.by_ref().take(metrics.metrics.len()).collect();
        let reading = Reading { spec: digest(metrics), current, seq, proposal: propose(metrics, &sums, current), sums };
        let known = scaler.gauges.get(provider).filter(|gauge| gauge.fresh).map(|gauge| &gauge.reading);
        let is_known = known
            .is_some_and(|old| (old.spec, old.current, &old.proposal) == (reading.spec, current, &reading.proposal));
        (!is_known).then(|| ReplicaEvent::Measured {
            id: id.clone(),
            provider: provider.to_owned(),
            reading: Box::new(reading),
        })
    };
    providers(&scaler).filter_map(news).collect()
}
