//! Taking a state apart for a checkpoint, and putting it together again.
//!
//! The parts that grow with the cluster are restated as ordinary events. `State`'s own derive carries all the rest,
//! so a new field is in a checkpoint with no edit here.

use std::sync::Arc;

use loadline_types::{Kind, Timestamp};

use crate::{Event, State};

impl State {
    /// What serializing a state leaves out. Each shape comes before its pods.
    pub fn to_events(&self) -> impl Iterator<Item = Event> {
        let cluster = &self.cluster;
        let shapes = cluster.shapes().map(|(id, shape, _)| Event::Shape(id, Arc::new(shape.clone())));
        let objects = (Kind::OF_PODS.iter().chain(Kind::OF_NODES))
            .flat_map(move |kind| cluster.names(*kind).into_iter().filter_map(move |name| cluster.get(*kind, name)));
        shapes.chain(objects.map(Event::Seen)).chain(self.inventory.pools.values().cloned().map(Event::NodePoolSeen))
    }

    /// Takes back an event of [`Self::to_events`]. Unlike the fold it concludes nothing, since that is in the rest.
    pub fn restore(&mut self, event: Event) {
        match event {
            Event::Shape(id, shape) => self.cluster.insert_shape(id, shape),
            Event::Seen(object) => self.cluster.insert(object),
            Event::NodePoolSeen(pool) => drop(self.inventory.pools.insert(pool.name.clone(), pool)),
            _ => {}
        }
    }

    /// The time of the latest message.
    pub fn now(&self) -> Timestamp {
        self.leaders.values().map(|writer| writer.now).max().unwrap_or_default()
    }

    /// For a state that has missed messages: its facts count for nothing until the observers have listed anew.
    pub fn invalidate_watch_cache(&mut self) {
        for writer in self.leaders.values_mut() {
            writer.listed.clear();
            writer.alive = None;
        }
    }
}
