//! Runs one autoscaler through the real fold and decisions, against fake clusters that apply each task at once.

mod access;
mod federated;
mod forecast;
mod local;
mod pauses;
mod windows;

use std::{collections::BTreeMap, sync::Arc};

use loadline_state::{
    Event, Record, Role, Settings, State,
    replicas::{
        AutoscalerId, AutoscalerState, Portrait, Presence, Reachability, Reading, ReplicaEvent, Scale, Source, Status,
        StatusCondition, Task, UpcomingIncrease, WorkloadInCluster,
    },
};
use loadline_types::{Key, Period, Timestamp, digest};
use serde_json::{Value, json};

use crate::{convert, keys};

const HUB: &str = "hub";

struct World {
    state: State,
    now: Timestamp,
    id: AutoscalerId,
    /// What the metrics propose whenever they are read.
    proposal: Result<u32, String>,
    /// The members in which new pods do not become ready.
    slow: Vec<&'static str>,
    status: Status,
    /// Every write, in order.
    writes: Vec<(String, Task)>,
    announced: Vec<(String, UpcomingIncrease)>,
}

fn at(time: &str) -> Timestamp {
    format!("2026-06-10T{time}Z").parse::<jiff::Timestamp>().unwrap().into()
}

fn fixed(replicas: u32) -> Value {
    json!([{ "name": "base", "static": { "replicas": replicas } }])
}

fn office_hours(replicas: u32) -> Value {
    let crons = json!([{ "name": "day", "start": "0 9 * * *", "end": "0 18 * * *", "replicas": replicas }]);
    json!([fixed(5)[0], { "name": "office", "cron": { "crons": crons } }])
}

impl World {
    /// A workload with so many replicas on the hub, and an autoscaler whose spec has these fields.
    fn new(replicas: u32, spec: Value) -> Self {
        let mut world = Self::idle(Settings::default());
        world.set_spec(spec);
        world.set_labels(json!({}));
        world.set_replicas(HUB, replicas, None);
        world
    }

    fn idle(settings: Settings) -> Self {
        let mut world = Self {
            state: State::default(),
            now: at("08:00:00"),
            id: AutoscalerId::new(AutoscalerId::OURS, &Key::new("default", "shop")),
            proposal: Err("not read".to_owned()),
            slow: Vec::new(),
            status: Status::default(),
            writes: Vec::new(),
            announced: Vec::new(),
        };
        world.become_leader(settings);
        world
    }

    fn become_leader(&mut self, settings: Settings) {
        self.fold(vec![Event::BecameLeader { settings, after_reset: false }]);
        self.record(ReplicaEvent::Hub(HUB.to_owned()));
        self.set_reachability(HUB, Reachability::Up);
    }

    fn fold(&mut self, events: Vec<Event>) {
        let seq = self.state.seq + 1;
        self.state.apply(&Record { seq, role: Role::HpaFederator, now: self.now, basis: None, events });
    }

    fn record(&mut self, event: ReplicaEvent) {
        self.fold(vec![event.into()]);
    }

    fn autoscaler(&self) -> &AutoscalerState {
        &self.state.replicas().autoscalers()[&self.id]
    }

    fn set_spec(&mut self, mut spec: Value) {
        spec["scaleTargetRef"] = json!({ "apiVersion": "apps/v1", "kind": "Deployment", "name": "shop" });
        spec["maxReplicas"] = 100.into();
        let object = json!({ "metadata": { "namespace": "default", "name": "shop" }, "spec": spec });
        let spec = convert::autoscaler(AutoscalerId::OURS, "spec.scaleTargetRef", &object);
        self.record(ReplicaEvent::Autoscaler { id: self.id.clone(), spec: Some(Arc::new(spec)) });
    }

    fn set_labels(&mut self, labels: Value) {
        let followers = json!([{ "group": "loadline.dev", "kind": "WorkloadAutoscaler", "name": "shop" }]).to_string();
        let annotations = json!({ keys::RETAIN_REPLICAS: "true", keys::FOLLOWERS: followers });
        let container = json!({ "name": "c", "resources": { "requests": { "cpu": "1" } } });
        let workload = json!({
            "metadata": { "namespace": "default", "labels": labels, "annotations": annotations },
            "spec": { "template": { "metadata": { "labels": { "app": "shop" } }, "spec": { "containers": [container] } } },
        });
        let hub_workload = Some(Arc::new(convert::federated_workload(&workload, &self.id)));
        self.record(ReplicaEvent::Blueprint { id: self.id.clone(), federated_workload: hub_workload });
    }

    fn set_reachability(&mut self, cluster: &str, reach: Reachability) {
        self.record(ReplicaEvent::Reached { cluster: cluster.to_owned(), reach });
    }

    fn member(&mut self, cluster: &str, spec: Value) {
        let member = Some(convert::member(&json!({ "spec": spec })));
        self.record(ReplicaEvent::Member { cluster: cluster.to_owned(), member });
    }

    fn edit(&mut self, cluster: &str, edit: impl FnOnce(&mut WorkloadInCluster)) {
        let mut observed = self.autoscaler().in_clusters.get(cluster).cloned().unwrap_or_default();
        edit(&mut observed);
        let target = self.autoscaler().spec.as_ref().map(|spec| spec.target.clone());
        self.record(ReplicaEvent::Site { id: self.id.clone(), cluster: cluster.to_owned(), target, site: observed });
    }

    fn scale(&self, cluster: &str) -> Option<Scale> {
        self.autoscaler().in_clusters.get(cluster)?.scale().cloned()
    }

    fn set_replicas(&mut self, cluster: &str, replicas: u32, copy: Option<u64>) {
        let before = self.scale(cluster).unwrap_or_default();
        let ready = if self.slow.contains(&cluster) { before.ready.min(replicas) } else { replicas };
        let capacity = before.capacity.filter(|capacity| *capacity < replicas);
        self.edit(cluster, |observed| observed.workload = Presence::Present(Scale { replicas, ready, copy, capacity }));
    }

    fn measure(&mut self) {
        let current = super::metric_scope(&self.state, &self.id, self.now).unwrap().current;
        for provider in self.autoscaler().spec.clone().unwrap().scaling.clone().unwrap().providers {
            if let Source::Metrics(metrics) = &provider.source {
                let (spec, seq, proposal) = (digest(metrics), self.state.seq, self.proposal.clone());
                let reading = Box::new(Reading { spec, current, seq, sums: Vec::new(), proposal });
                self.record(ReplicaEvent::Measured { id: self.id.clone(), provider: provider.name, reading });
            }
        }
    }

    fn carry_out(&mut self, cluster: String, task: Task) {
        let (id, autoscaler, scale) = (self.id.clone(), self.autoscaler().clone(), self.scale(&cluster));
        match task.clone() {
            Task::ReadWorkload => self.edit(&cluster, |_| {}),
            Task::Measure => self.measure(),
            Task::Scale { from, to } => {
                let target = autoscaler.spec.unwrap().target.clone();
                self.record(ReplicaEvent::Scaled { id, target, cluster: cluster.clone(), from, to });
                self.set_replicas(&cluster, to, scale.unwrap().copy);
            }
            Task::CopyWorkload { replicas } => {
                self.set_replicas(
                    &cluster,
                    scale.map_or(replicas, |scale| scale.replicas),
                    Some(autoscaler.federated_workload.unwrap().digest),
                );
            }
            Task::DeleteWorkload => self.edit(&cluster, |observed| observed.workload = Presence::Absent),
            Task::CopyAutoscaler => {
                self.edit(&cluster, |observed| observed.follower = Some(autoscaler.spec.unwrap().digest))
            }
            Task::DeleteAutoscaler => self.edit(&cluster, |observed| observed.follower = None),
            Task::WriteStatus(status) => {
                let written = json!({ "status": convert::status(&status, &Value::Null, self.now) });
                self.record(ReplicaEvent::Shown { id, digest: convert::status_digest(AutoscalerId::OURS, &written) });
                self.status = *status;
            }
            Task::Announce(increase) => {
                self.announced.push((cluster.clone(), (*increase).clone()));
                self.record(ReplicaEvent::Announced { id, cluster: cluster.clone(), rise: increase });
            }
            Task::KeepPortrait(provider) => {
                let providers = autoscaler.spec.unwrap().scaling.clone().unwrap().providers;
                let source = providers.into_iter().find(|it| it.name == provider).unwrap().source;
                let Source::Learned(digest) = source else { panic!("no story has {source:?}") };
                let portrait = Some(Arc::new(Portrait { owned: true, digest, ..Portrait::default() }));
                self.record(ReplicaEvent::Portrait { id, name: format!("shop-{provider}"), portrait });
            }
            Task::WriteForecast { portrait: name, points, expires } => {
                let written = convert::portrait(&json!({ "status": convert::portrait_status(&points, expires) }));
                let portrait = Portrait { owned: true, digest: autoscaler.portraits[&name].digest, ..written };
                self.record(ReplicaEvent::Portrait { id, name, portrait: Some(Arc::new(portrait)) });
            }
            other => panic!("no story has {other:?}"),
        }
        self.writes.extend(task.is_write().then_some((cluster, task)));
    }

    /// Decides and acts until there is nothing left to do.
    fn settle(&mut self) -> &mut Self {
        for _ in 0..50 {
            let events = super::decide(&self.state, self.now).events;
            if !events.is_empty() {
                self.fold(events);
                continue;
            }
            let plan = self
                .state
                .replicas()
                .autoscalers()
                .get(&self.id)
                .map(|autoscaler| autoscaler.plan.clone())
                .unwrap_or_default();
            if plan.tasks.is_empty() {
                return self;
            }
            plan.tasks.iter().cloned().for_each(|(cluster, task)| self.carry_out(cluster, task));
        }
        panic!("it never settles: {:#?}", self.autoscaler());
    }

    /// Advances the clock, and decides only at the wake-up times that the decisions ask for.
    fn advance_to(&mut self, time: &str) -> &mut Self {
        self.settle();
        while let Some(wake) = super::decide(&self.state, self.now).wake.filter(|wake| *wake <= at(time)) {
            self.now = wake;
            self.settle();
        }
        self.now = at(time);
        self
    }

    fn read(&mut self, proposal: Result<u32, String>) -> &mut Self {
        (self.proposal, self.now) = (proposal, self.now + Period::secs(15));
        self.settle().measure();
        self.settle()
    }

    fn replicas(&mut self) -> u32 {
        self.settle().scale(HUB).unwrap().replicas
    }

    /// As `east=3 hub=0`.
    fn counts(&mut self) -> String {
        let by_cluster: BTreeMap<_, _> = self.settle().autoscaler().in_clusters.clone();
        let counts =
            by_cluster.iter().filter_map(|(name, observed)| Some(format!("{name}={}", observed.scale()?.replicas)));
        counts.collect::<Vec<_>>().join(" ")
    }

    fn condition(&mut self, kind: &str) -> StatusCondition {
        self.settle().status.conditions.iter().find(|condition| condition.kind == kind).cloned().unwrap()
    }
}
