//! Stories of one autoscaler, told to the real fold and the real decisions. The clusters do at once what is asked.

mod access;
mod federated;
mod local;
mod pauses;
mod windows;

use std::{collections::BTreeMap, sync::Arc};

use loadline_state::{
    Event, Record, Role, Settings, State,
    replicas::{
        AutoscalerId, AutoscalerState, Finding, Presence, Reachability, Reading, ReplicaEvent, Scale, Source, Status,
        Task, UpcomingIncrease, WorkloadInCluster,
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

fn office(replicas: u32) -> Value {
    let crons = json!([{ "name": "day", "start": "0 9 * * *", "end": "0 18 * * *", "replicas": replicas }]);
    json!([fixed(5)[0], { "name": "office", "cron": { "crons": crons } }])
}

impl World {
    /// A workload with so many replicas on the hub, and an autoscaler whose spec has these fields.
    fn new(replicas: u32, spec: Value) -> Self {
        let mut world = Self::idle(Settings::default());
        world.set(spec);
        world.label(json!({}));
        world.has(HUB, replicas, None);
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
        world.take_over(settings);
        world
    }

    fn take_over(&mut self, settings: Settings) {
        self.fold(vec![Event::BecameLeader { settings, after_reset: false }]);
        self.fact(ReplicaEvent::Hub(HUB.to_owned()));
        self.reach(HUB, Reachability::Up);
    }

    fn fold(&mut self, events: Vec<Event>) {
        let seq = self.state.seq + 1;
        self.state.apply(&Record { seq, role: Role::HpaFederator, now: self.now, basis: None, events });
    }

    fn fact(&mut self, fact: ReplicaEvent) {
        self.fold(vec![fact.into()]);
    }

    fn scaler(&self) -> &AutoscalerState {
        &self.state.replicas().scalers()[&self.id]
    }

    fn set(&mut self, mut spec: Value) {
        spec["scaleTargetRef"] = json!({ "apiVersion": "apps/v1", "kind": "Deployment", "name": "shop" });
        spec["maxReplicas"] = 100.into();
        let object = json!({ "metadata": { "namespace": "default", "name": "shop" }, "spec": spec });
        let spec = convert::autoscaler(AutoscalerId::OURS, "spec.scaleTargetRef", &object);
        self.fact(ReplicaEvent::Autoscaler { id: self.id.clone(), spec: Some(Arc::new(spec)) });
    }

    fn label(&mut self, labels: Value) {
        let followers = json!([{ "group": "loadline.dev", "kind": "WorkloadAutoscaler", "name": "shop" }]).to_string();
        let annotations = json!({ keys::RETAIN_REPLICAS: "true", keys::FOLLOWERS: followers });
        let container = json!({ "name": "c", "resources": { "requests": { "cpu": "1" } } });
        let workload = json!({
            "metadata": { "namespace": "default", "labels": labels, "annotations": annotations },
            "spec": { "template": { "metadata": { "labels": { "app": "shop" } }, "spec": { "containers": [container] } } },
        });
        let blueprint = Some(Arc::new(convert::blueprint(&workload, &self.id)));
        self.fact(ReplicaEvent::Blueprint { id: self.id.clone(), blueprint });
    }

    fn reach(&mut self, cluster: &str, reach: Reachability) {
        self.fact(ReplicaEvent::Reached { cluster: cluster.to_owned(), reach });
    }

    fn member(&mut self, cluster: &str, spec: Value) {
        let member = Some(convert::member(&json!({ "spec": spec })));
        self.fact(ReplicaEvent::Member { cluster: cluster.to_owned(), member });
    }

    fn edit(&mut self, cluster: &str, edit: impl FnOnce(&mut WorkloadInCluster)) {
        let mut site = self.scaler().sites.get(cluster).cloned().unwrap_or_default();
        edit(&mut site);
        let target = self.scaler().spec.as_ref().map(|spec| spec.target.clone());
        self.fact(ReplicaEvent::Site { id: self.id.clone(), cluster: cluster.to_owned(), target, site });
    }

    fn scale(&self, cluster: &str) -> Option<Scale> {
        self.scaler().sites.get(cluster)?.scale().cloned()
    }

    fn has(&mut self, cluster: &str, replicas: u32, copy: Option<u64>) {
        let before = self.scale(cluster).unwrap_or_default();
        let ready = if self.slow.contains(&cluster) { before.ready.min(replicas) } else { replicas };
        let capacity = before.capacity.filter(|capacity| *capacity < replicas);
        self.edit(cluster, |site| site.workload = Presence::Present(Scale { replicas, ready, copy, capacity }));
    }

    fn measure(&mut self) {
        let current = super::survey(&self.state, &self.id, self.now).unwrap().current;
        for provider in self.scaler().spec.clone().unwrap().scaling.clone().unwrap().providers {
            if let Source::Metrics(metrics) = &provider.source {
                let (spec, seq, proposal) = (digest(metrics), self.state.seq, self.proposal.clone());
                let reading = Box::new(Reading { spec, current, seq, sums: Vec::new(), proposal });
                self.fact(ReplicaEvent::Measured { id: self.id.clone(), provider: provider.name, reading });
            }
        }
    }

    fn carry_out(&mut self, cluster: String, task: Task) {
        let (id, scaler, scale) = (self.id.clone(), self.scaler().clone(), self.scale(&cluster));
        match task.clone() {
            Task::Look => self.edit(&cluster, |_| {}),
            Task::Measure => self.measure(),
            Task::Scale { from, to } => {
                let target = scaler.spec.unwrap().target.clone();
                self.fact(ReplicaEvent::Scaled { id, target, cluster: cluster.clone(), from, to });
                self.has(&cluster, to, scale.unwrap().copy);
            }
            Task::CopyWorkload { replicas } => {
                self.has(
                    &cluster,
                    scale.map_or(replicas, |scale| scale.replicas),
                    Some(scaler.blueprint.unwrap().digest),
                );
            }
            Task::DeleteWorkload => self.edit(&cluster, |site| site.workload = Presence::Absent),
            Task::CopyAutoscaler => self.edit(&cluster, |site| site.follower = Some(scaler.spec.unwrap().digest)),
            Task::DeleteAutoscaler => self.edit(&cluster, |site| site.follower = None),
            Task::Show(status) => {
                let written = json!({ "status": convert::status(&status, &Value::Null, self.now) });
                self.fact(ReplicaEvent::Shown { id, digest: convert::shown(AutoscalerId::OURS, &written) });
                self.status = *status;
            }
            Task::Announce(rise) => {
                self.announced.push((cluster.clone(), (*rise).clone()));
                self.fact(ReplicaEvent::Announced { id, cluster: cluster.clone(), rise });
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
            let plan =
                self.state.replicas().scalers().get(&self.id).map(|scaler| scaler.plan.clone()).unwrap_or_default();
            if plan.tasks.is_empty() {
                return self;
            }
            plan.tasks.iter().cloned().for_each(|(cluster, task)| self.carry_out(cluster, task));
        }
        panic!("it never settles: {:#?}", self.scaler());
    }

    /// Time passes, and decisions are made only at the moments that they ask for.
    fn until(&mut self, time: &str) -> &mut Self {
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
        let sites: BTreeMap<_, _> = self.settle().scaler().sites.clone();
        let counts = sites.iter().filter_map(|(name, site)| Some(format!("{name}={}", site.scale()?.replicas)));
        counts.collect::<Vec<_>>().join(" ")
    }

    fn condition(&mut self, kind: &str) -> Finding {
        self.settle().status.conditions.iter().find(|finding| finding.kind == kind).cloned().unwrap()
    }
}
