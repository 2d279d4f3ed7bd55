//! Drives hpa-federator's real decisions by hand. The simulator has no effect runner for that service, so this file
//! records its observations and carries out its writes.

use std::sync::Arc;

use hpa_federator::{HpaFederator, convert};
use loadline_formats::Draft;
use loadline_journal::{JournalWriter, LogError};
use loadline_state::{
    Basis, DecisionKind, Event, Role, Service,
    replicas::{AutoscalerId, Presence, Reachability, ReplicaEvent, Scale, Target, Task, WorkloadInCluster},
};
use loadline_types::Key;
use serde_json::json;

use crate::Simulation;

const HUB: &str = "shop";

pub struct Federator<'a> {
    sim: &'a Simulation,
    journal_writer: Box<dyn JournalWriter>,
    id: AutoscalerId,
    target: Target,
}

impl<'a> Federator<'a> {
    /// Gives a deployment of the namespace `shop`, which has so many replicas, an autoscaler with these providers.
    pub async fn start(
        sim: &'a Simulation,
        name: &str,
        replicas: u32,
        providers: serde_json::Value,
    ) -> Result<Self, LogError> {
        let target = json!({ "apiVersion": "apps/v1", "kind": "Deployment", "name": name });
        let spec = json!({ "scaleTargetRef": target, "maxReplicas": 20, "providers": providers });
        let object = json!({ "metadata": { "namespace": "shop", "name": name }, "spec": spec });
        let spec = convert::autoscaler(AutoscalerId::OURS, "spec.scaleTargetRef", &object);
        let (id, journal_writer) = (
            AutoscalerId::new(AutoscalerId::OURS, &Key::new("shop", name)),
            sim.journal_writer(Role::HpaFederator).await?,
        );
        let federated_workload =
            Some(Arc::new(convert::federated_workload(&json!({ "metadata": { "namespace": "shop" } }), &id)));
        let mut federator = Self { sim, journal_writer, id: id.clone(), target: spec.target.clone() };
        let observations = [
            ReplicaEvent::Hub(HUB.to_owned()),
            ReplicaEvent::Reached { cluster: HUB.to_owned(), reach: Reachability::Up },
            ReplicaEvent::Autoscaler { id: id.clone(), spec: Some(Arc::new(spec)) },
            ReplicaEvent::Blueprint { id, federated_workload },
            federator.workload_event(replicas),
        ];
        federator.record(observations).await?;
        Ok(federator)
    }

    fn workload_event(&self, replicas: u32) -> ReplicaEvent {
        let site = WorkloadInCluster {
            workload: Presence::Present(Scale { replicas, ..Scale::default() }),
            ..WorkloadInCluster::default()
        };
        ReplicaEvent::Site { id: self.id.clone(), cluster: HUB.to_owned(), target: Some(self.target.clone()), site }
    }

    async fn record<const N: usize>(&mut self, observations: [ReplicaEvent; N]) -> Result<(), LogError> {
        let (now, events) = (self.sim.world().now(), observations.map(Event::from).into());
        self.journal_writer.append(Draft { now, basis: None, events, trace: None }).await
    }

    /// Decides once, and carries out a change of count.
    pub async fn look(&mut self) -> Result<(), LogError> {
        let (state, now) = (self.sim.state(), self.sim.world().now());
        let events = HpaFederator::pass(DecisionKind::Decide, &state, now).events;
        let basis = Some(Basis { read: state.seq, logic: HpaFederator::VERSION, pass: DecisionKind::Decide });
        self.journal_writer.append(Draft { now, basis, events, trace: None }).await?;
        for (cluster, task) in self.sim.state().replicas().autoscalers()[&self.id].plan.tasks.clone() {
            if let Task::Scale { from, to } = task {
                self.sim.world().scale(self.target.key.name(), to);
                let scaled =
                    ReplicaEvent::Scaled { id: self.id.clone(), target: self.target.clone(), cluster, from, to };
                self.record([scaled, self.workload_event(to)]).await?;
            }
        }
        Ok(())
    }
}
