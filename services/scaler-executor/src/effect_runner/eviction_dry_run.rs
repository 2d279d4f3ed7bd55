//! Tries a disruption's evictions as a server-side dry run, before any node is provisioned or tainted for it.

use std::collections::BTreeSet;

use anyhow::Result;
use loadline_kube::KubeWriter;
use loadline_state::{Disruption, Event, State};
use loadline_types::{Key, Pod, PodRole};

use crate::abort;

/// The pods that can be evicted only once their successors have started, if the disruption only saves money.
pub(super) fn surging_pods(state: &State, disruption: &Disruption) -> BTreeSet<Key> {
    let is_displaced = |pod: &&Pod| {
        pod.node().is_some_and(|node| disruption.terminations.iter().any(|it| it.candidate.name() == node))
    };
    let surges = |pod: &&Pod| {
        let found = state.cluster.shape(pod.shape).and_then(|shape| Some((shape, state.cluster.controller_of(shape)?)));
        found.is_some_and(|(shape, controller)| {
            controller.desired == 1 && state.cluster.why_no_surge(pod, shape, &controller).is_none()
        })
    };
    let pods = state.cluster.pods().filter(|pod| disruption.reason.saves_money() && pod.ready);
    pods.filter(is_displaced).filter(surges).map(|pod| pod.key.clone()).collect()
}

pub(super) async fn run(cluster: &dyn KubeWriter, disruption: &Disruption, surging: &BTreeSet<Key>) -> Result<Event> {
    let id = disruption.id;
    for node in disruption.terminations.iter().filter_map(|termination| termination.candidate.node.as_deref()) {
        let pods = cluster.pods_on(node).await?;
        for (pod, _) in pods.iter().filter(|(pod, shape)| shape.role == PodRole::Workload && pod.terminating.is_none())
        {
            if let Some(refusal) = cluster.eviction_refusal(&pod.key, &pod.uid).await? {
                return Ok(Event::Aborted { id, why: abort::eviction_refused(&pod.key, &refusal) });
            }
            if surging.contains(&pod.key)
                && let Some(refusal) = cluster.release_refusal(&pod.key, &pod.uid).await?
                && let Some(why) = abort::release_refused(disruption.reason, &pod.key, &refusal)
            {
                return Ok(Event::Aborted { id, why });
            }
        }
    }
    Ok(Event::EvictionDryRunPassed { id })
}
