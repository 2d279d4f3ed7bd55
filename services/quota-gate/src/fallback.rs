//! Finds the pods that the webhook and the gate have missed because a service was down.

use std::collections::BTreeSet;

use loadline_state::{Role, State};
use loadline_types::{Key, Pod, PodShape, Taint, Timestamp, keys};

/// The `Tenant` whose toleration the webhook would have added, if it has nodes of its own that repel the pod.
fn lacks_toleration<'a>(state: &'a State, shape: &'a PodShape) -> Option<&'a str> {
    let cluster = &state.cluster;
    let name = &cluster.tenants.get(cluster.tenant_of(shape))?.name;
    let mode = cluster.namespaces.get(&shape.namespace)?.labels.get(keys::ADMISSION)?;
    let lacks = ["gate", "tolerate"].contains(&mode.as_str())
        && !state.is_exempt(shape)
        && cluster.pools.values().any(|pool| pool.tenant.as_ref() == Some(name))
        && Taint::no_schedule(keys::TENANT, name).repels(&shape.tolerations);
    lacks.then_some(name)
}

/// Its cost grows with the number of shapes, not of pods.
pub(crate) fn any_lacks_toleration(state: &State) -> bool {
    let mut shapes = state.tenancy().admissions().queues.keys().filter_map(|id| state.cluster.shape(*id));
    state.cluster.pools.values().any(|pool| pool.tenant.is_some())
        && shapes.any(|shape| lacks_toleration(state, shape).is_some())
}

/// The unbound pods that lack their toleration, each with its `Tenant`.
pub(crate) fn lacking_tolerations(state: &State) -> impl Iterator<Item = (&Pod, &str)> {
    let pods = state.cluster.unbound_pods().filter(|pod| pod.terminating.is_none());
    pods.filter_map(|pod| Some((pod, lacks_toleration(state, state.cluster.shape(pod.shape)?)?)))
}

/// A time in which pod-observer reports no pods, so that none can be admitted in the usual way.
pub(crate) struct ObserverOutage {
    /// Younger pods wait for an observer that is starting.
    created_before: Option<Timestamp>,
    /// The UIDs of the pods that were refused before it began, which stay gated.
    refused: BTreeSet<String>,
}

impl ObserverOutage {
    pub(crate) fn at(state: &State, now: Timestamp) -> Option<Self> {
        let created_before = match state.fresh_until(Role::PodObserver) {
            Some(until) if now < until => return None,
            Some(_) => None,
            None => Some(now + state.settings(Role::QuotaGate).periods.stale.times(-1)),
        };
        let admissions = state.tenancy().admissions();
        let over_budget = admissions
            .queues
            .values()
            .flat_map(|queue| queue.gated.iter().map(|(_, pod)| pod).filter(|pod| !queue.unnotified.contains(pod)));
        let uid = |key: &Key| Some(state.cluster.pod(key)?.uid.clone());
        Some(Self { created_before, refused: over_budget.chain(admissions.refused.keys()).filter_map(uid).collect() })
    }

    pub(crate) fn lets_through(&self, pod: &Pod) -> bool {
        !self.refused.contains(&pod.uid) && self.created_before.is_none_or(|limit| pod.created <= limit)
    }
}
