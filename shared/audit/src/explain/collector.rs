//! Collects one subject's steps in one pass over the journal.
//!
//! Which purchase made a node is known only at its end. So the steps of every open operation are kept, and dropped
//! when it closes without having touched the subject.

use std::{collections::BTreeMap, sync::Arc};

use loadline_state::{Event, EventSubject, OperationId, Record, State, replicas::ReplicaEvent};
use loadline_types::{KeepReason, Kind, Node, Object, Period, Pod, Timestamp};

use super::{
    alternatives::{Choice, Chosen},
    policy,
    step::{ExplanationStep, ExplanationSteps, node_change, planned, pod_change, step, why_removed},
    subject::{Subject, parent_operation},
    workload,
};
use crate::changes::change;

/// How long before a thing appears its cause is looked for: a node is bought before it exists.
pub(super) const LOOKBACK: Period = Period::mins(120);
const MAX_STEPS: usize = 200;

#[derive(Default)]
struct OperationSteps {
    steps: ExplanationSteps,
    wanted: bool,
}

pub(super) struct StepCollector {
    subject: Subject,
    steps: ExplanationSteps,
    left_out: usize,
    open: BTreeMap<OperationId, OperationSteps>,
    /// The subject was there before the first message.
    existed: bool,
    /// When the subject came to be, if that is known.
    pub(super) created_at: Option<Timestamp>,
    /// The subject as it was last seen. The state does not show changes within one message.
    pod: Option<Pod>,
    node: Option<Arc<Node>>,
    /// A node's machine.
    machine: Option<String>,
}

impl StepCollector {
    pub(super) fn new(subject: Subject, state: &State) -> Self {
        let (mut pod, mut node) = (None, None);
        let created_at = match &subject {
            Subject::Pod(key) => state.cluster.pod(key).map(|known| pod.insert(known.clone()).created),
            Subject::Node(name) => {
                state.cluster.nodes.get(name).map(|known| node.insert(known.clone()).created.unwrap_or_default())
            }
            Subject::Operation(id) => {
                state.purchases().get(id).map(|it| it.since).or(state.disruptions().get(id).map(|it| it.since))
            }
            Subject::Demand(key) => state.demands().open().get(key).map(|open| open.demand.from.min(state.now())),
            Subject::Workload(_) | Subject::Pool(_) | Subject::Tenant(_) | Subject::Message(_) => None,
        };
        let existed = match &subject {
            Subject::Workload(key) => {
                workload::autoscalers(key, state).next().is_some() || workload::pods(key, state).next().is_some()
            }
            Subject::Pool(name) => state.cluster.pools.contains_key(name),
            Subject::Tenant(name) => state.cluster.tenants.named(name).is_some(),
            _ => created_at.is_some(),
        };
        Self {
            subject,
            steps: ExplanationSteps::new(),
            left_out: 0,
            open: BTreeMap::new(),
            existed,
            created_at,
            pod,
            node,
            machine: None,
        }
    }

    pub(super) fn is_found(&self) -> bool {
        self.existed || !self.steps.is_empty() || self.open.values().any(|operation| operation.wanted)
    }

    /// Whether later messages can add nothing.
    pub(super) fn is_over(&self, state: &State) -> bool {
        match self.subject {
            Subject::Message(seq) => state.seq >= seq,
            // The clean-up after a failed purchase reuses its ID a moment later.
            Subject::Operation(id) => {
                let settled = |last: &ExplanationStep| state.now() - last.now > LOOKBACK;
                state.last_op() >= id
                    && self.open.values().all(|operation| !operation.wanted)
                    && !is_open(id, state)
                    && self.steps.values().next_back().is_none_or(settled)
            }
            _ => false,
        }
    }

    pub(super) fn fold(&mut self, state: &mut State, record: &Record) {
        let mut plan = None;
        for (index, event) in record.events.iter().enumerate() {
            // The positions before each event are left free for the steps that led to it.
            let position = (record.seq, 2 * index + 3);
            if let Some(text) = self.own_step(state, record, event) {
                let choice = match event {
                    Event::Replicas(ReplicaEvent::Decided { scaling_decision, .. })
                        if scaling_decision.replicas != scaling_decision.current =>
                    {
                        Choice::of(record, Chosen::Replicas(scaling_decision.clone()))
                    }
                    _ => None,
                };
                self.steps.insert(position, ExplanationStep { choice, ..step(record, text, event.is_warning()) });
            }
            let ids = state.operations_of(event);
            let shared = (!ids.is_empty()).then(|| step(record, state.sentence(event), event.is_warning()));
            for id in ids {
                let touches = self.touches(event, id, state);
                let operation = self.open.entry(parent_operation(id, state)).or_default();
                operation.wanted |= touches;
                let mut event_step = shared.clone();
                match event {
                    Event::Buy(_) => operation.steps.extend(plan.get_or_insert_with(|| planned(state, record)).clone()),
                    Event::Remove(removal) => {
                        let cause = why_removed(state, removal, record.now).map(|text| step(record, text, false));
                        operation.steps.extend(cause.map(|cause| ((position.0, position.1 - 1), cause)));
                        event_step
                            .iter_mut()
                            .for_each(|step| step.choice = Choice::of(record, Chosen::Removal(removal.clone())));
                    }
                    Event::Reserved { .. } if !touches => event_step = None,
                    _ => {}
                }
                operation.steps.extend(event_step.map(|step| (position, step)));
            }
        }
        state.apply(record);
        self.link_machine(state, record);
        if record.events.iter().any(|event| !matches!(event, Event::Seen(_) | Event::Alive)) {
            let closed = self.open.extract_if(.., |id, _| !is_open(*id, state));
            self.steps
                .extend(closed.filter(|(_, operation)| operation.wanted).flat_map(|(_, operation)| operation.steps));
        }
        while self.steps.len() > MAX_STEPS && self.steps.pop_first().is_some() {
            self.left_out += 1;
        }
    }

    /// The steps in order, and how many earlier ones were dropped.
    pub(super) fn finish(mut self) -> (Vec<ExplanationStep>, usize) {
        self.steps
            .extend(self.open.into_values().filter(|operation| operation.wanted).flat_map(|operation| operation.steps));
        if let Subject::Node(name) = &self.subject {
            let named = format!("node {name} ");
            for step in self.steps.values_mut() {
                // The space keeps a longer name whole, and lets a name at the end match.
                step.text = format!("{} ", step.text).replace(&named, "the node ").trim_end().to_owned();
            }
        }
        (self.steps.into_values().collect(), self.left_out)
    }

    /// Whether the event makes this operation a part of the subject's history.
    fn touches(&self, event: &Event, id: OperationId, state: &State) -> bool {
        match (&self.subject, event) {
            (Subject::Operation(wanted), Event::Remove(removal)) => {
                id == *wanted || removal.replacements.iter().any(|buy| buy.id == *wanted)
            }
            (Subject::Operation(wanted), _) => id == *wanted,
            (Subject::Pod(key), Event::Buy(buy)) => buy.pods.contains(key),
            (Subject::Pod(key), Event::Reserved { pods, .. } | Event::Evicted { pods, .. }) => pods.contains(key),
            (Subject::Workload(key), Event::Buy(buy)) => buy.pods.iter().any(|pod| workload::has_pod(key, pod, state)),
            (Subject::Workload(key), Event::Remove(removal)) => {
                workload::pods(key, state).any(|pod| removal.nodes.iter().any(|it| pod.node() == Some(it.name())))
            }
            (Subject::Node(name), Event::Arrived { node, .. }) => node == name,
            (Subject::Node(name), Event::Remove(removal)) => removal.nodes.iter().any(|it| it.name() == name),
            _ => false,
        }
    }

    /// A node that never became ready is tied to its purchase by its machine alone.
    fn link_machine(&mut self, state: &State, record: &Record) {
        let Subject::Node(name) = &self.subject else { return };
        let may_link = |event: &Event| match event {
            Event::Seen(Object::Node(node)) => node.name == *name,
            other => matches!(other, Event::NodePoolSeen(_)),
        };
        if self.machine.is_some() || !state.cluster.nodes.contains_key(name) || !record.events.iter().any(may_link) {
            return;
        }
        self.machine =
            state.nodes_by_machine().iter().find(|(_, node)| node.name == *name).map(|(id, _)| (*id).to_owned());
        for purchase in state.purchases().values().filter(|it| it.machine.is_some() && it.machine == self.machine) {
            self.open.entry(parent_operation(purchase.spec.id, state)).or_default().wanted = true;
        }
    }

    /// A step that is about the subject itself, and about no operation.
    fn own_step(&mut self, state: &State, record: &Record, event: &Event) -> Option<String> {
        match (&self.subject, event) {
            (Subject::Demand(key), Event::Demand(_)) => {
                (event.subject() == EventSubject::Demand(key)).then(|| event.sentence())
            }
            (Subject::Workload(key), _) => workload::step(key, event, state),
            (Subject::Pool(name), _) => policy::pool_step(name, event, state),
            (Subject::Tenant(name), _) => policy::tenant_step(name, event, state),
            (Subject::Message(seq), _) => {
                (*seq == record.seq).then(|| change(event, state).unwrap_or_else(|| state.sentence(event)))
            }
            (Subject::Pod(key), Event::Seen(Object::Pod(pod))) if pod.key == *key => {
                self.created_at.get_or_insert(pod.created);
                pod_change(self.pod.replace(Pod::clone(pod)).as_ref(), pod, state, record)
            }
            (Subject::Pod(key), Event::Pending { pods, wait, .. }) if pods.contains(key) => {
                Some(format!("no node is provisioned for it ({:?}): {}", wait.reason, wait.detail))
            }
            (Subject::Pod(key), Event::Tenancy(_)) if state.pods_of(event).contains(&key) => Some(event.sentence()),
            (Subject::Pod(key), Event::ObjectDeleted(Kind::Pod, name)) if key.as_str() == name => {
                Some("the pod has finished, or was deleted".to_owned())
            }
            (Subject::Node(name), Event::Seen(Object::Node(node))) if node.name == *name => {
                self.created_at.get_or_insert(node.created.unwrap_or(record.now));
                node_change(self.node.replace(node.clone()).as_deref(), node)
                    .map(str::to_owned)
                    .or_else(|| change(event, state))
            }
            (Subject::Node(name), Event::ObjectDeleted(Kind::Node, gone)) if name == gone => {
                (self.node, self.machine) = (None, None);
                Some("the node has left the cluster".to_owned())
            }
            // Other steps say these better.
            (_, Event::Kept { keep, .. }) if matches!(keep.reason, KeepReason::Starting | KeepReason::Unavailable) => {
                None
            }
            (Subject::Node(name), _) if event.subject() == EventSubject::Node(name) => Some(event.sentence()),
            _ => None,
        }
    }
}

fn is_open(id: OperationId, state: &State) -> bool {
    state.disruptions().contains_key(&id)
        || state.purchases().contains_key(&id)
        || state.purchases().range(id..).any(|(other, _)| parent_operation(*other, state) == id)
}
