//! Folds what hpa-federator writes, and tracks which autoscalers need to be reconciled.

use std::sync::Arc;

use loadline_types::Period;

use super::{
    Autoscaler, AutoscalerId, AutoscalerState, Change, MemberCluster, MetricSample, Plan, Reachability, Reading,
    ReplicaEvent, Replicas, ScalingDecision, Source, Target, WorkloadInCluster,
};
use crate::{State, event::EventPosition};

/// The longest window or period that an HPA's `behavior` may have.
const HISTORY_PERIOD: Period = Period::mins(60);
const MAX_HISTORY_ENTRIES: usize = 1_024;

impl State {
    pub(crate) fn on_replicas(&mut self, event: &ReplicaEvent, at: EventPosition) {
        if let ReplicaEvent::Measured { id, .. } | ReplicaEvent::Site { id, .. } | ReplicaEvent::Planned { id, .. } =
            event
        {
            self.replicas.extend_history(id, self.periods(at.role).slot_of(at.now));
        }
        self.replicas.apply(event, at);
    }
}

impl Replicas {
    /// Nothing is decided until the new leader has read the clusters and the metrics itself.
    pub(crate) fn on_became_leader(&mut self) {
        self.reach.clear();
        self.invalidate_metrics();
    }

    fn invalidate_metrics(&mut self) {
        self.touched.extend(self.autoscalers.keys().cloned());
        for autoscaler in self.autoscalers.values_mut().filter(|autoscaler| !autoscaler.metric_samples.is_empty()) {
            Arc::make_mut(autoscaler).metric_samples.values_mut().for_each(|sample| sample.fresh = false);
        }
    }

    fn apply(&mut self, event: &ReplicaEvent, at: EventPosition) {
        match event {
            ReplicaEvent::Hub(name) => self.hub.clone_from(name),
            ReplicaEvent::Reached { cluster, reach } => {
                self.reach.insert(cluster.clone(), reach.clone());
                if *cluster == self.hub && *reach != Reachability::Up {
                    self.invalidate_metrics();
                }
                self.touch_federated();
            }
            ReplicaEvent::Paused { cluster, pause } => {
                match pause {
                    Some(pause) => self.pauses.insert(cluster.clone(), *pause),
                    None => self.pauses.remove(cluster),
                };
                match *cluster == self.hub {
                    true => self.touched.extend(self.autoscalers.keys().cloned()),
                    false => self.touch_federated(),
                }
            }
            ReplicaEvent::Member { cluster, member: Some(member) } => self.on_member(cluster, member),
            ReplicaEvent::Member { cluster, member: None } => self.on_member_gone(cluster),
            ReplicaEvent::Room { cluster, room } => {
                // Later changes wait for each autoscaler's next decision, as they alone move no replica.
                if self.members.contains_key(cluster) && self.capacities.insert(cluster.clone(), room.clone()).is_none()
                {
                    self.touch_federated();
                }
            }
            ReplicaEvent::Policy { key, policy } => {
                match policy {
                    Some(policy) => self.policies.insert(key.clone(), policy.clone()),
                    None => self.policies.remove(key),
                };
                self.touch_federated();
            }
            ReplicaEvent::Autoscaler { id, spec } => self.on_autoscaler(id, spec.as_ref()),
            ReplicaEvent::Shown { id, digest } => self.edit(id, |autoscaler| autoscaler.shown = *digest),
            ReplicaEvent::Portrait { id, name, portrait } => self.edit(id, |autoscaler| {
                match portrait {
                    Some(portrait) => autoscaler.portraits.insert(name.clone(), portrait.clone()),
                    None => autoscaler.portraits.remove(name),
                };
            }),
            ReplicaEvent::Blueprint { id, federated_workload } => {
                self.edit(id, |autoscaler| autoscaler.federated_workload.clone_from(federated_workload));
                self.touch_related(id);
            }
            ReplicaEvent::Site { id, cluster, target, site } => self.on_site(id, cluster, target.as_ref(), site),
            ReplicaEvent::Measured { id, provider, reading } => {
                self.edit(id, |autoscaler| autoscaler.on_measured(provider, reading, at));
            }
            ReplicaEvent::Decided { id, scaling_decision } => {
                self.edit(id, |autoscaler| autoscaler.on_decided(scaling_decision, at))
            }
            ReplicaEvent::Halted { id, why, .. } => self.edit(id, |autoscaler| {
                autoscaler.halted.clone_from(why);
                if why.is_some() {
                    autoscaler.scaling_decision = None;
                    autoscaler.metric_samples.values_mut().for_each(|sample| sample.fresh = false);
                }
            }),
            ReplicaEvent::Planned { id, plan } => self.on_planned(id, plan, at),
            ReplicaEvent::Scaled { id, cluster, to, .. } => self.edit(id, |autoscaler| {
                if autoscaler.in_clusters.contains_key(cluster) {
                    autoscaler.written.insert(cluster.clone(), (*to, at.now));
                }
            }),
            ReplicaEvent::Wrote { .. } => {}
            ReplicaEvent::WriteFailed { id, cluster, why } => {
                self.edit(id, |autoscaler| drop(autoscaler.failures.insert(cluster.clone(), why.clone())));
            }
            ReplicaEvent::Announced { id, cluster, rise } => {
                // The autoscaler may have been deleted meanwhile, and the demand must still be withdrawn.
                self.autoscalers.entry(id.clone()).or_default();
                self.edit(id, |autoscaler| {
                    match rise.count {
                        0 => autoscaler.announced.remove(cluster),
                        _ => autoscaler.announced.insert(cluster.clone(), (**rise).clone()),
                    };
                });
            }
        }
    }

    fn edit(&mut self, id: &AutoscalerId, change: impl FnOnce(&mut AutoscalerState)) {
        if let Some(autoscaler) = self.autoscalers.get_mut(id) {
            change(Arc::make_mut(autoscaler));
            self.touched.insert(id.clone());
        }
    }

    fn touch_federated(&mut self) {
        let federated = self.autoscalers.iter().filter(|(_, autoscaler)| autoscaler.concerns_members(&self.hub));
        self.touched.extend(federated.map(|(id, _)| id.clone()));
    }

    /// Touches the autoscalers that have the same workload, and an HPA of the same name.
    fn touch_related(&mut self, id: &AutoscalerId) {
        let spec = self.autoscalers.get(id).and_then(|autoscaler| autoscaler.spec.as_ref());
        let related = spec.and_then(|spec| self.by_target.get(&spec.target.identity()));
        self.touched.extend(related.into_iter().flatten().cloned());
        self.edit(&AutoscalerId::new(AutoscalerId::HPA, &id.key()), |_| {});
    }

    fn on_member(&mut self, cluster: &str, member: &MemberCluster) {
        let Some(before) = self.members.insert(cluster.to_owned(), member.clone()) else {
            return self.touch_federated();
        };
        let namespaces_differ = before.namespaces != member.namespaces;
        if namespaces_differ
            || (&before.labels, &before.taints, before.leaving) != (&member.labels, &member.taints, member.leaving)
        {
            self.touch_federated();
        }
        if namespaces_differ && cluster != self.hub {
            // A namespace is read only while it is allowed, so what is known of it is out of date.
            for (id, autoscaler) in
                self.autoscalers.iter_mut().filter(|(_, autoscaler)| autoscaler.in_clusters.contains_key(cluster))
            {
                if before.allows(id.key().namespace()) != member.allows(id.key().namespace()) {
                    Arc::make_mut(autoscaler).in_clusters.remove(cluster);
                }
            }
        }
    }

    fn on_member_gone(&mut self, cluster: &str) {
        self.touch_federated();
        self.members.remove(cluster);
        self.capacities.remove(cluster);
        if cluster != self.hub {
            self.reach.remove(cluster);
            self.pauses.remove(cluster);
            for autoscaler in
                self.autoscalers.values_mut().filter(|autoscaler| autoscaler.in_clusters.contains_key(cluster))
            {
                let autoscaler = Arc::make_mut(autoscaler);
                autoscaler.in_clusters.remove(cluster);
                autoscaler.written.remove(cluster);
            }
        }
    }

    fn on_autoscaler(&mut self, id: &AutoscalerId, spec: Option<&Arc<Autoscaler>>) {
        self.touch_related(id);
        let autoscaler = Arc::make_mut(self.autoscalers.entry(id.clone()).or_default());
        let before = std::mem::replace(&mut autoscaler.spec, spec.cloned());
        if let Some(spec) = spec {
            if before.as_ref().is_none_or(|before| (&before.uid, &before.target) != (&spec.uid, &spec.target)) {
                let (announced, plan) = (std::mem::take(&mut autoscaler.announced), &autoscaler.plan);
                let plan = Arc::new(Plan { wake: plan.wake, ..Plan::default() });
                *autoscaler =
                    AutoscalerState { spec: Some(spec.clone()), announced, plan, ..AutoscalerState::default() };
            }
            let providers = || spec.scaling.iter().flat_map(|scaling| &scaling.providers);
            let measures = |name: &str| {
                providers().any(|provider| provider.name == name && matches!(provider.source, Source::Metrics(_)))
            };
            autoscaler.metric_samples.retain(|name, _| measures(name));
        }
        if let Some(target) = before.map(|before| before.target.identity())
            && let Some(ids) = Arc::make_mut(&mut self.by_target).get_mut(&target)
        {
            ids.remove(id);
            if ids.is_empty() {
                Arc::make_mut(&mut self.by_target).remove(&target);
            }
        }
        if let Some(spec) = spec {
            Arc::make_mut(&mut self.by_target).entry(spec.target.identity()).or_default().insert(id.clone());
        }
        self.touched.insert(id.clone());
        self.touch_related(id);
    }

    fn on_site(&mut self, id: &AutoscalerId, cluster: &str, target: Option<&Target>, site: &WorkloadInCluster) {
        if cluster != self.hub && !self.members.contains_key(cluster) {
            return;
        }
        if site.follower.is_some() {
            self.autoscalers.entry(id.clone()).or_default();
        }
        self.edit(id, |autoscaler| {
            if autoscaler.spec.as_ref().is_none_or(|spec| Some(&spec.target) == target) {
                autoscaler.in_clusters.insert(cluster.to_owned(), site.clone());
            }
        });
    }

    fn on_planned(&mut self, id: &AutoscalerId, plan: &Arc<Plan>, at: EventPosition) {
        self.touched.remove(id);
        self.busy.remove(id);
        let Some(autoscaler) = self.autoscalers.get_mut(id).map(Arc::make_mut) else { return };
        if let Some(wake) = std::mem::replace(&mut autoscaler.plan, plan.clone()).wake {
            self.wakes.remove(&(wake, id.clone()));
        }
        autoscaler.failures.retain(|cluster, _| {
            plan.tasks.iter().any(|(task_cluster, task)| task_cluster == cluster && task.is_write())
        });
        let left_nothing =
            autoscaler.announced.is_empty() && autoscaler.in_clusters.values().all(|site| site.follower.is_none());
        if autoscaler.spec.is_none() && left_nothing {
            self.autoscalers.remove(id);
            return;
        }
        self.wakes.extend(plan.wake.map(|wake| (wake, id.clone())));
        if !plan.tasks.is_empty() {
            self.busy.insert(id.clone(), at.seq);
        }
    }
}

impl AutoscalerState {
    fn on_measured(&mut self, provider: &str, reading: &Reading, at: EventPosition) {
        let before = self.metric_samples.remove(provider);
        let last_proposal = before.as_ref().and_then(|sample| sample.reading.proposal.clone().ok());
        // Proposals from while the metrics were not read are unknown, so the present count stands in for a full window.
        let assumed = before.as_ref().is_none_or(|sample| !sample.fresh).then_some(reading.current);
        let mut history = before.map(|sample| sample.history).unwrap_or_default();
        if let Some(count) = assumed.or(last_proposal) {
            history.retain(|(other, until)| *other != count && at.now <= *until + HISTORY_PERIOD);
            history.push((count, at.now));
        }
        history.drain(..history.len().saturating_sub(MAX_HISTORY_ENTRIES));
        self.metric_samples
            .insert(provider.to_owned(), MetricSample { reading: reading.clone(), history, fresh: true });
    }

    fn on_decided(&mut self, decision: &Arc<ScalingDecision>, at: EventPosition) {
        let before = self.scaling_decision.replace(decision.clone());
        let already_ordered =
            before.is_some_and(|before| before.withheld.is_none() && before.replicas == decision.replicas);
        if decision.withheld.is_none() && decision.replicas != decision.current && !already_ordered {
            self.changes.retain(|change| at.now < change.at + HISTORY_PERIOD);
            self.changes.drain(..self.changes.len().saturating_sub(MAX_HISTORY_ENTRIES));
            self.changes.push(Change { from: decision.current, to: decision.replicas, at: at.now, seq: at.seq });
        }
    }
}
