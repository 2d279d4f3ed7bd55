//! Looks up what an event is about. The state must be the one before the event's message.

use loadline_types::Key;

use super::{Event, EventSubject};
use crate::{OperationId, State};

impl State {
    /// The purchases and disruptions that the event is a step of.
    pub fn operations_of(&self, event: &Event) -> Vec<OperationId> {
        match event.subject() {
            EventSubject::Operations(ids) | EventSubject::PodsAndOperations(_, ids) => ids.to_vec(),
            EventSubject::Order(node_pool) => {
                self.orders().get(node_pool).map(|open| open.order.purchases.clone()).unwrap_or_default()
            }
            EventSubject::Machine(machine) => {
                let terminating =
                    self.terminations().filter(|(_, termination)| termination.candidate.machine == *machine);
                terminating.map(|(disruption, _)| disruption.id).collect()
            }
            _ => Vec::new(),
        }
    }

    pub fn pods_of<'a>(&'a self, event: &'a Event) -> Vec<&'a Key> {
        match event.subject() {
            EventSubject::Pods(pods) | EventSubject::PodsAndOperations(pods, _) => pods.iter().collect(),
            EventSubject::PodRefs(pods) => pods.iter().map(|pod| &pod.key).collect(),
            EventSubject::GatedPods(shape) => {
                let queue = self.tenancy.admissions().queues.get(&shape);
                queue.into_iter().flat_map(|queue| &queue.gated).map(|(_, pod)| pod).collect()
            }
            _ => Vec::new(),
        }
    }
}
