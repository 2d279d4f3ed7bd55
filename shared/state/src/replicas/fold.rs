//! Folding what hpa-federator writes, and keeping track of which autoscalers need another look.

use std::sync::Arc;

use loadline_types::Period;

use super::{
    Autoscaler, AutoscalerId, AutoscalerState, Change, MemberCluster, MetricSample, Plan, Reachability, Reading,
    ReplicaEvent, Replicas, ScalingDecision, Source, Target, WorkloadInCluster,
};
use crate::{State, event::At};

/// The longest window or period that an HPA's `behavior` may have.
const MEMORY: Period = Period::mins(60);
const MOST_REMEMBERED: usize = 1_024;

impl State {
    pub(crate) fn apply_replicas(&mut self, event: &ReplicaEvent, at: At) {
        self.replicas.apply(event, at);
    }
}

impl Replicas {
    /// Nothing is decided until the new replica has seen for itself.
    pub(crate) fn taken_over(&mut self) {
        self.reach.clear();
        self.lost_sight();
    }

    fn lost_sight(&mut self) {
        self.touched.extend(self.scalers.keys().cloned());
        for scaler in self.scalers.values_mut().filter(|scaler| !scaler.gauges.is_empty()) {
            Arc::make_mut(scaler).gauges.values_mut().for_each(|gauge| gauge.fresh = false);
        }
    }

    fn apply(&mut self, event: &ReplicaEvent, at: At) {
        match event {
            ReplicaEvent::Hub(name) => self.hub.clone_from(name),
            ReplicaEvent::Reached { cluster, reach } => {
                self.reach.insert(cluster.clone(), reach.clone());
                if *cluster == self.hub && *reach != Reachability::Up {
                    self.lost_sight();
                }
                self.touch_federated();
            }
            ReplicaEvent::Paused { cluster, pause } => {
                match pause {
                    Some(pause) => self.pauses.insert(cluster.clone(), *pause),
                    None => self.pauses.remove(cluster),
                };
                match *cluster == self.hub {
                    true => self.touched.extend(self.scalers.keys().cloned()),
                    false => self.touch_federated(),
                }
            }
            ReplicaEvent::Member { cluster, member: Some(member) } => self.member(cluster, member),
            ReplicaEvent::Member { cluster, member: None } => self.member_gone(cluster),
            ReplicaEvent::Room { cluster, room } => {
                // Later changes count only at each autoscaler's next decision, as they alone move nothing.
                if self.members.contains_key(cluster) && self.rooms.insert(cluster.clone(), room.clone()).is_none() {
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
            ReplicaEvent::Autoscaler { id, spec } => self.autoscaler(id, spec.as_ref()),
            ReplicaEvent::Shown { id, digest } => self.edit(id, |scaler| scaler.shown = *digest),
            ReplicaEvent::Portrait { id, name, portrait } => self.edit(id, |scaler| {
                match portrait {
                    Some(portrait) => scaler.portraits.insert(name.clone(), portrait.clone()),
                    None => scaler.portraits.remove(name),
                };
            }),
            ReplicaEvent::Blueprint { id, blueprint } => {
                self.edit(id, |scaler| scaler.blueprint.clone_from(blueprint));
                self.touch_kin(id);
            }
            ReplicaEvent::Site { id, cluster, target, site } => self.site(id, cluster, target.as_ref(), site),
            ReplicaEvent::Measured { id, provider, reading } => {
                self.edit(id, |scaler| scaler.measured(provider, reading, at));
            }
            ReplicaEvent::Decided { id, ruling } => self.edit(id, |scaler| scaler.decided(ruling, at)),
            ReplicaEvent::Halted { id, why, .. } => self.edit(id, |scaler| {
                scaler.halted.clone_from(why);
                if why.is_some() {
                    scaler.ruling = None;
                    scaler.gauges.values_mut().for_each(|gauge| gauge.fresh = false);
                }
            }),
            ReplicaEvent::Planned { id, plan } => self.planned(id, plan, at),
            ReplicaEvent::Scaled { id, cluster, to, .. } => self.edit(id, |scaler| {
                if scaler.sites.contains_key(cluster) {
                    scaler.written.insert(cluster.clone(), (*to, at.now));
                }
            }),
            ReplicaEvent::Wrote { .. } => {}
            ReplicaEvent::WriteFailed { id, cluster, why } => {
                self.edit(id, |scaler| drop(scaler.failures.insert(cluster.clone(), why.clone())));
            }
            ReplicaEvent::Announced { id, cluster, rise } => {
                // The autoscaler may have been deleted meanwhile, and the demand must still be withdrawn.
                self.scalers.entry(id.clone()).or_default();
                self.edit(id, |scaler| {
                    match rise.count {
                        0 => scaler.announced.remove(cluster),
                        _ => scaler.announced.insert(cluster.clone(), (**rise).clone()),
                    };
                });
            }
        }
    }

    fn edit(&mut self, id: &AutoscalerId, change: impl FnOnce(&mut AutoscalerState)) {
        if let Some(scaler) = self.scalers.get_mut(id) {
            change(Arc::make_mut(scaler));
            self.touched.insert(id.clone());
        }
    }

    fn touch_federated(&mut self) {
        let federated = self.scalers.iter().filter(|(_, scaler)| scaler.concerns_members(&self.hub));
        self.touched.extend(federated.map(|(id, _)| id.clone()));
    }

    /// Those with the same workload, and an HPA of the same name.
    fn touch_kin(&mut self, id: &AutoscalerId) {
        let spec = self.scalers.get(id).and_then(|scaler| scaler.spec.as_ref());
        let kin = spec.and_then(|spec| self.by_target.get(&spec.target.identity()));
        self.touched.extend(kin.into_iter().flatten().cloned());
        self.edit(&AutoscalerId::new(AutoscalerId::HPA, &id.key()), |_| {});
    }

    fn member(&mut self, cluster: &str, member: &MemberCluster) {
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
            for (id, scaler) in self.scalers.iter_mut().filter(|(_, scaler)| scaler.sites.contains_key(cluster)) {
                if before.allows(id.key().namespace()) != member.allows(id.key().namespace()) {
                    Arc::make_mut(scaler).sites.remove(cluster);
                }
            }
        }
    }

    fn member_gone(&mut self, cluster: &str) {
        self.touch_federated();
        self.members.remove(cluster);
        self.rooms.remove(cluster);
        if cluster != self.hub {
            self.reach.remove(cluster);
            self.pauses.remove(cluster);
            for scaler in self.scalers.values_mut().filter(|scaler| scaler.sites.contains_key(cluster)) {
                let scaler = Arc::make_mut(scaler);
                scaler.sites.remove(cluster);
                scaler.written.remove(cluster);
            }
        }
    }

    fn autoscaler(&mut self, id: &AutoscalerId, spec: Option<&Arc<Autoscaler>>) {
        self.touch_kin(id);
        let scaler = Arc::make_mut(self.scalers.entry(id.clone()).or_default());
        let before = std::mem::replace(&mut scaler.spec, spec.cloned());
        if let Some(spec) = spec {
            if before.as_ref().is_none_or(|before| (&before.uid, &before.target) != (&spec.uid, &spec.target)) {
                let (announced, plan) = (std::mem::take(&mut scaler.announced), &scaler.plan);
                let plan = Arc::new(Plan { wake: plan.wake, ..Plan::default() });
                *scaler = AutoscalerState { spec: Some(spec.clone()), announced, plan, ..AutoscalerState::default() };
            }
            let providers = || spec.scaling.iter().flat_map(|scaling| &scaling.providers);
            let measures = |name: &str| providers().any(|p| p.name == name && matches!(p.source, Source::Metrics(_)));
            scaler.gauges.retain(|name, _| measures(name));
        }
        if let Some(target) = before.map(|before| before.target.identity())
            && let Some(ids) = self.by_target.get_mut(&target)
        {
            ids.remove(id);
            if ids.is_empty() {
                self.by_target.remove(&target);
            }
        }
        if let Some(spec) = spec {
            self.by_target.entry(spec.target.identity()).or_default().insert(id.clone());
        }
        self.touched.insert(id.clone());
        self.touch_kin(id);
    }

    fn site(&mut self, id: &AutoscalerId, cluster: &str, target: Option<&Target>, site: &WorkloadInCluster) {
        if cluster != self.hub && !self.members.contains_key(cluster) {
            return;
        }
        if site.follower.is_some() {
            self.scalers.entry(id.clone()).or_default();
        }
        self.edit(id, |scaler| {
            if scaler.spec.as_ref().is_none_or(|spec| Some(&spec.target) == target) {
                scaler.sites.insert(cluster.to_owned(), site.clone());
            }
        });
    }

    fn planned(&mut self, id: &AutoscalerId, plan: &Arc<Plan>, at: At) {
        self.touched.remove(id);
        self.busy.remove(id);
        let Some(scaler) = self.scalers.get_mut(id).map(Arc::make_mut) else { return };
        if let Some(wake) = std::mem::replace(&mut scaler.plan, plan.clone()).wake {
            self.wakes.remove(&(wake, id.clone()));
        }
        scaler.failures.retain(|cluster, _| plan.tasks.iter().any(|(at, task)| at == cluster && task.is_write()));
        let left_nothing = scaler.announced.is_empty() && scaler.sites.values().all(|site| site.follower.is_none());
        if scaler.spec.is_none() && left_nothing {
            self.scalers.remove(id);
            return;
        }
        self.wakes.extend(plan.wake.map(|wake| (wake, id.clone())));
        if !plan.tasks.is_empty() {
            self.busy.insert(id.clone(), at.seq);
        }
    }
}

impl AutoscalerState {
    fn measured(&mut self, provider: &str, reading: &Reading, at: At) {
        let before = self.gauges.remove(provider);
        let held = before.as_ref().and_then(|gauge| gauge.reading.proposal.clone().ok());
        // What was proposed while nobody looked is unknown, so the present count stands in for a full window.
        let unseen = before.as_ref().is_none_or(|gauge| !gauge.fresh).then_some(reading.current);
        let mut history = before.map(|gauge| gauge.history).unwrap_or_default();
        if let Some(count) = unseen.or(held) {
            history.retain(|(other, until)| *other != count && at.now <= *until + MEMORY);
            history.push((count, at.now));
        }
        history.drain(..history.len().saturating_sub(MOST_REMEMBERED));
        self.gauges.insert(provider.to_owned(), MetricSample { reading: reading.clone(), history, fresh: true });
    }

    fn decided(&mut self, ruling: &Arc<ScalingDecision>, at: At) {
        let before = self.ruling.replace(ruling.clone());
        let ordered = before.is_some_and(|before| before.withheld.is_none() && before.replicas == ruling.replicas);
        if ruling.withheld.is_none() && ruling.replicas != ruling.current && !ordered {
            self.changes.retain(|change| at.now < change.at + MEMORY);
            self.changes.drain(..self.changes.len().saturating_sub(MOST_REMEMBERED));
            self.changes.push(Change { from: ruling.current, to: ruling.replicas, at: at.now, seq: at.seq });
        }
    }
}
