//! Compares observations with the watch cache, and turns the differences into events.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use loadline_types::{Kind, Object, Observation, ShapeId, encoded_len};

use crate::{Event, MESSAGE_BUDGET, Role, State};

impl State {
    /// Takes as many observations from the front of the queue as fit in one message, and returns what is new in them.
    pub fn diff_observations(&self, observer: Role, queue: &mut VecDeque<Observation>) -> Vec<Event> {
        let mut batch =
            Batch { state: self, events: Vec::new(), bytes: 0, latest: BTreeMap::new(), shapes: BTreeSet::new() };
        while let Some(observation) = queue.front() {
            if !batch.take(observer, observation) {
                break;
            }
            queue.pop_front();
        }
        batch.events
    }
}

struct Batch<'a> {
    state: &'a State,
    events: Vec<Event>,
    bytes: usize,
    /// What this batch has already said of an object, which the state does not show yet.
    latest: BTreeMap<(Kind, String), Option<Object>>,
    shapes: BTreeSet<ShapeId>,
}

impl Batch<'_> {
    /// False if the message is full, and the observation must be offered again.
    fn take(&mut self, observer: Role, observation: &Observation) -> bool {
        match observation {
            Observation::Pod(pod, shape) => {
                if self.state.cluster.shape(pod.shape).is_none() && !self.shapes.contains(&pod.shape) {
                    // A shape with no pod would never be forgotten, so the two go together or not at all.
                    let event = Event::Shape(pod.shape, shape.clone());
                    if !self.has_room(event.encoded_len() + encoded_len(pod) + 32) {
                        return false;
                    }
                    self.push(event);
                    self.shapes.insert(pod.shape);
                }
                self.seen(&Object::Pod(pod.clone()))
            }
            Observation::Seen(object) => self.seen(object),
            Observation::Gone(kind, name) => self.set(*kind, name, None),
            Observation::Listed(kind, names) => {
                let added = self.latest.keys().filter(|(other, _)| other == kind).map(|(_, name)| name.as_str());
                let known = self.state.cluster.names(*kind).into_iter().chain(added);
                let missing: Vec<String> = known.filter(|name| !names.contains(*name)).map(str::to_owned).collect();
                let already_listed =
                    self.state.leaders.get(&observer).is_some_and(|leader| leader.listed.contains(kind));
                missing.iter().all(|name| self.set(*kind, name, None))
                    && (already_listed || self.push(Event::Listed(*kind)))
            }
            Observation::Alive => self.push(Event::Alive),
            Observation::Outage => self.push(Event::Outage),
        }
    }

    fn seen(&mut self, object: &Object) -> bool {
        let (kind, name) = object.identity();
        self.set(kind, name, Some(object))
    }

    fn set(&mut self, kind: Kind, name: &str, object: Option<&Object>) -> bool {
        let id = (kind, name.to_owned());
        let known = self.latest.get(&id).cloned().unwrap_or_else(|| self.state.cluster.get(kind, name));
        if known.as_ref() == object {
            return true;
        }
        let taken = self.push(object.cloned().map_or_else(|| Event::ObjectDeleted(kind, name.to_owned()), Event::Seen));
        if taken {
            self.latest.insert(id, object.cloned());
        }
        taken
    }

    fn has_room(&self, bytes: usize) -> bool {
        self.events.is_empty() || self.bytes + bytes <= MESSAGE_BUDGET
    }

    fn push(&mut self, event: Event) -> bool {
        let bytes = event.encoded_len();
        let room = self.has_room(bytes);
        if room {
            self.bytes += bytes;
            self.events.push(event);
        }
        room
    }
}
