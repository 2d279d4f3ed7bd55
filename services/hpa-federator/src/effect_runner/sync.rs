//! Compares one cluster with what the journal knows of it, and reports the differences.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use futures::{FutureExt, future::BoxFuture};
use loadline_journal::{Clock, Outcome, Requeue};
use loadline_state::replicas::{AutoscalerId, AutoscalerState, Reachability, ReplicaEvent, Replicas, Task};
use tokio::time::Instant;

use super::{
    api::{VERSION, is_reachable},
    cache::{WatchStatus, WatchedKind},
    error::CallError,
    lock::lock,
    outcome::outcome,
    watcher::ClusterWatcher,
};

/// A sync with nothing to report ends after this long, and the next one starts from the journal's newest state.
const MAX_IDLE_WAIT: Duration = Duration::from_millis(500);
/// Lets changes that come together be read together.
const DEBOUNCE: Duration = Duration::from_millis(20);

impl ClusterWatcher {
    pub(super) fn sync(self: Arc<Self>, known: &Replicas, clock: Clock) -> BoxFuture<'static, Outcome> {
        let hub_event = (known.hub() != self.hub).then(|| ReplicaEvent::Hub(self.hub.clone()));
        let reach = known.reach().get(&self.name);
        let is_down = matches!(reach, Some(Reachability::Down(_)));
        let report =
            |event| std::future::ready(outcome(hub_event.iter().cloned().chain([event]).collect(), false)).boxed();
        let reached = |reach| ReplicaEvent::Reached { cluster: self.name.clone(), reach };
        let (watch_status, has_changes, pause) = {
            let store = self.cache.store();
            let pause =
                (store.watch_status.get(&WatchedKind::Pause) == Some(&WatchStatus::Watching)).then(|| store.pause());
            (store.overall_status(), !store.changes.is_empty(), pause)
        };
        if let Some(pause) = pause.filter(|pause| known.pauses().get(&self.name) != pause.as_ref()) {
            return report(ReplicaEvent::Paused { cluster: self.name.clone(), pause });
        }
        let late = if known.is_up(&self.name) && watch_status == WatchStatus::Watching {
            self.reads.take_late()
        } else {
            Vec::new()
        };
        self.requeue_if_namespaces_changed(known);
        let queued = self.queued_reads(known);
        let is_poll_due = *lock(&self.next_poll) <= Instant::now();
        let has_work =
            has_changes || is_poll_due || !queued.is_empty() || !late.is_empty() || reach != Some(&Reachability::Up);

        match (&self.unusable_reason, watch_status) {
            (Some(why), _) if reach.is_none() => report(reached(Reachability::Barred(why.clone()))),
            (None, WatchStatus::Failing(why)) if !is_down => report(reached(Reachability::Down(why))),
            (None, WatchStatus::Watching) if has_work => {
                let known = known.clone();
                async move {
                    let mut events: Vec<ReplicaEvent> = hub_event.into_iter().collect();
                    // Late reads are folded first, so that a newer read is compared with them.
                    let compared = match late.is_empty() {
                        true => self.compare(&known, queued, is_poll_due, clock, &mut events).await,
                        false => self.late_events(&known, late).map(|late| events.extend(late)),
                    };
                    let Err(error) = compared else { return outcome(events, false) };
                    let reach = Reachability::Down(error.to_string());
                    events.extend((!is_down).then(|| ReplicaEvent::Reached { cluster: self.name.clone(), reach }));
                    Outcome { requeue: Requeue::After(MAX_IDLE_WAIT * 2), ..outcome(events, false) }
                }
                .boxed()
            }
            (_, watch_status) => {
                // With no autoscaler and no member, only the watches can bring work.
                let is_unused = watch_status == WatchStatus::Watching
                    && known.autoscalers().is_empty()
                    && known.members().is_empty();
                let wait = if is_unused {
                    Duration::from(self.periods.metrics).min(MAX_IDLE_WAIT * 20)
                } else {
                    MAX_IDLE_WAIT
                };
                async move {
                    if tokio::time::timeout(wait, self.cache.changed.notified()).await.is_ok() {
                        tokio::time::sleep(DEBOUNCE).await;
                    }
                    Outcome::default()
                }
                .boxed()
            }
        }
    }

    /// Requeues every autoscaler when a member's namespaces change, since a newly allowed one has not been read.
    fn requeue_if_namespaces_changed(&self, known: &Replicas) {
        let Some(member) = known.members().get(&self.name).filter(|_| !self.is_hub()) else { return };
        let mut seen = lock(&self.namespaces);
        if *seen != member.namespaces {
            seen.clone_from(&member.namespaces);
            let found: Vec<AutoscalerId> = self.cache.store().autoscalers().map(|(id, _)| id).collect();
            lock(&self.postponed).extend(known.autoscalers().keys().cloned().chain(found));
        }
    }

    /// The autoscalers whose workloads need a read, and have none running.
    fn queued_reads(&self, known: &Replicas) -> BTreeSet<AutoscalerId> {
        let asks = |autoscaler: &AutoscalerState| {
            autoscaler.plan.tasks.iter().any(|(cluster, task)| *cluster == self.name && *task == Task::ReadWorkload)
        };
        let requested = known.busy().keys().filter(|id| {
            known
                .autoscalers()
                .get(id)
                .is_some_and(|autoscaler| asks(autoscaler) && !autoscaler.in_clusters.contains_key(&self.name))
        });
        let postponed = lock(&self.postponed).clone();
        requested.cloned().chain(postponed).filter(|id| !self.reads.is_running(id)).collect()
    }

    async fn compare(
        self: &Arc<Self>,
        known: &Replicas,
        queued: BTreeSet<AutoscalerId>,
        is_poll_due: bool,
        clock: Clock,
        events: &mut Vec<ReplicaEvent>,
    ) -> Result<(), CallError> {
        let is_first = !known.is_up(&self.name);
        if is_first {
            self.reads.abort();
            // Slow reads are not waited for, so they cannot show that the cluster is reachable.
            if !is_reachable(self.api.read_url(VERSION)).await {
                return Err(CallError::Unreachable(format!("it does not answer {VERSION}")));
            }
        }
        if is_poll_due {
            *lock(&self.next_poll) = Instant::now() + Duration::from(self.periods.metrics);
        }
        lock(&self.postponed).retain(|id| !queued.contains(id));
        let mut found = Vec::new();
        let requests = self.select_reads(known, queued, is_poll_due, &mut found);
        // If the cluster fails now, no autoscaler is reported without its workload.
        found.extend(self.read_all(known, requests, clock).await?);
        events.append(&mut found);

        let has_capacity = known.capacities().contains_key(&self.name);
        if known.members().contains_key(&self.name) && (is_poll_due || is_first || !has_capacity) {
            let capacity = self
                .member_journal()
                .resources(clock)
                .await
                .filter(|capacity| known.capacities().get(&self.name) != Some(capacity));
            events.extend(capacity.map(|capacity| ReplicaEvent::Room { cluster: self.name.clone(), room: capacity }));
        }
        events.extend(is_first.then(|| ReplicaEvent::Reached { cluster: self.name.clone(), reach: Reachability::Up }));
        Ok(())
    }
}
