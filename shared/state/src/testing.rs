//! Builds a state from events, for the unit tests of each state machine.

use std::sync::Arc;

use loadline_types::{Key, Machine, MachineRef, Node, NodePool, Object, Placement, Pod, PodShape, Timestamp};

use crate::{Event, Record, Role, State};

pub(crate) const NODE: &str = "node-1";
pub(crate) const POOL: &str = "workers";

pub(crate) fn machine() -> MachineRef {
    MachineRef { node_pool: POOL.into(), id: "machine-1".into() }
}

impl State {
    /// Each message comes one second after the last.
    pub(crate) fn fold_as(&mut self, role: Role, event: Event) {
        let seq = self.seq + 1;
        self.apply(&Record { seq, role, now: Timestamp(seq as i64 * 1_000), basis: None, events: vec![event] });
    }

    pub(crate) fn fold(&mut self, event: Event) {
        self.fold_as(event.declaration().writers[0], event);
    }

    pub(crate) fn add_pending_pod(&mut self, name: &str) -> Key {
        let (key, shape) = (Key::new("shop", name), PodShape { namespace: "shop".into(), ..PodShape::default() });
        let placement = Placement::Waiting { since: Timestamp(0) };
        let pod = Pod { key: key.clone(), shape: shape.id(), placement, ..Pod::default() };
        let events = vec![Event::Shape(shape.id(), Arc::new(shape)), Event::Seen(Object::Pod(Arc::new(pod)))];
        self.apply(&Record { seq: self.seq + 1, role: Role::PodObserver, now: self.now(), basis: None, events });
        key
    }

    pub(crate) fn list_machines(&mut self, ids: &[&str]) {
        let machines: Vec<_> = ids.iter().map(|id| Machine { id: (*id).into(), ..Machine::default() }).collect();
        let pool = NodePool { name: POOL.into(), target: machines.len() as u32, machines, ..NodePool::default() };
        self.fold(Event::NodePoolSeen(Arc::new(pool)));
    }

    pub(crate) fn with_one_node() -> Self {
        let mut state = Self::default();
        state.list_machines(&[&machine().id]);
        state.fold(Event::Seen(Object::Node(Arc::new(Node { name: NODE.into(), ..Node::default() }))));
        state
    }
}
