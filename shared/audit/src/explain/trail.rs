//! Gathers one subject's steps in one pass over the journal.
//!
//! Which purchase made a node is known only at its end. So the steps of every open operation are kept, and dropped
//! when it closes without having touched the subject.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use loadline_model::{
    Buy, Event, KeepReason, Key, Kind, Money, Node, Object, OpId, Period, Placement, Pod, Readiness, Record, Removal,
    Resources, State, Timestamp, counted, replicas::ReplicaEvent,
};
use serde::Serialize;

use super::{
    alternatives::{Choice, Chosen, Plan, Possibility},
    subject::{Subject, demand_of, node_of, operations, pods_of, story_of},
    workload,
};
use crate::{
    overview::price,
    text::{some_of, tally},
    when,
};

/// How long before a thing appears its cause is looked for: a node is bought before it exists.
pub(super) const LEAD: Period = Period::mins(120);
const MOST_STEPS: usize = 200;

#[derive(Clone, Serialize)]
pub(super) struct Step {
    seq: u64,
    time: String,
    pub(super) now: Timestamp,
    pub(super) service: &'static str,
    pub(super) text: String,
    pub(super) warning: bool,
    /// What was chosen, and what else was possible.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(super) options: Vec<Possibility>,
    #[serde(skip)]
    pub(super) choice: Option<Arc<Choice>>,
}

/// By message, and by place in it. A step that several operations share is there once.
type Steps = BTreeMap<(u64, usize), Step>;

#[derive(Default)]
struct Dossier {
    steps: Steps,
    wanted: bool,
}

pub(super) struct Trail {
    subject: Subject,
    steps: Steps,
    left_out: usize,
    open: BTreeMap<OpId, Dossier>,
    /// The subject was there before the first message.
    existed: bool,
    /// When the subject came to be, if that is known.
    pub(super) born: Option<Timestamp>,
    /// The subject as it was last seen, which within a message the state does not show.
    pod: Option<Pod>,
    node: Option<Arc<Node>>,
    /// A node's machine.
    machine: Option<String>,
}

fn step(record: &Record, text: String, warning: bool) -> Step {
    let Record { seq, now, role, .. } = *record;
    Step { seq, time: now.to_string(), now, service: role.name(), text, warning, options: Vec::new(), choice: None }
}

impl Trail {
    pub(super) fn new(subject: Subject, state: &State) -> Self {
        let (mut pod, mut node) = (None, None);
        let born = match &subject {
            Subject::Pod(key) => state.cluster.pod(key).map(|known| pod.insert(known.clone()).created),
            Subject::Node(name) => {
                state.cluster.nodes.get(name).map(|known| node.insert(known.clone()).created.unwrap_or_default())
            }
            Subject::Operation(id) => {
                state.purchases.get(id).map(|it| it.since).or(state.moves.get(id).map(|it| it.since))
            }
            Subject::Demand(key) => state.demands.open.get(key).map(|open| open.demand.from.min(state.now())),
            Subject::Workload(_) | Subject::Message(_) => None,
        };
        let existed = match &subject {
            Subject::Workload(key) => {
                workload::scalers(key, state).next().is_some() || workload::pods(key, state).next().is_some()
            }
            _ => born.is_some(),
        };
        Self {
            subject,
            steps: Steps::new(),
            left_out: 0,
            open: BTreeMap::new(),
            existed,
            born,
            pod,
            node,
            machine: None,
        }
    }

    pub(super) fn is_found(&self) -> bool {
        self.existed || !self.steps.is_empty() || self.open.values().any(|dossier| dossier.wanted)
    }

    /// Whether later messages can add nothing.
    pub(super) fn is_over(&self, state: &State) -> bool {
        match self.subject {
            Subject::Message(seq) => state.seq >= seq,
            // The clean-up after a failed purchase takes over its number, a moment later.
            Subject::Operation(id) => {
                let settled = |last: &Step| state.now() - last.now > LEAD;
                state.last_op >= id
                    && self.open.values().all(|dossier| !dossier.wanted)
                    && !is_open(id, state)
                    && self.steps.values().next_back().is_none_or(settled)
            }
            _ => false,
        }
    }

    pub(super) fn fold(&mut self, state: &mut State, record: &Record) {
        let mut plan = None;
        for (index, event) in record.events.iter().enumerate() {
            // The places before the events are for what led to them.
            let place = (record.seq, 2 * index + 3);
            if let Some(text) = self.own_step(state, record, event) {
                let choice = match event {
                    Event::Replicas(ReplicaEvent::Decided { ruling, .. }) if ruling.replicas != ruling.current => {
                        Choice::of(record, Chosen::Replicas(ruling.clone()))
                    }
                    _ => None,
                };
                self.steps.insert(place, Step { choice, ..step(record, text, event.is_warning()) });
            }
            let ids = operations(event, state);
            let shared = (!ids.is_empty()).then(|| step(record, event.sentence(), event.is_warning()));
            for id in ids {
                let touches = self.touches(event, id, state);
                let dossier = self.open.entry(story_of(id, state)).or_default();
                dossier.wanted |= touches;
                let mut told = shared.clone();
                match event {
                    Event::Buy(_) => dossier.steps.extend(plan.get_or_insert_with(|| planned(state, record)).clone()),
                    Event::Remove(removal) => {
                        let cause = why_leaving(state, removal, record.now).map(|text| step(record, text, false));
                        dossier.steps.extend(cause.map(|cause| ((place.0, place.1 - 1), cause)));
                        told.iter_mut()
                            .for_each(|step| step.choice = Choice::of(record, Chosen::Removal(removal.clone())));
                    }
                    Event::Reserved { .. } if !touches => told = None,
                    _ => {}
                }
                dossier.steps.extend(told.map(|step| (place, step)));
            }
        }
        state.apply(record);
        self.link_machine(state, record);
        if record.events.iter().any(|event| !matches!(event, Event::Seen(_) | Event::Alive)) {
            let closed = self.open.extract_if(.., |id, _| !is_open(*id, state));
            self.steps.extend(closed.filter(|(_, dossier)| dossier.wanted).flat_map(|(_, dossier)| dossier.steps));
        }
        while self.steps.len() > MOST_STEPS && self.steps.pop_first().is_some() {
            self.left_out += 1;
        }
    }

    /// The steps in order, and how many earlier ones were dropped.
    pub(super) fn finish(mut self) -> (Vec<Step>, usize) {
        self.steps.extend(self.open.into_values().filter(|dossier| dossier.wanted).flat_map(|dossier| dossier.steps));
        if let Subject::Node(name) = &self.subject {
            let named = format!("node {name} ");
            self.steps.values_mut().for_each(|step| step.text = step.text.replace(&named, "the node "));
        }
        (self.steps.into_values().collect(), self.left_out)
    }

    /// Whether the event makes this operation a part of the subject's story.
    fn touches(&self, event: &Event, id: OpId, state: &State) -> bool {
        match (&self.subject, event) {
            (Subject::Operation(wanted), Event::Remove(removal)) => {
                id == *wanted || removal.replacements.iter().any(|buy| buy.id == *wanted)
            }
            (Subject::Operation(wanted), _) => id == *wanted,
            (Subject::Pod(key), Event::Buy(buy)) => buy.pods.contains(key),
            (Subject::Pod(key), Event::Reserved { pods, .. } | Event::Evicted { pods, .. }) => pods.contains(key),
            (Subject::Workload(key), Event::Buy(buy)) => buy.pods.iter().any(|pod| workload::has_pod(key, pod, state)),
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
            other => matches!(other, Event::CloudPoolSeen(_)),
        };
        if self.machine.is_some() || !state.cluster.nodes.contains_key(name) || !record.events.iter().any(may_link) {
            return;
        }
        self.machine =
            state.nodes_by_machine().iter().find(|(_, node)| node.name == *name).map(|(id, _)| (*id).to_owned());
        for purchase in state.purchases.values().filter(|it| it.machine.is_some() && it.machine == self.machine) {
            self.open.entry(story_of(purchase.buy.id, state)).or_default().wanted = true;
        }
    }

    /// A step that is about the subject itself, and about no operation.
    fn own_step(&mut self, state: &State, record: &Record, event: &Event) -> Option<String> {
        match (&self.subject, event) {
            (Subject::Demand(key), Event::Demand(inner)) => (demand_of(inner) == Some(key)).then(|| event.sentence()),
            (Subject::Workload(key), _) => workload::step(key, event, state),
            (Subject::Message(seq), _) => (*seq == record.seq).then(|| event.sentence()),
            (Subject::Pod(key), Event::Seen(Object::Pod(pod))) if pod.key == *key => {
                self.born.get_or_insert(pod.created);
                pod_change(self.pod.replace(Pod::clone(pod)).as_ref(), pod, state, record)
            }
            (Subject::Pod(key), Event::Waiting { pods, wait, .. }) if pods.contains(key) => {
                Some(format!("no node is bought for it ({:?}): {}", wait.reason, wait.detail))
            }
            (Subject::Pod(key), Event::Tenancy(inner)) if pods_of(inner, state).contains(&key) => {
                Some(event.sentence())
            }
            (Subject::Pod(key), Event::Gone(Kind::Pod, name)) if key.as_str() == name => {
                Some("the pod has finished, or was deleted".to_owned())
            }
            (Subject::Node(name), Event::Seen(Object::Node(node))) if node.name == *name => {
                self.born.get_or_insert(node.created.unwrap_or(record.now));
                node_change(self.node.replace(node.clone()).as_deref(), node).map(str::to_owned)
            }
            (Subject::Node(name), Event::Gone(Kind::Node, gone)) if name == gone => {
                (self.node, self.machine) = (None, None);
                Some("the node has left the cluster".to_owned())
            }
            // Other steps say these better.
            (_, Event::Kept { keep, .. }) if matches!(keep.reason, KeepReason::Starting | KeepReason::Unavailable) => {
                None
            }
            (Subject::Node(name), _) if node_of(event) == Some(name) => Some(event.sentence()),
            _ => None,
        }
    }
}

fn is_open(id: OpId, state: &State) -> bool {
    state.moves.contains_key(&id)
        || state.purchases.contains_key(&id)
        || state.purchases.range(id..).any(|(other, _)| story_of(*other, state) == id)
}

fn pod_change(known: Option<&Pod>, pod: &Pod, state: &State, record: &Record) -> Option<String> {
    let known = known.filter(|known| known.uid == pod.uid);
    let mut changes = Vec::new();
    if known.is_none() {
        let in_message = record.events.iter().find_map(|event| match event {
            Event::Shape(id, shape) if *id == pod.shape => Some(shape.as_ref()),
            _ => None,
        });
        let requests = state.cluster.shape(pod.shape).or(in_message).map(|shape| shape.requests.clone());
        changes.push(format!("is new, and asks for {}", requests.unwrap_or_default()));
    }
    if known.is_none_or(|known| known.placement != pod.placement) {
        changes.extend(match &pod.placement {
            Placement::Gated => Some("is held by a scheduling gate".to_owned()),
            Placement::Waiting { .. } => Some("has no node that kube-scheduler can put it on".to_owned()),
            Placement::Bound { node } => Some(format!("is bound to {node}")),
            Placement::Undecided => known.map(|_| "is free to be scheduled".to_owned()),
        });
    }
    if pod.ready && known.is_none_or(|known| !known.ready) {
        changes.push("is ready".to_owned());
    }
    if pod.terminating.is_some() && known.is_none_or(|known| known.terminating.is_none()) {
        changes.push("is stopping".to_owned());
    }
    (!changes.is_empty()).then(|| format!("the pod {}", changes.join("; it ")))
}

fn node_change(known: Option<&Node>, node: &Node) -> Option<&'static str> {
    let by_others = |node: &Node| node.cordoned && node.held_until.is_none();
    match known {
        None => Some("the node has joined the cluster"),
        Some(known) if known.readiness != node.readiness => Some(match node.readiness {
            Readiness::Ready => "the node is ready",
            Readiness::NotReady => "the node is not ready",
            Readiness::Unknown => "the node's kubelet has gone silent",
        }),
        Some(known) if by_others(node) && !by_others(known) => Some("someone else has cordoned the node"),
        Some(_) => None,
    }
}

/// The cause and the whole of the plan that a purchase is a part of.
fn planned(state: &State, record: &Record) -> Steps {
    let buys: Vec<&Buy> =
        record.events.iter().filter_map(|it| if let Event::Buy(buy) = it { Some(buy) } else { None }).collect();
    let keys: BTreeSet<&Key> = buys.iter().flat_map(|buy| &buy.pods).collect();
    let pods = || keys.iter().filter_map(|key| state.cluster.pod(key));
    let mut steps = Steps::new();
    if let Some(since) = pods().filter_map(Pod::waiting_since).min() {
        let mut requests = Resources::default();
        pods().filter_map(|pod| state.cluster.shape(pod.shape)).for_each(|shape| requests.add(&shape.requests));
        let (count, waited) = (counted(keys.len(), "pod"), record.now - since);
        let waited = if waited < Period::secs(1) { String::new() } else { format!(", for {}", when::roughly(waited)) };
        let text = format!("no room for {count} ({}), asking for {requests}{waited}", some_of(&keys));
        steps.insert((record.seq, 0), step(record, text, false));
    }
    let (sizes, cost) =
        (tally(buys.iter().map(|buy| buy.size.as_str())), buys.iter().map(|buy| buy.price).sum::<Money>());
    let plan = step(record, format!("planned {sizes}, at {cost} an hour"), false);
    steps.insert((record.seq, 1), Step { choice: Choice::of(record, Chosen::Plan(Plan::of(record))), ..plan });
    steps
}

fn why_leaving(state: &State, removal: &Removal, now: Timestamp) -> Option<String> {
    let names = || removal.nodes.iter().filter_map(|leaving| leaving.node.as_deref());
    if let Some((name, sickness)) = names().find_map(|name| Some((name, state.sickness(name)?))) {
        return Some(format!("{name} has been sick for {}: it {}", when::roughly(now - sickness.since), sickness.why));
    }
    let since = names().filter_map(|name| state.unneeded.get(name)).max()?;
    let cost: Money = removal.nodes.iter().map(|leaving| price(state, &leaving.size)).sum();
    let pods = counted(removal.nodes.iter().map(|leaving| leaving.pods as usize).sum(), "pod");
    let (names, time) = (some_of(names()), when::roughly(now - *since));
    Some(format!("not needed for {time}: {names}, at {cost} an hour, with {pods} to move"))
}
