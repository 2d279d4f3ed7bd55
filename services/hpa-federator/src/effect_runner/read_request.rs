//! A request to read one autoscaler's workload, and its result.

use std::sync::Arc;

use loadline_state::replicas::{
    Autoscaler, AutoscalerId, AutoscalerState, FederatedWorkload, Presence, Replicas, WorkloadInCluster,
};

use super::error::CallError;

/// An autoscaler whose workload is to be read.
#[derive(Clone)]
pub(super) struct ReadRequest {
    pub(super) id: AutoscalerId,
    pub(super) spec: Option<Arc<Autoscaler>>,
    /// Its `workload` is not filled in yet.
    pub(super) observed: WorkloadInCluster,
}

impl ReadRequest {
    /// The autoscaler's state in the journal, unless that is for another UID or another workload.
    pub(super) fn known<'a>(&self, known: &'a Replicas) -> Option<&'a AutoscalerState> {
        let autoscaler = known.autoscalers().get(&self.id)?;
        let [old, new] = [&autoscaler.spec, &self.spec].map(|spec| spec.as_ref().map(|spec| (&spec.uid, &spec.target)));
        (old == new).then_some(autoscaler)
    }
}

/// The result of reading one workload.
#[derive(Default)]
pub(super) struct WorkloadRead {
    pub(super) workload: Presence,
    /// Set only on the hub.
    pub(super) hub_workload: Option<FederatedWorkload>,
    /// Set only in a member, if the workload there is not the hub's to scale.
    pub(super) conflict: Option<String>,
}

/// An error means that the whole cluster is unreachable.
pub(super) type ReadResult = Result<(ReadRequest, WorkloadRead), CallError>;
