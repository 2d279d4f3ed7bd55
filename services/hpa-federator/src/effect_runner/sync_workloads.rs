//! Selects the workloads that a sync reads, and turns the results into events.

use std::{collections::BTreeSet, sync::Arc};

use futures::FutureExt;
use loadline_journal::Clock;
use loadline_state::replicas::{AutoscalerId, AutoscalerState, Presence, ReplicaEvent, Replicas, WorkloadInCluster};

use super::{
    cache::{Store, WatchStatus, WatchedKind},
    error::CallError,
    hub,
    jobs::Job,
    lock::lock,
    member_autoscalers::MemberAutoscalers,
    read_request::{ReadRequest, ReadResult, WorkloadRead},
    watcher::ClusterWatcher,
    workload::migration_wait,
};

impl ClusterWatcher {
    /// Takes the cache's changes. On the hub, it also adds the events for loadline's own resources.
    pub(super) fn select_reads(
        &self,
        known: &Replicas,
        mut ids: BTreeSet<AutoscalerId>,
        is_poll_due: bool,
        events: &mut Vec<ReplicaEvent>,
    ) -> Vec<ReadRequest> {
        let mut store = self.cache.store();
        let mut changes = std::mem::take(&mut store.changes);
        if !known.is_up(&self.name) {
            ids.extend(known.autoscalers().keys().cloned().chain(store.autoscalers().map(|(id, _)| id)));
            changes.autoscalers.extend(ids.iter().cloned());
            changes.policies_or_members = true;
        }
        ids.extend(changes.targets.iter().filter_map(|target| known.by_target().get(target)).flatten().cloned());
        if is_poll_due {
            ids.extend(
                known
                    .autoscalers()
                    .iter()
                    .filter(|(_, autoscaler)| self.must_poll(known, &store, autoscaler))
                    .map(|(id, _)| id.clone()),
            );
        }
        let spec_of = |id: &AutoscalerId| known.autoscalers().get(id).and_then(|autoscaler| autoscaler.spec.clone());
        if self.is_hub() {
            changes.autoscalers.extend(ids.iter().cloned());
            hub::compare(known, &store, &changes, events);
            let cached = changes.autoscalers.into_iter().filter_map(|id| Some((store.autoscaler(&id)?.0.clone(), id)));
            let due = cached.filter(|(spec, id)| ids.contains(id) || spec_of(id).as_ref() != Some(spec));
            return due
                .map(|(spec, id)| ReadRequest { id, spec: Some(spec), observed: WorkloadInCluster::default() })
                .collect();
        }

        let member_autoscalers = MemberAutoscalers::classify(&store, &self.hub);
        ids.extend(changes.autoscalers);
        let request = |id: AutoscalerId| {
            let spec = spec_of(&id);
            let observed = member_autoscalers.observe(&id, spec.as_deref());
            let matters = observed.follower.is_some()
                || known.autoscalers().get(&id).is_some_and(|autoscaler| autoscaler.concerns_members(&self.hub));
            (matters && known.allows(&self.name, &id)).then_some(ReadRequest { id, spec, observed })
        };
        ids.into_iter().filter_map(request).collect()
    }

    /// Whether the workload must be polled, because no watch would report a change.
    fn must_poll(&self, known: &Replicas, store: &Store, autoscaler: &AutoscalerState) -> bool {
        let (Some(spec), Some(observed)) = (&autoscaler.spec, autoscaler.in_clusters.get(&self.name)) else {
            return false;
        };
        let may_lack_nodes =
            observed.scale().is_some_and(|scale| scale.ready < scale.replicas || scale.capacity.is_some());
        spec.target.group() != "apps"
            || store.watch_status.get(&WatchedKind::workloads(&spec.target)) != Some(&WatchStatus::Watching)
            || matches!(observed.workload, Presence::Unreadable(_))
            || (may_lack_nodes && migration_wait(known, autoscaler).is_some())
    }

    /// Returns the events of the fast reads. The slow ones go on in the background.
    pub(super) async fn read_all(
        self: &Arc<Self>,
        known: &Replicas,
        mut requests: Vec<ReadRequest>,
        clock: Clock,
    ) -> Result<Vec<ReplicaEvent>, CallError> {
        // A read that is under way may be older than the change that asks for this one.
        let busy: Vec<ReadRequest> = requests.extract_if(.., |request| self.reads.is_running(&request.id)).collect();
        lock(&self.postponed).extend(busy.into_iter().map(|request| request.id));
        let jobs = requests.iter().map(|request| self.job(known, request.clone(), clock)).collect();
        let mut events = Vec::new();
        for read in self.reads.run(jobs).await {
            let (request, result) = read?;
            events.extend(self.events_for(known, request, result));
        }
        if !known.is_up(&self.name) {
            // The journal's state dates from before this replica could reach the cluster, and must not be acted on.
            let is_outdated = |request: &ReadRequest| {
                self.reads.is_running(&request.id)
                    && request.known(known).is_some_and(|old| old.in_clusters.contains_key(&self.name))
            };
            for request in requests.into_iter().filter(is_outdated) {
                let workload = Presence::Unreadable("the API server has not answered about it yet".to_owned());
                events.extend(self.events_for(known, request, WorkloadRead { workload, ..WorkloadRead::default() }));
            }
        }
        Ok(events)
    }

    pub(super) fn late_events(&self, known: &Replicas, reads: Vec<ReadResult>) -> Result<Vec<ReplicaEvent>, CallError> {
        let mut events = Vec::new();
        for read in reads {
            let (request, result) = read?;
            if request.known(known).is_some() || request.spec.is_none() {
                events.extend(self.events_for(known, request, result));
            } else {
                lock(&self.postponed).insert(request.id);
            }
        }
        Ok(events)
    }

    fn job(self: &Arc<Self>, known: &Replicas, request: ReadRequest, clock: Clock) -> Job<ReadResult> {
        let (watcher, id) = (self.clone(), request.id.clone());
        let wait = request.known(known).and_then(|autoscaler| migration_wait(known, autoscaler));
        let read = async move {
            let result = match &request.spec {
                Some(spec) => watcher.read_workload(&request.id, spec, wait, clock).await?,
                None => WorkloadRead::default(),
            };
            Ok((request, result))
        };
        (id, read.boxed())
    }

    fn events_for(&self, known: &Replicas, request: ReadRequest, result: WorkloadRead) -> Vec<ReplicaEvent> {
        let (before, mut events) = (request.known(known), Vec::new());
        let (ReadRequest { id, spec, observed }, WorkloadRead { workload, hub_workload, conflict }) = (request, result);
        // The workload's labels are not forgotten merely because it cannot be read now.
        let is_known = matches!(workload, Presence::Unreadable(_))
            || before.and_then(|old| old.federated_workload.as_deref()) == hub_workload.as_ref();
        if self.is_hub() && !is_known {
            events.push(ReplicaEvent::Blueprint { id: id.clone(), federated_workload: hub_workload.map(Arc::new) });
        }
        let observed = WorkloadInCluster { workload, conflict: observed.conflict.or(conflict), ..observed };
        if before.and_then(|autoscaler| autoscaler.in_clusters.get(&self.name)) != Some(&observed) {
            let target = spec.map(|spec| spec.target.clone());
            events.push(ReplicaEvent::Site { id, cluster: self.name.clone(), target, site: observed });
        }
        events
    }
}
