//! A node that is being drained, with its pods as the API server lists them now.

use loadline_state::NodeTermination;
use loadline_types::{Period, Pod, PodRole, PodShape, Timestamp};

/// How long past its grace period a pod counts as running. After that only a finalizer keeps it.
const RUNS_PAST_GRACE: Period = Period::secs(60);

pub(crate) struct LiveNode<'a> {
    pub(crate) termination: &'a NodeTermination,
    pub(crate) name: &'a str,
    pub(crate) pods: Vec<(Pod, PodShape)>,
}

/// The pods that a drain waits for. DaemonSet and mirror pods are not among them: they run to the end, so that the
/// storage and network agents outlast the pods that need them.
pub(crate) fn still_running(pods: &[(Pod, PodShape)], now: Timestamp) -> impl Iterator<Item = &Pod> {
    let ordinary = pods.iter().filter(|(_, shape)| shape.role == PodRole::Workload).map(|(pod, _)| pod);
    ordinary.filter(move |pod| pod.terminating.is_none_or(|grace_ends| now < grace_ends + RUNS_PAST_GRACE))
}
