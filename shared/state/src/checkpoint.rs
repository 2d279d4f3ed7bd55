//! Splits a state up for a checkpoint, and restores it.
//!
//! The parts that grow with the cluster are stored as ordinary events. `State`'s own derive carries all the rest, so a
//! new field is in a checkpoint with no edit here.

use std::sync::Arc;

use loadline_types::{Kind, Timestamp};

use crate::{Event, State};

impl State {
    /// The objects that serializing a state leaves out, as events. Each shape comes before its pods.
    pub fn to_events(&self) -> impl Iterator<Item = Event> {
        let cluster = &self.cluster;
        let shapes = cluster.shapes().map(|(id, shape, _)| Event::Shape(id, Arc::new(shape.clone())));
        let objects = (Kind::OF_PODS.iter().chain(Kind::OF_NODES))
            .flat_map(move |kind| cluster.names(*kind).into_iter().filter_map(move |name| cluster.get(*kind, name)));
        shapes
            .chain(objects.map(Event::Seen))
            .chain(self.inventory.node_pools.values().cloned().map(Event::NodePoolSeen))
    }

    /// Restores an event of [`Self::to_events`]. Unlike the fold it derives nothing, as the serialized part has all
    /// that.
    pub fn restore(&mut self, event: Event) {
        match event {
            Event::Shape(id, shape) => self.cluster.insert_shape(id, shape),
            Event::Seen(object) => self.cluster.insert(object),
            Event::NodePoolSeen(pool) => drop(self.inventory.node_pools.insert(pool.name.clone(), pool)),
            _ => {}
        }
    }

    /// The time of the latest message.
    pub fn now(&self) -> Timestamp {
        self.leaders.values().map(|leader| leader.now).max().unwrap_or_default()
    }

    /// For a state that has missed messages: the watch cache is stale until the observers have listed everything again.
    pub fn invalidate_watch_cache(&mut self) {
        for leader in self.leaders.values_mut() {
            leader.listed.clear();
            leader.alive = None;
        }
    }
}
